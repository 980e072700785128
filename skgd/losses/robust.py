"""What the losses share that measure errors in units of a robust scale."""

from copy import copy
from typing import Any, Self

import numpy as np

from skgd._data import Distribution
from skgd._types import Array
from skgd.losses.base import Loss, NullModel, TargetStats, weighted_sum

# The median of the absolute value of a standard normal variable.
NORMAL_MEDIAN = 0.6744897501960817
# Where most errors are zero, the scale is this share of the 90th percentile of their sizes, or of
# the first scale if that is less.
LEAST_SHARE = 0.01
# No scale is less than this share of the first, so that an exact fit comes to an end.
LEAST_SCALE = 1e-7
# For the size of the loss, targets count as no further out than so many scales.
NEAR = 10
# Beyond so many first scales a target is cut off. That changes no gradient, as the loss is straight
# there, but a fill value such as 1e37 would leave no digits of the loss for the other rows.
FARTHEST = 1e8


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
    #: Per output, the size at which targets are cut off.
    _largest_target: Any = np.inf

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
        targets = y.T.clip(-self._largest_target, self._largest_target)
        values, gradient = self.of_errors(scores - targets, self._scales)
        return weighted_sum(values.sum(axis=0), w), 0.0, gradient if w is None else gradient * w

    def curvatures(self, y: Array, scores: Array) -> Array:
        if self._expected:
            return self._mean_curvature[:, None] * np.ones(scores.shape)
        return self.curvature_of_errors(scores - y.T, self._scales)

    def with_scale(self, y: Array, scores: Array | None, w: Array | None) -> Self:
        twin = copy(self)
        if scores is None:
            scores = self.best_constants(y, w)[:, None]
            scales = np.array([_spread(column, w) for column in y.T])
            twin._first_scale = scales
        else:
            per_output = zip(scores - y.T, self._first_scale, strict=True)
            scales = np.array([self._scale_of(errors, first, w) for errors, first in per_output])
            # A stream's first rows may have been much closer together than the rest.
            twin._first_scale = np.maximum(self._first_scale, scales)
        twin = twin._rescaled(scales)
        twin._window = twin._scales * self.window(len(y))
        largest_scores = np.abs(scores).max(axis=1)
        twin._largest_target = (largest_scores + FARTHEST * twin._first_scale)[:, None]
        errors = scores - y.T
        twin.bulk_value = twin._bulk_value(errors, w)
        return twin._measured(errors, w)

    def _bulk_value(self, errors: Array, w: Array | None) -> float:
        near = errors.clip(-NEAR * self._scales, NEAR * self._scales)
        values = self.of_errors(near, self._scales)[0]
        return float(np.average(values, 1, w).sum()) or np.inf  # an exact fit sets no limit

    def _measured(self, errors: Array, w: Array | None) -> Self:
        self._mean_curvature = np.average(self.curvature_of_errors(errors, self._window), 1, w)
        return self

    def null_model(self, targets: TargetStats, fit_intercept: bool) -> NullModel:
        y, w = targets.sample()
        best = self.best_constants(y, w)
        near = y.clip(best - NEAR * self._first_scale, best + NEAR * self._first_scale)
        value = self.evaluate(near, best[:, None].repeat(len(y), axis=1), w)[0]
        baseline = value / (len(y) if w is None else w.sum())
        return NullModel(best, self._first_scale, baseline or float(self._first_scale.sum()))

    @property
    def mean_curvature(self) -> float:
        return float(self._mean_curvature.mean())

    @property
    def _scales(self) -> Array:
        return np.reshape(self.scale_, (-1, 1))

    def _rescaled(self, scales: Array) -> Self:
        twin, scales = copy(self), np.maximum(scales, LEAST_SCALE * self._first_scale)
        twin.scale_ = scales if len(scales) > 1 else float(scales[0])
        return twin

    def best_constants(self, y: Array, w: Array | None) -> Array:
        """Return per output the score that fits best if X is ignored."""
        return np.array([Distribution.of(column, w).quantiles(self.quantile) for column in y.T])

    def _scale_of(self, errors: Array, first_scale: float, w: Array | None) -> float:
        """Return the median absolute error, as the deviation of normal errors."""
        sizes = Distribution.of(np.abs(errors), w)
        least = LEAST_SHARE * min(float(sizes.quantiles(0.9)), first_scale)
        return max(sizes.median / NORMAL_MEDIAN, least)


def _spread(y: Array, w: Array | None) -> float:
    """Return a robust deviation of the targets, also if most of them, or all, are equal."""
    middle = Distribution.of(y, w).median
    gaps = Distribution.of(np.abs(y - middle), w)
    if not gaps.values.any():
        return abs(middle) or 1.0
    return (gaps.median or gaps.where(gaps.values > 0).median) / NORMAL_MEDIAN
