"""A fitted model's scores for new rows."""

from collections.abc import Callable

import numpy as np

from skgd._data.blocks import Block
from skgd._data.matrices import is_dense
from skgd._data.rows import MemoryRows
from skgd._data.survey import LARGEST, count_missing, refuse_missing
from skgd._objective.design import Design
from skgd._types import Array, Matrix


class Scorer:
    """Scores rows. With `saturate`, scores too large for a float64 are held at a huge value."""

    def __init__(
        self, design: Design, theta: Array, names: Callable[[], list[str]], saturate: bool
    ) -> None:
        self.design, self.theta, self.names, self.saturate = design, theta, names, saturate
        #: Whether any missing value is sure to reach the scores, which saves looking at X.
        self._shows_missing = design.feature_map._is_plain and np.count_nonzero(theta) == len(theta)

    def __call__(self, X: Matrix, finish: Callable[[Array], Array]) -> Array:
        """Return `finish` of the scores, which puts the rows on its first axis."""
        if X.shape[0] == 0:
            return finish(np.empty((self.design.shape[0], 0)))
        rows = MemoryRows.unlabelled(X)
        with np.errstate(all="ignore"):
            return rows.map(lambda b: finish(self.block(b)), self.design.width(rows.sparse))

    def block(self, block: Block) -> Array:
        X = block.X
        if not self._shows_missing:
            self._refuse_missing(X)
        scores = self.design.scores(X, self.theta)
        if not np.isfinite(scores.sum()):
            self._refuse_missing(X)
            scores = self._overflowed(X, scores)
        scores += self.design.origin[:, None]
        return scores

    def _refuse_missing(self, X: Matrix) -> None:
        if not np.isfinite((X if is_dense(X) else X.data).sum()) and count_missing(X).any():
            refuse_missing(count_missing(X), self.names())

    def _overflowed(self, X: Matrix, scores: Array) -> Array:
        if self.saturate:
            held = (
                X.clip(-LARGEST, LARGEST) if is_dense(X) else X.minimum(LARGEST).maximum(-LARGEST)
            )
            again = self.design.scores(held, self.theta)
            scores = np.clip(
                np.where(np.isfinite(scores).all(axis=0), scores, again), -1e300, 1e300
            )
        if not np.isfinite(scores).all():
            raise ValueError(
                f"The feature map {self.design.feature_map!r} gives NaN or infinity for some rows "
                "of X. They are too far from the training rows."
            )
        return scores
