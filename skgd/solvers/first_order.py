"""Drive a textbook update rule, in the user's units."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from skgd._types import Array
from skgd.solvers.bounded import movable, newton_move
from skgd.solvers.curvature import Curvature
from skgd.solvers.problem import Point, Problem, rounding
from skgd.solvers.rules import Rule
from skgd.solvers.solver import Checkpoint, Solver, State, top_eigenvalue

# Checking the distance to the optimum costs as much as a few steps, so do it only this often.
CHECK_EVERY = 10
# After this many halvings a step is below the last digit of any parameter.
MAX_HALVINGS = 60
# In a stream the automatic rate falls as the root of the steps, from about this many on.
STEADY_STEPS = 10


class Memory(NamedTuple):
    rule_state: Any
    #: The last ratio of the quick estimate of the distance to the true one.
    understated: float = 1.0


@dataclass(frozen=True, kw_only=True)
class FirstOrder(Solver):
    """With ``alpha="auto"``, a step that would raise the loss is taken again: first without the
    rule's memory, which may be all that is wrong, and then at half the rate."""

    rule: Rule
    #: Whether each step sees other rows.
    streaming: bool = False
    in_user_units: ClassVar[bool] = True

    def init(self, problem: Problem, point: Point, saved: Checkpoint | None = None) -> State:
        state = State(saved.n_steps if saved else 0, memory=Memory(self._restart(problem, point)))
        if saved and saved.rule == type(self.rule).__qualname__:
            state = state._replace(rate=saved.rate, memory=Memory(saved.rule_state))
            if saved.value == point.value:  # the very same descent goes on
                return state
        if not self.automatic:
            return state
        slowing = (1 + self.streaming * state.n_steps / STEADY_STEPS) ** 0.5
        return state._replace(rate=self.safe_rate(problem, point) / slowing)

    def checkpoint(self, point: Point, state: State) -> Checkpoint:
        return replace(
            super().checkpoint(point, state),
            rule=type(self.rule).__qualname__,
            rule_state=state.memory.rule_state,
            value=float(point.value) if self.automatic else None,
        )

    def step(self, problem: Problem, point: Point, state: State) -> tuple[Point, State]:
        step, rate, _, curvature, (before, understated) = state
        automatic = self.automatic
        rate = rate if automatic else self.given_rate(step)
        reached, after = self._try(problem, point, before, rate, step)
        if automatic:
            ceiling = point.value + rounding(problem, point.value)
            for halvings in range(MAX_HALVINGS):
                if reached.value <= ceiling:
                    break
                if halvings or before is None or self.is_batched(problem):
                    rate /= 2
                reached, after = self._try(
                    problem, point, self._restart(problem, point), rate, step
                )
            else:
                return point, state._replace(n_steps=step + 1, rate=rate, status="precision")
        state = State(step + 1, rate, "", curvature, Memory(after, understated))
        due = self.tol and state.n_steps % CHECK_EVERY == 0
        return reached, self._checked(problem, reached, state) if due else state

    def safe_rate(self, problem: Problem, point: Point) -> float:
        curvature, units = _curvature(problem, point), problem.units
        size = len(point.theta)
        stiffness = top_eigenvalue(lambda v: units.pull(curvature.dot(units.push(v))), size)
        if self.is_batched(problem):  # a batch is stiffer, by about the trace over its size
            stiffness += curvature.diagonal.sum() / (self.batch_size or 1)
        return self.rule.rate(problem.size_of(point.value), units.pull(point.gradient), stiffness)

    def _restart(self, problem: Problem, point: Point) -> Any:
        return self.rule.init(problem.units.to_user(point.theta))

    def _try(
        self, problem: Problem, point: Point, state: Any, rate: float, step: int
    ) -> tuple[Point, Any]:
        theta = point.theta
        if self.is_batched(problem):
            for batch in self.batches(problem, step):
                theta, state = self._update(problem, theta, batch(theta), state, rate)
        else:
            theta, state = self._update(problem, theta, point.gradient, state, rate)
        return problem.evaluate(theta), state

    def _update(
        self, problem: Problem, theta: Array, gradient: Array, state: Any, rate: float
    ) -> tuple[Array, Any]:
        units = problem.units
        if problem.smooth:
            move, state = self.rule.update(units.pull(gradient), state, rate)
            return theta + units.push(move), state
        # Under L1 a coefficient stops at zero, and leaves it only if that lowers the objective.
        slope, lower, upper, _ = problem.region(theta, gradient, guarded=False)
        move, state = self.rule.update(units.pull(slope), state, rate)
        return theta + np.clip(units.push(move), lower, upper), state

    def _checked(self, problem: Problem, point: Point, state: State) -> State:
        """Measure the distance by a Newton step, if old curvature says that it may be small."""
        region = problem.region(point.theta, point.gradient, guarded=False)
        old = (state.curvature or _curvature(problem, point)).approximation
        guess = problem.distance(old.solve(region.slope, movable(region)), old)
        if guess >= state.memory.understated * self.tol:
            return state._replace(curvature=old)
        fresh = _curvature(problem, point)
        distance = problem.distance(newton_move(fresh, region), fresh)
        if distance < self.tol:
            return state._replace(status="converged")
        memory = state.memory._replace(understated=guess / distance if fresh.implicit else 1.0)
        return state._replace(curvature=fresh, memory=memory)


def _curvature(problem: Problem, point: Point) -> Curvature:
    region = problem.region(point.theta, point.gradient, guarded=False)
    return problem.curvature(point.theta, region.lower < region.upper)
