"""Learning rates that change with the step. Any function of the step, from 0, will do as well."""

import math

from skgd.storage import Configurable


class InverseScaling(Configurable):
    """``start / (step + 1)**power``.

    Parameters
    ----------
    start : float, default=0.01
    power : float, default=0.25
    """

    def __init__(self, start: float = 0.01, power: float = 0.25) -> None:
        self.start = start
        self.power = power

    def __call__(self, step: int) -> float:
        return self.start / (step + 1) ** self.power


class ExponentialDecay(Configurable):
    """``start · factor**step``.

    Parameters
    ----------
    start : float, default=0.01
    factor : float, default=0.99
    """

    def __init__(self, start: float = 0.01, factor: float = 0.99) -> None:
        self.start = start
        self.factor = factor

    def __call__(self, step: int) -> float:
        return self.start * self.factor**step


class CosineDecay(Configurable):
    """Half a cosine wave from `start` to `end` over `n_steps` steps, and then `end`.

    Parameters
    ----------
    start : float, default=0.01
    n_steps : int, default=1000
    end : float, default=0.0
    """

    def __init__(self, start: float = 0.01, n_steps: int = 1000, end: float = 0.0) -> None:
        self.start = start
        self.n_steps = n_steps
        self.end = end

    def __call__(self, step: int) -> float:
        left = (1 + math.cos(math.pi * min(step / self.n_steps, 1))) / 2
        return self.end + (self.start - self.end) * left
