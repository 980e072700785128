"""Curves and categories: groups of terms whose penalties are learned from the data."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from skgd._data import ColumnStats, Distribution, is_dense
from skgd._schema import MAX_LEVELS, UNSEEN
from skgd._types import Array, Matrix
from skgd.features.base import BasisMap
from skgd.features.basis import Basis, Expansion, Group
from skgd.features.factors import Knots, Levels
from skgd.features.sums import Sum
from skgd.features.tables import CurveBasis, LevelBasis
from skgd.features.text import Line, number, quoted

# More knots than this predict no better on real tables, and cost more.
N_KNOTS, MAX_KNOTS = 24, 1000


class Spline(BasisMap):
    """A curve per column, with knots at quantiles and a learned smoothness.

    It is straight between the knots, and level beyond the training range. A missing value has an
    effect of its own or, if the fit saw none in that column, the average effect.

    Parameters
    ----------
    columns : int, str or list of these, optional
        Positions or names; all columns by default. Those of categories get an effect per level.
    n_knots : int or "auto", default="auto"
        The most knots per column. ``"auto"`` is 24.
    """

    def __init__(self, columns: Any = None, n_knots: int | str = "auto") -> None:
        self.columns = columns
        self.n_knots = n_knots

    @property
    def takes_missing(self) -> bool:  # type: ignore[override]
        return self.columns is None

    def basis(self, stats: ColumnStats) -> Basis:
        n_knots: Any = N_KNOTS if self.n_knots == "auto" else self.n_knots
        if not (isinstance(n_knots, Integral) and 2 <= int(n_knots) <= MAX_KNOTS):
            raise ValueError(
                f"n_knots must be 'auto' or a whole number from 2 to {MAX_KNOTS}, got {n_knots!r}."
            )
        stats.check_columns(may_miss=True)
        numbers, categories = stats.schema.split(self.positions(stats))
        curves = [curve(stats, f) for j in numbers if (f := knots(stats, j, int(n_knots)))]
        slopes = SlopeBasis.of(stats, numbers, held=numbers)
        effects = level_effects(stats, categories, "category", takes_missing=True)
        return Sum.of([slopes, *filter(None, curves), *missing_effects(stats, numbers), *effects])


class Categories(BasisMap):
    """An effect per level, shrunk towards the average by a learned amount.

    A level that the fit has not seen gets the average effect.

    Parameters
    ----------
    columns : int, str or list of these, optional
        Positions or names. They count as categories, also if they hold whole numbers. By default,
        the columns of text and categories.
    """

    def __init__(self, columns: Any = None) -> None:
        self.columns = columns

    def basis(self, stats: ColumnStats) -> Basis:
        columns = self.positions(stats)
        columns = stats.schema.split(columns)[1] if self.columns is None else columns
        effects = level_effects(stats, columns, "category")
        return Sum.of(effects) if effects else SlopeBasis.of(stats, columns[:0])


@dataclass(frozen=True, eq=False)
class SlopeBasis(Basis, tag="slopes"):
    """Linear terms with a penalty of their own, perhaps held to a range. NaN counts as the mean."""

    columns: Array
    means: Array
    #: Two rows, which are infinite for a term that goes on.
    bounds: Array
    saw_missing: Array
    name: str = "slopes"
    takes_missing = True

    @classmethod
    def of(
        cls, stats: ColumnStats, columns: Array, held: Any = (), name: str = "slopes"
    ) -> SlopeBasis:
        means, missing = stats.moments.mean[columns], stats.has_missing[columns]
        for j in np.flatnonzero(missing):
            present = stats.distribution(columns[j])
            means[j] = present.values @ present.shares if len(present.values) else 0
        ends = np.nan_to_num(np.array(stats.range)[:, columns])
        return cls(
            columns,
            means,
            np.where(np.isin(columns, held), ends, [[-np.inf], [np.inf]]),
            missing,
            name,
        )

    @property
    def n_terms(self) -> int:
        return len(self.columns)

    @property
    def groups(self) -> tuple[Group, ...]:
        group = Group(self.name, np.arange(self.n_terms), self.name, own=True, standardised=True)
        return (group,) if self.n_terms else ()

    def expand(self, X: Matrix, params: Array) -> Expansion:
        terms = X[:, self.columns]
        # The range of a sparse column holds 0, so only its stored entries can change.
        values, own = (terms, slice(None)) if is_dense(terms) else (terms.data, terms.indices)
        if np.isfinite(self.bounds).any():
            values.clip(*self.bounds[:, own], out=values)
        if np.isnan(values.sum()):
            np.copyto(values, self.means[own], where=np.isnan(values))
        return Expansion(terms)

    def width(self, sparse: bool) -> int:
        return 0 if sparse else self.n_terms

    def reads(self) -> tuple[Array, Array]:
        return np.arange(self.n_terms), self.columns

    def names(self, columns: list[str], digits: int = 4) -> list[str]:
        names = []
        for j, column in enumerate(self.columns):
            text, (low, high) = quoted(columns[column]), self.bounds[:, j]
            if np.isfinite(low):
                far = abs(self.means[j]) / (high - low or 1)
                text = f"clip({text}, {number(low, digits, far)}, {number(high, digits, far)})"
            if self.saw_missing[j]:
                text = f"nan_to_num({text}, nan={number(self.means[j], 2 * digits + 2)})"
            names.append(text)
        return names

    def write(self, coef: Array, columns: list[str], digits: int) -> list[Line]:
        return [Line(coef[j], name, term=j) for j, name in enumerate(self.names(columns, digits))]


def knots(stats: ColumnStats, column: int, n_knots: int = N_KNOTS) -> Knots | None:
    """Return the terms of a curve, unless the column has one value only."""
    present = stats.distribution(column)
    if len(present.values) < 2:
        return None
    return Knots.at_quantiles(column, present, n_knots, bool(stats.has_missing[column]))


def curve(stats: ColumnStats, factor: Knots) -> CurveBasis | None:
    """Return what bends a column's line, unless it has two values only."""
    if factor.n_terms < 2:
        return None
    return CurveBasis((factor,), f"curve of {stats.schema.names[factor.column]}", "curve")


def missing_effects(stats: ColumnStats, columns: Array) -> list[LevelBasis]:
    flags = (
        Levels(j, np.eye(2, 1), np.array([np.nan]), (None,))
        for j in columns[stats.has_missing[columns]]
    )
    return [
        LevelBasis((flag,), f"missing {stats.schema.names[flag.column]}", "missing")
        for flag in flags
    ]


def level_effects(
    stats: ColumnStats, columns: Array, kind: str, takes_missing: bool = False
) -> list[LevelBasis]:
    effects = []
    for column, seen in zip(columns, stats.tally(columns), strict=True):
        name, labels = stats.schema.names[column], stats.schema.levels.get(column)
        if labels is None:
            _require_levels(name, seen)
        else:
            seen = seen.where(seen.values != UNSEEN if labels else seen.values > np.inf)
        if len(seen.values):
            effects.append(
                LevelBasis((Levels.indicators(column, seen, labels),), name, kind, takes_missing)
            )
    return effects


def _require_levels(name: str, seen: Distribution) -> None:
    if (np.nan_to_num(seen.values) % 1).any():
        raise ValueError(
            f"Column {name!r} holds numbers that are not whole, so it cannot count as categories. "
            "Use Spline for it, or give it the dtype category."
        )
    if len(seen.values) > MAX_LEVELS:
        raise ValueError(
            f"Column {name!r} has {len(seen.values):,} levels, and the limit is {MAX_LEVELS:,}."
        )
