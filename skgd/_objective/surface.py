"""The objective around a fitted model, cheaply enough to draw."""

import numpy as np

from skgd._data import borrowed_threads
from skgd._objective.objective import Objective
from skgd._types import Array

# A surface is evaluated on at most so many rows, and fewer if they are wide.
SURFACE_ROWS, SURFACE_VALUES = 2000, 100_000


def losses(objective: Objective, theta: Array, pair: tuple[int, int], values: Array) -> Array:
    """Return the objective where two of the user's parameters take each row of `values`.

    The others stay as in `theta`. Large data is sampled, and the sample's objective is tilted to
    have the true value and slope at `theta`, so the minimum is in the right place.
    """
    design = objective.design
    user = design.to_user(theta)
    with borrowed_threads():
        small = objective.on_sample(min(SURFACE_ROWS, SURFACE_VALUES // design.size + 50))
        true, sampled = objective.evaluate(theta), small.evaluate(theta)
        results = np.empty(len(values))
        for row, both in enumerate(values):
            user[list(pair)] = both
            point = design.from_user(user)
            tilt = true.value - sampled.value + (true.gradient - sampled.gradient) @ (point - theta)
            results[row] = small.evaluate(point).value + tilt
    return results
