"""Feature maps: the terms that a model adds up. Combine them with ``+`` and ``*``."""

from skgd.features.additive import Categories, Spline
from skgd.features.base import FeatureMap, Function, Joined, Product
from skgd.features.cycles import Cycles
from skgd.features.polynomial import Linear, Quadratic
from skgd.features.shapes import Cycle
from skgd.features.trend import Trend
from skgd.features.waves import Cosine, Sine

__all__ = [
    "Categories",
    "Cosine",
    "Cycle",
    "Cycles",
    "FeatureMap",
    "Function",
    "Joined",
    "Linear",
    "Product",
    "Quadratic",
    "Sine",
    "Spline",
    "Trend",
]
