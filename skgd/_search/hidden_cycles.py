"""Look for cycles in what an additive model leaves, or draws as a curve or a trend."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from skgd._data import Axis, ColumnStats, MemoryRows
from skgd._model import Outputs
from skgd._objective import Options, Task
from skgd._penalty import Penalty
from skgd._schema import Schema
from skgd._search.additive import AdditiveModel
from skgd._search.candidates import FALSE_ALARM, standing_peaks
from skgd._search.evidence import wald_evidence
from skgd._search.forward import search
from skgd._search.score_test import threshold
from skgd._search.spectrum import OVERSAMPLING, Spectrum
from skgd.features.cycles import DEEP_COLUMNS, CycleBasis, Cycles
from skgd.features.polynomial import LinearBasis
from skgd.features.sums import Sum
from skgd.losses import SquaredError

# Among more than a few columns, those that are not time-like are searched up to this many cycles.
TABLE_CYCLES = 256
# A wave must come round this often between the 5% and the 95% quantile of its column, or a curve
# can draw it as well.
FEWEST_TURNS = 2
# The parts that could be standing in for a cycle.
SMOOTH = "curve", "trend", "jump"


def with_cycles(
    model: AdditiveModel, stats: ColumnStats, columns: list[int], timelike: list[int]
) -> AdditiveModel:
    searchable = [j for j in columns if len(stats.distribution(j).values) >= 12]
    few = len(searchable) <= DEEP_COLUMNS
    for column in searchable:
        if model.draft.exact:
            break
        found = _search_column(
            model, column, few or column in timelike, FALSE_ALARM / len(searchable)
        )
        if found is not None:
            found = replace(found, takes_missing=True, saw_missing=bool(stats.has_missing[column]))
            model = _with_confirmed(model, found, stats, len(searchable))
    return model


def _search_column(
    model: AdditiveModel, column: int, deep: bool, chance: float
) -> CycleBasis | None:
    """Search a least-squares problem in one column, whose target is its partial residual."""
    gradients, curvatures = model.derivatives
    x, w = model.rows.column(column), curvatures.mean(axis=0)
    smooth = model.effect(
        [p for p in model.parts if getattr(p, "kind", "") in SMOOTH and p.columns[0] == column]
    )
    if not (present := x == x).any():
        return None
    axis = Axis.of(x, x[present].min(), x[present].max(), len(x))
    kept = axis.holds(x)
    if not axis.searchable:
        return None
    x, w, z = x[kept], w[kept], (smooth - gradients / w)[:, kept]
    axis = (
        (axis if axis.on_grid else axis.deepened(x))
        if deep
        else axis.up_to(min(axis.top, TABLE_CYCLES))
    )
    line = np.polynomial.polynomial.polyvander((x - axis.low) / axis.span, 1)
    left = z - np.linalg.lstsq(line.T * w @ line, line.T * w @ z.T)[0].T @ line.T
    ones = np.ones(len(z))
    spectrum = Spectrum.of(
        column, axis, axis.sums(x, left * w), ones, ones, False, OVERSAMPLING // 2
    )
    if not len(standing_peaks(spectrum, 10, 10 * chance)[0]):
        return None

    stats = ColumnStats(MemoryRows(x[:, None], z.T, w / w.mean()), Schema(1), centred=True)
    count = model.posterior.objective.count * kept.mean()
    task = Task(stats, SquaredError(), Outputs(len(z)), Penalty(), Options(), np.empty(0), count)
    cycles = replace(Cycles(0, harmonics="auto").basis(stats), n_wanted=None, axes={0: axis})  # type: ignore[type-var]
    found = search(task, Sum((LinearBasis(np.arange(1), True), cycles)))[0].parts[1]
    assert isinstance(found, CycleBasis)
    return (
        replace(found.changed(column=column), columns=np.array([column])) if found.n_terms else None
    )


def _with_confirmed(
    model: AdditiveModel, found: CycleBasis, stats: ColumnStats, n_columns: int
) -> AdditiveModel:
    """Keep the cycles that have evidence beside the curve or the trend, once that has made way."""
    (column,), waves = found.columns, found.waves
    bulk = np.ptp(stats.distribution(column).quantiles([0.05, 0.95]))
    found = found.only((waves["frequency"] * bulk > 2 * np.pi * FEWEST_TURNS)[waves["parent"]])
    if not found.n_terms:
        return model
    grown = model.changed([*model.parts, found.held()], {}, model.steps(3))
    start, waves = grown.start_of(grown.loose[-1]), found.waves
    confirmed = np.zeros(len(waves), dtype=bool)
    for parent in np.unique(waves["parent"]):
        terms = start + np.flatnonzero((waves["parent"] == parent).repeat(2))
        turns = waves["frequency"][parent] * waves["span"][parent] / (2 * np.pi)
        needed = threshold(FALSE_ALARM / n_columns / turns, len(terms) * grown.draft.freedom)
        confirmed[waves["parent"] == parent] = wald_evidence(grown, terms) > needed
    if confirmed.all():
        return grown
    return (
        model.changed([*model.parts, found.only(confirmed).held()], {}, model.steps(3))
        if confirmed.any()
        else model
    )
