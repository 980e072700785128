"""Choose the objective that suits a feature map and the rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from skgd._data.matrices import is_dense
from skgd._data.moments import Moments, row_count
from skgd._data.rows import Rows
from skgd._data.survey import Survey
from skgd._losses import Logistic, Loss, Softmax, SquaredError
from skgd._objective.class_moments import ClassMoments
from skgd._objective.dense import DenseObjective
from skgd._objective.design import Design
from skgd._objective.jacobian import Triangle
from skgd._objective.least_squares import LeastSquares, summarise
from skgd._objective.measure import measure, wave_terms
from skgd._objective.objective import Objective, Past, Settings
from skgd._objective.wide import WideObjective
from skgd._types import Array
from skgd.features import FeatureMap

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
    #: Of a classifier's batches, and the rows of an earlier `fit`, which those leave out.
    classes: ClassMoments | None = None
    fitted: Past | None = None

    @property
    def kind(self) -> type[Objective] | None:
        """The objective that can go on from here; None if only the moments were kept."""
        if self.past is None:
            return None if self.root is None else LeastSquares
        matrix = self.past.curvature
        return DenseObjective if is_dense(matrix) and matrix.ndim == 2 else WideObjective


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
    #: Whether four digits of each term are enough.
    rough: bool = False
    #: Whether the rows are a batch, whose curvature must be formed anyway.
    stream: bool = False

    def for_stream(self, textbook: bool) -> Task:
        settings = self.settings
        if self.totals is not None and not textbook:
            # A few rows are always separable, and a fit that runs away keeps nothing of them.
            settings = replace(settings, l2=settings.l2 or "auto", anchored=True)
        return replace(self, settings=settings, needs_rows=textbook, stream=True)

    def objective(
        self, feature_map: FeatureMap, kept: Design | None = None, memory: Memory | None = None
    ) -> Objective:
        """Return the objective; a stream passes its design, to be `kept`, and its `memory`."""
        kind = (memory and memory.kind) or self._kind(feature_map)
        moments = measure(self.survey, feature_map, self.totals is None, kind is LeastSquares)
        design = kept or self._design(feature_map, moments, self.rough and kind is not LeastSquares)
        count = row_count(*(self.sample_weights or (moments.weight, moments.square_weight)))
        weight, seen = moments.weight, moments.diagonal()
        if memory:
            seen, count = memory.moments + seen, memory.count + count
            weight = seen.weight if memory.kind else weight
        loss, baseline = self.loss(design), self._baseline(seen)
        common = design, loss, self.rows, self.settings, seen, weight, count, baseline
        if kind is not LeastSquares:
            return kind(*common, memory.past if memory else None)
        root = summarise(self.rows, design, moments)
        if memory and memory.root is not None:
            root = Triangle(np.vstack([memory.root, root])).matrix
        return LeastSquares(*common, root=root)

    def _kind(self, feature_map: FeatureMap) -> type[Objective]:
        n_terms = feature_map.n_terms_
        size = self.n_outputs * (1 + n_terms) + len(feature_map.params_)
        if size > MAX_PARAMETERS:
            raise ValueError(
                f"{n_terms:,} terms for {self.n_outputs:,} output(s) make {size:,} parameters, and "
                f"the limit is {MAX_PARAMETERS:,}. Use fewer columns or a smaller feature map."
            )
        limit = SPARSE_MATRIX_LIMIT if self.rows.sparse and not self.stream else MATRIX_LIMIT
        quadratic = self.totals is None and len(feature_map.params_) == 0
        if quadratic and n_terms + self.n_outputs <= limit and not self.needs_rows:
            return LeastSquares
        return WideObjective if size > limit else DenseObjective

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

    def _design(self, feature_map: FeatureMap, moments: Moments, rough: bool) -> Design:
        shift = moments.far_mean * self.settings.fit_intercept
        n_terms = feature_map.n_terms_
        if rough and not self.rows.sparse:  # in float32 even a near origin leaves its mark
            others = np.flatnonzero(~wave_terms(feature_map._leaves()))
            shift[others] = moments.mean[others] * self.settings.fit_intercept
        origin = shift[n_terms:] if self.totals is None else np.zeros(self.n_outputs)
        return Design(feature_map, shift[:n_terms], origin, rough)

    def _baseline(self, moments: Moments) -> float:
        if self.totals is not None:
            return float(np.log(len(self.totals)))
        mean, variance = moments.mean[-self.n_outputs :], moments.variance[-self.n_outputs :]
        squares = variance + mean**2 * (1e-30 if self.settings.fit_intercept else 1)
        return float(squares.sum()) or 1.0


def on_sample(objective: Objective, size: int) -> Objective:
    """Return the objective on about `size` of its rows."""
    sample = objective.rows.sample(size)
    return replace(objective, rows=sample, weight=sample.weight)
