"""Find the rows that are equal, and tell whether they are copies from resampling.

A *cell* is a set of rows that have the same X.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from skgd._data.blocks import Block
from skgd._data.matrices import is_dense
from skgd._data.rows import MemoryRows
from skgd._types import Array, Matrix

# If so many columns already tell all rows apart, the others need not be read.
LEADING_COLUMNS = 4
# The rows of a cell agree if their targets differ at most this often, relative to any two rows'.
AGREEING = 0.1
# Their target is noisy if it differs at least this often.
NOISY = 0.5
# A target is continuous if it has this many distinct values per distinct row.
CONTINUOUS = 0.8
# Rows are equal by more than chance if that happens this many times as often as the ties in their
# single columns explain ...
BEYOND_CHANCE = 10
# ... which are counted on so many pairs of rows.
N_PAIRS = 1000


@dataclass(frozen=True)
class Repeats:
    rows: MemoryRows
    #: The number of rows in each cell, and with each target.
    cell_sizes: Array
    target_sizes: Array
    #: For each distinct row, target included: how often it occurs, and the size of its cell.
    multiples: Array
    own_cell_sizes: Array

    @classmethod
    def of(cls, rows: MemoryRows) -> Repeats | None:
        """Return None if a quick look shows that no two rows have the same X."""
        if not (rows.sparse or _has_ties(rows.map(partial(_cell_keys, LEADING_COLUMNS)))):
            return None
        copied_values = 0 if rows.sparse else 2 * rows.X.shape[1]  # per row, while it is hashed
        cells = rows.map(partial(_cell_keys, None), copied_values)
        targets = _keys(rows.y.reshape(rows.n_rows, -1).astype(np.float64))
        _, cell_of_row, cell_sizes = np.unique(cells, return_inverse=True, return_counts=True)
        _, firsts, multiples = np.unique(
            _mixed(cells) + targets, return_index=True, return_counts=True
        )
        target_sizes = np.unique_counts(targets).counts
        return cls(rows, cell_sizes, target_sizes, multiples, cell_sizes[cell_of_row[firsts]])

    def are_copies(self) -> bool:
        n_rows, n_distinct = self.rows.n_rows, len(self.multiples)
        # A row that outnumbers all distinct rows is a common case, as in a truth table.
        if not 1 < self.multiples.max() <= n_distinct:
            return False
        # Gini's impurity is the chance that two rows differ in their target.
        overall_impurity = 1 - np.sum((self.target_sizes / n_rows) ** 2)
        cell_impurity = 1 - np.sum(self.multiples**2 / self.own_cell_sizes) / n_rows
        if cell_impurity <= AGREEING * overall_impurity:
            # Columns of few values make equal rows too, and a strong signal makes them agree.
            n_equal_pairs = np.sum(self.multiples * (self.multiples - 1.0))
            share_equal = n_equal_pairs / (n_rows * (n_rows - 1.0))
            return bool(share_equal > BEYOND_CHANCE * _chance_of_equal_rows(self.rows))
        # Noise in a continuous target does not repeat by chance.
        is_continuous = len(self.target_sizes) > CONTINUOUS * n_distinct
        return bool(is_continuous and cell_impurity > NOISY * overall_impurity)


def _chance_of_equal_rows(rows: MemoryRows) -> float:
    """Return how often two rows would be equal if the columns were independent."""
    rng = np.random.default_rng(0)
    firsts = rng.integers(rows.n_rows, size=N_PAIRS)
    seconds = (firsts + rng.integers(1, rows.n_rows, N_PAIRS)) % rows.n_rows
    first, second = rows.take(firsts).whole(), rows.take(seconds).whole()
    chance = np.prod(1 - (first.X != second.X).mean(axis=0))
    if rows.X.shape[1] == 1:  # it has only the target to be independent of
        chance *= np.mean(first.y == second.y)
    return float(chance)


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
