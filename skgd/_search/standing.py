"""Tell cycles from coloured noise: a cycle stands out from the neighbouring frequencies."""

import numpy as np

from skgd._search.score_test import threshold
from skgd._search.spectrum import OVERSAMPLING, Spectrum, noise_level, widened
from skgd._types import Array

# The chance that noise of any colour is listed as a cycle.
FALSE_CLAIM = 0.02
# A wave must come round this often to be called a cycle.
FEWEST_TURNS = 1.5
# Neighbours on each side, in cycles per span: a share of the frequency, within these limits.
NEIGHBOUR_SHARE, FEWEST_NEIGHBOURS, MOST_NEIGHBOURS = 0.4, 8, 40
# The two highest neighbours are left out of the noise level, as they may be cycles too.
OTHER_CYCLES = 2
# A wave may owe all but one part in so many of its power to other terms that resemble it.
OVERLAP = 3


def standing_out(
    spectrum: Spectrum,
    frequencies: Array,
    phasors: Array,
    evidence: Array,
    n_columns: int,
    freedom: int,
) -> Array:
    """Mark the cycles among a column's waves, given the spectrum of what they leave.

    Waves can cancel each other, so `evidence` from an exact test caps what each counts for.
    """
    lines = spectrum.lines(phasors)
    evidence = np.minimum(lines * freedom, OVERLAP * evidence)
    needed = threshold(FALSE_CLAIM / n_columns / spectrum.trials(frequencies), 2 * freedom)
    background = spectrum.power[::OVERSAMPLING].astype(np.float64)
    cell = OVERSAMPLING * spectrum.step
    cells = np.minimum(np.rint(frequencies / cell).astype(int), len(background) - 1)
    np.add.at(background, cells, lines)
    reach = np.clip((NEIGHBOUR_SHARE * cells).astype(int), FEWEST_NEIGHBOURS, MOST_NEIGHBOURS)
    offsets = np.arange(-MOST_NEIGHBOURS, MOST_NEIGHBOURS + 1)
    near = cells[:, None] + offsets
    open_ = (
        (np.abs(offsets) <= reach[:, None]) & (offsets != 0) & (near > 0) & (near < len(background))
    )
    # Noise may fall as fast as a random walk's, so faster neighbours understate it.
    powers = (
        background.take(near, mode="clip") * np.maximum(near * cell / frequencies[:, None], 1) ** 2
    )
    usable, stands_out = np.ones(len(background), dtype=bool), np.zeros(len(cells), dtype=bool)
    for wave in np.argsort(-lines):
        others = powers[wave][open_[wave] & usable.take(near[wave], mode="clip")]
        if len(others):
            level, n_level = noise_level(others, OTHER_CYCLES)
            stands_out[wave] = evidence[wave] > widened(needed[wave], n_level) * level
            usable[cells[wave]] &= not stands_out[wave]
    return stands_out & (frequencies >= FEWEST_TURNS)
