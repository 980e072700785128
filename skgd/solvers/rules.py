"""The textbook update rules. They work on one flat vector, in the user's units."""

from numbers import Real
from typing import Any

import numpy as np

from skgd._types import Array
from skgd.storage import Configurable


class Rule(Configurable):
    """The base class of update rules. A subclass defines `update`, and `init` if it has a state.

    Examples
    --------
    >>> import numpy as np
    >>> from skgd import GDLinearRegressor
    >>> class AdaGrad(Rule):
    ...     def init(self, theta):
    ...         return np.zeros_like(theta)
    ...     def update(self, gradient, state, alpha):
    ...         state = state + gradient**2
    ...         return -alpha * gradient / (np.sqrt(state) + 1e-12), state
    >>> line = GDLinearRegressor(solver=AdaGrad(), alpha=1.0).fit([[-1], [0], [1]], [1, 3, 5])
    >>> line.coef_.round(4)
    array([2.])
    """

    def init(self, theta: Array) -> Any:
        """Return the state before the first step from `theta`."""
        return None

    def update(self, gradient: Array, state: Any, alpha: float) -> tuple[Array, Any]:
        """Return what to add to the parameters, and the next state. Leave the arguments alone."""
        raise NotImplementedError(f"{type(self).__name__} must define update.")

    def rate(self, loss: float, gradient: Array, stiffness: float) -> float:
        """Return the rate that ``alpha="auto"`` starts from, given the greatest curvature."""
        return 1 / stiffness


class GradientDescent(Rule):
    """``θ ← θ − alpha·∇J``. This is ``solver="gd"``."""

    def update(self, gradient: Array, state: Any, alpha: float) -> tuple[Array, Any]:
        return gradient * -alpha, None


class Momentum(Rule):
    """``v ← momentum·v − alpha·∇J``, then ``θ ← θ + v``.

    Parameters
    ----------
    momentum : float, default=0.9
        The share of the velocity that is kept, from 0 up to but not including 1.
    nesterov : bool, default=False
        Look ahead, and move by ``momentum·v − alpha·∇J`` instead of v.
    """

    def __init__(self, momentum: float = 0.9, nesterov: bool = False) -> None:
        self.momentum = momentum
        self.nesterov = nesterov

    def init(self, theta: Array) -> Array:
        _require_share(momentum=self.momentum)
        return np.zeros_like(theta)

    def update(self, gradient: Array, state: Array, alpha: float) -> tuple[Array, Array]:
        push = gradient * -alpha
        velocity = self.momentum * state + push
        return self.momentum * velocity + push if self.nesterov else velocity, velocity


class Adam(Rule):
    """Steps along the mean gradient, divided by the root of its mean square.

    Parameters
    ----------
    beta_1, beta_2 : float, default=0.9 and 0.999
        The share of each running mean that is kept per step.
    epsilon : float, default=1e-8
        Added to the divisor.
    """

    def __init__(self, beta_1: float = 0.9, beta_2: float = 0.999, epsilon: float = 1e-8) -> None:
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon

    def init(self, theta: Array) -> tuple[int, Array, Array]:
        _require_share(beta_1=self.beta_1, beta_2=self.beta_2)
        if not (isinstance(self.epsilon, Real) and self.epsilon > 0):
            raise ValueError(f"epsilon must be a positive number, got {self.epsilon!r}.")
        return 0, np.zeros_like(theta), np.zeros_like(theta)

    def update(self, gradient: Array, state: Any, alpha: float) -> tuple[Array, Any]:
        count, mean, square = state
        count += 1
        mean = self.beta_1 * mean + (1 - self.beta_1) * gradient
        square = self.beta_2 * square + (1 - self.beta_2) * gradient**2
        size = np.sqrt(square / (1 - self.beta_2**count)) + self.epsilon
        return -alpha / (1 - self.beta_1**count) * mean / size, (count, mean, square)

    def rate(self, loss: float, gradient: Array, stiffness: float) -> float:
        # Adam's rate is a length. This one makes the first step promise a fifth of the loss.
        slope = np.abs(gradient).sum()
        return loss / 5 / slope if slope > 0 else 1 / stiffness


def _require_share(**settings: Any) -> None:
    for name, value in settings.items():
        if not (isinstance(value, Real) and 0 <= float(value) < 1):
            raise ValueError(f"{name} must be at least 0 and less than 1, got {value!r}.")
