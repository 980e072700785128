"""Terms that are made once for the rows of a search, and shared by all the models that it tries."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from scipy import sparse

from skgd._data import MemoryRows, by_cells, dense, is_dense, spread
from skgd._types import Array, Matrix
from skgd.features.basis import Basis, Expansion, Group
from skgd.features.sums import Sum


@dataclass(frozen=True, eq=False)
class Tabulated(Basis):
    """Some parts with their terms, for rows that are `numbered`."""

    members: Sum
    matrix: Matrix
    takes_missing = is_centred = True

    @property
    def n_terms(self) -> int:
        return self.matrix.shape[1]

    @property
    def groups(self) -> tuple[Group, ...]:
        return self.members.groups

    def expand(self, X: Matrix, params: Array) -> Expansion:
        return Expansion(self.matrix[row_numbers(X)])

    def width(self, sparse: bool) -> int:
        return self.n_terms // 4 if is_dense(self.matrix) else 4

    def scales(self, deviations: Array) -> Array:
        return self.members.scales(deviations)

    def only(self, parts: Sequence[Basis]) -> Tabulated:
        if tuple(parts) == self.members.parts:
            return self
        spans = {part: terms for part, terms, _ in self.members.layout}
        return Tabulated(Sum(tuple(parts)), np.hstack([self.matrix[:, spans[p]] for p in parts]))


def numbered(rows: MemoryRows) -> MemoryRows:
    """Return the rows with their number as a last column."""
    block = rows.whole()
    numbers = np.arange(rows.n_rows, dtype=np.float64)[:, None]
    if is_dense(block.X):
        return MemoryRows(np.asfortranarray(np.hstack([block.X, numbers])), block.y, block.w)
    return MemoryRows(sparse.hstack([block.X, numbers], format="csr"), block.y, block.w)


def row_numbers(X: Matrix) -> slice | Array:
    """Return those of some `numbered` rows, which are in order."""
    numbers = X[:, -1] if is_dense(X) else dense(X[:, [X.shape[1] - 1]])[:, 0]
    first, last = int(numbers[0]), int(numbers[-1])
    return slice(first, last + 1) if last - first + 1 == len(numbers) else numbers.astype(np.intp)


def members(part: Basis) -> tuple[Basis, ...]:
    return part.members.parts if isinstance(part, Tabulated) else (part,)


def tabulate(X: Matrix, parts: Sequence[Basis]) -> list[Basis]:
    """Return the same terms in the same order, in as few matrices as can hold them."""
    terms = {part: part.expand(X, part.params).terms for part in parts if _is_tabulated(part)}
    tables: list[Basis] = []
    for joined, run in groupby(parts, lambda part: part in terms and not by_cells(terms[part])):
        if joined:
            tables.append(_joined(Sum(tuple(run)), terms, X.shape[0]))
        else:
            tables += [Tabulated(Sum((p,)), terms[p]) if p in terms else p for p in run]
    return tables


def _joined(basis: Sum, terms: dict[Basis, Matrix], n_rows: int) -> Tabulated:
    matrix = np.empty((n_rows, basis.n_terms))

    def fill(slot: tuple[Basis, slice, slice]) -> None:
        matrix[:, slot[1]] = dense(terms[slot[0]])

    spread(fill, basis.layout, 2)
    return Tabulated(basis, matrix)


def _is_tabulated(part: Basis) -> bool:
    """A standardised group may be sparse or far from zero, which a design deals with."""
    plain = part.is_wide or not part.groups or any(group.standardised for group in part.groups)
    return part.kind == "cycle" or not plain
