"""Feature maps: the terms that a model adds up. Join them with ``+``."""

from skgd.features.base import FeatureMap, Function, Joined
from skgd.features.basis import Cycle
from skgd.features.cycles import Cycles
from skgd.features.polynomial import Linear, Quadratic
from skgd.features.waves import Cosine, Sine

__all__ = [
    "Cosine",
    "Cycle",
    "Cycles",
    "FeatureMap",
    "Function",
    "Joined",
    "Linear",
    "Quadratic",
    "Sine",
]
