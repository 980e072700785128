"""Find the waves of a `Cycles`: periodogram peaks that pass an exact test."""

from dataclasses import replace

import numpy as np

from skgd._search.candidates import (
    FALSE_ALARM,
    RIVALS,
    STIFFNESS,
    Candidates,
    Shortlist,
)
from skgd._search.draft import Draft
from skgd._search.drift import mark_drift
from skgd._search.score_test import ScoreTest, threshold
from skgd._search.spectrum import Spectrum, spectra
from skgd._types import Array
from skgd.features.cycles import SEPARATION, CycleBasis, new_cycles

# More waves go on lowering the error on real series, but time grows with their square.
MAX_WAVES = 80
# A round adds up to this many times the waves that there are.
GROWTH = 2
# Beyond a few waves, a classifier needs so many rows near its boundary for each parameter.
FEW_WAVES, ROWS_PER_PARAMETER = 8, 10
# A round of waves is the last on its columns if it removes less than this share of the loss, and
# less than the share of so many rows, and adds less than this share to the terms.
SLIGHT_GAIN, SLIGHT_ROWS, SLIGHT_GROWTH = 0.03, 600, 0.15


def grow_cycles(draft: Draft, position: int) -> Draft:
    """Search all columns once, and then only those that have waves, while they give more."""
    grown = _add_cycles(draft, position)
    part = grown.part(position)
    if grown is draft or part.n_wanted is not None:
        return grown
    columns = np.unique(part.waves["column"][part.found]).tolist()
    while _could_uncover_more(draft, grown):
        draft, grown = grown, _add_cycles(grown, position, columns)
    grown.searched[position] = columns
    return grown


def _could_uncover_more(before: Draft, after: Draft) -> bool:
    slight = min(SLIGHT_GAIN, SLIGHT_ROWS / after.objective.count)
    gained = after.point.value < before.point.value - slight * before.size
    return gained or after.weights.size > (1 + SLIGHT_GROWTH) * before.weights.size


def _add_cycles(draft: Draft, position: int, columns: list[int] | None = None) -> Draft:
    """Add the cycles that the data supports or, if their number is given, the best next one."""
    part, stats = draft.part(position), draft.task.stats
    forced, n_found = part.n_wanted is not None, len(part.waves) - part.n_given
    room = (part.n_wanted if forced else MAX_WAVES) - n_found
    eligible, searched = _searchable(draft, part), draft.searched.get(position, [])
    if room == 0 or (not forced and (draft.exact or set(eligible) <= set(searched))):
        return draft
    most = 1 if forced else min(room, max(GROWTH * n_found, 4))
    shortlist = Shortlist(most + most // 4 + RIVALS, forced)
    own = []  # the spectra of the columns that have waves
    for spectrum in spectra(draft, columns or eligible):
        if not forced and n_found >= FEW_WAVES and _is_spent(draft, spectrum):
            return draft
        if spectrum.column in part.waves["column"][part.found]:
            own.append(spectrum)
        if spectrum.column not in searched:
            shortlist.add(
                spectrum, part.waves["frequency"][part.waves["column"] == spectrum.column]
            )

    found, chosen = shortlist.candidates(), []
    if found.spectra:
        waves = new_cycles(found.columns, found.angular, stats)
        test = ScoreTest(draft, replace(part, waves=waves).changed(learned=False), 2, STIFFNESS)
        needed = found.needed(FALSE_ALARM / len(eligible), 2 * test.freedom)
        needed = np.full_like(needed, -1) if forced else needed
        close = np.abs(found.frequencies[:, None] - found.frequencies) < SEPARATION
        rivals = close & (found.columns[:, None] == found.columns)
        chosen = test.choose(found.dispersion(test), lambda _: needed, most, rivals)
    if chosen:
        guess = test.weights_with(chosen)
        part = part if forced else _judged(draft, position, own, 0)[0]
        grown = part.with_more(waves[chosen])
    elif forced:  # it was asked for, although no column can show it
        guess = np.pad(draft.weights, [(0, 0), (0, 2)])
        frequency = (1 + SEPARATION * n_found) * stats.axis(part.columns[0]).unit
        grown = part.with_more(new_cycles(part.columns[:1], frequency, stats))
    else:
        return draft
    return draft.extended(position, grown, guess)


def prune_cycles(draft: Draft, position: int) -> Draft:
    """Drop the automatic waves that later ones have made needless, and mark the drift."""
    part = draft.part(position)
    columns = np.unique(part.waves["column"][part.found]).tolist()
    if part.n_wanted is not None or not columns:
        return draft
    needed = threshold(FALSE_ALARM, 2 * draft.freedom)
    part, kept, weights = _judged(draft, position, list(spectra(draft, columns)), needed)
    if kept.all():
        return draft.remarked(position, part)
    sources = draft.span(position)[np.repeat(kept, 2)]
    return draft.changed(position, replace(part, waves=part.waves[kept]), sources, weights)


def _judged(
    draft: Draft, position: int, own: list[Spectrum], needed: Array | float
) -> tuple[CycleBasis, Array, Array]:
    """Return the part with its drift marked, the waves that have the evidence that is `needed`,
    and weights that make up for the others. `own` has a spectrum for each column with waves."""
    part, groups = draft.part(position), draft.span(position).reshape(-1, 2)
    evidence, weights = np.full(len(groups), np.inf), draft.weights
    if own:
        test, by_column = ScoreTest(draft, None), {spectrum.column: spectrum for spectrum in own}
        waves = Candidates([by_column[j] for j in part.waves["column"][part.found]], np.empty(0))
        evidence[part.found], weights = test.prune(
            groups[part.found], waves.dispersion(test), needed
        )
    coef, n_columns = draft.weights[:, groups.ravel()], len(_searchable(draft, part))
    for spectrum in own:
        part = mark_drift(part, coef, spectrum, n_columns, draft.freedom, evidence)
    return part, evidence > 0, weights


def _is_spent(draft: Draft, spectrum: Spectrum) -> bool:
    """Whether more waves would only trace the few rows that are not yet classified for sure."""
    objective = draft.objective
    undecided = 4 * spectrum.mass.sum() * objective.count / objective.weight
    return objective.loss.dispersion is not None and undecided < ROWS_PER_PARAMETER * len(
        draft.point.theta
    )


def _searchable(draft: Draft, part: CycleBasis) -> list[int]:
    return [int(j) for j in np.unique(part.columns) if draft.task.stats.axis(j).searchable]
