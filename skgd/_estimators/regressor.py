"""Regression by gradient descent."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils.validation import column_or_1d

from skgd._data import Block, MemoryRows, Moments, Range, Rows, square_sums
from skgd._estimators.base import BaseDescent, Targets
from skgd._estimators.docs import public_estimator
from skgd._estimators.fitted import attribute
from skgd._estimators.parameters import LOSSES, resolve_loss
from skgd._estimators.targets import read_targets
from skgd._model import Model, Outputs, target_intervals
from skgd._schema import is_lazy
from skgd._types import Array
from skgd.features import Linear
from skgd.losses import SquaredError


@public_estimator
class GDLinearRegressor(RegressorMixin, BaseDescent):
    """Regression on the terms of a feature map, with every step on record.

    It minimises ``weighted mean loss + l2/2·‖s·β‖² + l1·‖s·β‖₁``, summed over targets.

    Parameters
    ----------
    feature_map : None, "linear", "auto", callable or FeatureMap, default=None
        The terms. None is ``"linear"``, the columns themselves. ``"auto"`` adds the curves, pairs,
        trends and cycles that the data supports, and takes missing values.
    {parameters}
    l2 : float or "auto", default=0
        The weight of the penalty ``‖s·β‖²/2``. ``"auto"`` learns it from the data.
    loss : str or Loss, default="squared_error"
        What a row's error costs: also ``"huber"``, ``"absolute_error"``, ``"poisson"``,
        ``"gamma"``, or an object from `skgd.losses`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,) or (n_targets, n_terms)
        One coefficient per term.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term.
    loss_ : Loss
        The loss as fitted.
    {attributes}

    Examples
    --------
    >>> from skgd import GDLinearRegressor
    >>> GDLinearRegressor().fit([[1], [2], [3]], [3.0, 5.0, 7.0]).formula()
    'y = 1 + 2*x0'
    """

    _default_map = Linear
    _read_y = read_targets
    loss: Any

    loss_ = attribute(lambda fit: fit.model.loss)

    def __init__(
        self,
        feature_map: Any = None,
        *,
        alpha: Any = "auto",
        solver: Any = "preconditioned",
        l2: float | str = 0.0,
        l1: float = 0.0,
        standardize: bool = True,
        fit_intercept: bool = True,
        max_iter: int = 10_000,
        tol: float | None = 1e-6,
        criterion: str = "auto",
        batch_size: int | None = None,
        n_iter_no_change: int | None = None,
        validation_fraction: float | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: bool | int = False,
        loss: Any = "squared_error",
    ) -> None:
        self._store(locals())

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
        return self._partial_fit(
            X, y, sample_weight, self._fit.model.outputs if self._fit else None
        )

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
        return self._predict(X, _predictions)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Any:
        """Return bounds between which a new observation falls.

        They come from the training residuals, whatever their shape, and from the error of the fit
        itself, so they widen beyond the data.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As in `fit`.
        coverage : float, default=0.9
            The chance that it does.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
        """
        intervals = self._intervals(X, target_intervals, coverage)
        return intervals[:, 0] if self._fitted_model().outputs.flat else intervals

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
        model = self._fitted_model()
        rows = self._encode(self._rows_to_score(X, y, sample_weight), model.outputs)
        moments, errors = rows.sum(partial(_errors, model), model.design.width(rows.sparse))
        if rows.n_rows < 2:
            message = "R^2 score is not well-defined with less than two samples."
            warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
            return np.nan
        spread = moments.variance * moments.weight
        # scikit-learn's convention for a constant target: 1 if it is met, and else 0.
        return float(
            np.mean(1 - np.divide(errors, spread, out=1.0 * (errors > 0), where=spread > 0))
        )

    def _targets(self, rows: Rows, y: Any, outputs: Any, batch: bool = False) -> Targets:
        loss = resolve_loss(self.loss)
        if outputs:
            rows = self._encode(rows, outputs)
        else:
            shape = y.shape if is_lazy(y) else np.asarray(y).shape
            if loss.restricts_targets and shape[1:] == (1,):  # as its tags promise
                shape = column_or_1d(np.ones((1, 1)), warn=True).shape
            outputs = Outputs(1, flat=True) if len(shape) == 1 else Outputs(int(shape[1]))
        if loss.restricts_targets:
            loss.check_targets(*rows.reduce(_range_of_targets), complete=not batch)
        return Targets(rows, loss, outputs, np.empty(0))

    def _encode(self, rows: Rows, outputs: Outputs) -> Rows:
        return rows.relabel(partial(_require_targets, outputs.n_targets))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        loss = LOSSES.get(self.loss, SquaredError)() if isinstance(self.loss, str) else self.loss
        tags.target_tags.positive_only = getattr(loss, "restricts_targets", False)
        # scikit-learn's check of several targets would give such a loss negative ones.
        tags.target_tags.multi_output = not tags.target_tags.positive_only
        return tags


def _range_of_targets(part: MemoryRows) -> Range:
    return Range.of(part.y)


def _require_targets(n_targets: int, part: MemoryRows) -> MemoryRows:
    if part.y.shape[1] != n_targets:
        raise ValueError(f"y has {part.y.shape[1]} target(s), but the model has {n_targets}.")
    return part


def _predictions(model: Model, scores: Array) -> Array:
    means = np.asarray(model.loss.inverse_link(scores.ravel()))
    return means if model.outputs.flat else means.reshape(scores.shape).T


def _errors(model: Model, block: Block) -> tuple[Moments, Array]:
    with np.errstate(all="ignore"):
        predictions = _predictions(model, model.scores(block.X)).reshape(block.y.shape)
        return Moments.of([block.y], block.w), square_sums(predictions - block.y, block.w)
