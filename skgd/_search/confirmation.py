"""Decide which of the waves that a search has found are cycles of an additive model."""

from __future__ import annotations

from typing import Any

import numpy as np

from skgd._data import ColumnStats, Distribution
from skgd._search.additive import AdditiveModel
from skgd._search.candidates import FALSE_ALARM
from skgd._search.evidence import choose, excess_noise, wald_evidence
from skgd._search.score_test import threshold
from skgd._types import Array
from skgd.features.cycles import CycleBasis

# A wave must come round this often over the bulk of its column, or a curve can draw it as well.
FEWEST_TURNS = 2
# A wave whose correlation with a slow one is this high is its alias.
ALIASED = 0.7
# A wave within so many cycles per span of a harmonic of a calendar's shape is that harmonic.
SAME_TURNS = 0.15


def is_beyond_curves(frequency: float, values: Distribution) -> bool:
    """Whether a wave is not slow, nor the alias of a slow one on nearly even values."""
    low, first, third, high = values.quantiles([0.05, 0.25, 0.75, 0.95])
    turns = frequency * min(high - low, 2 * (third - first)) / (2 * np.pi)
    if turns <= 4 * FEWEST_TURNS:
        return turns > FEWEST_TURNS
    x = values.quantiles(np.random.default_rng(0).random(500)) - values.values[0]
    near = frequency * (1 + np.linspace(-1, 1, 13) * FEWEST_TURNS / turns)
    return np.abs(np.exp(1j * near[:, None] * x).mean(axis=1)).max() < ALIASED


def seasons_of(model: AdditiveModel, column: int) -> list[Any]:
    return [part for part in model.parts if part.kind == "season" and part.columns[0] == column]


def _draws(season: Any, wave: Array) -> bool:
    """Whether a wave is one of the harmonics of a calendar's shape."""
    period = season.factors[0].period
    order = wave["frequency"] * period / (2 * np.pi)
    nearest = np.clip(np.rint(order), 1, season.n_terms // 2)
    return abs(order - nearest) * wave["span"] / period < SAME_TURNS


def with_confirmed(
    model: AdditiveModel, found: CycleBasis, stats: ColumnStats, n_columns: int, doubt: float
) -> AdditiveModel:
    """Keep the cycles that have evidence beside the curve or the trend, once that has made way."""
    (column,), waves = found.columns, found.waves
    values, fundamentals = stats.distribution(column), np.flatnonzero(waves["order"] == 1)
    seasons = seasons_of(model, column)
    beyond = [
        j
        for j in fundamentals
        if is_beyond_curves(waves["frequency"][j], values)
        and not any(_draws(season, waves[j]) for season in seasons)
    ]
    found = found.only(np.isin(waves["parent"], beyond))
    if not found.n_terms:
        return model
    curves = [part for part in model.parts if part.kind == "curve" and part.columns[0] == column]
    held = found.held()
    grown = model.changed([held], curves, n_steps=3 if model.task.loss.quadratic else 6)
    if curves and not grown.draft.exact and (chosen := choose(grown, curves, lambda _: 0, 1)):
        grown = grown.with_chosen(chosen, 2)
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
