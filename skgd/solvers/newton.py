"""``θ ← θ − alpha·P⁻¹∇J``, with P the curvature. This is ``solver="preconditioned"``."""

from dataclasses import dataclass
from typing import NamedTuple

from skgd.solvers.bounded import movable, newton_move
from skgd.solvers.line_search import backtrack
from skgd.solvers.problem import Point, Problem, Region, rounding
from skgd.solvers.quasi_newton import Plan, plan_step, planned
from skgd.solvers.solver import Solver, State
from skgd.solvers.trust_region import FIRST_RADIUS, fixed_reach, trust_region_step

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
    #: Of the trust region of a map's parameters.
    radius: float


class Step(NamedTuple):
    reached: Point
    rate: float
    radius: float = FIRST_RADIUS
    #: Whether the user's rate alone set its length.
    literal: bool = False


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
            step = Step(Point(point.theta + plan.move, point.value - plan.promise / 2, gradient), 1)
        else:
            step = self._take(problem, plan, region, state)
        trail, status = self._review(problem, plan, step, state)
        return step.reached, State(state.n_steps + 1, step.rate, status, plan.curvature, trail)

    def safe_rate(self, problem: Problem, point: Point) -> float:
        return 0.5

    def _take(self, problem: Problem, plan: Plan, region: Region, state: State) -> Step:
        if not self.automatic:
            return self._at_rate(problem, plan, region, self.given_rate(state.n_steps))
        if problem.linear.all():
            return Step(*backtrack(problem, plan))
        radius = state.memory.radius if state.memory else FIRST_RADIUS
        reached, radius = trust_region_step(problem, plan, region, radius)
        return Step(reached, 1.0, radius)

    def _at_rate(self, problem: Problem, plan: Plan, region: Region, rate: float) -> Step:
        """Up to a rate of 1, a step that would raise the loss is shortened.

        A robust loss is nearly straight far from its optimum, so even a small share of its Newton
        step can overshoot. A rate above 1 overshoots as it was asked to.
        """
        # The rate goes inside the region, so that under L1 a coefficient can still reach zero.
        scaled = region._replace(slope=rate * region.slope)
        if rate > 0:
            scaled = scaled.within(rate * fixed_reach(problem, plan))
        move = newton_move(plan.curvature, scaled)
        if rate > 1:
            return Step(problem.evaluate(plan.point.theta + move), rate, literal=True)
        plan = plan._replace(move=move, promise=-float(region.slope @ move))
        reached, share = backtrack(problem, plan, first_rate=1.0)
        return Step(reached, rate, literal=share == 1)

    def _review(self, problem: Problem, plan: Plan, step: Step, state: State) -> tuple[Trail, str]:
        reached = step.reached
        last = state.memory or Trail(
            plan._replace(length=float("inf")), 0, state.n_steps, plan.point.value, step.radius
        )
        shrinking = min(plan.length / last.plan.length, 0.9)
        flat = abs(plan.point.value - reached.value) <= rounding(problem, reached.value)
        n_idle = last.n_idle + 1 if flat and shrinking > 0.5 and self.automatic else 0
        gained = last.gained_to - reached.value > CREEP_GAIN * problem.size_of(last.gained_to)
        trail = last._replace(plan=plan, n_idle=n_idle, radius=step.radius)
        if gained:
            trail = trail._replace(gained_at=state.n_steps, gained_to=reached.value)
        if self.tol and self._has_converged(problem, plan, reached, shrinking):
            return trail, "converged"
        if n_idle >= IDLE_STEPS and plan.curvature.exact:
            return trail, "precision"
        slow = state.n_steps - trail.gained_at > CREEP_STEPS and not problem.linear.all()
        return trail, "creeping" if plan.curvature.gave_up or (slow and not step.literal) else ""

    def _has_converged(
        self, problem: Problem, plan: Plan, reached: Point, shrinking: float
    ) -> bool:
        curvature = plan.curvature
        if not problem.linear.all() and _has_woken_a_parameter(problem, plan, reached):
            return False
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


def _has_woken_a_parameter(problem: Problem, plan: Plan, reached: Point) -> bool:
    """Whether a map's parameter has a slope now, of which the step's curvature knew nothing.

    Such a parameter has no effect while its term's coefficient is zero, as it is at the start.
    """
    region = problem.region(reached.theta, reached.gradient)
    return bool((movable(region) & (region.slope != 0) & (plan.curvature.diagonal == 0)).any())
