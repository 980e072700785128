"""Least squares by gradient descent."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning

from skgd._base import BaseDescent
from skgd._data.blocks import Block
from skgd._data.matrices import square_sums
from skgd._data.moments import Moments
from skgd._data.rows import MemoryRows, Rows
from skgd._data.survey import Survey
from skgd._docs import public_estimator
from skgd._objective.assemble import Task
from skgd._reporting.scores import Scorer
from skgd._types import Array
from skgd._validation.inputs import column_names, is_lazy
from skgd._validation.targets import read_targets
from skgd.features import Linear


@public_estimator
class GDLinearRegressor(RegressorMixin, BaseDescent):
    """Least squares on the terms of a feature map, with every step on record.

    It minimises ``weighted mean squared error + l2/2·‖s·β‖² + l1·‖s·β‖₁``, summed over targets.

    Parameters
    ----------
    feature_map : None, "linear", "auto", callable or FeatureMap, default=None
        The terms. None is ``"linear"``, the columns themselves. ``"auto"`` adds the squares,
        products and cycles that the data supports.
    {parameters}
    l2 : float or "auto", default=0
        The weight of the penalty ``‖s·β‖²/2``. ``"auto"`` is 0.1 over the number of rows.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,) or (n_targets, n_terms)
        One coefficient per term.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term.
    {attributes}

    Examples
    --------
    >>> from skgd import GDLinearRegressor
    >>> GDLinearRegressor().fit([[1], [2], [3]], [3.0, 5.0, 7.0]).formula()
    'y = 1 + 2*x0'
    """

    _default_map = Linear
    _read_y = read_targets
    _classifies = False

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from one more batch of rows.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        self
        """
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: Any) -> Any:
        """Predict the targets.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            A lazy Dask array if X is on Dask.
        """
        return self._predict(X, np.ravel if self._flat else np.transpose)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², averaged over the targets. For a single row it is NaN.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        float
        """
        rows = self._encode(self._rows_to_score(X, y, sample_weight))
        scorer = self._scorer()
        moments, errors = rows.sum(partial(_errors, scorer), scorer.design.width(rows.sparse))
        if rows.n_rows < 2:
            message = "R^2 score is not well-defined with less than two samples."
            warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
            return np.nan
        spread = moments.variance * moments.weight
        # scikit-learn's convention for a constant target: 1 if it is met, and else 0.
        return float(
            np.mean(1 - np.divide(errors, spread, out=1.0 * (errors > 0), where=spread > 0))
        )

    def _task(self, rows: Rows, y: Any, resume: bool, **options: Any) -> Task:
        shape = y.shape if is_lazy(y) else np.asarray(y).shape
        if resume:
            rows = self._encode(rows)
        else:
            self._flat = len(shape) == 1
            self._n_targets = 1 if self._flat else int(shape[1])
        survey = Survey(rows, column_names(self), self.fit_intercept)
        return Task(
            rows, survey, self._settings(), self._n_targets, needs_rows=bool(self.batch_size)
        )

    def _encode(self, rows: Rows) -> Rows:
        return rows.relabel(partial(_require_targets, self._n_targets))

    def _output_names(self) -> list[str]:
        return ["y"] if self._flat else [f"y{j}" for j in range(self._n_targets)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _require_targets(n_targets: int, part: MemoryRows) -> MemoryRows:
    if part.y.shape[1] != n_targets:
        raise ValueError(f"y has {part.y.shape[1]} target(s), but the model has {n_targets}.")
    return part


def _errors(scorer: Scorer, block: Block) -> tuple[Moments, Array]:
    with np.errstate(all="ignore"):
        errors = square_sums(scorer.block(block).T - block.y, block.w)
        return Moments.of([block.y], block.w), errors
