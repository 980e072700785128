"""The classifier's losses. Labels are positions in ``classes_``."""

import math

import numpy as np

from skgd._types import Array
from skgd.losses.base import LEAST_CURVATURE, Loss, NullModel, TargetStats, weighted_sum

# From these log odds against a label on, the log loss is a straight line to the last digit.
LINEAR_FROM = 40.0
# A first Newton step is lengthened as if the terms explained at most this share (McFadden's R²).
MOST_EXPLAINED = 0.6
# Up to this size, either way, an exponential is a normal float. So no probability is 0.
LARGEST_EXPONENT = 708


class Softmax(Loss):
    """``log Σ exp(score) − score of the label``, with one score per class."""

    floor = 0.0
    coupled = True
    dispersion = 1.0

    def inverse_link(self, score: Array) -> Array:
        """Return one row of probabilities per class."""
        odds = np.exp(np.maximum(score - score.max(axis=0), -LARGEST_EXPONENT))
        odds /= odds.sum(axis=0)
        return odds

    def log_probabilities(self, scores: Array) -> Array:
        gaps = scores - scores.max(axis=0)
        return gaps - np.log(np.exp(gaps).sum(axis=0))

    def labels(self, scores: Array) -> Array:
        return scores.argmax(axis=0)

    def evaluate(self, y: Array, scores: Array, w: Array | None) -> tuple[float, float, Array]:
        own = y, np.arange(len(y))
        gaps = scores - scores.max(axis=0)
        gradient = np.exp(gaps)
        total = gradient.sum(axis=0)
        gradient /= total
        gradient[own] -= 1
        own_gap = gaps[own]
        right = own_gap == 0
        if np.count_nonzero(gaps) < gaps.size - len(y):  # a tie goes to the first class
            right = self.labels(gaps) == y
        value = weighted_sum(np.log(total) - own_gap, w)
        return value, weighted_sum(right, w), gradient if w is None else gradient * w

    def curvatures(self, y: Array, scores: Array) -> Array:
        return self.inverse_link(scores) + LEAST_CURVATURE

    def first_rate(self, promise: float, value: float) -> float:
        # The log loss flattens on the way, so a step from afar falls short. From the null model,
        # with normal columns, it covers 1 − R² of the way, and R² is about the promise.
        return 1 / (1 - min(promise * math.log(2) / value, MOST_EXPLAINED))

    def null_model(self, targets: TargetStats, fit_intercept: bool) -> NullModel:
        shares = targets.class_totals / targets.class_totals.sum()
        logs = np.log(shares) if shares.all() else np.zeros(len(shares))
        scores = logs - logs.mean() if self.coupled else np.diff(logs)
        return NullModel(
            scores, np.ones(len(scores)), math.log(len(shares)), -shares @ logs, shares.max()
        )


class Logistic(Softmax):
    """The same for two classes, with one score: the log odds of the second."""

    coupled = False

    def inverse_link(self, score: Array) -> Array:
        odds = np.exp(np.clip(-score[0], -LARGEST_EXPONENT, LARGEST_EXPONENT))
        second = 1 / (1 + odds)
        return np.stack([odds * second, second], axis=1).T

    def log_probabilities(self, scores: Array) -> Array:
        return np.minimum(np.concatenate([-scores, scores]), 0) - np.log1p(np.exp(-np.abs(scores)))

    def labels(self, scores: Array) -> Array:
        return (scores[0] > 0).view(np.int8)

    def evaluate(self, y: Array, scores: Array, w: Array | None) -> tuple[float, float, Array]:
        right = self.labels(scores) == y
        sign = (1 - (y + y)).astype(np.float64)
        against = scores[0] * sign  # the log odds against the row's own label
        excess = 0.0
        if not np.maximum.reduce(against) < LINEAR_FROM:
            excess = weighted_sum(np.maximum(against - LINEAR_FROM, 0), w)
            against = np.minimum(against, LINEAR_FROM)
        gradient = np.exp(against, out=against)
        total = gradient + 1.0
        gradient /= total
        gradient *= sign if w is None else sign * w
        value = weighted_sum(np.log(total, out=total), w) + excess
        return value, int(np.count_nonzero(right)) if w is None else right @ w, gradient[None]

    def curvatures(self, y: Array, scores: Array) -> Array:
        odds = np.exp(np.copysign(scores, -1.0))
        odds /= np.square(odds + 1.0)
        odds += LEAST_CURVATURE
        return odds


def log_loss(n_classes: int) -> Softmax:
    return Logistic() if n_classes == 2 else Softmax()
