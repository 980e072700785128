"""The one descent loop."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from skgd._types import Array
from skgd.solvers.history import Trace
from skgd.solvers.problem import Point, Problem, grown_loss
from skgd.solvers.solver import Checkpoint, Solver, State

# A loss that has risen to this many times its size at the start is not coming back.
BLOW_UP = 1e12
# Batches leave noise in the loss, so they also stop once so many epochs gain less than this share.
EPOCH_PATIENCE, EPOCH_GAIN = 5, 1e-4


@dataclass(frozen=True)
class Stopping:
    max_iter: int
    tol: float | None
    criterion: str = "auto"
    patience: int | None = None


@dataclass
class Descent:
    """A descent so far. `reason` says why it stopped, and is empty until it has."""

    problem: Problem
    solver: Solver
    state: State
    start: Point
    previous: Point
    point: Point
    #: The loss before the very first step, which may have been in an earlier call.
    first_loss: float
    trace: Trace = field(default_factory=Trace)
    reason: str = ""

    def drop_overflow(self) -> None:
        """Forget a last step whose loss is not a number."""
        if not np.isfinite(self.point.value):
            self.point, trace = self.previous, self.trace
            del trace.losses[-1], trace.accuracies[-1], trace.validation_losses[-1:]
            del trace.path.steps[-1], trace.path.rows[-1]
            if trace.path.steps[-1] < len(trace.losses) - 1:
                trace.path.add(len(trace.losses) - 1, self.point.theta)


def descend(
    problem: Problem,
    solver: Solver,
    start: Point,
    stopping: Stopping,
    saved: Checkpoint | None = None,
    validate: Callable[[Array], float] | None = None,
    watch: Callable[[Descent], bool] | None = None,
    before: Point | None = None,
) -> Descent:
    """Step until there is a reason to stop. `watch` sees each step, and may ask to stop.

    If a point comes `before` the start, the first step is the one from there to the start.
    """
    if stopping.criterion == "auto" and stopping.tol:
        solver = replace(solver, tol=stopping.tol)
    first_loss = saved.first_loss if saved and saved.first_loss is not None else start.value
    state = solver.init(problem, start, saved)
    descent = Descent(problem, solver, state, start, start, start, first_loss)
    trace, is_small = descent.trace, _criterion(problem, stopping)
    patience = _Patience.of(problem, solver, stopping, validate is not None)
    blown_up = grown_loss(problem, start.value, BLOW_UP)

    def record(point: Point) -> None:
        descent.previous, descent.point = descent.point, point
        trace.record(point)
        if validate:
            trace.validation_losses.append(validate(point.theta))
        if patience:
            patience.see(point, trace)

    record(before or start)
    while not descent.reason:
        point, stepped = start, descent.point is not before
        if stepped:
            point, descent.state = solver.step(problem, descent.point, descent.state)
        record(point)
        if not point.value <= blown_up:
            descent.reason = "diverged"
        elif watch and watch(descent):
            descent.reason = "callback"
        elif descent.state.status == "converged" or (
            is_small and stepped and is_small(descent.previous, point)
        ):
            descent.reason = "converged"
        elif patience and patience.waited >= patience.limit:
            descent.reason = "early_stopping" if patience.validated else "no_improvement"
        elif descent.state.status and stopping.tol is not None:
            descent.reason = descent.state.status
        elif len(trace.losses) > stopping.max_iter:
            descent.reason = "max_iter"
    best = patience.best if patience and patience.validated else None
    if best is not None and best is not descent.point and descent.reason != "diverged":
        record(best)  # one last step, back to the best parameters
    return descent


def _criterion(problem: Problem, stopping: Stopping) -> Callable[[Point, Point], bool] | None:
    """Return the textbook test of whether the step between two points was the last one needed."""
    tol = stopping.tol
    if tol is None or stopping.criterion == "auto":
        return None
    units = problem.units

    def small_gradient(before: Point, after: Point) -> bool:
        slope = before.gradient
        if not problem.smooth:
            slope = problem.region(before.theta, slope, guarded=False).slope
        return np.maximum.reduce(np.abs(units.pull(slope))) < tol

    def small_step(before: Point, after: Point) -> bool:
        old, new = units.to_user(before.theta), units.to_user(after.theta)
        return bool((np.abs(new - old) <= tol * np.abs(new)).all())

    return small_gradient if stopping.criterion == "gradient" else small_step


@dataclass
class _Patience:
    """Counts the steps since the watched loss last fell by a share of `gain`."""

    problem: Problem
    limit: int
    gain: float
    validated: bool
    waited: int = 0
    to_beat: float = np.inf
    least: float = np.inf
    best: Point | None = None

    @classmethod
    def of(
        cls, problem: Problem, solver: Solver, stopping: Stopping, validated: bool
    ) -> "_Patience | None":
        if stopping.patience is not None:
            return cls(problem, stopping.patience, stopping.tol or 0.0, validated)
        if solver.is_batched(problem) and stopping.tol is not None and stopping.criterion == "auto":
            return cls(problem, EPOCH_PATIENCE, EPOCH_GAIN, validated=False)
        return None

    def see(self, point: Point, trace: Trace) -> None:
        loss = trace.validation_losses[-1] if self.validated else point.value
        self.waited += 1
        if loss < self.to_beat:
            self.to_beat, self.waited = loss - self.gain * self.problem.size_of(loss), 0
        if loss < self.least:
            self.least, self.best = loss, point
