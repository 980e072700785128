"""Cycles: a sine and a cosine that share a frequency, and so have a phase."""

import datetime as dt
from copy import copy
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from skgd._data.survey import Survey
from skgd._data.table import DAY
from skgd._types import Array, Matrix
from skgd.features._text import Written, number, plus, quoted
from skgd.features.base import Expansion, Limits
from skgd.features.waves import Waves

# Waves closer than this, in cycles per span, cannot be told apart and grow to cancel each other.
SEPARATION = 1.0
MAX_CYCLES = 500


class Cycles(Waves):
    """Cycles with given periods, and cycles whose periods are found and learned.

    Parameters
    ----------
    n_cycles : int or "auto", default="auto"
        The number of learned cycles, over all chosen columns and on top of `periods`.
        ``"auto"`` adds them while the data supports them.
    periods : sequence of float or timedelta, default=()
        Fixed periods, each used on every chosen column. For times they are in days.
    columns : int, str or list of these, optional
        Positions or names; all columns by default.
    """

    def __init__(
        self, n_cycles: int | str = "auto", periods: Any = (), columns: Any = None
    ) -> None:
        self.n_cycles = n_cycles
        self.periods = periods
        self.columns = columns

    def _bind(self, survey: Survey) -> None:
        count = self.n_cycles
        if count != "auto" and not (isinstance(count, Integral) and 0 <= int(count) <= MAX_CYCLES):
            raise ValueError(
                f"n_cycles must be 'auto' or a whole number from 0 to {MAX_CYCLES}, got {count!r}."
            )
        periods = list(map(_in_days, self.periods if np.iterable(self.periods) else [self.periods]))
        self._choose_columns(survey)
        self.fixed_ = np.tile(2 * np.pi / np.array(periods), len(self.columns_))
        self._settle(np.repeat(self.columns_, len(periods)), np.empty(0), survey)

    def _settle(self, columns: Array, learned: Array, survey: Survey) -> None:
        self._place(columns, survey)
        self.origin_ = self.middle_
        self.params_ = learned
        self.n_terms_ = 2 * len(columns)
        self.drift_ = np.zeros(len(columns), dtype=bool)

    def _with_learned(self, columns: Array, frequencies: Array, survey: Survey) -> Self:
        """Return the map with its fixed cycles and the given learned ones."""
        changed = copy(self)
        changed._settle(
            np.append(self.wave_columns_[: len(self.fixed_)], columns), frequencies, survey
        )
        return changed

    @property
    def _learned_columns(self) -> Array:
        return self.wave_columns_[len(self.fixed_) :]

    @property
    def _frequencies(self) -> Array:
        return np.append(self.fixed_, self.params_)

    def _expand(self, X: Matrix, params: Array, order: int = 0) -> Expansion:
        n_rows, n_fixed = X.shape[0], len(self.fixed_)
        waves, lever = self._waves(X, np.append(self.fixed_, params))
        terms = waves.reshape(-1, n_rows).T
        if order == 0 or len(params) == 0:
            return Expansion(terms)
        waves, lever = waves[n_fixed:], lever[-len(params) :, None]
        slopes = waves[:, ::-1] * np.concatenate([lever, -lever], axis=1)
        bends = (waves * -(lever**2)).reshape(-1, n_rows).T if order > 1 else None
        return Expansion(terms, slopes.reshape(-1, n_rows).T, bends)

    def _links(self) -> tuple[Array, Array]:
        links = np.arange(2 * len(self.params_))
        return links + 2 * len(self.fixed_), links // 2

    def _limits(self) -> Limits:
        """Give each learned frequency a cell of its own, which keeps it from its neighbours."""
        lower, upper, reach = super()._limits()
        n_fixed = len(self.fixed_)
        gaps = self._frequencies - self.params_[:, None]
        spare = np.maximum(np.abs(gaps) - 2 * np.pi * SEPARATION / self.span_, 0)
        spare[:, n_fixed:] /= 2  # a learned neighbour may come the other half of the way
        spare[self.wave_columns_ != self._learned_columns[:, None]] = np.inf
        below = spare.min(axis=1, where=gaps < 0, initial=np.inf)
        above = spare.min(axis=1, where=gaps > 0, initial=np.inf)
        return Limits(
            np.maximum(lower, self.params_ - below), np.minimum(upper, self.params_ + above), reach
        )

    def _rotate(self, coef: Array, params: Array, direction: int) -> None:
        fixed = np.broadcast_to(self.fixed_, (*params.shape[:-1], len(self.fixed_)))
        angles = np.concatenate([fixed, params], axis=-1) * self.origin_
        turned = phasors(coef) * np.exp(-1j * direction * angles)[..., None, :]
        coef[..., ::2], coef[..., 1::2] = turned.real, turned.imag

    def _at_origin(self) -> Self:
        moved = copy(self)
        moved.origin_ = np.zeros_like(self.origin_)
        return moved

    def _uses(self) -> tuple[Array, Array]:
        return np.arange(self.n_terms_), np.repeat(self.wave_columns_, 2)

    def _arguments(self, columns: list[str], digits: int) -> list[str]:
        frequencies = self._frequencies
        waves = zip(self.wave_columns_, frequencies, self._angles(frequencies), strict=True)
        return [
            f"2*pi*{quoted(columns[j])}/{number(2 * np.pi / w, digits, angle / 10)}"
            for j, w, angle in waves
        ]

    def _names(self, columns: list[str]) -> list[str]:
        return [f"{f}({text})" for text in self._arguments(columns, 4) for f in ("sin", "cos")]

    def _write(self, coef: Array, columns: list[str], digits: int) -> list[Written]:
        raw = phasors(self._rebase(coef[None], self.params_, 1))[0]
        waves = zip(raw, self._arguments(columns, digits), self.drift_, strict=True)
        return [
            Written(abs(z), f"sin({plus(text, number(np.angle(z), digits))})", "drift" * int(drift))
            for z, text, drift in waves
        ]

    def _phasors(self, raw_coef: Array) -> tuple[Array, Array]:
        return phasors(raw_coef), ~self.drift_


def phasors(coef: Array) -> Array:
    """Return amplitude·exp(i·phase) for coefficients that alternate between sine and cosine."""
    return coef[..., ::2] + 1j * coef[..., 1::2]


def _in_days(period: Any) -> float:
    days = (
        np.timedelta64(period) / DAY
        if isinstance(period, dt.timedelta | np.timedelta64)
        else period
    )
    if not (isinstance(days, Real) and 0 < float(days) < np.inf):
        raise ValueError(f"periods must be positive numbers or time spans, got {period!r}.")
    return float(days)
