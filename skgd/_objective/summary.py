"""What a fit keeps of rows that are gone, so that later batches can be added to them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from skgd._types import Array, Matrix
from skgd.storage import Record


@dataclass(frozen=True, eq=False)
class QuadraticSummary(Record, tag="quadratic summary"):
    """The summed loss of the rows, to second order around `theta`: a Laplace approximation."""

    theta: Array
    value: float
    gradient: Array
    #: A dense or sparse matrix, or its diagonal.
    curvature: Matrix
    #: The weight of the rows that were labelled rightly.
    right: float

    def dot(self, vector: Array) -> Array:
        return self.curvature @ vector if self.curvature.ndim == 2 else self.curvature * vector

    def at(self, theta: Array) -> tuple[float, Array]:
        move = theta - self.theta
        gradient = self.gradient + self.dot(move)
        return self.value + move @ (self.gradient + gradient) / 2, gradient

    def weighted(self, factor: float) -> QuadraticSummary:
        """Return the summary of the same rows with their weights multiplied by `factor`."""
        return replace(
            self,
            value=factor * self.value,
            gradient=factor * self.gradient,
            curvature=factor * self.curvature,
        )

    def head(self, size: int) -> QuadraticSummary:
        """Return the summary in the first parameters, with the others held."""
        curvature = self.curvature[(slice(size),) * self.curvature.ndim]
        return replace(
            self, theta=self.theta[:size], gradient=self.gradient[:size], curvature=curvature
        )
