"""Measure, while the rows are at hand, what a model needs to say how sure it is."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from skgd._data import Block, dot
from skgd._model import Covariance, Design, Information, Model, Residuals
from skgd._objective import Jacobian, Objective, Task
from skgd._search import noise_colours
from skgd._types import Array
from skgd.losses import Loss
from skgd.solvers.problem import Point


def with_uncertainty(
    model: Model,
    task: Task,
    objective: Objective,
    point: Point,
    information: Information,
    earlier: Model | None,
) -> Model:
    """In a stream, `information` covers all rows, and the `earlier` model has the rest."""
    design, loss, theta = objective.design, objective.loss, point.theta
    share = 1.0 if earlier is None else 1 - earlier.moments.weight / objective.moments.weight
    pearson = _pearson(task, objective, theta)
    residuals = (
        None if len(task.class_totals) else _residuals(objective, theta, share * objective.count)
    )
    if earlier is not None and earlier.covariance is not None:
        if not information.is_root:
            pearson = share * pearson + (1 - share) * earlier.covariance.pearson
        residuals = residuals and earlier.residuals and residuals + earlier.residuals
    fixed = (
        objective.frozen
        if objective.smooth
        else objective.frozen | ((theta == 0) & (objective.net.lasso != 0))
    )
    changes: dict[str, Array] = {}
    if objective.limits:
        fixed = fixed | np.append(
            np.zeros(design.n_weights, bool), objective.limits.lower == objective.limits.upper
        )
        changes["term_means"] = _term_means(objective, theta, measure=earlier is None)
        if loss.dispersion is None and earlier is None:
            changes["noise_colours"] = noise_colours(task, objective, point, model.shapes)
    known = loss.dispersion is not None
    covariance = Covariance(
        information, objective.net.ridge, fixed, objective.weight, objective.count, pearson, known
    )
    return replace(model, covariance=covariance, residuals=residuals, **changes)  # type: ignore[arg-type]


def _pearson(task: Task, objective: Objective, theta: Array) -> Array:
    design, loss, factors = objective.design, objective.loss, task.outputs.class_weights
    if loss.dispersion is not None and factors is None:
        return np.full(design.shape[0], loss.dispersion)
    if loss.quadratic:
        return objective.pearson(theta)
    squares, curvature = objective.rows.sum(
        partial(_pearson_sums, design, loss, theta, factors), objective.width
    )
    if factors is None:
        return squares / curvature
    # Class weights multiply a row's gradient, and add no rows.
    return (
        squares
        / curvature
        * np.sum(task.class_totals / np.where(factors > 0, factors, 1))
        / task.class_totals.sum()
    )


def _pearson_sums(
    design: Design, loss: Loss, theta: Array, factors: Array | None, block: Block
) -> tuple[Array, Array]:
    expected = loss.expected()
    jacobian = Jacobian(design, expected, theta, block)
    squares, curvature = jacobian.gradients() ** 2 / jacobian.w, jacobian.own_curvature()
    if expected is not loss:  # each row has its own variance
        squares, curvature = squares / jacobian.h, curvature / jacobian.h
    return (squares if factors is None else squares * factors[block.y]).sum(axis=1), curvature.sum(
        axis=1
    )


def _residuals(objective: Objective, theta: Array, count: float) -> Residuals:
    design, loss, rows = objective.design, objective.loss, objective.rows.glimpse()

    def residuals(block: Block) -> list[Array]:
        scores = design.scored(block, theta).scores
        flat = scores.ravel()
        errors = (block.y.T.ravel() - loss.inverse_link(flat)) / loss.noise_scale(flat)
        return [errors.reshape(scores.shape)]

    return Residuals.of(np.concatenate(rows.sum(residuals, objective.width), axis=1), rows.w, count)


def _term_means(objective: Objective, theta: Array, measure: bool) -> Array:
    """The moments were taken at the starting parameters, so their terms are measured again."""
    design = objective.design
    means, params = objective.moments.mean[: len(design.shift)].copy(), design.split(theta)[1]
    learning = [slot for slot in design.basis.layout if len(slot[0].params)]

    def sums(block: Block) -> tuple[Array, ...]:
        w = np.ones(len(block.y)) if block.w is None else block.w
        return tuple(dot(w, part.expand(block.X, params[own]).terms) for part, _, own in learning)

    if measure:
        for (_, terms, _), total in zip(
            learning, objective.rows.sum(sums, objective.width), strict=True
        ):
            means[terms] = total / objective.moments.weight
    return means - design.shift
