"""Losses: how far a score is from its target."""

from skgd.losses.base import Loss
from skgd.losses.squared_error import SquaredError

__all__ = ["Loss", "SquaredError"]
