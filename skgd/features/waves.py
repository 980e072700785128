"""Single waves without a phase, and what they share with cycles."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from skgd._data import Axis, ColumnStats, dot, take_columns
from skgd._types import Array, Matrix
from skgd.features.base import BasisMap
from skgd.features.basis import Basis, Expansion, Group, Limits
from skgd.features.shapes import Cycle, Shape  # noqa: F401 (pickles of format 1 look for Cycle here)
from skgd.features.text import Line, number, plus, quoted
from skgd.features.trig import STEP, sincos

# One step may turn a wave by this many radians at the ends of the data. Further, the quadratic
# model of the loss is worthless and the step could land beside another peak.
REACH = 1.0

# What is known of each wave. `span` and `middle` describe its column's training range, `slowest`
# and `fastest` bound its angular frequency, and its angle is zero at `origin`. Its frequency is
# `order` times that of the wave at the position `parent`, which for a fundamental is itself.
WAVE = np.dtype(
    [
        ("column", np.intp),
        ("parent", np.intp),
        ("order", np.intp),
        ("learned", bool),
        ("held", bool),
    ]
    + [
        (name, np.float64)
        for name in ("frequency", "origin", "middle", "span", "slowest", "fastest")
    ]
)


def new_waves(columns: Array, frequencies: Any, axes: list[Axis]) -> Array:
    """Return learned waves on the given columns, with their origin at zero."""
    waves = np.zeros(len(columns), WAVE)
    waves["column"], waves["frequency"], waves["learned"] = columns, frequencies, True
    waves["parent"], waves["order"] = np.arange(len(waves)), 1
    waves["span"] = [axis.span for axis in axes]
    waves["middle"] = [axis.low + axis.span / 2 for axis in axes]
    waves["slowest"] = [axis.bottom * axis.unit for axis in axes]
    waves["fastest"] = [axis.top * axis.unit * axis.searchable for axis in axes]
    return waves


@dataclass(frozen=True, eq=False)
class WaveBasis(Basis):
    #: One `WAVE` each.
    waves: Array
    takes_missing: bool = field(default=False, kw_only=True)
    #: Whether the fit saw a missing value, so that the formula must allow for one.
    saw_missing: bool = field(default=False, kw_only=True)

    @property
    def params(self) -> Array:
        return self.waves["frequency"][self.waves["learned"]]

    @property
    def groups(self) -> tuple[Group, ...]:
        return (Group.plain("wave", np.arange(self.n_terms)),)

    def with_params(self, params: Array) -> Self:
        return self.changed(frequency=self.frequencies(params)) if len(params) else self

    def held(self) -> Self:
        return self.changed(held=self.waves["learned"], learned=False)

    def released(self) -> Self:
        return self.changed(learned=self.waves["held"] | self.waves["learned"], held=False)

    def changed(self, **fields: Any) -> Self:
        waves = self.waves.copy()
        for name, values in fields.items():
            waves[name] = values
        return replace(self, waves=waves)

    def frequencies(self, params: Array) -> Array:
        """Return the frequencies of all waves, given those that are learned."""
        frequencies = np.empty(params.shape[:-1] + self.waves.shape)
        frequencies[...] = self.waves["frequency"]
        frequencies[..., self.waves["learned"]] = params
        return frequencies[..., self.waves["parent"]] * self.waves["order"]

    def steps(self, from_middle: Array, frequencies: Array) -> Array:
        """Return angles for `sincos`. That at the middle is rounded once for all rows, so a large
        offset adds no noise."""
        at_middle = frequencies * (self.waves["middle"] - self.waves["origin"])
        steps = from_middle * (frequencies / STEP)
        steps += np.fmod(at_middle, 2 * np.pi) / STEP
        return steps

    def param_names(self, columns: list[str]) -> list[str]:
        first = self.names(columns)[:: self.n_terms // max(len(self.waves), 1) or 1]
        return [f"θ of {first[j]}" for j in np.flatnonzero(self.waves["learned"])]

    def limits(self) -> Limits:
        waves, start = self.waves[self.waves["learned"]], self.params
        lever = np.abs(waves["middle"] - waves["origin"]) + waves["span"] / 2
        # A column with few values has no fastest frequency, and holds its wave where it starts.
        slowest = np.where(waves["fastest"] > 0, waves["slowest"], start)
        return Limits(
            np.minimum(start, slowest), np.maximum(start, waves["fastest"]), REACH / lever
        )

    def width(self, sparse: bool) -> int:
        return 7 * len(self.waves)

    def scales(self, deviations: Array) -> Array:
        return np.where(deviations > 1e-8, np.sqrt(0.5), 0.0)

    def turns(self) -> list[tuple[int, float]]:
        counts = np.abs(self.waves["frequency"]) * self.waves["span"] / (2 * np.pi)
        return list(zip(self.waves["column"].tolist(), counts, strict=True))

    def shapes(self, raw_coef: Array) -> list[Shape]:
        waves, phasors, shapes = self.waves, self.raw_phasors(raw_coef), []
        for j in np.flatnonzero((waves["order"] == 1) & (waves["frequency"] != 0)):
            wave, own = waves[j], waves["parent"] == j
            # A textbook rule may take a frequency through zero.
            z = phasors[:, own] if wave["frequency"] > 0 else -phasors[:, own].conj()
            param = int(waves["learned"][:j].sum()) if wave["learned"] else None
            period = float(2 * np.pi / abs(wave["frequency"]))
            if wave["fastest"] or z.any():
                shapes.append(
                    Shape(
                        int(wave["column"]),
                        period,
                        waves["order"][own],
                        z,
                        wave["middle"],
                        np.flatnonzero(own.repeat(self.n_terms // len(waves))),
                        param,
                    )
                )
        return shapes

    def raw_phasors(self, raw_coef: Array) -> Array:
        """Return those of the angles that are measured from zero."""
        return self.phasors(raw_coef)

    def phasors(self, coef: Array) -> Array:
        """Return ``amplitude·exp(i·phase)`` per output and wave."""
        raise NotImplementedError

    def leverage(self, j: int) -> float:
        """Return how much an error in a wave's frequency counts: by its greatest angle."""
        wave = self.waves[j]
        return abs(wave["frequency"]) * (abs(wave["middle"]) + wave["span"] / 2) / 10


@dataclass(frozen=True, eq=False)
class SingleWaveBasis(WaveBasis, tag="single waves"):
    function: str
    #: Per wave, whether the search has yet to find its frequency, or has found none.
    unplaced: Array

    @property
    def n_terms(self) -> int:
        return len(self.waves)

    @property
    def pending(self) -> str | None:  # type: ignore[override]
        return "frequencies" if self.unplaced.any() else None

    @property
    def columns(self) -> Array:  # type: ignore[override]
        return self.waves["column"]

    def limits(self) -> Limits:
        """A wave that the search did not find would only chase noise, so it stays as it starts."""
        lower, upper, reach = super().limits()
        return Limits(*np.where(self.unplaced, self.params, [lower, upper]), reach)  # type: ignore[call-arg]

    def scales(self, deviations: Array) -> Array:
        """On a column with few values a wave has nothing to show, and stays at zero."""
        return super().scales(deviations) * ~(self.unplaced & (self.waves["fastest"] == 0))

    def shapes(self, raw_coef: Array) -> list[Shape]:
        """A wave that the search did not find is one more smooth term, and no cycle."""
        return [shape for shape in super().shapes(raw_coef) if not self.unplaced[shape.terms[0]]]

    def without_frequency_search(self, stats: ColumnStats) -> Self:
        return replace(self, unplaced=np.zeros_like(self.unplaced))

    def expand(self, X: Matrix, params: Array) -> Expansion:
        x = take_columns(X, self.waves["column"]).T
        waves = sincos(self.steps(x - self.waves["middle"], params).T).T
        x -= self.waves["origin"]
        sine = self.function == "sin"
        terms = (waves.real if sine else waves.imag).copy(order="F")
        other, sign = (waves.imag, 1) if sine else (waves.real, -1)

        def link_sums(factors: Array, order: int) -> Array:
            return sign * dot(factors, x * other) if order == 1 else -dot(factors, x * x * terms)

        return Expansion(terms, lambda coef: x * other * (sign * coef), link_sums)

    def links(self) -> tuple[Array, Array]:
        return np.arange(self.n_terms), np.arange(self.n_terms)

    def reads(self) -> tuple[Array, Array]:
        return np.arange(self.n_terms), self.waves["column"]

    def phasors(self, coef: Array) -> Array:
        return coef * (1 + 0j if self.function == "sin" else 1j)

    def raw_phasors(self, raw_coef: Array) -> Array:
        return self.phasors(raw_coef) * np.exp(-1j * self.waves["frequency"] * self.waves["origin"])

    def held(self) -> Self:
        return self

    def names(self, columns: list[str], digits: int = 4) -> list[str]:
        names = []
        for j, wave in enumerate(self.waves):
            x, leverage = quoted(columns[wave["column"]]), self.leverage(j)
            if wave["origin"]:
                x = f"({plus(x, number(-wave['origin'], digits, leverage))})"
                leverage = abs(wave["frequency"]) * wave["span"] / 5
            names.append(f"{self.function}({number(wave['frequency'], digits, leverage)}*{x})")
        return names

    def write(self, coef: Array, columns: list[str], digits: int) -> list[Line]:
        return list(map(Line, coef, self.names(columns, digits)))


class SingleWave(BasisMap):
    """The base class of one wave on each column, either the sine or the cosine."""

    function: ClassVar[str]

    def __init__(self, columns: Any = None, frequency: float | None = None) -> None:
        self.columns = columns
        self.frequency = frequency

    def basis(self, stats: ColumnStats) -> Basis:
        start = self.frequency
        if start is not None and not (isinstance(start, Real) and 0 < float(start) < np.inf):
            raise ValueError(f"frequency must be a positive number or None, got {start!r}.")
        columns = self.positions(stats)
        stats.check_columns(may_miss=~np.isin(np.arange(stats.schema.n_columns), columns))
        waves = new_waves(columns, 0, [stats.axis(column) for column in columns])
        waves["frequency"] = start or 2 * np.pi / waves["span"]  # else one cycle per span
        return SingleWaveBasis(
            waves, self.function, np.isin(columns, list(stats.schema.levels)) | (start is None)
        )


class Sine(SingleWave):
    """``sin(θ·x)`` on each chosen column, with θ learned.

    Parameters
    ----------
    columns : int, str or list of these, optional
        Positions or names; all columns by default.
    frequency : float, optional
        The angular frequency to start from. By default the fit searches for one. If the data shows
        none, the wave starts at one cycle over the column's range, and is not in ``cycles_``.
    """

    function = "sin"


class Cosine(SingleWave):
    """``cos(θ·x)`` on each chosen column, with θ learned.

    Parameters
    ----------
    columns : int, str or list of these, optional
        Positions or names; all columns by default.
    frequency : float, optional
        The angular frequency to start from. By default the fit searches for one. If the data shows
        none, the wave starts at one cycle over the column's range, and is not in ``cycles_``.
    """

    function = "cos"
