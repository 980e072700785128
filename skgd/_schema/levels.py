"""The levels of a column of categories."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from skgd._caching import cached_property
from skgd._types import Array

MAX_LEVELS = 100_000
# The code of a level that the fit has not seen.
UNSEEN = -1
# Text names rows, not groups of rows, if it has more values than this, in this share of the rows.
FEWEST_NAMES, NAMING_SHARE = 30, 0.9
# Text is numbers or dates if this share of its values is written like one. The rest may be "n/a".
WRITTEN_SHARE = 0.8
YEAR = r"(1[89]|2[01])\d\d"
MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)\.?"
)
# A month, or a numbered quarter, half-year, month or week.
PART_OF_YEAR = rf"({MONTH}|q[1-4]|[1-4]q|[hs][12]|m\d\d?|(w|wk|week) ?\d\d?(-\d)?)"
DATE_FORMS = (
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}",  # 2000-01-31 or 31/1/00
    r"\d{4}-\d\d-\d\d/\d{4}-\d\d-\d\d",  # a week, as pandas writes it
    r"\d\d?[- ][a-z]{3,9}\.?[- ]\d{2,4}",  # 31 Jan 2000, in any language
    r"[a-z]{3,9}\.? \d\d?, \d{4}",  # Jan 31, 2000
    rf"\d\d?{MONTH}{YEAR}",  # 31JAN2000
    rf"\d{{4}}-\d\d|{YEAR}/\d\d?|\d\d?[-/]{YEAR}",  # 2000-01, 2000/1 or 1/2000
    rf"(fy ?)?{YEAR}[-/:_ ]?{PART_OF_YEAR}|{PART_OF_YEAR}[-/,_ ]*(fy ?)?{YEAR}",  # 2000 Q1
    rf"({MONTH}|q[1-4])[- ]'?\d\d|fy ?(\d\d|{YEAR})",  # Jan-00 or FY2000
)
WRITTEN = {
    "numbers": re.compile(r"\s*[-+]?[$€£]?\s?(\d[\d,.' ]*|[.,]\d+)(e[-+]?\d+)?\s?[%$€£]?\s*", re.I),
    # A weekday may come first, and a time of day last.
    "dates": re.compile(rf"\s*([a-z]+, )?({'|'.join(DATE_FORMS)})([ T]\d\d?:\d\d.*)?\s*", re.I),
}

Level = str | float


def as_level(value: Any) -> Level:
    """Return a plain number or string, which is equal whatever library the value came from."""
    if isinstance(value, Real | np.bool_):
        return value.item() if isinstance(value, np.generic) else value  # type: ignore[return-value]
    return str(value)


def as_number(level: Level) -> float | None:
    """Return the number that a level is, or that its text stands for. True and False count."""
    if not isinstance(level, str):
        return level
    if level.lower() in ("true", "false"):
        return level.lower() == "true"
    with suppress(ValueError):
        return int(level)  # which keeps all its digits
    with suppress(ValueError):
        return float(level) if math.isfinite(float(level)) else None  # "Nan" is a name
    return None


class LevelIndex:
    """Finds levels among those of the fit.

    The number 10 and the text "10" are one level, since a reader of files may give either.
    """

    def __init__(self, levels: tuple[Level, ...]) -> None:
        self.positions = {level: position for position, level in enumerate(levels)}

    @cached_property
    def by_number(self) -> dict[float, int]:
        """Of texts that stand for one number, such as "7" and "007", the shortest counts."""
        longest_first = sorted(self.positions, key=lambda level: -len(str(level)))
        pairs = ((as_number(level), self.positions[level]) for level in longest_first)
        return {number: position for number, position in pairs if number is not None}

    def position(self, level: Level) -> int:
        if level in self.positions:
            return self.positions[level]
        if not isinstance(level, str):
            return self.by_number.get(level, UNSEEN)
        return self.positions.get(as_number(level), UNSEEN)  # type: ignore[arg-type]

    def recoded(self, codes: Array, own: Iterable[Level]) -> Array:
        """Turn positions among a column's `own` levels into those of the fit."""
        return looked_up(codes, map(self.position, own))


def looked_up(codes: Array, numbers: Iterable[float | None]) -> Array:
    """Return the number at each code's position. NaN stays NaN."""
    table = np.array([*numbers, np.nan], dtype=np.float64)
    return table[np.nan_to_num(codes, nan=-1).astype(np.intp)]


@dataclass(frozen=True)
class LevelTally:
    """The levels of part of a column; None if there are too many to keep."""

    levels: frozenset[Level] | None
    #: Summed over the parts.
    n_distinct: int
    n_rows: int
    #: Whether the dtype says that these are categories.
    declared: bool

    def __add__(self, other: LevelTally) -> LevelTally:
        levels = None if self.levels is None or other.levels is None else self.levels | other.levels
        levels = None if levels is None or len(levels) > MAX_LEVELS else levels
        counts = self.n_distinct + other.n_distinct, self.n_rows + other.n_rows
        return LevelTally(levels, *counts, self.declared or other.declared)

    def settled(self, name: str) -> tuple[Level, ...]:
        """Return the levels in order, or none if they only name the rows."""
        levels = sorted(self.levels or (), key=lambda level: (isinstance(level, str), level))
        looked_at = levels[:: len(levels) // 1000 + 1]
        for kind, pattern in () if self.declared or not levels else WRITTEN.items():
            matches = [level for level in looked_at if pattern.fullmatch(str(level))]
            if len(matches) >= WRITTEN_SHARE * len(looked_at):
                raise ValueError(
                    f"Column {name!r} of X holds text that looks like {kind}, such as "
                    f"{matches[0]!r}. Convert it to {kind} or, if the values are labels, to the "
                    "dtype category."
                )
        n_distinct = self.n_distinct if self.levels is None else len(levels)
        if n_distinct > max(FEWEST_NAMES, NAMING_SHARE * self.n_rows):
            return ()
        if self.levels is None or n_distinct > MAX_LEVELS:
            raise ValueError(
                f"Column {name!r} of X has more levels than the limit, {MAX_LEVELS:,}. Drop it, "
                "or merge its rare levels."
            )
        return tuple(levels)
