"""The shapes of the day, the week and the year, and dates with effects of their own."""

from __future__ import annotations

from calendar import day_name, month_name
from dataclasses import dataclass, replace

import numpy as np

from skgd._data import Distribution, Interpolated
from skgd._types import Array
from skgd.features.clock import YEAR, Clock, calendar, whole_days
from skgd.features.factors import Factor
from skgd.features.shapes import Shape
from skgd.features.tables import TableBasis
from skgd.features.text import Line, number, quoted

# The prior deviation of harmonic k falls as k to this power.
DECAY = 0.8
# A harmonic counts in a record if it has this share of the largest one's amplitude.
NOTICEABLE = 0.03
# The most harmonics of each shape, and the knots that they are drawn on.
DAY_HARMONICS, WEEK_HARMONICS, YEAR_HARMONICS = 24, 84, 12
MAX_CELLS_PER_DAY, YEAR_CELLS = 96, 73
# With fewer periods than this, a shape cannot be told from the trend.
FEWEST_PERIODS = 1.15
# 1970-01-05 was a Monday.
MONDAY = 4


@dataclass(frozen=True, eq=False)
class Periodic(Factor, tag="periodic"):
    """Straight between knots that divide a period evenly. The table's last row is its first."""

    period: float
    #: The time on the `clock` of the first knot.
    start: float
    clock: Clock
    #: Whether the knots are the months, or quarters, of the calendar.
    by_month: bool = False
    saw_missing: bool = False

    @property
    def n_cells(self) -> int:
        return self.table.shape[0] - 1

    def with_harmonics(self, n_cells: int, orders: Array) -> Periodic:
        angles = 2 * np.pi * np.arange(n_cells + 1)[:, None] / n_cells * orders
        waves = np.stack([np.cos(angles), np.sin(angles)], axis=2) / orders[:, None] ** DECAY
        table = waves.reshape(n_cells + 1, -1)
        return replace(self, table=table[:, np.ptp(table, axis=0) > 1e-9])  # Nyquist's sine is 0

    def phases(self, x: Array) -> Array:
        """Return each time's place in the period, from 0 to 1."""
        local = self.clock.local(x)
        if self.by_month:
            return calendar(whole_days(local))[0] // (12 // self.n_cells) / self.n_cells + 0 * x
        return np.mod(local - self.start, self.period) / self.period

    def at(self, x: Array) -> Interpolated:
        places = self.phases(x) * self.n_cells
        cells = np.fmax(places, 0).astype(np.intp).clip(0, self.n_cells - 1)
        return Interpolated.between(cells, places - cells, self.table)

    def text(self, values: Array, name: str, digits: int) -> str:
        heights, local, n = (
            ", ".join(number(v, digits) for v in values[:-1]),
            self.clock.text(name),
            self.n_cells,
        )
        if self.by_month:
            month = f"floor({local} + 1e-6).astype(int).astype('M8[D]').astype('M8[M]').astype(int)"
            text = f"take([{heights}], {month} % 12 // {12 // n})"
            return f"where(isnan({name}), 0, {text})" if self.saw_missing else text
        since = f"({local} - {number(self.start, 12)})" if self.start else local
        text = (
            f"interp({since}*{n}/{number(self.period, 14)}, arange({n}), [{heights}], period={n})"
        )
        return f"nan_to_num({text})" if self.saw_missing else text


@dataclass(frozen=True, eq=False)
class SeasonBasis(TableBasis, tag="season"):
    """A shape with a fixed period, as two groups: its fundamental and its other harmonics."""

    middle: float = 0.0

    def shapes(self, raw_coef: Array) -> list[Shape]:
        (factor,) = self.factors
        assert isinstance(factor, Periodic)
        n = factor.n_cells
        phasors = 2j * np.fft.rfft(raw_coef @ factor.table[:-1].T)[:, 1:] / n
        phasors[:, -1] /= 2 - n % 2
        sizes = np.linalg.norm(phasors, axis=0)
        orders = np.union1d(1, 1 + np.flatnonzero(sizes > NOTICEABLE * sizes.max()))
        # Measure the angles from 1970, on the clock as it stood in the middle of the data.
        first = factor.start - (factor.clock.local(np.array([self.middle]))[0] - self.middle)
        turned = phasors[:, orders - 1] * np.exp(-2j * np.pi * orders * first / factor.period)
        return [
            Shape(
                factor.column, factor.period, orders, turned, self.middle, np.arange(self.n_terms)
            )
        ]


@dataclass(frozen=True, eq=False)
class Dates(Factor, tag="dates"):
    """An indicator for each of some days of the year, which are fixed or movable."""

    #: Sorted results of `keys`, which are all of one kind.
    values: Array
    movable: bool
    clock: Clock

    def keys(self, days: Array) -> Array:
        """Number the days by month and day, or by month, weekday and which of those it is."""
        month, day, length = calendar(days)
        if not self.movable:
            return 31 * month + day
        # The last Monday of May is a holiday, and so is the fourth Thursday of November.
        which = np.where((day + 7 >= length) & (month != 10), 4, day // 7)
        return 35 * month + 7 * which + (days - MONDAY) % 7

    def label(self, key: int) -> str:
        if not self.movable:
            return f"{key % 31 + 1} {month_name[key // 31 + 1]}"
        which = ("first", "second", "third", "fourth", "last")[key % 35 // 7]
        return f"{which} {day_name[key % 7]} of {month_name[key // 35 + 1]}"

    def at(self, x: Array) -> Interpolated:
        keys = self.keys(whole_days(self.clock.local(x)))
        cells = self.values.searchsorted(keys)
        cells[(self.values.take(cells, mode="clip") != keys) | np.isnan(x)] = len(self.values)
        return Interpolated(cells, (0,), [None], self.table)

    def text(self, values: Array, name: str, digits: int) -> str:
        days = np.arange(int(self.clock.window[0]), int(self.clock.window[1]) + 2)
        keys, today = self.keys(days), f"floor({self.clock.text(name)} + 1e-6)"
        own = np.flatnonzero(values[:-1] != values[-1])
        tests = (f"isin({today}, {days[keys == self.values[j]].tolist()})" for j in own)
        *effects, other = (number(values[j], digits) for j in (*own, -1))
        return f"select([{', '.join(tests)}], [{', '.join(effects)}], {other})"


@dataclass(frozen=True, eq=False)
class DateBasis(TableBasis, tag="date effects"):
    def write(self, coef: Array, columns: list[str], digits: int) -> list[Line]:
        (dates,) = self.factors
        assert isinstance(dates, Dates)
        effects, name = np.diag(np.append(coef, 0))[:-1], quoted(columns[dates.column])
        pairs = zip(effects, dates.values, strict=True)
        return [
            Line(None, dates.text(own, name, digits), dates.label(key))
            for own, key in pairs
            if own.any()
        ]


def seasons(
    column: int, name: str, times: Distribution, clock: Clock, saw_missing: bool
) -> list[SeasonBasis]:
    """Return the day, the week and the year, as far as the spacing and span can show them."""
    local = clock.local(times.values)
    span, middle = float(np.ptp(local)), float(times.values[[0, -1]].mean())
    # The shorter gaps tell the step, whatever is missing. A day has 23 to 25 hours.
    step = float(np.quantile(np.diff(times.values), 0.1, method="lower"))
    per_day = min(round(1 / step), MAX_CELLS_PER_DAY)
    blank = Periodic(
        column,
        np.empty((0, 0)),
        1.0,
        float(local[0] % (1 / max(per_day, 1))),
        clock,
        False,
        saw_missing,
    )
    blank = replace(blank, start=round(blank.start, 7) % round(1 / max(per_day, 1), 7))
    found = {}
    if per_day >= 2:
        found["day"] = blank.with_harmonics(
            per_day, np.arange(1, min(per_day // 2, DAY_HARMONICS) + 1)
        )
    if per_day >= 1:
        n_cells = 7 * min(per_day, 24)
        orders = np.arange(1, min(n_cells // 2, WEEK_HARMONICS) + 1)
        week = replace(blank, period=7.0, start=blank.start + MONDAY)
        found["week"] = week.with_harmonics(
            n_cells, orders[orders % 7 > 0]
        )  # the rest are the day's
    if step < 100:
        n_cells = YEAR_CELLS if step < 25 else 12 if step < 80 else 4
        year = replace(blank, period=YEAR, start=0.0, by_month=step >= 25)
        found["year"] = year.with_harmonics(
            n_cells, np.arange(1, min(n_cells // 2, YEAR_HARMONICS) + 1)
        )
    return [
        _season(factor.standardised(times), f"{kind} of {name}", middle)
        for kind, factor in found.items()
        if span >= FEWEST_PERIODS * factor.period
    ]


def _season(factor: Periodic, name: str, middle: float) -> SeasonBasis:
    subgroups = ((name, "fundamental", 2), (f"harmonics of {name}", "harmonics", factor.n_terms))
    return SeasonBasis((factor,), name, "season", subgroups=subgroups, middle=middle)
