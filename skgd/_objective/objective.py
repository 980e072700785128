"""The objective as a sum over blocks of rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from skgd._caching import cached_property
from skgd._data import Block, Census, MemoryRows, Moments, Rows
from skgd._model import Design, Information
from skgd._objective.jacobian import Jacobian
from skgd._objective.summary import QuadraticSummary
from skgd._objective.units import UserUnits
from skgd._penalty import WEAK_PRIOR, ElasticNet, Penalty
from skgd._types import Array, Matrix
from skgd.losses.base import Loss, NullModel
from skgd.solvers.curvature import Curvature
from skgd.solvers.newton import LONG_STEP
from skgd.solvers.problem import Point, Region, rounding

# When L1 could let in more terms than the rows can carry, a step lets in as many as are in
# already, or this many.
NEWCOMERS = 20


@dataclass(frozen=True)
class Options:
    fit_intercept: bool = True
    #: Whether the intercept has the weak prior, because a class may not have come yet.
    intercept_prior: bool = False
    #: Whether the map's parameters may move.
    learns_map: bool = True
    #: Whether steps may rest on a sample. That changes no optimum, but it does change a loose fit.
    may_sample: bool = True
    #: Of all rows, earlier batches included. None if each row is known to count once.
    census: Census | None = None
    #: The result of `Objective.pearson`, if the rows at hand are too few to tell it.
    pearson: tuple[float, ...] | None = None


@dataclass(eq=False)
class Objective:
    """``weighted mean loss + penalty``, as a solver's `Problem`. Subclasses add the curvature."""

    design: Design
    loss: Loss
    #: Their targets are measured from the design's origin.
    rows: Rows
    penalty: Penalty
    options: Options
    #: Of the terms, and then of numeric targets.
    moments: Moments
    #: The total weight, and the number of observations that it stands for.
    weight: float
    count: float
    null: NullModel
    #: The rows of earlier batches.
    past: QuadraticSummary | None = None

    def __post_init__(self) -> None:
        design, options, n_terms = self.design, self.options, len(self.design.shift)
        deviations = self.moments.deviations[:n_terms]
        self.scales = design.basis.scales(deviations)
        ridge, lasso = self.penalty.per_term(design.basis, self.scales, self.count)
        self.smooth = self.penalty.l1 == 0
        self.net = ElasticNet(
            design.fill(options.intercept_prior * WEAK_PRIOR / self.count, ridge, 0),
            None if self.smooth else design.fill(0, lasso, 0),
        )
        self._penalised = not self.smooth or bool(np.count_nonzero(self.net.ridge))
        if not options.fit_intercept:  # a constant term can stand in for the intercept
            constant = np.abs(self.moments.mean[:n_terms]) * (deviations == 0)
            self.scales = np.where(self.scales > 0, self.scales, constant)
        self.frozen = design.fill(options.fit_intercept, self.scales, options.learns_map) == 0
        self.linear = np.arange(design.size) < design.n_weights
        self.limits = design.basis.limits() if design.size > design.n_weights else None
        self.quadratic = self.loss.quadratic and not self.limits
        plain = self.smooth and not self.limits and not np.count_nonzero(self.frozen)
        endless = np.full(design.size, np.inf)
        self._unbounded = (-endless, endless) if plain else None
        self.baseline = self.null.baseline
        self.width = design.width(self.rows.sparse)
        self.curvature_costs = 0.0, 0.0

    @cached_property
    def sample_size(self) -> int:
        """The rows that sampled curvature reads."""
        return self.n_rows

    @property
    def n_rows(self) -> int:
        return self.rows.n_rows

    @cached_property
    def units(self) -> UserUnits:
        return UserUnits(self.design, self.options.fit_intercept)

    def on_sample(self, size: int) -> Self:
        """Return the objective on about `size` of its rows."""
        sample = self.rows.sample(size)
        return replace(self, rows=sample, weight=sample.weight)

    def null_theta(self) -> Array:
        """Return the best parameters that ignore X."""
        intercepts = self.null.scores - self.design.origin if self.options.fit_intercept else 0
        return self.design.fill(intercepts, 0, self.design.basis.params)

    def null_point(self) -> Point:
        """Return the point of `null_theta`. With an intercept, it comes without a gradient."""
        theta, null = self.null_theta(), self.null
        if not self.options.fit_intercept:
            return self.evaluate(theta)
        value, accuracy = null.value, null.accuracy
        if np.isinf(value):
            intercepts = self.design.split(theta)[0][:, :1]
            value = self.rows.sum(partial(_constant_loss, self.loss, intercepts)) / self.weight
            accuracy = 0.0
        return Point(theta, value, np.full(len(theta), np.nan), accuracy)

    def evaluate(self, theta: Array) -> Point:
        value, right, gradient = self.data_means(theta)
        if self._penalised:
            penalty, pull = self.net.evaluate(theta)
            value, gradient = value + penalty, gradient + pull
        if self.limits and not np.isfinite(gradient).all():
            value = np.inf
        return Point(theta, value, gradient, right)

    def data_means(self, theta: Array) -> tuple[float, float, Array]:
        """Return the mean loss, accuracy and gradient of all rows, past ones included."""
        value, right, gradient = self.rows.sum(self._summand(theta), self.width)
        if self.past:
            past_value, past_gradient = self.past.at(theta)
            value = max(value + past_value, self.loss.floor * self.weight)
            right, gradient = right + self.past.right, gradient + past_gradient
        return value / self.weight, right / self.weight, gradient / self.weight

    def mean_loss(self, theta: Array, rows: Rows) -> float:
        """Return the loss on other rows, without the penalty."""
        value, weight = rows.sum(partial(_loss_sums, self.design, self.loss, theta), self.width)
        return value / weight

    def size_of(self, value: float) -> float:
        if self.loss.floor == -np.inf:
            return self.baseline
        size = max(value - self.loss.floor, 0)
        return min(size, self.baseline, self.loss.bulk_value) if self.loss.needs_scale else size

    def first_rate(self, point: Point, promise: float, length: float) -> float:
        room = point.value - self.loss.floor
        if promise > 4 * room + rounding(self, point.value):  # the step is far too long
            return 4 * room / promise
        plain = length > LONG_STEP and self.smooth and not self.limits and room > 0
        return self.loss.first_rate(promise, room) if plain else 1.0

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Callable[[Array], Array]]:
        assert isinstance(self.rows, MemoryRows)
        # Dividing by a batch's expected weight, not its own, keeps the gradient unbiased.
        row_weight = self.weight / self.n_rows

        def gradient(block: Block, theta: Array) -> Array:
            total = self._summand(theta)(block)[2]
            return total / (row_weight * len(block.y)) + self.net.ridge * theta

        return (partial(gradient, block) for block in self.rows.batches(size, rng))

    def region(self, theta: Array, gradient: Array, guarded: bool = True) -> Region:
        if self._unbounded:
            return Region(gradient, *self._unbounded, unbounded=True)
        slope, lower, upper = self.net.orthant(theta, gradient)
        lower, upper = lower - theta, upper - theta
        if guarded and self.limits:
            tail, (least, most, reach) = slice(self.design.n_weights, None), self.limits
            lower[tail] = np.clip(least - theta[tail], -reach, 0)
            upper[tail] = np.clip(most - theta[tail], 0, reach)
        if guarded:
            held = self.frozen if self.smooth else self.frozen | self._crowded_out(theta, slope)
            lower[held] = upper[held] = 0
        return Region(slope, lower, upper)

    def curvature(self, theta: Array, free: Array, sampled: bool = False) -> Curvature:
        raise NotImplementedError

    def stream_curvature(self, theta: Array, information: Information, exact: bool) -> Matrix:
        """Return what `summary` takes: a matrix, or its diagonal. If need be, `exact`."""
        return information.matrices[0]

    def diagonal_blocks(
        self, theta: Array, parts: list[int], core: Array
    ) -> tuple[Array, Array, Array]:
        """Add up `Jacobian.diagonal_blocks`. `core` has the positions of the weights of `parts`."""
        design, loss = self.design, self.loss
        width = self.width + 2 * len(core)
        return self.rows.sum(
            lambda b: Jacobian(design, loss, theta, b).diagonal_blocks(parts), width
        )

    def pearson(self, theta: Array) -> Array:
        """Return per output the variance of the gradient per unit of curvature."""
        if self.options.pearson:
            return np.array(self.options.pearson)
        squares, curvature = self.rows.sum(
            partial(_pearson_sums, self.design, self.loss, theta), self.width
        )
        return squares / curvature

    def information(self, theta: Array) -> Information:
        """Return the expected curvature of all rows, past ones included."""
        raise NotImplementedError

    def summary(self, point: Point, curvature: Matrix) -> QuadraticSummary | Array:
        """Sum up the rows for later batches, given their summed `curvature`."""
        penalty, pull = self.net.evaluate(point.theta)
        value, gradient = (
            self.weight * (point.value - penalty),
            self.weight * (point.gradient - pull),
        )
        return QuadraticSummary(
            point.theta, value, gradient, curvature, self.weight * point.accuracy
        )

    def unit_reach(self, theta: Array, curvature: Curvature) -> Array:
        """Return how far each of a map's parameters must move to change its terms by their size.

        For the j-th that is √(Σₖ βₖ²·Pₖₖ / Pⱼⱼ), with P the curvature, and the sum over the terms
        that depend on it. Coefficients, and parameters without any effect yet, have no limit.
        """
        reach = np.full(len(theta), np.inf)
        if self.linear.all():
            return reach
        weights = self.design.split(theta)[0]
        weight_curvatures, param_curvatures = self.design.split(curvature.diagonal)
        squared_sizes = (weights**2 * weight_curvatures).sum(axis=0)[1:]  # less the intercept
        terms, params = self.design.links
        ratios = np.bincount(params, squared_sizes[terms], len(param_curvatures)) / param_curvatures
        reach[~self.linear] = np.where(ratios > 0, np.sqrt(ratios), np.inf)
        return reach

    def distance(self, move: Array, curvature: Curvature) -> float:
        distance = np.maximum.reduce(np.abs(move[: self.design.n_weights] * self._sizes))
        if self.limits:  # a map's parameter counts by its effect on the scores
            tail = slice(self.design.n_weights, None)
            effect = np.sqrt(np.abs(curvature.diagonal[tail]) / curvature.diagonal[0])
            distance = np.fmax(distance, np.abs(move[tail] * effect).max() / self.null.unit.max())
        return float(distance)

    @property
    def precision(self) -> Array:
        """The rounding error in each term's values, relative to the term's spread."""
        n_terms = len(self.scales)
        ratio = np.abs(self.moments.mean[:n_terms]) / np.sqrt(self.moments.variance[:n_terms])
        return np.where(ratio < 1e16, 1e-16 * ratio, 0) * self.options.fit_intercept

    @cached_property
    def _sizes(self) -> Array:
        return (np.concatenate([[1.0], self.scales]) / self.null.unit[:, None]).ravel()

    def _summand(self, theta: Array) -> Callable[[Block], tuple[float, float, Array]]:
        return partial(_gradient_sums, self.design, self.loss, theta)

    def _crowded_out(self, theta: Array, slope: Array) -> Array:
        """Mark the coefficients that L1 would let in, but that must wait for a later step."""
        waiting = (theta == 0) & (slope != 0) & self.linear
        room = max(NEWCOMERS, int(np.count_nonzero(theta)))
        if 2 * self.design.shape[1] < self.count or np.count_nonzero(waiting) <= room:
            return np.zeros(len(theta), dtype=bool)
        urgency = np.abs(slope) / self.design.fill(1, self.scales, 1)
        urgency[~waiting | self.frozen] = 0
        return waiting & (urgency < (1 - 1e-9) * np.partition(urgency, -room)[-room])


def _gradient_sums(
    design: Design, loss: Loss, theta: Array, block: Block
) -> tuple[float, float, Array]:
    *_, weights, terms, scores = design.scored(block, theta)
    value, right, by_score = loss.evaluate(block.y, scores, block.w)
    return value, right, design.pull_back(weights, terms, by_score)


def _pearson_sums(design: Design, loss: Loss, theta: Array, block: Block) -> tuple[Array, Array]:
    jacobian = Jacobian(design, loss, theta, block)
    return (jacobian.gradients() ** 2 / jacobian.w).sum(axis=1), jacobian.own_curvature().sum(
        axis=1
    )


def _constant_loss(loss: Loss, scores: Array, block: Block) -> float:
    return loss.evaluate(block.y, scores.repeat(len(block.y), axis=1), block.w)[0]


def _loss_sums(design: Design, loss: Loss, theta: Array, block: Block) -> tuple[float, float]:
    value = loss.evaluate(block.y, design.scores(block.X, theta), block.w)[0]
    return value, len(block.y) if block.w is None else block.w.sum()
