"""Losses: how far a score is from its target."""

from skgd.losses.base import Loss
from skgd.losses.huber import Huber
from skgd.losses.quantile import Quantile
from skgd.losses.squared_error import SquaredError
from skgd.losses.tweedie import Tweedie

__all__ = ["Huber", "Loss", "Quantile", "SquaredError", "Tweedie"]
