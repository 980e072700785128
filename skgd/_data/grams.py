"""Products of terms with each other, summed over the rows."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from skgd._data.matrices import (
    CACHED_BYTES,
    by_cells,
    dense,
    for_products,
    is_dense,
    row_slices,
    stack,
)
from skgd._types import Array, Matrix


def gram(matrix: Matrix) -> Array:
    if not is_dense(matrix):
        return (matrix.T @ matrix).toarray()
    product = matrix.T.dot(matrix) if matrix.flags.forc else matrix.T @ matrix
    return product.astype(np.float64, copy=False)


def weighted_gram(parts: Sequence[Matrix], factor: Array, dtype: Any) -> Array:
    """Return the Gram matrix of `stack` with ones."""
    parts = list(map(for_products, parts))
    if any(map(by_cells, parts)):
        return _gram_by_cells(parts, factor, dtype)
    width = 1 + sum([part.shape[1] for part in parts])
    size = max(CACHED_BYTES // (width * (4 if dtype is np.float32 else 8)), 4 * width)
    if len(factor) <= size or not all(map(is_dense, parts)):
        return gram(stack(parts, factor, dtype, ones=True))
    matrix = np.zeros((width, width))
    for rows in row_slices(len(factor), size):
        matrix += gram(stack([part[rows] for part in parts], factor[rows], dtype, ones=True))
    return matrix


def _gram_by_cells(parts: Sequence[Matrix], factor: Array, dtype: Any) -> Array:
    ends = np.cumsum([1, *(part.shape[1] for part in parts)])
    wide = {j: slice(ends[j], ends[j + 1]) for j, part in enumerate(parts) if by_cells(part)}
    narrow = [np.empty((len(factor), 0)), *(part for part in parts if not by_cells(part))]
    rest = np.delete(np.arange(ends[-1]), np.r_[tuple(wide.values())])
    matrix, joined = np.empty((ends[-1], ends[-1])), stack(narrow, factor, dtype, ones=True)
    matrix[np.ix_(rest, rest)] = gram(joined)
    for j, span in wide.items():
        block = parts[j].table.T @ dense(parts[j].cell_weights(factor, dtype).T @ joined)
        matrix[span, rest], matrix[rest, span] = block, block.T
    for i, j in combinations_with_replacement(wide, 2):
        block = parts[i].products(parts[j], factor**2)
        matrix[wide[i], wide[j]], matrix[wide[j], wide[i]] = block, block.T
    return matrix


def cross_products(left: Matrix, right: Matrix, w: Array | None = None) -> Array:
    """Return ``left.T @ diag(w) @ right``. Each is dense, sparse or `by_cells`."""
    if by_cells(right):
        return left.products(right, w) if by_cells(left) else cross_products(right, left, w).T
    if by_cells(left):
        sums = dense(left.cell_weights(w, right.dtype).T @ right)
        return left.table.T.astype(right.dtype, copy=False) @ sums
    if w is not None and left.shape[1] < right.shape[1]:
        return cross_products(right, left, w).T
    return dense(left.T @ stack([right], w))


def weighted_grams(parts: Sequence[Matrix], weights: Array) -> Array:
    """Return `weighted_gram` for each row of `weights`. Many share the products of the terms."""
    width = 1 + sum(part.shape[1] for part in parts)
    if len(weights) < max(width / 2, 4) or not all(map(is_dense, parts)):
        return np.array([weighted_gram(parts, np.sqrt(row), np.float64) for row in weights])
    (left, right), grams = np.triu_indices(width), np.empty((len(weights), width, width))
    terms = np.ascontiguousarray(stack(parts, ones=True).T)
    sums = np.zeros((len(weights), len(left)))
    for rows in row_slices(weights.shape[1], max(CACHED_BYTES // 16 // len(left), 64)):
        own = terms[:, rows]
        sums += weights[:, rows] @ (own[left] * own[right]).T
    grams[:, left, right] = grams[:, right, left] = sums
    return grams


class StackedQR:
    """The R of a QR factorisation. Adding two gives the R of their rows together (TSQR)."""

    def __init__(self, rows: Matrix) -> None:
        self.matrix: Matrix = np.empty((0, rows.shape[1]))
        step = max(CACHED_BYTES // 16 // rows.shape[1], 4 * rows.shape[1])
        for own in row_slices(rows.shape[0], step):
            self.matrix = np.linalg.qr(np.vstack([self.matrix, dense(rows[own])]), mode="r")

    def __add__(self, other: "StackedQR") -> "StackedQR":
        return StackedQR(np.vstack([self.matrix, other.matrix]))
