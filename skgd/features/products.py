"""The products of the terms of two bases."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from skgd._caching import cached_property
from skgd._data import dense, formed, is_dense
from skgd._types import Array, Matrix
from skgd.features.basis import Basis, Expansion, Group
from skgd.features.sums import Sum
from skgd.features.text import Line

MAX_PRODUCTS = 1_000_000


@dataclass(frozen=True, eq=False)
class ProductBasis(Basis, tag="product"):
    """Each term of `left` times each of `right`, with their parameters held as they are."""

    left: Sum
    right: Sum
    #: The names of all columns, for those of the groups.
    labels: tuple[str, ...]
    #: Whether the search is done with the two sides.
    settled: bool = False

    def __post_init__(self) -> None:
        if self.n_terms > MAX_PRODUCTS:
            raise ValueError(
                f"The product of maps with {self.left.n_terms:,} and {self.right.n_terms:,} terms "
                f"has {self.n_terms:,}, and the limit is {MAX_PRODUCTS:,}. Choose fewer columns."
            )

    @property
    def n_terms(self) -> int:
        return self.left.n_terms * self.right.n_terms

    @property
    def pending(self) -> str | None:  # type: ignore[override]
        return None if self.settled else "sides"

    @property
    def columns(self) -> Array:  # type: ignore[override]
        return np.union1d(self.left.columns, self.right.columns)

    def may_miss(self, n_columns: int) -> tuple[Array, Array]:
        return Sum.of([self.left, self.right]).may_miss(n_columns)

    def with_sides(self, left: Sum, right: Sum) -> ProductBasis:
        return replace(self, left=left.unrotated(), right=right.unrotated(), settled=True)

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        groups = []
        for a in (group for group in self.left.groups if len(group.terms)):
            for b in (group for group in self.right.groups if len(group.terms)):
                terms = (a.terms[:, None] * self.right.n_terms + b.terms).ravel()
                name = f"{self._label(self.left, a)} × {self._label(self.right, b)}"
                scaled = a.standardised or b.standardised
                groups.append(Group(name, terms, "product", own=True, standardised=scaled))
        return tuple(groups)

    def _label(self, side: Sum, group: Group) -> str:
        if not group.standardised or (reads := side.reads()) is None:
            return group.name
        columns = np.unique(reads[1][np.isin(reads[0], group.terms)])
        return f"{group.name} of {', '.join(self.labels[j] for j in columns)}"

    def expand(self, X: Matrix, params: Array) -> Expansion:
        """The constants go, so that the products are sums of products of raw terms."""
        a, b = (formed(side.expand(X, side.params).terms) for side in (self.left, self.right))
        a, b = (
            dense(m) - c if c.any() else m
            for m, c in ((a, self.left.constants()), (b, self.right.constants()))
        )
        if is_dense(a) and is_dense(b):
            return Expansion((a[:, :, None] * b[:, None, :]).reshape(len(a), -1))
        left, right = np.divmod(np.arange(self.n_terms), self.right.n_terms)
        return Expansion(sparse.csr_array(a)[:, left] * sparse.csr_array(b)[:, right])

    def width(self, sparse: bool) -> int:
        narrow = [
            sum(1 if p.is_wide else p.n_terms for p in side.parts)
            for side in (self.left, self.right)
        ]
        return narrow[0] * narrow[1] + self.left.width(sparse) + self.right.width(sparse)

    def mixing(self) -> tuple[Matrix, Matrix]:
        pairs = zip(self.left.mixing(), self.right.mixing(), strict=True)
        return tuple(sparse.kron(a, b, format="csr") for a, b in pairs)

    def reads(self) -> tuple[Array, Array] | None:
        left, right = self.left.reads(), self.right.reads()
        if left is None or right is None:
            return None
        n_left, n_right = self.left.n_terms, self.right.n_terms
        terms = (
            left[0][:, None] * n_right + np.arange(n_right),
            right[0][:, None] + n_right * np.arange(n_left),
        )
        columns = np.append(left[1].repeat(n_right), right[1].repeat(n_left))
        return tuple(np.unique([np.append(*terms), columns], axis=1))

    def names(self, columns: list[str]) -> list[str]:
        return [f"{a}*{b}" for a in self.left.names(columns) for b in self.right.names(columns)]

    def write(self, coef: Array, columns: list[str], digits: int) -> list[Line]:
        return super().write(self.convert(coef, self.params, to_raw=True), columns, digits)

    def turns(self) -> list[tuple[int, float]]:
        return self.left.turns() + self.right.turns()
