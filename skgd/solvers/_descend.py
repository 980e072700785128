"""The one descent loop."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from skgd._types import Array
from skgd.solvers._history import History
from skgd.solvers._problem import Point
from skgd.solvers._stepper import Stepper

# A loss this many times the start's, or the baseline's, is not coming back.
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

    start: Point
    previous: Point
    point: Point
    history: History = field(default_factory=History)
    reason: str = ""

    def ends(self) -> History:
        """Return the history as if the whole descent had been one step."""
        history = History()
        history.record(self.start)
        history.record(self.point)
        return history


def descend(
    stepper: Stepper,
    start: Point,
    stopping: Stopping,
    validate: Callable[[Array], float] | None = None,
    watch: Callable[[Descent], bool] | None = None,
) -> Descent:
    """Step until there is a reason to stop. `watch` sees each step, and may ask to stop."""
    descent = Descent(start, start, start)
    history = descent.history
    converged = _criterion(stepper, stopping)
    patience = _Patience.of(stepper, stopping, validate is not None)
    ceiling = BLOW_UP * max(start.value, stepper.problem.baseline)

    def record(point: Point) -> None:
        descent.previous, descent.point = descent.point, point
        history.record(point)
        if validate:
            history.validation_losses.append(validate(point.theta))
        if patience:
            patience.see(point, history)

    record(start)
    while not descent.reason:
        record(stepper.step(descent.point))
        if not descent.point.value <= ceiling:
            descent.reason = "diverged"
        elif watch and watch(descent):
            descent.reason = "callback"
        elif converged(descent.previous, descent.point):
            descent.reason = "converged"
        elif patience and patience.spent:
            descent.reason = "early_stopping" if patience.validated else "no_improvement"
        elif stepper.exhausted and stopping.tol is not None:
            descent.reason = "precision"
        elif stepper.creeping and stopping.tol is not None:
            descent.reason = "creeping"
        elif len(history.losses) > stopping.max_iter:
            descent.reason = "max_iter"
    if patience and patience.validated and descent.reason != "diverged":
        best = patience.best
        if best is not None and best is not descent.point:
            record(best)  # one last step, back to the best parameters
    return descent


def _criterion(stepper: Stepper, stopping: Stopping) -> Callable[[Point, Point], bool]:
    """Return the test of whether the step between two points was the last that is needed."""
    tol, problem = stopping.tol, stepper.problem
    if tol is None:
        return lambda before, after: False
    if stopping.criterion == "auto":
        return lambda before, after: stepper.within(after, tol)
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

    limit: int
    gain: float
    validated: bool
    waited: int = 0
    mark: float = np.inf
    least: float = np.inf
    best: Point | None = None

    @classmethod
    def of(cls, stepper: Stepper, stopping: Stopping, validated: bool) -> "_Patience | None":
        if stopping.patience is not None:
            return cls(stopping.patience, stopping.tol or 0.0, validated)
        if stepper.batched and stopping.tol is not None and stopping.criterion == "auto":
            return cls(EPOCH_PATIENCE, EPOCH_GAIN, validated=False)
        return None

    def see(self, point: Point, history: History) -> None:
        loss = history.validation_losses[-1] if self.validated else point.value
        self.waited += 1
        if loss < self.mark * (1 - self.gain):
            self.mark, self.waited = loss, 0
        if loss < self.least:
            self.least, self.best = loss, point

    @property
    def spent(self) -> bool:
        return self.waited >= self.limit
