"""What a solver needs from the thing that it minimises."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from skgd._types import Array
from skgd.solvers.curvature import Curvature


class Point(NamedTuple):
    theta: Array
    value: float
    #: Of the smooth part of the objective.
    gradient: Array
    accuracy: float = 0.0


class Region(NamedTuple):
    """The box of moves around a point in which the objective is smooth, and its slope there."""

    slope: Array
    lower: Array
    upper: Array
    #: A promise that all bounds are infinite, which saves looking.
    unbounded: bool = False

    def within(self, reach: Array, centre: Array | float = 0.0) -> "Region":
        """Return the moves that also stay within `reach` of the move `centre`."""
        if np.isinf(reach).all():
            return self
        lower = np.maximum(self.lower, centre - reach)
        upper = np.minimum(self.upper, centre + reach)
        return Region(self.slope, lower, upper)


class Units(Protocol):
    """The affine map between the solver's vector and the user's parameters."""

    def to_user(self, theta: Array) -> Array: ...

    def pull(self, gradient: Array) -> Array:
        """Return a gradient with respect to the user's parameters."""

    def push(self, move: Array) -> Array:
        """Return the move that changes the user's parameters by `move`."""


class Problem(Protocol):
    #: Whether the objective is smooth everywhere.
    smooth: bool
    #: Whether the curvature is the same everywhere.
    quadratic: bool
    #: Marks the parameters in which the scores are linear.
    linear: Array
    #: The price of sampled and of exact curvature, in gradients; zero if it is negligible.
    curvature_costs: tuple[float, float]
    #: The size of the loss of a model that ignores X.
    baseline: float

    @property
    def n_rows(self) -> int: ...

    @property
    def units(self) -> Units: ...

    def evaluate(self, theta: Array) -> Point: ...

    def size_of(self, value: float) -> float:
        """Return the positive number that a change in the loss, at `value`, is compared with."""

    def first_rate(self, point: Point, promise: float, length: float) -> float:
        """Return the share of a Newton step to try, given the fall that its slope promises."""

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Callable[[Array], Array]]:
        """Yield a gradient function for each batch of one epoch."""

    def region(self, theta: Array, gradient: Array, guarded: bool = True) -> Region:
        """Return the region; if `guarded`, only the part that a Newton step may use."""

    def curvature(self, theta: Array, free: Array, sampled: bool = False) -> Curvature: ...

    def unit_reach(self, theta: Array, curvature: Curvature) -> Array:
        """Return how far each parameter may move in a trust region of radius 1."""

    def distance(self, move: Array, curvature: Curvature) -> float:
        """Return the largest entry of `move` in standardised units."""


def rounding(problem: Problem, value: float) -> float:
    """Return the change in the loss that rounding alone can cause.

    Squared errors of size e, between scores of size s, have rounding errors of about e·s·2⁻⁵².
    """
    size = max(abs(value), problem.size_of(value))
    return 4e-15 * (size * max(size, problem.baseline)) ** 0.5


def grown_loss(problem: Problem, value: float, factor: float) -> float:
    """Return the loss that is `factor` times as large as `value`, or as that of ignoring X."""
    size = problem.size_of(value)
    return value - size + factor * max(size, problem.baseline)
