"""Objectives with too many parameters to hold their curvature as a matrix."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from skgd._caching import cached_property
from skgd._data import Block, MemoryRows, stack
from skgd._model import Design
from skgd._objective.jacobian import Jacobian
from skgd._objective.objective import Objective
from skgd._types import Array, Matrix
from skgd.losses import Loss
from skgd.solvers.curvature import DAMPING, Curvature
from skgd.solvers.implicit import Diagonal, Implicit

# A direction with less curvature than this share of its terms' own is solved for until the slope
# along it is rounding error.
LEAST_CURVATURE = 1e-7
# Half the default tolerance, so that one solve of a quadratic is enough.
SOLVED_TO = 5e-7
# The most entries of a wide stream's curvature: about 200 MB.
MAX_STREAM_ENTRIES = 2**24


class WideObjective(Objective):
    """Curvature as a product with the data."""

    def curvature(self, theta: Array, free: Array, sampled: bool = False) -> Curvature:
        return self._constant if self.quadratic else self._implicit(theta)

    @cached_property
    def _constant(self) -> Implicit:
        return self._implicit(np.zeros(self.design.size))

    def _implicit(self, theta: Array) -> Implicit:
        design, loss = self.design, self.loss
        curved = self.rows.relabel(partial(_with_curvature, design, loss, theta))

        def dot(vector: Array) -> Array:
            total = curved.sum(partial(_product, design, loss, theta, vector), self.width)
            if self.past:
                total += self.past.dot(vector)
            return total / self.weight + extra * vector

        diagonal, sums = self._diagonal(theta)
        means = sums / design.split(diagonal)[0][:, :1] * self.options.fit_intercept
        means[:, 0] = 0
        extra = self.net.ridge + (not self.smooth) * DAMPING * diagonal / self.weight
        approximation = Diagonal(diagonal / self.weight + extra, means)
        least = np.maximum(self.net.ridge, LEAST_CURVATURE * approximation.centred)
        design.split(least)[0][:, 0] = design.split(approximation.centred)[0][:, 0]
        if not (self.quadratic and self.smooth):
            return Implicit(dot, approximation, least)
        # One long solve does better than many short ones, which each forget their directions.
        reach = self.distance(np.where(self.frozen, 0, least**-0.5), approximation)
        return Implicit(dot, approximation, least, SOLVED_TO / reach)

    def data_curvature(self, theta: Array) -> Matrix:
        """Return a sparse matrix or, if that would have too many entries, its diagonal."""
        if not self.past or self.past.curvature.ndim == 2:
            own = self.rows.sum(partial(_sparse_gram, self.design, self.loss, theta), self.width)
            own = own + _Capped(self.past.curvature) if self.past else own
            if own.matrix is not None:
                return own.matrix
        return self._diagonal(theta)[0]

    def _diagonal(self, theta: Array) -> tuple[Array, Array]:
        design, loss = self.design, self.loss
        diagonal, sums = self.rows.sum(
            lambda b: Jacobian(design, loss, theta, b).diagonal(), self.width
        )
        if not self.past:
            return diagonal, sums
        past = self.past.curvature
        if past.ndim == 1:
            return diagonal + past, sums
        width = design.shape[1]
        rows = [past[[k], k : k + width].toarray()[0] for k in range(0, design.n_weights, width)]
        return diagonal + past.diagonal(), sums + rows


def _with_curvature(design: Design, loss: Loss, theta: Array, part: MemoryRows) -> MemoryRows:
    h = part.map(
        lambda b: loss.curvatures(b.y, design.scores(b.X, theta)).T, design.width(part.sparse)
    )
    return replace(part, y=h)


def _product(design: Design, loss: Loss, theta: Array, vector: Array, block: Block) -> Array:
    """Return the Gauss-Newton matrix times `vector`, for a block whose y holds its curvature."""
    (weights, params), (moves, param_moves) = design.split(theta), design.split(vector)
    terms, h = design.expand(block.X, params), block.y.T
    change = terms.combine(moves)
    if terms.learning:
        change += [terms.score_derivatives(row) @ param_moves for row in weights]
    if loss.coupled:
        change -= (h * change).sum(axis=0)
    change *= h if block.w is None else h * block.w
    return design.pull_back(weights, terms, change)


class _Capped:
    """A sum of sparse matrices that becomes None when it grows too large."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix: Matrix = (
            matrix if matrix is not None and matrix.nnz <= MAX_STREAM_ENTRIES else None
        )

    def __add__(self, other: _Capped) -> _Capped:
        lost = self.matrix is None or other.matrix is None
        return _Capped(None if lost else self.matrix + other.matrix)


def _sparse_gram(design: Design, loss: Loss, theta: Array, block: Block) -> _Capped:
    jacobian = Jacobian(design, loss, theta, block)
    terms = sparse.csr_array(stack(jacobian.terms.parts, ones=True))
    n_outputs, h = design.shape[0], jacobian.h
    # A term can meet no more terms than there are, nor more than its rows hold.
    lengths = np.diff(terms.indptr)
    met = np.bincount(terms.indices, np.repeat(lengths, lengths), terms.shape[1])
    entries = np.minimum(met, terms.shape[1]).sum() * n_outputs ** (1 + loss.coupled)
    if entries > 2 * MAX_STREAM_ENTRIES:
        return _Capped(None)
    rows = sparse.block_diag([terms] * n_outputs, format="csr")
    if slopes := jacobian.by_params():
        rows = sparse.hstack([rows, np.vstack(slopes)], format="csr")
    matrix = rows.T @ sparse.diags_array((h * jacobian.w).ravel()) @ rows
    if loss.coupled:
        mean = sparse.hstack([sparse.diags_array(p * np.sqrt(jacobian.w)) for p in h]) @ rows
        matrix = matrix - mean.T @ mean
    return _Capped(sparse.csr_array(matrix))
