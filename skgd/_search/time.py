"""The trend, the calendar's shapes and special dates of a time-like column."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from skgd._data import ColumnStats, without_strays
from skgd._search.additive import AdditiveModel
from skgd._search.evidence import choose, evidence_of
from skgd._types import Array
from skgd.features.additive import SlopeBasis
from skgd.features.basis import Basis
from skgd.features.clock import Clock, whole_days
from skgd.features.seasons import DateBasis, Dates, SeasonBasis, seasons
from skgd.features.trend import jump, trend

# Plain numbers are time-like if they fill this share of an even grid, with at least so many values,
# and the numbers of rows at them deviate by at most this share of their mean.
GRID_FILL, FEWEST_TIMES, UNEVENNESS = 0.3, 40, 0.35
# On a grid, the usual gap of a sample is at most so many of its least.
GAP_RATIO = 100
# The evidence that a trend and a shape need to stay.
TREND_EVIDENCE, SEASON_EVIDENCE = 2.0, 3.0
# That which a jump needs beyond the log of the number of times, and the most jumps.
JUMP_EVIDENCE, MOST_JUMPS = 8.0, 4
# A date is special if its mean residual is so many standard errors from zero. At most so many are.
DATE_ERRORS, MOST_DATES = 3.3, 30
# Steps for the strengths of a new trend and shapes.
TIME_STEPS = 3
# The prior variance of each group of a new trend or shape, as a share of what is still unexplained.
FIRST_SHARE = 0.03


def is_timelike(stats: ColumnStats, column: int) -> bool:
    weights = stats.distribution(column).weights
    if column in stats.schema.times or len(weights) < FEWEST_TIMES:
        return len(weights) >= 6 and column in stats.schema.times
    # Looking at all rows takes a sort, which the sample's gaps can often spare.
    gaps = np.sort(np.diff(stats.distribution(column).values))
    least, usual = gaps[len(gaps) // 500], gaps[len(gaps) // 2]
    even = weights.std() <= UNEVENNESS * weights.mean() and usual < GAP_RATIO * least
    axis = stats.axis(column) if even else None
    return axis is not None and axis.on_grid and axis.n_values >= GRID_FILL * axis.n_bins


def with_time(model: AdditiveModel, stats: ColumnStats, column: int) -> AdditiveModel:
    """Offer the trend and all shapes together, as each may pass for another, and then prune."""
    level = trend(stats, column)
    parts: list[Basis] = [*_seasons(model, stats, column), *([level] if level else [])]
    if not parts or model.draft.exact:
        return model
    strength = 1 / (FIRST_SHARE * model.posterior.objective.count)
    strengths = {
        g.name: strength * (1 if part is level else FIRST_SHARE)
        for part in parts
        for g in part.groups
    }
    model = model.changed(parts, (), strengths, TIME_STEPS)
    weak = [p for p in parts if p is not level and evidence_of(model, p) < SEASON_EVIDENCE]
    return model.without(weak)


def without_needless(model: AdditiveModel) -> AdditiveModel:
    """Drop the trends that have no evidence, and then the slopes that a trend can stand in for."""
    trends = [part for part in model.parts if part.kind == "trend"]
    if model.draft.exact and (plain := model.without(trends)).draft.exact:
        return plain  # without noise, rounding error would count as evidence
    model = model.without([part for part in trends if evidence_of(model, part) < TREND_EVIDENCE])
    columns = [part.columns[0] for part in trends if part in model.parts]
    slopes = [p for p in model.parts[1:] if isinstance(p, SlopeBasis) and p.columns[0] in columns]
    return model.without([part for part in slopes if evidence_of(model, part) < TREND_EVIDENCE])


def with_jumps(model: AdditiveModel, stats: ColumnStats, column: int) -> AdditiveModel:
    """A large jump makes the trend wiggly, and may hide smaller ones until it has been taken."""
    times, positions = np.unique(model.rows.column(column), return_inverse=True)
    needed, room = JUMP_EVIDENCE + np.log(len(times)), MOST_JUMPS
    while room and not model.draft.exact:
        places = _likely_jumps(model, positions, int(np.count_nonzero(times == times)), room)
        candidates = [jump(stats, column, times[j], times[j + 1]) for j in places]
        if not (chosen := candidates and choose(model, candidates, lambda _: needed, room)):
            break
        model, room = model.with_chosen(chosen, 1), room - len(chosen)
    return model


def _likely_jumps(model: AdditiveModel, positions: Array, n_times: int, most: int) -> list[int]:
    """Around a jump the residuals have opposite signs, so their running sum peaks."""
    sums = np.array([np.bincount(positions, row) for row in model.gradients]).cumsum(axis=1)
    sizes = (sums[:, : n_times - 1] ** 2 / model.posterior.dispersion[:, None]).sum(axis=0)
    # A jump this close to an end, or to another, cannot be told from a passing outlier.
    edge = max(n_times // 100, 5)
    places: list[int] = []
    sizes[:edge] = sizes[-edge:] = 0
    while len(places) < most and sizes.any():
        places.append(int(np.argmax(sizes >= (1 - 1e-9) * sizes.max())))
        sizes[places[-1] - edge : places[-1] + edge] = 0
    return places


def with_dates(model: AdditiveModel, stats: ColumnStats, column: int) -> AdditiveModel:
    """Give an effect to the days of the year that stand out year after year."""
    x, clock = model.rows.column(column), _clock(stats, column)
    days, positions = np.unique(whole_days(clock.local(x)), return_inverse=True)
    if len(days) < 366 or np.median(np.diff(days)) > 1 or model.draft.exact:
        return model
    gradients, curvatures = model.gradients, model.curvatures
    # The rows of one day share its weather, so each day counts as one observation.
    residuals = np.array(
        [
            np.bincount(positions, g * (x == x)) / np.sqrt(np.bincount(positions, h))
            for g, h in zip(gradients, curvatures, strict=True)
        ]
    )
    residuals /= 1.2533 * np.abs(residuals).mean(axis=1, keepdims=True) + 1e-300
    kinds = [
        Dates(column, np.empty((0, 0)), np.empty(0), movable, clock) for movable in (False, True)
    ]
    keys = [kind.keys(days) for kind in kinds]
    special: list[list[int]] = [[], []]
    for _ in range(MOST_DATES):
        scores = np.array([_consistent_size(residuals, own) for own in keys])
        kind, key = np.unravel_index(scores.round(9).argmax(), scores.shape)
        if scores[kind, key] < DATE_ERRORS:
            break
        special[kind].append(int(key))
        residuals[:, keys[kind] == key] = 0
    name, parts = stats.schema.names[column], []
    for dates, own, label in zip(kinds, special, ("dates", "movable dates"), strict=True):
        factor = replace(dates, table=np.eye(len(own) + 1, len(own)), values=np.sort(own))
        parts += [DateBasis((factor,), f"{label} of {name}", "dates")] * bool(own)
    strengths = {part.name: 0.1 / model.posterior.objective.count for part in parts}
    return model.changed(parts, (), strengths) if parts else model


def _consistent_size(residuals: Array, keys: Array) -> Array:
    """Return each key's mean residual in standard errors, without its largest: a fluke, maybe."""
    counts, sizes = np.bincount(keys, minlength=420), np.zeros(420)
    for row in residuals:
        sums = np.bincount(keys, row, 420)
        aligned, largest = row * np.sign(sums)[keys], np.zeros(420)
        np.maximum.at(largest, keys, aligned)
        sizes = np.maximum(sizes, (np.abs(sums) - largest) / np.sqrt(np.maximum(counts - 1, 1)))
    return sizes


def _clock(stats: ColumnStats, column: int) -> Clock:
    times = without_strays(stats.distribution(column).values)
    return Clock.of(times[0], times[-1], stats.schema.zones.get(column))


def _seasons(model: AdditiveModel, stats: ColumnStats, column: int) -> list[SeasonBasis]:
    """Return the calendar's shapes, on the wall clock or standard time, whichever fits better."""
    if column not in stats.schema.times:
        return []
    times, wall = stats.distribution(column), _clock(stats, column)
    times = times.where(np.isin(times.values, without_strays(times.values)))
    clocks = (
        [wall, wall.steady()] if np.ptp(wall.local(times.values) - times.values) > 1e-6 else [wall]
    )
    name, missing = stats.schema.names[column], bool(stats.has_missing[column])
    options = [seasons(column, name, times, clock, missing) for clock in clocks]
    if len(options) == 1 or not options[0] or options[0][0].factors[0].period != 1:  # type: ignore[attr-defined]
        return options[0]
    days = [own[0] for own in options]
    return options[1] if days[1] in choose(model, days, lambda _: 0, 1) else options[0]
