"""Fits that need only come near their optimum."""

import numpy as np

from skgd._objective import Objective
from skgd._types import Array
from skgd.solvers.descend import Descent, Stopping, descend
from skgd.solvers.newton import Newton
from skgd.solvers.problem import Point

# A loose fit ends with the first step that removes less than this share of the loss.
LOOSE_GAIN, LOOSE_STEPS = 0.01, 30
# A start from a sample reads between so many rows per term, if that is at most a fifth of them.
FEWEST_ROWS, MOST_ROWS, START_SHARE = 100, 700, 5
# With fewer rows of the rarest class per term than this, a fit to a sample overfits.
EVENTS_PER_TERM = 10


def loose_fit(objective: Objective, start: Point, gain: float = LOOSE_GAIN) -> Point:
    def levelled(descent: Descent) -> bool:
        fall = descent.previous.value - descent.point.value
        return fall <= gain * objective.size_of(descent.point.value)

    stopping = Stopping(LOOSE_STEPS, 1e-9)
    return descend(objective, Newton(trusted=2 * gain), start, stopping, watch=levelled).point


def head_start(objective: Objective, class_totals: Array) -> Point:
    """Return the best model that ignores X or, for a large fit, a loose fit to a sample."""
    theta, width = objective.null_theta(), objective.design.shape[1]
    if objective.loss.quadratic or objective.past or not objective.curvature_costs[1]:
        return objective.evaluate(theta)
    # If it can be, this is the sample that sampled curvature reads.
    size = int(np.clip(objective.sample_size, FEWEST_ROWS * width, MOST_ROWS * width))
    rarest = (class_totals / class_totals.sum()).min(initial=1)
    if (
        objective.sample_size < objective.n_rows
        and size * START_SHARE <= objective.n_rows
        and rarest * size >= EVENTS_PER_TERM * width
    ):
        small = objective.on_sample(size)
        point = objective.evaluate(loose_fit(small, small.evaluate(theta)).theta)
        if point.value < objective.null.value:
            return point
    return objective.evaluate(theta)
