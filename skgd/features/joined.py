"""Pickles of format 1 look for `Joined` here."""

from skgd.features.base import Joined

__all__ = ["Joined"]
