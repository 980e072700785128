"""Learn the columns of a Dask collection, decode its partitions, and map over them lazily."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from scipy import sparse

from skgd._dask.partitions import Partitions, delayed_partitions, known_sizes
from skgd._schema import EMPTY, Schema, SchemaTally, not_a_table, read_table
from skgd._types import Array, Matrix

# How Python writes a date or a datetime. The group is the offset from UTC.
WRITTEN_TIME = re.compile(r"\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d(?:\.\d+)?([+-]\d\d:\d\d)?)?")


def without_rows(X: Any) -> Any:
    """Return X's columns without any rows, computing nothing."""
    if not isinstance(X, da.Array):
        if X.ndim != 2:
            raise not_a_table(X)
        return X._meta
    if X.ndim != 2 or np.isnan(X.shape[1]):
        raise ValueError(f"X must have two dimensions and a known width, got shape {X.shape}.")
    empty = np.empty((0, X.shape[1]), X.dtype)
    return sparse.csr_array(empty) if sparse.issparse(X._meta) else empty


def schema_of(X: Any) -> Schema:
    """Learn the schema from the dtypes or, where those do not tell all, from the rows."""
    tally = _tally(without_rows(X))
    return (
        Partitions(X).reduce(_tally) if EMPTY in tally.schema.kinds.values() else tally
    ).settled()


def decode(schema: Schema, part: Any) -> Matrix:
    return schema.decode(_with_times_restored(part))


def map_rows(function: Callable[[Matrix], Array], schema: Schema, X: Any, empty: Array) -> da.Array:
    """Apply `function` to each decoded partition, lazily. `empty` is its result for no rows."""
    job = dask.delayed(partial(_apply, function, schema), traverse=False)
    parts = delayed_partitions(X, optimize=True)
    results = [
        da.from_delayed(job(part), (size, *empty.shape[1:]), meta=empty)
        for part, size in zip(parts, known_sizes(X) or [np.nan] * len(parts), strict=True)
    ]
    return da.concatenate(results)


def _apply(function: Callable[[Matrix], Array], schema: Schema, part: Any) -> Array:
    return function(decode(schema, part))


def _tally(part: Any) -> SchemaTally:
    part = _with_times_restored(part)
    return SchemaTally.of(part, read_table(part, min_rows=0))


def _with_times_restored(part: Any) -> Any:
    """Dask turns every column of objects into text, dates too. Turn those back."""
    for label in part.select_dtypes("string") if hasattr(part, "select_dtypes") else ():
        import pandas as pd

        texts = part[label].dropna()
        if len(texts) and (match := WRITTEN_TIME.fullmatch(texts.iloc[0])):
            times = pd.to_datetime(
                part[label], errors="coerce", format="ISO8601", utc=bool(match[1])
            )
            if times.count() == len(texts):
                part = part.copy(deep=False)
                part[label] = times
    return part
