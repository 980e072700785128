"""Everything that is chosen before step 0: terms, starting frequencies and strengths."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skgd._objective import Objective, Task
from skgd._penalty import Penalty
from skgd._search.additive import AdditiveModel
from skgd._search.auto import choose_terms
from skgd._search.draft import Draft
from skgd._search.forward import search
from skgd._search.loose_fit import head_start
from skgd._search.strengths import learn_strengths, relaxed
from skgd._search.time import with_jumps
from skgd.features.basis import Basis
from skgd.features.sums import Sum
from skgd.solvers.problem import Point

# The most Newton steps for the strengths of a given basis; on a quadratic, which makes one update
# each, three times as many.
STRENGTH_STEPS = 8
# With fewer rows than this, l2="auto" is the weak prior.
FEWEST_ROWS = 20


class Choice(NamedTuple):
    basis: Sum
    penalty: Penalty
    #: A loose fit of the basis, if the choice has left one.
    draft: Draft | None


def choose_before_descent(task: Task, basis: Sum) -> Choice:
    """Class weights say which errors matter, and are no evidence, so the choice ignores them."""
    plain = task.without_class_weights or task
    basis = Sum.of(_with_settled_sides(plain, part) for part in basis.parts)
    if basis.parts[0].pending == "everything":
        draft: Draft | None = choose_terms(plain, _for_strengths(plain.on_representative_rows()))
    else:
        basis, draft = search(plain, basis)
        if any(part.pending == "jumps" for part in basis.parts):
            basis, draft = _with_jumps(plain, basis), None
        draft = _with_strengths(plain, basis, draft) or draft
    if draft is None:
        return Choice(basis, task.penalty, None)
    # A prior stays as it is, however many rows there are. Class weights that raise the curvature
    # raise the penalty with it.
    factor = (
        draft.objective.count
        / (plain.count or plain.rows.count)
        * _impurity(task)
        / _impurity(plain)
    )
    penalty = task.penalty.with_strengths(draft.objective.penalty.strengths, factor)
    return Choice(draft.chosen or basis, penalty, draft)


def relearned(objective: Objective, point: Point) -> Penalty:
    """Return the penalty with strengths that are learned from all the rows of a stream."""
    smooth = replace(
        objective,
        penalty=replace(objective.penalty, l1=0.0),
        options=replace(objective.options, learns_map=False),
    )
    learned = learn_strengths(smooth, smooth.evaluate(point.theta), STRENGTH_STEPS)
    return objective.penalty.with_strengths(learned.strengths)


def _with_settled_sides(task: Task, part: Basis) -> Basis:
    """Each side of a product finds its terms and frequencies as a model of its own."""
    if part.pending != "sides":
        return part
    sides = (
        Sum.of(_with_settled_sides(task, p) for p in side.parts) for side in (part.left, part.right)
    )  # type: ignore[attr-defined]
    return part.with_sides(*(search(task, side, polish=True)[0] for side in sides))  # type: ignore[attr-defined]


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
    if not has_own and (
        task.penalty.l2 is not None or task.stream or (task.count or task.rows.count) < FEWEST_ROWS
    ):
        return None
    task = _for_strengths(task.on_representative_rows() if has_own else task)
    task = replace(task, options=replace(task.options, learns_map=False))
    weak = {group.name: 1 / (task.count or task.rows.count) for group in basis.groups if group.own}
    objective = replace(task, penalty=replace(task.penalty, strengths=weak)).objective(basis)
    start = (
        draft.start_for(objective, draft.weights)
        if draft
        else head_start(objective, task.class_totals)
    )
    posterior = relaxed(
        learn_strengths(objective, start, STRENGTH_STEPS * (1 + 2 * task.loss.quadratic))
    )
    return Draft(task, posterior.objective, posterior.point)


def _for_strengths(task: Task) -> Task:
    """A given l2 and l1 come on top of what is learned."""
    l2 = 0.0 if task.penalty.l2 is not None and task.loss.quadratic else None
    penalty = Penalty(l2, standardize=task.penalty.standardize)
    return replace(task, penalty=penalty, needs_rows=False)


def _impurity(task: Task) -> float:
    """Return the curvature of a classifier's null model: Gini's impurity."""
    if task.without_class_weights is None and not len(task.class_totals):
        return 1.0
    shares = task.class_totals / task.class_totals.sum()
    return float(1 - np.sum(shares**2)) or 1.0
