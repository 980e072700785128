"""Shorten a Newton step until it lowers the loss."""

from skgd.solvers.problem import Point, Problem, rounding
from skgd.solvers.quasi_newton import Plan

# Armijo's condition: a step must bring this share of the fall that its slope promises.
SUFFICIENT = 1e-4


def backtrack(problem: Problem, plan: Plan, first_rate: float | None = None) -> tuple[Point, float]:
    """Return the point that was reached, and the share of the move that led there."""
    point = plan.point
    noise = rounding(problem, point.value)
    rate = first_rate or problem.first_rate(point, plan.promise, plan.length)
    while True:
        trial = problem.evaluate(point.theta + rate * plan.move)
        promise = rate * plan.promise
        ceiling = point.value - SUFFICIENT * promise + noise
        if trial.value <= ceiling:
            return trial, rate
        if not promise > max(noise, 1e-30 * problem.baseline):
            return point, rate
        # Go to the lowest point of the parabola through what is known, within a tenth and a half.
        lowest = promise / (2 * (trial.value - point.value + promise))
        rate *= min(lowest, 0.5) if lowest > 0.1 else 0.1
