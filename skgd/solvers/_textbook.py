"""Drive an update rule in the user's units."""

from typing import Any

import numpy as np

from skgd._types import Array
from skgd.solvers._bounded import movable, newton_move
from skgd.solvers._curvature import Curvature
from skgd.solvers._problem import Point, Problem, rounding
from skgd.solvers._stepper import Pace, Stepper, top_eigenvalue
from skgd.solvers.rules import Rule

# Checking the distance to the optimum costs as much as a few steps, so do it only this often.
CHECK_EVERY = 10
# After this many halvings a step is below the last digit of any parameter.
MAX_HALVINGS = 60


class Textbook(Stepper):
    """With ``alpha="auto"``, a step that would raise the loss is taken again: first without the
    rule's memory, which may be all that is wrong, and then at half the rate."""

    def __init__(self, problem: Problem, pace: Pace, rule: Rule, n_steps: int = 0) -> None:
        super().__init__(problem, pace, n_steps)
        self.rule = rule
        self.units = problem.units
        self._gate = 1.0

    def restart(self, point: Point) -> Any:
        return self.rule.init(self.units.to_user(point.theta))

    def safe_rate(self, point: Point) -> float:
        curvature = self._measure(point)
        pull, push = self.units.pull, self.units.push
        stiffness = top_eigenvalue(lambda v: pull(curvature.dot(push(v))), len(point.theta))
        if self.batched:  # a batch is stiffer than the whole, by about the trace over its size
            stiffness += curvature.diagonal.sum() / (self.pace.batch_size or 1)
        return self.rule.rate(point.value, pull(point.gradient), stiffness)

    def within(self, point: Point, tol: float) -> bool:
        if self.n_steps % CHECK_EVERY:
            return False
        region = self.problem.region(point.theta, point.gradient, guarded=False)
        old = (self.curvature or self._measure(point)).quick()
        guess = self.problem.distance(old.solve(region.slope, movable(region)), old)
        if guess >= self._gate * tol:
            return False
        fresh = self._measure(point)
        distance = self.problem.distance(newton_move(fresh, region), fresh)
        if fresh.quick() is not fresh and distance >= tol:  # learn how far off the guess is
            self._gate = guess / distance
        return distance < tol

    def _measure(self, point: Point) -> Curvature:
        region = self.problem.region(point.theta, point.gradient, guarded=False)
        self.curvature = self.problem.curvature(point.theta, region.lower < region.upper)
        return self.curvature

    def _advance(self, point: Point) -> Point:
        reached, state = self._try(point, self.state)
        if self.automatic:
            ceiling = point.value + rounding(self.problem, point.value)
            for halvings in range(MAX_HALVINGS):
                if reached.value <= ceiling:
                    break
                if halvings or self.batched or self.state is None:
                    self.alpha /= 2
                reached, state = self._try(point, self.restart(point))
            else:
                self.exhausted = True
                return point
        self.state = state
        return reached

    def _try(self, point: Point, state: Any) -> tuple[Point, Any]:
        theta = point.theta
        if self.batched:
            for batch in self._batches():
                theta, state = self._update(theta, batch(theta), state)
        else:
            theta, state = self._update(theta, point.gradient, state)
        return self.problem.evaluate(theta), state

    def _update(self, theta: Array, gradient: Array, state: Any) -> tuple[Array, Any]:
        if self.problem.smooth:
            move, state = self.rule.update(self.units.pull(gradient), state, self.alpha)
            return theta + self.units.push(move), state
        # Under L1 a coefficient stops at zero, and leaves it only if that lowers the objective.
        slope, lower, upper, _ = self.problem.region(theta, gradient, guarded=False)
        move, state = self.rule.update(self.units.pull(slope), state, self.alpha)
        return theta + np.clip(self.units.push(move), lower, upper), state
