"""Tell cycles from coloured noise: a cycle stands out from the neighbouring frequencies."""

import numpy as np

from skgd._search.score_test import threshold
from skgd._search.spectrum import Spectrum, median, noise_level, widened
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
    cells, near, powers = _neighbours(spectrum, frequencies, lines)
    usable, stands_out = np.ones(len(spectrum.power), dtype=bool), np.zeros(len(cells), dtype=bool)
    for wave in np.argsort(-lines):
        others = powers[wave][usable[near[wave]]]
        if len(others):
            level, n_level = noise_level(others, OTHER_CYCLES)
            stands_out[wave] = evidence[wave] > widened(needed[wave], n_level) * level
            usable[cells[wave]] &= not stands_out[wave]
    return stands_out & (frequencies >= FEWEST_TURNS)


def might_stand_out(spectrum: Spectrum, frequencies: Array, powers: Array, chance: float) -> Array:
    """Mark the peaks that are worth a fit. Cycles among neighbours do not move a median."""
    neighbours = _neighbours(spectrum, frequencies, 0)[2]
    levels = np.array([median(own) if len(own) else 0 for own in neighbours]) / np.log(2)
    return powers > levels * np.log(spectrum.trials(frequencies) / chance) / np.sqrt(
        len(spectrum.level)
    )


def _neighbours(
    spectrum: Spectrum, frequencies: Array, lines: Array | float
) -> tuple[Array, list[Array], list[Array]]:
    """Return each frequency's cell, the cells near it, and their powers, with the `lines` added."""
    stride = round(1 / spectrum.step)
    background, cell = spectrum.power[::stride].astype(np.float64), stride * spectrum.step
    cells = np.minimum(np.rint(frequencies / cell).astype(int), len(background) - 1)
    np.add.at(background, cells, lines)
    reach = np.clip((NEIGHBOUR_SHARE * cells).astype(int), FEWEST_NEIGHBOURS, MOST_NEIGHBOURS)
    spans = (
        np.arange(max(c - r, 1), min(c + r + 1, len(background)))
        for c, r in zip(cells, reach, strict=True)
    )
    near = [span[span != c] for span, c in zip(spans, cells, strict=True)]
    # Noise may fall as fast as a random walk's, so faster neighbours understate it.
    pairs = zip(near, frequencies, strict=True)
    return cells, near, [background[own] * np.maximum(own * cell / f, 1) ** 2 for own, f in pairs]
