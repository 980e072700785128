"""Losses as functions of the scores, which have one row per output and one column per sample."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from skgd._types import Array

# Saturated rows keep this much curvature, so that a Newton step from anywhere is finite.
LEAST_CURVATURE = 1e-30
# From these log odds against a label on, the log loss is a straight line to the last digit.
LINEAR_FROM = 40.0
# So many factors of at most exp(LINEAR_FROM) cannot overflow.
SAFE_FACTORS = 16


class Loss(Protocol):
    """What the objective needs to know about a loss."""

    classifies: ClassVar[bool]
    #: Whether the second derivative is ``diag(h) − h·hᵀ`` instead of ``diag(h)``.
    coupled: ClassVar[bool]

    @property
    def n_outputs(self) -> int:
        """The number of scores per sample."""

    def evaluate(self, scores: Array, y: Array, w: Array | None) -> tuple[float, float, Array]:
        """Return the weighted sums of the loss and of the hits, and the weighted derivative."""

    def curvature(self, scores: Array) -> Array:
        """Return ``h``, shaped like the scores."""


def _total(values: Array, w: Array | None) -> float:
    return float(values.sum() if w is None else values @ w)


def _log_sum(values: Array) -> float:
    """Logarithms are slow, so in a long array one serves the product of several values."""
    if len(values) > 100 * SAFE_FACTORS:
        rest = len(values) % SAFE_FACTORS
        values = np.append(values[:rest], values[rest:].reshape(SAFE_FACTORS, -1).prod(axis=0))
    return np.add.reduce(np.log(values))


@dataclass(frozen=True)
class SquaredError:
    """Squared error, summed over targets. Scores are measured from `origin`, to keep digits."""

    origin: Array
    classifies: ClassVar[bool] = False
    coupled: ClassVar[bool] = False

    @property
    def n_outputs(self) -> int:
        return len(self.origin)

    def evaluate(self, scores: Array, y: Array, w: Array | None) -> tuple[float, float, Array]:
        errors = scores - (y - self.origin).T
        weighted = errors if w is None else errors * w
        return float(np.vdot(errors, weighted)), 0.0, 2 * weighted

    def curvature(self, scores: Array) -> Array:
        return np.full(scores.shape, 2.0)


@dataclass(frozen=True)
class Logistic:
    """Log loss for the labels 0 and 1."""

    n_outputs: ClassVar[int] = 1
    classifies: ClassVar[bool] = True
    coupled: ClassVar[bool] = False

    def evaluate(self, scores: Array, y: Array, w: Array | None) -> tuple[float, float, Array]:
        hits = (scores[0] > 0.0).view(np.int8) == y
        sign = (1 - (y + y)).astype(np.float64)
        against = scores[0] * sign  # the log odds against the row's own label
        excess = 0.0
        if not np.maximum.reduce(against) < LINEAR_FROM:
            excess = _total(np.maximum(against - LINEAR_FROM, 0), w)
            against = np.minimum(against, LINEAR_FROM)
        slope = np.exp(against, out=against)
        total = slope + 1.0
        slope /= total
        slope *= sign
        if w is None:
            return _log_sum(total) + excess, int(np.count_nonzero(hits)), slope[None]
        slope *= w
        return np.log(total) @ w + excess, hits @ w, slope[None]

    def curvature(self, scores: Array) -> Array:
        odds = np.exp(np.copysign(scores, -1.0))
        odds /= np.square(odds + 1.0)
        odds += LEAST_CURVATURE
        return odds


@dataclass(frozen=True)
class Softmax:
    """Log loss for the labels 0 to ``n_outputs − 1``."""

    n_outputs: int
    classifies: ClassVar[bool] = True
    coupled: ClassVar[bool] = True

    def evaluate(self, scores: Array, y: Array, w: Array | None) -> tuple[float, float, Array]:
        own = y, np.arange(len(y))
        gaps = scores - scores.max(axis=0)
        slope = np.exp(gaps)
        total = slope.sum(axis=0)
        slope /= total
        slope[own] -= 1
        own_gap = gaps[own]
        hits = own_gap == 0
        if np.count_nonzero(gaps) < gaps.size - len(y):  # a tie goes to the first class
            hits = gaps.argmax(axis=0) == y
        value = _total(np.log(total) - own_gap, w)
        return value, _total(hits, w), slope if w is None else slope * w

    def curvature(self, scores: Array) -> Array:
        return probabilities(scores) + LEAST_CURVATURE


def probabilities(scores: Array) -> Array:
    """Return one row of probabilities per class. A single row of scores means two classes."""
    if len(scores) == 1:
        odds = np.exp(np.clip(-scores[0], -708, 708))  # the range in which exp stays normal
        second = 1 / (1 + odds)
        return np.stack([odds * second, second], axis=1).T
    odds = np.exp(scores - scores.max(axis=0))
    odds /= odds.sum(axis=0)
    return odds


def log_probabilities(scores: Array) -> Array:
    """Return the logarithm of `probabilities`, without underflow."""
    if len(scores) == 1:
        rest = np.log1p(np.exp(-np.abs(scores)))
        return np.minimum(np.concatenate([-scores, scores]), 0) - rest
    gaps = scores - scores.max(axis=0)
    return gaps - np.log(np.exp(gaps).sum(axis=0))
