"""Fits that need only come near their optimum."""

from __future__ import annotations

import numpy as np

from skgd._objective.assemble import Task, on_sample
from skgd._objective.dense import DenseObjective
from skgd._objective.objective import Objective
from skgd.solvers._descend import Descent, Stopping, descend
from skgd.solvers._preconditioned import Preconditioned
from skgd.solvers._problem import Point
from skgd.solvers._stepper import Pace

# A rough fit ends with the first step that removes less than this share of the loss.
ROUGH_GAIN, ROUGH_STEPS = 0.01, 30
# A start from a sample reads between so many rows per term, if that is at most a fifth of them.
START_ROWS_PER_TERM, START_SHARE = (100, 700), 5


def rough_fit(objective: Objective, start: Point, gain: float = ROUGH_GAIN) -> Point:
    def levelled(descent: Descent) -> bool:
        return descent.previous.value - descent.point.value <= gain * descent.point.value

    stepper = Preconditioned(objective, Pace(), trusted=2 * gain)
    return descend(stepper, start, Stopping(ROUGH_STEPS, 1e-9), watch=levelled).point


def head_start(task: Task, objective: Objective) -> Point:
    """Return the best model that ignores X or, for a large fit, a rough fit to a sample."""
    theta = task.plain_start(objective)
    if task.totals is None or not isinstance(objective, DenseObjective) or objective.past:
        return objective.evaluate(theta)
    width, shares = objective.design.shape[1], task.totals / task.totals.sum()
    # If it can be, this is the sample that rough curvature reads.
    fewest, most = (n * width for n in START_ROWS_PER_TERM)
    size = max(min(objective.sample_size, most), fewest)
    overfits = shares.min() * size < 10 * width
    samples = objective.sample_size < objective.n_rows
    if samples and size * START_SHARE <= objective.n_rows and not overfits:
        small = on_sample(objective, size)
        point = objective.evaluate(rough_fit(small, small.evaluate(theta)).theta)
        if point.value < -shares @ np.log(shares):
            return point
    return objective.evaluate(theta)
