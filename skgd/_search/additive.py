"""An additive model on a sample, to which groups of terms can be added cheaply."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from skgd._caching import cached_property
from skgd._data import (
    Block,
    MemoryRows,
    dense,
    dot,
    formed,
    is_dense,
    slice_rows,
    spread,
    take_columns,
)
from skgd._model import Design
from skgd._objective import Jacobian, Objective, Task, core_parts
from skgd._search.draft import Draft
from skgd._search.strengths import Posterior, learn_strengths
from skgd._types import Array, Matrix
from skgd.features.additive import SlopeBasis
from skgd.features.basis import Basis, Expansion, Group
from skgd.features.sums import Sum
from skgd.solvers.block_diagonal import BlockDiagonal

# A group with fewer degrees of freedom than this is shrunk to nothing.
NOTHING = 0.05
# Newton steps for the first strengths.
FIRST_STEPS = 5


@dataclass(frozen=True, eq=False)
class Tabulated(Basis):
    """Many parts whose terms were made once, for rows that carry their number as a last column."""

    members: Sum
    matrix: Array
    takes_missing = is_centred = True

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
    #: Parts that are wide or standardised come first, as they are, and then the others.
    loose: tuple[Basis, ...]
    tabulated: Tabulated
    posterior: Posterior

    @classmethod
    def of(cls, task: Task, parts: Sequence[Basis]) -> AdditiveModel:
        # At first each group may explain about as much as any other.
        count = task.row_count
        strengths = {
            g.name: len(parts) * max(len(g.terms) * g.standardised, 1) / count
            for p in parts
            for g in p.groups
        }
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
        return cls(task, loose, tabulated, learn_strengths(objective, start, FIRST_STEPS))

    @cached_property
    def draft(self) -> Draft:
        return Draft(self.task, self.posterior.objective, self.posterior.point)

    @cached_property
    def parts(self) -> list[Basis]:
        """In the order of the weights."""
        return [*self.loose, *self.tabulated.members.parts]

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
        self, parts: Sequence[Basis], strengths: dict[str, float], n_steps: int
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
        sources = np.concatenate(order)
        start = self.draft.start_for(objective, padded, sources)
        data = self._carried_over(objective, sources[1:] - 1) if objective.quadratic else None
        return AdditiveModel(
            self.task, loose, tabulated, learn_strengths(objective, start, n_steps, data=data)
        )

    def _carried_over(self, objective: Objective, sources: Array) -> BlockDiagonal | None:
        """Return a constant curvature, from the old one and the products with the new terms."""
        old, design = self.posterior.data, objective.design
        n_old = old.means.shape[1] - 1
        if (
            len(old.core) < n_old
            or len(core_parts(design)) < len(design.basis.parts)
            or not objective.options.fit_intercept
        ):
            return None
        new, bend = np.flatnonzero(sources >= n_old), old.centred[0]
        means = objective.moments.mean[: len(sources)] - design.shift
        matrix = old.matrices[0].take(sources, 0, mode="clip").take(sources, 1, mode="clip")
        if len(new):
            products = partial(_products_with, design, new, means[new])
            matrix[new] = objective.rows.sum(products, objective.width + len(new)) * (
                bend / objective.weight
            )
            matrix[:, new] = matrix[new].T
        n_outputs = design.shape[0]
        diagonal = np.where(objective.frozen, 0, design.fill(bend, matrix.diagonal(), 0))
        core, all_means = 1 + np.arange(len(means)), np.tile(np.append(0, means), (n_outputs, 1))
        return BlockDiagonal(diagonal, all_means, core, matrix[None].repeat(n_outputs, axis=0))

    @cached_property
    def core_scales(self) -> Array:
        scales = self.posterior.objective.scales[self.posterior.curvature.core - 1]
        return np.where(scales > 0, scales, 1)

    def core_terms(self, rows: slice) -> Array:
        """Return, over `core_scales` and in float32, the terms whose curvature is a matrix."""
        design = self.posterior.objective.design
        parts = design.expand(slice_rows(self.rows.X, rows), np.empty(0)).parts
        terms, end = np.empty((rows.stop - rows.start, len(self.core_scales)), np.float32), 0
        for j in core_parts(design):
            span = slice(end, end := end + parts[j].shape[1])
            np.divide(
                dense(parts[j]), self.core_scales[span], out=terms[:, span], casting="same_kind"
            )
        return terms

    @property
    def lasting(self) -> list[Basis]:
        """The parts that are not shrunk to nothing. The first, with the slopes, always stays."""
        dof, (first, *others) = self.posterior.dof, self.parts
        return [
            first,
            *(
                p
                for p in others
                if any(not g.own or dof.get(g.name, 0) > NOTHING for g in p.groups)
            ),
        ]

    @cached_property
    def derivatives(self) -> tuple[Array, Array]:
        """The gradient and the curvature of each row's loss, weighted by its count, per output."""
        objective = self.posterior.objective
        design, loss, theta = objective.design, objective.loss, self.posterior.point.theta

        def both(block: Block) -> Array:
            jacobian = Jacobian(design, loss, theta, block)
            return np.concatenate([jacobian.gradients(), jacobian.own_curvature()]).T

        assert isinstance(objective.rows, MemoryRows)
        joined = objective.rows.map(both, objective.width).T * (objective.count / objective.weight)
        gradients, curvatures = np.split(np.ascontiguousarray(joined), 2)
        return gradients, curvatures

    def effect(self, parts: Sequence[Basis]) -> Array:
        """Return what some of the parts add to the scores of the rows."""
        total = np.zeros((len(self.draft.weights), self.rows.n_rows))
        for part in parts:
            total += dot(
                self.coefficients[part],
                part.expand(self.rows.X, part.params).terms,
                transposed=True,
            )
        return total

    def slopes(self, column: int) -> Array:
        """Return each output's slope along a column."""
        found = (
            self.coefficients[p][:, p.columns == column]
            for p in self.parts
            if isinstance(p, SlopeBasis)
        )
        return np.hstack(list(found)).sum(axis=1)

    def start_of(self, part: Basis) -> int:
        """Return where a part's coefficients begin in a row of weights."""
        return 1 + sum(other.n_terms for other in self.parts[: self.parts.index(part)])


def _products_with(design: Design, new: Array, means: Array, block: Block) -> Array:
    """Return the weighted products of all terms with the `new` ones, less their `means`."""
    terms = design.expand(block.X, np.empty(0))
    own = [
        dense(part[:, new[(new >= span.start - 1) & (new < span.stop - 1)] - span.start + 1])
        for part, span in zip(map(formed, terms.parts), terms.spans, strict=True)
    ]
    centred = (np.hstack(own) - means).T
    return terms.correlate(centred if block.w is None else centred * block.w)[:, 1:]


def _is_tabulated(part: Basis) -> bool:
    """A standardised group may be sparse or far from zero, which a design deals with."""
    plain = part.is_wide or not part.groups or any(group.standardised for group in part.groups)
    return part.kind == "cycle" or not plain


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
