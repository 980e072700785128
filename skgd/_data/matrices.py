"""The few operations that dense and sparse blocks spell differently."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from skgd._types import Array, Matrix


def is_dense(matrix: Matrix) -> bool:
    return isinstance(matrix, np.ndarray)


def dense(matrix: Matrix) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def take_rows(matrix: Matrix, rows: Array) -> Matrix:
    """``matrix[rows]``. `take` is faster, but would first copy all of a matrix in another order."""
    quick = is_dense(matrix) and matrix.flags.c_contiguous and matrix.flags.aligned
    return matrix.take(rows, axis=0) if quick else matrix[rows]


def take_columns(matrix: Matrix, columns: Array) -> Array:
    """Return a dense copy of some columns, with a row for each."""
    if not is_dense(matrix):
        return matrix[:, columns].T.toarray(order="C")
    if len(columns) == 1:
        return matrix[:, columns[0]].copy()[None]
    return np.ascontiguousarray(matrix.T[columns])


def stack(parts: Sequence[Matrix], factor: Array | None = None, dtype: Any = np.float64) -> Matrix:
    """Put `parts` side by side, with each row multiplied by its `factor`."""
    if len(parts) == 1 and factor is None:
        return parts[0]
    if not all(map(is_dense, parts)):
        joined = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
        if factor is not None:
            joined.data = joined.data * np.repeat(factor, np.diff(joined.indptr))
        return joined
    parts = [part for part in parts if part.shape[1]] or parts
    widest = max(parts, key=lambda part: part.shape[1])
    shape = len(widest), sum(part.shape[1] for part in parts)
    joined = np.empty(shape, dtype, order="F" if widest.strides[0] <= widest.strides[1] else "C")
    start = 0
    for part in parts:
        stop = start + part.shape[1]
        if factor is None:
            joined[:, start:stop] = part
        else:
            np.multiply(part, factor[:, None], out=joined[:, start:stop], casting="same_kind")
        start = stop
    return joined


def shifted(matrix: Matrix, shift: Array) -> Matrix:
    """Subtract `shift` from each row. A sparse matrix fills only the columns that move."""
    if not shift.any():
        return matrix
    if is_dense(matrix):
        return matrix - shift
    ones = sparse.csr_array(np.ones((matrix.shape[0], 1)))
    return matrix - ones @ sparse.csr_array(shift[None])


def dot(left: Matrix, right: Matrix) -> Matrix:
    """``left @ right``. That holds the GIL if the result is small; `np.dot` copies a slice."""
    if is_dense(left) and is_dense(right) and left.flags.forc and right.flags.forc:
        return np.dot(left, right)
    return left @ right


def gram(matrix: Matrix) -> Array:
    return dense(dot(matrix.T, matrix)).astype(np.float64, copy=False)


def square_sums(matrix: Matrix, w: Array | None) -> Array:
    """Return each column's weighted sum of squares."""
    if w is None and is_dense(matrix):
        return np.einsum("ij,ij->j", matrix, matrix)
    if is_dense(matrix):
        return dot(w, matrix**2)
    rows = matrix.tocsr()
    squares = sparse.csr_array((rows.data**2, rows.indices, rows.indptr), rows.shape)
    return (np.ones(rows.shape[0]) if w is None else w) @ squares
