"""Sine and cosine together, several times faster than numpy's and as accurate as the angle."""

from functools import cache

import numpy as np

from skgd._types import Array

# With this many steps per turn, two terms of each Taylor series reach the last digit.
STEPS = 2**14
STEP = 2 * np.pi / STEPS


@cache
def _table() -> Array:
    sines = np.sin(STEP * np.arange(STEPS))
    return sines + 1j * np.roll(sines, -STEPS // 4)


def sincos(steps: Array) -> Array:
    """Return ``sin + i·cos`` of angles in units of `STEP`, which are used as scratch space.

    Each angle is a whole number of steps, which is looked up, and a rest r, which turns that value
    by ``exp(−i·r) ≈ 1 − r²/2 − i·(r − r³/6)``.
    """
    whole = np.rint(steps)
    index = whole.astype(np.int64)
    index &= STEPS - 1
    values = _table().take(index)
    rest = np.subtract(steps, whole, out=steps)
    square = np.multiply(rest, rest, out=whole)
    series = np.multiply(square, STEP**3 / 6, out=index.view(np.float64))
    series -= STEP
    square *= -(STEP**2) / 2
    rotation = np.empty_like(values)
    np.add(square, 1, out=rotation.real)
    np.multiply(series, rest, out=rotation.imag)
    values *= rotation
    return values
