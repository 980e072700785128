"""Frequencies that are worth an exact test, and the evidence that each must show."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from skgd._search.spectrum import Spectrum, widened
from skgd._search.trial import Trial, threshold
from skgd._types import Array

# The chance that pure noise gets a wave.
FALSE_ALARM = 0.01
# Peaks that are tested beside those that could be taken: aliases and fringes can be as high.
RIVALS = 6
# Other terms hide slow waves from the periodogram, so these, in cycles per span, are always tried
# on so many of the most promising columns.
SLOW, SLOW_COLUMNS = np.array([0.5, 0.75, 1, 1.5, 2, 2.5, 3]), 8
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

    def dispersion(self, trial: Trial) -> Array:
        """Return the noise by the periodogram's own level, which repeated rows do not fool."""
        levels = np.array([spectrum.level for spectrum in self.spectra]).T
        return np.maximum(levels / trial.mass[:, None], trial.least_dispersion[:, None])

    def needed(self, chance: float, freedom: int) -> Array:
        pairs = zip(self.spectra, self.frequencies, strict=True)
        trials = np.array([spectrum.trials(frequency) for spectrum, frequency in pairs])
        n_level = np.array([spectrum.n_level for spectrum in self.spectra])
        return widened(threshold(chance / trials, freedom), n_level)
