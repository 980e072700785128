"""How rows are cut into blocks. It depends on shapes alone, and so does the order of a sum."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from skgd._data.matrices import is_dense
from skgd._types import Array, Matrix

# The values that the work on one block may touch. Fewer would leave Python's overhead showing, and
# more would leave the cache.
BLOCK_VALUES = 2**20
# Data with less than this share of a block is not worth handing half of to a second thread.
SMALLEST_SPLIT = 1 / 3
# Making terms takes many numpy calls, so blocks that are mostly terms are this much larger.
TERMS_GROWTH = 1.4
# A Gram matrix needs this many rows to run at full speed, so wide blocks may be this much larger.
WIDE_ROWS, WIDE_GROWTH = 8192, 2
# Up to so many rows, and blocks' worth of terms, are cut in two, so that the terms can be kept.
KEPT_ROWS, KEPT_GROWTH = 25_000, 12
# The blocks of all threads hold at most so many values or, if that is more, this part of X.
THREAD_VALUES, THREAD_SHARE = 2**22, 8
# The scores, gradients and so on of a row are about this many values.
ROW_OVERHEAD = 4
# Blocks go to the threads in up to this many runs of neighbours.
RUNS = 8


@dataclass(eq=False, slots=True)
class Block:
    """Consecutive rows in float64. `w` is positive, or None if all rows count once."""

    X: Matrix
    y: Array
    w: Array | None
    #: What the last pass left for the next. Only the blocks of small data live to see that.
    cache: Any = None


class Cut(NamedTuple):
    n_blocks: int
    #: How many may be worked on at once.
    n_threads: int

    @classmethod
    def of(cls, X: Matrix, n_rows: int, width: int, gathered: bool) -> "Cut":
        """Cut `n_rows` of X, for work that makes about `width` values of each."""
        n_columns, made, room = X.shape[1], width + ROW_OVERHEAD, BLOCK_VALUES
        if not is_dense(X):
            # Each block returns a value per column, which its entries must outweigh.
            read, room = X.nnz // max(X.shape[0], 1), max(room, 8 * n_columns)
        elif gathered or X.dtype != np.float64:
            read, made = 0, made + n_columns
        else:  # a view of X takes no memory, only some cache
            read = n_columns // 2
        total = made + read
        if n_rows * total <= SMALLEST_SPLIT * room or n_rows == 1:
            return cls(1, 1)
        mostly_terms = width > 4 * n_columns
        if width > 2 * n_columns and n_rows <= min(KEPT_ROWS, KEPT_GROWTH * room // total):
            return cls(2, 2)
        room = int(room * TERMS_GROWTH) if mostly_terms else room
        size = max(room // total, min(WIDE_ROWS, WIDE_GROWTH * BLOCK_VALUES // total), 1)
        held = max(THREAD_VALUES, X.size * X.dtype.itemsize // 8 // THREAD_SHARE)
        n_blocks = -(-n_rows // (2 * size)) * 2  # even, to share out
        return cls(min(n_blocks, n_rows), max(held // (size * made), 2))

    def runs(self, n_rows: int) -> list[list[tuple[int, int]]]:
        """Return the start and stop of each block, by runs."""
        spans = list(_pieces(n_rows, self.n_blocks))
        return [spans[a:b] for a, b in _pieces(self.n_blocks, min(RUNS, self.n_blocks))]


def _pieces(length: int, count: int) -> "pairwise[tuple[int, int]]":
    return pairwise(i * length // count for i in range(count + 1))
