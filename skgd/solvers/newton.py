"""``θ ← θ − alpha·P⁻¹∇J``, with P the curvature. This is ``solver="preconditioned"``."""

from dataclasses import dataclass
from typing import NamedTuple

from skgd.solvers.bounded import movable, newton_move
from skgd.solvers.line_search import backtrack
from skgd.solvers.problem import Point, Problem, Region, rounding
from skgd.solvers.quasi_newton import Plan, plan_step, planned
from skgd.solvers.solver import Solver, State

# If so many steps gain less than this share of the loss, a map's parameter is running away.
CREEP_STEPS, CREEP_GAIN = 200, 1e-4
# After so many steps that change the loss by rounding alone, no step will do better.
IDLE_STEPS = 3
# Over a step shorter than this, in standardised units, the curvature hardly changes.
NEARBY = 0.01
# Over a longer step than this, a map's parameters can do much worse than they promise.
LONG_STEP = 0.1
# The last step is skipped if it would be so many times below the tolerance: after a long step on a
# quadratic, after a step with cheap curvature, and after one with costly curvature.
QUADRATIC_MARGIN, CHEAP_MARGIN, COSTLY_MARGIN = 1e8, 100, 2


class Trail(NamedTuple):
    """What the solver remembers of its steps."""

    plan: Plan
    #: How many steps in a row have changed the loss by rounding alone.
    n_idle: int
    #: The last step that gained more than `CREEP_GAIN`, and the loss after it.
    gained_at: int
    gained_to: float


@dataclass(frozen=True, kw_only=True)
class Newton(Solver):
    #: A step that promises less than this share of the loss is taken without reading the data.
    trusted: float = 0.0

    def step(self, problem: Problem, point: Point, state: State) -> tuple[Point, State]:
        region, last = problem.region(point.theta, point.gradient), state.memory
        negligible = self.trusted * problem.size_of(point.value)
        plan = plan_step(problem, point, region, last and last.plan, negligible)
        if 0 < plan.promise < negligible and (plan.length < LONG_STEP or problem.linear.all()):
            gradient = point.gradient + plan.curvature.dot(plan.move)
            reached, rate = (
                Point(point.theta + plan.move, point.value - plan.promise / 2, gradient),
                1.0,
            )
        else:
            reached, rate = self._take(problem, plan, region, state)
        trail, status = self._review(problem, plan, reached, state)
        return reached, State(state.n_steps + 1, rate, status, plan.curvature, trail)

    def safe_rate(self, problem: Problem, point: Point) -> float:
        return 0.5

    def _take(
        self, problem: Problem, plan: Plan, region: Region, state: State
    ) -> tuple[Point, float]:
        if self.automatic:
            return backtrack(problem, plan)
        rate = self.given_rate(state.n_steps)
        # The rate goes inside the box, so that a coefficient can still reach zero.
        move = newton_move(plan.curvature, region._replace(slope=rate * region.slope))
        return problem.evaluate(plan.point.theta + move), rate

    def _review(
        self, problem: Problem, plan: Plan, reached: Point, state: State
    ) -> tuple[Trail, str]:
        last = state.memory or Trail(
            plan._replace(length=float("inf")), 0, state.n_steps, plan.point.value
        )
        shrinking = min(plan.length / last.plan.length, 0.9)
        flat = abs(plan.point.value - reached.value) <= rounding(problem, reached.value)
        n_idle = last.n_idle + 1 if flat and shrinking > 0.5 and self.automatic else 0
        gained = last.gained_to - reached.value > CREEP_GAIN * problem.size_of(last.gained_to)
        trail = Trail(plan, n_idle, *((state.n_steps, reached.value) if gained else last[2:]))
        if self.tol and self._has_converged(problem, plan, reached, shrinking):
            return trail, "converged"
        if n_idle >= IDLE_STEPS and plan.curvature.exact:
            return trail, "precision"
        slow = state.n_steps - trail.gained_at > CREEP_STEPS and not problem.linear.all()
        return trail, "creeping" if plan.curvature.gave_up or (slow and self.automatic) else ""

    def _has_converged(
        self, problem: Problem, plan: Plan, reached: Point, shrinking: float
    ) -> bool:
        curvature = plan.curvature
        if curvature.implicit:
            region = problem.region(reached.theta, reached.gradient)
            slope = problem.region(reached.theta, reached.gradient, guarded=False).slope
            return (
                problem.distance(curvature.error_bound(slope, movable(region)), curvature)
                < self.tol
            )
        # Steps with inexact curvature shrink geometrically, and the rest of the series is left.
        if (
            plan.length * (1 if curvature.exact else max(1, 2 * shrinking / (1 - shrinking)))
            < self.tol
        ):
            return True
        # At best Newton's method squares the distance. If it may have, the curvature at hand tells
        # how long the next step would be, without reading the data.
        if not curvature.predictive or not (
            problem.quadratic or plan.length < min(NEARBY, self.tol**0.5)
        ):
            return False
        margin: float = COSTLY_MARGIN if problem.curvature_costs[1] else CHEAP_MARGIN
        margin = QUADRATIC_MARGIN if plan.length > NEARBY else margin
        region = problem.region(reached.theta, reached.gradient)
        length = planned(problem, reached, region, curvature, plan.taken_at, plan.sampled).length
        return length * margin < self.tol and length < plan.length / 3
