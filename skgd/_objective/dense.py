"""Objectives whose curvature changes with θ, and is held as a matrix."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skgd._caching import cached_property
from skgd._data.blocks import Block
from skgd._data.rows import Rows
from skgd._losses import Loss
from skgd._objective.design import Design
from skgd._objective.jacobian import Jacobian
from skgd._objective.measure import wave_terms
from skgd._objective.objective import Objective
from skgd._types import Array
from skgd.solvers._curvature import Curvature, Gram, Root

# Below so many multiplications, exact curvature at every step is cheaper than thinking about it.
CHEAP = 4e6
# Rough curvature reads as many rows as cost this many gradients, within these rows per term.
ROUGH_COST, FEWEST_ROWS, MOST_ROWS = 0.35, 35, 5000
# To have this many rows per term it pays up to this many gradients.
AMPLE_ROWS, AMPLE_COST = 100, 2.5
# In a typical sample each term's variance is right to within this factor, and its rows hold at
# least this much curvature per term.
TYPICAL, CURVATURE_PER_TERM = 2.7, 1.5
# The reciprocal condition numbers down to which each precision gives a useful Newton step.
USABLE = {np.float32: 1e-6, np.float64: 1e-12}
# Under L1, or with a past, the curvature gets this share of its diagonal, and so stays invertible.
DAMPING = 1e-10


class DenseObjective(Objective):
    """Curvature as a matrix, as cheaply as its conditioning allows."""

    def __post_init__(self) -> None:
        super().__post_init__()
        size = self.design.size
        #: The rows that rough curvature reads.
        self.sample_size = self.n_rows
        # With fewer rows than parameters the factorisation is the cost, and every step has one.
        if self.n_rows * size**2 > CHEAP and self.n_rows > size:
            # Measured: a Gram matrix beside a gradient, which costs more if it must make the terms.
            making = 2 * self.design.feature_map._width(self.rows.sparse) / size
            exact = 1 + (1 + size / 25) / (1 + making)
            if self.settings.may_sample:
                self.sample_size = self._affordable_rows(self.n_rows / exact)
            self.curvature_costs = 0.6 * min(self.sample_size / self.n_rows, 1) * exact, exact

    def _affordable_rows(self, per_gradient: float) -> int:
        width, size = self.design.shape[1], self.design.size
        ample = min(AMPLE_ROWS * width, AMPLE_COST * per_gradient)
        rows = max(ROUGH_COST * per_gradient, ample, FEWEST_ROWS * width, CHEAP / 2 / size**2)
        return int(min(rows, MOST_ROWS * width))

    def curvature(self, theta: Array, free: Array, rough: bool = False) -> Curvature:
        if rough and self.curvature_costs[1]:
            for dtype in USABLE:
                if found := self._gram(theta, free, *self._sample, dtype, exact=False):
                    return found
        found = self._gram(theta, free, self.rows, self.weight, np.float64, exact=True)
        return found or self._root(theta)

    def data_curvature(self, theta: Array) -> Array:
        matrix = self._grams(self.rows, theta, np.float64)[0]
        return matrix + self.past.curvature if self.past else matrix

    def _grams(self, rows: Rows, theta: Array, dtype: Any) -> tuple[Array, Array | None]:
        single = dtype is np.float32
        design = self._rough_design if single else self.design
        grams = partial(_grams, design, self.loss, theta, dtype, single and not self._fits_float32)
        copies = design.size * (1 + self.loss.coupled) // (1 + single)
        return rows.sum(grams, (design.width(rows.sparse) if single else self.width) + copies)

    @cached_property
    def _rough_design(self) -> Design:
        design = self.design
        has_waves = wave_terms(design.feature_map._leaves()).any()
        return replace(design, rough=True) if has_waves and not design.rough else design

    @cached_property
    def _fits_float32(self) -> bool:
        """Whether the derivatives are sure to, without being rescaled."""
        row_weight = self.weight / self.n_rows
        sizes = np.concatenate([self.scales, self.limits.reach, self.unit, [row_weight]])
        return bool((np.abs(np.log10(sizes[(sizes > 0) & (sizes < np.inf)])) < 5).all())

    @cached_property
    def _sample(self) -> tuple[Rows, float]:
        """Return rows that stand for all, and their weight."""
        if 2 * self.sample_size > self.n_rows or self.past:
            return self.rows, self.weight
        sample = self.rows.sample(self.sample_size)
        return sample, sample.weight

    def _is_typical(self, matrix: Array) -> bool:
        """Whether a sample's curvature shows each term about as spread as all rows do.

        It does not if a term is rare, or if the few rows near a sharp boundary hold it all.
        """
        n_terms = len(self.scales)
        own = matrix[: 1 + n_terms, : 1 + n_terms] / matrix[0, 0]
        ratio = (own.diagonal()[1:] - own[0, 1:] ** 2) / self.moments.variance[:n_terms]
        if (np.abs(np.log(np.abs(ratio[self.scales > 0]))) > np.log(TYPICAL)).any():
            return False
        return self.sample_size * len(self.unit) * matrix[0, 0] > CURVATURE_PER_TERM * n_terms

    def _gram(
        self, theta: Array, free: Array, rows: Rows, weight: float, dtype: Any, exact: bool
    ) -> Gram | None:
        matrix, bending = self._grams(rows, theta, dtype)
        if self.past:
            matrix += self.past.curvature
        matrix /= weight
        if rows is not self.rows and not self._is_typical(matrix):
            self._sample = self.rows, self.weight
            return self._gram(theta, free, *self._sample, dtype, exact)
        if self.loss.coupled:
            gauge = self._gauge(theta, matrix.diagonal())
            matrix += gauge.T @ gauge
        damped = not self.smooth or self.past is not None
        diagonal = np.einsum("ii->i", matrix)  # a view that can be written to
        diagonal += self.penalty.ridge + DAMPING * diagonal if damped else self.penalty.ridge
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


def _grams(
    design: Design, loss: Loss, theta: Array, dtype: Any, rescale: bool, block: Block
) -> tuple[Array, Array | None]:
    jacobian = Jacobian(design, loss, theta, block)
    return jacobian.gram(dtype, rescale), jacobian.bending() if jacobian.terms.learning else None
