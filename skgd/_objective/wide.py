"""Objectives with too many parameters to hold their curvature as a matrix."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from skgd._caching import cached_property
from skgd._data import Block, stack
from skgd._model import Design, Information
from skgd._objective.jacobian import Jacobian
from skgd._objective.objective import Objective
from skgd._objective.products import block_diagonal, core_parts, implicit
from skgd._types import Array, Matrix
from skgd.losses import Loss
from skgd.solvers.block_diagonal import BlockDiagonal
from skgd.solvers.curvature import DAMPING, Curvature
from skgd.solvers.implicit import Implicit

# Half the default tolerance, so that one solve of a quadratic is enough.
SOLVED_TO = 5e-7
# Up to so many terms per output, a matrix saves more products than it costs.
PRECONDITIONED_TERMS = 1200
# The most entries of a wide stream's curvature: about 200 MB.
MAX_STREAM_ENTRIES = 2**24


class WideObjective(Objective):
    """Curvature as a product with the data."""

    def curvature(self, theta: Array, free: Array, sampled: bool = False) -> Curvature:
        return self._constant if self.quadratic else self._implicit(theta)

    @cached_property
    def _constant(self) -> Implicit:
        return self._implicit(np.zeros(self.design.size))

    @cached_property
    def _core(self) -> list[int]:
        return core_parts(self.design, PRECONDITIONED_TERMS)

    def _ridge(self, blocks: BlockDiagonal) -> Array:
        return self.net.ridge + (not self.smooth) * DAMPING * blocks.centred

    def _implicit(self, theta: Array) -> Implicit:
        blocks = block_diagonal(self, theta, self._core)
        ridge = self._ridge(blocks)
        curvature = implicit(self, theta, blocks.plus(ridge), ridge)
        if self.quadratic and self.smooth:
            # One long solve does better than many short ones, which each forget their directions.
            reach = np.where(self.frozen | (curvature.least == 0), 0, curvature.least**-0.5)
            curvature.target = SOLVED_TO / self.distance(reach, curvature)
        return curvature

    def information(self, theta: Array) -> Information:
        design, expected = self.design, self.loss.expected()
        objective = self if expected is self.loss else replace(self, loss=expected)
        blocks = (
            self._constant.approximation
            if self.quadratic
            else block_diagonal(objective, theta, self._core)
        )
        centred = blocks.centred - (self._ridge(blocks) if self.quadratic else 0)
        matrices = blocks.uncentred(centred[blocks.intercepts])
        positions, diagonal = (
            np.column_stack([blocks.intercepts, blocks.places]),
            centred * self.weight,
        )
        diagonal[positions] = 0
        whole = positions.size == design.size and not self.loss.coupled
        return Information(positions, matrices * self.weight, diagonal=None if whole else diagonal)

    def stream_curvature(self, theta: Array, information: Information, exact: bool) -> Matrix:
        """Return a sparse matrix or, if that would have too many entries, its diagonal."""
        if not exact:
            return _without_a_pass(information, self.design)
        if not self.past or self.past.curvature.ndim == 2:
            own = self.rows.sum(partial(_sparse_gram, self.design, self.loss, theta), self.width)
            own = own + _Capped(self.past.curvature) if self.past else own
            if own.matrix is not None:
                return own.matrix
        diagonal = self.diagonal_blocks(theta, [], np.empty(0, np.intp))[0]
        if self.past:
            past = self.past.curvature
            diagonal += past if past.ndim == 1 else past.diagonal()
        return diagonal


def _without_a_pass(information: Information, design: Design) -> Matrix:
    """Return the blocks as a sparse matrix or, if they leave out terms, the diagonal."""
    diagonal = (
        np.zeros(design.size) if information.diagonal is None else information.diagonal.copy()
    )
    if information.positions.size == design.n_weights:
        params = sparse.coo_array(np.diag(diagonal[design.n_weights :]))
        return sparse.block_diag([*information.matrices, params], format="csr")
    diagonal[information.positions] = information.matrices.diagonal(axis1=1, axis2=2)
    return diagonal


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
