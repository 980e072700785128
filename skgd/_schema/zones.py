"""A time zone as a table of its offsets.

The table is read from the library that holds the data. So any zone works, whatever its name, and
neither a fit nor a pickle needs a database of zones.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from skgd._types import Array
from skgd.storage import Record

EPOCH = dt.datetime(1970, 1, 1)
MINUTE = dt.timedelta(minutes=1)
# The times, in minutes since 1970, at which a zone is looked at: every two weeks. An offset that
# lasts for less may be missed. Before the first time and after the last, the offset stays.
PROBES = np.arange("1900-01-01", "2150-01-01", 14 * 1440, dtype="M8[m]").astype(np.int64)


@dataclass(frozen=True, eq=False)
class Zone(Record, dt.tzinfo, tag="zone"):
    """Its clock is `offsets[i]` seconds ahead of UTC before the i-th of the `changes`."""

    #: Such as "Europe/Berlin", if it has one that its library knows it by.
    key: str | None
    #: In minutes since 1970, UTC.
    changes: Array = field(repr=False)
    offsets: Array = field(repr=False)

    @classmethod
    def of_tzinfo(cls, zone: dt.tzinfo) -> Zone:
        return zone if isinstance(zone, Zone) else _of_tzinfo(_Keyed(zone))

    @classmethod
    @lru_cache(maxsize=32)
    def of_name(cls, name: str, backend: Any) -> Zone:
        """Return the zone that polars or Arrow, the `backend`, knows by this name."""
        return _tabulated(name, partial(_offsets_of_name, name, backend))

    def offset_at(self, utc: dt.datetime) -> dt.timedelta:
        minutes = (utc.replace(tzinfo=None) - EPOCH) // MINUTE
        return dt.timedelta(seconds=int(self.offsets[self.changes.searchsorted(minutes, "right")]))

    # The methods of a tzinfo, for the axes of pictures.

    def fromutc(self, time: dt.datetime) -> dt.datetime:
        return time + self.offset_at(time)

    def utcoffset(self, local: dt.datetime | None) -> dt.timedelta | None:
        return None if local is None else self.offset_at(local - self.offset_at(local))

    def dst(self, local: dt.datetime | None) -> None:
        return None

    def tzname(self, local: dt.datetime | None) -> str | None:
        return self.key


@dataclass(frozen=True)
class _Keyed:
    """A tzinfo as the key of a cache. Those of dateutil have no hash."""

    zone: dt.tzinfo

    def __hash__(self) -> int:
        return hash(repr(self.zone))


@lru_cache(maxsize=32)
def _of_tzinfo(keyed: _Keyed) -> Zone:
    key = getattr(keyed.zone, "key", None) or getattr(keyed.zone, "zone", None)  # as pytz has it
    return _tabulated(key, partial(_offsets_of_tzinfo, keyed.zone))


def _offsets_of_tzinfo(zone: dt.tzinfo, minutes: Array) -> Array:
    times = (EPOCH.replace(tzinfo=dt.UTC) + minute * MINUTE for minute in minutes.tolist())
    offsets = [time.astimezone(zone).utcoffset() for time in times]
    return np.array(offsets, "timedelta64[s]").astype(np.int32)


def _offsets_of_name(name: str, backend: Any, minutes: Array) -> Array:
    utc = minutes.astype("datetime64[m]").astype("datetime64[us]")
    series = nw.new_series("time", utc, backend=backend).dt.replace_time_zone("UTC")
    local = series.dt.convert_time_zone(name).dt.replace_time_zone(None).to_numpy()
    return (local - utc).astype("timedelta64[s]").astype(np.int32)


def _tabulated(key: str | None, offsets_at: Callable[[Array], Array]) -> Zone:
    """Find each change between two probes by bisection, to the minute."""
    offsets = offsets_at(PROBES)
    changed = np.flatnonzero(np.diff(offsets))
    before, after = PROBES[changed], PROBES[changed + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        is_old = offsets_at(middle) == offsets[changed]
        before = np.where(is_old, middle, before)
        after = np.where(is_old, after, middle)
    return Zone(key, after.astype(np.int32), offsets[np.append(0, changed + 1)])
