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


def stack(parts: Sequence[Matrix], factor: Array | None = None, dtype: Any = np.float64) -> Matrix:
    """Put `parts` side by side, with each row multiplied by its `factor`."""
    if len(parts) == 1 and factor is None:
        return parts[0]
    if not all(map(is_dense, parts)):
        joined = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
        if factor is not None:
            joined.data = joined.data * np.repeat(factor, np.diff(joined.indptr))
        return joined
    widest = max(parts, key=np.size)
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


def gram(matrix: Matrix) -> Array:
    return dense(matrix.T @ matrix).astype(np.float64, copy=False)


def square_sums(matrix: Matrix, w: Array | None) -> Array:
    """Return each column's weighted sum of squares."""
    if w is None and is_dense(matrix):
        return np.einsum("ij,ij->j", matrix, matrix)
    return (np.ones(matrix.shape[0]) if w is None else w) @ matrix**2
