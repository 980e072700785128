"""Bases whose terms are read off tables: curves, categories, and pairs of these."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np

from skgd._caching import cached_property
from skgd._data import is_dense, take_columns
from skgd._types import Array, Matrix
from skgd.features.basis import Basis, Expansion, Group
from skgd.features.factors import Factor, Knots, Levels
from skgd.features.text import Line, quoted


@dataclass(frozen=True, eq=False)
class TableBasis(Basis, tag="table"):
    """The products of the terms of one or two factors, with a penalty of their own."""

    factors: tuple[Factor, ...]
    name: str
    kind: str = ""
    takes_missing: bool = True
    #: If it is several groups: the name and kind of each, and where its terms end.
    subgroups: tuple[tuple[str, str, int], ...] = ()

    @cached_property
    def table(self) -> Matrix:
        return reduce(np.kron, (factor.table for factor in self.factors))

    @property
    def n_terms(self) -> int:
        return self.table.shape[1]

    @cached_property
    def columns(self) -> Array:  # type: ignore[override]
        return np.unique([factor.column for factor in self.factors])

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        listed = self.subgroups or ((self.name, self.kind, self.n_terms),)
        terms = np.split(np.arange(self.n_terms), [end for *_, end in listed[:-1]])
        return tuple(
            Group(name, own, kind, own=True)
            for (name, kind, _), own in zip(listed, terms, strict=True)
            if len(own)
        )

    @property
    def is_wide(self) -> bool:  # type: ignore[override]
        return not is_dense(self.table)

    def expand(self, X: Matrix, params: Array) -> Expansion:
        first, *others = (factor.terms(X) for factor in self.factors)
        return Expansion(first.times(others[0], self.table) if others else first)

    def width(self, sparse: bool) -> int:
        return 3 * len(self.factors) ** 2

    def scales(self, deviations: Array) -> Array:
        return np.where(deviations > 1e-7 * deviations.max(), deviations, 0)

    def reads(self) -> tuple[Array, Array]:
        terms = np.arange(self.n_terms)
        return terms.repeat(len(self.columns)), np.tile(self.columns, self.n_terms)

    def names(self, columns: list[str]) -> list[str]:
        texts = [
            [f.text(term, quoted(columns[f.column]), 4) for term in f.table.T] for f in self.factors
        ]
        return reduce(lambda left, right: [f"{a}*{b}" for a in left for b in right], texts)

    @property
    def note(self) -> str:
        return "".join(c if c.isprintable() else " " for c in self.name)

    def write(self, coef: Array, columns: list[str], digits: int) -> list[Line]:
        """Write one function of the wider factor for each term of the narrower."""

        def text(factor: Factor, values: Array) -> str:
            return factor.text(values, quoted(columns[factor.column]), digits)

        if len(self.factors) == 1:
            return [Line(None, text(self.factors[0], self.table @ coef), self.note)]
        narrow, wide = self.factors
        matrix = coef.reshape(narrow.n_terms, wide.n_terms)
        if narrow.n_terms > wide.n_terms:
            narrow, wide, matrix = wide, narrow, matrix.T
        rows = zip(narrow.table.T, matrix @ wide.table.T, strict=True)
        return [
            Line(None, f"{text(narrow, term)}*{text(wide, values)}", self.note)
            for term, values in rows
        ]


@dataclass(frozen=True, eq=False)
class CurveBasis(TableBasis, tag="curve"):
    """Its raw terms are tents, so a coefficient is the curve's height at a knot, over the first."""

    @property
    def _knots(self) -> Knots:
        assert isinstance(self.factors[0], Knots)
        return self.factors[0]

    @cached_property
    def _mixing(self) -> tuple[Array, Array]:
        heights = (self.table[1:] - self.table[0]).T
        return heights, np.linalg.inv(heights)

    def mixing(self) -> tuple[Matrix, Matrix]:
        return self._mixing

    def variance_beyond(self, X: Matrix, ridge: Array) -> Array:
        """The curve would go on as Brownian motion, which gains six times its variance per span."""
        x, knots = take_columns(X, self.columns)[0], self._knots.knots
        spans = np.nan_to_num(np.abs(x - x.clip(knots[0], knots[-1]))) / np.ptp(knots)
        return 6 * spans / (ridge.max() or np.inf)

    def constants(self) -> Array:
        return self.table[0]

    def names(self, columns: list[str]) -> list[str]:
        name, means = quoted(columns[self._knots.column]), -self._mixing[1] @ self.table[0]
        tents = np.eye(self.n_terms + 1)[1:]
        return [
            self._knots.text(tent, name, 4, mean) for tent, mean in zip(tents, means, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class LevelBasis(TableBasis, tag="level effects"):
    """An indicator per level. Of the kind "linear" it has no penalty of its own."""

    @property
    def _levels(self) -> Levels:
        assert isinstance(self.factors[0], Levels)
        return self.factors[0]

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        terms = np.arange(self.n_terms)
        return (Group.plain("linear", terms),) if self.kind == "linear" else super().groups

    def names(self, columns: list[str]) -> list[str]:
        return self._levels.conditions(quoted(columns[self._levels.column]))

    def write(self, coef: Array, columns: list[str], digits: int) -> list[Line]:
        """Effects are written from that of any other value, which the constant takes up."""
        other = float((self.table @ coef)[-1])
        named = zip(coef - other, self.names(columns), self._levels.labels, strict=True)
        return [
            *(Line(c, text, "missing" * (label is None)) for c, text, label in named),
            Line(other, ""),
        ]
