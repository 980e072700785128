"""`functools.cached_property` without its lock.

In Python 3.11 that lock is shared by all instances and held while the value is computed. Fits in
different threads would wait for each other, and a child forked meanwhile would wait for ever.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

__all__ = ["cached_property"]

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property:
        def __init__(self, function: Callable[[Any], Any]) -> None:
            self.function = function
            self.__doc__ = function.__doc__

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.function.__name__, self.function(instance))
