"""Fold a column over a cycle's period, on an axis of hours, weekdays or months where one fits."""

from __future__ import annotations

from calendar import day_abbr, month_abbr
from dataclasses import dataclass

import numpy as np

from skgd._types import Array
from skgd.features.clock import YEAR, Clock
from skgd.features.seasons import MONDAY, Periodic
from skgd.plot._style import Variable
from skgd.plot._subject import Subject

GRID_POINTS = 700
# A period of times counts as one of the calendar if it is within this share of it.
NEARLY = 0.003
# Per period in days: the name of the shape and of its axis, and the ticks, by share of the period.
CALENDAR = {
    1.0: ("day", "hour", {hour / 24: str(hour) for hour in range(0, 25, 6)}),
    7.0: ("week", "weekday", {(day + 0.5) / 7: day_abbr[day] for day in range(7)}),
    YEAR: (
        "year",
        "month",
        {(month + 0.5) / 12: month_abbr[month + 1] for month in range(0, 12, 2)},
    ),
}


@dataclass(frozen=True)
class Fold:
    """Places run from 0 to the period."""

    variable: Variable
    title: str
    period: float
    #: The time on the `clock` of place 0, near the middle of the data.
    start: float
    clock: Clock
    #: If the values come only so often per period, each stands for its whole cell.
    n_cells: int = 0

    @classmethod
    def of(
        cls,
        subject: Subject,
        column: int,
        period: float,
        middle: float,
        factor: Periodic | None = None,
    ) -> Fold:
        schema, name = subject.model.schema, subject.input_names()[column]
        is_time, clock = column in schema.times, factor.clock if factor else Clock((0, 0))
        for days, (title, unit, ticks) in CALENDAR.items():
            if is_time and abs(period / days - 1) < NEARLY:
                if factor is None:
                    zoned = Clock.of(middle, middle, schema.zones.get(column))
                    clock = Clock((0, 0), offsets=zoned.local(np.array([middle])) - middle)
                start = middle - (middle - MONDAY * (days == 7)) % days
                variable = Variable(
                    f"{unit} of {name}", ticks={k * period: v for k, v in ticks.items()}
                )
                coarse = factor and (factor.by_month or factor.n_cells == days == 7)
                return cls(
                    variable,
                    title,
                    period,
                    start,
                    clock,
                    factor.n_cells if factor and coarse else 0,
                )
        title = f"cycle of {period:.6g}{' days' * is_time}"
        return cls(Variable(f"{name}, folded"), title, period, middle - middle % period, clock)

    def place(self, x: Array) -> Array:
        if not self.n_cells:
            return (self.clock.local(x) - self.start + 1e-9) % self.period
        cell, nudge = self.period / self.n_cells, 3.0 if self.period > 7 else 1e-3  # months differ
        local = self.clock.local(x) - self.start
        if self.period > 7:  # a month's row may be dated on any of its days
            months = (
                np.floor(np.nan_to_num(local + self.start) + 1e-3).astype("M8[D]").astype("M8[M]")
            )
            local = months.astype("M8[D]").astype(np.float64) - self.start
        return ((local + nudge) % self.period // cell + 0.5) * cell

    def grid(self) -> tuple[Array, Array]:
        """Return places across the period, and values of the column that have them."""
        if self.n_cells:
            places = (np.arange(self.n_cells) + 0.5) * self.period / self.n_cells
            local = self.start + (places if self.period > 7 else np.floor(places))
        else:
            places = np.linspace(0, self.period, GRID_POINTS)
            local = self.start + places
        return places, 2 * local - self.clock.local(local)
