"""The wall clock of a time zone, and the calendar. Times are days since 1970-01-01 UTC."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from skgd._types import Array
from skgd.features.text import number
from skgd.storage import Record

YEAR = 365.2425
MINUTES_PER_DAY = 1440
# A zone's changes are kept from a span before the data to so many years after it.
YEARS_AHEAD = 50
# Half a second: far more than the rounding of a time, and less than any step between times.
NUDGE = 0.5 / 86_400
# The years that Python's dates can hold, with some room.
FIRST_DAY, LAST_DAY = -700_000, 2_900_000


@dataclass(frozen=True, eq=False)
class Clock(Record, tag="clock"):
    """What to add to elapsed time: `offsets[i]`, before the i-th of the `changes`."""

    #: The times for which a formula must be right.
    window: tuple[float, float]
    changes: Array = field(default_factory=lambda: np.empty(0))
    offsets: Array = field(default_factory=lambda: np.zeros(1))

    @classmethod
    def of(cls, low: float, high: float, zone: dt.tzinfo | None = None) -> Clock:
        room = max(1.1 * (high - low), 2 * YEAR)
        window = max(low - room, FIRST_DAY), min(high + room, LAST_DAY)
        if zone is None:
            return cls(window)
        decade = 3650  # whole decades, so that fits to similar times share the work
        first, last = window[0] // decade, (window[1] + YEARS_AHEAD * YEAR) // decade + 1
        ends = int(max(first * decade, FIRST_DAY)), int(min(last * decade, LAST_DAY))
        return cls(window, *_changes(_Keyed(zone), *ends))

    def steady(self) -> Clock:
        """Return the zone's standard time, which follows the sun all year."""
        first, last = self.changes.searchsorted(self.window)
        return Clock(
            self.window, self.changes[:0], self.offsets[first : last + 1].min(keepdims=True)
        )

    def local(self, times: Array) -> Array:
        return times + self.offsets[self.changes.searchsorted(times + NUDGE)]

    def text(self, name: str) -> str:
        first, last = self.changes.searchsorted(self.window)
        hours = [number(24 * offset, 8) for offset in self.offsets[first : last + 1]]
        if first == last:
            return name if hours == ["0"] else f"({name} + {hours[0]}/24)"
        changes = ", ".join(number(change - NUDGE, 12) for change in self.changes[first:last])
        return f"({name} + take([{', '.join(hours)}], searchsorted([{changes}], {name}))/24)"


def whole_days(local: Array) -> Array:
    """Return the day of each time; that of a missing one is arbitrary."""
    return np.floor(np.nan_to_num(local).clip(FIRST_DAY, LAST_DAY) + NUDGE).astype(np.int64)


def calendar(days: Array) -> tuple[Array, Array, Array]:
    """Return each day's month from 0, its day of the month from 0, and the length of that month."""
    months = days.astype("datetime64[D]").astype("datetime64[M]")
    first, following = (m.astype("datetime64[D]").astype(np.int64) for m in (months, months + 1))
    return months.astype(np.int64) % 12, days - first, following - first


@dataclass(frozen=True)
class _Keyed:
    """A zone as a key of a cache. Those of dateutil have no hash."""

    zone: dt.tzinfo

    def __hash__(self) -> int:
        return hash(repr(self.zone))


@lru_cache(maxsize=16)
def _changes(keyed: _Keyed, first_day: int, last_day: int) -> tuple[Array, Array]:
    """Look at the zone every two weeks, and find each change by bisection, to the minute."""
    epoch = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)

    def offset(minute: int) -> float:
        shift = (epoch + dt.timedelta(minutes=minute)).astimezone(keyed.zone).utcoffset()
        return shift / dt.timedelta(days=1) if shift else 0.0

    step = 14 * MINUTES_PER_DAY
    changes, offsets = [], [offset(first_day * MINUTES_PER_DAY)]
    for after in range(first_day * MINUTES_PER_DAY, last_day * MINUTES_PER_DAY, step):
        if (new := offset(after)) != offsets[-1]:
            before = after - step
            while after - before > 1:
                middle = (before + after) // 2
                before, after = (before, middle) if offset(middle) == new else (middle, after)
            changes.append(after / MINUTES_PER_DAY)
            offsets.append(new)
    return np.array(changes), np.array(offsets)
