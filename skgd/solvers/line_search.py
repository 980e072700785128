"""Shorten a Newton step until it lowers the loss."""

import numpy as np

from skgd.solvers.bounded import movable, newton_move
from skgd.solvers.problem import Point, Problem, Region, rounding
from skgd.solvers.quasi_newton import Plan

# Armijo's condition: a step must bring this share of the fall that its slope promises.
SUFFICIENT = 1e-4


def backtrack(problem: Problem, plan: Plan) -> tuple[Point, float]:
    """Return the point that was reached, and the share of the move that led there."""
    point = plan.point
    noise, rate = (
        rounding(problem, point.value),
        problem.first_rate(point, plan.promise, plan.length),
    )
    while True:
        trial = problem.evaluate(point.theta + rate * plan.move)
        promise = rate * plan.promise
        ceiling = point.value - SUFFICIENT * promise + noise
        if noise * 100 < promise and ceiling < trial.value < np.inf and not problem.linear.all():
            refitted = _variable_projection(problem, trial, plan.sampled)
            trial = refitted if refitted.value <= ceiling else trial
        if trial.value <= ceiling:
            return trial, rate
        if not promise > max(noise, 1e-30 * problem.baseline):
            return point, rate
        # Go to the lowest point of the parabola through what is known, within a tenth and a half.
        lowest = promise / (2 * (trial.value - point.value + promise))
        rate *= min(lowest, 0.5) if lowest > 0.1 else 0.1


def _variable_projection(problem: Problem, trial: Point, sampled: bool) -> Point:
    """Refit the coefficients to the map's parameters (Golub and Pereyra, 1973).

    The best coefficients lie along a curved valley, which a straight step soon leaves.
    """
    slope, lower, upper, _ = problem.region(trial.theta, trial.gradient)
    region = Region(slope, np.where(problem.linear, lower, 0), np.where(problem.linear, upper, 0))
    curvature = problem.curvature(trial.theta, movable(region), sampled)
    return problem.evaluate(trial.theta + newton_move(curvature, region))
