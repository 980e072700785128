"""Sine and cosine together, several times faster than numpy's and as accurate as the angle."""

import numpy as np

from skgd._types import Array

# With this many steps per turn, two terms of each series reach the last digit.
STEPS = 2**14
STEP = 2 * np.pi / STEPS
_SINES = np.sin(STEP * np.arange(STEPS))
_COSINES = np.roll(_SINES, -STEPS // 4)
# Adding this rounds to a whole number, and leaves that number in the low bits of the sum.
_ROUNDER = 1.5 * 2.0**52


def sincos(steps: Array, sines: Array, cosines: Array) -> None:
    """Fill in the sines and cosines of angles that are given in units of `STEP`.

    Each angle is split into a table entry and a small rest. `steps` is used as scratch space.
    """
    whole = steps + _ROUNDER
    index = whole.view(np.int64) & (STEPS - 1)
    whole -= _ROUNDER
    rest = np.subtract(steps, whole, out=steps)
    np.clip(rest, -1, 1, out=rest)  # an angle past 2^51 steps has no phase left; stay bounded
    table_sine, table_cosine = _SINES.take(index), _COSINES.take(index)
    square = np.multiply(rest, rest, out=whole)
    np.multiply(square, -(STEP**3) / 6, out=sines)
    sines += STEP
    small_sine = np.multiply(rest, sines, out=rest)
    square *= -(STEP**2) / 2
    small_cosine = np.add(square, 1, out=square)
    np.multiply(table_sine, small_cosine, out=sines)
    np.multiply(table_cosine, small_cosine, out=cosines)
    sines += np.multiply(table_cosine, small_sine, out=table_cosine)
    cosines -= np.multiply(table_sine, small_sine, out=table_sine)
