"""The arithmetic of cycles: a sine and a cosine for each, held as ``sin + i·cos``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from skgd._data.matrices import dot, take_columns
from skgd._types import Array, Matrix
from skgd.features._trig import STEP, STRIDE, sincos, sincos_on_grid

if TYPE_CHECKING:
    from skgd.features.cycles import Cycles

# Up to so many columns, a matrix product hands them to their waves faster than indexing does.
FEW_COLUMNS = 16
# A grid's tables pay if so many waves share it, and if there are so many rows per entry.
GRID_WAVES, GRID_ROWS = 8, 4


class Pairs:
    """The waves of one block of rows. Columns are held once each, in units of their span."""

    def __init__(self, cycles: Cycles, X: Matrix, frequencies: Array, rough: bool) -> None:
        self.cycles, self.rough = cycles, rough
        columns, first, self.positions = np.unique(cycles.wave_columns_, True, True)
        middle, span = cycles.middle_[first], cycles.span_[first]
        self.centred = (take_columns(X, columns).T - middle) / span
        self.anchors = (middle - cycles.origin_[first]) / span
        #: Per wave, the angle across the span and the angle at the middle, in units of `STEP`.
        self.pace, self.start = cycles.span_ * frequencies / STEP, cycles._at_middle(frequencies)
        if cycles.drift_.any() and np.abs(self.centred).max() > 0.5 + 1e-13:
            self.waves = self._beyond_range()
        else:
            self.waves = self._by_grid()
        self.terms = self.waves.view(self.waves.real.dtype)

    def turns(self, coef: Array) -> Array:
        """See `Expansion`. A derivative by its frequency multiplies a wave by −i·(x − origin)."""
        learned = np.flatnonzero(self.cycles.learned_)
        factors = -1j * (phasors(coef).conj() * self.cycles.span_)[learned]
        sizes = np.abs(factors) + 1e-300
        turned = self.waves.take(learned, axis=1)
        turned *= (factors / sizes).astype(turned.dtype)
        levers = self._per_wave(self.centred + self.anchors, learned, sizes)
        return np.multiply(levers, turned.real, out=levers)

    def sums(self, residuals: Array, order: int) -> Array:
        learned = np.flatnonzero(self.cycles.learned_)
        weighted = residuals[:, None] * (self.centred + self.anchors).T ** order
        totals = dot(weighted.reshape(-1, len(self.terms)), self.terms).view(np.complex128)
        own = totals.reshape(*weighted.shape[:2], -1)[:, self.positions[learned], learned]
        own *= (-1j * self.cycles.span_[learned]) ** order
        return np.ascontiguousarray(own).view(np.float64)

    def _per_wave(self, columns: Array, waves: Any, factors: Array) -> Array:
        """Return the column of each of the `waves` times its factor, laid out by rows."""
        if columns.shape[1] > FEW_COLUMNS:
            return columns.take(self.positions[waves], axis=1) * factors
        return np.dot(
            columns, (np.arange(columns.shape[1])[:, None] == self.positions[waves]) * factors
        )

    def _directly(self, waves: Any) -> Array:
        steps = self._per_wave(self.centred, waves, self.pace[waves])
        if np.count_nonzero(self.start):
            steps += self.start[waves]
        return sincos(steps, self.rough)

    def _by_grid(self) -> Array:
        """Return the waves, from tables if the column that has most of them lies on a grid."""
        cycles, busiest = self.cycles, np.bincount(self.positions).argmax()
        own = self.positions == busiest
        if np.count_nonzero(own) < GRID_WAVES:
            return self._directly(slice(None))
        wave = own.argmax()
        # On a grid the fastest wave takes just over two steps per turn.
        n_steps = max(np.rint(cycles.fastest_[wave] * cycles.span_[wave] / np.pi), 1)
        places = (self.centred[:, busiest] + 0.5) * n_steps
        index = np.rint(places)
        rounding = 1e-15 * n_steps * (1 + abs(cycles.middle_[wave]) / cycles.span_[wave])
        n_entries = STRIDE + np.abs(index).max() / STRIDE
        if not (np.abs(places - index).max() < rounding and GRID_ROWS * n_entries < len(index)):
            return self._directly(slice(None))
        first = self.start - self.pace / 2
        waves = sincos_on_grid(index.astype(np.intp), first, self.pace / n_steps, self.rough)
        if not own.all():
            waves[:, ~own] = self._directly(~own)
        return waves

    def _beyond_range(self) -> Array:
        """Return the waves of rows that may lie outside the training range, where drift ends."""
        cycles = self.cycles
        centred = self.centred.take(self.positions, axis=1)
        half = np.where(cycles._held, 0.5, np.inf)
        waves = sincos(np.clip(centred, -half, half) * self.pace + self.start, self.rough)
        waves[np.abs(centred) > cycles._lasts / cycles.span_] = 0
        return waves


def phasors(coef: Array) -> Array:
    """Return amplitude·exp(i·phase) for coefficients that alternate between sine and cosine."""
    return coef[..., ::2] + 1j * coef[..., 1::2]
