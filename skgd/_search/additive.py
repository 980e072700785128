"""An additive model on a sample, to which groups of terms can be added cheaply."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from skgd._caching import cached_property
from skgd._data import MemoryRows, dense, is_dense, spread, take_columns
from skgd._objective import Task
from skgd._search.draft import Draft
from skgd._search.strengths import Posterior, learn_strengths
from skgd._types import Array, Matrix
from skgd.features.basis import Basis, Expansion, Group
from skgd.features.sums import Sum

# A group with fewer degrees of freedom than this is shrunk to nothing.
NOTHING = 0.05


@dataclass(frozen=True, eq=False)
class Tabulated(Basis):
    """Many parts whose terms were made once, for rows that carry their number as a last column."""

    members: Sum
    matrix: Array
    takes_missing = True

    @property
    def n_terms(self) -> int:
        return self.matrix.shape[1]

    @property
    def groups(self) -> tuple[Group, ...]:
        return self.members.groups

    def expand(self, X: Matrix, params: Array) -> Expansion:
        rows = take_columns(X, np.array([X.shape[1] - 1]))[0].astype(np.intp)
        whole = rows[-1] - rows[0] + 1 == len(rows)
        return Expansion(self.matrix[rows[0] : rows[-1] + 1] if whole else self.matrix[rows])

    def width(self, sparse: bool) -> int:
        return 0

    def scales(self, deviations: Array) -> Array:
        return self.members.scales(deviations)


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    task: Task
    #: Parts that have parameters or are wide come first, as they are, and then the others.
    loose: tuple[Basis, ...]
    tabulated: Tabulated
    posterior: Posterior

    @classmethod
    def of(
        cls, task: Task, parts: Sequence[Basis], strengths: dict[str, float], n_steps: int
    ) -> AdditiveModel:
        block = task.rows.sample(task.rows.n_rows).whole()
        numbers = np.arange(len(block.y), dtype=np.float64)[:, None]
        X = (
            np.asfortranarray(np.hstack([block.X, numbers]))
            if is_dense(block.X)
            else sparse.hstack([block.X, numbers], format="csr")
        )
        task = task.on(MemoryRows(X, block.y, block.w), task.count, checked=True)
        task = replace(task, penalty=replace(task.penalty, strengths=strengths), matrix_free=True)
        loose = tuple(part for part in parts if not _is_tabulated(part))
        tabulated = _tabulate(X, None, [part for part in parts if _is_tabulated(part)])
        objective = task.objective(Sum((*loose, tabulated)))
        start = objective.evaluate(objective.null_theta())
        return cls(task, loose, tabulated, learn_strengths(objective, start, n_steps))

    @cached_property
    def draft(self) -> Draft:
        return Draft(self.task, self.posterior.objective, self.posterior.point)

    @cached_property
    def parts(self) -> list[Basis]:
        """In the order of the weights, at the fitted parameters."""
        return [*self.draft.basis.parts[:-1], *self.tabulated.members.parts]

    @property
    def rows(self) -> MemoryRows:
        assert isinstance(self.task.rows, MemoryRows)
        return self.task.rows

    @cached_property
    def coefficients(self) -> dict[Basis, Array]:
        return {
            part: self.draft.weights[:, 1:][:, terms]
            for part, terms, _ in Sum(tuple(self.parts)).layout
        }

    def changed(
        self, parts: Sequence[Basis], strengths: dict[str, float], n_steps: int, update: bool = True
    ) -> AdditiveModel:
        """Return the model of other parts. Those that are in already keep their coefficients."""
        loose = tuple(part for part in parts if not _is_tabulated(part))
        tabulated = _tabulate(
            self.rows.X, self.tabulated, [part for part in parts if _is_tabulated(part)]
        )
        penalty = replace(self.task.penalty, strengths=self.posterior.strengths | strengths)
        objective = replace(self.task, penalty=penalty).objective(Sum((*loose, tabulated)))
        weights, places = self.draft.weights, {p: t for p, t, _ in Sum(tuple(self.parts)).layout}
        order, end = [np.zeros(1, np.intp)], weights.shape[1]
        for part in (*loose, *tabulated.members.parts):
            start = 1 + places[part].start if part in places else end
            order.append(start + np.arange(part.n_terms))
            end += part.n_terms * (part not in places)
        padded = np.pad(weights, [(0, 0), (0, end - weights.shape[1])])
        start = self.draft.start_for(objective, padded, np.concatenate(order))
        return AdditiveModel(
            self.task, loose, tabulated, learn_strengths(objective, start, n_steps, update)
        )

    def vanished(self) -> list[Basis]:
        """Return the parts that are shrunk to nothing."""
        dof = self.posterior.dof
        return [
            part
            for part in self.parts
            if part.groups and all(g.own and dof.get(g.name, 0) < NOTHING for g in part.groups)
        ]


def _is_tabulated(part: Basis) -> bool:
    """A standardised group may be sparse or far from zero, which a design deals with."""
    return not (part.is_wide or len(part.params) or any(g.standardised for g in part.groups))


def _tabulate(X: Matrix, old: Tabulated | None, parts: list[Basis]) -> Tabulated:
    members = Sum(tuple(parts))
    known = {part: terms for part, terms, _ in old.members.layout} if old else {}
    matrix = np.empty((X.shape[0], members.n_terms))

    def fill(slot: tuple[Basis, slice, slice]) -> None:
        part, terms, _ = slot
        kept = old is not None and part in known
        matrix[:, terms] = (
            old.matrix[:, known[part]] if old and kept else dense(part.expand(X, part.params).terms)
        )

    spread(fill, members.layout, 2)
    return Tabulated(members, matrix)
