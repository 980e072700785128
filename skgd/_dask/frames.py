"""Learn the columns of a Dask collection, decode its partitions, and map over them lazily."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from scipy import sparse

from skgd._dask import objects
from skgd._dask.partitions import Partitions, delayed_partitions, known_sizes
from skgd._schema import EMPTY, Schema, SchemaTally, not_a_table, read_table
from skgd._types import Array, Matrix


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
    tally, _ = _tally(without_rows(X))
    if EMPTY not in tally.schema.kinds.values():
        return tally.settled()
    # Text may stand for objects. If some does, the columns are tallied again as those objects.
    tally, forms = Partitions(X).reduce(_tally)
    kinds = {j: form.kind for j, counts in enumerate(forms) if (form := objects.form_of(counts))}
    if not kinds:
        return tally.settled()
    return Partitions(X).reduce(partial(_tally, kinds=kinds))[0].settled()


def kind_of_targets(y: Any) -> str | None:
    """Return the kind of the objects that Dask has written as text in y, if it has."""
    form = objects.is_text(y) and objects.form_of(Partitions(y).reduce(objects.tally_forms))
    return form.kind if form else None


def decode(schema: Schema, part: Any) -> Matrix:
    return schema.decode(_restored(part, schema.kind))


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


def _tally(part: Any, kinds: dict[int, str] | None = None) -> tuple[SchemaTally, Array]:
    """Return what a partition says of the schema, and of the objects behind its text."""
    part = _restored(part, kinds.get) if kinds else part
    columns = [series for _, series in part.items()] if isinstance(part, pd.DataFrame) else []
    forms = np.array(list(map(objects.tally_forms, columns)))
    return SchemaTally.of(part, read_table(part, min_rows=0)), forms


def _restored(part: Any, kind_of: Callable[[int], str | None]) -> Any:
    """Return a partition whose text is read back as objects of each column's kind."""
    if not isinstance(part, pd.DataFrame):
        return part
    part = part.copy(deep=False)
    for column, dtype in enumerate(part.dtypes):
        if isinstance(dtype, pd.StringDtype):
            part.isetitem(column, objects.restored(part.iloc[:, column], kind_of(column)))
    return part
