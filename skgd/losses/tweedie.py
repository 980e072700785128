"""Counts, amounts and claims: targets whose noise grows with their mean."""

from numbers import Real
from typing import Any

import numpy as np

from skgd._types import Array
from skgd.losses.base import Loss, NullModel, TargetStats, weighted_sum

# The exponential of a score beyond this overflows.
LARGEST_SCORE = 700.0
# Outside the powers 1 to 2 the loss is not convex. Steps keep this share of the expected curvature.
LEAST_SHARE = 0.2
# An error of the score up to this size, a factor of 7, widens an interval exponentially.
EXPONENTIAL_ERROR = 2.0


class Tweedie(Loss):
    """The deviance of a target whose variance grows as ``mean**power``, with a log link.

    ``predict`` is the exponential of the score, so terms multiply, and it is never negative.

    Parameters
    ----------
    power : float, default=1.5
        1 is ``loss="poisson"``, for counts, and 2 is ``loss="gamma"``, for positive amounts. Powers
        in between are for amounts that are often zero. There are none between 0 and 1.
    """

    floor = 0.0
    restricts_targets = has_expectation = True

    def __init__(self, power: float = 1.5) -> None:
        self.power = power

    def value(self, y: Array, score: Array) -> Array:
        return self._value_and_gradient(y, score)[0]

    def gradient(self, y: Array, score: Array) -> Array:
        return self._value_and_gradient(y, score)[1]

    def evaluate(self, y: Array, scores: Array, w: Array | None) -> tuple[float, float, Array]:
        values, gradient = self._value_and_gradient(y.T, scores)
        return (
            sum(weighted_sum(row, w) for row in values),
            0.0,
            gradient if w is None else gradient * w,
        )

    def _value_and_gradient(self, y: Array, score: Array) -> tuple[Array, Array]:
        """Scores are measured from log y, unless y is 0, so that large targets lose no digits."""
        a, b = 2 - self.power, 1 - self.power
        positive = np.sign(y) if a > 0 else 1.0  # else no y is 0
        base = y + (1 - positive) if a > 0 else y
        excess, size = score - np.log(base), 2 * base if a == 1 else 2 * base**a if a else 2.0
        rising, falling = _exp(excess, a), _exp(excess, b) * positive if b else positive
        # Each of the two is integrated from 0 or, where y is 0, from minus infinity.
        gains = _over(rising - positive, a) if a else excess
        losses = _over(falling - positive, b) if b else excess * positive
        return size * (gains - losses), size * (rising - falling)

    def curvature(self, y: Array, score: Array) -> Array:
        p, expected = self.power, 2 * _exp(score, 2 - self.power) * np.ones(len(score))
        if self._expected or p == 1:
            return expected
        observed = (2 - p) * expected + 2 * (p - 1) * y * _exp(score, 1 - p)
        return observed if 1 <= p <= 2 else np.maximum(observed, LEAST_SHARE * expected)

    def inverse_link(self, score: Array) -> Array:
        return np.exp(np.minimum(score, LARGEST_SCORE))

    def bound(self, score: Array, error: Array) -> Array:
        """A large error raises the mean by its square, and not exponentially.

        Where all counts are zero, the score is far down and its error is huge. The mean times the
        error's square stays finite even then, at about one count in all those rows.
        """
        excess = np.maximum(error - EXPONENTIAL_ERROR, 0)
        taylor = 1 + excess + excess**2 / 2
        return self.inverse_link(score + np.minimum(error, EXPONENTIAL_ERROR)) * taylor

    def noise_scale(self, score: Array) -> Array:
        return self.inverse_link(score * (self.power / 2))

    def check_settings(self) -> None:
        if not (isinstance(self.power, Real) and (self.power == 0 or 1 <= self.power < np.inf)):
            raise ValueError(f"power must be 0, or a number from 1, got {self.power!r}.")

    def check_targets(self, low: Array, high: Array, complete: bool) -> None:
        name = {1.0: "The Poisson loss", 2.0: "The Gamma loss"}.get(self.power, repr(self))
        if low.min() < 0 or (low.min() == 0 and self.power >= 2):
            needed = "positive" if self.power >= 2 else "not negative"
            raise ValueError(f"{name} needs a y that is {needed}, but y contains {low.min():g}.")
        if complete and high.min() == 0:
            raise ValueError(f"{name} has no best fit to a y that is 0 in every row.")

    def null_model(self, targets: TargetStats, fit_intercept: bool) -> NullModel:
        mean = np.where(targets.mean > 0, targets.mean, 1)
        unit = np.where(targets.variance > 0, np.sqrt(targets.variance) / mean, 1)
        return NullModel(np.log(mean), unit, float(np.sum(unit**2 * mean ** (2 - self.power))))


def _exp(x: Array, rate: float) -> Any:
    return np.exp(x if rate == 1 else rate * x) if rate else 1.0


def _over(x: Any, rate: float) -> Array:
    return x if rate == 1 else x * (1 / rate)
