"""Pictures of a fit, each in one line.

Each takes a fitted skgd estimator, a Pipeline that ends in one, or a fitted search over either.
"""

from skgd.plot._animation import DescentAnimation
from skgd.plot._curves import CoefPathDisplay, LossCurveDisplay
from skgd.plot._fit import FitDisplay
from skgd.plot._surface import LossSurfaceDisplay
from skgd.plot._terms import TermDisplay

__all__ = [
    "CoefPathDisplay",
    "DescentAnimation",
    "FitDisplay",
    "LossCurveDisplay",
    "LossSurfaceDisplay",
    "TermDisplay",
]
