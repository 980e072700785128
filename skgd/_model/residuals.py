"""The distribution of the residuals, as a few quantiles."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from skgd._types import Array
from skgd.storage import Record

# The quantiles are kept at these values of a standard normal variable, so the tails have many.
PROBITS = np.linspace(-4, 4, 81)
LEVELS = ndtr(PROBITS)
SHARES = np.diff(ndtr(np.r_[-np.inf, (PROBITS[1:] + PROBITS[:-1]) / 2, np.inf]))


@dataclass(frozen=True, eq=False)
class Residuals(Record, tag="residuals"):
    """Targets minus predictions, each over the loss's `noise_scale`."""

    #: A row per output, at `LEVELS`.
    quantiles: Array
    count: float

    @classmethod
    def of(cls, residuals: Array, w: Array | None, count: float) -> Residuals:
        """Sum up residuals, with a row per output, that stand for `count` rows."""
        if w is None:
            ranks, ordered = np.arange(0.5, residuals.shape[1]), np.sort(residuals)
            return cls(
                np.array([np.interp(LEVELS * len(row), ranks, row) for row in ordered]), count
            )
        pairs = (
            (row[order], w[order])
            for row, order in zip(residuals, residuals.argsort(), strict=True)
        )
        return cls(
            np.array([np.interp(LEVELS, (v.cumsum() - v / 2) / v.sum(), r) for r, v in pairs]),
            count,
        )

    def __add__(self, other: Residuals) -> Residuals:
        w = np.append(SHARES * self.count, SHARES * other.count)
        return Residuals.of(
            np.hstack([self.quantiles, other.quantiles]), w, self.count + other.count
        )

    def at(self, level: float) -> Array:
        """Return per output the value that a new residual stays below with the chance `level`.

        A new one falls below the i-th of n with the chance i/(n + 1). Beyond the last, the
        distribution goes on as a normal one.
        """
        n, last = self.count, min(self.count / (self.count + 1), LEVELS[-1])
        known = float(np.clip(level, 1 - last, last))
        probit = ndtri(np.clip((known * (n + 1) - 0.5) / n, LEVELS[0], LEVELS[-1]))
        deviations = np.sqrt((self.quantiles - (self.quantiles @ SHARES)[:, None]) ** 2 @ SHARES)
        inside = np.array([np.interp(probit, PROBITS, row) for row in self.quantiles])
        return inside + deviations * (ndtri(level) - ndtri(known))
