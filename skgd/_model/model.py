"""The fitted model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from skgd._caching import cached_property
from skgd._data import LARGEST, MemoryRows, Moments, count_missing, is_dense, refuse_missing
from skgd._model.design import Design
from skgd._penalty import Penalty
from skgd._schema import Schema
from skgd._types import Array, Matrix
from skgd.features import Cycle, FeatureMap
from skgd.features.shapes import Shape
from skgd.features.sums import Sum
from skgd.losses import Loss
from skgd.storage import Record


@dataclass(frozen=True, eq=False)
class Outputs(Record, tag="outputs"):
    """What the scores stand for: numeric targets, or classes."""

    n_targets: int = 0
    #: Whether y had one dimension, so that results have no axis for the outputs.
    flat: bool = False
    classes: Array | None = None
    #: The factor on the weight of each class's rows.
    class_weights: Array | None = None

    @property
    def n_scores(self) -> int:
        if self.classes is None:
            return self.n_targets
        return 1 if len(self.classes) == 2 else len(self.classes)

    @property
    def names(self) -> list[str]:
        if self.classes is None:
            return ["y"] if self.flat else [f"y{j}" for j in range(self.n_targets)]
        labels = self.classes.tolist()
        return (
            [f"log_odds[{labels[1]!r}]"] if len(labels) == 2 else [f"score[{c!r}]" for c in labels]
        )


@dataclass(frozen=True, eq=False)
class Model(Record, tag="model"):
    """It predicts from centred terms, which keep digits that raw coefficients would cancel."""

    schema: Schema
    feature_map: FeatureMap
    design: Design
    theta: Array
    loss: Loss
    outputs: Outputs
    penalty: Penalty
    fit_intercept: bool
    #: Of the terms and then of numeric targets, over the training rows.
    moments: Moments
    #: How much each column moves the scores.
    importances: Array
    #: The number of rows that the training weights stand for.
    count: float

    @cached_property
    def basis(self) -> Sum:
        """The design's basis, at the fitted parameters."""
        return self.design.basis.with_params(self.design.split(self.theta)[1])

    @cached_property
    def fitted_map(self) -> FeatureMap:
        return self.feature_map.fitted(self.basis, self.schema)

    @cached_property
    def shapes(self) -> list[Shape]:
        """The cycles, strongest first."""
        raw = self.design.split(self.design.to_user(self.theta))[0][:, 1:]
        return sorted(self.basis.shapes(raw), key=lambda shape: -np.linalg.norm(shape.phasors))

    @cached_property
    def cycles(self) -> list[Cycle]:
        schema, cycles = self.schema, []
        for shape in self.shapes:
            cycle = shape.record(schema.names[shape.column] if schema.named else shape.column, 0.0)
            peaks = [schema.value(shape.column, peak) for peak in np.ravel(cycle.peak).tolist()]
            cycles.append(replace(cycle, peak=peaks[0] if len(peaks) == 1 else np.array(peaks)))
        return cycles

    def at(self, user: Array) -> Model:
        """Return the model with other parameters, in the user's units."""
        return replace(self, theta=self.design.from_user(user))

    def predict(self, X: Matrix, finish: Callable[[Array], Array]) -> Array:
        """Return `finish` of the scores of decoded rows, which puts the rows on its first axis."""
        if X.shape[0] == 0:
            return finish(np.empty((self.design.shape[0], 0)))
        rows = MemoryRows.unlabelled(X)
        with np.errstate(all="ignore"):
            return rows.map(lambda b: finish(self.scores(b.X)), self.design.width(rows.sparse))

    def scores(self, X: Matrix) -> Array:
        """Return the scores of one block, with a row per output."""
        if not self._shows_missing:
            self._refuse_missing(X)
        scores = self.design.scores(X, self.theta)
        if not np.isfinite(scores.sum()):
            self._refuse_missing(X)
            scores = self._overflowed(X, scores)
        scores += self.design.origin[:, None]
        return scores

    @cached_property
    def _shows_missing(self) -> bool:
        """Whether any missing value is sure to reach the scores, which saves looking at X."""
        return self.design.basis.is_identity and bool(self.theta.all())

    def _refuse_missing(self, X: Matrix) -> None:
        if not np.isfinite((X if is_dense(X) else X.data).sum()):
            refuse_missing(count_missing(X), self.schema, self._may_miss)

    @cached_property
    def _may_miss(self) -> Array:
        return self.basis.may_miss(self.schema.n_columns)[0]

    def _overflowed(self, X: Matrix, scores: Array) -> Array:
        if self.outputs.classes is not None:  # a probability is 0 or 1 long before that
            held = (
                X.clip(-LARGEST, LARGEST) if is_dense(X) else X.minimum(LARGEST).maximum(-LARGEST)
            )
            again = self.design.scores(held, self.theta)
            scores = np.where(np.isfinite(scores).all(axis=0), scores, again).clip(-1e300, 1e300)
        if not np.isfinite(scores).all():
            raise ValueError(
                f"The feature map {self.feature_map!r} gives NaN or infinity for some rows of X. "
                "They are too far from the training rows."
            )
        return scores
