"""``θ ← θ − alpha·P⁻¹∇J``, with P the curvature."""

import math

import numpy as np

from skgd._types import Array
from skgd.solvers._bounded import movable, newton_move
from skgd.solvers._curvature import Curvature, Gram, Implicit
from skgd.solvers._problem import Point, Problem, Region, rounding
from skgd.solvers._stepper import Pace, Stepper, top_eigenvalue

# A step must bring this share of the fall that its slope promises.
SUFFICIENT = 1e-4
# Costly curvature is out of date once the loss has fallen by this share since it was taken.
STALE = 1e-3
# Steps that fresh curvature would still need, to weigh against going on with the old.
STEPS_ANYWAY = 4
# The distance that those plans aim for.
GOAL = 1e-6
# If so many Newton steps gain less than this share, a map's parameter is on its way to infinity.
CREEP_STEPS, CREEP_GAIN = 200, 1e-4
# A step longer than FAR is stretched, for an R² of up to MOST_EXPLAINED.
FAR, MOST_EXPLAINED = 0.1, 0.6
# Over a step shorter than this the curvature hardly changes.
NEARBY = 0.01
# Stop without the next step if it is this many times below the tolerance.
COSTLY_MARGIN, CHEAP_MARGIN, QUADRATIC_MARGIN = 2, 100, 1e8


class Preconditioned(Stepper):
    """Newton steps. Where curvature is costly it is taken roughly, and corrected by BFGS.

    A step that promises less than the share `trusted` of the loss is not checked on the data.
    """

    def __init__(self, problem: Problem, pace: Pace, n_steps: int = 0, trusted: float = 0) -> None:
        super().__init__(problem, pace, n_steps)
        self._trusted = trusted
        self._previous: Point | None = None
        self._taken_at = math.inf
        self._rough = problem.curvature_costs[0] < problem.curvature_costs[1]
        self._length = self._remaining = math.inf
        self._idle_steps = 0
        self._caution = 1.0
        self._mark = n_steps, math.inf

    def within(self, point: Point, tol: float) -> bool:
        current = self._length < NEARBY or self.problem.quadratic
        if self._remaining < tol or not (current and isinstance(self.curvature, Gram)):
            return self._remaining < tol
        # The curvature at hand tells how long the next step would be, without reading the data.
        margin: float = COSTLY_MARGIN if self.problem.curvature_costs[1] else CHEAP_MARGIN
        margin = QUADRATIC_MARGIN if self._length > NEARBY else margin
        if not self.problem.quadratic and self._length**2 > tol:  # even Newton's method needs more
            return False
        length = self._move(point, self.problem.region(point.theta, point.gradient))[1]
        return length * margin < tol and length < self._length / 3

    def safe_rate(self, point: Point) -> float:
        if not self.batched:
            return 0.5
        return self._batch_rate(self.problem.curvature(point.theta, self._free(point))) / 2

    def _free(self, point: Point) -> Array:
        return movable(self.problem.region(point.theta, point.gradient))

    def _advance(self, point: Point) -> Point:
        region = self.problem.region(point.theta, point.gradient)
        move, length = self._plan(point, region)
        promise = -float(region.slope.dot(move))
        assert self.curvature is not None
        if self.batched:
            reached = self._epoch(point, self.curvature)
        elif self._is_trusted(point, promise, length):
            gradient = point.gradient + self.curvature.dot(move)
            reached = Point(point.theta + move, point.value - promise / 2, gradient)
        elif self.automatic:
            self.alpha = self._first_rate(point, promise, length)
            reached = self._backtrack(point, move, promise)
        else:
            reached = self.problem.evaluate(point.theta + self._slowed_move(self.curvature, region))
        self._judge_progress(point, reached, length)
        return reached

    def _is_trusted(self, point: Point, promise: float, length: float) -> bool:
        # Over a long step a map's parameters can do much worse than they promise.
        small = 0 < promise < self._trusted * point.value
        return small and (length < FAR or bool(self.problem.linear.all()))

    def _judge_progress(self, point: Point, reached: Point, length: float) -> None:
        """Estimate the distance that is left, and notice a descent that is getting nowhere."""
        assert self.curvature is not None
        ratio = min(length / self._length, 0.9) if self._length > 0 else 0.0
        self._remaining = length * (1 if self.curvature.exact else max(1, 2 * ratio / (1 - ratio)))
        if isinstance(self.curvature, Implicit):
            region = self.problem.region(reached.theta, reached.gradient, guarded=False)
            bound = self.curvature.error_bound(region.slope, movable(region) & self._free(reached))
            self._remaining = self.problem.distance(bound, self.curvature)
        idle = ratio > 0.5 and abs(point.value - reached.value) <= rounding(
            self.problem, point.value
        )
        self._idle_steps = self._idle_steps + 1 if idle and self.automatic else 0
        self.exhausted = self._idle_steps >= 3 and self.curvature.exact
        self._previous, self._length = point, length
        if reached.value < (1 - CREEP_GAIN) * self._mark[1]:
            self._mark = self.n_steps, reached.value
        slow = self.n_steps - self._mark[0] > CREEP_STEPS
        self.creeping = slow and self.automatic and not self.problem.linear.all()
        self.creeping |= self.curvature.gave_up

    def _plan(self, point: Point, region: Region) -> tuple[Array, float]:
        """Bring the curvature up to date as far as that pays, and return the move it gives."""
        if planned := self._with_old_curvature(point, region):
            return planned
        self.curvature = self.problem.curvature(point.theta, movable(region), self._rough)
        self._taken_at = point.value
        return self._move(point, region)

    def _with_old_curvature(self, point: Point, region: Region) -> tuple[Array, float] | None:
        """Return a move by the corrected old curvature, unless new curvature would be quicker."""
        rough_cost, exact_cost = self.problem.curvature_costs
        old, last = self.curvature, self._previous
        # A frequency has no curvature while its wave has no amplitude.
        if not (
            exact_cost and last and isinstance(old, Gram) and old.diagonal[movable(region)].all()
        ):
            return None
        self.curvature = old.corrected(point.theta - last.theta, point.gradient - last.gradient)
        move, length = self._move(point, region)
        if self._is_trusted(point, -region.slope.dot(move), length):
            return move, length
        stale = self._taken_at - point.value > STALE * point.value
        cost = rough_cost if stale and self._rough else exact_cost
        if length * (length / max(self._length, length)) ** (cost + STEPS_ANYWAY) <= GOAL:
            return move, length
        self._rough &= stale
        return None

    def _move(self, point: Point, region: Region) -> tuple[Array, float]:
        assert self.curvature is not None
        move = newton_move(self.curvature, region)
        possible = (point.theta + move) - point.theta  # less than the last digit is no move
        return move, self.problem.distance(possible, self.curvature) + 1e-300

    def _slowed_move(self, curvature: Curvature, region: Region) -> Array:
        """The rate goes inside the box, so that a coefficient can still reach zero."""
        return newton_move(curvature, region._replace(slope=self.alpha * region.slope))

    def _first_rate(self, point: Point, promise: float, length: float) -> float:
        """Return the share of a Newton step to try, given the fall that its slope promises."""
        problem = self.problem
        # No loss is below zero, so a promise far above the loss shows a step that is far too long.
        if promise > 4 * point.value + rounding(problem, point.value):
            return 4 * point.value / promise
        if length < FAR or problem.quadratic or not (problem.smooth and problem.linear.all()):
            return 1.0
        # The log loss flattens on the way, so a step from afar falls short. From the start, with
        # normal columns, it covers 1 − R² of the way, and R² is the promise.
        return 1 / (1 - min(promise * math.log(2) / point.value, MOST_EXPLAINED))

    def _backtrack(self, point: Point, move: Array, promise: float) -> Point:
        """Take `alpha` times `move`, or as much less as lowers the loss."""
        noise = rounding(self.problem, point.value)
        while True:
            trial = self.problem.evaluate(point.theta + self.alpha * move)
            slope = self.alpha * promise
            ceiling = point.value - SUFFICIENT * slope + noise
            if trial.value <= ceiling:
                return trial
            if slope > 100 * noise and (mended := self._mended(trial)).value <= ceiling:
                return mended
            if not slope > max(noise, 1e-30 * self.problem.baseline):
                return point
            parabola = slope / (2 * (trial.value - point.value + slope))
            self.alpha *= min(parabola, 0.5) if parabola > 0.1 else 0.1

    def _mended(self, trial: Point) -> Point:
        """Refit the coefficients to the map's parameters. They lie along a curved valley, which a
        straight step soon leaves."""
        problem, linear = self.problem, self.problem.linear
        if linear.all() or not np.isfinite(trial.value):
            return trial
        slope, lower, upper, _ = problem.region(trial.theta, trial.gradient)
        region = Region(slope, np.where(linear, lower, 0), np.where(linear, upper, 0))
        curvature = problem.curvature(trial.theta, movable(region), self._rough)
        return problem.evaluate(trial.theta + newton_move(curvature, region))

    def _batch_rate(self, curvature: Curvature) -> float:
        """Return a rate at which no batch can overshoot."""
        size, n_rows = self.pace.batch_size or 1, self.problem.n_rows
        quick = curvature.quick()
        if quick is curvature:  # a batch has at most n_rows/size times the whole curvature
            return 2 * size / (n_rows + size)
        free = quick.diagonal > 0
        stiffness = top_eigenvalue(lambda v: quick.solve(curvature.dot(v), free), len(free))
        return 1 / (stiffness + len(free) / size)

    def _epoch(self, point: Point, curvature: Curvature) -> Point:
        """Step once per batch. Each batch gives the change in the gradient since `point`.

        That change has less noise the nearer the optimum is, so epochs converge all the way.
        """
        rate = self._batch_rate(curvature) if self.automatic else self.alpha
        quick = curvature.quick()
        while True:
            self.alpha, theta = rate * self._caution, point.theta
            for batch in self._batches():
                gradient = point.gradient + (batch(theta) - batch(point.theta))
                theta = theta + self._slowed_move(quick, self.problem.region(theta, gradient))
            reached = self.problem.evaluate(theta)
            ceiling = point.value + rounding(self.problem, point.value)
            if not self.automatic or reached.value <= ceiling:
                self._caution = min(2 * self._caution, 1.0)
                return reached
            if self._caution < np.finfo(float).eps:
                return point
            self._caution /= 4
