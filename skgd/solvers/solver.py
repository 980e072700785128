"""What the descent loop drives: something that makes one step, or one epoch, at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigs

from skgd._types import Array
from skgd.solvers.curvature import Curvature
from skgd.solvers.problem import Point, Problem
from skgd.storage import Record

# The size of the Krylov space that ARPACK builds. A matrix that is no larger is formed instead.
KRYLOV_SIZE = 10


class State(NamedTuple):
    #: Steps so far, those of earlier calls included.
    n_steps: int = 0
    #: The learning rate of the last step.
    rate: float = 1.0
    #: "converged", "precision" (rounding hides any gain), "creeping" (towards no optimum) or "".
    status: str = ""
    #: The curvature that was last used, if any.
    curvature: Curvature | None = None
    #: Whatever else the solver carries from step to step.
    memory: Any = None


@dataclass(frozen=True)
class Checkpoint(Record, tag="checkpoint"):
    """What a later call needs to go on with a descent."""

    n_steps: int
    rate: float
    seed: int
    #: The name of the update rule, if there was one, and its state.
    rule: str | None = None
    rule_state: Any = None
    #: The loss at the end, if the rate was automatic.
    value: float | None = None
    #: The loss before the first step of the first call. Pickles from before 0.4 lack it.
    first_loss: float | None = None


@dataclass(frozen=True, kw_only=True)
class Solver(ABC):
    #: The learning rate: "auto", a number or a schedule.
    alpha: Any = "auto"
    batch_size: int | None = None
    #: It shuffles the batches.
    seed: int = 0
    #: The distance from the optimum that counts as converged; 0 for none.
    tol: float = 0.0

    #: Whether the steps depend on the units of X. Such a solver starts from zero, and cannot add
    #: a batch of rows to earlier ones except by one more step.
    in_user_units: ClassVar[bool] = False

    @property
    def automatic(self) -> bool:
        return isinstance(self.alpha, str)

    def init(self, problem: Problem, point: Point, saved: Checkpoint | None = None) -> State:
        return State(saved.n_steps if saved else 0)

    @abstractmethod
    def step(self, problem: Problem, point: Point, state: State) -> tuple[Point, State]: ...

    @abstractmethod
    def safe_rate(self, problem: Problem, point: Point) -> float:
        """Return a rate at which steps from `point` lower the loss."""

    def checkpoint(self, point: Point, state: State) -> Checkpoint:
        return Checkpoint(state.n_steps, float(state.rate), self.seed)

    def is_batched(self, problem: Problem) -> bool:
        return self.batch_size is not None and self.batch_size < problem.n_rows

    def given_rate(self, step: int) -> float:
        rate = self.alpha(step) if callable(self.alpha) else self.alpha
        if callable(self.alpha) and not (isinstance(rate, Real) and 0 <= float(rate) < np.inf):
            raise ValueError(
                f"The schedule for alpha gave {rate!r} at step {step}. It must give a finite "
                "number, not below zero."
            )
        return rate

    def batches(self, problem: Problem, step: int) -> Iterator[Callable[[Array], Array]]:
        assert self.batch_size is not None
        return problem.batches(self.batch_size, np.random.default_rng([self.seed, step]))


def top_eigenvalue(product: Callable[[Array], Array], size: int) -> float:
    """Return the greatest eigenvalue of a matrix, given its `product` with a vector."""
    start = np.random.default_rng(0).uniform(0.5, 1.5, size)
    scale = float(np.linalg.norm(product(start)))
    if not 0 < scale < np.inf:
        return 1.0
    matrix = LinearOperator((size, size), lambda v: product(v.ravel()) / scale, dtype=float)
    if size <= KRYLOV_SIZE:
        return scale * float(np.abs(np.linalg.eigvals(matrix @ np.eye(size))).max())
    return scale * abs(eigs(matrix, 1, v0=start, ncv=KRYLOV_SIZE, tol=1e-3)[0][0])
