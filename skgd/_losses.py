"""Losses as functions of the scores, which have one row per output and one column per sample."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from skgd._types import Array

# Saturated rows keep this much curvature, so that a Newton step from anywhere is finite.
LEAST_CURVATURE = 1e-30
# This many factors of at most 2 cannot overflow.
SAFE_FACTORS = 512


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
        # With e = exp(−|s|), a row costs log(1 + e), plus |s| if it is on the wrong side.
        wrong = ((scores[0] > 0) != y).astype(np.float64)
        margin = np.abs(scores[0])
        odds = np.exp(-margin)
        total = odds + 1
        slope = np.maximum(odds, wrong, out=odds)
        slope /= total
        slope *= 1 - 2 * y
        if w is None:  # one logarithm serves a whole run of rows
            runs = np.multiply.reduceat(total, np.arange(0, len(y), SAFE_FACTORS))
            return np.log(runs).sum() + margin @ wrong, len(y) - wrong.sum(), slope[None]
        slope *= w
        return (np.log(total) + margin * wrong) @ w, (1 - wrong) @ w, slope[None]

    def curvature(self, scores: Array) -> Array:
        odds = np.exp(-np.abs(scores))
        return odds / (1 + odds) ** 2 + LEAST_CURVATURE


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
