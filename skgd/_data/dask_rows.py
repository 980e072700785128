"""Rows on Dask. Each partition becomes rows in memory on its worker, and only sums come back."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import dask
import dask.array as da
import dask.threaded
import numpy as np
from dask.delayed import Delayed
from dask.task_spec import Task, TaskRef
from scipy import sparse

from skgd._data.blocks import Block
from skgd._data.matrices import is_dense
from skgd._data.rows import NO_ROWS, MemoryRows, Rows, total
from skgd._data.survey import SAMPLE_ROWS
from skgd._data.threads import borrowed_threads
from skgd._types import Array, Matrix

T = TypeVar("T")

# Partial sums are added this many at a time, in a fixed tree.
FAN_IN = 8
# The most values of X that a sample brings to the client.
SAMPLE_VALUES = 2**22


class _Misaligned(Exception):
    """Partitions of unknown size turned out to differ between X and y or the weights."""


@dataclass
class _Source:
    """The user's collections, cut alike, and the number of rows once a pass has counted them."""

    collections: tuple[Any, ...]
    read: Callable[..., MemoryRows]
    n_columns: int
    n_rows: int | None = None

    def __post_init__(self) -> None:
        self.align(measure=False)

    def align(self, measure: bool) -> None:
        X, *others = self.collections
        first = partitions(X)
        columns: list[list[Any]] = [first]
        sizes = _sizes(X, measure)
        for other in others:
            if other is None:
                columns.append([None] * len(first))
            elif sizes is not None:
                columns.append(partitions(_cut(other, sizes)))
            elif dask.is_dask_collection(other) and len(own := partitions(other)) == len(first):
                columns.append(own)
            else:
                return self.align(measure=True)
        self.keys = [
            [None if p is None else p.key for p in part] for part in zip(*columns, strict=True)
        ]
        graphs = {id(p.dask): p.dask for column in columns for p in column if p is not None}
        self.graph = {key: task for graph in graphs.values() for key, task in graph.items()}


@dataclass
class DaskRows(Rows):
    source: _Source
    sparse: bool
    #: What `relabel` has asked for. It is redone on each pass, so that workers hold nothing.
    steps: tuple[Callable[[MemoryRows], MemoryRows], ...] = ()

    @classmethod
    def of(cls, X: Any, y: Any, w: Any, read: Callable[..., MemoryRows], empty: Matrix) -> DaskRows:
        return cls(_Source((X, y, w), read, empty.shape[1]), not is_dense(empty))

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        if self.source.n_rows is None:
            self.reduce(lambda part: None)
        assert self.source.n_rows is not None
        return self.source.n_rows

    def reduce(self, function: Callable[[MemoryRows], T]) -> T:
        try:
            self.source.n_rows, result = self._compute(function)
        except _Misaligned:
            self.source.align(measure=True)
            self.source.n_rows, result = self._compute(function)
        if self.source.n_rows == 0:
            raise ValueError(NO_ROWS)
        return result

    def relabel(self, function: Callable[[MemoryRows], MemoryRows]) -> DaskRows:
        return replace(self, steps=(*self.steps, function))

    def sample(self, size: int) -> MemoryRows:
        return self._gathered.sample(size)

    @cached_property
    def _gathered(self) -> MemoryRows:
        """The one sample that comes to the client. Smaller ones are drawn from it."""
        share = min(SAMPLE_ROWS, max(SAMPLE_VALUES // self.source.n_columns, 64)) / self.n_rows
        blocks = self.reduce(partial(_sample, share))
        X, y, w = zip(*((block.X, block.y, block.w) for block in blocks), strict=True)
        joined = sparse.vstack(X, format="csr") if self.sparse else np.concatenate(X)
        weights = None if w[0] is None else np.concatenate(w)
        return MemoryRows(joined, np.concatenate(y), weights)

    def _compute(self, function: Callable[[MemoryRows], T]) -> tuple[int, T]:
        # One task per partition, built by hand: on small partitions the graph is most of the cost.
        name = f"skgd-{uuid.uuid4().hex}"
        job = partial(_visit, self.source.read, self.steps, function)
        tasks = [
            Task((name, i), job, *(item and TaskRef(item) for item in keys))
            for i, keys in enumerate(self.source.keys)
        ]
        sums = tasks
        while len(sums) > FAN_IN:
            groups = (sums[i : i + FAN_IN] for i in range(0, len(sums), FAN_IN))
            sums = [
                Task((name, len(tasks) + i), _add_up, *(task.ref() for task in group))
                for i, group in enumerate(groups)
            ]
            tasks = tasks + sums
        graph = self.source.graph | {task.key: task for task in tasks}
        get = dask.base.get_scheduler() or dask.threaded.get
        return total(get(graph, [task.key for task in sums]))


def empty_like(X: Any) -> Any:
    """Return X's columns without any rows, computing nothing."""
    if not isinstance(X, da.Array):
        return X._meta
    if X.ndim != 2 or np.isnan(X.shape[1]):
        raise ValueError(f"X must have two dimensions and a known width, got shape {X.shape}.")
    empty = np.empty((0, X.shape[1]), X.dtype)
    return sparse.csr_array(empty) if sparse.issparse(X._meta) else empty


def partitions(data: Any) -> list[Delayed]:
    if not isinstance(data, da.Array):
        return data.to_delayed()
    return list((data.rechunk({1: -1}) if data.ndim == 2 else data).to_delayed().ravel())


def map_rows(function: Callable[[Any], Array], X: Any, empty: Array) -> da.Array:
    """Apply `function` to each partition, lazily. `empty` is its result for no rows."""
    job = dask.delayed(function, traverse=False)
    parts = partitions(X)
    sizes = _sizes(X, measure=False) or [np.nan] * len(parts)
    results = [
        da.from_delayed(dask.delayed(_call)(job, part), (size, *empty.shape[1:]), meta=empty)
        for part, size in zip(parts, sizes, strict=True)
    ]
    return da.concatenate(results)


def _sizes(data: Any, measure: bool) -> tuple[int, ...] | None:
    """Return the number of rows in each partition, if it is known or may be measured."""
    if isinstance(data, da.Array) and not np.isnan(data.shape[0]):
        return data.chunks[0]
    if not measure:
        return None
    return dask.compute(*(part.shape[0] for part in partitions(data)))


def _cut(data: Any, sizes: tuple[int, ...]) -> da.Array:
    """Return `data` as an array whose partitions have the given sizes."""
    if not dask.is_dask_collection(data):
        values = np.asarray(data)
        data = da.from_array(np.full(sum(sizes), values) if values.ndim == 0 else values, chunks=-1)
    elif not isinstance(data, da.Array):
        data = data.to_dask_array(lengths=True)
    elif np.isnan(data.shape[0]):
        data = data.copy().compute_chunk_sizes()
    if len(data) != sum(sizes):
        raise ValueError(f"X has {sum(sizes)} rows but y or sample_weight has {len(data)}.")
    return data.rechunk({0: sizes})


def _call(function: Callable[..., T], *arguments: Any) -> T:
    return function(*arguments)


def _add_up(*sums: T) -> T:
    return total(sums)


def _visit(
    read: Callable[..., MemoryRows],
    steps: tuple[Callable[[MemoryRows], MemoryRows], ...],
    function: Callable[[MemoryRows], T],
    *arrays: Any,
) -> tuple[int, T | None]:
    if len({array.shape[0] for array in arrays if array is not None}) > 1:
        raise _Misaligned
    with borrowed_threads():
        part = read(*arrays)
        for step in steps:
            part = step(part) if part.n_rows else part
        return part.n_rows, function(part) if part.n_rows else None


def _sample(share: float, part: MemoryRows) -> list[Block]:
    return [part.sample(int(np.ceil(share * part.n_rows))).whole()]
