"""Find the starting frequency of each `Sine` and `Cosine`."""

import numpy as np

from skgd._data.axis import SLOWEST
from skgd._search.candidates import FALSE_ALARM, RIVALS, SLOW, SLOW_COLUMNS, STIFFNESS, Candidates
from skgd._search.model import Model
from skgd._search.spectrum import Spectrum, spectra
from skgd._search.trial import DYNAMIC_RANGE, Trial
from skgd._types import Array
from skgd.features import Joined
from skgd.features.waves import SingleWave

# Waves closer than this, in cycles per span, are placed in separate rounds, with a fit between.
APART = 3


def place_single(model: Model) -> Model:
    """Give significant peaks to the sines and cosines that have no frequency yet."""
    waiting = [
        (position, part, int(wave))
        for position, part in enumerate(model.feature_map.parts)
        if isinstance(part, SingleWave)
        for wave in np.flatnonzero((part.params_ == 0) & (part.fastest_ > 0))
    ]
    if not waiting or model.exact:
        return model
    own = {
        s.column: s
        for s in spectra(model, sorted({p.columns_[w] for _, p, w in waiting}), phased=True)
    }
    waiting = sorted(waiting, key=lambda one: -own[one[1].columns_[one[2]]].power.max())
    owners, maps, lists, frequencies = [], [], [], []
    for position, part, wave in waiting[:SLOW_COLUMNS]:
        spectrum = own[part.columns_[wave]]
        tried = _in_phase(spectrum, part)
        owners += [(position, wave)] * len(tried)
        maps.append(part._only(np.full(len(tried), wave), tried * spectrum.axis.unit))
        lists += [spectrum] * len(tried)
        frequencies.append(tried)
    found = Candidates(lists, np.concatenate(frequencies))
    trial = Trial(model, Joined(maps), 1, STIFFNESS)
    needed = found.needed(FALSE_ALARM / len(waiting), trial.freedom)
    close = np.abs(found.frequencies[:, None] - found.frequencies) < APART
    waves = np.array(owners)
    rivals = (close & (found.columns[:, None] == found.columns)) | (waves[:, None] == waves).all(
        axis=2
    )
    chosen = trial.choose(found.dispersion(trial), lambda _: needed, len(waiting), rivals)
    if not chosen:
        return model
    weights, coef = trial.weights_with(chosen)
    parts = list(model.feature_map.parts)
    for (position, wave), frequency, own_coef in zip(
        waves[chosen], found.angular[chosen], coef.T, strict=True
    ):
        params = parts[position].params_.copy()
        params[wave], weights[:, model.span(position)[wave]] = frequency, own_coef
        parts[position] = parts[position]._with_params(params)
    return model.rebuilt(parts, weights)


def _in_phase(spectrum: Spectrum, part: SingleWave) -> Array:
    """Return frequencies to try for a wave without a phase.

    Far from the column's origin, a small change of frequency is a large change of phase. So beside
    each peak come the two nearest frequencies at which the wave has the peak's phase.
    """
    axis = spectrum.axis
    peaks, _ = spectrum.peaks(spectrum.power.max() * DYNAMIC_RANGE, RIVALS)
    peaks = np.append(peaks, SLOW[axis.top > SLOW][::2])
    nearest = np.rint(peaks / spectrum.step).astype(int)
    assert spectrum.phases is not None
    phase = spectrum.phases[nearest] + np.pi * nearest * spectrum.step  # at the middle
    phase += np.pi / 2 * (part.function == "sin")
    turn = 2 * np.pi * (axis.low / axis.span + 0.5)  # radians at the middle per cycle per span
    lag = (phase - peaks * turn) % np.pi
    shifts = np.array([lag, lag - np.pi]) / turn
    matched = (peaks + shifts)[np.abs(shifts) < 0.6]
    return np.clip(np.append(peaks, matched), SLOWEST, axis.top)
