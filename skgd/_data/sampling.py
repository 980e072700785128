"""A sample that depends on neither the order of the rows nor the units of the columns."""

import numpy as np

from skgd._data.blocks import Block
from skgd._data.matrices import is_dense
from skgd._data.moments import Range
from skgd._data.rows import MemoryRows, spread_out
from skgd._types import Array


def representative(rows: MemoryRows, size: int, extent: Range) -> MemoryRows:
    """Return `size` rows, evenly spaced along an arbitrary direction through the columns.

    Classes get equal shares as far as they have rows: a case-control sample, which changes the best
    intercepts of a logistic model and nothing else.
    """
    if rows.n_rows <= size:
        return rows
    spans = np.nan_to_num(extent.high - extent.low)
    factors = np.random.default_rng(0).uniform(1, 2, len(spans)) / np.where(
        spans > 0, spans, np.inf
    )

    def project(block: Block) -> Array:
        if not is_dense(block.X):
            return np.nan_to_num(block.X @ factors, nan=-1)
        return np.nan_to_num((block.X - extent.low) * factors, copy=False, nan=-1.37).sum(axis=1)

    keys = rows.map(project, 2 * len(spans) * (not rows.sparse))
    if rows.y.ndim == 2:  # rows with equal columns are told apart by their targets
        low, span = rows.y.min(axis=0), np.ptp(rows.y, axis=0)
        keys += (rows.y - low) @ (1e-3 / np.where(span > 0, span, np.inf))
        strata = [np.arange(rows.n_rows)]
    else:
        strata = sorted(
            (np.flatnonzero(rows.y == k) for k in np.flatnonzero(np.bincount(rows.y))), key=len
        )
    if rows.w is not None:
        keys += rows.w * (1e-6 / rows.w.max())
    chosen = []
    for done, members in enumerate(strata):
        quota = min(len(members), max(size // (len(strata) - done), 1))
        chosen.append(members[np.argsort(keys[members])[spread_out(quota, len(members))]])
        size -= quota
    return MemoryRows.joined([rows.take(np.concatenate(chosen)).whole()])
