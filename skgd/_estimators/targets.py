"""Read y and the weights. Rows of weight zero are gone before their y is looked at."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from skgd._data import LARGEST, SMALLEST, MemoryRows
from skgd._schema import as_array, is_missing
from skgd._types import Array, Matrix


def labelled_rows(read_y: Callable[[Array], Array], X: Matrix, y: Any, w: Any) -> MemoryRows:
    """Return the rows whose weight is not zero."""
    n_rows, y = X.shape[0], as_array(y)
    if y.ndim == 0:
        raise ValueError("y should be a 1d array, got shape ().")
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(y)}. They must have the same number.")
    rows = MemoryRows(X, y)
    rows = rows if w is None else rows.labelled(y, _read_weights(w, n_rows))
    return MemoryRows(X, read_y(rows.y), rows.w, rows.index)


def read_targets(y: Array) -> Array:
    """Return regression targets with one column each."""
    if y.ndim > 2 or y.shape[1:] == (0,):
        raise ValueError(f"y must have one or two dimensions, got shape {y.shape}.")
    y = _checked(_numbers(y, "y"))
    return y[:, None] if y.ndim == 1 else y


def read_labels(y: Array) -> Array:
    if y.ndim > 2:
        raise ValueError(f"y should be a 1d array, got shape {y.shape}.")
    _refuse_complex(y, "y")
    return _checked(y if y.ndim == 1 else column_or_1d(y, warn=True))


def _checked(y: Array) -> Array:
    """Objects are left to `labels.distinct`, which looks at each value once only."""
    if y.dtype.kind in "fMm" and not np.isfinite(y).all():
        fault = "NaN (a missing value)" if np.isnan(y).any() else "infinity"
        raise ValueError(f"Input y contains {fault}. Drop those rows, or give them weight 0.")
    return y


def _read_weights(w: Any, n_rows: int) -> Array:
    w = _numbers(as_array(w), "sample_weight")
    w = np.full(n_rows, w) if w.ndim == 0 else w
    if w.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {w.shape}, but X has {n_rows} rows.")
    if not np.isfinite(w).all():
        raise ValueError("sample_weight contains NaN (a missing value) or infinity.")
    if (w < 0).any():
        raise ValueError(f"sample_weight contains a negative value, {w.min():g}.")
    if w.any() and not SMALLEST**2 < w.max() < LARGEST**2:
        raise ValueError(f"sample_weight reaches {w.max():g}, which is too extreme. Rescale it.")
    return w


def _numbers(values: Array, name: str) -> Array:
    _refuse_complex(values, name)
    try:
        if values.dtype.kind not in "fiubO":
            raise TypeError(f"its type is {values.dtype}")
        if values.dtype == object:
            values = np.where(is_missing(values), np.nan, values)
        return values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.") from None


def _refuse_complex(values: Array, name: str) -> None:
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but {name} is complex.")
