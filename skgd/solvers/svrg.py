"""Newton's method on batches, with the stochastic variance-reduced gradient.

Each batch gives the change in the gradient since the start of the epoch, where the whole gradient
is known (Johnson and Zhang, 2013). That change has less noise the nearer the optimum is, so epochs
converge all the way.
"""

from dataclasses import dataclass

import numpy as np

from skgd.solvers.bounded import movable, newton_move
from skgd.solvers.curvature import Curvature
from skgd.solvers.line_search import backtrack
from skgd.solvers.newton import Newton, Step
from skgd.solvers.problem import Point, Problem, Region, rounding
from skgd.solvers.quasi_newton import Plan, planned
from skgd.solvers.solver import State, top_eigenvalue
from skgd.solvers.trust_region import fixed_reach


@dataclass(frozen=True, kw_only=True)
class BatchedNewton(Newton):
    def safe_rate(self, problem: Problem, point: Point) -> float:
        free = movable(problem.region(point.theta, point.gradient))
        return self._largest_rate(problem, problem.curvature(point.theta, free)) / 2

    def _take(self, problem: Problem, plan: Plan, region: Region, state: State) -> Step:
        if not self.is_batched(problem):
            return super()._take(problem, plan, region, state)
        damping = _damping(problem, plan, region)
        if not self.automatic:
            rate = self.given_rate(state.n_steps)
            reached = self._epoch(problem, plan, damping * rate, state.n_steps)
            return Step(reached, rate, literal=True)
        rate = min(2 * state.rate, self._largest_rate(problem, plan.curvature))
        ceiling = plan.point.value + rounding(problem, plan.point.value)
        while rate > np.finfo(float).eps:
            reached = self._epoch(problem, plan, damping * rate, state.n_steps)
            if reached.value <= ceiling:
                return Step(reached, rate)
            rate /= 4
        return Step(plan.point, rate)

    def _epoch(self, problem: Problem, plan: Plan, rate: float, step: int) -> Point:
        start, curvature = plan.point, plan.curvature.approximation
        reach = fixed_reach(problem, plan)
        theta = start.theta
        for batch in self.batches(problem, step):
            region = problem.region(theta, start.gradient + (batch(theta) - batch(start.theta)))
            region = region.within(reach, centre=start.theta - theta)
            theta = theta + newton_move(curvature, region._replace(slope=rate * region.slope))
        return problem.evaluate(theta)

    def _largest_rate(self, problem: Problem, curvature: Curvature) -> float:
        """Return a rate at which no batch can overshoot."""
        size, n_rows = min(self.batch_size or 1, problem.n_rows), problem.n_rows
        if not curvature.implicit:  # a batch has at most n_rows/size times the whole curvature
            return 2 * size / (n_rows + size)
        rough, free = curvature.approximation, curvature.diagonal > 0
        stiffness = top_eigenvalue(lambda v: rough.solve(curvature.dot(v), free), len(free))
        return 1 / (stiffness + len(free) / size)


def _damping(problem: Problem, plan: Plan, region: Region) -> float:
    """Return the share of a Newton step on all rows that lowers the loss. Batches take no more."""
    if problem.quadratic:
        return 1.0
    region = region.within(fixed_reach(problem, plan))
    plan = planned(problem, plan.point, region, plan.curvature, plan.taken_at, plan.sampled)
    return backtrack(problem, plan, first_rate=1.0)[1]
