"""Decode one column. Times become days since 1970, and spans of time become days."""

import datetime as dt
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from skgd._schema.levels import Level, as_level
from skgd._schema.zones import Zone
from skgd._types import Array

# The kinds of column, worded for error messages. Pickles hold these strings.
NUMBERS, DURATIONS, TIMES_OF_DAY = "numbers", "durations", "times of day"
NAIVE, ZONED = "times without a zone", "times with a zone"
CATEGORIES, COMPLEX = "categories", "complex numbers"
# A column with no values at all could be of any kind.
EMPTY = "no values"

DAY = np.timedelta64(1, "D")
SECONDS_PER_DAY = 86_400


class Column(NamedTuple):
    values: Array
    kind: str = NUMBERS
    #: Of categories: what the values are positions in, and whether the dtype says category.
    levels: tuple[Level, ...] = ()
    declared: bool = False
    zone: Zone | None = None


def as_array(data: Any) -> Array:
    """Convert to numpy without hiding a missing value, as a mask or a list with text would."""
    values = np.asarray(data)
    if values.dtype.kind == "T":  # numpy's StringDType
        values = values.astype(object)
    if np.ma.is_masked(data):
        return np.where(np.ma.getmask(data), np.array(None), values)
    turned_to_text = values.dtype.kind in "US" and not hasattr(data, "dtype")
    if turned_to_text and not all(isinstance(v, str | bytes) for v in np.array(data, object).flat):
        return np.array(data, object)
    return values


def is_missing(values: Array) -> Array:
    """Mark NaN, NaT, None and pandas' NA."""
    if values.dtype != object:
        return values != values
    marks = (v is None or type(v).__name__ == "NAType" or (v != v) is True for v in values.flat)
    floats = (isinstance(v, np.generic) and v != v for v in values.flat)
    return (np.fromiter(marks, bool) | np.fromiter(floats, bool)).reshape(values.shape)


def decode_series(series: Any) -> Column:
    dtype, name, native = series.dtype, series.name, series.to_native()
    native_dtype = getattr(native, "dtype", None)  # Arrow has none
    if hasattr(native_dtype, "freq"):  # pandas' periods
        return decode_array(native.dt.to_timestamp().to_numpy(), name)
    if zone := getattr(native_dtype, "tz", None):  # pandas, whose zones are any tzinfo
        utc = native.dt.tz_convert(None)
        return Column(_days(utc.to_numpy()), ZONED, zone=Zone.of_tzinfo(zone))
    if isinstance(dtype, nw.Datetime) and dtype.time_zone is not None:
        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        backend = "polars" if series.implementation.is_polars() else "pyarrow"
        return Column(_days(utc.to_numpy()), ZONED, zone=Zone.of_name(dtype.time_zone, backend))
    if dtype in (nw.Categorical, nw.Enum) or (dtype == nw.String and str(native_dtype) != "object"):
        return _decode_categories(series, dtype != nw.String)
    if dtype in (nw.Int128, nw.UInt128):  # numpy has no such type
        series = series.cast(nw.Float64)
    if dtype == nw.Date:  # or Arrow's would come one object at a time
        series = series.cast(nw.Datetime("ms"))
    return decode_array(series.to_numpy(), name)


def _decode_categories(series: Any, declared: bool) -> Column:
    native = series.to_native()
    if hasattr(native, "factorize"):  # pandas, where narwhals would take a join
        codes, levels = native.factorize()
        codes = np.where(codes < 0, np.nan, codes)
    else:
        if declared and series.implementation.is_pyarrow():  # its levels may be of any type
            plain = native.cast(native.type.value_type)
            series = nw.from_native(plain, series_only=True)
        else:
            series = series.cast(nw.String)
        levels = series.drop_nulls().unique().to_list()
        codes = np.full(len(series), np.nan)
        if levels:
            numbers = list(map(float, range(len(levels))))
            codes = series.replace_strict(levels, numbers, return_dtype=nw.Float64).to_numpy()
    levels = tuple(map(as_level, list(levels)))
    return Column(codes, CATEGORIES if levels else EMPTY, levels, declared)


def decode_array(values: Array, name: str) -> Column:
    if values.dtype.kind == "M":
        return Column(_days(values), NAIVE)
    if values.dtype.kind == "m":
        return Column(values / DAY, DURATIONS)
    if values.dtype.kind in "fiub":
        return Column(values)
    if values.ndim != 1:
        raise ValueError(f"Column {name!r} of X holds lists or records. Make each a column.")
    return _decode_objects(values.astype(object, copy=False), name)


def _days(times: Array) -> Array:
    days = times.astype("datetime64[D]")  # whole days apart, so any resolution rounds alike
    return (days - np.datetime64(0, "D")) / DAY + (times - days) / DAY


def _decode_objects(values: Array, name: str) -> Column:
    present = ~is_missing(values)
    objects = values[present]
    examples = {(type(v), getattr(v, "tzinfo", None) is None): v for v in objects}
    kinds = sorted(set(map(_kind_of, examples.values()))) or [EMPTY]
    if COMPLEX in kinds:
        raise ValueError(
            f"Complex data not supported, but column {name!r} of X is complex. Give its real and "
            "imaginary parts a column each."
        )
    if len(kinds) > 1:
        raise mixture(name, *kinds[:2])
    decoded = np.full(len(values), np.nan)
    if kinds == [CATEGORIES]:
        positions: dict[str, int] = {}
        decoded[present] = [positions.setdefault(text, len(positions)) for text in objects]
        return Column(decoded, CATEGORIES, tuple(map(str, positions)))
    try:
        decoded[present] = _as_numbers(objects, kinds[0])
    except (TypeError, ValueError) as error:
        raise type(error)(f"Column {name!r} of X cannot be read as numbers: {error}") from None
    # pytz has an object for each of a zone's offsets, but they all print as its name.
    zones = {str(time.tzinfo): time.tzinfo for time in objects} if kinds == [ZONED] else {}
    zone = Zone.of_tzinfo(*zones.values()) if len(zones) == 1 else None
    return Column(decoded, kinds[0], zone=zone)


def _kind_of(value: Any) -> str:
    if isinstance(value, str | bytes):
        return CATEGORIES
    if isinstance(value, complex | np.complexfloating):
        return COMPLEX
    if isinstance(value, dt.timedelta | np.timedelta64):
        return DURATIONS
    if isinstance(value, dt.time):
        return TIMES_OF_DAY
    if isinstance(value, dt.date | np.datetime64) or hasattr(value, "start_time"):  # a period
        return NAIVE if getattr(value, "tzinfo", None) is None else ZONED
    return NUMBERS


def _as_numbers(objects: Array, kind: str) -> Array:
    if kind == DURATIONS:
        return np.array(objects.tolist(), "timedelta64[us]") / DAY
    if kind == TIMES_OF_DAY:
        seconds = [3600 * t.hour + 60 * t.minute + t.second + t.microsecond / 1e6 for t in objects]
        return np.array(seconds) / SECONDS_PER_DAY
    if kind == ZONED:
        times = [time.astimezone(dt.UTC).replace(tzinfo=None) for time in objects]
    elif kind == NAIVE:
        times = [getattr(time, "start_time", time) for time in objects]
    else:
        return objects.astype(np.float64)
    return _days(np.array(times, "datetime64[us]"))


def mixture(name: str, kind: str, other: str) -> ValueError:
    return ValueError(f"Column {name!r} of X mixes {kind} and {other}. Convert it to one kind.")
