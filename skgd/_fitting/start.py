"""Decide the map, the objective and the point that step 0 records."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skgd._objective.assemble import Memory, Task
from skgd._objective.design import Design
from skgd._objective.objective import Objective
from skgd._search.forward import is_open, search
from skgd._search.rough import head_start
from skgd._types import Array
from skgd.features import Cycles, FeatureMap, Joined
from skgd.solvers._problem import Point


class Given(NamedTuple):
    """The user's starting values, in the user's units."""

    coef: Any = None
    intercept: Any = None
    params: Any = None


def fresh_start(
    task: Task, feature_map: FeatureMap, given: Given, textbook: bool
) -> tuple[Objective, Point]:
    """Textbook rules start from zero; the preconditioned solver from the best that is known."""
    feature_map._bind(task.survey)
    if given.params is not None:
        feature_map = _without_search(task, feature_map, given.params)
    feature_map, found = search(task, feature_map)
    if given.params is not None:
        feature_map, found = _with_given_params(feature_map, given.params), None
    objective = task.objective(feature_map._at_origin() if textbook else feature_map)
    design = objective.design
    if textbook or given.coef is not None or given.intercept is not None:
        zero = design.spread(0, 0, feature_map.params_)
        return objective, _evaluate(objective, _overridden(objective, zero, given))
    if found is None:
        return objective, head_start(task, objective)
    theta = np.where(objective.frozen, 0, np.append(found.weights_for(design), feature_map.params_))
    return objective, objective.evaluate(theta)


def resumed_start(
    task: Task, design: Design, theta: Array, given: Given, textbook: bool, memory: Memory | None
) -> tuple[Objective, Point]:
    """Go on from a fitted model, with its map."""
    if textbook:
        moved = replace(design, feature_map=design.feature_map._at_origin())
        if not np.array_equal(moved.to_user(theta), design.to_user(theta)):
            theta = moved.from_user(design.to_user(theta))
        design = moved
    if given.params is not None:
        design = replace(design, feature_map=_with_given_params(design.feature_map, given.params))
    objective = task.objective(design.feature_map, design, memory)
    if any(value is not None for value in given):
        theta = _overridden(objective, design.to_user(theta), given)
    return objective, _evaluate(objective, theta)


def _without_search(task: Task, feature_map: FeatureMap, params: Any) -> FeatureMap:
    """Use the given parameters at once, if there is no doubt about which wave each is for."""
    parts = feature_map._leaves()
    for i, part in enumerate(parts):
        if isinstance(part, Cycles) and part.n_cycles != "auto" and len(part.columns_) == 1:
            columns = np.repeat(part.columns_, int(part.n_cycles))
            parts[i] = part._with_more(columns, columns * np.nan, task.survey)
    feature_map = Joined(parts) if isinstance(feature_map, Joined) else parts[0]
    if any(isinstance(part, Cycles) and is_open(part) for part in parts):
        raise ValueError(
            "map_params_init cannot say which column each cycle is on. Give each Cycles one "
            "column and a whole number for n_cycles."
        )
    return _with_given_params(feature_map, params)


def _with_given_params(feature_map: FeatureMap, params: Any) -> FeatureMap:
    return feature_map._with_params(_read(params, feature_map.params_.shape, "map_params_init"))


def _overridden(objective: Objective, user: Array, given: Given) -> Array:
    """Put the given values into the user's parameters, and convert those."""
    weights, params = objective.design.split(user)
    params[:] = objective.design.feature_map.params_
    if given.coef is not None:
        weights[:, 1:] = _read(given.coef, weights[:, 1:].shape, "coef_init")
    if given.intercept is not None:
        weights[:, 0] = _read(given.intercept, weights[:, 0].shape, "intercept_init")
        if weights[:, 0].any() and not objective.settings.fit_intercept:
            raise ValueError("intercept_init is not zero, but fit_intercept is False.")
    return objective.design.from_user(user)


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
        raise ValueError("The loss is not finite at the start. Use smaller starting values.")
    return point
