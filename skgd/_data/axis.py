"""How a column's values are spaced, which decides the frequencies that it can show."""

from dataclasses import dataclass

import numpy as np

from skgd._types import Array

# A wave slower than this, in cycles per span, imitates a polynomial with huge coefficients.
SLOWEST = 0.5
# At a grid's Nyquist frequency the sine vanishes, so stay this many cycles per span below it.
NYQUIST_MARGIN = 0.1
# Fewer distinct values than this cannot tell one frequency from another.
FEW_VALUES = 12
# Uneven values show cycles up to about this many per value.
CYCLES_PER_VALUE = 2
# Off a grid, this many bins per cycle keep 90% of the fastest wave's amplitude.
BINS_PER_CYCLE = 4
# So many gaps may be breaks in the record, and the span this many times what the values cover.
LONG_GAPS, MAX_EMPTINESS = 10, 100
MAX_BINS = 2**19


@dataclass(frozen=True)
class Axis:
    """A column cut into `n_bins` equal steps, with cycles up to `top` per span."""

    low: float
    span: float
    n_values: int
    n_bins: int
    top: float

    @classmethod
    def of(cls, sample: Array, low: float, high: float, n_rows: int) -> "Axis":
        """Describe a column of `n_rows` values from a sample of them."""
        values = np.unique(np.append(sample[sample == sample], [low, high]))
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
            return cls(low, span, n_values, n_steps, max(n_steps / 2 - NYQUIST_MARGIN, SLOWEST))
        # The shortest common gap acts as the step of a grid with jitter.
        top = min(top, MAX_BINS / BINS_PER_CYCLE)
        gaps = gaps[gaps >= min(span / top / BINS_PER_CYCLE, gaps.max())]  # a burst is one value
        common_gap = np.partition(gaps, len(gaps) // 10)[len(gaps) // 10]
        top = max(int(min(top, span / common_gap / 2)), 1)
        return cls(low, span, n_values, BINS_PER_CYCLE * top, top)

    @property
    def searchable(self) -> bool:
        return self.n_values >= FEW_VALUES

    @property
    def unit(self) -> float:
        """The angular frequency of one cycle per span."""
        return 2 * np.pi / self.span

    def bins(self, values: Array) -> Array:
        # The nudge settles values that lie midway between two bins, whatever their rounding.
        return ((values - self.low) * (self.n_bins / self.span) + 0.5012).astype(np.intp)


def _grid_steps(values: Array, gaps: Array) -> int:
    """Return the number of steps of the grid that holds all values, or 0 if there is none."""
    step = gaps[gaps < 1.5 * gaps.min()].mean()
    span = values[-1] - values[0]
    n_steps = round(span / step)
    positions = (values - values[0]) * (n_steps / span)
    return n_steps if np.abs(positions - np.rint(positions)).max() < 0.1 else 0
