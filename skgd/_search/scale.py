"""Set the scale of a robust loss from the residuals of a fit, before step 0."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from skgd._model import Model
from skgd._objective import Objective, Task
from skgd._search.draft import Draft, best_start
from skgd._search.loose_fit import loose_fit
from skgd._types import Array
from skgd.features.sums import Sum

# The scale and the fit are updated in turn, at most so often, until the scale changes by less than
# this share. A sample's scale is no more exact than the second.
MOST_ROUNDS, SETTLED, ROUGHLY_SETTLED = 40, 1e-8, 1e-2
# With more work than this per step, the scale is settled roughly.
SMALL_WORK = 1e7
# A batch with fewer rows than this tells no scale.
FEWEST_ROWS = 20


def with_first_scale(task: Task) -> Task:
    """Give the loss the scale of the targets themselves."""
    rows = task.stats.representative
    return replace(task, loss=task.loss.with_scale(rows.y, None, rows.w))


def with_settled_scale(task: Task, basis: Sum, draft: Draft | None) -> Draft:
    """Return a fit to the representative rows whose residuals have the scale of its loss."""
    task = replace(task.on_representative_rows(), needs_rows=False)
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


def rescaled(task: Task, model: Model, count: float) -> Task:
    """Return the task with a scale for its loss, for a fit that goes on from a model.

    A stream keeps the one that it has, until its rows have doubled to `count`.
    """
    if not task.loss.needs_scale:
        return task
    same = repr(task.loss) == repr(model.loss)
    due = model.rows_have_doubled(count) and task.rows.n_rows >= FEWEST_ROWS
    if task.stream and same and not due:
        return replace(task, loss=model.loss)
    task = with_first_scale(task)
    if not task.stream:
        return replace(
            task, loss=sharpened(with_settled_scale(task, model.design.basis, None)).task.loss
        )
    block = task.stats.representative.whole()
    scored = block.y, model.scores(block.X), block.w
    return replace(task, loss=task.loss.with_scale(*scored).sharpened(*scored))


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
    rows = objective.rows.sample(objective.n_rows)
    scores = rows.map(lambda block: objective.design.scored(block, theta).scores.T, objective.width)
    return rows.y, scores.T, rows.w
