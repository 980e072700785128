"""The columns themselves, their squares and their products."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from skgd._caching import cached_property
from skgd._data import NARROW, ColumnStats, is_dense, shifted, stack, take_columns
from skgd._types import Array, Matrix
from skgd.features.additive import level_effects
from skgd.features.base import BasisMap
from skgd.features.basis import Basis, Expansion, Group
from skgd.features.products import MAX_PRODUCTS
from skgd.features.sums import Sum
from skgd.features.text import Line, number, plus, quoted

# In the first batch of a stream, fewer rows than this do not show that a column has two values.
TELLING_ROWS = 100


class Linear(BasisMap):
    """The columns as they are, and then a term for each level of the columns of categories.

    Parameters
    ----------
    columns : int, str or list of these, optional
        Positions or names; all columns by default.
    """

    def __init__(self, columns: Any = None) -> None:
        self.columns = columns

    def basis(self, stats: ColumnStats) -> Basis:
        numbers, categories = stats.schema.split(self.positions(stats))
        linear = LinearBasis(numbers, self.columns is None and not len(categories))
        return Sum.of([linear, *level_effects(stats, categories, "linear")])


@dataclass(frozen=True, eq=False)
class LinearBasis(Basis, tag="linear"):
    columns: Array
    is_identity: bool = False

    @property
    def n_terms(self) -> int:
        return len(self.columns)

    def expand(self, X: Matrix, params: Array) -> Expansion:
        return Expansion(
            X if self.is_identity and X.shape[1] == self.n_terms else X[:, self.columns]
        )

    def names(self, columns: list[str]) -> list[str]:
        return [quoted(columns[j]) for j in self.columns]

    def width(self, sparse: bool) -> int:
        return 0 if sparse or self.is_identity else self.n_terms

    def reads(self) -> tuple[Array, Array]:
        return np.arange(self.n_terms), self.columns

    def raw_terms(self, X: Matrix) -> Array:
        return take_columns(X, self.columns).T


class Quadratic(BasisMap):
    """``x²`` and ``x`` for each column, and then the products of pairs of columns.

    Parameters
    ----------
    interactions : bool, default=False
        Whether to include the products.
    columns : int, str or list of these, optional
        Positions or names; all columns by default.
    select : bool, default=False
        Keep only the squares and products that the data supports. They follow the linear terms,
        and their inputs are held to the training range.
    """

    def __init__(
        self, interactions: bool = False, columns: Any = None, select: bool = False
    ) -> None:
        self.interactions = interactions
        self.columns = columns
        self.select = select

    def basis(self, stats: ColumnStats) -> Basis:
        for name in ("interactions", "select"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise ValueError(f"{name} must be True or False, got {getattr(self, name)!r}.")
        numbers, categories = stats.schema.split(self.positions(stats))
        linear = LinearBasis(numbers, self.columns is None and not len(categories))
        return Sum.of([self._numeric(linear, stats), *level_effects(stats, categories, "linear")])

    def _numeric(self, linear: LinearBasis, stats: ColumnStats) -> Basis:
        own, n = linear.columns, linear.n_terms
        if n == 0:
            return linear
        if self.interactions and not self.select and n * (n - 1) // 2 > MAX_PRODUCTS:
            raise ValueError(
                f"All products of {n:,} columns are {n * (n - 1) // 2:,} terms, and the limit is "
                f"{MAX_PRODUCTS:,}. Choose fewer columns, or use select=True."
            )
        moments = stats.moments
        centre, deviation = moments.mean[own] * stats.centred, np.sqrt(moments.variance[own])
        if self.select:
            bounds, none = np.array(stats.range)[:, own], np.empty((2, 0), np.intp)
            return QuadraticBasis(
                linear, none, centre, centre, deviation, bounds, self.interactions
            )
        pairs = np.tile(np.arange(n), (2, 1))
        pairs = np.hstack([pairs, np.triu_indices(n, 1)]) if self.interactions else pairs
        shift = moments.far_mean[own] * stats.centred
        # Only with two values does a column reach the variance that its range and mean allow.
        widest = (stats.range.high - moments.mean)[own] * (moments.mean - stats.range.low)[own]
        telling = stats.complete or stats.rows.n_rows >= TELLING_ROWS
        flags = np.flatnonzero((deviation**2 > (1 - 1e-9) * widest) & telling)
        return QuadraticBasis(
            linear, pairs, centre, shift, deviation, None, self.interactions, tuple(flags.tolist())
        )


@dataclass(frozen=True, eq=False)
class QuadraticBasis(Basis, tag="quadratic"):
    """Linear terms, and ``(x − centre)·(x' − centre')`` for some pairs of them."""

    linear: LinearBasis
    #: Two rows of positions among the linear terms.
    pairs: Array
    centre: Array
    #: Each product is made to be zero where its columns are at this, so that zeros stay zeros.
    shift: Array
    deviation: Array
    #: If the pairs are selected: the range, as two rows, that their inputs are held to.
    bounds: Array | None
    interactions: bool
    #: The linear terms that have two values, so that their squares say nothing new.
    two_valued: tuple[int, ...] = ()

    @property
    def columns(self) -> Array:  # type: ignore[override]
        return self.linear.columns

    @property
    def groups(self) -> tuple[Group, ...]:
        return tuple(map(Group.plain, ("linear", "square"), self.positions))

    @property
    def n_terms(self) -> int:
        return self.linear.n_terms + self.pairs.shape[1]

    @property
    def pending(self) -> str | None:  # type: ignore[override]
        return None if self.bounds is None else "products"

    @property
    def is_chosen(self) -> bool:  # type: ignore[override]
        return self.bounds is not None

    def with_pairs(self, pairs: Array) -> QuadraticBasis:
        return replace(self, pairs=pairs)

    @cached_property
    def positions(self) -> tuple[Array, Array]:
        """Where the linear terms and the pairs stand among the terms."""
        n, terms = self.linear.n_terms, np.arange(self.n_terms)
        if self.bounds is not None:
            return terms[:n], terms[n:]
        return terms[1 : 2 * n : 2], np.append(terms[: 2 * n : 2], terms[2 * n :])

    @cached_property
    def _order(self) -> Array:
        return np.argsort(np.concatenate(self.positions))

    @cached_property
    def _at_shift(self) -> Array:
        return (self.centre - self.shift)[self.pairs].prod(axis=0)

    def expand(self, X: Matrix, params: Array) -> Expansion:
        X = self.linear.expand(X, params).terms
        if not is_dense(X):
            return Expansion(stack([X, self.products(X)])[:, self._order])
        if self.bounds is None and not self.interactions:
            return Expansion(self._with_squares(X))
        terms = np.empty((self.n_terms, len(X)))
        terms[self.positions[0]], terms[self.positions[1]] = X.T, self.products(X).T
        return Expansion(terms.T)

    def _with_squares(self, X: Array) -> Array:
        """Keep the layout of a wide X: to transpose it would take most of the time."""
        order: Any = "F" if X.shape[1] <= NARROW or X.strides[0] < X.strides[1] else "C"
        terms, squares = (
            np.empty((len(X), self.n_terms), order=order),
            np.subtract(X, self.centre, order=order),
        )
        np.subtract(np.square(squares, out=squares), self._at_shift, out=terms[:, ::2])
        terms[:, 1::2] = X
        return terms

    def products(self, X: Matrix) -> Matrix:
        """Return the terms of the pairs, given the linear terms."""
        left, right = self.pairs
        if not is_dense(X) and self.bounds is None:
            near, rest = shifted(X, self.shift), self.centre - self.shift
            a, b = near[:, left], near[:, right]
            return a * b - a @ sparse.diags_array(rest[right]) - b @ sparse.diags_array(rest[left])
        used = np.flatnonzero(np.bincount(self.pairs.ravel()))
        centred = take_columns(X, used)
        if self.bounds is not None:
            centred.clip(*self.bounds[:, used, None], out=centred)
        centred -= self.centre[used, None]
        products = centred[used.searchsorted(left)] * centred[used.searchsorted(right)]
        products -= self._at_shift[:, None]
        return products.T

    def names(self, columns: list[str]) -> list[str]:
        names = self.linear.names(columns)
        return self._texts(names, names)

    def width(self, sparse: bool) -> int:
        if sparse:
            return self.pairs.shape[1] if self.bounds is not None or self.interactions else 0
        return self.n_terms + self.pairs.shape[1]

    def scales(self, deviations: Array) -> Array:
        # The centred square of a balanced two-valued column is constant.
        floor = np.zeros(self.n_terms)
        floor[self.positions[1]] = 1e-9 * self.deviation[self.pairs].prod(axis=0)
        floor[self.positions[1][list(self.two_valued)]] = np.inf
        return np.where(deviations > floor, deviations, 0)

    def reads(self) -> tuple[Array, Array]:
        (linear, second), (left, right) = self.positions, self.pairs
        terms = np.concatenate([linear, second, second[left != right]])
        return terms, self.linear.columns[np.r_[: len(linear), left, right[left != right]]]

    def constants(self) -> Array:
        constants = np.zeros(self.n_terms)
        constants[self.positions[1]] = self.centre[self.pairs].prod(axis=0) - self._at_shift
        return constants

    def mixing(self) -> tuple[Matrix, Matrix]:
        # (x − c)(x' − c') holds −c'·x and −c·x' beside x·x'.
        (linear, second), n = self.positions, self.n_terms
        places = np.r_[:n, second, second], np.r_[:n, linear[self.pairs].ravel()]
        factors = self.centre[self.pairs[::-1]].ravel()
        return tuple(
            sparse.coo_array((np.r_[[1] * n, s * factors], places), (n, n)) for s in (-1, 1)
        )

    def write(self, coef: Array, columns: list[str], digits: int) -> list[Line]:
        if self.bounds is None and not self.shift.any():  # raw terms lose no digits
            lines = super().write(self.convert(coef, self.params, to_raw=True), columns, digits)
            return [*lines, Line(float(coef @ self.constants()), "")]
        names = self.linear.names(columns)
        factors = {j: self._write_factor(j, names[j], digits) for j in np.unique(self.pairs)}
        lines = [Line(coef[j], text, term=j) for j, text in enumerate(self._texts(names, factors))]
        return [*lines, Line(-float(coef[self.positions[1]] @ self._at_shift), "")]

    def _texts(self, linear: list[str], factors: Any) -> list[str]:
        pairs = (factors[i] + ("^2" if i == j else f"*{factors[j]}") for i, j in self.pairs.T)
        texts = [*linear, *pairs]
        return [texts[j] for j in self._order]

    def _write_factor(self, j: int, text: str, digits: int) -> str:
        leverage = abs(self.centre[j]) / (self.deviation[j] or 1)
        if self.bounds is not None:
            low, high = (number(end, digits, leverage) for end in self.bounds[:, j])
            text = f"clip({text}, {low}, {high})"
        return f"({plus(text, number(-self.centre[j], digits, leverage))})"
