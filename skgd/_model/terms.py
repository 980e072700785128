"""The terms of one block of rows, and the products that a fit takes with them."""

from typing import NamedTuple

import numpy as np

from skgd._data import dot, stack
from skgd._types import Array, Matrix
from skgd.features.basis import Expansion


class Terms(NamedTuple):
    """Each part of a basis keeps its own matrix: joining them would cost as much as using them."""

    parts: list[Matrix]
    #: Per part, where its coefficients stand in a row of weights.
    spans: list[slice]
    #: The parts that have parameters, each with its span.
    learning: list[tuple[Expansion, slice]]

    def joined(self) -> Matrix:
        return stack(self.parts)

    def combine(self, weights: Array) -> Array:
        """Return ``intercept + terms · coef``, with one row per output."""
        scores = weights[:, :1]
        for position, part in enumerate(self.parts):
            share = dot(weights[:, self.spans[position]], part, transposed=True)
            scores = np.add(share, scores, out=share)
        return scores

    def correlate(self, factors: Array) -> Array:
        """The transpose of `combine`: return ``factors · [1, terms]``."""
        sums = np.add.reduce(factors, axis=1, keepdims=True)
        return np.concatenate([sums, *[dot(factors, part) for part in self.parts]], axis=1)

    def score_derivatives(self, weights: Array) -> Array:
        """Return the derivative of one output's score by each of the map's parameters."""
        return stack(
            [p.score_derivatives(weights[span]) for p, span in self.learning if p.score_derivatives]
        )

    def link_sums(self, factors: Array, order: int) -> Array:
        return np.hstack([p.link_sums(factors, order) for p, _ in self.learning if p.link_sums])
