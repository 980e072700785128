"""What feature maps may ask about the columns. Each answer is computed once, if at all."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from skgd._caching import cached_property
from skgd._data.axis import Axis
from skgd._data.blocks import Block
from skgd._data.matrices import is_dense
from skgd._data.moments import Moments, Range
from skgd._data.rows import MemoryRows, Rows
from skgd._data.sampling import representative
from skgd._schema import Schema
from skgd._types import Array, Matrix

SAMPLE_ROWS = 2**16
# Curves, pairs and their strengths are chosen on so many rows. Their terms then take about 50 MB.
REPRESENTATIVE_ROWS = 20_000
# Fourth powers of values inside these limits, and sums of them, fit in a float64.
SMALLEST, LARGEST = 1e-70, 1e70


@dataclass(frozen=True)
class Distribution:
    """A column's distinct values in order, NaN last, and the weight of each."""

    values: Array
    weights: Array

    @classmethod
    def of(cls, values: Array, w: Array | None) -> Distribution:
        if w is None:
            distinct, counts = np.unique(values, return_counts=True)
            return cls(distinct, counts.astype(np.float64))
        distinct, positions = np.unique(values, return_inverse=True)
        return cls(distinct, np.bincount(positions, w))

    def __add__(self, other: Distribution) -> Distribution:
        return Distribution.of(
            np.append(self.values, other.values), np.append(self.weights, other.weights)
        )

    def where(self, kept: Array) -> Distribution:
        return Distribution(self.values[kept], self.weights[kept])

    @property
    def shares(self) -> Array:
        return self.weights / self.weights.sum()

    @property
    def median(self) -> float:
        """Between two middle values, it is their mean."""
        return float(self.quantiles([0.5, 0.5 + 2e-9]).mean())

    def quantiles(self, shares: Any) -> Array:
        """Return values of the column. The nudge settles exact ties, whatever their rounding."""
        positions = self.shares.cumsum().searchsorted(np.asarray(shares) - 1e-9)
        return self.values[np.minimum(positions, len(self.values) - 1)]


class ColumnStats:
    """The training columns.

    `centred` says whether there is an intercept to absorb a shift, and `complete` whether these
    are all the rows, and not the first batch of a stream.
    """

    def __init__(self, rows: Rows, schema: Schema, centred: bool, complete: bool = True) -> None:
        self.rows, self.schema = rows, schema
        self.centred, self.complete = centred, complete
        self._axes: dict[int, Axis] = {}
        self._distributions: dict[int, Distribution] = {}

    @cached_property
    def _summary(self) -> tuple[Moments, Range]:
        return self.rows.sum(lambda b: (Moments.of([b.X], b.w), Range.of(b.X)))

    @property
    def moments(self) -> Moments:
        """They are NaN for a column with a missing value."""
        return self._summary[0]

    @property
    def range(self) -> Range:
        return self._summary[1]

    @property
    def has_missing(self) -> Array:
        return np.isnan(self.moments.mean)

    @cached_property
    def sample(self) -> MemoryRows:
        return self.rows.sample(SAMPLE_ROWS)

    @cached_property
    def representative(self) -> MemoryRows:
        """A sample that, in memory, does not depend on the order of the rows."""
        rows = self.rows if isinstance(self.rows, MemoryRows) else self.sample
        return representative(rows, REPRESENTATIVE_ROWS, self.range)

    def distribution(self, column: int) -> Distribution:
        """Return that of the values that are present, in the `representative` rows."""
        if column not in self._distributions:
            own = _distribution(column, self.representative)
            self._distributions[column] = own.where(~np.isnan(own.values))
        return self._distributions[column]

    def tally(self, columns: Array) -> tuple[Distribution, ...]:
        """Return the distribution of each column over all rows."""
        return self.rows.reduce(partial(_distributions, columns)) if len(columns) else ()

    def axis(self, column: int) -> Axis:
        if column not in self._axes:
            low, high = (float(end[column]) for end in self.range)
            sample = self.rows.column_sample(column, SAMPLE_ROWS)
            # The order of a category's codes means nothing, so it counts as one value.
            sample, high = (sample[:0], low) if column in self.schema.levels else (sample, high)
            self._axes[column] = Axis.of(sample, low, high, self.rows.n_rows)
        return self._axes[column]

    def check_columns(self, may_miss: Any = False) -> None:
        """Refuse bad values before a feature map can hide them. Some columns `may_miss` values."""
        extremes = np.nan_to_num(np.abs(self.range).max(axis=0), posinf=np.inf)
        self.check(np.where(self.has_missing & ~np.asarray(may_miss), np.nan, extremes), may_miss)

    def check(self, sizes: Array, may_miss: Any = False) -> None:
        """Refuse the columns if their `sizes` show a value that cannot be used."""
        usable = (sizes <= LARGEST) & ((sizes >= SMALLEST) | (sizes == 0))
        if not usable.all():
            refuse_missing(self.rows.sum(_count_missing), self.schema, may_miss)
            raise ValueError(
                f"The values of column {self.schema.names[np.argmin(usable)]!r} are outside the "
                f"supported sizes, {SMALLEST:g} to {LARGEST:g}. Change the column's unit."
            )


def _distribution(column: int, part: MemoryRows) -> Distribution:
    return Distribution.of(part.column(column), part.w)


def _distributions(columns: Array, part: MemoryRows) -> tuple[Distribution, ...]:
    return tuple(_distribution(column, part) for column in columns)


def count_missing(X: Matrix) -> Array:
    """Count each column's NaNs (first row) and infinities (second row)."""
    tests = np.isnan, np.isinf
    if is_dense(X):
        return np.array([test(X).sum(axis=0) for test in tests])
    return np.array([np.bincount(X.indices[test(X.data)], minlength=X.shape[1]) for test in tests])


def _count_missing(block: Block) -> Array:
    return count_missing(block.X)


def refuse_missing(counts: Array, schema: Schema, may_miss: Any) -> None:
    """Raise if `count_missing` found anything, other than NaN in columns that `may_miss` values."""
    missing, infinite = (counts[0] > 0) & ~np.asarray(may_miss), counts[1] > 0
    if missing.any():
        raise ValueError(
            f"Column {schema.names[missing.argmax()]!r} of X contains a missing value (NaN, NaT or "
            "null). feature_map='auto' takes such values. Otherwise drop those rows, or fill them "
            "in, for example with sklearn.impute.SimpleImputer."
        )
    if infinite.any():
        name = schema.names[infinite.argmax()]
        raise ValueError(
            f"Column {name!r} of X contains infinity. Drop those rows or replace the values."
        )
