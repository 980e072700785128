"""Find the waves of a `Cycles`: periodogram peaks that pass an exact test, and stand out."""

from dataclasses import replace

import numpy as np

from skgd._data import Axis
from skgd._search.candidates import FALSE_ALARM, RIVALS, STIFFNESS, Candidates, Shortlist
from skgd._search.draft import Draft
from skgd._search.harmonics import as_shapes, fundamental_of, with_weak_harmonics
from skgd._search.score_test import ScoreTest, threshold
from skgd._search.spectrum import Spectrum, spectra
from skgd._search.standing import standing_out
from skgd.features.cycles import SEPARATION, CycleBasis, new_cycles

# A round adds up to this many times the waves that there are.
GROWTH = 2
# Beyond a few waves, a classifier needs so many rows near its boundary for each parameter.
FEW_WAVES, ROWS_PER_PARAMETER = 8, 10


def grow_cycles(draft: Draft, position: int) -> Draft:
    """Add the waves that the data supports or, if their number is given, the best next cycle."""
    part: CycleBasis = draft.part(position)
    forced, n_found = part.n_wanted is not None, int(np.count_nonzero(part.found))
    room = (part.most_waves if part.n_wanted is None else part.n_wanted) - n_found
    if room <= 0 or (draft.exact and not forced) or not part.axes:
        return draft
    most, axes = 1 if forced else min(room, max(GROWTH * n_found, 4)), _searchable(part)
    shortlist = Shortlist(most + most // 4 + RIVALS, forced)
    for spectrum in spectra(draft, axes):
        if not forced and n_found >= FEW_WAVES and _is_spent(draft, spectrum):
            return draft
        shortlist.add(spectrum, part.waves["frequency"][part.waves["column"] == spectrum.column])

    found, chosen = shortlist.candidates(), []
    if found.spectra:
        waves = new_cycles(found.columns, found.angular, axes)
        test = ScoreTest(draft, replace(part, waves=waves).changed(learned=False), 2, STIFFNESS)
        needed = found.needed(FALSE_ALARM / len(axes), 2 * test.freedom)
        needed = np.full_like(needed, -1) if forced else needed
        close = np.abs(found.frequencies[:, None] - found.frequencies) < SEPARATION
        rivals = close & (found.columns[:, None] == found.columns)
        chosen = test.choose(
            found.dispersion(test, local=not forced), lambda _: needed, most, rivals
        )
    if chosen and not forced:  # harmonics are sorted out in the end
        more = replace(part, harmonics=1).with_more(waves[chosen])
        return draft.extended(
            position, replace(more, harmonics=part.harmonics), test.weights_with(chosen)
        )
    if not forced:
        return draft
    if chosen:
        new = waves[chosen]
        new["frequency"] *= fundamental_of(
            found.spectra[chosen[0]], found.frequencies[chosen[0]], part.harmonics
        )
        guess = test.weights_with(chosen) if new == waves[chosen] else draft.weights
    else:  # it was asked for, although no column can show it
        column, axis = next(iter(part.axes.items()))
        new, guess = (
            new_cycles(np.array([column]), (axis.bottom + 0.5 + n_found) * axis.unit, part.axes),
            draft.weights,
        )
    grown = draft.extended(position, part.with_more(new), guess)
    return grown if part.harmonics else with_weak_harmonics(grown, position)


def prune_cycles(draft: Draft, position: int) -> Draft:
    """Drop the automatic waves that are needless or are noise, and gather the rest into shapes."""
    part: CycleBasis = draft.part(position)
    if part.n_wanted is None and part.found.any():
        draft = _only_cycles(draft, position)
        draft = draft if part.harmonics == 1 else as_shapes(draft, position)
    return draft if part.harmonics else with_weak_harmonics(draft, position)


def _only_cycles(draft: Draft, position: int) -> Draft:
    part: CycleBasis = draft.part(position)
    found, terms = np.flatnonzero(part.found), draft.span(position).reshape(-1, 2)
    columns = part.waves["column"][found]
    own = {
        s.column: s for s in spectra(draft, {j: part.axes[j] for j in np.unique(columns).tolist()})
    }
    frequencies = part.waves["frequency"][found] / [own[j].axis.unit for j in columns]
    test = ScoreTest(draft, None)
    dispersion = Candidates([own[j] for j in columns], frequencies).dispersion(test, local=True)
    evidence, weights = test.prune(
        terms[found], dispersion, threshold(FALSE_ALARM, 2 * draft.freedom)
    )
    phasors, kept = (
        part.phasors(draft.weights[:, terms.ravel()])[:, found],
        np.ones(len(terms), dtype=bool),
    )
    for column, spectrum in own.items():
        here = columns == column
        judged = frequencies[here], phasors[:, here], evidence[here]
        kept[found[here]] = standing_out(spectrum, *judged, len(_searchable(part)), draft.freedom)
    return (
        draft
        if kept.all()
        else draft.changed(position, part.only(kept), terms[kept].ravel(), weights)
    )


def _is_spent(draft: Draft, spectrum: Spectrum) -> bool:
    """Whether more waves would only trace the few rows that are not yet classified for sure."""
    objective = draft.objective
    undecided = 4 * spectrum.mass.sum() * objective.count / objective.weight
    return objective.loss.dispersion is not None and undecided < ROWS_PER_PARAMETER * len(
        draft.point.theta
    )


def _searchable(part: CycleBasis) -> dict[int, Axis]:
    return {column: axis for column, axis in part.axes.items() if axis.searchable}
