"""How much each column moves the scores, in units of the target's deviation or of log odds."""

import numpy as np

from skgd._data import dense
from skgd._model import column_shares
from skgd._objective import Objective
from skgd._types import Array

# Probing a map that is user code evaluates about this many values in all, on at most so many rows.
PROBE_VALUES, PROBE_ROWS = 2**24, 2000


def importances(objective: Objective, theta: Array, n_columns: int) -> Array:
    """Return, per column, the norm of the standardised coefficients of the terms that read it."""
    design = objective.design
    if (reads := design.basis.reads()) is None:
        return _by_probing(objective, theta, n_columns)
    if any(group.own and not group.standardised for group in design.basis.groups):
        return _by_shares(objective, theta, n_columns)
    standardised = design.split(theta)[0][:, 1:] * objective.scales / objective.null.unit[:, None]
    terms, columns = reads
    return np.sqrt(np.bincount(columns, (standardised**2).sum(axis=0)[terms], n_columns))


def _by_shares(objective: Objective, theta: Array, n_columns: int) -> Array:
    """Return the deviation of each column's share. The terms of a curve are far from orthogonal."""
    size = PROBE_VALUES // 4 // n_columns // objective.design.shape[0]
    block = objective.rows.sample(min(max(size, 32), 2 * PROBE_ROWS)).whole()
    shares = (
        column_shares(objective.design, theta, block.X, n_columns)
        / objective.null.unit[:, None, None]
    )
    shares -= np.average(shares, 2, block.w, keepdims=True)
    return np.sqrt(np.average(shares**2, 2, block.w).sum(axis=0))


def _by_probing(objective: Objective, theta: Array, n_columns: int) -> Array:
    """Return the deviation of what the scores lose when a column is held at its median."""
    design = objective.design
    size = PROBE_VALUES // (n_columns * max(n_columns, objective.width))
    block = objective.rows.sample(min(max(size, 32), PROBE_ROWS)).whole()
    X, w = np.array(dense(block.X)), block.w
    scores = design.scores(X, theta)
    medians = np.quantile(X, 0.5, axis=0, weights=w, method="inverted_cdf")
    variances = np.zeros(n_columns)
    for column, median in enumerate(medians):
        values = X[:, column].copy()
        X[:, column] = median
        lost = np.nan_to_num(scores - design.scores(X, theta)).T / objective.null.unit
        X[:, column] = values
        variances[column] = np.average((lost - np.average(lost, 0, w)) ** 2, 0, w).sum()
    return np.sqrt(variances)
