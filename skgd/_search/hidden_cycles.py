"""Look for cycles in what an additive model leaves, or draws as a curve or a trend."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from skgd._data import Axis, ColumnStats, Distribution, MemoryRows
from skgd._model import Outputs
from skgd._objective import Options, Task
from skgd._penalty import Penalty
from skgd._schema import Schema
from skgd._search.additive import AdditiveModel
from skgd._search.candidates import FALSE_ALARM, standing_peaks
from skgd._search.confirmation import is_beyond_curves, seasons_of, with_confirmed
from skgd._search.forward import search
from skgd._search.spectrum import OVERSAMPLING, Spectrum
from skgd._search.standing import might_stand_out
from skgd._types import Array
from skgd.features.cycles import DEEP_COLUMNS, CycleBasis, Cycles
from skgd.features.polynomial import LinearBasis
from skgd.features.sums import Sum
from skgd.losses import SquaredError

# Among more than a few columns, those that are not time-like are searched up to this many cycles,
# and need this many times the evidence. Neighbours on a map, say, are no independent rows.
TABLE_CYCLES, TABLE_DOUBT = 256, 3
# A cycle's variance must be this share of the noise's, or it is not worth its place in a formula.
LEAST_SHARE = 0.015
# What a calendar leaves is mostly the sidebands of its shapes, so only so many waves are sought.
WAVES_BESIDE_SEASONS = 12
# The first look at a periodogram allows so many times the false alarms of the tests after it.
# With fewer it would turn away weak cycles that those accept.
LENIENCE = 10
# So many peaks of a periodogram are looked at.
PEAKS = 20
# Rows are clumped if, in so many stretches of their range, two fall together this much more often
# than evenly spread ones.
STRETCHES, CLUMPED = 32, 2
# Of many outputs, so many combinations are searched.
MOST_OUTPUTS = 4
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
            model, stats, column, few or column in timelike, FALSE_ALARM / len(searchable)
        )
        if found is not None:
            found = replace(found, takes_missing=True, saw_missing=bool(stats.has_missing[column]))
            model = with_confirmed(
                model,
                found,
                stats,
                len(searchable),
                1 if few or column in timelike else TABLE_DOUBT,
            )
    return model


def _search_column(
    model: AdditiveModel, stats: ColumnStats, column: int, deep: bool, chance: float
) -> CycleBasis | None:
    """Search a least-squares problem in one column, whose target is its partial residual."""
    gradients, curvatures = model.gradients, model.curvatures
    x, w = model.rows.column(column), curvatures.mean(axis=0)
    if model.task.loss.needs_scale:  # an outlier has no curvature, and would get a huge target
        w = np.ones(len(x)) if model.rows.w is None else model.rows.w
        w = w * (curvatures.mean() / w.mean())
    smooth = model.effect([p for p in model.parts if p.kind in SMOOTH and p.columns[0] == column])
    if not (present := x == x).any():
        return None
    axis = Axis.of(x, x[present].min(), x[present].max(), len(x))
    kept = axis.holds(x)
    if not axis.searchable:
        return None
    x, w, z = x[kept], w[kept], (smooth - gradients / w)[:, kept]
    left = _beside_a_line(z, (x - axis.low) / axis.span, w)
    mixing = _independent_outputs(left, w)
    z, left = mixing @ z, mixing @ left
    promising = partial(_is_promising, x, left, w, stats.distribution(column), LENIENCE * chance)
    if deep and not axis.on_grid:  # finding the first alias takes longer than this look
        if not promising(axis.deepest(), rough=True):
            return None
        axis = axis.deepened(x)
    elif not deep:
        axis = axis.up_to(min(axis.top, TABLE_CYCLES))
    if not promising(axis):
        return None

    stats = ColumnStats(MemoryRows(x[:, None], z.T, w / w.mean()), Schema(1), centred=True)
    count = model.posterior.objective.count * kept.mean()
    task = Task(stats, SquaredError(), Outputs(len(z)), Penalty(), Options(), np.empty(0), count)
    cycles = replace(Cycles(0, harmonics="auto").basis(stats), n_wanted=None, axes={0: axis})  # type: ignore[type-var]
    if seasons_of(model, column):
        cycles = replace(cycles, most_waves=WAVES_BESIDE_SEASONS)  # type: ignore[type-var]
    draft = search(task, Sum((LinearBasis(np.arange(1), True), cycles)))[1]
    assert draft is not None
    found: CycleBasis = draft.part(1)
    powers = np.abs(found.phasors(draft.weights[:, 2:])) ** 2 / 2
    shares = np.bincount(found.waves["parent"], powers.sum(axis=0), len(found.waves)) / (
        draft.size + 1e-300
    )
    found = replace(found, axes={}).only(shares[found.waves["parent"]] > LEAST_SHARE)
    return (
        replace(found.changed(column=column), columns=np.array([column])) if found.n_terms else None
    )


def _beside_a_line(z: Array, x: Array, w: Array) -> Array:
    shares = w / w.sum()
    x, z = x - x @ shares, z - (z @ shares)[:, None]
    return z - np.outer(z @ (x * shares) / (x**2 @ shares), x)


def _is_promising(
    x: Array,
    left: Array,
    w: Array,
    values: Distribution,
    chance: float,
    axis: Axis,
    rough: bool = False,
) -> bool:
    """Whether the periodogram of what is `left` has a peak that could pass the later tests."""
    ones = np.ones(len(left))
    spectrum = Spectrum.of(0, axis, axis.sums(x, left * w), ones, ones, False, OVERSAMPLING // 2)
    # The power of a wave with a quarter of the least share, as its harmonics may add the rest.
    least = LEAST_SHARE / 8 * w.sum() * (left**2 @ w).sum() / spectrum.level.sum()
    frequencies, powers = standing_peaks(spectrum, PEAKS, chance, least)
    if rough or not len(frequencies):
        return bool(len(frequencies))
    shares = replace(axis, n_bins=STRETCHES).sums(x, w[None] / w.sum())[0]
    if shares @ shares * STRETCHES < CLUMPED:  # else a cycle's own fringes pass for noise
        frequencies = frequencies[might_stand_out(spectrum, frequencies, powers, chance)]
    return any(is_beyond_curves(f * axis.unit, values) for f in frequencies)


def _independent_outputs(residuals: Array, w: Array) -> Array:
    """Return the main principal components: outputs that move together count once."""
    scatter = residuals * w @ residuals.T / w.sum()
    deviations = np.sqrt(scatter.diagonal()) + 1e-150
    variances, axes = np.linalg.eigh(scatter / deviations / deviations[:, None])
    kept = np.flatnonzero(variances >= 1e-6 * variances[-1])[-MOST_OUTPUTS:]
    return (axes[:, kept] / np.sqrt(variances[kept] + 1e-150)).T / deviations
