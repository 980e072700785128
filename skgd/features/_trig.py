"""Sine and cosine together, several times faster than numpy's and as accurate as the angle."""

from functools import cache
from typing import Any

import numpy as np

from skgd._data.matrices import CACHED_BYTES, row_slices
from skgd._types import Array

# With this many steps per turn, two terms of each series reach the last digit.
STEPS = 2**14
STEP = 2 * np.pi / STEPS
# Rough values come from a table with this many entries per step, and are off by 5e-5 at most.
FINER = 4
# Adding this rounds to an entry of the rough table, and leaves its index in the low bits.
_ROUNDER = 1.5 * 2.0**52 / FINER
# About the root of the length of a usual grid, which keeps both of its tables small.
STRIDE = 64


@cache
def _table(size: int, dtype: Any) -> Array:
    sines = np.sin(2 * np.pi / size * np.arange(size))
    return (sines + 1j * np.roll(sines, -size // 4)).astype(dtype)


def sincos(steps: Array, rough: bool = False) -> Array:
    """Return ``sin + i·cos`` of angles in units of `STEP`, which are used as scratch space.

    Each angle is split into a table entry and a small rest, which `rough` ignores.
    """
    if rough:
        steps += _ROUNDER
        index = steps.view(np.int64)
        index &= FINER * STEPS - 1
        return _table(FINER * STEPS, np.complex64).take(index)
    whole = np.rint(steps)
    index = whole.astype(np.int64)
    index &= STEPS - 1
    values = _table(STEPS, np.complex128).take(index)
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


def sincos_on_grid(index: Array, first: Array, pace: Array, rough: bool) -> Array:
    """Return `sincos` of ``first + index·pace``, with a row per index and a column per pace.

    An index is a multiple of `STRIDE` plus a rest, so each value is the product of two from tables.
    """
    coarse, fine = np.divmod(index, STRIDE)
    marks = np.arange(coarse.min(), coarse.max() + 1)
    angles = np.append(np.arange(STRIDE), STRIDE * marks)[:, None] * pace
    angles[STRIDE:] += first
    tables: Array = sincos(angles).astype(np.complex64 if rough else np.complex128, copy=False)
    rotations, coarse = tables[:STRIDE] * -1j, coarse + (STRIDE - marks[0])
    values = np.empty((len(index), len(pace)), tables.dtype)
    for rows in row_slices(len(index), CACHED_BYTES // values[0].nbytes + 1):
        tables.take(coarse[rows], axis=0, out=values[rows], mode="clip")
        values[rows] *= rotations.take(fine[rows], axis=0)
    return values
