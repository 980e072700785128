"""The fitted model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from skgd._caching import cached_property
from skgd._data import LARGEST, Census, MemoryRows, Moments, count_missing, is_dense, refuse_missing
from skgd._model.covariance import Covariance
from skgd._model.design import Design
from skgd._model.residuals import Residuals
from skgd._penalty import Penalty
from skgd._schema import Schema
from skgd._types import Array, Matrix
from skgd.features import Cycle, FeatureMap
from skgd.features.shapes import Shape
from skgd.features.sums import Sum
from skgd.losses import Loss
from skgd.storage import Record

REFIT = (
    "This model lacks what is needed here: it was saved by skgd 0.2 or earlier, or streamed under "
    "a textbook solver. Refit it with fit."
)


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
    #: The number of observations that the training rows stand for.
    count: float
    #: None if the model comes from format 1, or from a stream under a textbook rule.
    covariance: Covariance | None = None
    residuals: Residuals | None = None
    #: If the map has parameters: the mean of each shifted term at their fitted values, and the
    #: factor on each one's variance for noise that is not white.
    term_means: Array | None = None
    noise_colours: Array | None = None
    #: The last training value of each column that holds times, or has a trend or a cycle.
    ends: dict[int, float] = field(default_factory=dict)
    #: How `count` came about. None if each row counts once, and in pickles from before 0.4.
    census: Census | None = None

    def rows_have_doubled(self, count: float) -> bool:
        """Whether a stream that has grown to `count` rows has passed another power of two."""
        return int(count).bit_length() > int(self.count).bit_length()

    def required_covariance(self) -> Covariance:
        if self.covariance is None:
            raise ValueError(REFIT)
        return self.covariance

    @cached_property
    def mean_terms(self) -> Array:
        if self.term_means is not None:
            return self.term_means
        if len(self.basis.params):
            raise ValueError(REFIT)
        return (
            self.moments.anchor[: self.basis.n_terms] - self.design.shift
        ) + self.moments.offset[: self.basis.n_terms]

    @property
    def baseline(self) -> Array:
        weights = self.design.split(self.theta)[0]
        return self.design.origin + weights[:, 0] + weights[:, 1:] @ self.mean_terms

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
            cycle = shape.record(
                schema.names[shape.column] if schema.named else shape.column,
                self._period_error(shape),
            )
            peaks = [schema.value(shape.column, peak) for peak in np.ravel(cycle.peak).tolist()]
            cycles.append(replace(cycle, peak=peaks[0] if len(peaks) == 1 else np.array(peaks)))
        return cycles

    def _period_error(self, shape: Shape) -> float:
        if shape.param is None or (covariance := self.covariance) is None:
            return 0.0 if shape.param is None else np.nan
        position = self.design.n_weights + shape.param
        variance = covariance.rest[position] + sum(
            (block.spanning[:, block.positions == position] ** 2).sum()
            for block in covariance.blocks
        )
        colour = 1 if self.noise_colours is None else self.noise_colours[shape.param]
        variance *= colour * covariance.dispersion.mean() / covariance.count
        return float(np.sqrt(variance) * shape.period**2 / (2 * np.pi))

    def at(self, user: Array) -> Model:
        """Return the model with other parameters, in the user's units."""
        return replace(self, theta=self.design.from_user(user))

    def by_blocks(self, function: Callable[[Model, Matrix], Array], width: int, X: Matrix) -> Array:
        """Join the results for blocks of decoded rows, which have the rows on their first axis."""
        with np.errstate(all="ignore"):
            if X.shape[0] == 0:  # a made-up row tells the shape
                return function(self, np.zeros((1, X.shape[1])))[:0]
            rows = MemoryRows.unlabelled(X)
            return rows.map(lambda b: function(self, b.X), self.design.width(rows.sparse) + width)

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
