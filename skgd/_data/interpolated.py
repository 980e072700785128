"""Terms that are read off a small table, and so need never be formed."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse

from skgd._types import Array, Matrix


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

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.cells), self.table.shape[1]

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

    def formed(self) -> Matrix:
        """Return the matrix itself, which is sparse if the table is."""
        n_rows, n_offsets = len(self.cells), len(self.offsets)
        weights = np.empty((n_rows, n_offsets))
        for r, weight in enumerate(self.weights):
            weights[:, r] = 1 if weight is None else weight
        starts = np.arange(0, weights.size + 1, n_offsets)
        parts = weights.ravel(), (self.cells[:, None] + self.offsets).ravel(), starts
        return sparse.csr_array(parts, (n_rows, self.table.shape[0])) @ self.table


def _times(a: Array | None, b: Array | None) -> Array | None:
    return b if a is None else a if b is None else a * b
