"""Find starting frequencies: periodogram peaks that pass an exact test beside the model's terms."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from skgd._data.axis import SLOWEST
from skgd._search.model import Model
from skgd._search.spectrum import Spectrum, spectra, widened
from skgd._search.trial import Trial, threshold
from skgd._types import Array
from skgd.features import Cycles, Joined
from skgd.features.cycles import SEPARATION
from skgd.features.waves import SingleWave

# The chance that pure noise gets a wave.
FALSE_ALARM = 0.01
# More waves go on lowering the error on real series, but time grows with their square.
MAX_WAVES = 80
# A column carries at most one automatic wave for this many distinct values.
VALUES_PER_WAVE = 8
# Peaks that are tested beside those that could be taken: aliases and fringes can be as high.
RIVALS = 6
# Other terms hide slow waves from the periodogram, so these, in cycles per span, are always tried
# on so many of the most promising columns.
SLOW, SLOW_COLUMNS = np.array([0.5, 0.75, 1, 1.5, 2, 2.5, 3]), 8
STIFFNESS = 1e-3


@dataclass(frozen=True)
class Candidates:
    """Frequencies, in cycles per span, each with the spectrum of its column."""

    spectra: list[Spectrum]
    frequencies: Array

    @property
    def columns(self) -> Array:
        return np.array([spectrum.column for spectrum in self.spectra], dtype=np.intp)

    @property
    def angular(self) -> Array:
        return self.frequencies * [spectrum.axis.unit for spectrum in self.spectra]

    def dispersion(self, trial: Trial) -> Array:
        """Return the noise by the periodogram's own level, which repeated rows do not fool."""
        levels = np.array([spectrum.level for spectrum in self.spectra]).T
        return np.maximum(levels / trial.mass[:, None], trial.model.least_dispersion[:, None])

    def needed(self, chance: float, freedom: int) -> Array:
        pairs = zip(self.spectra, self.frequencies, strict=True)
        trials = np.array([spectrum.trials(frequency) for spectrum, frequency in pairs])
        n_level = np.array([spectrum.n_level for spectrum in self.spectra])
        return widened(threshold(chance / trials, freedom), n_level)


def searchable(model: Model, part: Cycles) -> list[int]:
    return [int(j) for j in np.unique(part.columns_) if model.task.survey.axis(j).searchable]


def grow_cycles(model: Model, position: int, columns: list[int] | None = None) -> Model:
    """Add the cycles that the data supports or, if their number is given, the best next one."""
    part, survey = model.feature_map.parts[position], model.task.survey
    assert isinstance(part, Cycles)
    forced, n_learned = part.n_cycles != "auto", len(part.params_)
    room = (int(part.n_cycles) if forced else MAX_WAVES) - n_learned
    if room == 0 or (model.exact and not forced):
        return model
    eligible = searchable(model, part)
    most = 1 if forced else min(room, max(n_learned, 4))
    columns = [
        j
        for j in (columns or eligible)
        if forced or np.sum(part.wave_columns_ == j) < survey.axis(j).n_values // VALUES_PER_WAVE
    ]
    found = _cycle_candidates(model, part, columns, most, forced)
    chosen = []
    if found.spectra:
        candidates = Cycles()
        candidates.fixed_ = found.angular
        candidates._settle(found.columns, np.empty(0), survey)
        trial = Trial(model, candidates, 2, STIFFNESS)
        needed = found.needed(FALSE_ALARM / len(eligible), 2 * trial.freedom)
        close = np.abs(found.frequencies[:, None] - found.frequencies) < SEPARATION
        rivals = close & (found.columns[:, None] == found.columns)
        chosen = trial.choose(
            found.dispersion(trial), lambda _: needed * (not forced) - forced, most, rivals
        )
    if chosen:
        weights, coef = trial.weights_with(chosen)
        new_columns, new_frequencies = found.columns[chosen], found.angular[chosen]
    elif forced:  # it was asked for, although no column can show it
        weights, coef = model.weights, np.zeros((len(model.weights), 2))
        new_columns = part.columns_[:1]
        new_frequencies = (SLOWEST + SEPARATION * n_learned) * survey.axis(new_columns[0]).unit
    else:
        return model
    grown = part._with_learned(
        np.append(part._learned_columns, new_columns),
        np.append(part.params_, new_frequencies),
        survey,
    )
    return model.changed(
        position, grown, weights, np.hstack([weights[:, model.span(position)], coef])
    )


def _cycle_candidates(
    model: Model, part: Cycles, columns: list[int], most: int, forced: bool
) -> Candidates:
    peaks: list[tuple[float, Spectrum, float]] = []
    slow: list[tuple[float, Spectrum, Array]] = []
    for spectrum in spectra(model, columns):
        taken = part._frequencies[part.wave_columns_ == spectrum.column] / spectrum.axis.unit
        frequency, power = spectrum.peaks(0 if forced else 3, 2 * most + RIVALS + len(taken))
        margin = power - np.log(spectrum.trials(frequency))
        usable = _apart(frequency, taken) & ((margin > 0) | forced)
        peaks += [(m, spectrum, f) for m, f in zip(margin[usable], frequency[usable], strict=True)]
        promise = spectrum.power[: int(SLOW[-1] / spectrum.step) + 1].max()
        slow.append((promise, spectrum, SLOW[_apart(SLOW, taken) & (spectrum.axis.top > SLOW)]))
        peaks = sorted(peaks, key=lambda peak: -peak[0])[: most + most // 4 + RIVALS]
        slow = sorted(slow, key=lambda entry: -entry[0])[:SLOW_COLUMNS]
    entries = [peak[1:] for peak in peaks] + [(own, f) for _, own, some in slow for f in some]
    return Candidates([own for own, _ in entries], np.array([f for _, f in entries]))


def _apart(frequencies: Array, taken: Array) -> Array:
    return (np.abs(frequencies[:, None] - taken) >= SEPARATION - 1e-9).all(axis=1)


def prune_cycles(model: Model, position: int) -> Model:
    """Drop the automatic waves that later ones have made needless."""
    part = model.feature_map.parts[position]
    assert isinstance(part, Cycles)
    if part.n_cycles != "auto" or len(part.params_) == 0:
        return model
    columns, n_fixed = part._learned_columns, len(part.fixed_)
    own = {s.column: s for s in spectra(model, np.unique(columns).tolist())}
    waves = Candidates([own[j] for j in columns], part.params_ * part.span_[n_fixed:] / (2 * np.pi))
    trial = Trial(model, None)
    groups = model.span(position).reshape(-1, 2)
    needed = np.full(len(columns), threshold(FALSE_ALARM, 2 * trial.freedom))
    kept = trial.prune(groups[n_fixed:], waves.dispersion(trial), needed)
    if kept.all():
        return model
    pruned = part._with_learned(columns[kept], part.params_[kept], model.task.survey)
    coef = model.weights[:, np.append(groups[:n_fixed], groups[n_fixed:][kept])]
    return model.changed(position, pruned, model.weights, coef)


def place_single(model: Model) -> Model:
    """Give the strongest significant peak to a sine or cosine that has no frequency yet."""
    waiting = [
        (position, part, int(wave))
        for position, part in enumerate(model.feature_map.parts)
        if isinstance(part, SingleWave)
        for wave in np.flatnonzero((part.params_ == 0) & (part.fastest_ > 0))
    ]
    if not waiting or model.exact:
        return model
    own = {s.column: s for s in spectra(model, sorted({p.columns_[w] for _, p, w in waiting}))}
    waiting = sorted(waiting, key=lambda one: -own[one[1].columns_[one[2]]].power.max())
    owners, maps, lists, frequencies = [], [], [], []
    for position, part, wave in waiting[:SLOW_COLUMNS]:
        spectrum = own[part.columns_[wave]]
        tried = _in_phase(spectrum, part)
        owners += [(position, part, wave)] * len(tried)
        maps.append(part._only(np.full(len(tried), wave), tried * spectrum.axis.unit))
        lists += [spectrum] * len(tried)
        frequencies.append(tried)
    found = Candidates(lists, np.concatenate(frequencies))
    trial = Trial(model, Joined(maps), 1, STIFFNESS)
    needed = found.needed(FALSE_ALARM / len(waiting), trial.freedom)
    chosen = trial.choose(found.dispersion(trial), lambda _: needed, 1)
    if not chosen:
        return model
    position, part, wave = owners[chosen[0]]
    weights, coef = trial.weights_with(chosen)
    params, own_coef = part.params_.copy(), weights[:, model.span(position)]
    params[wave], own_coef[:, wave] = found.angular[chosen[0]], coef[:, 0]
    return model.changed(position, part._with_params(params), weights, own_coef)


def _in_phase(spectrum: Spectrum, part: SingleWave) -> Array:
    """Return frequencies to try for a wave without a phase.

    Far from the column's origin, a small change of frequency is a large change of phase. So beside
    each peak come the two nearest frequencies at which the wave has the peak's phase.
    """
    axis = spectrum.axis
    peaks, _ = spectrum.peaks(0, RIVALS)
    peaks = np.append(peaks, SLOW[axis.top > SLOW][::2])
    nearest = np.rint(peaks / spectrum.step).astype(int)
    at_middle = spectrum.values[:, nearest] * np.exp(1j * np.pi * nearest * spectrum.step)
    phase = np.angle((at_middle**2).sum(axis=0)) / 2 + np.pi / 2 * (part.function == "sin")
    turn = 2 * np.pi * (axis.low / axis.span + 0.5)  # radians at the middle per cycle per span
    lag = (phase - peaks * turn) % np.pi
    shifts = np.array([lag, lag - np.pi]) / turn
    matched = (peaks + shifts)[np.abs(shifts) < 0.6]
    return np.clip(np.append(peaks, matched), SLOWEST, axis.top)
