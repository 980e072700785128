"""Set rows aside for validation."""

import numpy as np

from skgd._data import MemoryRows, Rows


def hold_out(rows: Rows, fraction: float, seed: int) -> tuple[Rows, Rows]:
    """Return training and validation rows. Labels are stratified, and each keeps a training row."""
    assert isinstance(rows, MemoryRows)
    order = np.random.default_rng(seed).permutation(rows.n_rows)
    groups = (
        np.unique(rows.y, return_inverse=True)[1]
        if rows.y.ndim == 1
        else np.zeros(rows.n_rows, int)
    )
    order = order[np.argsort(groups[order], kind="stable")]
    sizes = np.bincount(groups)
    quotas = np.minimum(np.rint(fraction * sizes), sizes - 1)
    ranks = np.arange(rows.n_rows) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    held = ranks < np.repeat(quotas, sizes)
    if not held.any():
        raise ValueError(
            f"validation_fraction={fraction} sets none of the {rows.n_rows} sample(s) aside. Raise "
            "it, or pass X_val and y_val."
        )
    return rows.take(np.sort(order[~held])), rows.take(np.sort(order[held]))
