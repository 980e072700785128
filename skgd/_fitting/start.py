"""Decide the basis, the objective and the point that step 0 records."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skgd._model import Design, Model
from skgd._objective import Earlier, Objective, Task
from skgd._search import best_start, choose_before_descent, rescaled
from skgd._types import Array
from skgd.features import FeatureMap
from skgd.features.sums import Sum
from skgd.solvers.problem import Point
from skgd.solvers.solver import Solver

# On more rows than this, a descent with the automatic rate goes on from a fit to a sample.
HEAD_START_ROWS = 20_000


class Given(NamedTuple):
    """The user's starting values, in the user's units."""

    coef: Any = None
    intercept: Any = None
    params: Any = None


class Start(NamedTuple):
    objective: Objective
    #: Where the solver takes its first step from.
    point: Point
    #: If that is a head start: the model that ignores X, which the history shows before it.
    before: Point | None = None


def fresh_start(task: Task, feature_map: FeatureMap, given: Given, solver: Solver) -> Start:
    """Textbook rules start from zero, and Newton's method from the model that ignores X."""
    basis = Sum.of([feature_map.basis(task.stats)])
    if given.params is not None:
        basis = _with_given_params(basis.without_frequency_search(task.stats), given.params)
    task = task.counted(_seeks_copies(task, basis))
    guess = basis.params
    # The descent starts from the map's own guess, unless a search finds the parameters, or the
    # scale of a robust loss is settled at others, and suits only those.
    replaces_guess = task.loss.needs_scale or any(part.pending for part in basis.parts)
    task, basis, draft = choose_before_descent(task, basis)
    params = basis.params if replaces_guess and given.params is None else guess
    if solver.in_user_units and not solver.automatic:
        task = replace(task, penalty=task.penalty.softened())
    if solver.in_user_units or given.coef is not None or given.intercept is not None:
        objective = task.objective(basis.unrotated() if solver.in_user_units else basis)
        return Start(objective, given_start(objective, objective.design.fill(0, 0, params), given))
    objective = draft.objective_for(task, basis) if draft else task.objective(basis)
    null_theta = np.append(objective.null_theta()[: objective.design.n_weights], params)
    if solver.automatic and task.rows.n_rows > HEAD_START_ROWS:
        return _with_head_start(objective, null_theta, best_start(objective, task, draft))
    return Start(objective, objective.evaluate(null_theta))


def _with_head_start(objective: Objective, null_theta: Array, ahead: Point) -> Start:
    coef = objective.design.split(ahead.theta)[0][:, 1:]
    if not coef.any():  # nothing better was at hand
        is_same = np.array_equal(ahead.theta, null_theta)
        return Start(objective, ahead if is_same else objective.evaluate(null_theta))
    null = objective.null_point()._replace(theta=null_theta)
    if ahead.value <= null.value:
        return Start(objective, ahead, before=null)
    return Start(objective, objective.evaluate(null_theta))


def resumed_start(
    task: Task, model: Model, given: Given, solver: Solver, earlier: Earlier | None = None
) -> tuple[Objective, Point]:
    """Go on from a fitted model, with its basis."""
    design, theta = replace(model.design, basis=model.basis), model.theta
    user = design.to_user(theta)
    if solver.in_user_units:
        design = replace(design, basis=design.basis.unrotated())
        theta = theta if np.array_equal(design.to_user(theta), user) else design.from_user(user)
    if given.params is not None:
        design = Design(_with_given_params(design.basis, given.params), design.shift, design.origin)
    task = task.counted(_seeks_copies(task, model.basis), earlier.census if earlier else None)
    # The priors stay as they were, so the strengths fall as the rows grow.
    count = task.row_count
    penalty = task.penalty.with_strengths(model.penalty.strengths, model.count / count)
    task = replace(task, penalty=penalty)
    if task.loss.needs_scale and not task.stream:  # a stream follows its scale itself
        task = rescaled(task, model)
    objective = task.objective(design.basis, design, earlier)
    if any(value is not None for value in given):
        design.split(user)[1][:] = design.basis.params
        return objective, given_start(objective, user, given)
    return objective, _evaluate(objective, theta)


def given_start(objective: Objective, user: Array, given: Given) -> Point:
    """Return the point of the user's parameters, with the given values put into them."""
    weights = objective.design.split(user)[0]
    if given.coef is not None:
        weights[:, 1:] = _read(given.coef, weights[:, 1:].shape, "coef_init")
    if given.intercept is not None:
        weights[:, 0] = _read(given.intercept, weights[:, 0].shape, "intercept_init")
        if weights[:, 0].any() and not objective.options.fit_intercept:
            raise ValueError("intercept_init is not zero, but fit_intercept is False.")
    return _evaluate(objective, objective.design.from_user(user))


def _seeks_copies(task: Task, basis: Sum) -> bool:
    """Copies of rows mislead only where terms or strengths are learned from the data.

    If all columns are categories, equal rows are to be expected, and are no sign of resampling.
    """
    schema = task.stats.schema
    is_searched = any(part.pending or part.is_chosen for part in basis.parts)
    has_strengths = task.penalty.l2 is None or any(group.own for group in basis.groups)
    return (is_searched or has_strengths) and len(schema.levels) < schema.n_columns


def _with_given_params(basis: Sum, params: Any) -> Sum:
    return basis.with_params(_read(params, basis.params.shape, "map_params_init"))


def _read(values: Any, shape: tuple[int, ...], name: str) -> Array:
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold numbers, got {values!r}.") from None
    if array.squeeze().shape != tuple(size for size in shape if size != 1):
        raise ValueError(f"{name} has shape {array.shape}, but this model needs shape {shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array.reshape(shape)


def _evaluate(objective: Objective, theta: Array) -> Point:
    point = objective.evaluate(theta)
    if not np.isfinite(point.value):
        raise ValueError("The loss is not finite at the start. Use other starting values.")
    return point
