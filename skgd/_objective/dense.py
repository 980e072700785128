"""Objectives whose curvature changes with θ, and is held as a matrix."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from skgd._caching import cached_property
from skgd._data import Block, Rows
from skgd._model import Design, Information
from skgd._objective.jacobian import Jacobian
from skgd._objective.objective import Objective
from skgd._types import Array
from skgd.losses import Loss
from skgd.solvers.block_diagonal import BlockDiagonal
from skgd.solvers.curvature import DAMPING, Curvature, Gram, Root

# Below so many multiplications, exact curvature at every step is cheaper than planning.
CHEAP = 4e6
# A Gram matrix of so many terms takes as long as a gradient (measured).
TERMS_PER_GRADIENT = 25
# A sample's curvature may cost this many gradients. Whatever the cost, it has between so many rows
# per term ...
SAMPLE_COST, FEWEST_ROWS, MOST_ROWS = 0.35, 35, 5000
# ... and to have this many, it may cost this many gradients.
AMPLE_ROWS, AMPLE_COST = 100, 2.5
# In a typical sample each term's variance is right to within this factor, and the rows hold at
# least this much curvature per term, in units of the loss at the start.
TYPICAL, CURVATURE_PER_TERM = 2.7, 1.5
# The reciprocal condition numbers down to which each precision gives a useful Newton step.
USABLE = {np.float32: 1e-6, np.float64: 1e-12}
# Down to this one, standard errors keep three digits or more in float32.
FLOAT32_INFORMATION = 3e-5
# Products of four values within so many powers of ten of 1 fit in a float32.
FLOAT32_POWERS = 5
# Standard errors come from all rows up to so many. Of more, from a sample of so many, or so many
# per term, if the curvature of its halves agrees to this share. They are then right to 3%.
EXACT_ROWS, INFORMATION_ROWS, INFORMATION_ROWS_PER_TERM, AGREEMENT = 30_000, 16_000, 45, 0.09


class DenseObjective(Objective):
    """Curvature as a matrix, as cheaply as its conditioning allows."""

    def __post_init__(self) -> None:
        super().__post_init__()
        #: The summed curvature of a quadratic, once it has been needed.
        self._constant: Array | None = None
        #: That of the last matrix, which tells the precision that the next one needs.
        self._conditioning = np.nan
        size, width = self.design.size, self.design.shape[1]
        # With fewer rows than parameters the factorisation is the cost, and every step has one.
        if self.n_rows * size**2 > CHEAP and self.n_rows > size:
            making_terms = 2 * self.design.basis.width(self.rows.sparse) / size
            exact = 1 + (1 + size / TERMS_PER_GRADIENT) / (1 + making_terms)
            if self.options.may_sample:
                per_gradient = self.n_rows / exact
                ample = min(AMPLE_ROWS * width, AMPLE_COST * per_gradient)
                rows = max(
                    SAMPLE_COST * per_gradient, ample, FEWEST_ROWS * width, CHEAP / 2 / size**2
                )
                self.sample_size = int(min(rows, MOST_ROWS * width))
            # In float32 a matrix takes 0.6 of the time.
            self.curvature_costs = 0.6 * min(self.sample_size / self.n_rows, 1) * exact, exact

    def adopt(self, blocks: BlockDiagonal) -> None:
        """Take the curvature of a quadratic from `blocks`, if they hold all of it."""
        totals = blocks.centred[blocks.intercepts]
        if len(blocks.core) == self.design.basis.n_terms and self.options.fit_intercept:
            self._constant = block_diag(*blocks.uncentred(totals) * self.weight)

    def curvature(self, theta: Array, free: Array, sampled: bool = False) -> Curvature:
        if (
            sampled
            and self.curvature_costs[1]
            and not (self.quadratic and self.n_rows <= EXACT_ROWS)
        ):
            too_fine = not self._fits_float32 or self._conditioning < USABLE[np.float32]
            for dtype in list(USABLE)[too_fine:]:
                if found := self._gram(theta, free, *self._sample, dtype, exact=False):
                    return found
        found = self._gram(theta, free, self.rows, self.weight, np.float64, exact=True)
        return found or self._root(theta)

    def information(self, theta: Array) -> Information:
        matrix = self._constant if self.quadratic else None
        coarse = self.curvature_costs[1] and self._conditioning > FLOAT32_INFORMATION
        dtype = np.float32 if coarse and self._fits_float32 else np.float64
        if matrix is None and self.n_rows > EXACT_ROWS:
            matrix = self._sampled_information(theta, dtype)
        if matrix is None:
            matrix = self._information(self.rows, theta, dtype)
        matrix = matrix + self.past.curvature if self.past else matrix
        return Information(np.arange(self.design.size)[None], matrix[None])

    def _sampled_information(self, theta: Array, dtype: Any) -> Array | None:
        """Return that of a sample whose two halves agree on every parameter, if there is one."""
        size: float = max(INFORMATION_ROWS, INFORMATION_ROWS_PER_TERM * self.design.shape[1])
        while not self.past and 1.5 * size <= self.n_rows:
            sample = self.rows.sample(int(size))
            halves = sample.alternating()
            a, b = (self._information(h, theta, dtype) * (self.weight / h.weight) for h in halves)
            first, second = (
                np.append(m[0, 0], (m.diagonal() - m[0] ** 2 / m[0, 0])[1:]) for m in (a, b)
            )
            gap = np.abs(np.log(first / second))[~self.frozen].max(initial=0)
            if gap < AGREEMENT:
                return (a + b) / 2
            if sample.n_rows < int(size):  # Dask gives no larger one
                break
            size *= 2 * (gap / AGREEMENT) ** 2  # the gap falls as the root of the size
        return None

    def _information(self, rows: Rows, theta: Array, dtype: Any) -> Array:
        design, loss = self.design, self.loss.expected()
        return rows.sum(
            lambda b: Jacobian(design, loss, theta, b).gram(dtype), self._gram_width(dtype)
        )

    def _sums(self, rows: Rows, theta: Array, dtype: Any) -> tuple[Array, Array | None]:
        return rows.sum(
            partial(_sums, self.design, self.loss, theta, dtype), self._gram_width(dtype)
        )

    def _gram_width(self, dtype: Any) -> int:
        return (
            self.width + self.design.size * (1 + self.loss.coupled) * np.dtype(dtype).itemsize // 8
        )

    @cached_property
    def _fits_float32(self) -> bool:
        reach = self.limits.reach if self.limits else np.empty(0)
        sizes = np.concatenate([self.scales, reach, self.null.unit, [self.weight / self.n_rows]])
        return bool(
            (np.abs(np.log10(sizes[(sizes > 0) & (sizes < np.inf)])) < FLOAT32_POWERS).all()
        )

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
        held = self.sample_size * matrix[0, 0] * (self.null.unit**2).sum()
        return held > CURVATURE_PER_TERM * n_terms * (self.loss.dispersion or self.baseline)

    def _gram(
        self, theta: Array, free: Array, rows: Rows, weight: float, dtype: Any, exact: bool
    ) -> Gram | None:
        """Return the curvature of `rows`, unless it is too ill-conditioned for `dtype`."""
        if exact and self.quadratic:
            if self._constant is None:
                self._constant = self._information(rows, theta, dtype)
            matrix, second = self._constant.copy(), None
        else:
            matrix, second = self._sums(rows, theta, dtype)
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
        diagonal += self.net.ridge + DAMPING * diagonal if damped else self.net.ridge
        plain = Gram(matrix, exact)
        if second is not None and plain.diagonal[free].all():
            # Where it is positive definite, the Hessian is better than its Gauss-Newton part.
            tail = slice(self.design.n_weights, None)
            for share in (1.0, 0.5):
                hessian = matrix.copy()
                hessian[:, tail] += share / weight * second
                hessian[tail, : tail.start] = hessian[: tail.start, tail].T
                if (full := Gram(hessian, exact)).conditioning(free) > USABLE[dtype]:
                    return full
        self._conditioning = plain.conditioning(free)
        return plain if self._conditioning > USABLE[dtype] or (damped and exact) else None

    def _root(self, theta: Array) -> Root:
        design, loss = self.design, self.loss
        qr = self.rows.sum(
            lambda b: Jacobian(design, loss, theta, b).root(), self.width + design.size
        )
        parts = [qr.matrix / np.sqrt(self.weight), np.diag(np.sqrt(self.net.ridge))]
        if loss.coupled:
            parts.append(self._gauge(theta, (parts[0] ** 2).sum(axis=0)))
        return Root(np.vstack(parts), design.fill(1, 0, 0) > 0, design.fill(0, self.precision, 0))

    def _gauge(self, theta: Array, diagonal: Array) -> Array:
        """Return rows that stiffen the moves that raise all classes alike.

        Softmax ignores those moves, so they have no curvature of their own. A term needs none if
        the penalty is still pulling its mean over the classes to zero.
        """
        design = self.design
        weights = design.split(theta)[0]
        settled = np.abs(weights.sum(axis=0)) <= 1e-6 * np.abs(weights).sum(axis=0)
        settled |= design.split(self.net.ridge)[0][0] == 0
        settled[1:] &= self.smooth
        stiffness = design.split(diagonal)[0].mean(axis=0) / len(weights)
        rows = np.zeros((design.shape[1], design.size))
        rows[:, : design.n_weights] = np.tile(
            np.diag(np.sqrt(np.abs(stiffness)) * settled), len(weights)
        )
        return rows


def _sums(
    design: Design, loss: Loss, theta: Array, dtype: Any, block: Block
) -> tuple[Array, Array | None]:
    jacobian = Jacobian(design, loss, theta, block)
    return jacobian.gram(dtype), jacobian.second_derivatives() if jacobian.terms.learning else None
