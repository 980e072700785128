"""Turn X, y and sample_weight into rows, whether they are in memory or on Dask."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.utils.validation import validate_data

from skgd._data.rows import MemoryRows, Rows
from skgd._schema.schema import Schema, column_labels
from skgd._schema.table import read_table
from skgd._types import Array, Matrix
from skgd._validation.targets import labelled_rows


def is_lazy(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def column_names(estimator: Any) -> list[str]:
    return estimator._schema.names


def read_columns(estimator: Any, X: Any, reset: bool) -> Matrix:
    """Return X as a matrix (a Dask X as one without rows), and note or check its columns."""
    if is_lazy(X):
        from skgd._dask import frames

        lazy, X = X, frames.without_rows(X)
    else:
        lazy = None
    labels = column_labels(X)
    if labels is not None:  # a wrong set of columns is the better error, so it comes first
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    table = read_table(X, min_rows=int(lazy is None))
    if labels is None and reset:
        vars(estimator).pop("feature_names_in_", None)
        estimator.n_features_in_ = table.values.shape[1]
    elif labels is None and (
        table.values.shape[1] != estimator.n_features_in_ or estimator._schema.named
    ):
        validate_data(estimator, table.values, reset=reset, skip_check_array=True)
    if reset:
        schema = Schema.of(X, table)
        estimator._schema = schema if lazy is None else frames.complete(schema, lazy)
    estimator._schema.check_labels(labels)
    return estimator._schema.conform(table)


def read_rows(
    estimator: Any, X: Any, y: Any, w: Any, read_y: Callable[[Array], Array], reset: bool
) -> Rows:
    """Return the rows whose weight is not zero."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    values = read_columns(estimator, X, reset)
    if not any(map(is_lazy, (X, y, w))):
        return labelled_rows(read_y, values, y, w)
    from skgd._dask.partitions import Partitions, refuse_unpaired
    from skgd._dask.rows import DaskRows

    if not is_lazy(X):
        refuse_unpaired(X, y, w)
        return labelled_rows(read_y, values, *(v.compute() if is_lazy(v) else v for v in (y, w)))
    read = partial(_read_partition, estimator._schema, read_y)
    return DaskRows.of(Partitions(X, y, w), read, values)


def _read_partition(
    schema: Schema, read_y: Callable[[Array], Array], X: Any, y: Any, w: Any
) -> MemoryRows:
    from skgd._dask.frames import decode

    return labelled_rows(read_y, decode(schema, X), y, w)
