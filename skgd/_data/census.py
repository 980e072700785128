"""How many independent observations the rows stand for.

Each row is one, whatever its weight, so the unit of the weights changes nothing. There are two
exceptions, and both show in the rows that are equal: a table of counts, and copies from resampling.
A *cell* is a set of rows that have the same X.
"""

from __future__ import annotations

from dataclasses import astuple, dataclass, replace
from operator import add

import numpy as np

from skgd._data.column_stats import SAMPLE_ROWS
from skgd._data.repeats import Repeats
from skgd._data.rows import MemoryRows, Rows
from skgd._types import Array
from skgd.storage import Record

# A table lists each cell with several targets, and each target in several cells. So at least this
# share of its rows repeat a cell, and as many a target. A survey with a few chance ties has fewer.
LEAST_REPEATS = 0.2
# It also lists at least this share of all combinations of a cell and a target. With fewer, a
# survey could well have no row twice by luck.
LEAST_FILL = 0.25


@dataclass(frozen=True)
class Census(Record, tag="census"):
    """Counts of the rows and of their repeats. Those of a stream's batches add up."""

    n_rows: float
    #: The sum of the weights if they are all whole numbers, and else NaN.
    whole_weight: float = np.nan
    #: How many rows repeat an earlier one: in X, in the target, and in both.
    repeated_cells: float = 0.0
    repeated_targets: float = 0.0
    repeated_rows: float = 0.0
    #: The number of cells times that of distinct targets.
    n_combinations: float = 0.0
    #: How many of the `repeated_rows` are taken for copies.
    n_copies: float = 0.0

    @classmethod
    def of(cls, rows: Rows, seek_copies: bool) -> Census:
        """Count the rows or, if they are many, scale up the counts of a sample.

        Copies that the sample misses do little harm, as terms are chosen on a smaller one.
        """
        if not (seek_copies or _are_whole(rows.glimpse().w)):
            return cls(rows.n_rows)
        sample = rows.sample(SAMPLE_ROWS)
        census = _of_repeats(sample, seek_copies)
        if sample.w is None or _are_whole(sample.w):
            census = replace(census, whole_weight=float(sample.weight))
        factor = rows.n_rows / sample.n_rows
        return replace(cls(*(factor * count for count in astuple(census))), n_rows=rows.n_rows)

    def __add__(self, other: Census) -> Census:
        return Census(*map(add, astuple(self), astuple(other)))

    @property
    def is_table(self) -> bool:
        """Whether the weights count how often each row, with its target, was observed."""
        fewest_repeats = LEAST_REPEATS * self.n_rows
        return (
            self.whole_weight > self.n_rows
            and self.repeated_rows == 0
            and min(self.repeated_cells, self.repeated_targets) >= fewest_repeats
            and self.n_rows >= LEAST_FILL * self.n_combinations
        )

    @property
    def count(self) -> float:
        return self.whole_weight if self.is_table else self.n_rows - self.n_copies


def _are_whole(w: Array | None) -> bool:
    return w is not None and np.array_equal(w, np.rint(w))


def _of_repeats(rows: MemoryRows, seek_copies: bool) -> Census:
    if (repeats := Repeats.of(rows)) is None:
        return Census(rows.n_rows)
    n_cells, n_targets = len(repeats.cell_sizes), len(repeats.target_sizes)
    repeated_rows = rows.n_rows - len(repeats.multiples)
    return Census(
        rows.n_rows,
        repeated_cells=rows.n_rows - n_cells,
        repeated_targets=rows.n_rows - n_targets,
        repeated_rows=repeated_rows,
        n_combinations=n_cells * n_targets,
        n_copies=repeated_rows if seek_copies and repeats.are_copies() else 0,
    )
