"""Weighted means and scatter that add up over blocks without losing digits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skgd._caching import cached_property
from skgd._data.grams import gram
from skgd._data.matrices import dense, dot, is_dense, shifted, square_sums, stack
from skgd._types import Array, Matrix
from skgd.storage import Record

# A column this many deviations from zero is centred before use. Nearer, it costs two digits at
# most and saves a copy. A column that far out is nearly full, so centring keeps sparse data sparse.
FAR = 10.0
# Rows that are looked at to guess whether a block needs centring.
PROBE_ROWS = 16
# With fewer values than this, the guess would cost more than measuring twice.
SMALL_BLOCK = 20_000


@dataclass(eq=False)
class Moments(Record, tag="moments"):
    """Moments of some columns. The mean is ``anchor + offset``, kept apart for accuracy."""

    weight: float
    square_weight: float
    anchor: Array
    offset: Array
    #: Σ w·(x − mean)², as a matrix or as its diagonal.
    scatter: Array

    def __post_init__(self) -> None:
        self.mean, scatter = self.anchor + self.offset, self.scatter
        self.variance = (
            np.maximum(scatter.diagonal() if scatter.ndim == 2 else scatter, 0) / self.weight
        )

    @classmethod
    def of(
        cls, parts: Sequence[Matrix], w: Array | None, cross: bool = False, near: bool = False
    ) -> Moments:
        """Measure one block whose columns are those of `parts`, side by side.

        They may be expected to be `near` zero.
        """
        anchors = [np.zeros(part.shape[1]) if near else _guess_anchor(part) for part in parts]
        moments = cls._about(parts, anchors, w, cross)
        if np.count_nonzero(moments.offset**2 > 4 * FAR**2 * moments.variance):  # a poor guess
            ends = np.cumsum([part.shape[1] for part in parts[:-1]], dtype=int)
            moments = cls._about(parts, np.split(moments.far_mean, ends), w, cross)
        return moments

    @classmethod
    def _about(
        cls, parts: Sequence[Matrix], anchors: Sequence[Array], w: Array | None, cross: bool
    ) -> Moments:
        parts = list(map(shifted, parts, anchors))
        n_rows = np.float64(parts[0].shape[0])
        weights = np.ones(int(n_rows)) if w is None else w
        weight, square_weight = (n_rows, n_rows) if w is None else (w.sum(), w @ w)
        sums = np.concatenate([dot(weights, part) for part in parts])
        offset = sums / weight
        if cross:
            scatter = _cross_products(parts, w) - sums[:, None] * offset
        else:
            scatter = np.concatenate([square_sums(part, w) for part in parts]) - sums * offset
        return cls(weight, float(square_weight), np.concatenate(anchors), offset, scatter)

    def __add__(self, other: Moments) -> Moments:
        weight = self.weight + other.weight
        gap = (other.anchor - self.anchor) + (other.offset - self.offset)
        pull = gap * (other.weight / weight)
        between = gap * self.weight
        scatter = self.scatter + other.scatter
        scatter += between[:, None] * pull if scatter.ndim == 2 else between * pull
        square_weight = self.square_weight + other.square_weight
        offset = self.offset + pull
        mean = self.anchor + offset  # the new anchor, as the old one may be a row
        return Moments(weight, square_weight, mean, (self.anchor - mean) + offset, scatter)

    @property
    def far_mean(self) -> Array:
        """The mean of each column that needs centring, and zero for the others."""
        return np.where(self.mean**2 > FAR**2 * self.variance, self.mean, 0.0)

    @property
    def sizes(self) -> Array:
        """About each column's root mean square."""
        return np.maximum(np.abs(self.mean), np.sqrt(self.variance))

    @cached_property
    def deviations(self) -> Array:
        """Each column's standard deviation, and zero if it is constant but for rounding."""
        deviations = np.sqrt(self.variance)
        return np.where(deviations <= 2e-16 * np.abs(self.mean), 0.0, deviations)

    def take(self, positions: Array, beside: Moments) -> Moments:
        """Pick from these columns and, after them, others of the same rows."""
        pairs = zip(
            (self.anchor, self.offset, self.scatter),
            (beside.anchor, beside.offset, beside.scatter),
            strict=True,
        )
        return Moments(self.weight, self.square_weight, *(np.append(*p)[positions] for p in pairs))

    def diagonal(self) -> Moments:
        """Drop the cross products."""
        if self.scatter.ndim == 1:
            return self
        scatter = self.scatter.diagonal().copy()
        return Moments(self.weight, self.square_weight, self.anchor, self.offset, scatter)


class Range(NamedTuple):
    """The least and the greatest value of each column."""

    low: Array
    high: Array

    @classmethod
    def of(cls, X: Matrix) -> Range:
        """Missing values are left out."""
        if not is_dense(X):
            return cls(dense(X.nanmin(axis=0)).ravel(), dense(X.nanmax(axis=0)).ravel())
        X = np.asfortranarray(X)  # reducing short rows is slow
        return cls(np.fmin.reduce(X, axis=0), np.fmax.reduce(X, axis=0))

    def __add__(self, other: Range) -> Range:  # type: ignore[override]
        return Range(np.fmin(self.low, other.low), np.fmax(self.high, other.high))


def _guess_anchor(part: Matrix) -> Array:
    if not is_dense(part) or part.size < SMALL_BLOCK:
        return np.zeros(part.shape[1])
    probe = part[:: len(part) // PROBE_ROWS + 1]
    middle = probe[0] + (probe - probe[0]).mean(axis=0)  # exact for a constant, and else no row
    return np.where(np.abs(middle) > FAR * np.abs(probe - middle).max(axis=0), middle, 0.0)


def _cross_products(parts: Sequence[Matrix], w: Array | None) -> Array:
    """Return the Gram matrix of the parts, without copying the others to join the last."""
    if w is not None:
        return gram(stack(parts, np.sqrt(w)))
    left, right = stack(parts[:-1]), dense(parts[-1])
    split = left.shape[1]
    products = np.empty((split + right.shape[1],) * 2)
    products[:split, :split] = gram(left)
    products[split:, :split] = dot(right.T, left)
    products[:split, split:] = products[split:, :split].T
    products[split:, split:] = gram(right)
    return products
