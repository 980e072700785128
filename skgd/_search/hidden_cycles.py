"""Look for cycles in what an additive model leaves, or draws as a curve or a trend."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skgd._data import Axis, ColumnStats, Distribution, MemoryRows
from skgd._model import Outputs
from skgd._objective import Options, Task
from skgd._penalty import Penalty
from skgd._schema import Schema
from skgd._search.additive import AdditiveModel
from skgd._search.candidates import FALSE_ALARM, standing_peaks
from skgd._search.evidence import choose, excess_noise, wald_evidence
from skgd._search.forward import search
from skgd._search.score_test import threshold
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
# A wave must come round this often over the bulk of its column, or a curve can draw it as well.
FEWEST_TURNS = 2
# A wave whose correlation with a slow one is this high is its alias.
ALIASED = 0.7
# A cycle's variance must be this share of the noise's, or it is not worth its place in a formula.
LEAST_SHARE = 0.015
# What a calendar leaves is mostly the sidebands of its shapes, so only so many waves are sought.
WAVES_BESIDE_SEASONS = 12
# A wave within so many cycles per span of a harmonic of such a shape is that harmonic.
SAME_TURNS = 0.15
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
            model = _with_confirmed(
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
    promising = partial(_is_promising, x, left, w, stats.distribution(column), 10 * chance)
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
    if _seasons(model, column):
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
    least = LEAST_SHARE / 8 * w.sum() * (left**2 @ w).sum() / spectrum.level.sum()
    frequencies, powers = standing_peaks(spectrum, PEAKS, chance, least)
    if rough or not len(frequencies):
        return bool(len(frequencies))
    shares = replace(axis, n_bins=STRETCHES).sums(x, w[None] / w.sum())[0]
    if shares @ shares * STRETCHES < CLUMPED:  # else a cycle's own fringes pass for noise
        frequencies = frequencies[might_stand_out(spectrum, frequencies, powers, chance)]
    return any(_is_beyond_curves(f * axis.unit, values) for f in frequencies)


def _independent_outputs(residuals: Array, w: Array) -> Array:
    """Return the main principal components: outputs that move together count once."""
    scatter = residuals * w @ residuals.T / w.sum()
    deviations = np.sqrt(scatter.diagonal()) + 1e-150
    variances, axes = np.linalg.eigh(scatter / deviations / deviations[:, None])
    kept = np.flatnonzero(variances >= 1e-6 * variances[-1])[-MOST_OUTPUTS:]
    return (axes[:, kept] / np.sqrt(variances[kept] + 1e-150)).T / deviations


def _is_beyond_curves(frequency: float, values: Distribution) -> bool:
    """Whether a wave is not slow, nor the alias of a slow one on nearly even values."""
    low, first, third, high = values.quantiles([0.05, 0.25, 0.75, 0.95])
    turns = frequency * min(high - low, 2 * (third - first)) / (2 * np.pi)
    if turns <= 4 * FEWEST_TURNS:
        return turns > FEWEST_TURNS
    x = values.quantiles(np.random.default_rng(0).random(500)) - values.values[0]
    near = frequency * (1 + np.linspace(-1, 1, 13) * FEWEST_TURNS / turns)
    return np.abs(np.exp(1j * near[:, None] * x).mean(axis=1)).max() < ALIASED


def _seasons(model: AdditiveModel, column: int) -> list[Any]:
    return [part for part in model.parts if part.kind == "season" and part.columns[0] == column]


def _draws(season: Any, wave: Array) -> bool:
    """Whether a wave is one of the harmonics of a calendar's shape."""
    period = season.factors[0].period
    order = wave["frequency"] * period / (2 * np.pi)
    nearest = np.clip(np.rint(order), 1, season.n_terms // 2)
    return abs(order - nearest) * wave["span"] / period < SAME_TURNS


def _with_confirmed(
    model: AdditiveModel, found: CycleBasis, stats: ColumnStats, n_columns: int, doubt: float
) -> AdditiveModel:
    """Keep the cycles that have evidence beside the curve or the trend, once that has made way."""
    (column,), waves = found.columns, found.waves
    values, fundamentals = stats.distribution(column), np.flatnonzero(waves["order"] == 1)
    beyond = [j for j in fundamentals if _is_beyond_curves(waves["frequency"][j], values)]
    beyond = [
        j for j in beyond if not any(_draws(part, waves[j]) for part in _seasons(model, column))
    ]
    found = found.only(np.isin(waves["parent"], beyond))
    if not found.n_terms:
        return model
    curves = [part for part in model.parts if part.kind == "curve" and part.columns[0] == column]
    held = found.held()
    grown = model.changed([held], curves, n_steps=3 if model.task.loss.quadratic else 6)
    if curves and not grown.draft.exact and (chosen := choose(grown, curves, lambda _: 0, 1)):
        grown = grown.changed(curves, (), {curves[0].groups[0].name: chosen[curves[0]]}, 2)
    confirmed = _confirmed(grown, held, FALSE_ALARM / n_columns, doubt)
    if confirmed.all():
        return grown
    return model.changed([found.only(confirmed).held()], n_steps=3) if confirmed.any() else model


def _confirmed(model: AdditiveModel, cycles: CycleBasis, chance: float, doubt: float) -> Array:
    """Mark the waves of the cycles whose strongest wave has the evidence.

    Harmonics add none: they were picked among many, and the test takes the noise to be white.
    """
    waves, start = cycles.waves, model.start_of(cycles)
    sizes = np.linalg.norm(cycles.phasors(model.coefficients[cycles]), axis=0)
    parents = np.unique(waves["parent"])
    strongest = (sizes * (waves["parent"] == parents[:, None])).argmax(axis=1)
    terms = start + 2 * strongest[:, None] + np.arange(2)
    turns = (waves["frequency"] * waves["span"])[parents] / (2 * np.pi)
    needed = doubt * threshold(chance / turns, 2 * model.draft.freedom)
    evidence = np.array([wald_evidence(model, own) for own in terms])
    if (evidence > needed).any():
        needed *= excess_noise(model, terms.ravel()).reshape(terms.shape).mean(axis=1)
    return np.isin(waves["parent"], parents[evidence > needed])
