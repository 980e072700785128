"""How a column's values are spaced, which decides the frequencies that it can show."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from skgd._types import Array

# A wave slower than this, in cycles per span, imitates a polynomial with huge coefficients.
SLOWEST = 0.5
# At a grid's Nyquist frequency the sine vanishes, so stay this many cycles per span below it.
NYQUIST_MARGIN = 0.1
# Fewer distinct values than this cannot tell one frequency from another.
FEW_VALUES = 12
# Uneven values are searched up to so many cycles per value, and up to so many in a deep search.
CYCLES_PER_VALUE, DEEP_CYCLES_PER_VALUE = 2, 100
# Two frequencies whose waves have this squared correlation on the rows are aliases.
ALIASED = 0.95
# Off a grid, this many bins per cycle keep 90% of the fastest wave's amplitude.
BINS_PER_CYCLE = 4
# So many gaps may be breaks in the record, and the span this many times what the values cover.
LONG_GAPS, MAX_EMPTINESS = 10, 100
MAX_BINS = 2**19
# Up to this share of the values at either end are strays, if they lie so many spans from the rest.
STRAY_SHARE, STRAY_SPANS = 0.01, 2


@dataclass(frozen=True)
class Axis:
    """A column cut into `n_bins` equal steps, with cycles from `bottom` to `top` per span."""

    low: float
    span: float
    n_values: int
    n_bins: int
    top: float
    bottom: float = SLOWEST
    on_grid: bool = False

    @classmethod
    def of(cls, sample: Array, low: float, high: float, n_rows: int) -> Axis:
        """Describe a column of `n_rows` values from a sample of them."""
        values = without_strays(np.unique(np.append(sample[sample == sample], [low, high])))
        low, high = float(values[0]), float(values[-1])
        span = high - low
        # Values that differ by rounding alone are one value.
        gaps = np.diff(values)
        gaps = gaps[gaps > max(1e-9 * span, 2 * np.spacing(max(abs(low), abs(high))))]
        if len(gaps) == 0:
            return cls(low, span or abs(low) or 1.0, 1, 1, SLOWEST)
        n_values = len(gaps) + 1
        repeats = n_values < len(sample) / 2  # then the sample holds most of the values
        top = CYCLES_PER_VALUE * (n_values if repeats else n_values * n_rows / len(sample))
        usual = np.sort(gaps)[: len(gaps) - min(len(gaps) // 20, LONG_GAPS)]
        top *= min(gaps.mean() / usual.mean(), MAX_EMPTINESS)
        n_steps = _grid_steps(values, gaps)
        if 0 < n_steps <= min(top * BINS_PER_CYCLE, MAX_BINS):
            return cls(
                low,
                span,
                n_values,
                n_steps,
                max(n_steps / 2 - NYQUIST_MARGIN, SLOWEST),
                on_grid=True,
            )
        # The shortest common gap acts as the step of a grid with jitter.
        top = min(top, MAX_BINS / BINS_PER_CYCLE)
        gaps = gaps[gaps >= min(span / top / BINS_PER_CYCLE, gaps.max())]  # a burst is one value
        common_gap = np.partition(gaps, len(gaps) // 10)[len(gaps) // 10]
        top = max(int(min(top, span / common_gap / 2)), 1)
        return cls(low, span, n_values, BINS_PER_CYCLE * top, top)

    @property
    def searchable(self) -> bool:
        return self.n_values >= FEW_VALUES and self.bottom < self.top

    @property
    def unit(self) -> float:
        """The angular frequency of one cycle per span."""
        return 2 * np.pi / self.span

    def holds(self, values: Array) -> Array:
        return np.abs(values - (self.low + self.span / 2)) <= self.span * (0.5 + 1e-9)

    def sums(self, values: Array, rows: Array) -> Array:
        """Add up each of `rows` by the bin of the `values`. Strays are left out."""
        # The nudge settles values that lie midway between two bins, whatever their rounding.
        places = (values - self.low) * (self.n_bins / self.span) + 1.5012
        bins = (
            np.fmax(places, 0, out=places).clip(None, self.n_bins + 2, out=places).astype(np.intp)
        )
        return np.array([np.bincount(bins, row, self.n_bins + 3)[1:-1] for row in rows])

    def up_to(self, top: float) -> Axis:
        """Return the axis with another greatest frequency. On a grid it cannot be raised."""
        top = max(min(top, self.top if self.on_grid else MAX_BINS / BINS_PER_CYCLE), SLOWEST)
        n_bins = self.n_bins if self.on_grid else BINS_PER_CYCLE * int(np.ceil(top))
        return replace(self, top=top, n_bins=n_bins)

    def deepest(self) -> Axis:
        return self.up_to(max(DEEP_CYCLES_PER_VALUE * self.n_values, self.top))

    def deepened(self, sample: Array) -> Axis:
        """Go far above the mean rate of uneven values, but not beyond their first alias.

        Frequencies f and F − f are aliases if the values' own spectrum, the window, is full at F.
        """
        deep = self.deepest()
        if deep.top <= self.top:
            return self
        counts = deep.sums(sample, np.ones((1, len(sample))))[0].astype(np.float32)
        length = fft.next_fast_len(4 * deep.n_bins, real=True)
        window = np.abs(fft.rfft(counts / counts.sum(), length)) ** 2
        frequencies = np.arange(len(window)) * deep.n_bins / length
        # Four frequencies per cycle per span show at least 95% of a peak.
        aliases = frequencies[(window > 0.95 * ALIASED) & (frequencies > self.top)]
        return deep.up_to(max(self.top, aliases[0] / 2 - NYQUIST_MARGIN)) if len(aliases) else deep


def without_strays(values: Array) -> Array:
    """Drop a few of the sorted values that lie far from the rest, such as a date in 1900."""
    n = max(int(STRAY_SHARE * len(values)), 2)
    if len(values) < FEW_VALUES + 2 * n:
        return values
    far = np.flatnonzero(np.diff(values) > STRAY_SPANS * (values[-1 - n] - values[n]))
    return values[far[far < n].max(initial=-1) + 1 : far[far >= n].min(initial=len(values)) + 1]


def _grid_steps(values: Array, gaps: Array) -> int:
    """Return the number of steps of the grid that holds all values, or 0 if there is none."""
    step = gaps[gaps < 1.5 * gaps.min()].mean()
    span = values[-1] - values[0]
    n_steps = round(span / step)
    positions = (values - values[0]) * (n_steps / span)
    return n_steps if np.abs(positions - np.rint(positions)).max() < 0.1 else 0
