"""How fitted estimators are pickled.

Each part of a fitted model is a dataclass that is stored as a tag and its fields. So a pickle names
no internal class: a class can move or be renamed, and can gain a field that has a default. Any
other change needs a new `FORMAT`, a migration in `restore`, and a pickle in ``tests/pickles``.
"""

import inspect
from dataclasses import fields
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator

FORMAT = 2

_CLASSES: dict[str, type] = {}


class Record:
    """The base class of what is stored. A subclass without a `tag` pickles as usual."""

    _tag: ClassVar[str | None] = None

    def __init_subclass__(cls, tag: str | None = None) -> None:
        cls._tag = tag
        if tag:
            _CLASSES[tag] = cls

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        if self._tag is None:
            return object.__reduce_ex__(self, protocol)
        return restore, (FORMAT, self._tag, {f.name: getattr(self, f.name) for f in fields(self)})


def restore(version: int, tag: str, values: dict[str, Any]) -> Any:
    """Rebuild a record. Pickles call this, so it must keep its name and its place."""
    if version > FORMAT:
        raise ValueError(
            f"This estimator was saved in format {version}, and this version of skgd reads up to "
            f"format {FORMAT}. Upgrade skgd."
        )
    return _CLASSES[tag](**values)


class Configurable(BaseEstimator):
    """An object with scikit-learn's parameters, whose pickles survive new ones."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for name, parameter in inspect.signature(type(self)).parameters.items():
            if name not in state and parameter.default is not parameter.empty:
                self.__dict__[name] = parameter.default

    def __copy__(self) -> Self:
        """Skip the protocol of pickling, which takes ten times as long."""
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin
