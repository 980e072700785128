"""A basis is what a feature map becomes once it has seen the columns. It never changes."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from skgd._data import ColumnStats, dense
from skgd._types import Array, Matrix
from skgd.features.shapes import Shape
from skgd.features.text import Line
from skgd.storage import Record

# The name of each kind of plain group.
PLAIN_GROUPS = {
    "linear": "linear terms",
    "square": "squares",
    "wave": "waves",
}


class Expansion(NamedTuple):
    """The terms of some rows and, if they have parameters, the two uses of their derivatives."""

    terms: Matrix
    #: Takes one output's coefficients. Gives each row's derivative of the score by each parameter.
    score_derivatives: Callable[[Array], Array] | None = None
    #: Takes a factor per output and row, and an order, 1 or 2. Gives, per output and link, the sum
    #: of the factors times that derivative of the term by the parameter.
    link_sums: Callable[[Array, int], Array] | None = None


class Limits(NamedTuple):
    """Per parameter: its bounds, and how far one Newton step may move it."""

    lower: Array
    upper: Array
    reach: Array


class Group(NamedTuple):
    """Terms that share the strength of their penalty."""

    name: str
    terms: Array
    #: Groups of one kind tend to have similar strengths.
    kind: str
    #: Whether it brings a penalty of its own. Otherwise it is plain, and has that of ``l2``.
    own: bool = False
    #: Whether its penalty is on standardised coefficients.
    standardised: bool = False

    @classmethod
    def plain(cls, kind: str, terms: Array) -> Group:
        return cls(PLAIN_GROUPS[kind], terms, kind, standardised=True)


class Basis(Record):
    """The terms that a fit works with. A subclass defines `n_terms`, `expand` and `names`.

    For accuracy these may be centred or rotated forms of the *raw* terms, which ``coef_``
    multiplies. Then `constants`, `mixing` and `rotate` say how the two relate.
    """

    #: Whether the terms are X itself.
    is_identity = False
    #: Whether its terms are sure to be near zero, so that they need no shift.
    is_centred = False
    #: Whether its terms are sparse, and too many for a matrix of their curvature.
    is_wide = False
    #: Whether it gives a missing value in one of its `columns` an effect.
    takes_missing = False
    #: Whether a search has chosen its terms, or the start of its parameters.
    is_chosen = False
    #: What the terms stand for, such as "curve" or "trend", if they are not plain.
    kind: str = ""
    #: The name of the search that must complete the basis, if any.
    pending: str | None = None
    #: The positions of the columns that it may read.
    columns: Array

    @property
    def n_terms(self) -> int:
        raise NotImplementedError

    def expand(self, X: Matrix, params: Array) -> Expansion:
        raise NotImplementedError

    def names(self, columns: list[str]) -> list[str]:
        """Return the name of each raw term, given the names of all columns."""
        raise NotImplementedError

    @property
    def parts(self) -> tuple[Basis, ...]:
        """The bases that this one is a sum of."""
        return (self,)

    @property
    def groups(self) -> tuple[Group, ...]:
        return (Group.plain("linear", np.arange(self.n_terms)),)

    def may_miss(self, n_columns: int) -> tuple[Array, Array]:
        """Mark the columns whose missing values the basis takes, and those where it cannot."""
        read = np.isin(np.arange(n_columns), self.columns)
        return read & self.takes_missing, read & (not self.takes_missing)

    def width(self, sparse: bool) -> int:
        """Return about how many dense values `expand` makes of a row."""
        return self.n_terms

    def scales(self, deviations: Array) -> Array:
        """Return each term's size for the penalty, and zero if it is constant but for rounding."""
        return deviations

    def reads(self) -> tuple[Array, Array] | None:
        """Return pairs (term, column that it reads), or None if only user code knows."""
        return None

    def seen_to_read(self) -> tuple[Array, Array] | None:
        """Return `reads` or, for user code, what trying it has shown."""
        return self.reads()

    def variance_beyond(self, X: Matrix, ridge: Array) -> Array | float:
        """Return the prior variance of what the terms cannot draw, such as a trend's future.

        It is in the unit in which a coefficient's prior variance is one over its `ridge`.
        """
        return 0.0

    # Learned parameters

    @property
    def params(self) -> Array:
        return np.empty(0)

    def with_params(self, params: Array) -> Self:
        return self

    def held(self) -> Self:
        """Return the basis with its parameters fixed, as far as it can do that."""
        return self

    def released(self) -> Self:
        """Undo `held`."""
        return self

    def without_frequency_search(self, stats: ColumnStats) -> Self:
        """Return the basis with all the parameters that a search would add, unset."""
        return self

    def param_names(self, columns: list[str]) -> list[str]:
        return []

    def links(self) -> tuple[Array, Array]:
        """Return the term and the parameter of each link: a pair that has a derivative."""
        params, terms = np.indices((len(self.params), self.n_terms)).reshape(2, -1)
        return terms, params

    def limits(self) -> Limits:
        free = np.full(len(self.params), np.inf)
        return Limits(-free, free, free)

    # The raw form

    def constants(self) -> Array:
        """Return the constant that each term holds beside raw terms."""
        return np.zeros(self.n_terms)

    def mixing(self) -> tuple[Matrix, Matrix] | None:
        """Return the matrix whose row i writes term i in raw terms, and its inverse."""
        return None

    def rotate(self, coef: Array, params: Array, to_raw: bool) -> Array:
        """Do the part of `convert` that depends on the parameters."""
        return coef

    def unrotated(self) -> Self:
        """Return a basis of the same raw terms whose `rotate` does nothing."""
        return self

    def convert(self, coef: Array, params: Array, to_raw: bool) -> Array:
        """Convert coefficients, of shape (..., n_outputs, n_terms), to raw terms or from them."""
        if (matrices := self.mixing()) is not None:
            coef = (coef.reshape(-1, self.n_terms) @ matrices[not to_raw]).reshape(coef.shape)
        return self.rotate(coef, params, to_raw)

    def raw_terms(self, X: Matrix) -> Array:
        terms = dense(self.expand(X, self.params).terms) - self.constants()
        return terms @ self.convert(np.eye(self.n_terms), self.params, to_raw=False).T

    # Reports

    def write(self, coef: Array, columns: list[str], digits: int) -> list[Line]:
        """Return the lines of a formula that add up to ``terms · coef``."""
        named = zip(coef, self.names(columns), strict=True)
        return [Line(value, name, term=j) for j, (value, name) in enumerate(named)]

    def shapes(self, raw_coef: Array) -> list[Shape]:
        return []

    def turns(self) -> list[tuple[int, float]]:
        """Return each wave's column, and how often it comes round over the training range."""
        return []
