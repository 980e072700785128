"""Least squares."""

import numpy as np

from skgd._types import Array
from skgd.losses.base import Loss, NullModel, TargetStats


class SquaredError(Loss):
    """``(score − y)²``, with no factor ½. This is ``loss="squared_error"``."""

    floor = 0.0
    quadratic = shift_invariant = True

    def value(self, y: Array, score: Array) -> Array:
        return (score - y) ** 2

    def gradient(self, y: Array, score: Array) -> Array:
        return 2 * (score - y)

    def curvature(self, y: Array, score: Array) -> Array:
        return np.full(score.shape, 2.0)

    def evaluate(self, y: Array, scores: Array, w: Array | None) -> tuple[float, float, Array]:
        """Value and gradient share the errors, which halves the time of a pass."""
        errors = scores - y.T
        weighted = errors if w is None else errors * w
        return float(np.vdot(errors, weighted)), 0.0, weighted + weighted

    def null_model(self, targets: TargetStats, fit_intercept: bool) -> NullModel:
        mean, variance = targets.mean, targets.variance
        sizes = np.where(variance > 0, np.sqrt(variance), np.abs(mean))
        # With an intercept, all that is left of the mean is its rounding error.
        squares = variance + mean**2 * (1e-30 if fit_intercept else 1)
        return NullModel(mean, np.where(sizes > 0, sizes, 1), float(squares.sum()) or 1.0)
