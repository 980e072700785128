"""Squared error on fixed terms. One small matrix stands for all rows, so steps read no data."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.linalg import lapack

from skgd._caching import cached_property
from skgd._data import Block, Moments, Rows, StackedQR, formed, square_sums, stack
from skgd._model import Design, Information
from skgd._objective.objective import Objective
from skgd._types import Array, Matrix
from skgd.solvers.curvature import DAMPING, Curvature, Gram, PerOutput, Root
from skgd.solvers.problem import Point

# A Gram matrix with a reciprocal condition number above this leaves nine digits or more.
WELL_CONDITIONED = 1e-7
# Up to this many multiplications QR costs next to nothing, and the Gram matrix must do better.
SMALL_WORK, SMALL_WELL_CONDITIONED = 1e6, 1e-5
# A combination of standardised terms that is this small on the data is exactly collinear.
COLLINEAR = 1e-12


@dataclass(eq=False)
class LeastSquares(Objective):
    #: R, such that RᵀR is the weighted Gram matrix of [1, terms, targets].
    root: Array = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        super().__post_init__()
        # The rows of R have the same sum of squared errors as the data, for any coefficients.
        root, width = self.root / np.sqrt(self.weight), self.design.shape[1]
        self._terms, self._targets = root[:, :width].copy(), root[:, width:]
        self._transposed = self._terms.T

    def data_means(self, theta: Array) -> tuple[float, float, Array]:
        scores = theta.reshape(self.design.shape).dot(self._transposed)
        value, _, by_score = self.loss.evaluate(self._targets, scores, None)
        return value, 0.0, by_score.dot(self._terms).ravel()

    def diagonal_blocks(
        self, theta: Array, parts: list[int], core: Array
    ) -> tuple[Array, Array, Array]:
        n_outputs = self.design.shape[0]
        matrix = self._transposed @ self._terms * (self._bend * self.weight)
        blocks = matrix[0], matrix[core][:, core]
        return np.tile(matrix.diagonal(), n_outputs), *(np.array([b] * n_outputs) for b in blocks)  # type: ignore[return-value]

    def pearson(self, theta: Array) -> Array:
        errors = theta.reshape(self.design.shape).dot(self._transposed) - self._targets.T
        return self._bend * (errors**2).sum(axis=1)

    @property
    def _bend(self) -> float:
        return self.loss.curvature(np.zeros(1), np.zeros(1))[0]

    def on_sample(self, size: int) -> Self:
        return self

    def information(self, theta: Array) -> Information:
        root = self.root[None, :, : self.design.shape[1]] * np.sqrt(self._bend)
        return Information(np.arange(self.design.size).reshape(self.design.shape), root, True)

    def summary(self, point: Point, curvature: Matrix) -> Array:
        return self.root

    def curvature(self, theta: Array, free: Array, sampled: bool = False) -> Curvature:
        return self._curvature

    @cached_property
    def _curvature(self) -> Curvature:
        n_outputs, width = self.design.shape
        root = self._terms * np.sqrt(self._bend)
        if self._penalised:
            root = np.vstack([root, np.diag(np.sqrt(self.net.ridge[:width]))])
        matrix = root.T @ root
        single: Curvature
        if not self.smooth:
            single = Gram(matrix + np.diag(DAMPING * matrix.diagonal()))
        elif (single := Gram(matrix)).conditioning(~self.frozen[:width]) < 1e-3 * WELL_CONDITIONED:
            single = Root(root, np.arange(width) == 0, np.append(0, self.precision))
        return single if n_outputs == 1 else PerOutput(single, n_outputs)


def compressed_rows(rows: Rows, design: Design, moments: Moments) -> Array:
    """Return `LeastSquares.root`: from the moments if they have digits enough, else by QR."""
    n_terms = len(design.shift)
    shift = np.concatenate([design.shift, design.origin])
    scale = np.sqrt(moments.variance * moments.weight)
    varies = moments.deviations > 0
    n_varying = np.count_nonzero(varies[:n_terms])
    scale = scale[varies]
    correlation = moments.scatter.compress(varies, 0).compress(varies, 1) / scale / scale[:, None]
    inner, outer = correlation[:n_varying, :n_varying], correlation[:n_varying, n_varying:]

    small = rows.n_rows * n_terms**2 < SMALL_WORK
    least = SMALL_WELL_CONDITIONED if small else WELL_CONDITIONED
    factor, failed = lapack.dpotrf(inner)
    if n_varying == 0:
        explained = outer
    elif not failed and lapack.dpocon(factor, lapack.dlange("1", inner))[0] > least:
        explained = lapack.dtrtrs(factor, outer, trans=1)[0] if outer.size else outer
    else:
        values, axes = np.linalg.eigh(inner)
        firm = values > least * values[-1]
        weak = np.zeros((n_terms, np.count_nonzero(~firm)))
        weak[varies[:n_terms]] = axes[:, ~firm] / scale[:n_varying, None]
        means = ((moments.anchor - shift) + moments.offset)[:n_terms]
        width = design.width(rows.sparse) + weak.shape[1]
        if (
            rows.sum(partial(_squares, design, weak, means @ weak), width).max(initial=0)
            > COLLINEAR**2
        ):
            return _by_qr(rows, design)
        factor = (axes[:, firm] * np.sqrt(values[firm])).T
        explained = (axes[:, firm] / np.sqrt(values[firm])).T @ outer

    # Only the size of what the terms leave of each target matters.
    unexplained = np.sqrt(np.maximum(1 - (explained**2).sum(axis=0), 0))
    root = np.zeros((len(factor) + 2, 1 + len(shift)))
    root[0] = np.sqrt(moments.weight)
    root[0, 1:] *= (moments.anchor - shift) + moments.offset
    centred = np.zeros((len(factor) + 1, len(scale)))
    centred[:-1, :n_varying], centred[:-1, n_varying:] = factor, explained
    centred[-1, n_varying:] = unexplained
    root[1:, 1:][:, varies] = centred * scale
    return root


def _by_qr(rows: Rows, design: Design) -> Array:
    """Factor the rows, then correct the factor with the residuals, recomputed from the data."""
    n_weights, width = design.shape[1], design.width(rows.sparse)
    root = rows.sum(partial(_factor, design), width).matrix
    terms, targets = root[:, :n_weights], root[:, n_weights:]
    norms = np.linalg.norm(terms, axis=0)
    norms[norms == 0] = np.inf
    inverse = np.linalg.pinv(terms / norms, rtol=COLLINEAR) / norms[:, None]
    weights = inverse @ targets
    slopes = rows.sum(partial(_exact_slopes, design, weights), width)
    targets += inverse.T @ (slopes.astype(np.float64) - terms.T @ (targets - terms @ weights))
    return root


def _exact_slopes(design: Design, weights: Array, block: Block) -> Array:
    """Large residuals cancel in these sums, and the solution magnifies what rounding leaves."""
    terms = design.expand(block.X, np.empty(0))
    errors = block.y.T - terms.combine(weights.T)
    errors = (errors if block.w is None else errors * block.w).astype(np.longdouble)
    return np.vstack([errors.sum(axis=1), *(formed(part).T @ errors.T for part in terms.parts)])


def _squares(design: Design, directions: Array, means: Array, block: Block) -> Array:
    return square_sums(design.expand(block.X, np.empty(0)).joined() @ directions - means, block.w)


def _factor(design: Design, block: Block) -> StackedQR:
    terms = design.expand(block.X, np.empty(0))
    factor = None if block.w is None else np.sqrt(block.w)
    return StackedQR(stack([*terms.parts, block.y], factor, ones=True))
