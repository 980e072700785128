"""What a feature map is, and how maps combine."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from copy import copy
from numbers import Integral
from typing import Any, Self

import numpy as np

from skgd._data import ColumnStats, MemoryRows
from skgd._schema import Schema
from skgd._types import Array
from skgd.features.basis import Basis
from skgd.features.custom import FIRST_DIFFERENCE, CustomBasis, nudged_terms
from skgd.features.products import ProductBasis
from skgd.features.sums import Sum
from skgd.storage import Configurable


class FeatureMap(Configurable):
    """The base class of feature maps.

    A subclass defines `terms`, and `start` if it has parameters to learn. Settings are stored by
    ``__init__`` as in any scikit-learn estimator; one that is called ``columns`` chooses the
    columns that the methods see.

    Examples
    --------
    >>> import numpy as np
    >>> from skgd import GDLinearRegressor
    >>> class Decay(FeatureMap):
    ...     def start(self, X, weights):
    ...         return [1 / np.ptp(X)]
    ...     def terms(self, X, params):
    ...         return np.exp(-params[0] * X)
    >>> x = np.linspace(0, 20, 30)
    >>> GDLinearRegressor(Decay()).fit(x[:, None], 9 - 4 * np.exp(-0.3 * x)).map_params_.round(6)
    array([0.3])
    """

    columns: Any = None
    #: Whether every column may have missing values.
    takes_missing = False
    # Only a fitted ``feature_map_`` has these.
    params_: Array
    n_terms_: int
    basis_: Basis
    schema_: Schema

    def start(self, X: Array, weights: Array) -> Any:
        """Return the starting parameters, given a sample of the training rows and its weights."""
        return []

    def terms(self, X: Array, params: Array) -> Any:
        """Return an array of shape (n_rows, n_terms). Each row may depend on its own X alone."""
        raise NotImplementedError(f"{type(self).__name__} must define terms(X, params).")

    def derivatives(self, X: Array, params: Array) -> Any:
        """Return the derivatives of the terms, of shape (n_params, n_rows, n_terms).

        The default takes central differences.
        """
        steps = nudged_terms(self, X, np.asarray(params), FIRST_DIFFERENCE)
        return [(above - below) / (2 * step) for step, above, below in steps]

    def names(self, columns: list[str]) -> list[str]:
        """Return a name for each term, given the names of the columns."""
        return [f"{type(self).__name__.lower()}{j}" for j in range(self.n_terms_)]

    def basis(self, stats: ColumnStats) -> Basis:
        """Return the frozen terms for these columns. This is all that a fit asks of a map.

        The default builds them from the four methods above.
        """
        return CustomBasis.of(self, self.positions(stats), stats)

    def transform(self, X: Any) -> Array:
        """Return the terms that ``coef_`` multiplies. This needs a fitted ``feature_map_``."""
        return self.basis_.raw_terms(self.schema_.decode(X).astype(np.float64))

    def positions(self, stats: ColumnStats) -> Array:
        """Return the positions of the chosen columns."""
        if self.columns is None:
            return np.arange(stats.schema.n_columns)
        chosen = [self.columns] if isinstance(self.columns, str | Integral) else self.columns
        if len(chosen) == 0:
            raise ValueError(f"columns of {self!r} is empty. Use None for all columns.")
        return np.array(list(map(stats.schema.position, chosen)), dtype=np.intp)

    def fitted(self, basis: Basis, schema: Schema) -> Self:
        """Return a copy to serve as ``feature_map_``."""
        twin = copy(self)
        twin.basis_, twin.schema_ = basis, schema
        twin.params_, twin.n_terms_ = basis.params, basis.n_terms
        return twin

    def summands(self) -> list[FeatureMap]:
        return [self]

    def __add__(self, other: FeatureMap) -> Joined:
        if not isinstance(other, FeatureMap):
            return NotImplemented
        return Joined([*self.summands(), *other.summands()])

    def __mul__(self, other: FeatureMap) -> Product:
        return Product(self, other) if isinstance(other, FeatureMap) else NotImplemented


class BasisMap(FeatureMap):
    """A map that defines `basis`, as the built-in ones do. Its other methods follow from that.

    A subclass that overrides one of those gets the default basis again, so that it is obeyed.
    """

    _own: Basis | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "basis" in vars(cls):
            cls._make_basis = cls.basis  # type: ignore[method-assign]
        elif {"start", "terms", "derivatives", "names"} & set(vars(cls)):
            cls.basis = FeatureMap.basis  # type: ignore[method-assign]

    def start(self, X: Array, weights: Array) -> Any:
        self._own = self._basis_on(X, weights)
        return self._own.params

    def terms(self, X: Array, params: Array) -> Any:
        X = np.asarray(X, dtype=np.float64)
        return (self._own or self._basis_on(X, None)).with_params(np.asarray(params)).raw_terms(X)

    def names(self, columns: list[str]) -> list[str]:
        """The built-in names would describe the built-in terms."""
        if self._own is None or type(self).terms is not BasisMap.terms:
            return super().names(columns)
        return self._own.with_params(self.params_).names([name.strip("`") for name in columns])

    def _make_basis(self, stats: ColumnStats) -> Basis:
        raise NotImplementedError

    def _basis_on(self, X: Array, weights: Array | None) -> Basis:
        """Return the basis of X, which holds the chosen columns alone."""
        whole = copy(self)
        whole.columns = None
        rows = MemoryRows(X, np.empty((len(X), 0)), weights)
        return whole._make_basis(ColumnStats(rows, Schema(X.shape[1]), centred=False))


class Function(FeatureMap):
    """Terms from a plain function, with nothing to learn.

    Parameters
    ----------
    function : callable
        Takes a float64 array of rows and returns their terms. It is called on one block of rows
        at a time, so a row's terms may depend on that row alone.
    columns : int, str or list of these, optional
        The columns that it gets; all by default.
    """

    def __init__(self, function: Callable[[Array], Any], columns: Any = None) -> None:
        self.function = function
        self.columns = columns

    def terms(self, X: Array, params: Array) -> Any:
        return self.function(X)

    def names(self, columns: list[str]) -> list[str]:
        return [f"term{j}" for j in range(self.n_terms_)]


class Joined(BasisMap):
    """The terms of several maps, side by side. ``a + b`` makes one.

    For grid searches a part goes by its class name in lower case, as in
    ``feature_map__cycles__n_cycles``. Parts of one class are numbered: ``sine-1``, ``sine-2``.

    Parameters
    ----------
    parts : list of FeatureMap
    """

    def __init__(self, parts: Sequence[FeatureMap]) -> None:
        self.parts = parts

    def basis(self, stats: ColumnStats) -> Basis:
        if not self.parts or not all(isinstance(part, FeatureMap) for part in self.parts):
            raise ValueError(f"parts must be a list of feature maps, got {self.parts!r}.")
        return Sum.of(part.basis(stats) for part in self.parts)

    def fitted(self, basis: Basis, schema: Schema) -> Self:
        twin = super().fitted(basis, schema)
        if len(basis.parts) == len(self.parts):
            twin.parts = [p.fitted(b, schema) for p, b in zip(self.parts, basis.parts, strict=True)]
        return twin

    @property
    def takes_missing(self) -> bool:  # type: ignore[override]
        return all(getattr(part, "takes_missing", False) for part in self.parts)

    def summands(self) -> list[FeatureMap]:
        return [summand for part in self.parts for summand in part.summands()]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params: dict[str, Any] = {"parts": self.parts}
        for name, part in self._named_parts().items() if deep else ():
            params[name] = part
            params |= {f"{name}__{key}": value for key, value in part.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        self.parts = params.pop("parts", self.parts)
        self.parts = [params.pop(name, part) for name, part in self._named_parts().items()]
        return super().set_params(**params)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return " + ".join(map(repr, self.parts))

    def _named_parts(self) -> dict[str, FeatureMap]:
        labels = [type(part).__name__.lower() for part in self.parts]
        counts = Counter(labels)
        return {
            label if counts[label] == 1 else f"{label}-{labels[: j + 1].count(label)}": part
            for j, (label, part) in enumerate(zip(labels, self.parts, strict=True))
        }


class Product(BasisMap):
    """Each term of one map times each term of another. ``a * b`` makes one.

    The products form groups whose strengths are learned. Each side finds its frequencies as a model
    of its own, and they are then held.

    Parameters
    ----------
    left, right : FeatureMap
    """

    def __init__(self, left: FeatureMap, right: FeatureMap) -> None:
        self.left = left
        self.right = right

    def basis(self, stats: ColumnStats) -> Basis:
        left, right = (Sum.of([side.basis(stats)]) for side in (self.left, self.right))
        return ProductBasis(left, right, tuple(stats.schema.names))

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        sides = self.left, self.right
        return " * ".join(
            f"({side!r})" if len(side.summands()) > 1 else repr(side) for side in sides
        )
