"""Training rows, and the one thing that a fit asks of them: a sum over blocks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from skgd._data.matrices import NARROW, is_dense, take_rows
from skgd._data.threads import spread
from skgd._types import Array, Matrix

T = TypeVar("T")

# Large enough that Python's share of a block is small, and small enough to stay in cache.
BLOCK_VALUES = 2**20
# Wide blocks get up to this many times more, because they need rows to pay their way.
WIDE_GROWTH, WIDE_ROWS = 2, 9000
# The blocks of all threads hold at most so many values or, if that is more, this part of X.
THREAD_VALUES, THREAD_SHARE = 2**22, 8
# Work per row makes about this many values, whatever the width.
ROW_OVERHEAD = 4
# Even this part of a block is worth sharing between two threads.
SHARED = 3
# Blocks go to threads in this many runs. The number is fixed, so the order of a sum is too.
RUNS = 8

NO_ROWS = "There is no row to use: X is empty, or every sample_weight is zero."

# glibc hands freed memory back to the system, and then faults it in again for the next block,
# until it has seen one large array freed. That costs more than the arithmetic, so free one now.
np.empty(30 * 2**20, dtype=np.uint8)


class Block(NamedTuple):
    """Consecutive rows in float64. `w` is positive, or None if all rows count once."""

    X: Matrix
    y: Array
    w: Array | None


def add(left: Any, right: Any) -> Any:
    """Add two partial sums. Tuples add entry by entry, and None is the sum of nothing."""
    if left is None or right is None:
        return right if left is None else left
    if type(left) is tuple:
        return tuple(map(add, left, right))
    return left + right


def total(parts: Iterable[T]) -> T:
    return reduce(add, parts)


class Rows(ABC):
    """Rows that come in one or more parts, each of which fits in memory."""

    n_rows: int
    sparse: bool

    @abstractmethod
    def reduce(self, function: Callable[[MemoryRows], T]) -> T:
        """Add up `function` over the parts."""

    @abstractmethod
    def relabel(self, function: Callable[[MemoryRows], MemoryRows]) -> Rows:
        """Return the rows that `function` makes of each part."""

    @abstractmethod
    def sample(self, size: int) -> MemoryRows:
        """Return at most about `size` rows from all over the data, the same ones each time."""

    def require_some(self) -> Self:
        """Refuse to have no rows. Rows that are not yet counted do so on their first pass."""
        return self

    def sum(self, function: Callable[[Block], T], width: int = 0) -> T:
        """Add up `function` over the blocks. It makes about `width` values of each row."""
        return self.reduce(lambda part: part.sum(function, width))


@dataclass(eq=False)
class MemoryRows(Rows):
    """Rows `index` of X (all, if None). X is never copied whole, and keeps its dtype."""

    X: Matrix
    y: Array
    w: Array | None = None
    index: Array | None = None
    _sparse_blocks: dict[tuple[int, int], Matrix] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self.n_rows = len(self.y)
        self.sparse = not is_dense(self.X)
        self._last_sample: MemoryRows | None = None

    @classmethod
    def unlabelled(cls, X: Matrix) -> MemoryRows:
        return cls(X, np.empty((X.shape[0], 0)))

    def labelled(self, y: Array, w: Array | None) -> MemoryRows:
        """Return the same rows with other targets and weights, less those of weight zero."""
        rows = MemoryRows(self.X, y, w, self.index, self._sparse_blocks)
        return rows if w is None or w.all() else rows.take(np.flatnonzero(w))

    def take(self, positions: Array) -> MemoryRows:
        index = positions if self.index is None else self.index[positions]
        w = None if self.w is None else self.w[positions]
        return MemoryRows(self.X, self.y[positions], w, index)

    def require_some(self) -> Self:
        if self.n_rows == 0:
            raise ValueError(NO_ROWS)
        return self

    @property
    def weight(self) -> float:
        return self.n_rows if self.w is None else self.w.sum()

    def whole(self) -> Block:
        return self._block((0, self.n_rows))

    def reduce(self, function: Callable[[MemoryRows], T]) -> T:
        return function(self)

    def relabel(self, function: Callable[[MemoryRows], MemoryRows]) -> MemoryRows:
        return function(self)

    def sample(self, size: int) -> MemoryRows:
        if size >= self.n_rows:
            return self
        if self._last_sample is None or self._last_sample.n_rows != size:
            self._last_sample = self._draw(size)
        return self._last_sample

    def _draw(self, size: int) -> MemoryRows:
        # One row from each of `size` stretches; a fixed stride could beat against a cycle.
        edges = np.floor(np.arange(size + 1.0) * self.n_rows / size)
        jitter = np.random.default_rng(0).random(size) * (edges[1:] - edges[:-1])
        sample = self.take(edges[:-1].astype(np.intp) + jitter.astype(np.intp))
        # A sample is read more than once, so gather it now if it is small.
        return MemoryRows(*sample.whole()) if size * self.X.shape[1] <= 2 * BLOCK_VALUES else sample

    def sum(self, function: Callable[[Block], T], width: int = 0) -> T:
        return total(self._by_runs(function, width, total))

    def map(self, function: Callable[[Block], Array], width: int = 0) -> Array:
        """Join the results of `function`, which has one entry per row on its first axis."""
        results = total(self._by_runs(function, width, list))
        return results[0] if len(results) == 1 else np.concatenate(results)

    def column(self, position: int) -> Array:
        values = self.X[:, [position]].toarray()[:, 0] if self.sparse else self.X[:, position]
        return np.asarray(values if self.index is None else values[self.index], dtype=np.float64)

    def chunks(self, size: int) -> Iterator[MemoryRows]:
        """Yield the rows in order, `size` at a time."""
        if self.n_rows <= size:
            yield self
            return
        for start in range(0, self.n_rows, size):
            own = slice(start, start + size)
            X, index = (self.X[own], None) if self.index is None else (self.X, self.index[own])
            yield MemoryRows(X, self.y[own], None if self.w is None else self.w[own], index)

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Block]:
        """Yield every row once, in random order."""
        order = rng.permutation(self.n_rows)
        for start in range(0, self.n_rows, size):
            yield self.take(order[start : start + size]).whole()

    @cached_property
    def _only_block(self) -> Block:
        X, y, w = self.whole()
        return Block(X if self.sparse or X.shape[1] > NARROW else np.asfortranarray(X), y, w)

    def _by_runs(
        self, function: Callable[[Block], T], width: int, gather: Callable[..., Any]
    ) -> list[Any]:
        """Return `gather` of the results of each run of blocks."""
        n_rows, n_columns = self.X.shape
        if self.sparse:  # each block returns a value per column, which its entries must outweigh
            width += self.X.nnz // max(n_rows, 1) + ROW_OVERHEAD
            size = max(BLOCK_VALUES, 8 * n_columns) // width
        else:  # a block that is a view of X takes no memory, only some cache
            view = self.index is None and self.X.dtype == np.float64
            width += n_columns // (1 + view) + ROW_OVERHEAD
            size = max(BLOCK_VALUES // width, min(WIDE_ROWS, WIDE_GROWTH * BLOCK_VALUES // width))
        if self.n_rows * width * SHARED <= BLOCK_VALUES or self.n_rows == 1:
            return [gather([function(self._only_block)])]
        room = max(THREAD_VALUES, self.X.size * self.X.dtype.itemsize // 8 // THREAD_SHARE)
        return spread(
            lambda run: gather(function(self._block(span)) for span in run),
            _runs(self.n_rows, max(size, 1)),
            max(room // max(size * width, 1), 2),
        )

    def _block(self, span: tuple[int, int]) -> Block:
        rows = slice(*span)
        X = self._sparse_blocks.get(span)
        if X is None:
            if self.index is not None:
                X = take_rows(self.X, self.index[rows])
            else:
                X = self.X if span == (0, self.X.shape[0]) else self.X[rows]
            # Data that came over a network may be unaligned, and BLAS cannot read that.
            X = X.astype(np.float64, copy=not (self.sparse or X.flags.aligned))
            if self.sparse and len(self._sparse_blocks) < 4 * RUNS:  # slicing these copies them
                self._sparse_blocks[span] = X
        return Block(X, self.y[rows], None if self.w is None else self.w[rows])


def _runs(n_rows: int, size: int) -> list[list[tuple[int, int]]]:
    n_blocks = min(-(-n_rows // (2 * size)) * 2, n_rows)  # even, to share out
    spans = list(pairwise(i * n_rows // n_blocks for i in range(n_blocks + 1)))
    n_runs = min(RUNS, n_blocks)
    return [spans[a:b] for a, b in pairwise(i * n_blocks // n_runs for i in range(n_runs + 1))]
