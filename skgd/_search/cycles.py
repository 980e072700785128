"""Find the waves of a `Cycles`: periodogram peaks that pass an exact test."""

from copy import copy

import numpy as np

from skgd._search.candidates import (
    FALSE_ALARM,
    RIVALS,
    STIFFNESS,
    Candidates,
    Shortlist,
)
from skgd._search.drift import mark_drift
from skgd._search.model import Model
from skgd._search.spectrum import Spectrum, spectra
from skgd._search.trial import Trial, threshold
from skgd._types import Array
from skgd.features import Cycles
from skgd.features.cycles import SEPARATION

# More waves go on lowering the error on real series, but time grows with their square.
MAX_WAVES = 80
# A round adds up to this many times the waves that there are.
GROWTH = 2
# Beyond a few waves, a classifier needs so many rows near its boundary for each parameter.
FEW_WAVES, ROWS_PER_PARAMETER = 8, 10


def grow_cycles(model: Model, position: int, columns: list[int] | None = None) -> Model:
    """Add the cycles that the data supports or, if their number is given, the best next one."""
    part, survey = _part(model, position), model.task.survey
    forced, n_found = part.n_cycles != "auto", len(part.frequencies_) - part.n_given_
    room = (int(part.n_cycles) if forced else MAX_WAVES) - n_found
    eligible, searched = _searchable(model, part), model.searched.get(position, [])
    if room == 0 or (not forced and (model.exact or set(eligible) <= set(searched))):
        return model
    most = 1 if forced else min(room, max(GROWTH * n_found, 4))
    shortlist = Shortlist(most + most // 4 + RIVALS, forced)
    own = []  # the spectra of the columns that have waves
    for spectrum in spectra(model, columns or eligible):
        if not forced and n_found >= FEW_WAVES and _is_spent(model, spectrum):
            return model
        if spectrum.column in part.wave_columns_[part._found]:
            own.append(spectrum)
        if spectrum.column not in searched:
            shortlist.add(spectrum, part.frequencies_[part.wave_columns_ == spectrum.column])

    found, chosen = shortlist.candidates(), []
    if found.spectra:
        trial = Trial(model, copy(part)._settle(found.columns, found.angular, survey), 2, STIFFNESS)
        needed = found.needed(FALSE_ALARM / len(eligible), 2 * trial.freedom)
        needed = np.full_like(needed, -1) if forced else needed
        close = np.abs(found.frequencies[:, None] - found.frequencies) < SEPARATION
        rivals = close & (found.columns[:, None] == found.columns)
        chosen = trial.choose(found.dispersion(trial), lambda _: needed, most, rivals)
    if chosen:
        guess = trial.weights_with(chosen)
        part = part if forced else _judged(model, position, own, 0)[0]
        grown = part._with_more(found.columns[chosen], found.angular[chosen], survey)
    elif forced:  # it was asked for, although no column can show it
        guess = np.pad(model.weights, [(0, 0), (0, 2)])
        frequency = (1 + SEPARATION * n_found) * survey.axis(part.columns_[0]).unit
        grown = part._with_more(part.columns_[:1], np.array([frequency]), survey)
    else:
        return model
    return model.extended(position, grown, guess)


def prune_cycles(model: Model, position: int) -> Model:
    """Drop the automatic waves that later ones have made needless, and mark the drift."""
    part = _part(model, position)
    columns = np.unique(part.wave_columns_[part._found]).tolist()
    if part.n_cycles != "auto" or not columns:
        return model
    needed = threshold(FALSE_ALARM, 2 * model.freedom)
    part, kept, weights = _judged(model, position, list(spectra(model, columns)), needed)
    if kept.all():
        return model.remarked(position, part)
    sources = model.span(position)[np.repeat(kept, 2)]
    return model.changed(position, part._with_only(kept, model.task.survey), sources, weights)


def _judged(
    model: Model, position: int, own: list[Spectrum], needed: Array | float
) -> tuple[Cycles, Array, Array]:
    """Return the part with its drift marked, the waves that have the evidence that is `needed`,
    and weights that make up for the others. `own` has a spectrum for each column with waves."""
    part, groups = _part(model, position), model.span(position).reshape(-1, 2)
    evidence, weights = np.full(len(groups), np.inf), model.weights
    if own:
        trial, by_column = Trial.of(model), {spectrum.column: spectrum for spectrum in own}
        waves = Candidates([by_column[j] for j in part.wave_columns_[part._found]], np.empty(0))
        evidence[part._found], weights = trial.prune(
            groups[part._found], waves.dispersion(trial), needed
        )
    coef, n_columns = model.weights[:, groups.ravel()], len(_searchable(model, part))
    for spectrum in own:
        part = mark_drift(part, coef, spectrum, n_columns, model.freedom, evidence)
    return part, evidence > 0, weights


def _is_spent(model: Model, spectrum: Spectrum) -> bool:
    """Whether more waves would only trace the few rows that are not yet classified for sure."""
    objective = model.objective
    undecided = 4 * spectrum.mass.sum() * objective.count / objective.weight
    return objective.loss.classifies and undecided < ROWS_PER_PARAMETER * len(model.point.theta)


def _part(model: Model, position: int) -> Cycles:
    part = model.feature_map.parts[position]
    assert isinstance(part, Cycles)
    return part


def _searchable(model: Model, part: Cycles) -> list[int]:
    return [int(j) for j in np.unique(part.columns_) if model.task.survey.axis(j).searchable]
