"""Objectives whose curvature changes with θ: as a matrix if that fits, and else as a product."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from skgd._data.moments import Moments
from skgd._data.rows import Block, MemoryRows, Rows
from skgd._losses import Loss
from skgd._objective.design import Design
from skgd._objective.jacobian import Jacobian, product
from skgd._objective.objective import Objective
from skgd._types import Array
from skgd.solvers._curvature import Curvature, Diagonal, Gram, Implicit, Root

# Below so many multiplications, exact curvature at every step is cheaper than thinking about it.
CHEAP = 4e6
# Rough curvature reads as many rows as cost this many gradients, within these rows per term.
ROUGH_COST, ROWS_PER_TERM = 0.5, (30, 5000)
# The reciprocal condition numbers down to which each precision gives a useful Newton step.
USABLE = {np.float32: 1e-6, np.float64: 1e-12}
# Under L1, or with a past, the curvature gets this share of its diagonal, and so stays invertible.
DAMPING = 1e-10


class DenseObjective(Objective):
    """Curvature as a matrix, as cheaply as its conditioning allows."""

    def __post_init__(self) -> None:
        super().__post_init__()
        size = self.design.size
        # With fewer rows than parameters the factorisation is the cost, and every step has one.
        if self.n_rows * size**2 > CHEAP and self.n_rows > size:
            exact = 2 + size / 25  # measured: a Gram matrix beside a gradient
            fewest, most = (n * self.design.shape[1] for n in ROWS_PER_TERM)
            affordable = max(ROUGH_COST / exact * self.n_rows, 4 * CHEAP / size**2)
            self._sample_size = int(min(max(affordable, fewest), most))
            self.curvature_costs = 0.6 * min(self._sample_size / self.n_rows, 1) * exact, exact

    def curvature(self, theta: Array, free: Array, rough: bool = False) -> Curvature:
        if rough and self.curvature_costs[1]:
            for dtype in USABLE if self._fits_float32 else [np.float64]:
                if found := self._gram(theta, free, *self._sample, dtype, exact=False):
                    return found
        return self._gram(
            theta, free, self.rows, self.weight, np.float64, exact=True
        ) or self._root(theta)

    def data_curvature(self, theta: Array) -> Array:
        matrix = self.rows.sum(
            partial(_grams, self.design, self.loss, theta, np.float64), self._room
        )[0]
        return matrix + self.past.curvature if self.past else matrix

    @property
    def _room(self) -> int:
        return self.width + self.design.size * self.loss.coupled

    @cached_property
    def _fits_float32(self) -> bool:
        return bool((np.abs(np.log10(self.scales[self.scales > 0])) < 10).all())

    @cached_property
    def _sample(self) -> tuple[Rows, float]:
        """Return rows that stand for all, and their weight. A rare term may need all of them."""
        if 2 * self._sample_size > self.n_rows or self.past:
            return self.rows, self.weight
        sample, design = self.rows.sample(self._sample_size), self.design
        params = design.feature_map.params_
        moments = sample.sum(
            lambda b: Moments.of([design.expand(b.X, params).terms], b.w), self.width
        )
        ratio = moments.variance / self.moments.variance[: len(self.scales)]
        if (np.abs(np.log(ratio[self.scales > 0])) > 0.5).any():
            return self.rows, self.weight
        return sample, moments.weight

    def _gram(
        self, theta: Array, free: Array, rows: Rows, weight: float, dtype: Any, exact: bool
    ) -> Gram | None:
        matrix, bending = rows.sum(
            partial(_grams, self.design, self.loss, theta, dtype), self._room
        )
        if self.past:
            matrix += self.past.curvature
        matrix /= weight
        if self.loss.coupled:
            gauge = self._gauge(theta, matrix.diagonal())
            matrix += gauge.T @ gauge
        damped = not self.smooth or self.past is not None
        matrix.flat[:: len(theta) + 1] += self.penalty.ridge + damped * DAMPING * matrix.diagonal()
        plain = Gram(matrix, exact)
        if bending is not None and plain.diagonal[free].all():
            # Newton's matrix converges faster than Gauss-Newton's, where it is positive definite.
            tail = slice(self.design.n_weights, None)
            for share in (1.0, 0.5):
                bent = matrix.copy()
                bent[:, tail] += share / weight * bending
                bent[tail, : tail.start] = bent[: tail.start, tail].T
                newton = Gram(bent, exact)
                if newton.conditioning(free) > USABLE[dtype]:
                    return newton
        return plain if plain.conditioning(free) > USABLE[dtype] or (damped and exact) else None

    def _root(self, theta: Array) -> Root:
        design, loss = self.design, self.loss
        width = self.width + design.size
        triangle = self.rows.sum(lambda b: Jacobian(design, loss, theta, b).triangle(), width)
        parts = [triangle.matrix / np.sqrt(self.weight), np.diag(np.sqrt(self.penalty.ridge))]
        if loss.coupled:
            parts.append(self._gauge(theta, (parts[0] ** 2).sum(axis=0)))
        return Root(
            np.vstack(parts), design.spread(1, 0, 0) > 0, design.spread(0, self.precision, 0)
        )

    def _gauge(self, theta: Array, diagonal: Array) -> Array:
        """Return rows that stiffen the moves that raise all classes alike.

        Softmax ignores those moves, so they have no curvature of their own. A term needs none if
        the penalty is still pulling its mean over the classes to zero.
        """
        design = self.design
        weights = design.split(theta)[0]
        settled = np.abs(weights.sum(axis=0)) <= 1e-6 * np.abs(weights).sum(axis=0)
        settled |= design.split(self.penalty.ridge)[0][0] == 0
        settled[1:] &= self.smooth
        stiffness = design.split(diagonal)[0].mean(axis=0) / len(weights)
        rows = np.zeros((design.shape[1], design.size))
        rows[:, : design.n_weights] = np.tile(
            np.diag(np.sqrt(np.abs(stiffness)) * settled), len(weights)
        )
        return rows


class WideObjective(Objective):
    """Curvature as a product with the data, for when a matrix would be too large."""

    def curvature(self, theta: Array, free: Array, rough: bool = False) -> Curvature:
        return self._constant if self.quadratic else self._implicit(theta)

    @cached_property
    def _constant(self) -> Implicit:
        return self._implicit(np.zeros(self.design.size))

    def _implicit(self, theta: Array) -> Implicit:
        design, loss = self.design, self.loss
        bent = self.rows.relabel(partial(_with_curvature, design, loss, theta))

        def dot(vector: Array) -> Array:
            total = bent.sum(partial(product, design, loss, theta, vector), self.width)
            if self.past:
                total += self.past.dot(vector)
            return total / self.weight + extra * vector

        diagonal, sums = self._diagonal(theta)
        means = sums / design.split(diagonal)[0][:, :1] * self.settings.fit_intercept
        means[:, 0] = 0
        extra = self.penalty.ridge + (not self.smooth) * DAMPING * diagonal / self.weight
        return Implicit(dot, Diagonal(diagonal / self.weight + extra, means))

    def data_curvature(self, theta: Array) -> Array:
        return self._diagonal(theta)[0]

    def _diagonal(self, theta: Array) -> tuple[Array, Array]:
        design, loss = self.design, self.loss
        diagonal, sums = self.rows.sum(
            lambda b: Jacobian(design, loss, theta, b).diagonal(), self.width
        )
        return diagonal + self.past.curvature if self.past else diagonal, sums


def _grams(
    design: Design, loss: Loss, theta: Array, dtype: Any, block: Block
) -> tuple[Array, Array | None]:
    jacobian = Jacobian(design, loss, theta, block, order=2)
    return jacobian.gram(dtype), None if jacobian.bends is None else jacobian.bending()


def _with_curvature(design: Design, loss: Loss, theta: Array, part: MemoryRows) -> MemoryRows:
    h = part.map(lambda b: loss.curvature(design.scores(b.X, theta)).T, design.width(part.sparse))
    return replace(part, y=h)
