"""Pair each partition of X with its targets and weights, and add up a function over the pairs.

Dask optimises each collection apart, and would then shuffle X and y apart, each into an order of
its own. So the graphs are merged as they are, and a step that they share runs once.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import dask
import dask.array as da
import dask.threaded
import numpy as np
from dask.delayed import Delayed
from dask.optimization import cull
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.utils import key_split

from skgd._data import total
from skgd._schema import as_array

T = TypeVar("T")

# Partial sums are added this many at a time, in a fixed tree.
FAN_IN = 8
# The first tasks of those shuffles whose order of rows differs from one computation to the next.
SHUFFLES = "shuffle-partition", "shuffle-transfer", "hash-join-transfer"


class _Misaligned(Exception):
    """Partitions of unknown size turned out to differ between X and y or the weights."""


class Partitions:
    """X, and other collections or arrays that are cut like it."""

    def __init__(self, X: Any, *others: Any) -> None:
        self.collections = X, *others
        self.graph, self.keys = _merged_graph(self.collections)
        refuse_unpaired(*self.collections, merged=(self.graph, self.keys))
        self._align(measure=False)

    def reduce(self, function: Callable[..., T]) -> T:
        """Add up `function`, which takes a partition of each collection."""
        try:
            return self._compute(function)
        except _Misaligned:
            self._align(measure=True)
            return self._compute(function)

    def _align(self, measure: bool) -> None:
        """Find each partition's arguments. Sizes that Dask does not know cost a pass to measure."""
        sizes = [known_sizes(data) for data in self.collections]
        if measure:
            sizes = [
                own or (self._measure(keys) if keys else None)
                for own, keys in zip(sizes, self.keys, strict=True)
            ]
        self.arguments: list[list[Any]] = []
        for data, keys, own in zip(self.collections, self.keys, sizes, strict=True):
            if keys and len(keys) == len(self.keys[0]) and (own == sizes[0] or not measure):
                self.arguments.append(list(map(TaskRef, keys)))
            elif _is_scalar(data):
                self.arguments.append([data] * len(self.keys[0]))
            elif sizes[0] and (own or not keys):
                self.arguments.append(_recut(data, keys, own, sizes[0]))
            else:
                return self._align(measure=True)

    def _measure(self, keys: list[Any]) -> tuple[int, ...]:
        name = f"skgd-{uuid.uuid4().hex}"
        tasks = [Task((name, i), _n_rows, TaskRef(key)) for i, key in enumerate(keys)]
        return tuple(self._get(tasks, tasks))

    def _compute(self, function: Callable[..., T]) -> T:
        # One task per partition, built by hand: on small partitions the graph is most of the cost.
        name, job = f"skgd-{uuid.uuid4().hex}", partial(_visit, function)
        tasks = [
            Task((name, i), job, *own) for i, own in enumerate(zip(*self.arguments, strict=True))
        ]
        sums = tasks
        while len(sums) > FAN_IN:
            groups = (sums[i : i + FAN_IN] for i in range(0, len(sums), FAN_IN))
            sums = [
                Task((name, len(tasks) + i), total, List(*(task.ref() for task in group)))
                for i, group in enumerate(groups)
            ]
            tasks = tasks + sums
        return total(self._get(tasks, sums))

    def _get(self, tasks: list[Task], wanted: list[Task]) -> Sequence[Any]:
        get = dask.base.get_scheduler() or dask.threaded.get
        return get(self.graph | {task.key: task for task in tasks}, [task.key for task in wanted])


def refuse_unpaired(*collections: Any, merged: Any = None) -> None:
    """Refuse collections that do not go through the same shuffles, as their rows would not pair."""
    graph, keys = merged or _merged_graph(collections)
    if not (shuffles := {key for key in graph if any(s in key_split(key) for s in SHUFFLES)}):
        return
    lineages = {
        frozenset(shuffles.intersection(cull(graph, own)[0]))
        for data, own in zip(collections, keys, strict=True)
        if not _is_scalar(data)
    }
    if len(lineages) > 1:
        raise ValueError(
            "X, y and sample_weight do not come from the same Dask shuffle (a merge, sort_values, "
            "set_index or shuffle), and each computation of one gives the rows another order. "
            "Pass columns of one Dask frame, such as frame[['a', 'b']] and frame['y'], or call "
            "persist() on that frame before you convert them."
        )


def delayed_partitions(data: Any, optimize: bool) -> list[Delayed]:
    if not isinstance(data, da.Array):
        return data.to_delayed(optimize_graph=optimize)
    whole_rows = data.rechunk({1: -1}) if data.ndim == 2 else data
    return list(whole_rows.to_delayed(optimize_graph=optimize).ravel())


def known_sizes(data: Any) -> tuple[int, ...] | None:
    """Return the number of rows in each partition, if Dask knows it."""
    return data.chunks[0] if isinstance(data, da.Array) and not np.isnan(data.shape[0]) else None


def _merged_graph(collections: Sequence[Any]) -> tuple[dict[Any, Any], list[list[Any]]]:
    """Return one graph for all collections, and the keys of each one's partitions, if any."""
    graph: dict[Any, Any] = {}
    keys = []
    for data in collections:
        parts = delayed_partitions(data, optimize=False) if dask.is_dask_collection(data) else []
        graph.update(parts[0].dask if parts else {})
        keys.append([part.key for part in parts])
    return cull(graph, keys)[0], keys


def _is_scalar(data: Any) -> bool:
    return data is None or np.isscalar(data)


def _recut(data: Any, keys: list[Any], own: Any, sizes: tuple[int, ...]) -> list[Any]:
    """Return the rows of `data`, whose partitions have the sizes `own`, in pieces of `sizes`."""
    data = data if keys else as_array(data)
    starts = np.cumsum([0, *(own or [len(data)])])
    if starts[-1] != sum(sizes):
        raise ValueError(f"X has {sum(sizes)} rows but y or sample_weight has {starts[-1]}.")
    cut: list[Any] = []
    for start, stop in pairwise(np.cumsum([0, *sizes])):
        if not keys:
            cut.append(DataNode(None, data[start:stop]))
            continue
        first = min(starts.searchsorted(start, "right"), len(keys)) - 1
        pieces = map(TaskRef, keys[first : max(starts.searchsorted(stop), first + 1)])
        cut.append(Task(None, _joined, start - starts[first], stop - starts[first], *pieces))
    return cut


def _joined(start: int, stop: int, *pieces: Any) -> Any:
    return np.concatenate(list(map(as_array, pieces)))[start:stop]


def _n_rows(part: Any) -> int:
    return part.shape[0]


def _visit(function: Callable[..., T], X: Any, *others: Any) -> T:
    for other in others:
        if not _is_scalar(other) and other.shape[0] != X.shape[0]:
            raise _Misaligned
        if _is_reordered(getattr(X, "index", None), getattr(other, "index", None)):
            raise ValueError(
                "X and y, or the weights, have the same index in different orders, so their rows "
                "would be paired wrongly. Pass columns of one Dask frame."
            )
    return function(X, *others)


def _is_reordered(index: Any, other: Any) -> bool:
    if not (hasattr(index, "equals") and hasattr(other, "equals")) or index.equals(other):
        return False
    return index.sort_values().equals(other.sort_values())
