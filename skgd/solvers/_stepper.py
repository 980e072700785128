"""What the descent loop drives: something that makes one step, or one epoch, at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from skgd._types import Array
from skgd.solvers._curvature import Curvature
from skgd.solvers._problem import Point, Problem

POWER_STEPS = 30


@dataclass(frozen=True)
class Pace:
    """How to step. `alpha` is "auto", a number or a schedule; `seed` shuffles the batches."""

    alpha: Any = "auto"
    batch_size: int | None = None
    seed: int = 0


class Stepper(ABC):
    #: The rate of the last step.
    alpha: float = 1.0
    #: Whether rounding now hides any further progress.
    exhausted = False
    #: Whether the loss is falling, but towards no optimum.
    creeping = False
    #: The curvature that was last used, if any.
    curvature: Curvature | None = None
    #: The update rule's own state.
    state: Any = None

    def __init__(self, problem: Problem, pace: Pace, n_steps: int = 0) -> None:
        self.problem = problem
        self.pace = pace
        #: Steps so far, those of earlier calls included.
        self.n_steps = n_steps
        self.automatic = isinstance(pace.alpha, str)
        self.batched = pace.batch_size is not None and pace.batch_size < problem.n_rows

    def step(self, point: Point) -> Point:
        alpha = self.pace.alpha
        if callable(alpha):
            alpha = alpha(self.n_steps)
            if not (isinstance(alpha, Real) and 0 <= float(alpha) < np.inf):
                raise ValueError(
                    f"The schedule for alpha gave {alpha!r} at step {self.n_steps}. It must give "
                    "a finite number, not below zero."
                )
        if not self.automatic:
            self.alpha = alpha
        point = self._advance(point)
        self.n_steps += 1
        return point

    @abstractmethod
    def _advance(self, point: Point) -> Point: ...

    @abstractmethod
    def within(self, point: Point, tol: float) -> bool:
        """Whether `point`, where the last step ended, is within `tol` of the optimum."""

    @abstractmethod
    def safe_rate(self, point: Point) -> float:
        """Return a rate at which steps from `point` lower the loss."""

    def _batches(self) -> Iterator[Callable[[Array], Array]]:
        assert self.pace.batch_size is not None
        rng = np.random.default_rng([self.pace.seed, self.n_steps])
        return self.problem.batches(self.pace.batch_size, rng)


def top_eigenvalue(product: Callable[[Array], Array], size: int) -> float:
    """Estimate the greatest eigenvalue of a matrix, given its `product` with a vector."""
    vector = np.random.default_rng(0).uniform(0.5, 1.5, size)
    vector /= np.linalg.norm(vector)
    value = 0.0
    for _ in range(POWER_STEPS):
        vector = product(vector)
        value, previous = float(np.linalg.norm(vector)), value
        if abs(value - previous) <= 1e-3 * value:
            break
        vector /= value
    return value or 1.0
