"""A shallow copy that skips pickling, where scikit-learn spends ten times as long on versions."""

from typing import TypeVar

T = TypeVar("T")


def plain_copy(original: T) -> T:
    twin = object.__new__(type(original))
    vars(twin).update(vars(original))
    return twin
