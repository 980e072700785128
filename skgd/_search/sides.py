"""What each column of an additive model can bring to a pair."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from skgd._data import ColumnStats, Distribution, dense
from skgd._search.additive import AdditiveModel
from skgd._search.pairs import Side
from skgd._types import Array
from skgd.features.clock import Clock
from skgd.features.cycles import CycleBasis
from skgd.features.factors import Knots, Levels
from skgd.features.seasons import Periodic, SeasonBasis
from skgd.features.tables import TableBasis

# The terms of a curve, of a shape and of a trend, and the commonest levels. If the size of a shape
# could change faster than a trend's few terms allow, forecasts would rest on its last few rows.
CURVE_TERMS, SEASON_TERMS, TREND_TERMS, LEVEL_TERMS = 5, 8, 3, 12
# So many of a column's cycles may take part, each drawn on so many knots.
CYCLE_SIDES, CYCLE_CELLS = 2, 96


def sides_of(
    model: AdditiveModel, stats: ColumnStats, factors: list[Knots], timelike: list[int]
) -> list[Side]:
    sides = [_numeric(model, stats, factor, factor.column in timelike) for factor in factors]
    for part in model.parts:
        if isinstance(part, SeasonBasis):
            sides.append(_season(model, stats, part))
        elif isinstance(part, CycleBasis):
            sides += _cycles(model, stats, part)
        elif isinstance(part, TableBasis) and part.kind == "category" and part.n_terms > 1:
            (levels,) = part.factors
            assert isinstance(levels, Levels)
            few = levels.commonest(
                Distribution(levels.values, dense(levels.table[[-1]])[0]), LEVEL_TERMS
            )
            sides.append(Side(part.name, few, LEVEL_TERMS, _variance(model.effect([part]))))
    return sides


def _numeric(model: AdditiveModel, stats: ColumnStats, factor: Knots, timelike: bool) -> Side:
    column, values = factor.column, stats.distribution(factor.column)
    own = [
        p for p in model.parts if p.kind in ("curve", "trend", "jump") and p.columns[0] == column
    ]
    if timelike:  # the level goes on beyond the data, and a shape may grow with it
        span = np.ptp(factor.knots) * np.array([0.1, 0.3, 1, 3])
        places = np.concatenate(
            [factor.knots[0] - span[::-1], factor.knots, factor.knots[-1] + span]
        )
        table = np.pad(factor.table[:, :TREND_TERMS], [(len(span),) * 2, (0, 0)], "edge")
        factor = Knots(column, table, places, factor.saw_missing).standardised(values)
    shape = model.slopes(column)[:, None] * (factor.knots - factor.knots[0])
    for part in own:
        shape += part.factors[0].at(factor.knots).combine(model.coefficients[part])  # type: ignore[attr-defined]
    at_values = replace(factor, table=shape.T).at(values.values)
    variance = (
        at_values.square_sums(values.shares) - at_values.correlate(values.shares) ** 2
    ).sum()
    side = Side(
        stats.schema.names[column], factor, TREND_TERMS if timelike else CURVE_TERMS, variance
    )
    return side.with_own_shape(shape, values)


def _season(model: AdditiveModel, stats: ColumnStats, part: SeasonBasis) -> Side:
    (factor,) = part.factors
    assert isinstance(factor, Periodic)
    shape, rival = model.coefficients[part] @ factor.table.T, ""
    for other in model.parts if factor.period == 7 else ():
        if isinstance(other, SeasonBasis) and other.name == part.name.replace("week", "day", 1):
            (day,) = other.factors  # what a partner scales is the whole week, its days included
            assert isinstance(day, Periodic)
            times = factor.start + np.linspace(0, 7, len(factor.table))
            days = replace(day, clock=Clock(factor.clock.window)).at(times)
            shape = shape + days.combine(model.coefficients[other])
            rival = other.name
    side = Side(part.name, factor, SEASON_TERMS, _variance(shape), rival)
    return side.with_own_shape(shape, stats.distribution(factor.column))


def _cycles(model: AdditiveModel, stats: ColumnStats, part: CycleBasis) -> list[Side]:
    """Only shapes take part. A lone wave whose size changes is a pair of waves."""
    sides = []
    shapes = part.shapes(part.convert(model.coefficients[part], part.params, to_raw=True))
    for shape in sorted(shapes, key=lambda shape: -np.linalg.norm(shape.phasors))[:CYCLE_SIDES]:
        if len(shape.orders) > 1:
            n_cells, values = (
                max(CYCLE_CELLS, 4 * shape.orders.max()),
                stats.distribution(shape.column),
            )
            blank = Periodic(
                shape.column,
                np.empty((0, 0)),
                shape.period,
                0.0,
                Clock((0, 0)),
                False,
                part.saw_missing,
            )
            factor = blank.with_harmonics(n_cells, np.sort(shape.orders)).standardised(values)
            own = shape.at(np.linspace(0, shape.period, n_cells + 1))
            name = f"cycle of {shape.period:.6g} of {stats.schema.names[shape.column]}"
            sides.append(
                Side(name, factor, SEASON_TERMS, _variance(own)).with_own_shape(own, values)
            )
    return sides


def _variance(effect: Array) -> float:
    return float(effect.var(axis=1).sum())
