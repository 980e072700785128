"""Least squares that outliers cannot pull."""

from numbers import Real
from typing import Any, Self

import numpy as np

from skgd._types import Array
from skgd.losses.robust import RobustLoss

# The straight part has no curvature. Steps give it this share of a parabola's, to stay finite.
# With less, a level whose few rows are all out there overshoots, and every step must be shortened.
STRAIGHT_SHARE = 0.15


class Huber(RobustLoss):
    """Squared error up to `epsilon` scales, and straight from there on. This is ``loss="huber"``.

    Parameters
    ----------
    epsilon : float, default=1.35
        In units of the scale. The default keeps 95% of the precision of least squares on normal
        errors.

    Attributes
    ----------
    scale_ : float or ndarray of shape (n_targets,)
        In the regressor's ``loss_``: the median absolute residual over 0.6745.
    """

    def __init__(self, epsilon: float = 1.35) -> None:
        self.epsilon = epsilon

    def of_errors(self, errors: Array, scale: Any) -> tuple[Array, Array]:
        held = errors.clip(-self.epsilon * scale, self.epsilon * scale)
        return held * (2 * errors - held), 2 * held

    def curvature_of_errors(self, errors: Array, scale: Any) -> Array:
        sizes = np.abs(errors) / (self.epsilon * scale)
        return np.where(sizes <= 1, 2, 2 * STRAIGHT_SHARE / np.maximum(sizes, 1))

    def _measured(self, errors: Array, w: Array | None) -> Self:
        """Standard errors need the true curvature, which only the rows inside the parabola have."""
        inside = np.average(np.abs(errors) <= self.epsilon * self._window, 1, w)
        self._mean_curvature = 2 * np.maximum(inside, 1 / errors.shape[1])
        return self

    def check_settings(self) -> None:
        if not (isinstance(self.epsilon, Real) and 0 < self.epsilon < np.inf):
            raise ValueError(f"epsilon must be a positive number, got {self.epsilon!r}.")
