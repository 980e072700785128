"""Turn X, y and sample_weight into rows, whether they are in memory or on Dask."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d, validate_data

from skgd._data.rows import MemoryRows, Rows
from skgd._data.table import read_table
from skgd._types import Array, Matrix


def is_lazy(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def column_names(estimator: Any) -> list[str]:
    if hasattr(estimator, "feature_names_in_"):
        return list(estimator.feature_names_in_)
    return _default_names(estimator.n_features_in_)


@lru_cache(maxsize=1)
def _default_names(n_columns: int) -> list[str]:
    return [f"x{j}" for j in range(n_columns)]


def read_columns(estimator: Any, X: Any, reset: bool) -> Matrix:
    """Return X as a matrix (a Dask X as one without rows), and note or check its columns."""
    min_rows = 1
    if is_lazy(X):
        from skgd._data.dask_rows import empty_like

        X, min_rows = empty_like(X), 0
    named = hasattr(X, "columns") or hasattr(X, "column_names")
    if named:  # a wrong set of columns is the better error, so it comes first
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    values, times = read_table(X, min_rows)
    if not named and reset:
        vars(estimator).pop("feature_names_in_", None)
        estimator.n_features_in_ = values.shape[1]
    elif not named and (
        values.shape[1] != estimator.n_features_in_ or hasattr(estimator, "feature_names_in_")
    ):
        validate_data(estimator, values, reset=reset, skip_check_array=True)
    if reset:
        estimator._time_columns = times
    elif times != estimator._time_columns:
        column = min(set(times.items()) ^ set(estimator._time_columns.items()))[0]
        raise ValueError(
            f"Column {column_names(estimator)[column]!r} held "
            f"{estimator._time_columns.get(column, 'numbers')} in fit, and now holds "
            f"{times.get(column, 'numbers')}. Convert it to the same kind."
        )
    return values


def read_rows(
    estimator: Any, X: Any, y: Any, w: Any, read_y: Callable[[Any], Array], reset: bool
) -> Rows:
    """Return the rows whose weight is not zero."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    values = read_columns(estimator, X, reset)
    if not is_lazy(X):
        return _join(read_y, values, y, w)
    from skgd._data.dask_rows import DaskRows

    return DaskRows.of(X, y, w, partial(_read_part, read_y), values)


def _read_part(read_y: Callable[[Any], Array], X: Any, y: Any, w: Any) -> MemoryRows:
    return _join(read_y, read_table(X, min_rows=0).values, y, w)


def _join(read_y: Callable[[Any], Array], values: Matrix, y: Any, w: Any) -> MemoryRows:
    n_rows, y = values.shape[0], read_y(y)
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(y)}. They must have the same number.")
    rows = MemoryRows(values, y)
    rows = rows if w is None else rows.labelled(y, _read_weights(w, n_rows))
    if rows.y.dtype.kind == "f" and not np.isfinite(rows.y).all():
        fault = "NaN" if np.isnan(rows.y).any() else "infinity"
        raise ValueError(f"Input y contains {fault}. Drop those rows, or give them weight 0.")
    return rows


def _read_weights(w: Any, n_rows: int) -> Array:
    w = _numbers(w, "sample_weight")
    w = np.full(n_rows, w) if w.ndim == 0 else w
    if w.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {w.shape}, but X has {n_rows} rows.")
    if not np.isfinite(w).all():
        raise ValueError("sample_weight contains NaN or infinity.")
    if (w < 0).any():
        raise ValueError(f"sample_weight contains a negative value, {w.min():g}.")
    return w


def _numbers(data: Any, name: str) -> Array:
    values = _array(data, name)
    try:
        if values.dtype.kind not in "fiubO":
            raise TypeError(f"its type is {values.dtype}")
        return values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with none missing: {error}.") from None


def _array(data: Any, name: str) -> Array:
    if np.ma.is_masked(data):
        raise ValueError(f"{name} contains missing (masked) values. Drop those rows.")
    values = np.asarray(data)
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but {name} is complex.")
    return values


def read_targets(y: Any) -> Array:
    """Return regression targets with one column each."""
    y = _numbers(y, "y")
    if y.ndim not in (1, 2) or y.shape[1:] == (0,):
        raise ValueError(f"y must have one or two dimensions, got shape {y.shape}.")
    return y[:, None] if y.ndim == 1 else y


def read_labels(y: Any) -> Array:
    y = _array(y, "y")
    if y.ndim not in (1, 2):
        raise ValueError(f"y should be a 1d array, got shape {y.shape}.")
    return y if y.ndim == 1 else column_or_1d(y, warn=True)
