"""Turn X, y and sample_weight into rows, whether they are in memory or on Dask."""

from collections.abc import Callable
from functools import partial
from typing import Any

from skgd._data import MemoryRows, Rows
from skgd._estimators.targets import labelled_rows
from skgd._schema import Schema, SchemaTally, is_lazy, read_table
from skgd._types import Array, Matrix


def read_columns(X: Any, schema: Schema | None, owner: str) -> tuple[Schema, Matrix]:
    """Return the schema, learned unless given, and X as a matrix; on Dask, without rows."""
    if not is_lazy(X):
        if schema:
            return schema, schema.read(X, owner)
        table = read_table(X)
        schema = SchemaTally.of(X, table).settled()
        return schema, schema.conform(table)
    from skgd._dask import frames

    empty = frames.without_rows(X)
    schema = schema or frames.schema_of(X)
    return schema, schema.read(empty, owner, min_rows=0)


def read_rows(
    X: Any, y: Any, w: Any, read_y: Callable[[Array], Array], schema: Schema | None, owner: str
) -> tuple[Schema, Rows]:
    """Return the schema, and the rows whose weight is not zero."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    schema, values = read_columns(X, schema, owner)
    if not any(map(is_lazy, (X, y, w))):
        return schema, labelled_rows(read_y, values, y, w)
    from skgd._dask.frames import kind_of_targets
    from skgd._dask.objects import restored_targets
    from skgd._dask.partitions import Partitions, refuse_unpaired
    from skgd._dask.rows import DaskRows

    y_kind = kind_of_targets(y) if is_lazy(y) else None
    if is_lazy(X):
        read = partial(_read_part, schema, read_y, y_kind)
        return schema, DaskRows.of(Partitions(X, y, w), read, values)
    refuse_unpaired(X, y, w)
    y, w = (data.compute() if is_lazy(data) else data for data in (y, w))
    return schema, labelled_rows(read_y, values, restored_targets(y, y_kind), w)


def _read_part(
    schema: Schema, read_y: Callable[[Array], Array], y_kind: str | None, X: Any, y: Any, w: Any
) -> MemoryRows:
    from skgd._dask.frames import decode
    from skgd._dask.objects import restored_targets

    return labelled_rows(read_y, decode(schema, X), restored_targets(y, y_kind), w)
