"""Training rows, and the one thing that a fit asks of them: a sum over blocks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse

from skgd._data.blocks import BLOCK_VALUES, RUNS, Block, Cut
from skgd._data.matrices import NARROW, is_dense, row_slices, slice_rows, take_rows
from skgd._data.threads import spread
from skgd._types import Array, Matrix

T = TypeVar("T")

GLIMPSE_ROWS = 10_000
NO_ROWS = "There is no row to use: X is empty, or every sample_weight is zero."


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
    #: Whether the rows were given weights.
    weighted: bool

    @abstractmethod
    def reduce(self, function: Callable[[MemoryRows], T]) -> T:
        """Add up `function` over the parts."""

    @abstractmethod
    def relabel(self, function: Callable[[MemoryRows], MemoryRows]) -> Rows:
        """Return the rows that `function` makes of each part."""

    @abstractmethod
    def sample(self, size: int) -> MemoryRows:
        """Return at most about `size` rows from all over the data, the same ones each time."""

    def glimpse(self) -> MemoryRows:
        """Return a small sample that costs no pass of its own."""
        return self.sample(GLIMPSE_ROWS)

    def column_sample(self, position: int, size: int) -> Array:
        """Return at most about `size` values of one column."""
        return self.sample(size).column(position)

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
        self.weighted = self.w is not None
        self._last_sample: MemoryRows | None = None
        #: The blocks of cuts into one or two, and the greatest width that was seen to need no cut.
        self._kept: dict[int, list[Block]] = {}
        self._one_block_width = -1

    @classmethod
    def unlabelled(cls, X: Matrix) -> MemoryRows:
        return cls(X, np.empty((X.shape[0], 0)))

    @classmethod
    def joined(cls, blocks: Sequence[Block]) -> MemoryRows:
        parts, y = [block.X for block in blocks], np.concatenate([block.y for block in blocks])
        if all(map(is_dense, parts)):
            X: Matrix = np.concatenate(parts)
        else:
            X = sparse.vstack(list(map(sparse.csr_array, parts)), format="csr")
        if all(block.w is None for block in blocks):
            return cls(X, y)
        return cls(
            X, y, np.concatenate([np.ones(len(b.y)) if b.w is None else b.w for b in blocks])
        )

    def labelled(self, y: Array, w: Array | None) -> MemoryRows:
        """Return the same rows with other targets and weights, less those of weight zero."""
        rows = MemoryRows(self.X, y, w, self.index, self._sparse_blocks)
        return rows if w is None or w.all() else rows.take(np.flatnonzero(w))

    def take(self, positions: Array) -> MemoryRows:
        index = positions if self.index is None else self.index[positions]
        w = None if self.w is None else self.w[positions]
        return MemoryRows(self.X, self.y[positions], w, index)

    def alternating(self) -> list[MemoryRows]:
        """Return the even rows and the odd ones."""
        if self.index is not None:
            return [self.take(np.arange(start, self.n_rows, 2)) for start in (0, 1)]
        w = self.w
        return [
            MemoryRows(self.X[i::2], self.y[i::2], None if w is None else w[i::2]) for i in (0, 1)
        ]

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
        sample = self.take(spread_out(size, self.n_rows))
        # A sample is read more than once, so gather it now if it is small.
        if size * self.X.shape[1] > 2 * BLOCK_VALUES:
            return sample
        return MemoryRows(sample.whole().X, sample.y, sample.w)

    def sum(self, function: Callable[[Block], T], width: int = 0) -> T:
        if width <= self._one_block_width:  # on small data, cutting would cost more than the work
            return function(self._kept[1][0])
        return total(self._by_runs(function, width, total))

    def map(self, function: Callable[[Block], Array], width: int = 0) -> Array:
        """Join the results of `function`, which has one entry per row on its first axis."""
        results = total(self._by_runs(function, width, list))
        return results[0] if len(results) == 1 else np.concatenate(results)

    def column(self, position: int) -> Array:
        values = self.X[:, [position]].toarray()[:, 0] if self.sparse else self.X[:, position]
        return np.asarray(values if self.index is None else values[self.index], dtype=np.float64)

    def column_sample(self, position: int, size: int) -> Array:
        """These are drawn from the sorted column, so the order of the rows does not matter."""
        values = self.column(position)
        return values if size >= self.n_rows else np.sort(values)[spread_out(size, self.n_rows)]

    def chunks(self, size: int) -> Iterator[MemoryRows]:
        """Yield the rows in order, `size` at a time."""
        if self.n_rows <= size:
            yield self
            return
        for own in row_slices(self.n_rows, size):
            X = slice_rows(self.X, own) if self.index is None else self.X
            index = None if self.index is None else self.index[own]
            yield MemoryRows(X, self.y[own], None if self.w is None else self.w[own], index)

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Block]:
        """Yield every row once, in random order."""
        order = rng.permutation(self.n_rows)
        for own in row_slices(self.n_rows, size):
            yield self.take(order[own]).whole()

    def _by_runs(
        self, function: Callable[[Block], T], width: int, gather: Callable[..., Any]
    ) -> list[Any]:
        """Return `gather` of the results of each run of blocks."""
        cut = Cut.of(self.X, self.n_rows, width, self.index is not None)
        if cut.n_blocks == 1:
            self._one_block_width = max(width, self._one_block_width)
        if cut.n_blocks <= 2:
            return spread(lambda block: gather([function(block)]), self._kept_blocks(cut), 2)
        self._kept.pop(2, None)
        runs = cut.runs(self.n_rows)
        return spread(
            lambda run: gather(function(self._block(span)) for span in run), runs, cut.n_threads
        )

    def _kept_blocks(self, cut: Cut) -> list[Block]:
        if cut.n_blocks not in self._kept:
            blocks = [self._block(span) for (span,) in cut.runs(self.n_rows)]
            if len(blocks) == 1 and not self.sparse and self.X.shape[1] <= NARROW:
                blocks[0].X = np.asfortranarray(blocks[0].X)
            self._kept[cut.n_blocks] = blocks
        return self._kept[cut.n_blocks]

    def _block(self, span: tuple[int, int]) -> Block:
        rows = slice(*span)
        X = self._sparse_blocks.get(span)
        if X is None:
            if self.index is not None:
                X = take_rows(self.X, self.index[rows])
            else:
                X = self.X if span == (0, self.X.shape[0]) else slice_rows(self.X, rows)
            # Data that came over a network may be unaligned, and BLAS cannot read that.
            X = X.astype(np.float64, copy=not (self.sparse or X.flags.aligned))
            if self.sparse and len(self._sparse_blocks) < 4 * RUNS:  # slicing these copies them
                self._sparse_blocks[span] = X
        return Block(X, self.y[rows], None if self.w is None else self.w[rows])


def spread_out(size: int, n_rows: int) -> Array:
    """Return a position in each of `size` stretches; a fixed stride could beat against a cycle."""
    edges = np.floor(np.arange(size + 1.0) * n_rows / size)
    jitter = np.random.default_rng(0).random(size) * (edges[1:] - edges[:-1])
    return edges[:-1].astype(np.intp) + jitter.astype(np.intp)
