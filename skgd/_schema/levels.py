"""The levels of a column of categories."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from skgd._types import Array

MAX_LEVELS = 100_000
# The code of a level that the fit has not seen.
UNSEEN = -1
# Text names rows, not groups of rows, if it has more values than this, in this share of the rows.
FEWEST_NAMES, NAMING_SHARE = 30, 0.9
# Text is numbers or dates if this share of its values is written like one. The rest may be "n/a".
WRITTEN_SHARE = 0.8
WRITTEN = {
    "numbers": re.compile(r"\s*[-+]?[$€£]?\s?(\d[\d,.' ]*|[.,]\d+)(e[-+]?\d+)?\s?[%$€£]?\s*", re.I),
    "dates": re.compile(
        r"\s*(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d{4}-\d\d|\d\d?[- ][a-z]{3,9}\.?[- ]\d{2,4}"
        r"|[a-z]{3,9}\.? \d\d?, \d{4})([ T]\d\d?:\d\d.*)?\s*",
        re.I,
    ),
}

Level = str | float


def as_level(value: Any) -> Level:
    """Return a plain number or string, which is equal whatever library the value came from."""
    if isinstance(value, Real | np.bool_):
        return value.item() if isinstance(value, np.generic) else value  # type: ignore[return-value]
    return str(value)


def recoded(codes: Array, own: Iterable[Level], positions: dict[Level, int]) -> Array:
    """Turn positions among a column's `own` levels into `positions`. NaN stays NaN."""
    lookup = np.array([*(positions.get(level, UNSEEN) for level in own), np.nan])
    return lookup[np.nan_to_num(codes, nan=-1).astype(np.intp)]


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
