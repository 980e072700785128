"""Periodograms of a model's residuals: bin them along a column, which is a sum, and take an FFT."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import fft

from skgd._caching import cached_property
from skgd._data import SLOWEST, Axis, Block, MemoryRows, row_slices, spread, total
from skgd._model import Design
from skgd._objective import Jacobian
from skgd._search.draft import Draft
from skgd._types import Array
from skgd.losses import Loss

# Frequencies per cycle per span. A parabola through this many finds a peak's height to 1%.
OVERSAMPLING = 4
# Bins held at once, over all columns and outputs.
MAX_BINS = 2**19
# So many outputs are transformed together, which takes less than half the time per output.
TOGETHER = 4
# Residuals held at once.
CHUNK_VALUES = 2**18
# So many of the highest values may be signal, and are left out of a noise level.
SIGNALS = 10
# A band of the background has at least so many cycles per span, or this share of its frequency.
BAND_CELLS, BAND_SHARE = 10, 0.4


@dataclass(frozen=True)
class Spectrum:
    """One column's periodogram. Frequencies are in cycles per span."""

    column: int
    axis: Axis
    step: float
    #: The square of Σ residual·exp(−2πi·f·(x − low)/span), which has twice its phase, if asked for.
    squares: Array
    #: The mean square of the sum where there is no signal, and how many values that rests on.
    level: Array
    n_level: float
    #: The squared size of that sum over `level`, averaged over the outputs.
    power: Array
    #: Each output's total curvature.
    mass: Array

    @classmethod
    def of(
        cls,
        column: int,
        axis: Axis,
        sums: Array,
        unit: Array,
        mass: Array,
        phased: bool,
        fineness: int,
    ) -> Spectrum:
        length = fft.next_fast_len(fineness * axis.n_bins, real=True)
        step = axis.n_bins / length
        n_kept = min(int(axis.top / step) + 2, length // 2 + 1)
        transform = partial(_transform, length, n_kept, fineness, phased)
        power, squares, levels, n_levels = total(
            spread(transform, [sums[own] for own in row_slices(len(sums), TOGETHER)], 2)
        )
        levels, n_level, power = unit**2 * levels, n_levels[0], power / len(sums)
        return cls(column, axis, step, squares, levels, n_level, power, mass)

    @cached_property
    def _bands(self) -> tuple[Array, Array]:
        """The middle of bands that widen with the frequency, and the log of the noise in each."""
        power, edges = self.power[:: round(1 / self.step)], [1]
        while edges[-1] < len(power):
            edges.append(edges[-1] + max(BAND_CELLS, int(BAND_SHARE * edges[-1])))
        spans = [(a, b) for a, b in pairwise(edges) if a == 1 or len(power) - a > BAND_CELLS // 2]
        # The median of exponential powers is log 2 of their mean, and that of averaged ones nearer.
        medians = [median(power[min(a, len(power) - 1) : b]) for a, b in spans] or [1.0]
        middles = np.array([(a + min(b, len(power))) / 2 for a, b in spans] or [1.0])
        means = np.maximum(medians, 1e-12) / np.log(2) ** (1 / len(self.level))
        return np.log(middles * round(1 / self.step) * self.step), np.log(means)

    def background(self, frequency: Any) -> Any:
        """Return the noise's power near a frequency, roughly. For white noise it is 1."""
        return np.exp(np.interp(np.log(frequency), *self._bands))

    def peaks(self, least: float, most: int, standing: float = 0) -> tuple[Array, Array]:
        """Return the frequencies and powers of the `most` highest peaks above `least`.

        They must also be `standing` times as high as the `background`.
        """
        power = self.power
        tops = 1 + np.flatnonzero(power[1:-1] > least)
        tops = tops[(power[tops] > power[tops - 1]) & (power[tops] >= power[tops + 1])]
        tops = tops[(tops * self.step > self.axis.bottom - 0.5) | (self.axis.bottom <= SLOWEST)]
        if standing:
            tops = tops[power[tops] > standing * self.background(tops * self.step)]
        left, middle, right = (np.sqrt(power[tops + i], dtype=np.float64) for i in (-1, 0, 1))
        offset = np.nan_to_num((left - right) / (2 * (left - 2 * middle + right)))
        height = (middle - (left - right) * offset / 4) ** 2
        frequency = (tops + offset) * self.step
        if power[-1] > max(power[-2], least):  # on a grid the spectrum mirrors at its end
            frequency, height = np.append(frequency, self.axis.top), np.append(height, power[-1])
        # Of aliases that are equally high, the slowest is the one to take.
        order = np.argsort(-height / (1 + frequency) ** 0.02, kind="stable")[:most]
        return np.clip(frequency[order], self.axis.bottom, self.axis.top), height[order]

    def lines(self, amplitudes: Array) -> Array:
        """Return the power that waves would have here, were they left out of the model."""
        return (np.abs(amplitudes * self.mass[:, None] / 2) ** 2 / self.level[:, None]).mean(axis=0)

    def trials(self, frequency: Array) -> Array:
        """Return how many tries a wave counts as, if each octave is as likely as any other."""
        return 2 * np.maximum(frequency, 1) * (1 + np.log(max(self.axis.top, 1)))


def _transform(
    length: int, n_kept: int, fineness: int, phased: bool, sums: Array
) -> tuple[Array, Array, list[float], list[float]]:
    """Return a `Spectrum`'s power and squares, added up over some outputs, and their levels."""
    sizes = np.abs(sums).max(axis=1).astype(np.float64)
    sizes[sizes == 0] = 1
    values = fft.rfft(
        np.divide(sums, sizes[:, None], out=np.empty(sums.shape, np.float32)), length
    )[:, :n_kept]
    powers = values.real**2 + values.imag**2
    noise, n_level = noise_level(powers[:, fineness::fineness], SIGNALS)
    levels = np.maximum(noise, 1e-20)
    squares = np.square(values[:, : n_kept * phased]).sum(axis=0)
    return (1 / levels).astype(np.float32) @ powers, squares, list(levels * sizes**2), [n_level]


def noise_level(powers: Array, signals: int) -> tuple[Array, float]:
    """Estimate the mean of exponential `powers` that have up to `signals` outliers among them.

    The outliers count as no more than the highest of the rest. Also return the number of the rest.
    """
    n = powers.shape[-1]
    kept = max(n - min(signals, n // 3), 1)
    ordered = np.partition(powers, kept - 1, axis=-1)
    total = ordered[..., :kept].sum(axis=-1, dtype=np.float64) + (n - kept) * ordered[..., kept - 1]
    return total / kept, kept


def median(values: Array) -> float:
    """``np.median``, whose overhead would be most of the time for short arrays."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def widened(needed: Array, n_level: float | Array) -> Array:
    """Raise a threshold to allow for a noise level that rests on only `n_level` values."""
    return n_level * np.expm1(needed / n_level)


def spectra(
    draft: Draft, axes: dict[int, Axis], phased: bool = False, fineness: int = OVERSAMPLING
) -> Iterator[Spectrum]:
    objective, design = draft.objective, draft.objective.design
    groups: list[list[tuple[int, Axis]]] = []
    room = 0
    for column, axis in axes.items():
        if room <= 0:
            groups.append([])
            room = MAX_BINS
        groups[-1].append((column, axis))
        room -= axis.n_bins * design.shape[0]
    unit = (
        objective.null.unit * objective.weight / objective.n_rows
    )  # it fits residuals in a float32
    for group in groups:
        mass, *sums = objective.rows.reduce(
            partial(_bin, design, objective.loss, draft.point.theta, unit, group)
        )
        items = [
            (*key, own, unit, mass, phased, fineness) for key, own in zip(group, sums, strict=True)
        ]
        yield from spread(lambda item: Spectrum.of(*item), items, len(items))


def _derivatives(design: Design, loss: Loss, theta: Array, block: Block) -> Array:
    jacobian = Jacobian(design, loss, theta, block)
    return np.concatenate([jacobian.gradients(), jacobian.own_curvature()]).T


def _bin(
    design: Design,
    loss: Loss,
    theta: Array,
    unit: Array,
    axes: list[tuple[int, Axis]],
    part: MemoryRows,
) -> tuple[Array, ...]:
    """Return the total curvature, and then the binned residuals along each axis."""
    mass = np.zeros(design.shape[0])
    sums = [np.zeros((len(mass), axis.n_bins + 1), np.float32) for _, axis in axes]
    for chunk in part.chunks(CHUNK_VALUES // len(mass)):
        both = chunk.map(partial(_derivatives, design, loss, theta), design.width(part.sparse))
        residuals, curvatures = np.split(both.T, 2)
        residuals = residuals / unit[:, None]
        mass += curvatures.sum(axis=1)
        for (column, axis), own in zip(axes, sums, strict=True):
            own += axis.sums(chunk.column(column), residuals)
    return mass, *sums
