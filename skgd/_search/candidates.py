"""Frequencies that are worth an exact test, and the evidence that each must show."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from skgd._search.score_test import ScoreTest, threshold
from skgd._search.spectrum import Spectrum, widened
from skgd._search.standing import FEWEST_TURNS
from skgd._types import Array
from skgd.features.cycles import SEPARATION

# The chance that pure noise gets a wave.
FALSE_ALARM = 0.01
# Peaks that are tested beside those that could be taken: aliases and fringes can be as high.
RIVALS = 6
# Other terms hide slow waves from the periodogram, so where a wave must be found these, in cycles
# per span, are always tried on so many of the most promising columns.
SLOW, SLOW_COLUMNS = np.array([0.5, 0.75, 1, 1.5, 2, 2.5, 3]), 8
# A column carries at most one automatic wave for this many distinct values.
VALUES_PER_WAVE = 8
# A wave that the model's terms can imitate to within this share of its square gains little.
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

    def dispersion(self, test: ScoreTest, local: bool = False) -> Array:
        """Return the noise by the periodogram's own level, which repeated rows do not fool.

        If it may be `local`, it is no more than the level near each frequency.
        """
        levels = np.array([spectrum.level for spectrum in self.spectra]).T
        if local:
            pairs = zip(self.spectra, self.frequencies, strict=True)
            levels = levels * [min(spectrum.background(f), 1) for spectrum, f in pairs]
        return np.maximum(levels / test.mass[:, None], test.least_dispersion[:, None])

    def needed(self, chance: float, freedom: int) -> Array:
        pairs = zip(self.spectra, self.frequencies, strict=True)
        trials = np.array([spectrum.trials(frequency) for spectrum, frequency in pairs])
        n_level = np.array([spectrum.n_level for spectrum in self.spectra])
        return widened(threshold(chance / trials, freedom), n_level)


def standing_peaks(
    spectrum: Spectrum, most: int, chance: float, least: float = 0
) -> tuple[Array, Array]:
    """Return the highest peaks that, by a rough level of the noise near them, could be cycles."""
    frequencies, powers = spectrum.peaks(least, most, standing=-np.log(chance))
    # Across long gaps a peak has fringes, which pass for noise. So the highest always count.
    top, top_power = spectrum.peaks(least, RIVALS)
    enough = np.log(spectrum.trials(frequencies) / chance) / len(spectrum.level) ** 0.5
    usable = (frequencies >= FEWEST_TURNS) & (powers > enough * spectrum.background(frequencies))
    extra = (top > 5 * FEWEST_TURNS) & (top_power > np.log(spectrum.trials(top) / chance))
    extra &= ~np.isin(top, frequencies[usable])
    return np.append(frequencies[usable], top[extra]), np.append(powers[usable], top_power[extra])


class Shortlist:
    """The most promising frequencies of the spectra seen so far."""

    def __init__(self, size: int, forced: bool) -> None:
        self.size, self.forced = size, forced
        self.peaks: list[tuple[float, Spectrum, float]] = []
        self.slow: list[tuple[float, Spectrum, Array]] = []

    def add(self, spectrum: Spectrum, angular: Array) -> None:
        """Consider a column that has waves of the given `angular` frequencies already."""
        axis = spectrum.axis
        taken, most = angular / axis.unit, 2 * self.size + len(angular)
        if self.forced:
            frequencies, powers = spectrum.peaks(0, most)
            slow = SLOW[_apart(SLOW, taken) & (axis.top > SLOW) & (axis.bottom <= SLOW)]
            self.slow.append(
                (spectrum.power[: int(SLOW[-1] / spectrum.step) + 1].max(), spectrum, slow)
            )
            self.slow = sorted(self.slow, key=lambda entry: -entry[0])[:SLOW_COLUMNS]
        elif len(taken) < axis.n_values // VALUES_PER_WAVE:
            frequencies, powers = standing_peaks(spectrum, most, chance=0.3)
        else:
            return
        margins = powers - np.log(spectrum.trials(frequencies))
        self.peaks += [
            (margins[j], spectrum, frequencies[j])
            for j in np.flatnonzero(_apart(frequencies, taken))
        ]
        self.peaks = sorted(self.peaks, key=lambda entry: -entry[0])[: self.size]

    def candidates(self) -> Candidates:
        entries = [(spectrum, frequency) for _, spectrum, frequency in self.peaks]
        entries += [(spectrum, frequency) for _, spectrum, slow in self.slow for frequency in slow]
        return Candidates([spectrum for spectrum, _ in entries], np.array([f for _, f in entries]))


def _apart(frequencies: Array, taken: Array) -> Array:
    return (np.abs(frequencies[:, None] - taken) >= SEPARATION - 1e-9).all(axis=1)
