"""Everything that is chosen before step 0: terms, starting frequencies and strengths."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skgd._data import FAR, REPRESENTATIVE_ROWS
from skgd._model import Model
from skgd._objective import Objective, Task
from skgd._penalty import Penalty
from skgd._search.additive import AdditiveModel
from skgd._search.auto import choose_terms
from skgd._search.draft import Draft, best_start
from skgd._search.forward import search
from skgd._search.groups import weak_strength
from skgd._search.leave_one_out import relaxed
from skgd._search.loose_fit import loose_fit
from skgd._search.scale import sharpened, with_first_scale, with_settled_scale, with_weak_prior
from skgd._search.strengths import (
    AMPLE_ROWS,
    Posterior,
    from_ample_rows,
    with_strengths,
)
from skgd._search.time import with_jumps
from skgd.features.basis import Basis
from skgd.features.sums import Sum
from skgd.solvers.problem import Point

# The most Newton steps for the strengths of a given basis.
STRENGTH_STEPS = 8
# With fewer rows than this, l2="auto" is the weak prior.
FEWEST_ROWS = 20
# A stream's first batch tells a robust scale if it also has so many rows per term.
ROWS_PER_TERM = 4
# Terms are chosen again, up to so many times in all, if a robust scale falls by this factor.
MOST_CHOICES, SCALE_FALL = 2, 3
# So many rows tell the range of the bulk of a term's values.
BULK_ROWS = 100
# A map's parameters and its terms' scales are updated in turn, at most so often, until no
# parameter changes by more than the share below.
PARAM_ROUNDS = 30
PARAM_CHANGE = 0.01


class Choice(NamedTuple):
    #: With the strengths, and with the scale of its loss.
    task: Task
    basis: Sum
    #: A loose fit of the basis, if the choice has left one.
    draft: Draft | None


def choose_before_descent(task: Task, basis: Sum) -> Choice:
    if not task.loss.needs_scale:
        return _choose(task, basis)
    task = with_first_scale(task)
    task = replace(task, penalty=with_weak_prior(task.penalty, task.loss, task.row_count))
    if task.stream and task.rows.n_rows < FEWEST_ROWS + ROWS_PER_TERM * basis.n_terms:
        # The fit would take up the noise. A stream that trusts such rows never leaves them.
        return _choose(task, basis)
    for _ in range(MOST_CHOICES):
        choice = _choose(task, basis)
        draft = with_settled_scale(choice.task, choice.basis, choice.draft)
        # Under a far larger scale, outliers may have hidden terms or bought some.
        fallen = np.max(task.loss.scale_ / draft.task.loss.scale_) > SCALE_FALL
        task = replace(task, loss=draft.task.loss)
        if not (fallen and (choice.draft or choice.task.penalty.strengths)):
            break
    draft = sharpened(draft)
    return Choice(replace(choice.task, loss=draft.task.loss), draft.basis, draft)


def _choose(task: Task, basis: Sum) -> Choice:
    """Class weights say which errors matter, and are no evidence, so the choice ignores them."""
    if basis.is_identity and task.penalty.l2 is not None:  # there is nothing to choose
        return Choice(task, basis, None)
    plain = task.without_class_weights or task
    if not basis.is_identity:  # a sample is not checked again
        plain.stats.check_columns(basis.may_miss(plain.stats.schema.n_columns)[0])
    basis = Sum.of(_with_settled_sides(plain, part) for part in basis.parts)
    if basis.parts[0].pending == "everything":
        draft: Draft | None = choose_terms(plain, _for_strengths(plain.on_representative_rows()))
    else:
        basis, draft = search(plain, basis)
        if draft is None and len(basis.params) and (task.penalty.l2 != 0 or task.penalty.l1):
            basis = _with_fitted_params(plain.on_representative_rows(), basis)
        if any(part.pending == "jumps" for part in basis.parts):
            basis, draft = _with_jumps(plain, basis), None
        draft = _with_strengths(plain, basis, draft) or draft
    if draft is None:
        return Choice(task, basis, None)
    # A prior stays as it is, however many rows there are. Class weights that raise the curvature
    # raise the penalty with it.
    factor = draft.objective.count / plain.row_count * _impurity(task) / _impurity(plain)
    penalty = task.penalty.with_strengths(draft.objective.penalty.strengths, factor)
    # Where unpenalised terms are collinear, only a step from zero finds the shortest solution.
    exact = task.loss.quadratic and task.penalty.l2 == 0 and not (draft.chosen or len(basis.params))
    return Choice(replace(task, penalty=penalty), draft.chosen or basis, None if exact else draft)


def relearned(objective: Objective, point: Point, earlier: Model) -> Penalty:
    """Return the penalty with strengths that are learned from all the rows of a stream."""
    options = replace(objective.options, learns_map=False)
    if earlier.covariance and 2 * objective.n_rows < earlier.count:
        # The earlier rows tell the noise better than a small batch.
        options = replace(options, pearson=tuple(earlier.covariance.pearson))
    smooth = replace(
        objective,
        penalty=replace(objective.penalty, l1=0.0),
        options=options,
    )
    learned = Posterior.after_a_step(smooth, smooth.evaluate(point.theta)).refined(STRENGTH_STEPS)
    return objective.penalty.with_strengths(learned.strengths)


def _with_settled_sides(task: Task, part: Any) -> Basis:
    """Each side of a product finds its terms and frequencies as a model of its own."""
    if part.pending != "sides":
        return part
    sides = (
        Sum.of(_with_settled_sides(task, p) for p in side.parts) for side in (part.left, part.right)
    )
    return part.with_sides(*(search(task, side, polish=True)[0] for side in sides))


def _with_fitted_params(task: Task, basis: Sum) -> Sum:
    """A penalty must suit the terms as they will be fitted, and not as they are at a guess.

    There they may explain nothing, or have another scale: x³ is far larger than √x.
    """
    for _ in range(PARAM_ROUNDS):
        before = basis.params
        basis = search(task, basis, polish=True)[0]
        if np.allclose(basis.params, before, rtol=PARAM_CHANGE, atol=0):
            break
    return basis


def _with_jumps(task: Task, basis: Sum) -> Sum:
    """Put each trend's jumps behind it."""
    sampled = _for_strengths(task.on_representative_rows())
    model, parts = AdditiveModel.of(sampled, [part.held() for part in basis.parts]), []
    for part in basis.parts:
        grown = with_jumps(model, task.stats, part.columns[0]) if part.pending == "jumps" else model
        parts += [part, *(new for new in grown.parts if new not in model.parts)]
        model = grown
    return Sum(tuple(parts))


def _with_strengths(task: Task, basis: Sum, draft: Draft | None) -> Draft | None:
    has_own = any(group.own for group in basis.groups)
    if not has_own and (task.penalty.l2 is not None or task.stream or task.row_count < FEWEST_ROWS):
        return None
    many = not has_own and task.rows.n_rows > REPRESENTATIVE_ROWS and not task.loss.quadratic
    task = _for_strengths(
        task if many or (task.loss.quadratic and not has_own) else task.on_representative_rows()
    )
    ample = many and task.rows.n_rows > AMPLE_ROWS * (1 + basis.n_terms)
    task = replace(task, options=replace(task.options, learns_map=ample or not len(basis.params)))
    weak = {group.name: 1 / task.row_count for group in basis.groups if group.own}
    objective = replace(task, penalty=replace(task.penalty, strengths=weak)).objective(basis)
    start = best_start(objective, task, draft)
    objective, start = _with_first_strengths(objective, start)
    if ample:
        draft = Draft(task, *from_ample_rows(objective, loose_fit(objective, start, gain=1e-5)))
        return replace(draft, chosen=draft.basis)
    posterior = relaxed(Posterior.after_a_step(objective, start).refined(STRENGTH_STEPS))
    return Draft(task, posterior.objective, posterior.point)


def _with_first_strengths(objective: Objective, start: Point) -> tuple[Objective, Point]:
    """Begin with a prior under which each plain group could explain all there is.

    One far value shrinks its standardised column to nearly nothing. The coefficient then has to be
    huge, and from an ordinary prior the strength would settle on a local optimum.
    """
    if objective.penalty.l2 is not None or objective.loss.quadratic:
        return objective, start
    design, ratios = objective.design, np.ones(len(objective.scales))
    if not (objective.rows.sparse or any(part.is_wide for part in design.basis.parts)):
        block = objective.rows.sample(BULK_ROWS).whole()
        terms = np.sort(design.expand(block.X, design.basis.params).joined(), axis=0)
        bulk = terms[-1 - len(terms) // 10] - terms[len(terms) // 10]
        ratios = np.where(bulk > 0, objective.scales / bulk, 0)
        ratios = np.where(ratios > FAR, ratios, 1)
    plain = [group for group in design.basis.groups if not group.own and len(group.terms)]
    first = {g.name: weak_strength(g, objective.count) / ratios[g.terms].max() ** 2 for g in plain}
    objective, start = with_strengths(objective, start, objective.penalty.strengths | first)
    return objective, loose_fit(objective, start, gain=1e-9) if ratios.max(initial=0) > 1 else start


def _for_strengths(task: Task) -> Task:
    """A given l2 and l1 come on top of what is learned."""
    l2 = 0.0 if task.penalty.l2 is not None and task.loss.dispersion is None else None
    penalty = Penalty(l2, standardize=task.penalty.standardize)
    return replace(task, penalty=penalty, needs_rows=False)


def _impurity(task: Task) -> float:
    """Return the curvature of a classifier's null model: Gini's impurity."""
    if not len(task.class_totals):
        return 1.0
    shares = task.class_totals / task.class_totals.sum()
    return float(1 - np.sum(shares**2)) or 1.0
