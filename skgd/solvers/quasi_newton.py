"""Choose the curvature for a Newton step: new, from a sample, or the last one corrected by BFGS."""

from typing import NamedTuple

import numpy as np

from skgd._types import Array
from skgd.solvers.bounded import movable, newton_move
from skgd.solvers.curvature import Curvature
from skgd.solvers.problem import Point, Problem, Region

# Curvature is out of date once the loss has fallen by this share since it was taken.
STALE = 1e-3
# About how many steps fresh curvature would still need.
STEPS_ANYWAY = 4
# Single steps vary too much to judge it before they have cost this share of new curvature.
PATIENCE = 0.5
# The distance from the optimum that these plans aim for: the default tolerance.
GOAL = 1e-6


class Plan(NamedTuple):
    """A Newton step that has not been taken yet."""

    point: Point
    curvature: Curvature
    move: Array
    #: In standardised units.
    length: float
    #: The fall in the loss that the slope promises; the quadratic model promises half of it.
    promise: float
    #: The loss where the curvature was taken, and whether new curvature may come from a sample.
    taken_at: float
    sampled: bool
    #: The steps that the curvature has served before this one.
    age: int = 0


def planned(
    problem: Problem,
    point: Point,
    region: Region,
    curvature: Curvature,
    taken_at: float,
    sampled: bool,
) -> Plan:
    move = newton_move(curvature, region)
    possible = (point.theta + move) - point.theta  # less than the last digit is no move
    length = problem.distance(possible, curvature) + 1e-300
    promise = -float(region.slope.dot(move))
    return Plan(point, curvature, move, length, promise, taken_at, sampled)


def plan_step(
    problem: Problem, point: Point, region: Region, last: Plan | None, negligible: float
) -> Plan:
    """Take new curvature only if that is quicker, and the step promises more than `negligible`."""
    (sample_cost, exact_cost), free = problem.curvature_costs, movable(region)
    sampled = last.sampled if last else sample_cost < exact_cost
    # A frequency has no curvature while its wave has no amplitude, and BFGS cannot add any.
    if exact_cost and last and last.curvature.predictive and last.curvature.diagonal[free].all():
        before = last.point
        updated = last.curvature.corrected(
            point.theta - before.theta, point.gradient - before.gradient
        )
        plan = planned(problem, point, region, updated, last.taken_at, sampled)
        stale = last.taken_at - point.value > STALE * problem.size_of(point.value)
        # If steps go on shrinking as the last did, would they be done in the time that it takes?
        cost = sample_cost if stale and sampled else exact_cost
        steps, young = cost + STEPS_ANYWAY, last.age + 1 < PATIENCE * cost
        left = plan.length * np.float64(plan.length / max(last.length, plan.length)) ** steps
        if young or left <= GOAL or 0 < plan.promise < negligible:
            return plan._replace(age=last.age + 1)
        sampled &= stale
    curvature = problem.curvature(point.theta, free, sampled)
    return planned(problem, point, region, curvature, point.value, sampled)
