"""Cycles: a sine and a cosine that share a frequency, and so have a phase."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from skgd._data import ColumnStats, dot, take_columns
from skgd._schema import DAY
from skgd._types import Array, Matrix
from skgd.features.base import BasisMap
from skgd.features.basis import Basis, Expansion, Limits
from skgd.features.text import Line, number, plus, quoted
from skgd.features.trig import sincos
from skgd.features.waves import WaveBasis, new_waves

# Waves closer than this, in cycles per span, cannot be told apart and grow to cancel each other.
SEPARATION = 1.0
MAX_CYCLES = 500
# Drift does not repeat. Below this many cycles per span it is the series' level, which persists.
SLOW_DRIFT = 4


class Cycles(BasisMap):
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

    def basis(self, stats: ColumnStats) -> Basis:
        count: Any = self.n_cycles
        if count != "auto" and not (isinstance(count, Integral) and 0 <= int(count) <= MAX_CYCLES):
            raise ValueError(
                f"n_cycles must be 'auto' or a whole number from 0 to {MAX_CYCLES}, got {count!r}."
            )
        periods = list(map(_in_days, self.periods if np.iterable(self.periods) else [self.periods]))
        columns = stats.schema.split(self.positions(stats))[0]
        stats.check_columns(may_miss=~np.isin(np.arange(stats.schema.n_columns), columns))
        frequencies = np.tile(2 * np.pi / np.array(periods), len(columns))
        given = new_cycles(np.repeat(columns, len(periods)), frequencies, stats)
        given["learned"] = False
        return CycleBasis(given, len(given), columns, None if count == "auto" else int(count))


def new_cycles(columns: Array, frequencies: Any, stats: ColumnStats) -> Array:
    """A cycle's origin is at the middle, where its frequency and phase are least entangled."""
    waves = new_waves(columns, frequencies, stats)
    waves["origin"] = waves["middle"]
    return waves


@dataclass(frozen=True, eq=False)
class CycleBasis(WaveBasis, tag="cycles"):
    #: The first so many waves have given periods; the search adds the others.
    n_given: int
    #: Where the search looks, and how many it must find; None for as many as the data supports.
    columns: Array
    n_wanted: int | None

    @property
    def n_terms(self) -> int:
        return 2 * len(self.waves)

    @property
    def found(self) -> slice:
        return slice(self.n_given, None)

    @property
    def pending(self) -> str | None:  # type: ignore[override]
        return None if self.n_wanted == len(self.waves) - self.n_given else "cycles"

    def with_more(self, waves: Array) -> Self:
        return replace(self, waves=np.append(self.waves, waves))

    def without_frequency_search(self, stats: ColumnStats) -> Self:
        if self.n_wanted is None or (self.n_wanted and len(self.columns) > 1):
            raise ValueError(
                "map_params_init cannot say which column each cycle is on. Give each Cycles one "
                "column and a whole number for n_cycles."
            )
        return self.with_more(new_cycles(self.columns[:1].repeat(self.n_wanted), np.nan, stats))

    def expand(self, X: Matrix, params: Array) -> Expansion:
        waves = self.waves
        if len(waves) == 0:
            return Expansion(np.empty((X.shape[0], 0)))
        x = np.subtract(take_columns(X, waves["column"]).T, waves["middle"], order="C")
        frequencies = self.frequencies(params)
        if waves["drift"].any() and (np.abs(x) > waves["span"] * (0.5 + 1e-13)).any():
            held, lasts = self._drift_ends()
            pairs = sincos(self.steps(x.clip(-held, held), frequencies)) * (np.abs(x) <= lasts)
        else:
            pairs = sincos(self.steps(x, frequencies))
        terms, learned = pairs.view(np.float64), waves["learned"]
        if len(params) == 0:
            return Expansion(terms)
        lever = x.compress(learned, axis=1) + (waves["middle"] - waves["origin"])[learned]
        moving = pairs.compress(learned, axis=1)

        # Each derivative by the frequency multiplies ``sin + i·cos`` by −i·(x − origin).
        def score_derivatives(coef: Array) -> Array:
            return lever * (moving * (-1j * self.phasors(coef)[learned].conj())).real

        def link_sums(factors: Array, order: int) -> Array:
            sums = dot(factors, (moving * lever**order).view(np.float64)).view(np.complex128)
            return (sums * (-1j) ** order).view(np.float64)

        return Expansion(terms, score_derivatives, link_sums)

    def _drift_ends(self) -> tuple[Array, Array]:
        """Return how far from the middle each wave is held at its level, and where it ends."""
        waves, half = self.waves, self.waves["span"] / 2
        slow = waves["frequency"] * waves["span"] < 2 * np.pi * SLOW_DRIFT
        lasts = np.where(waves["drift"] & ~slow, half + np.pi / 2 / waves["frequency"], np.inf)
        return np.where(waves["drift"] & slow, half, np.inf), lasts

    def links(self) -> tuple[Array, Array]:
        terms = np.flatnonzero(np.repeat(self.waves["learned"], 2))
        return terms, np.arange(len(terms)) // 2

    def limits(self) -> Limits:
        """Give each learned frequency a cell of its own, which keeps it from its neighbours."""
        (lower, upper, reach), waves, start = super().limits(), self.waves, self.params
        gaps = waves["frequency"] - start[:, None]
        spare = np.maximum(np.abs(gaps) - 2 * np.pi * SEPARATION / waves["span"], 0)
        spare[:, waves["learned"]] /= 2  # a learned neighbour may come the other half of the way
        spare[waves["column"] != waves["column"][waves["learned"], None]] = np.inf
        below = spare.min(axis=1, where=gaps < 0, initial=np.inf)
        above = spare.min(axis=1, where=gaps > 0, initial=np.inf)
        return Limits(np.maximum(lower, start - below), np.minimum(upper, start + above), reach)

    def phasors(self, coef: Array) -> Array:
        return coef[..., ::2] + 1j * coef[..., 1::2]

    def rotate(self, coef: Array, params: Array, to_raw: bool) -> Array:
        angles = self.frequencies(params) * self.waves["origin"] * (-1 if to_raw else 1)
        turned = self.phasors(coef) * np.exp(1j * angles)[..., None, :]
        return np.ascontiguousarray(turned).view(np.float64)

    def unrotated(self) -> Self:
        return self.changed(origin=0)

    def reads(self) -> tuple[Array, Array]:
        return np.arange(self.n_terms), np.repeat(self.waves["column"], 2)

    def names(self, columns: list[str]) -> list[str]:
        angles = (self._angle(j, quoted(columns[c]), 4) for j, c in enumerate(self.waves["column"]))
        return [f"{function}({angle})" for angle in angles for function in ("sin", "cos")]

    def write(self, coef: Array, columns: list[str], digits: int) -> list[Line]:
        lines, (held, lasts) = [], self._drift_ends()
        for j, z in enumerate(self.phasors(self.convert(coef[None], self.params, to_raw=True))[0]):
            wave, half = self.waves[j], min(held[j], lasts[j])
            name, far = quoted(columns[wave["column"]]), abs(wave["middle"]) / wave["span"]
            low, high = (number(wave["middle"] + way, digits, far) for way in (-half, half))
            x = f"clip({name}, {low}, {high})" if np.isfinite(held[j]) else name
            text = f"sin({plus(self._angle(j, x, digits), number(np.angle(z), digits))})"
            if np.isfinite(lasts[j]):
                text += f"*({name} >= {low})*({name} <= {high})"
            lines.append(Line(abs(z), text, "drift" if wave["drift"] else ""))
        return lines

    def _angle(self, j: int, text: str, digits: int) -> str:
        period = 2 * np.pi / self.waves["frequency"][j]
        return f"2*pi*{text}/{number(period, digits, self.leverage(j))}"


def _in_days(period: Any) -> float:
    is_span = isinstance(period, dt.timedelta | np.timedelta64)
    days = np.timedelta64(period) / DAY if is_span else period
    if not (isinstance(days, Real) and 0 < float(days) < np.inf):
        raise ValueError(f"periods must be positive numbers or time spans, got {period!r}.")
    return float(days)
