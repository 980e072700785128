"""The level of a series: a steady slope, and three Gaussian processes that depart from it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from skgd._data import ColumnStats, without_strays
from skgd._types import Array, Matrix
from skgd.features.additive import SlopeBasis, missing_effects
from skgd.features.base import BasisMap
from skgd.features.basis import Basis
from skgd.features.factors import Knots
from skgd.features.sums import Sum
from skgd.features.tables import TableBasis

# The most knots inside the data, and the fewest distinct times per knot.
N_KNOTS, VALUES_PER_KNOT = 100, 2
# The knots on either side of the data, in spans.
BEYOND = np.array([0.01, 0.02, 0.04, 0.07, 0.12, 0.2, 0.3, 0.5, 1, 2])
# The share of the span over which a change of slope dies away, and those over which bumps do.
BEND_LENGTH, BUMP_LENGTHS = 0.25, (0.05, 0.005)

Covariance = Callable[[Array, Array], Array]


class Trend(BasisMap):
    """The level along a time-like column.

    It is a slope, bends, a random walk, bumps and sudden jumps, each as strong as the data shows.
    Beyond the data the slope goes on, bends die away, the walk and the jumps stay, and bumps fade.

    Parameters
    ----------
    columns : int, str or list of these, optional
        Positions or names. By default the columns of times or, if there are none, all numbers.
    """

    def __init__(self, columns: Any = None) -> None:
        self.columns = columns

    def basis(self, stats: ColumnStats) -> Basis:
        columns, categories = stats.schema.split(self.positions(stats))
        if self.columns is not None and len(categories):
            raise ValueError(
                f"Column {stats.schema.names[categories[0]]!r} holds categories, so no trend."
            )
        columns = (
            np.array(stats.schema.times) if self.columns is None and stats.schema.times else columns
        )
        stats.check_columns(may_miss=True)
        parts = [part for j in columns for part in (slope(stats, j), trend(stats, j)) if part]
        return Sum.of([*parts, *missing_effects(stats, columns)] or [SlopeBasis.of(stats, columns)])


@dataclass(frozen=True, eq=False)
class TrendBasis(TableBasis, tag="trend"):
    #: The search adds them as parts of their own.
    pending: str | None = "jumps"
    #: Per knot and process, the variance that the data cannot tell, for a prior variance of 1.
    unknown: Array = field(kw_only=True)

    def variance_beyond(self, X: Matrix, ridge: Array) -> Array:
        priors = [1 / (ridge[group.terms].max() or np.inf) for group in self.groups]
        return replace(self.factors[0], table=self.unknown).terms(X).combine(np.array([priors]))[0]


def slope(stats: ColumnStats, column: int) -> SlopeBasis:
    """The slope has a strength of its own, so it lasts only as far as the data bears it out."""
    return SlopeBasis.of(stats, np.array([column]), name=f"slope of {stats.schema.names[column]}")


def trend(stats: ColumnStats, column: int) -> TrendBasis | None:
    times, name = stats.distribution(column), stats.schema.names[column]
    values = without_strays(times.values)
    if (n_knots := min(N_KNOTS, len(values) // VALUES_PER_KNOT)) < 3:
        return None
    places, processes = _processes(n_knots)
    knots = values[0] + places * (values[-1] - values[0])
    tables, unknown = [], []
    for raw, left in processes.values():
        tables.append(Knots(column, raw, knots).standardised(times).table)
        unknown.append(left * (np.ptp(tables[-1][:, 0]) / np.ptp(raw[:, 0])) ** 2)
    ends = np.cumsum([table.shape[1] for table in tables]).tolist()
    subgroups = tuple(
        (f"{kind} of {name}", kind, end) for kind, end in zip(processes, ends, strict=True)
    )
    factor = Knots(column, np.hstack(tables), knots, bool(stats.has_missing[column]))
    return TrendBasis(
        (factor,), f"trend of {name}", "trend", subgroups=subgroups, unknown=np.transpose(unknown)
    )


def jump(stats: ColumnStats, column: int, before: float, after: float) -> TableBasis:
    """Return a step from 0 to 1 between two neighbouring times."""
    factor = Knots(
        column, np.array([[0.0], [1.0]]), np.array([before, after]), bool(stats.has_missing[column])
    )
    name = f"jump of {stats.schema.names[column]} at {stats.schema.written(column, after)}"
    return TableBasis((factor.standardised(stats.distribution(column)),), name, "jump")


@lru_cache(maxsize=8)
def _processes(n_knots: int) -> tuple[Array, dict[str, tuple[Array, Array]]]:
    """Return the places of the knots, in spans, and the `_eigenfunctions` of each process."""
    inside = np.linspace(0, 1, n_knots)
    places = np.concatenate([-BEYOND[::-1], inside, 1 + BEYOND])
    processes: dict[str, tuple[Covariance, int]] = {
        "bends": (_bends, 12),
        "walk": (lambda a, b: -np.abs(a - b), 60),
        "long bumps": (lambda a, b: _matern(np.abs(a - b) / BUMP_LENGTHS[0]), 30),
        "short bumps": (lambda a, b: _matern(np.abs(a - b) / BUMP_LENGTHS[1]), N_KNOTS),
    }
    return places, {
        name: _eigenfunctions(covariance, inside, places, rank)
        for name, (covariance, rank) in processes.items()
    }


def _eigenfunctions(
    covariance: Covariance, inside: Array, places: Array, rank: int
) -> tuple[Array, Array]:
    """Return terms that, with independent coefficients, have the covariance on the knots `inside`.

    At the other `places` they take its conditional mean (Nyström's extension). A constant is left
    to the intercept, so the covariance need only be right for differences. Also return the
    variance that the terms leave at each place beyond.
    """
    centring = np.eye(len(inside)) - 1 / len(inside)
    own = covariance(inside[:, None], inside)
    variances, vectors = np.linalg.eigh(centring @ own @ centring)
    variances, vectors = variances[:0:-1][:rank], vectors[:, :0:-1][:, :rank]
    across = covariance(places[:, None], inside)
    terms = (across - own.mean(axis=0)) @ vectors / np.sqrt(variances)
    left = (
        covariance(places, places) - 2 * across.mean(axis=1) + own.mean() - (terms**2).sum(axis=1)
    )
    return terms, left.clip(0) * ((places < 0) | (places > 1))


def _bends(a: Array, b: Array) -> Array:
    """A level whose slope is an Ornstein-Uhlenbeck process: the damped trend of forecasting."""
    lag = np.abs(a - b) / BEND_LENGTH
    return -(lag + np.exp(-lag))


def _matern(lag: Array) -> Array:
    return (1 + lag) * np.exp(-lag)
