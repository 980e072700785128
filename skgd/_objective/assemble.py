"""Measure a feature map's terms on the rows, and choose the objective that suits them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skgd._data.moments import Moments, row_count
from skgd._data.rows import Block, Rows
from skgd._data.survey import LARGEST, SMALLEST, Survey
from skgd._losses import Logistic, Loss, Softmax, SquaredError
from skgd._objective.curved import DenseObjective, WideObjective
from skgd._objective.design import Design
from skgd._objective.jacobian import Triangle
from skgd._objective.least_squares import LeastSquares, summarise
from skgd._objective.objective import Objective, Past, Settings
from skgd._types import Array
from skgd.features import FeatureMap, Linear

MAX_PARAMETERS = 20_000_000
# The most parameters whose curvature is held as a matrix. Sparse products are cheap, so less.
MATRIX_LIMIT, SPARSE_MATRIX_LIMIT = 2500, 1000


@dataclass(frozen=True)
class Memory:
    """What a stream keeps of the rows that it has seen."""

    moments: Moments
    count: float
    root: Array | None = None
    past: Past | None = None


@dataclass(frozen=True)
class Task:
    """The rows and what is asked of them. `totals` is each class's weight; None in regression."""

    rows: Rows
    survey: Survey
    settings: Settings
    n_outputs: int
    totals: Array | None = None
    #: The sum of the sample weights and of their squares, if class weights have changed them.
    sample_weights: tuple[float, float] | None = None
    #: Whether the steps need the rows themselves, as batches do.
    needs_rows: bool = False

    def for_stream(self) -> Task:
        """A few rows are always separable, and a fit that runs away keeps nothing of them."""
        weak = self.totals is not None and self.settings.l2 == 0
        settings = replace(self.settings, l2="auto") if weak else self.settings
        return replace(
            self, settings=replace(settings, anchored=self.totals is not None), needs_rows=False
        )

    def objective(
        self, feature_map: FeatureMap, kept: Design | None = None, memory: Memory | None = None
    ) -> Objective:
        """Return the objective; a stream passes its design, to be `kept`, and its `memory`."""
        rows, n_terms = self.rows, feature_map.n_terms_
        size = self.n_outputs * (1 + n_terms) + len(feature_map.params_)
        if size > MAX_PARAMETERS:
            raise ValueError(
                f"{n_terms:,} terms for {self.n_outputs:,} output(s) make {size:,} parameters, and "
                f"the limit is {MAX_PARAMETERS:,}. Use fewer columns or a smaller feature map."
            )
        limit = SPARSE_MATRIX_LIMIT if rows.sparse else MATRIX_LIMIT
        quadratic = self.totals is None and len(feature_map.params_) == 0
        summed = quadratic and n_terms + self.n_outputs <= limit and not self.needs_rows
        wide = size > limit
        if memory and (memory.past or memory.root is not None):  # go on as the stream began
            summed = memory.root is not None
            wide = memory.past is not None and memory.past.curvature.ndim == 1
        moments = self._measure(feature_map, cross=summed)
        design = kept or self._design(feature_map, moments)
        root = summarise(rows, design, moments) if summed else None
        moments = moments.diagonal()
        count = row_count(*(self.sample_weights or (moments.weight, moments.square_weight)))
        weight = moments.weight
        if memory:
            moments, count = memory.moments + moments, memory.count + count
            if memory.past or memory.root is not None:
                weight = moments.weight
            if memory.root is not None:
                root = Triangle(np.vstack([memory.root, root])).matrix
        baseline = self._baseline(moments)
        common = design, self.loss(design), rows, self.settings, moments, weight, count, baseline
        if root is not None:
            return LeastSquares(*common, root=root)
        return (WideObjective if wide else DenseObjective)(*common, memory and memory.past)

    def loss(self, design: Design) -> Loss:
        if self.totals is None:
            return SquaredError(design.origin)
        return Logistic() if self.n_outputs == 1 else Softmax(self.n_outputs)

    def plain_start(self, objective: Objective) -> Array:
        """Return the best model that ignores X."""
        design = objective.design
        theta = design.spread(0, 0, design.feature_map.params_)
        intercepts = design.split(theta)[0][:, 0]
        if self.settings.fit_intercept and self.totals is None:
            intercepts[:] = objective.moments.mean[-self.n_outputs :] - design.origin
        elif self.settings.fit_intercept and self.totals is not None and self.totals.all():
            logs = np.log(self.totals)
            intercepts[:] = logs[1] - logs[0] if self.n_outputs == 1 else logs - logs.mean()
        return theta

    def _measure(self, feature_map: FeatureMap, cross: bool) -> Moments:
        plain = type(feature_map) is Linear and feature_map.columns is None
        if not plain:
            self.survey.check_columns()
        measure = partial(_term_moments, feature_map, self.totals is None, cross)
        moments = self.rows.sum(measure, feature_map._width(self.rows.sparse))
        if plain:
            self.survey.check(moments)
        size = np.maximum(np.abs(moments.mean), np.sqrt(moments.variance))
        usable = size < LARGEST**2
        usable[feature_map.n_terms_ :] &= ~((size > 0) & (size < SMALLEST**2))[
            feature_map.n_terms_ :
        ]
        if not usable.all():
            names = [*feature_map._names(self.survey.names), *["y"] * self.n_outputs]
            raise ValueError(
                f"{names[np.argmin(usable)]} is NaN, infinite, or outside the sizes {SMALLEST**2:g} "
                f"to {LARGEST**2:g} on some rows. Check its unit, and the feature map {feature_map!r}."
            )
        return moments

    def _design(self, feature_map: FeatureMap, moments: Moments) -> Design:
        shift = moments.far_mean * self.settings.fit_intercept
        n_terms = feature_map.n_terms_
        origin = shift[n_terms:] if self.totals is None else np.zeros(self.n_outputs)
        return Design(feature_map, shift[:n_terms], origin)

    def _baseline(self, moments: Moments) -> float:
        if self.totals is not None:
            return float(np.log(len(self.totals)))
        mean, variance = moments.mean[-self.n_outputs :], moments.variance[-self.n_outputs :]
        squares = variance + mean**2 * (1e-30 if self.settings.fit_intercept else 1)
        return float(squares.sum()) or 1.0


def on_sample(objective: Objective, size: int) -> Objective:
    """Return the objective on about `size` of its rows."""
    sample = objective.rows.sample(size)
    weight = sample.n_rows if sample.w is None else sample.w.sum()
    return replace(objective, rows=sample, weight=weight)


def _term_moments(feature_map: FeatureMap, targets: bool, cross: bool, block: Block) -> Moments:
    terms = feature_map._expand(block.X, feature_map.params_).terms
    return Moments.of([terms, block.y] if targets else [terms], block.w, cross)
