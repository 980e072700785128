"""An additive model on a sample, to which groups of terms can be added cheaply."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skgd._caching import cached_property
from skgd._data import (
    Block,
    MemoryRows,
    by_cells,
    cross_products,
    dense,
    dot,
    for_products,
    slice_rows,
    weighted_gram,
)
from skgd._model import Design
from skgd._objective import Jacobian, Objective, Task, core_parts
from skgd._search.draft import Draft
from skgd._search.strengths import DataCurvature, Posterior
from skgd._search.tabulated import Tabulated, members, numbered, row_numbers, tabulate
from skgd._types import Array, Matrix
from skgd.features.additive import SlopeBasis
from skgd.features.basis import Basis
from skgd.features.sums import Sum
from skgd.solvers.block_diagonal import BlockDiagonal

# A group with fewer degrees of freedom than this is shrunk to nothing.
NOTHING = 0.05
# Newton steps for the first strengths.
FIRST_STEPS = 3


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    task: Task
    #: Its basis has the parts in `Tabulated` form.
    posterior: Posterior
    #: The `curvatures`, if they are those of the model that this one grew from.
    inherited: Array | None = None

    @classmethod
    def of(cls, task: Task, parts: Sequence[Basis]) -> AdditiveModel:
        # At first each group may explain about as much as any other.
        count = task.row_count
        strengths = {
            g.name: len(parts) * max(len(g.terms) * g.standardised, 1) / count
            for p in parts
            for g in p.groups
        }
        rows = task.rows.sample(task.rows.n_rows)
        rows = numbered(rows)
        task = task.on(rows, task.count, checked=True)
        task = replace(task, penalty=replace(task.penalty, strengths=strengths), matrix_free=True)
        objective = task.objective(Sum(tuple(tabulate(rows.X, parts))))
        start = objective.evaluate(objective.null_theta())
        return cls(task, Posterior.after_a_step(objective, start).refined(FIRST_STEPS))

    @cached_property
    def draft(self) -> Draft:
        return Draft(self.task, self.posterior.objective, self.posterior.point)

    @cached_property
    def parts(self) -> list[Basis]:
        """In the order of the weights."""
        return [part for table in self.tables for part in members(table)]

    @property
    def tables(self) -> tuple[Basis, ...]:
        return self.posterior.objective.design.basis.parts

    @property
    def n_terms(self) -> int:
        return self.posterior.objective.design.basis.n_terms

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
        self,
        added: Sequence[Basis] = (),
        dropped: Collection[Basis] = (),
        strengths: dict[str, float] | None = None,
        n_steps: int = 0,
    ) -> AdditiveModel:
        """Return the model with other parts, refitted, with `n_steps` for its strengths.

        The parts that stay keep their coefficients, their moments and their curvature.
        """
        old, new = self.posterior.objective, Sum(tuple(tabulate(self.rows.X, added)))
        stay = [(table, [p for p in members(table) if p not in dropped]) for table in self.tables]
        kept = [
            table.only(own) if isinstance(table, Tabulated) else table for table, own in stay if own
        ]
        stays = np.repeat([p not in dropped for p in self.parts], [p.n_terms for p in self.parts])
        sources, n_measured = np.flatnonzero(stays), len(old.moments.mean)
        own = self.task.measure(new, cross=False)
        moments = old.moments.take(np.append(sources, n_measured + np.arange(len(own.mean))), own)
        penalty = replace(old.penalty, strengths=old.penalty.strengths | (strengths or {}))
        objective = replace(self.task, penalty=penalty).objective(
            Sum((*kept, *new.parts)), measured=moments
        )
        order = np.r_[0, 1 + sources, 1 + self.n_terms + np.arange(new.n_terms)]
        weights = np.pad(self.draft.weights, [(0, 0), (0, new.n_terms)])
        # The intercept takes over the mean of what is dropped.
        means = old.moments.mean[: self.n_terms] - old.design.shift
        weights[:, 0] += self.draft.weights[:, 1:] @ (means * ~stays)
        start = self.draft.start_for(objective, weights, order)
        data = self._carried_over(objective, sources, len(kept))
        posterior = Posterior.after_a_step(objective, start, data).refined(n_steps)
        return AdditiveModel(
            self.task, posterior, self.curvatures if posterior.data is data else None
        )

    def with_chosen(
        self, chosen: dict[Basis, float], n_steps: int, dropped: Collection[Basis] = ()
    ) -> AdditiveModel:
        """Add parts of one group each, with the strengths to start from."""
        strengths = {part.groups[0].name: strength for part, strength in chosen.items()}
        return self.changed(list(chosen), dropped, strengths, n_steps)

    def without(self, parts: Collection[Basis]) -> AdditiveModel:
        return self.changed(dropped=parts) if parts else self

    def _carried_over(
        self, objective: Objective, sources: Array, n_kept: int
    ) -> DataCurvature | None:
        """Return the old curvature of the terms `sources`, bordered by that of the new tables."""
        old, design = self.posterior.data, objective.design
        if len(old.blocks.core) < self.n_terms or len(core_parts(design)) < len(design.basis.parts):
            return None
        n_old, n_terms = len(sources), design.basis.n_terms
        totals = old.blocks.centred[old.blocks.intercepts]
        means, matrices = np.zeros(design.shape), np.empty((len(totals), n_terms, n_terms))
        means[:, 1 : 1 + n_old] = old.blocks.means[:, 1 + sources]
        matrices[:, :n_old, :n_old] = (
            old.blocks.matrices
            if n_old == self.n_terms
            else old.blocks.matrices.take(sources, 1).take(sources, 2)
        )
        if n_terms > n_old:
            h = self.curvatures[: 1 if objective.quadratic else None] / objective.count
            borders = objective.rows.sum(
                partial(_borders, design, n_kept, h), objective.width + 2 * (n_terms - n_old)
            )
            if objective.options.fit_intercept:
                means[:, 1 + n_old :] = borders[:, 0] / totals[:, None]
            centred = (
                borders[:, 1:]
                - (totals[:, None] * means[:, 1:])[..., None] * means[:, None, 1 + n_old :]
            )
            matrices[:, :, n_old:], matrices[:, n_old:] = centred, centred.mT
        diagonal = np.column_stack([totals, matrices.diagonal(axis1=1, axis2=2).clip(0)]).ravel()
        common = np.zeros(1 + n_terms) if objective.loss.coupled else None
        blocks = BlockDiagonal(
            np.where(objective.frozen, 0, diagonal), means, 1 + np.arange(n_terms), matrices, common
        )
        return old._replace(blocks=blocks)

    @cached_property
    def core_scales(self) -> Array:
        scales = self.posterior.objective.scales[self.posterior.curvature.core - 1]
        return np.where(scales > 0, scales, 1)

    def core_terms(self, rows: slice) -> list[Matrix]:
        """Return, over `core_scales` and in float32, the parts whose curvature is a matrix."""
        design = self.posterior.objective.design
        parts = design.expand(slice_rows(self.rows.X, rows), np.empty(0)).parts
        terms, end = [], 0
        for part in (parts[j] for j in core_parts(design)):
            scales = self.core_scales[end : (end := end + part.shape[1])]
            if by_cells(part):
                terms.append(replace(part, table=part.table / scales))
            else:
                terms.append(np.divide(dense(part), scales, out=np.empty(part.shape, np.float32)))
        return terms

    @property
    def vanished(self) -> list[Basis]:
        """The parts that are shrunk to nothing. The first, with the slopes, always stays."""
        dof = dict(zip(self.posterior.groups.names, self.posterior.dof, strict=True))
        return [
            p
            for p in self.parts[1:]
            if all(g.own and dof.get(g.name, 0) <= NOTHING for g in p.groups)
        ]

    @cached_property
    def gradients(self) -> Array:
        """The gradient of each row's loss, weighted by its count, per output."""
        return self._per_row(Jacobian.gradients, self.posterior.point.theta)

    @cached_property
    def curvatures(self) -> Array:
        """Likewise the curvature, where the posterior's was taken."""
        if self.inherited is not None:
            return self.inherited
        return self._per_row(Jacobian.own_curvature, self.posterior.data.theta)

    def _per_row(self, derivative: Callable[[Jacobian], Array], theta: Array) -> Array:
        objective = self.posterior.objective
        at = partial(Jacobian, objective.design, objective.loss, theta)
        assert isinstance(objective.rows, MemoryRows)
        joined = objective.rows.map(lambda block: derivative(at(block)).T, objective.width).T
        return np.ascontiguousarray(joined) * (objective.count / objective.weight)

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


def _borders(design: Design, n_kept: int, h: Array, block: Block) -> Array:
    """Return per row of `h` the weighted products of 1 and all terms with the new terms."""
    parts = list(map(for_products, design.expand(block.X, np.empty(0)).parts))
    numbers, borders = row_numbers(block.X), []
    for w in h[:, numbers]:
        own = weighted_gram(parts[n_kept:], np.sqrt(w), np.float64)[:, 1:]
        cross = [[cross_products(a, b, w) for b in parts[n_kept:]] for a in parts[:n_kept]]
        borders.append(np.vstack([own[:1], *map(np.hstack, cross), own[1:]]))
    return np.array(borders)
