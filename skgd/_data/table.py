"""Turn what users pass as X into a numeric matrix, with times as days since 1970."""

import datetime as dt
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from skgd._types import Array, Matrix

NAIVE, ZONED = "times without a zone", "times with a zone"
DAY = np.timedelta64(1, "D")


class Table(NamedTuple):
    values: Matrix
    #: The position and kind of each column of times.
    times: dict[int, str]


def read_table(X: Any, min_rows: int = 1) -> Table:
    """Convert X, copying it only if its type demands that. NaN is left for the caller to find."""
    times: dict[int, str] = {}
    if sparse.issparse(X):
        X = sparse.csr_array(X)
        if not X.has_canonical_format:  # scipy would otherwise tidy the caller's arrays in place
            X = X.copy()
            X.sum_duplicates()
    elif type(X) is not np.ndarray and nw.dependencies.is_into_dataframe(X):
        X, times = _read_frame(nw.from_native(X, eager_only=True))
    else:
        X, times = _read_array(X)
    if X.ndim != 2 or X.shape[0] < min_rows or X.shape[1] == 0 or X.dtype.kind not in "fiub":
        # scikit-learn's wording for these faults is what its users know.
        X = check_array(X, accept_sparse=True, ensure_all_finite=False, ensure_min_samples=min_rows)
    return Table(X, times)


def _read_frame(frame: nw.DataFrame[Any]) -> Table:
    schema = frame.schema
    dtypes = set(schema.values())
    if len(dtypes) == 1 and dtypes.pop().is_float():  # often one block already
        values = np.asarray(frame.to_native())
        if values.dtype.kind == "f":
            return Table(values, {})
    return _join([read_series(series) for series in frame.iter_columns()], len(frame))


def read_series(series: Any) -> tuple[Array, str | None]:
    dtype = series.dtype
    if isinstance(dtype, nw.Datetime) and dtype.time_zone is not None:
        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return _read_column(utc.to_numpy(), series.name)[0], ZONED
    if dtype in (nw.Categorical, nw.Enum, nw.String):
        raise _text_error(series.name)
    if dtype.is_numeric() and not dtype.is_decimal():
        return series.cast(nw.Float64).to_numpy(), None
    values = series.to_numpy()
    if values.dtype == object:
        values = np.where(series.is_null().to_numpy(), np.array(None), values)
    return _read_column(values, series.name)


def _read_array(X: Any) -> Table:
    values = np.asarray(X)
    if values.dtype.kind in "US":  # a list with any text in it turns into text throughout
        values = np.asarray(X, dtype=object)
    table = Table(values, {})
    if values.ndim == 2 and values.dtype.kind in "OMm":
        table = _join([_read_column(c, f"x{j}") for j, c in enumerate(values.T)], len(values))
    if np.ma.is_masked(X):
        return Table(np.where(X.mask, np.nan, table.values), table.times)
    return table


def _read_column(values: Array, name: str) -> tuple[Array, str | None]:
    if values.dtype.kind == "M":
        days = values.astype("datetime64[D]")  # whole days apart, so any resolution rounds alike
        return (days - np.datetime64(0, "D")) / DAY + (values - days) / DAY, NAIVE
    if values.dtype.kind == "m":
        return values / DAY, None
    if values.dtype != object:
        return values, None
    types = set(map(type, values))
    if any(issubclass(kind, str | bytes) for kind in types):
        raise _text_error(name)
    if any(issubclass(kind, dt.date | np.datetime64) for kind in types):
        return _read_time_objects(values, name)
    return values.astype(np.float64), None


def _read_time_objects(values: Array, name: str) -> tuple[Array, str]:
    times = [None if time != time else time for time in values]  # only NaN and NaT differ so
    zoned = {getattr(time, "tzinfo", None) is not None for time in times if time is not None}
    if len(zoned) > 1:
        raise ValueError(f"Column {name!r} of X mixes {NAIVE} and {ZONED}. Give them all a zone.")
    if True in zoned:
        times = [time and time.astimezone(dt.UTC).replace(tzinfo=None) for time in times]
    days, _ = _read_column(np.array(times, dtype="datetime64[us]"), name)
    return days, ZONED if True in zoned else NAIVE


def _join(columns: list[tuple[Array, str | None]], n_rows: int) -> Table:
    values = np.empty((n_rows, len(columns)), order="F")
    for position, (column, _) in enumerate(columns):
        values[:, position] = column
    return Table(values, {j: kind for j, (_, kind) in enumerate(columns) if kind})


def _text_error(name: str) -> ValueError:
    return ValueError(
        f"Column {name!r} of X holds text or categories. Convert it to numbers or times, or "
        "encode it, for example with sklearn.preprocessing.OneHotEncoder."
    )
