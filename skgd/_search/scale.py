"""Set the scale of a robust loss from the residuals of a fit, before step 0."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from skgd._data import MemoryRows, formed, square_sums
from skgd._model import Model
from skgd._objective import Objective, Task
from skgd._penalty import WEAK_PRIOR, Penalty
from skgd._search.draft import Draft, best_start
from skgd._search.loose_fit import loose_fit
from skgd._types import Array
from skgd.features.basis import PLAIN_GROUPS
from skgd.features.sums import Sum
from skgd.losses import Loss

# The scale and the fit are updated in turn, at most so often, until the scale has settled.
MOST_ROUNDS = 40
# The changes that count as settled: for small fits, and for costly or penalised ones.
SETTLED = 1e-8
ROUGHLY_SETTLED = 1e-2
# With more work than this per step, the scale is settled roughly.
SMALL_WORK = 1e7
# A row with more leverage than this is fitted whatever its target, and tells nothing of the noise.
MOST_LEVERAGE = 0.9


def with_first_scale(task: Task) -> Task:
    """Give the loss the scale of the targets themselves."""
    rows = task.stats.representative
    return replace(task, loss=task.loss.with_scale(rows.y, None, rows.w))


def with_weak_prior(penalty: Penalty, loss: Loss, count: float) -> Penalty:
    """A quantile's curvature has the unit of 1/y. The weak prior needs it too, to stay weak."""
    weak = dict.fromkeys(PLAIN_GROUPS.values(), WEAK_PRIOR * loss.mean_curvature / count)
    return penalty.with_strengths(penalty.strengths | weak)


def with_settled_scale(task: Task, basis: Sum, draft: Draft | None) -> Draft:
    """Return a fit to the representative rows whose residuals have the scale of its loss."""
    sampled = task.on_representative_rows()
    # The priors stay as they are, so on fewer rows the strengths are greater.
    penalty = task.penalty.with_strengths(
        task.penalty.strengths, task.row_count / sampled.row_count
    )
    task = replace(sampled, penalty=penalty, needs_rows=False)
    objective = task.objective(basis)
    start = best_start(objective, task, draft)
    small = task.rows.n_rows * len(start.theta) ** 2 < SMALL_WORK
    exact = small and not any(group.own for group in basis.groups)
    return _repeated(
        Draft(task, objective, start), "with_scale", SETTLED if exact else ROUGHLY_SETTLED
    )


def sharpened(draft: Draft) -> Draft:
    """Take the rounding out of a loss's corner, step by step; in a stream, by one step."""
    return _repeated(draft, "sharpened", np.inf if draft.task.stream else SETTLED, gain=1e-6)


def rescaled(task: Task, model: Model) -> Task:
    """Return the task with a new scale for its loss, for a fit that goes on from a model."""
    draft = with_settled_scale(with_first_scale(task), model.design.basis, None)
    return replace(task, loss=sharpened(draft).task.loss)


def _repeated(draft: Draft, method: str, settled: float, gain: float = 0.0) -> Draft:
    """Fit, and let a `method` of the loss look at the residuals, until its scale has settled."""
    objective, point = draft.objective, draft.point
    for _ in range(MOST_ROUNDS):
        point = loose_fit(objective, point, gain or settled**1.5)
        old, new = objective.loss, getattr(objective.loss, method)(*_scored(objective, point.theta))
        if new is old:
            break
        objective = replace(objective, loss=new)
        point = objective.evaluate(point.theta)
        if np.abs(np.log(new.scale_ / old.scale_)).max() < settled:
            break
    return Draft(replace(draft.task, loss=objective.loss), objective, point)


def _scored(objective: Objective, theta: Array) -> tuple[Array, Array, Array | None]:
    """Return targets, scores and weights whose differences are as large as the noise.

    A level of few rows fits much of their noise. A residual has the variance σ²·(1 − leverage), so
    it is divided by the root of that factor: it is studentised.
    """
    rows = objective.rows.sample(objective.n_rows)
    scores = rows.map(lambda block: objective.design.scored(block, theta).scores.T, objective.width)
    leverage = _leverage_of_levels(objective, rows)
    kept = np.flatnonzero(leverage < MOST_LEVERAGE)
    if not (leverage.any() and len(kept)):
        return rows.y, scores.T, rows.w
    rows = rows.take(kept)
    errors = (scores[kept] - rows.y) / np.sqrt(1 - leverage[kept, None])
    return rows.y, (rows.y + errors).T, rows.w


def _leverage_of_levels(objective: Objective, rows: MemoryRows) -> Array:
    """Return each row's share in the effect of its level, for categories that have many levels."""
    leverage = np.zeros(rows.n_rows)
    ridge = objective.design.split(objective.net.ridge)[0][0, 1:]
    # The penalty pulls on each level as this weight of rows would.
    prior_weights = ridge * objective.weight / objective.loss.mean_curvature
    for part, span, _ in objective.design.basis.layout:
        if part.is_wide:
            terms = formed(part.expand(rows.whole().X, part.params).terms)
            totals = square_sums(terms, rows.w) + prior_weights[span]
            leverage += square_sums(terms.T, 1 / np.where(totals > 0, totals, np.inf))
    return leverage if rows.w is None else leverage * rows.w
