"""Rows on Dask. Each partition becomes rows in memory on its worker, and only sums come back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from skgd._caching import cached_property
from skgd._dask.partitions import Partitions
from skgd._data import (
    GLIMPSE_ROWS,
    NO_ROWS,
    SAMPLE_ROWS,
    Block,
    MemoryRows,
    Rows,
    borrowed_threads,
    is_dense,
)
from skgd._types import Matrix

T = TypeVar("T")

# The most values of X that a sample brings to the client.
SAMPLE_VALUES, GLIMPSE_VALUES = 2**22, 2**17


@dataclass
class _Glimpse:
    """At most `size` rows that stand for `n_rows`. They come along with the first pass."""

    rows: MemoryRows
    n_rows: int
    size: int

    @classmethod
    def of(cls, part: MemoryRows, size: int) -> _Glimpse:
        return cls(MemoryRows.joined([part.sample(size).whole()]), part.n_rows, size)

    def __add__(self, other: _Glimpse) -> _Glimpse:
        n_rows = self.n_rows + other.n_rows
        shares = (
            one.rows.sample(max(self.size * one.n_rows // n_rows, 1)) for one in (self, other)
        )
        return _Glimpse(MemoryRows.joined([rows.whole() for rows in shares]), n_rows, self.size)


@dataclass
class _Source:
    """The user's collections, and the number of their rows once a pass has counted them."""

    partitions: Partitions
    read: Callable[..., MemoryRows]
    n_columns: int
    n_rows: int | None = None
    glimpse: _Glimpse | None = None


@dataclass
class DaskRows(Rows):
    source: _Source
    sparse: bool
    #: What `relabel` has asked for. It is redone on each pass, so that workers hold nothing.
    steps: tuple[Callable[[MemoryRows], MemoryRows], ...] = ()

    @classmethod
    def of(cls, partitions: Partitions, read: Callable[..., MemoryRows], empty: Matrix) -> DaskRows:
        return cls(_Source(partitions, read, empty.shape[1]), not is_dense(empty))

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        if self.source.n_rows is None:
            self.reduce(lambda part: None)
        assert self.source.n_rows is not None
        return self.source.n_rows

    @property
    def weighted(self) -> bool:  # type: ignore[override]
        _, _, sample_weight = self.source.partitions.collections
        return sample_weight is not None

    def reduce(self, function: Callable[[MemoryRows], T]) -> T:
        source = self.source
        size = 0 if source.glimpse else min(GLIMPSE_ROWS, GLIMPSE_VALUES // source.n_columns + 64)
        source.n_rows, glimpse, result = source.partitions.reduce(
            partial(_visit, source.read, self.steps, function, size)
        )
        source.glimpse = source.glimpse or glimpse
        if self.n_rows == 0:
            raise ValueError(NO_ROWS)
        return result

    def relabel(self, function: Callable[[MemoryRows], MemoryRows]) -> DaskRows:
        return replace(self, steps=(*self.steps, function))

    def sample(self, size: int) -> MemoryRows:
        return self._gathered.sample(size)

    def glimpse(self) -> MemoryRows:
        assert self.n_rows and self.source.glimpse is not None
        rows = self.source.glimpse.rows
        for step in self.steps:
            rows = step(rows)
        return rows

    @cached_property
    def _gathered(self) -> MemoryRows:
        """The one sample that comes to the client. Smaller ones are drawn from it."""
        share = min(SAMPLE_ROWS, max(SAMPLE_VALUES // self.source.n_columns, 64)) / self.n_rows
        return MemoryRows.joined(self.reduce(partial(_sample, share)))


def _visit(
    read: Callable[..., MemoryRows],
    steps: tuple[Callable[[MemoryRows], MemoryRows], ...],
    function: Callable[[MemoryRows], Any],
    glimpse_size: int,
    *arrays: Any,
) -> tuple[int, _Glimpse | None, Any]:
    with borrowed_threads():
        part = read(*arrays)
        n_rows = part.n_rows
        glimpse = _Glimpse.of(part, glimpse_size) if glimpse_size and part.n_rows else None
        for step in steps:
            part = step(part) if part.n_rows else part
        return n_rows, glimpse, function(part) if part.n_rows else None


def _sample(share: float, part: MemoryRows) -> list[Block]:
    return [part.sample(int(np.ceil(share * part.n_rows))).whole()]
