"""The record of a cycle, from its harmonics."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skgd._types import Array

# A shape is evaluated at so many phases, and 16 per turn of its fastest harmonic, to find its peak.
PHASES = 1440


@dataclass(frozen=True)
class Cycle:
    """A repeating shape. Its fundamental is ``amplitude · sin(2π·x / period + phase)``.

    With several outputs, `amplitude`, `phase`, `swing` and `peak` have one value for each.

    Attributes
    ----------
    column : str or int
        The name of the column x, or its position if X had no names.
    period : float
        In the column's unit; in days for times.
    amplitude, phase : float or ndarray
        In the unit of the scores, and in radians.
    harmonics : int
        The number of waves in the shape, the fundamental included.
    swing : float or ndarray
        The shape's highest value minus its lowest.
    peak : float, datetime or ndarray
        A value of the column, near the middle of the data, at which the shape is highest.
    period_error : float
        The standard error of the period; 0 if that is fixed.
    """

    column: str | int
    period: float
    amplitude: Any
    phase: Any
    harmonics: int = 1
    swing: Any = np.nan
    peak: Any = np.nan
    period_error: float = 0.0


@dataclass(frozen=True, eq=False)
class Shape:
    """``Σ Im(phasor · exp(2πi · order · x / period))`` per output, where x is a column's value."""

    column: int
    period: float
    orders: Array
    #: A row per output.
    phasors: Array
    #: The middle of the data.
    middle: float
    #: The positions of its terms.
    terms: Array
    #: The position of its frequency among the parameters, if that is learned.
    param: int | None = None

    def at(self, x: Array) -> Array:
        turns = np.mod(x, self.period) / self.period
        return (self.phasors @ np.exp(2j * np.pi * self.orders[:, None] * turns)).imag

    def record(self, label: str | int, period_error: float) -> Cycle:
        n_phases = max(PHASES, 16 * int(self.orders.max()))
        start = self.middle - self.middle % self.period
        offsets = np.arange(n_phases) / n_phases * self.period
        values, first = self.at(offsets), self.phasors[:, self.orders.argmin()]
        swing = 2 * np.abs(first) if len(self.orders) == 1 else np.ptp(values, axis=1)
        sizes = np.abs(first), np.angle(first), swing, start + offsets[values.argmax(axis=1)]
        amplitude, phase, swing, peak = (v if len(v) > 1 else v.item() for v in sizes)
        return Cycle(
            label, self.period, amplitude, phase, len(self.orders), swing, peak, period_error
        )
