"""Single waves without a phase, and the arithmetic that they share with cycles."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from skgd._data.axis import SLOWEST
from skgd._data.matrices import dot, take_columns
from skgd._data.survey import Survey
from skgd._types import Array, Matrix
from skgd.features._text import Written, number, quoted
from skgd.features._trig import STEP, sincos
from skgd.features.base import Expansion, FeatureMap, Limits

# One step may turn the wave by this many radians at the ends of the data. Further, the quadratic
# model of the loss is worthless and the step could land beside another peak.
REACH = 1.0


@dataclass(frozen=True)
class Cycle:
    """``amplitude · sin(2π·x / period + phase)``, where x is the value of `column`.

    Attributes
    ----------
    column : str or int
        The column's name, or its position if X had no names.
    period : float
        In the column's unit; in days for times.
    amplitude, phase : float or ndarray
        In the unit of the scores, and in radians. With several outputs, one value for each.
    """

    column: str | int
    period: float
    amplitude: Any
    phase: Any


class Waves(FeatureMap):
    """The base class of the built-in waves."""

    #: Per wave: its column, and that column's middle, span and greatest angular frequency.
    wave_columns_: Array
    middle_: Array
    span_: Array
    fastest_: Array
    #: Per wave, the value of its column at which the angle is zero.
    origin_: Array
    #: Per wave, whether its frequency is among the parameters.
    learned_: Array
    frequencies_: Array

    def _place(self, columns: Array, survey: Survey) -> None:
        axes = [survey.axis(column) for column in columns]
        self.wave_columns_ = columns
        self.span_ = np.array([axis.span for axis in axes])
        self.middle_ = np.array([axis.low for axis in axes]) + self.span_ / 2
        self.fastest_ = np.array([axis.top * axis.unit * axis.searchable for axis in axes])

    def _at_middle(self, frequencies: Array) -> Array:
        """Return each wave's angle at the middle of its column, in units of `STEP`.

        It is rounded once for all rows, so a large offset adds no noise.
        """
        return np.fmod(frequencies * (self.middle_ - self.origin_), 2 * np.pi) / STEP

    def _limits(self) -> Limits:
        learned = self.learned_
        span, fastest, start = self.span_[learned], self.fastest_[learned], self.params_
        lever = np.abs(self.middle_ - self.origin_)[learned] + span / 2
        # A column with few values has no fastest frequency, and holds its wave where it starts.
        lower = np.where(fastest > 0, np.minimum(start, 2 * np.pi * SLOWEST / span), start)
        return Limits(
            lower, np.where(fastest > 0, np.maximum(start, fastest), start), REACH / lever
        )

    def _width(self, sparse: bool, rough: bool = False) -> int:
        return (3 if rough else 7) * len(self.wave_columns_)

    def _scales(self, deviations: Array) -> Array:
        return np.where(deviations > 1e-8, np.sqrt(0.5), 0.0)

    def _angles(self) -> Array:
        """Return the greatest angle of each wave on the training rows."""
        return np.abs(self.frequencies_) * (np.abs(self.middle_) + self.span_ / 2)

    def _phasors(self, raw_coef: Array) -> tuple[Array, Array]:
        """Return amplitude·exp(i·phase) per output and wave, and which waves count as cycles."""
        raise NotImplementedError

    def _records(self, raw_coef: Array, labels: Sequence[Any]) -> list[Cycle]:
        phasors, listed = self._phasors(raw_coef)
        records = []
        for j in np.flatnonzero(listed):
            z, frequency = phasors[:, j], float(self.frequencies_[j])
            z = z if frequency > 0 else -z.conj()  # a textbook rule may take it through zero
            parts = (part if len(z) > 1 else part.item() for part in (np.abs(z), np.angle(z)))
            records.append(Cycle(labels[self.wave_columns_[j]], 2 * np.pi / abs(frequency), *parts))
        return records


class SingleWave(Waves):
    """The base class of one wave on each column, either the sine or the cosine."""

    function: ClassVar[str]

    def __init__(self, columns: Any = None, frequency: float | None = None) -> None:
        self.columns = columns
        self.frequency = frequency

    @property
    def learned_(self) -> Array:  # type: ignore[override]
        return np.ones(self.n_terms_, dtype=bool)

    @property
    def frequencies_(self) -> Array:  # type: ignore[override]
        return self.params_

    def names(self, columns: list[str]) -> list[str]:
        return self._texts(columns, 4)

    def _texts(self, columns: list[str], digits: int) -> list[str]:
        waves = zip(columns, self.params_, self._angles(), strict=True)
        return [f"{self.function}({number(w, digits, a / 10)}*{name})" for name, w, a in waves]

    def _bind(self, survey: Survey) -> None:
        start = self.frequency
        if start is not None and not (isinstance(start, Real) and 0 < float(start) < np.inf):
            raise ValueError(f"frequency must be a positive number or None, got {start!r}.")
        self._choose_columns(survey)
        self._place(self.columns_, survey)
        self.n_terms_ = len(self.columns_)
        self.origin_ = np.zeros(self.n_terms_)
        self.params_ = np.full(self.n_terms_, np.nan if start is None else float(start))

    def _only(self, waves: Array, frequencies: Array) -> Self:
        """Return a map of the given `waves`, which may repeat, at other frequencies."""
        part = copy(self)
        for name in ("columns_", "wave_columns_", "middle_", "span_", "fastest_", "origin_"):
            setattr(part, name, getattr(self, name)[waves])
        part.params_, part.n_terms_ = frequencies, len(waves)
        return part

    def _expand(self, X: Matrix, params: Array, rough: bool = False) -> Expansion:
        x = take_columns(X, self.wave_columns_).T
        steps = x - self.middle_
        steps *= params / STEP
        steps += self._at_middle(params)
        waves = sincos(steps.T, rough).T
        sine = self.function == "sin"
        terms = (waves.real if sine else waves.imag).copy(order="F")
        other, sign = (waves.imag, 1) if sine else (waves.real, -1)

        def sums(residuals: Array, order: int) -> Array:
            if order == 1:
                return sign * dot(residuals, x * other)
            return -dot(residuals, x * x * terms)

        return Expansion(terms, lambda coef: x * other * (sign * coef), sums)

    def _phasors(self, raw_coef: Array) -> tuple[Array, Array]:
        return raw_coef * (1 + 0j if self.function == "sin" else 1j), self.params_ != 0

    def _links(self) -> tuple[Array, Array]:
        return np.arange(self.n_terms_), np.arange(self.n_terms_)

    def _uses(self) -> tuple[Array, Array]:
        return np.arange(self.n_terms_), self.columns_

    def _write(self, coef: Array, columns: list[str], digits: int) -> list[Written]:
        names = [quoted(columns[j]) for j in self.columns_]
        return list(map(Written, coef, self._texts(names, digits)))


class Sine(SingleWave):
    """``sin(θ·x)`` on each chosen column, with θ learned.

    Parameters
    ----------
    columns : int, str or list of these, optional
        Positions or names; all columns by default.
    frequency : float, optional
        The angular frequency to start from. By default the fit searches for one.
    """

    function = "sin"


class Cosine(SingleWave):
    """``cos(θ·x)`` on each chosen column, with θ learned.

    Parameters
    ----------
    columns : int, str or list of these, optional
        Positions or names; all columns by default.
    frequency : float, optional
        The angular frequency to start from. By default the fit searches for one.
    """

    function = "cos"
