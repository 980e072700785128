"""The median, and other quantiles."""

from numbers import Real
from typing import Any, Self

import numpy as np

from skgd._data import Distribution
from skgd._types import Array
from skgd.losses.robust import NEAR, RobustLoss

# While terms are chosen, the corner is rounded over this share of the scale.
ROUNDING = 0.5
# In the end the rounding may cost at most this share of the pinball loss.
GAP = 7e-4
# Far from the corner the loss is straight. Steps give it this share of a parabola's curvature
# there, or a descent from afar could take thousands of them.
STRAIGHT_SHARE = 1e-3


class Quantile(RobustLoss):
    """The pinball loss, which leaves the share `quantile` of the targets below their predictions.

    Its corner is rounded, so little that the fit's pinball loss is within 0.1% of the least.

    Parameters
    ----------
    quantile : float, default=0.5
        Between 0 and 1. The median is ``loss="absolute_error"``.
    """

    def __init__(self, quantile: float = 0.5) -> None:
        self.quantile = quantile

    def of_errors(self, errors: Array, scale: Any) -> tuple[Array, Array]:
        # The pinball loss is |e|/2 + tilt·e, and a hyperbola stands in for |e|.
        tilt, sizes = 0.5 - self.quantile, np.sqrt(errors * errors + (ROUNDING * scale) ** 2)
        return sizes / 2 + tilt * errors, errors / (2 * sizes) + tilt

    def curvature_of_errors(self, errors: Array, scale: Any) -> Array:
        width = ROUNDING * scale
        squares = (errors / width) ** 2 + 1
        return np.maximum(1 / squares, STRAIGHT_SHARE) / (2 * width * np.sqrt(squares))

    def window(self, count: float) -> float:
        """The curvature is a kernel estimate of a density, whose best width falls with the rows."""
        return min(2 * count ** (-1 / 3), 1)

    def sharpened(self, y: Array, scores: Array, w: Array | None) -> Self:
        """At an optimum the gradients solve the dual linear program, which bounds the excess."""
        # Outliers would make the loss large, and so excuse any rounding.
        near = NEAR * self._first_scale[:, None]
        errors = (scores - y.T).clip(-near, near)
        pinball = np.abs(errors) / 2 + (0.5 - self.quantile) * errors
        dual = self.of_errors(errors, self._scales)[1] * errors
        allowed, gap = (np.average(v, 1, w) for v in (GAP * pinball, pinball - dual))
        factors = np.where(gap > allowed, np.clip(0.8 * np.sqrt(allowed / gap), 0.2, 0.6), 1)
        return self._rescaled(self._scales[:, 0] * factors)._measured(errors, w)

    def _scale_of(self, errors: Array, first_scale: float, w: Array | None) -> float:
        """Errors are measured from their median, because the rounding shifts an outer quantile.

        A larger scale would otherwise mean larger errors, and so a still larger scale.
        """
        return super()._scale_of(errors - Distribution.of(errors, w).median, first_scale, w)

    def check_settings(self) -> None:
        if not (isinstance(self.quantile, Real) and 0 < self.quantile < 1):
            raise ValueError(f"quantile must be a number between 0 and 1, got {self.quantile!r}.")
