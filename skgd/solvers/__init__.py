"""Update rules and learning-rate schedules."""

from skgd.solvers.rules import Adam, GradientDescent, Momentum, Rule
from skgd.solvers.schedules import CosineDecay, ExponentialDecay, InverseScaling

__all__ = [
    "Adam",
    "CosineDecay",
    "ExponentialDecay",
    "GradientDescent",
    "InverseScaling",
    "Momentum",
    "Rule",
]
