"""Cycles: a sine and a cosine that share a frequency, and so have a phase."""

import datetime as dt
from copy import copy
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from skgd._data.survey import Survey
from skgd._schema.columns import DAY
from skgd._types import Array, Matrix
from skgd.features._pairs import Pairs, phasors
from skgd.features._text import Written, number, plus, quoted
from skgd.features.base import Expansion, Limits
from skgd.features.waves import Waves

# Waves closer than this, in cycles per span, cannot be told apart and grow to cancel each other.
SEPARATION = 1.0
MAX_CYCLES = 500
# Drift does not repeat. Below this many cycles per span it is the series' level, which persists.
SLOW_DRIFT = 4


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
        given = np.tile(2 * np.pi / np.array(periods), len(self.columns_))
        #: The first so many waves have given periods; the search adds the others.
        self.n_given_ = len(given)
        self._settle(np.repeat(self.columns_, len(periods)), given, survey)

    def _settle(self, columns: Array, frequencies: Array, survey: Survey) -> Self:
        self._place(columns, survey)
        self.origin_ = self.middle_
        self.frequencies_ = frequencies
        self.n_terms_ = 2 * len(columns)
        self.learned_ = np.arange(len(columns)) >= self.n_given_
        self.drift_ = np.zeros(len(columns), dtype=bool)
        return self

    @property
    def params_(self) -> Array:  # type: ignore[override]
        return self.frequencies_[self.learned_]

    @property
    def _found(self) -> slice:
        return slice(self.n_given_, None)

    @property
    def _held(self) -> Array:
        """Mark the slow drift, which stays at its last level beyond the training range."""
        return self.drift_ & (self.frequencies_ * self.span_ < 2 * np.pi * SLOW_DRIFT)

    @property
    def _lasts(self) -> Array:
        """Return how far from the middle each wave goes on. Fast drift ends a quarter turn out."""
        fading = self.drift_ & ~self._held
        return np.where(fading, self.span_ / 2 + np.pi / 2 / self.frequencies_, np.inf)

    def _with_params(self, params: Array) -> Self:
        moved = copy(self)
        moved.frequencies_ = self._all_frequencies(params)
        return moved

    def _with_more(self, columns: Array, frequencies: Array, survey: Survey) -> Self:
        """Return the map with more learned cycles."""
        columns = np.append(self.wave_columns_, columns)
        grown = copy(self)._settle(columns, np.append(self.frequencies_, frequencies), survey)
        grown.learned_[: len(self.learned_)] = self.learned_
        return grown

    def _with_only(self, kept: Array, survey: Survey) -> Self:
        pruned = copy(self)._settle(self.wave_columns_[kept], self.frequencies_[kept], survey)
        pruned.learned_, pruned.drift_ = self.learned_[kept], self.drift_[kept]
        return pruned

    def _all_frequencies(self, params: Array) -> Array:
        frequencies = np.empty(params.shape[:-1] + self.frequencies_.shape)
        frequencies[...] = self.frequencies_
        frequencies[..., self.learned_] = params
        return frequencies

    def _expand(self, X: Matrix, params: Array, rough: bool = False) -> Expansion:
        if self.n_terms_ == 0:
            return Expansion(np.empty((X.shape[0], 0)))
        pairs = Pairs(self, X, self._all_frequencies(params), rough)
        return (
            Expansion(pairs.terms, pairs.turns, pairs.sums)
            if len(params)
            else Expansion(pairs.terms)
        )

    def _links(self) -> tuple[Array, Array]:
        terms = np.flatnonzero(np.repeat(self.learned_, 2))
        return terms, np.arange(len(terms)) // 2

    def _limits(self) -> Limits:
        """Give each learned frequency a cell of its own, which keeps it from its neighbours."""
        lower, upper, reach = super()._limits()
        start = self.params_
        gaps = self.frequencies_ - start[:, None]
        spare = np.maximum(np.abs(gaps) - 2 * np.pi * SEPARATION / self.span_, 0)
        spare[:, self.learned_] /= 2  # a learned neighbour may come the other half of the way
        spare[self.wave_columns_ != self.wave_columns_[self.learned_, None]] = np.inf
        below = spare.min(axis=1, where=gaps < 0, initial=np.inf)
        above = spare.min(axis=1, where=gaps > 0, initial=np.inf)
        return Limits(np.maximum(lower, start - below), np.minimum(upper, start + above), reach)

    def _rotate(self, coef: Array, params: Array, direction: int) -> None:
        angles = self._all_frequencies(params) * self.origin_
        turned = phasors(coef) * np.exp(-1j * direction * angles)[..., None, :]
        coef[..., ::2], coef[..., 1::2] = turned.real, turned.imag

    def _at_origin(self) -> Self:
        moved = copy(self)
        moved.origin_ = np.zeros_like(self.origin_)
        return moved

    def _uses(self) -> tuple[Array, Array]:
        return np.arange(self.n_terms_), np.repeat(self.wave_columns_, 2)

    def _angle(self, wave: int, text: str, digits: int) -> str:
        period, angle = 2 * np.pi / self.frequencies_[wave], self._angles()[wave]
        return f"2*pi*{text}/{number(period, digits, angle / 10)}"

    def _names(self, columns: list[str]) -> list[str]:
        angles = (self._angle(j, quoted(columns[c]), 4) for j, c in enumerate(self.wave_columns_))
        return [f"{function}({angle})" for angle in angles for function in ("sin", "cos")]

    def _write(self, coef: Array, columns: list[str], digits: int) -> list[Written]:
        lines = []
        for j, z in enumerate(phasors(self._rebase(coef[None], self.params_, 1))[0]):
            name, middle, span = (
                quoted(columns[self.wave_columns_[j]]),
                self.middle_[j],
                self.span_[j],
            )
            half = span / 2 if self._held[j] else self._lasts[j]
            low, high = (
                number(end, digits, abs(middle) / span) for end in (middle - half, middle + half)
            )
            angle = self._angle(
                j, f"clip({name}, {low}, {high})" if self._held[j] else name, digits
            )
            text = f"sin({plus(angle, number(np.angle(z), digits))})"
            if np.isfinite(self._lasts[j]):
                text += f"*({name} >= {low})*({name} <= {high})"
            lines.append(Written(abs(z), text, "drift" if self.drift_[j] else ""))
        return lines

    def _phasors(self, raw_coef: Array) -> tuple[Array, Array]:
        return phasors(raw_coef), ~self.drift_


def _in_days(period: Any) -> float:
    days = (
        np.timedelta64(period) / DAY
        if isinstance(period, dt.timedelta | np.timedelta64)
        else period
    )
    if not (isinstance(days, Real) and 0 < float(days) < np.inf):
        raise ValueError(f"periods must be positive numbers or time spans, got {period!r}.")
    return float(days)
