"""Tell cycles from drift: a cycle stands out from the noise at neighbouring frequencies."""

from copy import copy

import numpy as np

from skgd._search.frequencies import searchable
from skgd._search.model import Model
from skgd._search.spectrum import OVERSAMPLING, Spectrum, noise_level, spectra, widened
from skgd._search.trial import threshold
from skgd._types import Array
from skgd.features import Cycles
from skgd.features.cycles import phasors

# The chance that noise of any colour is listed as a cycle.
FALSE_CLAIM = 0.02
# A wave must come round this often to be called a cycle.
FEWEST_TURNS = 1.5
# Neighbours on each side, in cycles per span: a share of the frequency, within these limits.
NEIGHBOUR_SHARE, FEWEST_NEIGHBOURS, MOST_NEIGHBOURS = 0.4, 8, 40
# So many of the neighbours may be cycles themselves.
OTHER_CYCLES = 2


def mark_drift(model: Model, position: int) -> Cycles:
    part = model.feature_map.parts[position]
    assert isinstance(part, Cycles)
    if part.n_cycles != "auto" or len(part.params_) == 0:
        return part
    objective, n_fixed = model.objective, len(part.fixed_)
    amplitudes = np.abs(phasors(model.weights[:, model.span(position)]))
    chance = FALSE_CLAIM / len(searchable(model, part))
    freedom = 2 * (objective.design.shape[0] - objective.loss.coupled)
    marked = copy(part)
    marked.drift_ = part.drift_.copy()
    for spectrum in spectra(model, np.unique(part._learned_columns).tolist()):
        waves = n_fixed + np.flatnonzero(part._learned_columns == spectrum.column)
        # The power that each wave would have in the periodogram, were it left out of the model.
        lines = (amplitudes[:, waves] * spectrum.mass[:, None] / 2) ** 2 / spectrum.level[:, None]
        frequencies = part._frequencies[waves] / spectrum.axis.unit
        marked.drift_[waves] = ~_stand_out(
            spectrum, frequencies, lines.mean(axis=0), chance, freedom
        )
    return marked


def _stand_out(
    spectrum: Spectrum, frequencies: Array, lines: Array, chance: float, freedom: int
) -> Array:
    background = spectrum.power[::OVERSAMPLING].astype(np.float64)
    cell = OVERSAMPLING * spectrum.step
    cells = np.minimum(np.rint(frequencies / cell).astype(int), len(background) - 1)
    np.add.at(background, cells, lines)
    usable = np.arange(len(background)) > 0
    is_cycle = np.zeros(len(frequencies), dtype=bool)
    for wave in np.argsort(-lines):
        frequency, own = frequencies[wave], cells[wave]
        reach = int(np.clip(NEIGHBOUR_SHARE * own, FEWEST_NEIGHBOURS, MOST_NEIGHBOURS))
        near = np.arange(max(own - reach, 0), min(own + reach + 1, len(background)))
        near = near[usable[near] & (near != own)]
        if frequency < FEWEST_TURNS or len(near) == 0:
            continue
        # Noise may fall as fast as a random walk's, so faster neighbours understate it.
        powers = background[near] * np.maximum(near * cell / frequency, 1) ** 2
        level, n_level = noise_level(powers, OTHER_CYCLES)
        needed = widened(threshold(chance / spectrum.trials(frequency), freedom), n_level)
        if lines[wave] * freedom / 2 > needed * level:
            is_cycle[wave], usable[own] = True, False
    return is_cycle
