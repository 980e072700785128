"""Frequencies that are worth an exact test, and the evidence that each must show."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from skgd._search.score_test import ScoreTest, threshold
from skgd._search.spectrum import Spectrum, widened
from skgd._types import Array
from skgd.features.cycles import SEPARATION

# The chance that pure noise gets a wave.
FALSE_ALARM = 0.01
# Peaks that are tested beside those that could be taken: aliases and fringes can be as high.
RIVALS = 6
# Other terms hide slow waves from the periodogram, so these, in cycles per span, are always tried
# on so many of the most promising columns.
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

    def dispersion(self, test: ScoreTest) -> Array:
        """Return the noise by the periodogram's own level, which repeated rows do not fool."""
        levels = np.array([spectrum.level for spectrum in self.spectra]).T
        return np.maximum(levels / test.mass[:, None], test.least_dispersion[:, None])

    def needed(self, chance: float, freedom: int) -> Array:
        pairs = zip(self.spectra, self.frequencies, strict=True)
        trials = np.array([spectrum.trials(frequency) for spectrum, frequency in pairs])
        n_level = np.array([spectrum.n_level for spectrum in self.spectra])
        return widened(threshold(chance / trials, freedom), n_level)


class Shortlist:
    """The most promising frequencies of the spectra seen so far."""

    def __init__(self, size: int, forced: bool) -> None:
        self.size, self.forced = size, forced
        self.peaks: list[tuple[float, Spectrum, float]] = []
        self.slow: list[tuple[float, Spectrum, Array]] = []

    def add(self, spectrum: Spectrum, angular: Array) -> None:
        """Consider a column that has waves of the given `angular` frequencies already."""
        taken = angular / spectrum.axis.unit
        if not self.forced and len(taken) >= spectrum.axis.n_values // VALUES_PER_WAVE:
            return
        frequencies, powers = spectrum.peaks(0 if self.forced else 3, 2 * self.size + len(taken))
        margins = powers - np.log(spectrum.trials(frequencies))
        usable = _apart(frequencies, taken) & ((margins > 0) | self.forced)
        self.peaks += [(margins[j], spectrum, frequencies[j]) for j in np.flatnonzero(usable)]
        promise = spectrum.power[: int(SLOW[-1] / spectrum.step) + 1].max()
        self.slow.append(
            (promise, spectrum, SLOW[_apart(SLOW, taken) & (spectrum.axis.top > SLOW)])
        )
        self.peaks = sorted(self.peaks, key=lambda entry: -entry[0])[: self.size]
        self.slow = sorted(self.slow, key=lambda entry: -entry[0])[:SLOW_COLUMNS]

    def candidates(self) -> Candidates:
        entries = [(spectrum, frequency) for _, spectrum, frequency in self.peaks]
        entries += [(spectrum, frequency) for _, spectrum, slow in self.slow for frequency in slow]
        return Candidates([spectrum for spectrum, _ in entries], np.array([f for _, f in entries]))


def _apart(frequencies: Array, taken: Array) -> Array:
    return (np.abs(frequencies[:, None] - taken) >= SEPARATION - 1e-9).all(axis=1)
