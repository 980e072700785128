"""What the losses share that measure errors in units of a robust scale."""

from copy import copy
from typing import Any, Self

import numpy as np

from skgd._data import Distribution
from skgd._types import Array
from skgd.losses.base import Loss, NullModel, TargetStats, weighted_sum

# The median of the absolute value of a standard normal variable.
NORMAL_MEDIAN = 0.6744897501960817
# Where most errors are zero, the scale is this share of what nine in ten stay below.
LEAST_SHARE = 0.01
# No scale is less than this share of the first, so that an exact fit comes to an end.
LEAST_SCALE = 1e-7
# For the size of the loss, targets count as no further out than so many scales.
NEAR = 10


class RobustLoss(Loss):
    """A function of the error, ``score − y``, and of `scale_`, which is set before step 0."""

    floor = 0.0
    shift_invariant = needs_scale = has_expectation = True
    #: The quantile of y that the best constant is near.
    quantile = 0.5
    #: One number, or one per output.
    scale_: Any = 1.0
    _first_scale: Any = None
    #: Per output, the mean curvature of the rows, and the scale that it is measured at.
    _mean_curvature: Any = None
    _window: Any = None

    def of_errors(self, errors: Array, scale: Any) -> tuple[Array, Array]:
        """Return the value and the gradient."""
        raise NotImplementedError

    def curvature_of_errors(self, errors: Array, scale: Any) -> Array:
        raise NotImplementedError

    def window(self, count: float) -> float:
        """Return the share of the scale at which to measure the mean curvature of so many rows."""
        return 1.0

    def value(self, y: Array, score: Array) -> Array:
        return self.of_errors(score - y, self.scale_)[0]

    def gradient(self, y: Array, score: Array) -> Array:
        return self.of_errors(score - y, self.scale_)[1]

    def curvature(self, y: Array, score: Array) -> Array:
        return self.curvature_of_errors(score - y, self.scale_)

    def evaluate(self, y: Array, scores: Array, w: Array | None) -> tuple[float, float, Array]:
        values, gradient = self.of_errors(scores - y.T, self._scales)
        return weighted_sum(values.sum(axis=0), w), 0.0, gradient if w is None else gradient * w

    def curvatures(self, y: Array, scores: Array) -> Array:
        if self._expected:
            return self._mean_curvature[:, None] * np.ones(scores.shape)
        return self.curvature_of_errors(scores - y.T, self._scales)

    def with_scale(self, y: Array, scores: Array | None, w: Array | None) -> Self:
        errors = (self._constants(y, w)[:, None] if scores is None else scores) - y.T
        scales, twin = np.array([self._scale_of(row, w) for row in errors]), copy(self)
        if scores is None:
            sizes = np.abs(y).max(axis=0)
            scales = twin._first_scale = np.where(scales > 0, scales, np.where(sizes > 0, sizes, 1))
        twin = twin._rescaled(scales)
        twin._window = twin._scales * self.window(len(y))
        return twin._measured(errors, w)

    def _measured(self, errors: Array, w: Array | None) -> Self:
        self._mean_curvature = np.average(self.curvature_of_errors(errors, self._window), 1, w)
        return self

    def null_model(self, targets: TargetStats, fit_intercept: bool) -> NullModel:
        y, w = targets.sample()
        best = self._constants(y, w)
        near = y.clip(best - NEAR * self._first_scale, best + NEAR * self._first_scale)
        value = self.evaluate(near, best[:, None].repeat(len(y), axis=1), w)[0]
        baseline = value / (len(y) if w is None else w.sum())
        return NullModel(best, self._first_scale, baseline or float(self._first_scale.sum()))

    @property
    def _scales(self) -> Array:
        return np.reshape(self.scale_, (-1, 1))

    def _rescaled(self, scales: Array) -> Self:
        twin, scales = copy(self), np.maximum(scales, LEAST_SCALE * self._first_scale)
        twin.scale_ = scales if len(scales) > 1 else float(scales[0])
        return twin

    def _constants(self, y: Array, w: Array | None) -> Array:
        return np.array([Distribution.of(column, w).quantiles(self.quantile) for column in y.T])

    def _scale_of(self, errors: Array, w: Array | None) -> float:
        """Return the median absolute error, as the deviation of normal errors."""
        sizes = Distribution.of(np.abs(errors), w)
        below, above, high = sizes.quantiles([0.5, 0.5 + 2e-9, 0.9])
        scale = max((below + above) / 2 / NORMAL_MEDIAN, LEAST_SHARE * high)
        return scale or float(sizes.values @ sizes.shares)
