"""Turn what users pass as X into a matrix of numbers."""

from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from skgd._schema.columns import NUMBERS, Column, decode_array, decode_series
from skgd._types import Matrix


class Table(NamedTuple):
    values: Matrix
    #: The position and kind of each column that does not hold numbers.
    kinds: dict[int, str]
    #: The columns that have a zone, or levels of their own that their values are positions in.
    details: dict[int, Column]


def is_lazy(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def is_frame(X: Any) -> bool:
    return type(X) is not np.ndarray and nw.dependencies.is_into_dataframe(X)


def read_table(X: Any, min_rows: int = 1) -> Table:
    """Convert X, copying it only if its type demands that. NaN is left for the caller to find."""
    kinds: dict[int, str] = {}
    details: dict[int, Column] = {}
    if sparse.issparse(X):
        X = sparse.csr_array(X)
        if not X.has_canonical_format:  # scipy would otherwise tidy the caller's arrays in place
            X = X.copy()
            X.sum_duplicates()
    elif is_frame(X):
        X, kinds, details = _read_frame(nw.from_native(X, eager_only=True))
    elif hasattr(X, "to_frame"):
        raise not_a_table(X)
    else:
        X, kinds, details = _read_array(X)
    if X.ndim != 2 or X.shape[0] < min_rows or X.shape[1] == 0 or X.dtype.kind not in "fiub":
        # scikit-learn's wording for these faults is what its users know.
        X = check_array(X, accept_sparse=True, ensure_all_finite=False, ensure_min_samples=min_rows)
    return Table(X, kinds, details)


def not_a_table(X: Any) -> ValueError:
    return ValueError(
        f"Expected 2D array or data frame for X, got a {type(X).__name__}. Pass X.to_frame(), or "
        "select the column with double brackets, as in frame[['name']]."
    )


def _read_frame(frame: nw.DataFrame[Any]) -> Table:
    dtypes = set(frame.schema.values())
    if len(dtypes) == 1 and dtypes.pop().is_float():  # often one block already
        values = np.asarray(frame.to_native())
        if values.dtype.kind == "f":
            return Table(values, {}, {})
    return _join(list(map(decode_series, frame.iter_columns())), len(frame))


def _read_array(X: Any) -> Table:
    values = np.asarray(X)
    if isinstance(X, list | tuple) and values.dtype.kind in "USMm":
        values = np.asarray(X, dtype=object)  # or one text or duration would convert all columns
    table = Table(values, {}, {})
    if values.ndim == 1 and values.dtype.kind in "OMmT":
        raise ValueError(
            "Expected 2D array, got 1D array instead. Reshape your data with X.reshape(-1, 1) if "
            "it is one column, or X.reshape(1, -1) if it is one row."
        )
    if values.ndim == 2 and values.dtype.kind in "OMmUST":
        table = _join([decode_array(c, f"x{j}") for j, c in enumerate(values.T)], len(values))
    if np.ma.is_masked(X):
        return table._replace(values=np.where(X.mask, np.nan, table.values))
    return table


def _join(columns: list[Column], n_rows: int) -> Table:
    values = np.empty((n_rows, len(columns)), order="F")
    for position, column in enumerate(columns):
        values[:, position] = column.values
    kinds = {j: c.kind for j, c in enumerate(columns) if c.kind != NUMBERS}
    return Table(values, kinds, {j: c for j, c in enumerate(columns) if c.levels or c.zone})
