"""The columns themselves, their squares and their products."""

from copy import copy
from typing import Any, Self

import numpy as np
from scipy import sparse

from skgd._data.matrices import is_dense, shifted, stack, take_columns
from skgd._data.survey import Survey
from skgd._types import Array, Matrix
from skgd.features._text import Written, number, plus, quoted
from skgd.features.base import Expansion, FeatureMap

MAX_PRODUCTS = 1_000_000


class Linear(FeatureMap):
    """The columns as they are.

    Parameters
    ----------
    columns : int, str or list of these, optional
        Positions or names; all columns by default.
    """

    def __init__(self, columns: Any = None) -> None:
        self.columns = columns

    def names(self, columns: list[str]) -> list[str]:
        return columns

    @property
    def _is_plain(self) -> bool:
        return self.columns is None

    def _bind(self, survey: Survey) -> None:
        self._choose_columns(survey)
        self.params_ = np.empty(0)
        self.n_terms_ = len(self.columns_)

    def _expand(self, X: Matrix, params: Array, rough: bool = False) -> Expansion:
        return Expansion(self._select(X))

    def _width(self, sparse: bool, rough: bool = False) -> int:
        return 0 if sparse or self._is_plain else self.n_terms_

    def _uses(self) -> tuple[Array, Array]:
        return np.arange(self.n_terms_), self.columns_


class Quadratic(FeatureMap):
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

    def names(self, columns: list[str]) -> list[str]:
        return self._arrange(columns, [_product(columns, i, j) for i, j in self.pairs_.T])

    def _bind(self, survey: Survey) -> None:
        for name in ("interactions", "select"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise ValueError(f"{name} must be True or False, got {getattr(self, name)!r}.")
        self._choose_columns(survey)
        n = len(self.columns_)
        if self.interactions and not self.select and n * (n - 1) // 2 > MAX_PRODUCTS:
            raise ValueError(
                f"All products of {n:,} columns are {n * (n - 1) // 2:,} terms, and the limit is "
                f"{MAX_PRODUCTS:,}. Choose fewer columns, or use select=True."
            )
        moments, own = survey.moments, self.columns_
        self.params_ = np.empty(0)
        self.centre_ = moments.mean[own] * survey.centred
        # Products of all columns must keep their zeros; a few chosen ones need not.
        self.shift_ = self.centre_ if self.select else moments.far_mean[own] * survey.centred
        ends = (
            survey.range if self.select else np.outer([-np.inf, np.inf], np.ones(len(survey.names)))
        )
        self.low_, self.high_ = ends[0][own], ends[1][own]
        self.deviation_ = np.sqrt(moments.variance[own])
        self.pairs_ = np.tile(np.arange(0 if self.select else n), (2, 1))
        if self.interactions and not self.select:
            self.pairs_ = np.hstack([self.pairs_, np.triu_indices(n, 1)])

    @property
    def n_terms_(self) -> int:
        return len(self.columns_) + self.pairs_.shape[1]

    def _with_pairs(self, pairs: Array) -> Self:
        changed = copy(self)
        changed.pairs_ = pairs
        return changed

    def _positions(self) -> tuple[Array, Array]:
        """Return where the linear terms and the pairs stand among the terms."""
        n, terms = len(self.columns_), np.arange(self.n_terms_)
        if self.select:
            return terms[:n], terms[n:]
        return terms[1 : 2 * n : 2], np.append(terms[: 2 * n : 2], terms[2 * n :])

    def _arrange(self, linear: Any, pairs: Any) -> list[Any]:
        items = [*linear, *pairs]
        return [items[j] for j in np.argsort(np.concatenate(self._positions()))]

    def _expand(self, X: Matrix, params: Array, rough: bool = False) -> Expansion:
        X = self._select(X)
        if not is_dense(X):
            joined = stack([X, self._products(X)])
            return Expansion(joined[:, np.argsort(np.concatenate(self._positions()))])
        n, terms, products = X.shape[1], np.empty((self.n_terms_, len(X))), self._products(X).T
        if self.select:
            terms[:n], terms[n:] = X.T, products
        else:
            terms[: 2 * n : 2], terms[1 : 2 * n : 2], terms[2 * n :] = (
                products[:n],
                X.T,
                products[n:],
            )
        return Expansion(terms.T)

    def _products(self, X: Matrix) -> Matrix:
        """Return (x − mean)·(x' − mean') for each pair, less the constant that would fill zeros."""
        left, right = self.pairs_
        rest = self.centre_ - self.shift_
        if not is_dense(X) and not self.select:
            near = shifted(X, self.shift_)
            a, b = near[:, left], near[:, right]
            return a * b - a @ sparse.diags_array(rest[right]) - b @ sparse.diags_array(rest[left])
        used, first, second = np.arange(len(rest)), left, right
        if self.select:  # it may use few of many columns
            used = np.flatnonzero(np.bincount(self.pairs_.ravel()))
            first, second = np.searchsorted(used, self.pairs_)
        centred = take_columns(X, used)
        if self.select:
            centred.clip(self.low_[used, None], self.high_[used, None], out=centred)
        centred -= self.centre_[used, None]
        squares_only = not self.select and not self.interactions
        products = (
            np.square(centred, out=centred) if squares_only else centred[first] * centred[second]
        )
        products -= (rest[left] * rest[right])[:, None]
        return products.T

    def _width(self, sparse: bool, rough: bool = False) -> int:
        if sparse:
            return self.pairs_.shape[1] if self.select or self.interactions else 0
        return 2 * self.n_terms_

    def _scales(self, deviations: Array) -> Array:
        # The centred square of a balanced two-valued column is constant.
        second = self._positions()[1]
        flat = deviations[second] <= 1e-9 * self.deviation_[self.pairs_].prod(axis=0)
        scales = deviations.copy()
        scales[second[flat]] = 0
        return scales

    def _constants(self) -> Array:
        constants = np.zeros(self.n_terms_)
        centre, rest = self.centre_[self.pairs_], (self.centre_ - self.shift_)[self.pairs_]
        constants[self._positions()[1]] = centre.prod(axis=0) - rest.prod(axis=0)
        return constants

    def _mixing(self) -> tuple[Array, Array, Array]:
        linear, second = self._positions()
        factors = -self.centre_[self.pairs_[::-1]]
        return np.tile(second, 2), linear[self.pairs_].ravel(), factors.ravel()

    def _uses(self) -> tuple[Array, Array]:
        linear, second = self._positions()
        left, right = self.pairs_
        terms = np.concatenate([linear, second, second[left != right]])
        return terms, np.append(self.columns_, self.columns_[np.append(left, right[left != right])])

    def _write(self, coef: Array, columns: list[str], digits: int) -> list[Written]:
        if not self.select and not self.shift_.any():  # raw terms lose nothing
            lines = super()._write(self._rebase(coef, self.params_, 1), columns, digits)
            return [*lines, Written(float(coef @ self._constants()), "")]
        names = [quoted(columns[j]) for j in self.columns_]
        factors = {j: self._write_factor(j, names[j], digits) for j in np.unique(self.pairs_)}
        texts = self._arrange(names, [_product(factors, i, j) for i, j in self.pairs_.T])
        rest = (self.centre_ - self.shift_)[self.pairs_].prod(axis=0)
        return [*map(Written, coef, texts), Written(-coef[self._positions()[1]] @ rest, "")]

    def _write_factor(self, j: int, text: str, digits: int) -> str:
        leverage = abs(self.centre_[j]) / (self.deviation_[j] or 1)
        ends = -self.centre_[j], self.low_[j], self.high_[j]
        centre, low, high = (number(value, digits, leverage) for value in ends)
        return "(" + plus(f"clip({text}, {low}, {high})" if self.select else text, centre) + ")"


def _product(factors: Any, i: int, j: int) -> str:
    return f"{factors[i]}^2" if i == j else f"{factors[i]}*{factors[j]}"
