"""The wall clock of a time zone, and the calendar. Times are days since 1970-01-01 UTC."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from skgd._schema import SECONDS_PER_DAY, Zone
from skgd._types import Array
from skgd.features.text import number
from skgd.storage import Record

YEAR = 365.2425
MINUTES_PER_DAY = 1440
# A zone's changes are kept from a span before the data to so many years after it.
YEARS_AHEAD = 50
# Half a second: far more than the rounding of a time, and less than any step between times.
NUDGE = 0.5 / SECONDS_PER_DAY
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
    def of(cls, low: float, high: float, zone: Zone | None = None) -> Clock:
        room = max(1.1 * (high - low), 2 * YEAR)
        window = max(low - room, FIRST_DAY), min(high + room, LAST_DAY)
        if zone is None:
            return cls(window)
        changes = zone.changes / MINUTES_PER_DAY
        first, last = changes.searchsorted([window[0], window[1] + YEARS_AHEAD * YEAR])
        return cls(window, changes[first:last], zone.offsets[first : last + 1] / SECONDS_PER_DAY)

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
