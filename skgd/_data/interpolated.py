"""Terms that are read off a small table, and so need never be formed."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from skgd._types import Array, Matrix

# With so many terms for each row of the table that a row of data reads, products are quicker by
# cells than from the formed matrix.
TERMS_PER_OFFSET = 20


@dataclass(eq=False)
class Interpolated:
    """The matrix whose row i is ``Σ weights[r][i] · table[cells[i] + offsets[r]]``.

    A row of a curve mixes two rows of the table, and a category picks one. Sums over the rows are
    taken by cell first, so their time does not grow with the number of terms.
    """

    cells: Array
    offsets: tuple[int, ...]
    #: Per offset, a weight for each row; None if they are all 1.
    weights: list[Array | None]
    table: Matrix

    @classmethod
    def between(cls, cells: Array, upper: Array, table: Matrix) -> Interpolated:
        """Go the share `upper` of the way from a row of the table to the next. NaN gives 0."""
        weights = [1 - upper, upper]
        return cls(
            cells, (0, 1), list(np.nan_to_num(weights) if np.isnan(upper.sum()) else weights), table
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.cells), self.table.shape[1]

    @property
    def by_cells(self) -> bool:
        """Whether its products with other terms should be taken without forming it."""
        n_cells, n_terms = self.table.shape
        wide = n_terms >= max(TERMS_PER_OFFSET * len(self.offsets), n_cells / 2)
        return wide and isinstance(self.table, np.ndarray)

    def __getitem__(self, rows: slice | Array) -> Interpolated:
        weights = [None if weight is None else weight[rows] for weight in self.weights]
        return Interpolated(self.cells[rows], self.offsets, weights, self.table)

    def times(self, other: Interpolated, table: Matrix) -> Interpolated:
        """Return each term times each of the other's, given their Kronecker table."""
        stride = other.table.shape[0]
        offsets = tuple(a * stride + b for a, b in product(self.offsets, other.offsets))
        weights = [_times(a, b) for a, b in product(self.weights, other.weights)]
        return Interpolated(self.cells * stride + other.cells, offsets, weights, table)

    def combine(self, coef: Array) -> Array:
        """Return ``coef @ matrix.T``."""
        values, total = np.ascontiguousarray((self.table @ coef.T).T), None
        for offset, weight in zip(self.offsets, self.weights, strict=True):
            share = values[:, offset:].take(self.cells, axis=1)
            share = share if weight is None else np.multiply(share, weight, out=share)
            total = share if total is None else np.add(total, share, out=total)
        assert total is not None
        return total

    def correlate(self, factors: Array) -> Array:
        """Return ``factors @ matrix``."""
        size = self.table.shape[0]
        sums = np.zeros((*factors.shape[:-1], size))
        for row, own in zip(np.atleast_2d(factors), np.atleast_2d(sums), strict=True):
            for offset, weight in zip(self.offsets, self.weights, strict=True):
                own[offset:] += np.bincount(self.cells, _times(row, weight), size - offset)
        return sums @ self.table

    def square_sums(self, w: Array | None) -> Array:
        if w is not None and w.ndim == 2:
            return np.array(list(map(self.square_sums, w)))
        size, total = self.table.shape[0] - max(self.offsets), np.zeros(self.shape[1])
        for r, (a, first) in enumerate(zip(self.offsets, self.weights, strict=True)):
            weighted = _times(w, first)
            for b, second in zip(self.offsets[r:], self.weights[r:], strict=True):
                sums = np.bincount(self.cells, _times(weighted, second), size)
                total += (
                    (1 + (a != b)) * sums @ (self.table[a : a + size] * self.table[b : b + size])
                )
        return total

    def products(self, other: Interpolated, w: Array) -> Array:
        """Return ``matrix.T @ diag(w) @ other``, from the weight of each pair of cells."""
        shape = self.table.shape[0], other.table.shape[0]
        pairs, sums = self.cells * shape[1] + other.cells, np.zeros(shape[0] * shape[1])
        for a, first in zip(self.offsets, self.weights, strict=True):
            weighted = _times(w, first)
            for b, second in zip(other.offsets, other.weights, strict=True):
                start = a * shape[1] + b
                sums[start:] += np.bincount(pairs, _times(weighted, second), len(sums) - start)
        return np.linalg.multi_dot([self.table.T, sums.reshape(shape), other.table])

    def cell_weights(self, factor: Array | None = None, dtype: Any = np.float64) -> Matrix:
        """Return the sparse matrix that multiplies the table, with each row times its `factor`."""
        shape = len(self.cells), len(self.offsets)
        weights, cells = np.empty(shape, dtype), np.empty(shape, np.int32)
        for r, (offset, weight) in enumerate(zip(self.offsets, self.weights, strict=True)):
            weight = _times(factor, weight)
            weights[:, r], cells[:, r] = 1 if weight is None else weight, self.cells + offset
        starts = np.arange(0, weights.size + 1, shape[1], dtype=np.int32)
        parts = weights.ravel(), cells.ravel(), starts
        return sparse.csr_array(parts, (shape[0], self.table.shape[0]))

    def formed(self, dtype: Any = np.float64) -> Matrix:
        """Return the matrix itself, which is sparse if the table is."""
        return self.cell_weights(None, dtype) @ self.table.astype(dtype, copy=False)


def _times(a: Array | None, b: Array | None) -> Array | None:
    return b if a is None else a if b is None else a * b
