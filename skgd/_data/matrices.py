"""The few operations that dense, sparse and interpolated blocks spell differently."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from skgd._data.interpolated import Interpolated
from skgd._types import Array, Matrix

# numpy is slow along rows as short as this, so such a matrix is laid out by columns.
NARROW = 12
# Work that would copy a whole block goes through it by slices of this size, which stay in cache.
CACHED_BYTES = 2**21


def is_dense(matrix: Matrix) -> bool:
    return isinstance(matrix, np.ndarray)


def formed(matrix: Matrix, dtype: Any = np.float64) -> Matrix:
    """Return a dense or a sparse matrix. If it has to be made, it gets the `dtype`."""
    return matrix.formed(dtype) if isinstance(matrix, Interpolated) else matrix


def by_cells(matrix: Matrix) -> bool:
    return isinstance(matrix, Interpolated) and matrix.by_cells


def for_products(matrix: Matrix) -> Matrix:
    """Return the form in which products with other terms are quickest."""
    return matrix if by_cells(matrix) else formed(matrix)


def dense(matrix: Matrix) -> Array:
    matrix = formed(matrix)
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def take_rows(matrix: Matrix, rows: Array) -> Matrix:
    """``matrix[rows]``. `take` is faster, but would first copy all of a matrix in another order."""
    quick = is_dense(matrix) and matrix.flags.c_contiguous and matrix.flags.aligned
    return matrix.take(rows, axis=0) if quick else matrix[rows]


def slice_rows(matrix: Matrix, rows: slice) -> Matrix:
    """``matrix[rows]``, for which scipy would test every entry's column."""
    if is_dense(matrix):
        return matrix[rows]
    ends = matrix.indptr[rows.start : rows.stop + 1]
    own = slice(ends[0], ends[-1])
    parts = matrix.data[own], matrix.indices[own], ends - ends[0]
    return sparse.csr_array(parts, (len(ends) - 1, matrix.shape[1]))


def take_columns(matrix: Matrix, columns: Array) -> Array:
    """Return a dense copy of some columns, with a row for each."""
    if not is_dense(matrix):
        return matrix[:, columns].T.toarray(order="C")
    if len(columns) == 1:
        return matrix[:, columns[0]].copy()[None]
    return np.ascontiguousarray(matrix.T[columns])


def stack(
    parts: Sequence[Matrix],
    factor: Array | None = None,
    dtype: Any = np.float64,
    ones: bool = False,
) -> Matrix:
    """Put `parts` side by side, after a column of `ones`, and multiply each row by its `factor`."""
    parts = list(map(formed, parts))
    if len(parts) == 1 and factor is None and not ones:
        return parts[0]
    if not all(map(is_dense, parts)):
        parts = [np.ones((parts[0].shape[0], 1))] * ones + list(parts)
        joined = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
        if factor is not None:
            joined.data = joined.data * np.repeat(factor, np.diff(joined.indptr))
        return joined
    widths = [part.shape[1] for part in parts]
    widest = parts[widths.index(max(widths))]
    by_column = widest.strides[0] <= widest.strides[1] or sum(widths) <= NARROW
    joined = np.empty((len(widest), ones + sum(widths)), dtype, order="F" if by_column else "C")
    start = int(ones)
    joined[:, :start] = 1
    for part in parts:
        joined[:, start : (start := start + part.shape[1])] = part
    if factor is not None:
        joined *= factor.astype(dtype, copy=False)[:, None]
    return joined


def shifted(matrix: Matrix, shift: Array) -> Matrix:
    """Subtract `shift` from each row. A sparse matrix fills only the columns that move."""
    if not np.count_nonzero(shift):
        return matrix
    if is_dense(matrix := formed(matrix)):
        return matrix - shift
    ones = sparse.csr_array(np.ones((matrix.shape[0], 1)))
    return matrix - ones @ sparse.csr_array(shift[None])


def dot(rows: Array, matrix: Matrix, transposed: bool = False) -> Array:
    """Return a few `rows` times a large `matrix`, or times its transpose."""
    if isinstance(matrix, Interpolated):
        return matrix.combine(rows) if transposed else matrix.correlate(rows)
    if not isinstance(matrix, np.ndarray):
        return np.ascontiguousarray(((matrix if transposed else matrix.T) @ rows.T).T)
    matrix = matrix.T if transposed else matrix
    # `@` holds the GIL if the result is small, but `np.dot` copies a slice.
    return rows.dot(matrix) if matrix.flags.forc else np.ascontiguousarray(rows) @ matrix


def row_slices(n_rows: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def square_sums(matrix: Matrix, w: Array | None) -> Array:
    """Return each column's weighted sum of squares."""
    if isinstance(matrix, Interpolated):
        return matrix.square_sums(w)
    if is_dense(matrix):
        return np.einsum("ij,ij->j", matrix, matrix) if w is None else dot(w, matrix**2)
    rows = matrix.tocsr()
    squares = sparse.csr_array((rows.data**2, rows.indices, rows.indptr), rows.shape)
    return (np.ones(rows.shape[0]) if w is None else w) @ squares
