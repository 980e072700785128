"""What a feature map is."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from functools import cache
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from skgd._copying import plain_copy
from skgd._data.blocks import BLOCK_VALUES
from skgd._data.matrices import dense
from skgd._data.survey import LARGEST, Survey
from skgd._schema.table import read_table
from skgd._types import Array, Matrix
from skgd.features._text import Written, quoted

# The relative steps at which first and second central differences have their least error.
DIFFERENCE_STEP, BEND_STEP = 6e-6, 1e-4


class Expansion(NamedTuple):
    """The terms of some rows and, if they have parameters, the two uses of their derivatives."""

    terms: Matrix
    #: Takes one output's coefficients. Gives each row's derivative of the score by each parameter.
    turns: Callable[[Array], Array] | None = None
    #: Takes residuals and an order, 1 or 2. Gives Σ residual·derivative, per output and link.
    sums: Callable[[Array, int], Array] | None = None


class Limits(NamedTuple):
    """Per parameter: its bounds, and how far one preconditioned step may move it."""

    lower: Array
    upper: Array
    reach: Array


class FeatureMap(BaseEstimator):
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
        return [
            (above - below) / (2 * step)
            for step, above, below in self._nudged(X, params, DIFFERENCE_STEP)
        ]

    def names(self, columns: list[str]) -> list[str]:
        """Return a name for each term, given the names of the columns."""
        return [f"{self._label()}{j}" for j in range(self.n_terms_)]

    def transform(self, X: Any) -> Array:
        """Return the terms that ``coef_`` multiplies. This needs a fitted ``feature_map_``."""
        values = read_table(X).values.astype(np.float64)
        centred = dense(self._expand(values, self.params_).terms) - self._constants()
        return centred @ self._rebase(np.eye(self.n_terms_), self.params_, -1).T

    def __copy__(self) -> Self:
        return plain_copy(self)

    def __add__(self, other: FeatureMap) -> FeatureMap:
        from skgd.features.joined import Joined

        if not isinstance(other, FeatureMap):
            return NotImplemented
        return Joined([*self._leaves(), *other._leaves()])

    # The rest is what the estimators call. For accuracy a map may compute centred terms; then
    # `_constants`, `_mixing` and `_rotate` say how they relate to the raw terms of `coef_`.

    @property
    def _is_plain(self) -> bool:
        """Whether the terms are X itself."""
        return False

    def _bind(self, survey: Survey) -> None:
        """Fit the map to the columns, as far as that is possible without the targets."""
        self._choose_columns(survey)
        survey.check_columns()
        block = survey.sample.sample(max(BLOCK_VALUES // 2 // len(survey.names), 64)).whole()
        X, w = self._visible(block.X), block.w
        params = self.start(X, np.ones(len(X)) if w is None else w.copy())
        self.params_ = np.array(params, dtype=np.float64).ravel()
        terms = self._terms(X.copy(), self.params_)
        self.n_terms_ = terms.shape[1]
        half = len(X) // 2 + 1
        again, sizes = self._terms(X[:half], self.params_), np.abs(terms).max(axis=0)
        if again.shape != terms[:half].shape or (np.abs(again - terms[:half]) > 1e-5 * sizes).any():
            raise ValueError(
                f"The terms that {self!r} gives a row depend on the other rows, so they would "
                "differ between fit and predict. Put such a step, like a scaler, in a Pipeline."
            )

    def _choose_columns(self, survey: Survey) -> None:
        names = survey.names
        if self.columns is None:
            self.columns_ = np.arange(len(names))
            return
        chosen = [self.columns] if isinstance(self.columns, str | Integral) else self.columns
        self.columns_ = np.array(
            [column_position(column, names) for column in chosen], dtype=np.intp
        )
        if len(self.columns_) == 0:
            raise ValueError(f"columns of {self!r} is empty. Use None for all columns.")

    def _select(self, X: Matrix) -> Matrix:
        return X if self.columns is None else X[:, self.columns_]

    def _visible(self, X: Matrix) -> Array:
        """Return the chosen columns for user code, which may write to them."""
        return np.array(dense(self._select(X)))

    def _terms(self, X: Array, params: Array) -> Array:
        terms = np.asarray(dense(self.terms(X, params)), dtype=np.float64)
        if terms.ndim not in (1, 2) or len(terms) != len(X):
            raise ValueError(
                f"feature_map {self!r} returned shape {terms.shape} for {len(X)} rows. It must "
                "return one row of terms for each row of X."
            )
        return terms.reshape(len(X), -1)

    def _expand(self, X: Matrix, params: Array, rough: bool = False) -> Expansion:
        """Return the terms. If they may be `rough`, four digits are enough."""
        terms = self._terms(self._visible(X), params)
        if len(params) == 0:
            return Expansion(terms)

        @cache
        def derivatives(order: int) -> Array:
            if order == 1:
                slopes = np.asarray(self.derivatives(self._visible(X), params), dtype=np.float64)
                # A step to terms that cannot be squared is refused for its NaN.
                usable = np.abs(terms) < LARGEST
                return np.where(usable, slopes.reshape(len(params), *terms.shape), np.nan)
            nudged = self._nudged(self._visible(X), params, BEND_STEP)
            return np.array([(above - 2 * terms + below) / h**2 for h, above, below in nudged])

        return Expansion(
            terms,
            lambda coef: (derivatives(1) @ coef).T,
            lambda residuals, order: np.hstack(list(residuals @ derivatives(order))),
        )

    def _nudged(
        self, X: Array, params: Array, share: float
    ) -> Iterator[tuple[float, Array, Array]]:
        """Yield, for each parameter, a small step and the terms on either side of it."""
        sizes = np.maximum(np.abs(params), 0.1 * np.abs(self.params_))
        for move in np.diag(share * np.where(sizes > 0, sizes, 1)):
            yield (
                move.sum(),
                self._terms(X.copy(), params + move),
                self._terms(X.copy(), params - move),
            )

    def _links(self) -> tuple[Array, Array]:
        """Return the term and the parameter of each link, a pair that has a derivative."""
        params, terms = np.divmod(np.arange(len(self.params_) * self.n_terms_), self.n_terms_)
        return terms, params

    def _limits(self) -> Limits:
        free = np.full(len(self.params_), np.inf)
        return Limits(-free, free, free)

    def _width(self, sparse: bool, rough: bool = False) -> int:
        """Return about how many dense values `_expand` makes of a row."""
        return len(self.columns_) + self.n_terms_ * (1 + len(self.params_))

    def _scales(self, deviations: Array) -> Array:
        """Return each term's size for the penalty, and zero if it is constant but for rounding."""
        return deviations

    def _constants(self) -> Array:
        """Return the constant that each computed term holds beside raw terms."""
        return np.zeros(self.n_terms_)

    def _mixing(self) -> tuple[Array, Array, Array]:
        """Return triples (i, j, f): computed term i holds f times raw term j beside its own."""
        return np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0)

    def _rotate(self, coef: Array, params: Array, direction: int) -> None:
        """Do in place the part of `_rebase` that depends on the parameters."""

    def _rebase(self, coef: Array, params: Array, direction: int) -> Array:
        """Convert coefficients (..., n_outputs, n_terms) to raw terms (+1) or from them (−1)."""
        converted = coef.copy()
        computed, raw, factor = self._mixing()
        if len(raw):
            np.add.at(converted.T, raw, (direction * factor * coef[..., computed]).T)
        self._rotate(converted, params, direction)
        return converted

    def _uses(self) -> tuple[Array, Array] | None:
        """Return pairs (term, column that it reads), or None if only user code knows."""
        return None

    def _names(self, columns: list[str]) -> list[str]:
        names = list(self.names([quoted(columns[j]) for j in self.columns_]))
        if len(names) != self.n_terms_:
            raise ValueError(f"{self!r} has {self.n_terms_} terms but gives {len(names)} names.")
        return names

    def _write(self, coef: Array, columns: list[str], digits: int) -> list[Written]:
        """Return a line per computed term, in order, and then any constants."""
        return list(map(Written, coef, self._names(columns)))

    def _label(self) -> str:
        return type(self).__name__.lower()

    def _leaves(self) -> list[FeatureMap]:
        return [self]

    def _with_params(self, params: Array) -> Self:
        if len(params) == 0:
            return self
        moved = copy(self)
        moved.params_ = params
        return moved

    def _at_origin(self) -> Self:
        """Return the map in a form whose `_rotate` does nothing."""
        return self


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

    def _label(self) -> str:
        return "term"


def column_position(column: Any, names: list[str]) -> int:
    if isinstance(column, str) and column in names:
        return names.index(column)
    if isinstance(column, int | np.integer) and not isinstance(column, bool):  # noqa: SIM102
        if -len(names) <= column < len(names):
            return int(column) % len(names)
    shown = ", ".join(map(repr, names[:10])) + (", ..." if len(names) > 10 else "")
    raise ValueError(
        f"The feature map asks for column {column!r}, but X has {len(names)} column(s): {shown}."
    )
