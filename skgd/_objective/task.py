"""The rows and what is asked of them, from which the objective of any basis is made."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skgd._data import (
    LARGEST,
    SMALLEST,
    Block,
    Census,
    ColumnStats,
    MemoryRows,
    Moments,
    Rows,
    StackedQR,
    add,
    is_dense,
)
from skgd._model import Design, Outputs
from skgd._objective.dense import DenseObjective
from skgd._objective.least_squares import LeastSquares, compressed_rows
from skgd._objective.objective import Objective, Options
from skgd._objective.summary import QuadraticSummary
from skgd._objective.wide import PRECONDITIONED_TERMS, WideObjective
from skgd._penalty import Penalty
from skgd._types import Array
from skgd.features.sums import Sum
from skgd.losses.base import Loss, TargetStats

MAX_PARAMETERS = 20_000_000
# The most parameters whose curvature is held as a matrix. Sparse products are cheap, so less.
MATRIX_LIMIT, SPARSE_MATRIX_LIMIT = 2500, 1000
# With more parameters than this, a matrix for each output is quicker than one for all.
COUPLED_LIMIT = 400
# A loss that has no formula for its null model finds it on so many rows.
NULL_MODEL_ROWS = 5000


@dataclass(frozen=True)
class Earlier:
    """The rows of earlier batches. If they have no `summary`, they count for the scales alone."""

    moments: Moments
    census: Census
    #: A quadratic, or the compressed rows of least squares.
    summary: QuadraticSummary | Array | None


@dataclass(frozen=True)
class Task:
    stats: ColumnStats
    loss: Loss
    outputs: Outputs
    penalty: Penalty
    options: Options
    class_totals: Array
    #: `row_count`, if it is not the number of the rows.
    count: float | None = None
    #: Whether the steps need the rows themselves, as batches do.
    needs_rows: bool = False
    #: Whether the rows are a batch of a stream, whose curvature must be formed anyway.
    stream: bool = False
    #: Whether the caller does without the curvature as one matrix.
    matrix_free: bool = False
    checked: bool = False
    without_class_weights: Task | None = None

    @property
    def rows(self) -> Rows:
        return self.stats.rows

    @property
    def row_count(self) -> float:
        """The number of observations that the rows stand for, earlier batches included."""
        return self.count or self.rows.n_rows

    def counted(self, seek_copies: bool, earlier: Census | None = None) -> Task:
        """Return the task with the census of its rows, added to that of the `earlier` batches."""
        plain = self.without_class_weights
        rows = (plain or self).rows  # class weights add no observations
        if not (seek_copies or rows.weighted or earlier):  # on Dask this saves a pass
            return self
        return self._with_census(add(earlier, Census.of(rows, seek_copies)))

    def _with_census(self, census: Census) -> Task:
        plain = self.without_class_weights
        return replace(
            self,
            count=census.count,
            options=replace(self.options, census=census),
            without_class_weights=plain._with_census(census) if plain else None,
        )

    def on(self, rows: Rows, count: float | None = None, checked: bool = False) -> Task:
        """Return the task on other rows, whose columns may be `checked` already."""
        stats = ColumnStats(rows, self.stats.schema, self.stats.centred, self.stats.complete)
        return replace(self, stats=stats, count=count, without_class_weights=None, checked=checked)

    def on_representative_rows(self) -> Task:
        rows = self.stats.representative
        if rows is self.rows:
            return self
        count = rows.weight * self.row_count / self.stats.moments.weight
        totals = (
            np.bincount(rows.y, rows.w, len(self.class_totals))
            if len(self.class_totals)
            else self.class_totals
        )
        return replace(self.on(rows, count, checked=True), class_totals=totals)

    def objective(
        self,
        basis: Sum,
        design: Design | None = None,
        earlier: Earlier | None = None,
        measured: Moments | None = None,
    ) -> Objective:
        """Return the objective of a basis, under a new design unless one is given."""
        summary = earlier.summary if earlier else None
        kind = self._kind(basis, summary)
        cross = kind is LeastSquares
        own = measured if measured and not cross else self.measure(basis, cross)
        design = design or self._design(basis, own)
        moments = earlier.moments + own.diagonal() if earlier else own.diagonal()
        count = self.row_count
        weight = own.weight if summary is None else moments.weight
        targets = moments.mean[basis.n_terms :], moments.deviations[basis.n_terms :] ** 2
        stats = TargetStats(*targets, self.class_totals, self._sampled_targets)
        null = self.loss.null_model(stats, self.options.fit_intercept)
        rows = from_origin(self.rows, design)
        common = design, self.loss, rows, self.penalty, self.options, moments, weight, count, null
        if kind is not LeastSquares:
            return kind(*common, summary if isinstance(summary, QuadraticSummary) else None)
        root = compressed_rows(rows, design, own)
        if isinstance(summary, np.ndarray):
            root = StackedQR(np.vstack([summary, root])).matrix
        return LeastSquares(*common, root=root)

    def _kind(self, basis: Sum, summary: QuadraticSummary | Array | None) -> type[Objective]:
        if isinstance(summary, QuadraticSummary):
            matrix = summary.curvature
            return DenseObjective if is_dense(matrix) and matrix.ndim == 2 else WideObjective
        n_terms, n_outputs = basis.n_terms, self.outputs.n_scores
        size = n_outputs * (1 + n_terms) + len(basis.params)
        if size > MAX_PARAMETERS:
            raise ValueError(
                f"{n_terms:,} terms for {n_outputs:,} output(s) make {size:,} parameters, and "
                f"the limit is {MAX_PARAMETERS:,}. Use fewer columns or a smaller feature map."
            )
        is_sparse = self.rows.sparse or any(part.is_wide for part in basis.parts)
        limit = SPARSE_MATRIX_LIMIT if is_sparse and not self.stream else MATRIX_LIMIT
        quadratic = self.loss.quadratic and len(basis.params) == 0 and not self.needs_rows
        # Penalised terms need no QR factor, and conjugate gradients converge fast on them.
        own = any(group.own for group in basis.groups)
        penalised = own or (self.penalty.l2 != 0 and not quadratic)
        many_outputs = n_outputs > 1 and size > COUPLED_LIMIT and n_terms <= PRECONDITIONED_TERMS
        if self.matrix_free or (summary is None and penalised and many_outputs and not self.stream):
            return WideObjective
        if summary is not None or (quadratic and not own and n_terms + n_outputs <= limit):
            return LeastSquares
        return WideObjective if size > limit else DenseObjective

    def _design(self, basis: Sum, moments: Moments) -> Design:
        shift = moments.far_mean * self.options.fit_intercept
        origin = (
            shift[basis.n_terms :] if self.loss.shift_invariant else np.zeros(self.outputs.n_scores)
        )
        return Design(basis, shift[: basis.n_terms], origin)

    def measure(self, basis: Sum, cross: bool) -> Moments:
        """Return the moments of the terms and numeric targets, or refuse unusable ones."""
        if not (basis.is_identity or self.checked):
            self.stats.check_columns(basis.may_miss(self.stats.schema.n_columns)[0])
        measure = partial(_moments, basis, self.outputs.n_targets > 0, cross)
        moments = self.rows.sum(measure, basis.width(self.rows.sparse))
        size = moments.sizes
        if size.min(initial=1) > SMALLEST and size.max(initial=1) < LARGEST:
            return moments
        if basis.is_identity:
            self.stats.check(size[: basis.n_terms])
        is_target = np.arange(len(size)) >= basis.n_terms
        usable = (size < LARGEST**2) & ~(is_target & (size > 0) & (size < SMALLEST**2))
        if not usable.all():
            names = [*basis.names(self.stats.schema.names), *["y"] * len(size)]
            raise ValueError(
                f"{names[np.argmin(usable)]} is NaN, infinite, or outside the sizes "
                f"{SMALLEST**2:g} to {LARGEST**2:g} on some rows. Check its unit, and the "
                "feature map."
            )
        return moments

    def _sampled_targets(self) -> tuple[Array, Array | None]:
        sample = self.rows.sample(NULL_MODEL_ROWS)
        return sample.y, sample.w


def from_origin(rows: Rows, design: Design) -> Rows:
    """Return the rows with their targets measured from the design's origin."""
    return rows.relabel(partial(_less, design.origin)) if np.count_nonzero(design.origin) else rows


def _less(origin: Array, part: MemoryRows) -> MemoryRows:
    return part.labelled(part.y - origin, part.w)


def _moments(basis: Sum, targets: bool, cross: bool, block: Block) -> Moments:
    columns = [part.expand(block.X, part.params).terms for part in basis.parts]
    return Moments.of(
        [*columns, block.y if targets else np.empty((len(block.y), 0))],
        block.w,
        cross,
        any(part.is_centred for part in basis.parts),
    )
