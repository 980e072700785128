"""The objective as a sum over blocks of rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from skgd._caching import cached_property
from skgd._data.blocks import Block
from skgd._data.moments import Moments
from skgd._data.rows import MemoryRows, Rows
from skgd._losses import Loss
from skgd._objective.design import Design
from skgd._objective.units import UserUnits
from skgd._penalty import Penalty
from skgd._types import Array, Matrix
from skgd.solvers._curvature import Curvature
from skgd.solvers._problem import Point, Region

# l2="auto" is this over the number of rows: a prior that a standardised coefficient is about ±3.
WEAK_PRIOR = 0.1
# When L1 could let in more terms than the data can carry, a step lets in as many as are in
# already, or this many.
NEWCOMERS = 20


@dataclass(frozen=True)
class Settings:
    l2: float | str = 0.0
    l1: float = 0.0
    standardize: bool = True
    fit_intercept: bool = True
    #: Whether the intercept has the weak prior too, because a class may not have come yet.
    anchored: bool = False
    #: Whether steps may rest on a sample. That changes no optimum, but it does change a rough fit.
    may_sample: bool = True
    #: Whether the map's parameters may move.
    learns_map: bool = True


@dataclass(frozen=True)
class Past:
    """The summed loss of rows that are gone, as a quadratic around `theta`."""

    theta: Array
    value: float
    gradient: Array
    #: A dense or sparse matrix, or its diagonal.
    curvature: Matrix
    hits: float

    def dot(self, vector: Array) -> Array:
        return self.curvature @ vector if self.curvature.ndim == 2 else self.curvature * vector

    def head(self, size: int) -> Past:
        """Return the quadratic in the first parameters, with the others held."""
        curvature = self.curvature[(slice(size),) * self.curvature.ndim]
        return Past(self.theta[:size], self.value, self.gradient[:size], curvature, self.hits)

    def at(self, theta: Array) -> tuple[float, float, Array]:
        move = theta - self.theta
        gradient = self.gradient + self.dot(move)
        return self.value + move @ (self.gradient + gradient) / 2, self.hits, gradient


@dataclass(eq=False)
class Objective:
    """``weighted mean loss + penalty``. Subclasses supply the curvature."""

    design: Design
    loss: Loss
    rows: Rows
    settings: Settings
    #: Of the terms and then, in regression, of the targets.
    moments: Moments
    #: The total weight, and the number of rows that it stands for.
    weight: float
    count: float
    baseline: float
    past: Past | None = None

    def __post_init__(self) -> None:
        design, settings, moments = self.design, self.settings, self.moments
        n_terms = len(design.shift)
        deviations, means = moments.deviations, np.abs(moments.mean)
        scales = design.feature_map._scales(deviations[:n_terms])
        self.l2 = WEAK_PRIOR / self.count if isinstance(settings.l2, str) else float(settings.l2)
        penalised = design.spread(0, scales if settings.standardize else 1, 0)
        self.smooth = settings.l1 == 0
        ridge = self.l2 * penalised**2
        if settings.anchored:
            design.split(ridge)[0][:, 0] = WEAK_PRIOR / self.count
        self.linear = np.arange(design.size) < design.n_weights
        self.quadratic = not self.loss.classifies and design.size == design.n_weights
        self.penalty = Penalty(ridge, None if self.smooth else settings.l1 * penalised)
        if not settings.fit_intercept:  # a constant term can stand in for the intercept
            scales = np.where(scales > 0, scales, means[:n_terms] * (deviations[:n_terms] == 0))
        self.scales = scales
        #: The size of each output's scores.
        self.unit = np.ones(design.shape[0])
        if not self.loss.classifies:
            sizes = np.where(deviations > 0, deviations, means)[n_terms:]
            self.unit = np.where(sizes > 0, sizes, 1)
        self.frozen = design.spread(settings.fit_intercept, scales, settings.learns_map) == 0
        self.limits = design.feature_map._limits()
        plain = self.smooth and not len(self.limits.reach) and not np.count_nonzero(self.frozen)
        endless = np.full(design.size, np.inf)
        self._unbounded = (-endless, endless) if plain else None
        self.width = design.width(self.rows.sparse)
        self.curvature_costs = 0.0, 0.0

    @property
    def n_rows(self) -> int:
        return self.rows.n_rows

    @cached_property
    def units(self) -> UserUnits:
        return UserUnits(self.design, self.settings.fit_intercept)

    def evaluate(self, theta: Array) -> Point:
        value, hits, gradient = self.data_sums(theta)
        penalty, pull = self.penalty.evaluate(theta)
        value = value / self.weight + penalty
        if len(self.limits.reach) and not np.isfinite(gradient[self.design.n_weights :]).all():
            value = np.inf
        return Point(theta, value, gradient / self.weight + pull, hits / self.weight)

    def data_sums(self, theta: Array) -> tuple[float, float, Array]:
        """Return the summed loss, hits and gradient of all rows, past ones included."""
        value, hits, gradient = self.rows.sum(self._summand(theta), self.width)
        if self.past:
            past_value, past_hits, past_gradient = self.past.at(theta)
            return max(value + past_value, 0), hits + past_hits, gradient + past_gradient
        return value, hits, gradient

    def mean_loss(self, theta: Array, rows: Rows) -> float:
        """Return the loss on other rows, without the penalty."""
        value, weight = rows.sum(partial(_loss_sums, self.design, self.loss, theta), self.width)
        return value / weight

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Callable[[Array], Array]]:
        assert isinstance(self.rows, MemoryRows)
        # Dividing by a batch's expected weight, not its own, keeps the gradient unbiased.
        row_weight = self.weight / self.n_rows

        def gradient(block: Block, theta: Array) -> Array:
            total = self._summand(theta)(block)[2]
            return total / (row_weight * len(block.y)) + self.penalty.ridge * theta

        return (partial(gradient, block) for block in self.rows.batches(size, rng))

    def region(self, theta: Array, gradient: Array, guarded: bool = True) -> Region:
        if self._unbounded:
            return Region(gradient, *self._unbounded, unbounded=True)
        slope, lower, upper = self.penalty.orthant(theta, gradient)
        lower, upper = lower - theta, upper - theta
        if not guarded:
            return Region(slope, lower, upper)
        held = self.frozen
        if not self.smooth:
            held = held | self._crowded_out(theta, slope)
        if len(self.limits.reach):
            tail = slice(self.design.n_weights, None)
            least, most, reach = self.limits
            lower[tail] = np.clip(least - theta[tail], -reach, 0)
            upper[tail] = np.clip(most - theta[tail], 0, reach)
        lower[held] = upper[held] = 0
        return Region(slope, lower, upper)

    def curvature(self, theta: Array, free: Array, rough: bool = False) -> Curvature:
        raise NotImplementedError

    def data_curvature(self, theta: Array) -> Matrix:
        """Return the summed Gauss-Newton matrix, or its diagonal, with past rows included."""
        raise NotImplementedError

    def distance(self, move: Array, curvature: Curvature) -> float:
        distance = np.maximum.reduce(np.abs(move[: self.design.n_weights] * self._sizes))
        if len(self.limits.reach):  # a map's parameter counts by its effect on the scores
            tail = slice(self.design.n_weights, None)
            effect = np.sqrt(np.abs(curvature.diagonal[tail]) / curvature.diagonal[0])
            distance = np.fmax(distance, np.abs(move[tail] * effect).max() / self.unit.max())
        return float(distance)

    @property
    def precision(self) -> Array:
        """The rounding error in each term's values, relative to the term's spread."""
        n_terms = len(self.scales)
        ratio = np.abs(self.moments.mean[:n_terms]) / np.sqrt(self.moments.variance[:n_terms])
        return np.where(ratio < 1e16, 1e-16 * ratio, 0) * self.settings.fit_intercept

    @cached_property
    def _sizes(self) -> Array:
        return (np.concatenate([[1.0], self.scales]) / self.unit[:, None]).ravel()

    def _summand(self, theta: Array) -> Callable[[Block], tuple[float, float, Array]]:
        return partial(_gradient_sums, self.design, self.loss, theta)

    def _crowded_out(self, theta: Array, slope: Array) -> Array:
        """Mark the coefficients that L1 would let in, but that must wait for a later step."""
        waiting = (theta == 0) & (slope != 0)
        waiting[self.design.n_weights :] = False
        room = max(NEWCOMERS, int(np.count_nonzero(theta)))
        if 2 * self.design.shape[1] < self.count or np.count_nonzero(waiting) <= room:
            return np.zeros(len(theta), dtype=bool)
        urgency = np.abs(slope) / self.design.spread(1, self.scales, 1)
        urgency[~waiting | self.frozen] = 0
        return waiting & (urgency < (1 - 1e-9) * np.partition(urgency, -room)[-room])


def _gradient_sums(
    design: Design, loss: Loss, theta: Array, block: Block
) -> tuple[float, float, Array]:
    *_, weights, terms, scores = design.scored(block, theta)
    value, hits, residuals = loss.evaluate(scores, block.y, block.w)
    return value, hits, design.pull_back(weights, terms, residuals)


def _loss_sums(design: Design, loss: Loss, theta: Array, block: Block) -> tuple[float, float]:
    value = loss.evaluate(design.scores(block.X, theta), block.y, block.w)[0]
    return value, len(block.y) if block.w is None else block.w.sum()
