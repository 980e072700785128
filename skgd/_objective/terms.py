"""The terms of one block of rows, and the products that a fit takes with them."""

from typing import NamedTuple

import numpy as np

from skgd._data.matrices import dot, stack
from skgd._types import Array, Matrix
from skgd.features.base import Expansion


class Terms(NamedTuple):
    """Each part of a map keeps its own matrix: joining them would cost as much as using them."""

    parts: list[Matrix]
    #: Per part, where its coefficients stand in a row of weights.
    spans: list[slice]
    #: The parts that have parameters, each with its span.
    learning: list[tuple[Expansion, slice]]

    def joined(self) -> Matrix:
        return stack(self.parts)

    def fixed(self) -> list[Matrix | None]:
        """Return the parts, with None for those that depend on parameters."""
        moving = [span for _, span in self.learning]
        return [
            None if s in moving else part for part, s in zip(self.parts, self.spans, strict=True)
        ]

    def combine(self, weights: Array) -> Array:
        """Return ``intercept + terms · coef``, with one row per output."""
        scores = weights[:, :1]
        for position, part in enumerate(self.parts):
            share = dot(weights[:, self.spans[position]], part, transposed=True)
            scores = np.add(share, scores, out=share)
        return scores

    def correlate(self, residuals: Array) -> Array:
        """The transpose of `combine`: return ``residuals · [1, terms]``."""
        sums = np.add.reduce(residuals, axis=1, keepdims=True)
        return np.concatenate([sums, *[dot(residuals, part) for part in self.parts]], axis=1)

    def turns(self, weights: Array) -> Array:
        """Return the derivative of one output's score by each of the map's parameters."""
        return stack([part.turns(weights[span]) for part, span in self.learning if part.turns])

    def link_sums(self, residuals: Array, order: int) -> Array:
        """Return Σ residual·derivative, per output and link."""
        return np.hstack([part.sums(residuals, order) for part, _ in self.learning if part.sums])
