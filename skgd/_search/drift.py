"""Tell cycles from drift: a cycle stands out from the noise at neighbouring frequencies."""

from copy import copy

import numpy as np

from skgd._search.spectrum import OVERSAMPLING, Spectrum, noise_level, widened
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
# A wave may owe all but one part in so many of its power to other terms that resemble it.
OVERLAP = 3


def mark_drift(
    part: Cycles,
    coef: Array,
    spectrum: Spectrum,
    n_columns: int,
    freedom: int,
    evidence: Array,
) -> Cycles:
    """Judge the automatic waves on one column, given the spectrum of what they leave.

    A wave that does not stand out has no frequency worth learning, and keeps the one it has.
    Waves can cancel each other, so `evidence` from an exact test caps what each counts for.
    """
    waves = part.n_given_ + np.flatnonzero(part.wave_columns_[part._found] == spectrum.column)
    lines = spectrum.lines(phasors(coef)[:, waves])
    frequencies = part.frequencies_[waves] / spectrum.axis.unit
    needed = threshold(FALSE_CLAIM / n_columns / spectrum.trials(frequencies), 2 * freedom)
    marked = copy(part)
    marked.learned_, marked.drift_ = part.learned_.copy(), part.drift_.copy()
    own = np.minimum(lines * freedom, OVERLAP * evidence[waves])
    marked.learned_[waves] = _stand_out(spectrum, frequencies, lines, own, needed)
    marked.drift_[waves] = ~marked.learned_[waves] | (frequencies < FEWEST_TURNS)
    return marked


def _stand_out(
    spectrum: Spectrum, frequencies: Array, lines: Array, evidence: Array, needed: Array
) -> Array:
    background = spectrum.power[::OVERSAMPLING].astype(np.float64)
    cell = OVERSAMPLING * spectrum.step
    cells = np.minimum(np.rint(frequencies / cell).astype(int), len(background) - 1)
    np.add.at(background, cells, lines)
    usable = np.arange(len(background)) > 0
    stands_out = np.zeros(len(frequencies), dtype=bool)
    for wave in np.argsort(-lines):
        own = cells[wave]
        reach = min(max(int(NEIGHBOUR_SHARE * own), FEWEST_NEIGHBOURS), MOST_NEIGHBOURS)
        near = np.arange(max(own - reach, 0), min(own + reach + 1, len(background)))
        near = near[usable[near] & (near != own)]
        # Noise may fall as fast as a random walk's, so faster neighbours understate it.
        powers = background[near] * np.maximum(near * cell / frequencies[wave], 1) ** 2
        if len(near):
            level, n_level = noise_level(powers, OTHER_CYCLES)
            stands_out[wave] = evidence[wave] > widened(needed[wave], n_level) * level
            usable[own] &= not stands_out[wave]
    return stands_out
