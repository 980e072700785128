"""How many independent observations the rows stand for.

Each row is one, whatever its weight, so the unit of the weights changes nothing. There are two
exceptions, and both show in the rows that are equal: a table of counts, and copies from resampling.
A *cell* is a set of rows that have the same X.
"""

from __future__ import annotations

from dataclasses import astuple, dataclass
from functools import partial
from operator import add

import numpy as np

from skgd._data.blocks import Block
from skgd._data.matrices import is_dense
from skgd._data.rows import MemoryRows, Rows
from skgd._types import Array, Matrix
from skgd.storage import Record

# A table lists each cell with several targets, and each target in several cells. So it has at most
# this many cells, and distinct targets, per row. A survey with a few chance ties has more.
TABLE_SHARE = 0.8
# Equal rows are copies if their targets differ at most this often, relative to any two rows'.
COPY_IMPURITY = 0.1
# If so many columns already tell all rows apart, the others need not be read.
LEADING_COLUMNS = 4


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
    #: How many of the last could be copies.
    n_copies: float = 0.0

    @classmethod
    def of(cls, rows: Rows, seek_copies: bool) -> Census:
        """Count all rows in memory. On Dask, scale up the counts of the sample."""
        if not (seek_copies or _are_whole(rows.glimpse().w)):
            return cls(rows.n_rows)
        sample = rows.sample(rows.n_rows)
        whole_weight = sample.weight if _are_whole(sample.w) else np.nan
        counts = np.array([whole_weight, *_count_repeats(sample)])
        counts[-1] *= seek_copies
        return cls(rows.n_rows, *(counts * (rows.n_rows / sample.n_rows)).tolist())

    def __add__(self, other: Census) -> Census:
        return Census(*map(add, astuple(self), astuple(other)))

    @property
    def is_table(self) -> bool:
        """Whether the weights count how often each row, with its target, was observed."""
        fewest_repeats = (1 - TABLE_SHARE) * self.n_rows
        return (
            self.whole_weight > self.n_rows
            and self.repeated_rows == 0
            and min(self.repeated_cells, self.repeated_targets) >= fewest_repeats
        )

    @property
    def count(self) -> float:
        return self.whole_weight if self.is_table else self.n_rows - self.n_copies


def _are_whole(w: Array | None) -> bool:
    return w is not None and np.array_equal(w, np.rint(w))


def _count_repeats(rows: MemoryRows) -> tuple[int, int, int, int]:
    """Return the last four fields of a `Census`. If no cell has two rows, they are all zero."""
    if not (rows.sparse or _has_ties(rows.map(partial(_cell_keys, LEADING_COLUMNS)))):
        return 0, 0, 0, 0
    cells = rows.map(partial(_cell_keys, None), 0 if rows.sparse else 2 * rows.X.shape[1])
    targets = _keys(rows.y.reshape(rows.n_rows, -1).astype(np.float64))
    _, cell_of_row, cell_sizes = np.unique(cells, return_inverse=True, return_counts=True)
    target_sizes = np.unique_counts(targets).counts
    _, firsts, multiples = np.unique(_mixed(cells) + targets, return_index=True, return_counts=True)
    repeats = [rows.n_rows - len(sizes) for sizes in (cell_sizes, target_sizes, multiples)]

    # Gini's impurity is the chance that two rows differ in their target.
    overall_impurity = 1 - np.sum((target_sizes / rows.n_rows) ** 2)
    cell_impurity = 1 - np.sum(multiples**2 / cell_sizes[cell_of_row[firsts]]) / rows.n_rows
    agree = cell_impurity <= COPY_IMPURITY * overall_impurity
    # A row that outnumbers all distinct rows is a common case, as in a truth table, and no copy.
    is_spread_out = multiples.max() <= len(multiples)
    return repeats[0], repeats[1], repeats[2], repeats[2] if agree and is_spread_out else 0


def _has_ties(keys: Array) -> bool:
    return not np.diff(np.sort(keys)).all()


def _cell_keys(n_columns: int | None, block: Block) -> Array:
    return _keys(block.X[:, :n_columns])


def _keys(X: Matrix) -> Array:
    """Return a hash of each row. Integer sums are exact, so equal rows always get equal keys."""
    factors = np.random.default_rng(0).integers(2**64, size=X.shape[1], dtype=np.uint64) | 1
    values = X if is_dense(X) else X.data
    bits = (values + 0.0).view(np.uint64)  # the sum turns -0 into 0, and makes a copy
    bits ^= bits >> 32
    if is_dense(X):
        return bits @ factors
    return type(X)((bits, X.indices, X.indptr), X.shape) @ factors


def _mixed(keys: Array) -> Array:
    """Return other keys for the same rows, so that X and y cannot cancel in a sum."""
    return keys ^ (keys >> 29)
