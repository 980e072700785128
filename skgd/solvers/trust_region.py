"""The Newton step for a map with learned parameters: variable projection in a trust region.

The loss is far from quadratic in such a parameter. A full Newton step can throw a bump off the
data, where its gradient is zero and looks like an optimum. So the parameters move only inside a box
whose radius follows how well the quadratic model has done.
"""

import numpy as np

from skgd._types import Array
from skgd.solvers.bounded import movable, newton_move
from skgd.solvers.line_search import SUFFICIENT, backtrack
from skgd.solvers.problem import Point, Problem, Region, rounding
from skgd.solvers.quasi_newton import Plan, planned

# At radius 1, one parameter may change its terms by their own size. The first step is shorter,
# because nothing is known yet of how far the quadratic model holds.
FIRST_RADIUS = 0.1
# A step that brings less than this share of the promised fall shrinks the box ...
POOR = 0.25
# ... by this factor. So does each step that has to be tried again.
SHRINKAGE = 4
# A step that brings more than this share of it needs no refit, and lets the box grow.
GOOD = 0.75
# The most Newton steps of one refit. Least squares needs one, and other losses come near in three.
REFIT_STEPS = 3


def trust_region_step(
    problem: Problem, plan: Plan, region: Region, radius: float
) -> tuple[Point, float]:
    """Return the point that was reached, and the radius for the next step."""
    point = plan.point
    reach = problem.unit_reach(point.theta, plan.curvature)
    move = newton_move(plan.curvature, region.within(radius * reach))
    noise = rounding(problem, point.value)
    ceiling = point.value + noise
    while True:
        promised = -float(move @ (region.slope + plan.curvature.dot(move) / 2))
        trial = _trial(problem, plan, move, goal=ceiling - GOOD * promised)
        fall = ceiling - trial.value
        if fall >= SUFFICIENT * promised:
            break
        if not promised > noise:
            return point, radius
        move = move / SHRINKAGE
        radius /= SHRINKAGE
    # This is zero while the terms of the parameters have no coefficients.
    radius_used = np.abs(move / reach).max()
    if fall > GOOD * promised:
        return trial, max(radius, 2 * radius_used)
    if fall < POOR * promised and radius_used:
        return trial, radius_used / SHRINKAGE
    return trial, radius


def fixed_reach(problem: Problem, plan: Plan) -> Array:
    """Return the box for a step at the user's rate, or an epoch. Those do not adapt the radius."""
    return FIRST_RADIUS * problem.unit_reach(plan.point.theta, plan.curvature)


def _trial(problem: Problem, plan: Plan, move: Array, goal: float) -> Point:
    """Make the move, and refit the coefficients while the loss is above the `goal`.

    This is variable projection (Golub and Pereyra, 1973). The best coefficients lie along a curved
    valley, which a straight step soon leaves.
    """
    trial = problem.evaluate(plan.point.theta + move)
    for _ in range(REFIT_STEPS):
        if goal < trial.value < np.inf:
            trial = _refitted(problem, trial, plan)
    return trial


def _refitted(problem: Problem, point: Point, plan: Plan) -> Point:
    """Take a Newton step in the coefficients alone."""
    region = problem.region(point.theta, point.gradient)
    region = region.within(np.where(problem.linear, np.inf, 0))
    curvature = problem.curvature(point.theta, movable(region), plan.sampled)
    refit = planned(problem, point, region, curvature, point.value, plan.sampled)
    return backtrack(problem, refit)[0]
