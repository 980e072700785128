"""What feature maps may ask about the columns. Each answer is computed once, if at all."""

from typing import NoReturn

import numpy as np

from skgd._caching import cached_property
from skgd._data.axis import Axis
from skgd._data.blocks import Block
from skgd._data.matrices import is_dense
from skgd._data.moments import Moments, Range
from skgd._data.rows import MemoryRows, Rows
from skgd._schema import Schema
from skgd._types import Array, Matrix

SAMPLE_ROWS = 2**16
# Fourth powers of values inside these limits, and sums of them, fit in a float64.
SMALLEST, LARGEST = 1e-70, 1e70


class ColumnStats:
    """The training columns. `centred` says whether there is an intercept to absorb a shift."""

    def __init__(self, rows: Rows, schema: Schema, centred: bool) -> None:
        self.rows = rows
        self.schema = schema
        self.centred = centred
        self._axes: dict[int, Axis] = {}

    @cached_property
    def _summary(self) -> tuple[Moments, Range]:
        moments, extent = self.rows.sum(lambda b: (Moments.of([b.X], b.w), Range.of(b.X)))
        self.check(moments)
        return moments, extent

    @property
    def moments(self) -> Moments:
        return self._summary[0]

    @property
    def range(self) -> Range:
        return self._summary[1]

    @cached_property
    def sample(self) -> MemoryRows:
        return self.rows.sample(SAMPLE_ROWS)

    def axis(self, column: int) -> Axis:
        if column not in self._axes:
            low, high = (float(end[column]) for end in self.range)
            sample = self.rows.column_sample(column, SAMPLE_ROWS)
            self._axes[column] = Axis.of(sample, low, high, self.rows.n_rows)
        return self._axes[column]

    def check_columns(self) -> None:
        """Refuse missing values before a feature map can hide them."""
        _ = self._summary

    def check(self, moments: Moments) -> None:
        """Refuse the columns if their `moments` show a value that cannot be used."""
        n_columns = len(self.schema.names)
        size = moments.sizes[:n_columns]
        usable = (size <= LARGEST) & ((size >= SMALLEST) | (size == 0))
        if usable.all():
            return
        counts = self.rows.sum(_count_missing)
        if counts.any():
            refuse_missing(counts, self.schema.names)
        raise ValueError(
            f"The values of column {self.schema.names[np.argmin(usable)]!r} are outside the "
            f"supported sizes, {SMALLEST:g} to {LARGEST:g}. Change the column's unit."
        )


def count_missing(X: Matrix) -> Array:
    """Count each column's NaNs (first row) and infinities (second row)."""
    tests = np.isnan, np.isinf
    if is_dense(X):
        return np.array([test(X).sum(axis=0) for test in tests])
    return np.array([np.bincount(X.indices[test(X.data)], minlength=X.shape[1]) for test in tests])


def _count_missing(block: Block) -> Array:
    return count_missing(block.X)


def refuse_missing(counts: Array, names: list[str]) -> NoReturn:
    column = int(np.argmax(counts.any(axis=0)))
    if counts[0, column]:
        raise ValueError(
            f"Column {names[column]!r} of X contains a missing value (NaN, NaT or null). Drop "
            "those rows, or fill them in, for example with sklearn.impute.SimpleImputer."
        )
    raise ValueError(
        f"Column {names[column]!r} of X contains infinity. Drop those rows or replace the values."
    )
