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

# The most power, beside a placed wave's, that the residuals of a sample may have.
CLEAR_LEAD = 0.3
# For that, so many frequencies per cycle per span will do. They show this share of any peak.
COARSE, SHOWN = 2, 0.8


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
    own = {
        s.column: s
        for s in spectra(model, sorted({p.columns_[w] for _, p, w in waiting}), phased=True)
    }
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
    # Only one per round: what a rough first wave leaves could pass for a second.
    chosen = trial.choose(found.dispersion(trial), lambda _: needed, 1)
    if not chosen:
        return model
    position, part, wave = owners[chosen[0]]
    params, sources = part.params_.copy(), model.span(position)
    params[wave], sources[wave] = found.angular[chosen[0]], model.weights.shape[1]
    return model.changed(position, part._with_params(params), sources, trial.weights_with(chosen))


def is_decisive(model: Model) -> bool:
    """Whether every wave is placed and clearly beats what is left, so any sample would pick it."""
    parts = [(i, p) for i, p in enumerate(model.feature_map.parts) if isinstance(p, SingleWave)]
    if not model.feature_map.params_.all():
        return False
    columns = sorted({int(j) for _, p in parts for j in p.columns_})
    for spectrum in spectra(model, columns, fineness=COARSE):
        own = np.concatenate([model.span(i)[p.columns_ == spectrum.column] for i, p in parts])
        if spectrum.power.max() / SHOWN > CLEAR_LEAD * spectrum.lines(model.weights[:, own]).min():
            return False
    return True


def _in_phase(spectrum: Spectrum, part: SingleWave) -> Array:
    """Return frequencies to try for a wave without a phase.

    Far from the column's origin, a small change of frequency is a large change of phase. So beside
    each peak come the two nearest frequencies at which the wave has the peak's phase.
    """
    axis = spectrum.axis
    peaks, _ = spectrum.peaks(spectrum.power.max() * DYNAMIC_RANGE, RIVALS)
    peaks = np.append(peaks, SLOW[axis.top > SLOW][::2])
    nearest = np.rint(peaks / spectrum.step).astype(int)
    phase = np.angle(spectrum.squares[nearest]) / 2
    phase = phase + np.pi * nearest * spectrum.step  # at the middle
    phase += np.pi / 2 * (part.function == "sin")
    turn = 2 * np.pi * (axis.low / axis.span + 0.5)  # radians at the middle per cycle per span
    lag = (phase - peaks * turn) % np.pi
    shifts = np.array([lag, lag - np.pi]) / turn
    matched = (peaks + shifts)[np.abs(shifts) < 0.6]
    return np.clip(np.append(peaks, matched), SLOWEST, axis.top)
