"""The elastic net, as a function of the parameter vector."""

from dataclasses import dataclass

import numpy as np

from skgd._types import Array


@dataclass(frozen=True)
class ElasticNet:
    """``ridge/2 · θ² + lasso · |θ|``, with one weight of each kind per parameter."""

    ridge: Array
    lasso: Array | None

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        """Return the whole value, and the gradient of its smooth part."""
        gradient = self.ridge * theta
        value = gradient.dot(theta) / 2
        if self.lasso is not None:
            value += self.lasso @ np.abs(theta)
        return value, gradient

    def orthant(self, theta: Array, gradient: Array) -> tuple[Array, Array, Array]:
        """Return the slope and the bounds of the region around `theta` where |θ| is linear.

        A parameter at zero may leave it only to the side on which the objective falls. If there
        is none, its two bounds are both zero.
        """
        free = np.full(len(theta), np.inf)
        if self.lasso is None:
            return gradient, -free, free
        leaving = -np.sign(gradient) * (np.abs(gradient) > self.lasso)
        sign = np.where(theta == 0, leaving, np.sign(theta))
        smooth = self.lasso == 0
        slope = np.where(smooth | (sign != 0), gradient + sign * self.lasso, 0.0)
        return (
            slope,
            -np.where(smooth | (sign < 0), free, 0),
            np.where(smooth | (sign > 0), free, 0),
        )
