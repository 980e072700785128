"""Names for the arrays that pass between the layers."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

#: A two-dimensional numpy array, a scipy sparse array, or `Interpolated` terms.
Matrix: TypeAlias = Any
