"""Cycles: a sine and a cosine that share a frequency, and perhaps their harmonics."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from skgd._data import SAMPLE_ROWS, Axis, ColumnStats, dot, take_columns
from skgd._schema import DAY
from skgd._types import Array, Matrix
from skgd.features.base import BasisMap
from skgd.features.basis import Basis, Expansion, Limits
from skgd.features.text import Line, number, plus, quoted
from skgd.features.trig import sincos
from skgd.features.waves import WaveBasis, new_waves

# Waves closer than this, in cycles per span, cannot be told apart and grow to cancel each other.
SEPARATION = 1.0
MAX_CYCLES, MAX_HARMONICS = 500, 100
# More waves go on lowering the error on tides, but time grows with their square.
MAX_WAVES = 80
# A deep search takes some milliseconds per column, so it is for up to so many.
DEEP_COLUMNS = 3


class Cycles(BasisMap):
    """Cycles with given periods, and cycles whose periods are found and learned.

    Parameters
    ----------
    n_cycles : int or "auto", default="auto"
        The number of learned cycles, over all chosen columns and on top of `periods`.
        ``"auto"`` adds them while the data supports them.
    periods : sequence of float or timedelta, default=()
        Fixed periods, each used on every chosen column that has more than two values. For times
        they are in days.
    columns : int, str or list of these, optional
        Positions or names; all columns by default. Categories are skipped.
    harmonics : int or "auto", default=1
        The waves in each cycle, at 1, 2, 3, ... times its frequency, which make up its shape.
        ``"auto"`` takes those that the data supports.
    min_period, max_period : float or timedelta, optional
        The range in which periods are searched for and learned.
    """

    def __init__(
        self,
        n_cycles: int | str = "auto",
        periods: Any = (),
        columns: Any = None,
        harmonics: int | str = 1,
        min_period: Any = None,
        max_period: Any = None,
    ) -> None:
        self.n_cycles = n_cycles
        self.periods = periods
        self.columns = columns
        self.harmonics = harmonics
        self.min_period = min_period
        self.max_period = max_period

    def basis(self, stats: ColumnStats) -> Basis:
        n_wanted = _count("n_cycles", self.n_cycles, 0, MAX_CYCLES)
        harmonics = _count("harmonics", self.harmonics, 1, MAX_HARMONICS)
        listed = self.periods if np.iterable(self.periods) else [self.periods]
        periods = np.array([_in_days("periods", period) for period in listed])
        shortest = 0 if self.min_period is None else _in_days("min_period", self.min_period)
        longest = np.inf if self.max_period is None else _in_days("max_period", self.max_period)
        if not shortest < longest:
            raise ValueError(
                f"min_period must be below max_period, got {shortest:g} and {longest:g}."
            )
        columns = stats.schema.split(self.positions(stats))[0]
        stats.check_columns(may_miss=~np.isin(np.arange(stats.schema.n_columns), columns))
        axes = {int(j): stats.axis(j) for j in columns}
        varied = [j for j in axes if axes[j].n_values > 2 or not stats.complete]
        given = new_cycles(
            np.repeat(varied, len(periods)), np.tile(2 * np.pi / periods, len(varied)), axes
        )
        given["learned"] = False
        deep = n_wanted != 0 and sum(axis.searchable for axis in axes.values()) <= DEEP_COLUMNS
        axes = {j: _searched(stats, j, deep, shortest, longest) for j in axes}
        basis = CycleBasis(given[:0], 0, columns, n_wanted, harmonics, axes).with_more(given)
        return replace(basis, n_given=len(basis.waves))


def _searched(stats: ColumnStats, column: int, deep: bool, shortest: float, longest: float) -> Axis:
    axis = stats.axis(column)
    if shortest:
        axis = axis.up_to(axis.span / shortest)
    elif deep and axis.searchable and not axis.on_grid:
        axis = axis.deepened(stats.rows.column_sample(column, SAMPLE_ROWS))
    return replace(axis, bottom=max(axis.bottom, axis.span / longest))


def new_cycles(columns: Array, frequencies: Any, axes: dict[int, Axis]) -> Array:
    """A cycle's origin is at the middle, where its frequency and phase are least entangled."""
    waves = new_waves(columns, frequencies, [axes[column] for column in columns])
    waves["origin"] = waves["middle"]
    return waves


@dataclass(frozen=True, eq=False)
class CycleBasis(WaveBasis, tag="cycles"):
    #: The first so many waves have given periods; the search adds the others.
    n_given: int
    #: Where the search looks, and how many it must find; None for as many as the data supports.
    columns: Array
    n_wanted: int | None
    #: Per cycle; None for as many as the data supports.
    harmonics: int | None = 1
    #: Of the columns, until the search is done.
    axes: dict[int, Axis] = field(default_factory=dict)
    #: The most that the data's support can bring in.
    most_waves: int = MAX_WAVES

    kind = "cycle"

    @property
    def n_terms(self) -> int:
        return 2 * len(self.waves)

    @property
    def is_chosen(self) -> bool:  # type: ignore[override]
        return self.n_wanted is None or self.harmonics is None

    @property
    def found(self) -> Array:
        """Mark the fundamentals that the search has added."""
        return (np.arange(len(self.waves)) >= self.n_given) & (self.waves["order"] == 1)

    @property
    def pending(self) -> str | None:  # type: ignore[override]
        open_ = self.harmonics is None or self.n_wanted != np.count_nonzero(self.found)
        return "cycles" if open_ and self.axes else None

    def with_more(self, fundamentals: Array) -> Self:
        """Add cycles and, if their number is fixed, then their harmonics."""
        added = np.arange(len(fundamentals)) + len(self.waves)
        grown = replace(self, waves=np.append(self.waves, fundamentals))
        grown.waves["parent"][added] = added
        orders = np.arange(2, 1 + (self.harmonics or 1))
        return grown.with_harmonics(added.repeat(len(orders)), np.tile(orders, len(added)))

    def with_harmonics(self, parents: Array, orders: Array) -> Self:
        harmonics = self.waves[parents]
        harmonics["order"], harmonics["learned"] = orders, False
        harmonics["frequency"] *= orders
        return replace(self, waves=np.append(self.waves, harmonics))

    def only(self, kept: Array) -> Self:
        waves = self.waves[kept]
        waves["parent"] = np.cumsum(kept)[waves["parent"]] - 1
        return replace(self, waves=waves)

    def without_frequency_search(self, stats: ColumnStats) -> Self:
        if self.n_wanted is None or (self.n_wanted and len(self.columns) > 1):
            raise ValueError(
                "map_params_init cannot say which column each cycle is on. Give each Cycles one "
                "column and a whole number for n_cycles."
            )
        return self.with_more(new_cycles(self.columns[:1].repeat(self.n_wanted), np.nan, self.axes))

    def expand(self, X: Matrix, params: Array) -> Expansion:
        waves = self.waves
        if len(waves) == 0:
            return Expansion(np.empty((X.shape[0], 0)))
        x = np.subtract(take_columns(X, waves["column"]).T, waves["middle"], order="C")
        pairs = self.pairs(x, self.frequencies(params))
        if self.takes_missing and np.isnan(x.sum()):
            pairs, x = np.nan_to_num(pairs), np.nan_to_num(x)
        terms, moves = pairs.view(np.float64), self._moves
        if len(params) == 0:
            return Expansion(terms)
        lever = x.compress(moves, axis=1) + (waves["middle"] - waves["origin"])[moves]
        lever *= waves["order"][moves]
        moving = pairs.compress(moves, axis=1)

        # Each derivative by the frequency multiplies ``sin + i·cos`` by −i·order·(x − origin).
        def score_derivatives(coef: Array) -> Array:
            slopes = lever * (moving * (-1j * self.phasors(coef)[moves].conj())).real
            return slopes @ np.eye(len(params))[self.links()[1][::2]]

        def link_sums(factors: Array, order: int) -> Array:
            sums = dot(factors, (moving * lever**order).view(np.float64)).view(np.complex128)
            return (sums * (-1j) ** order).view(np.float64)

        return Expansion(terms, score_derivatives, link_sums)

    def pairs(self, from_middle: Array, frequencies: Array) -> Array:
        """Return ``sin + i·cos`` per row and wave."""
        return sincos(self.steps(from_middle, frequencies))

    @property
    def _moves(self) -> Array:
        return self.waves["learned"][self.waves["parent"]]

    def links(self) -> tuple[Array, Array]:
        params = (self.waves["learned"].cumsum() - 1)[self.waves["parent"]][self._moves]
        return np.flatnonzero(self._moves.repeat(2)), params.repeat(2)

    def limits(self) -> Limits:
        """Give each learned frequency a cell of its own, which keeps it from its neighbours."""
        (lower, upper, reach), waves, start = super().limits(), self.waves, self.params
        learned = np.flatnonzero(waves["learned"])
        own = waves["parent"] == learned[:, None]
        gaps = waves["frequency"] - start[:, None]
        spare = np.maximum(np.abs(gaps) - 2 * np.pi * SEPARATION / waves["span"], 0)
        spare[:, self._moves] /= 2  # a learned neighbour may come the other half of the way
        spare[own | (waves["column"] != waves["column"][learned, None]) | (waves["order"] > 1)] = (
            np.inf
        )
        below = spare.min(axis=1, where=gaps < 0, initial=np.inf)
        above = spare.min(axis=1, where=gaps > 0, initial=np.inf)
        reach = reach / (own * waves["order"]).max(axis=1, initial=1)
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
        angles = (self.angle(j, quoted(columns[c]), 4) for j, c in enumerate(self.waves["column"]))
        return [
            self._guarded(f"{function}({angle})") for angle in angles for function in ("sin", "cos")
        ]

    def write(self, coef: Array, columns: list[str], digits: int) -> list[Line]:
        phasors = self.phasors(self.convert(coef[None], self.params, to_raw=True))[0]
        return [
            self.line(j, z, quoted(columns[self.waves["column"][j]]), digits)
            for j, z in enumerate(phasors)
        ]

    def line(self, j: int, phasor: complex, name: str, digits: int) -> Line:
        angle = plus(self.angle(j, name, digits), number(np.angle(phasor), digits))
        return Line(abs(phasor), self._guarded(f"sin({angle})"))

    def angle(self, j: int, text: str, digits: int) -> str:
        period = 2 * np.pi / self.waves["frequency"][j]
        return f"2*pi*{text}/{number(period, digits, self.leverage(j))}"

    def _guarded(self, text: str) -> str:
        return f"nan_to_num({text})" if self.saw_missing else text


def _count(name: str, value: Any, least: int, most: int) -> int | None:
    if isinstance(value, str) and value == "auto":
        return None
    if not (isinstance(value, Integral) and least <= int(value) <= most):
        raise ValueError(
            f"{name} must be 'auto' or a whole number from {least} to {most}, got {value!r}."
        )
    return int(value)


def _in_days(name: str, period: Any) -> float:
    is_span = isinstance(period, dt.timedelta | np.timedelta64)
    days = np.timedelta64(period) / DAY if is_span else period
    if not (isinstance(days, Real) and 0 < float(days) < np.inf):
        raise ValueError(f"{name} must be positive numbers or time spans, got {period!r}.")
    return float(days)
