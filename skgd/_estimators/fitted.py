"""What a fitted estimator shows and can do. All of it comes from one `Fit`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skgd._data import Rows, borrowed_threads
from skgd._estimators import format_1
from skgd._estimators.inputs import read_columns, read_rows
from skgd._fitting import Fit
from skgd._model import REFIT, Model, Summary, contributions, write_formula
from skgd._schema import Schema, is_lazy
from skgd._types import Array, Matrix
from skgd.storage import Configurable


class attribute:
    """A fitted attribute, which is absent wherever `read` gives None."""

    def __init__(self, read: Callable[[Fit], Any]) -> None:
        self.read = read

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        value = self.read(estimator._fit) if estimator._fit else vars(estimator).get(self.name)
        if value is None:
            raise AttributeError(
                f"{type(estimator).__name__!r} object has no attribute {self.name!r}"
            )
        return value

    def __set__(self, estimator: Any, value: Any) -> None:
        if estimator._fit:
            raise AttributeError(f"{self.name} describes the fitted model, and cannot be set.")
        vars(estimator)[self.name] = value


def _paths(fit: Fit) -> tuple[Array, Array, Array]:
    weights, params = fit.model.design.split(fit.history.path)
    weights = weights[:, 0] if fit.model.outputs.flat else weights
    return weights[..., 1:], weights[..., 0], params


def _intercept(fit: Fit) -> Any:
    last = _paths(fit)[1][-1]
    return float(last) if fit.model.outputs.flat else last.copy()


def _finished(finish: Callable[[Model, Array], Array], model: Model, X: Matrix) -> Array:
    return finish(model, model.scores(X))


def _baseline(fit: Fit) -> Any:
    if fit.model.term_means is None and len(fit.model.basis.params):
        raise AttributeError(REFIT)
    baseline = fit.model.baseline
    return float(baseline[0]) if _has_one_score(fit.model) else baseline


def _has_one_score(model: Model) -> bool:
    outputs = model.outputs
    return outputs.flat if outputs.classes is None else outputs.n_scores == 1


class FittedEstimator(Configurable):
    _read_y: ClassVar[Callable[[Array], Array]]
    _fit: Any = None  # a Fit, once there is one

    coef_ = attribute(lambda fit: _paths(fit)[0][-1].copy())
    intercept_ = attribute(_intercept)
    map_params_ = attribute(lambda fit: _paths(fit)[2][-1].copy())
    term_names_ = attribute(
        lambda fit: np.array(fit.model.basis.names(fit.model.schema.names), object)
    )
    feature_map_ = attribute(lambda fit: fit.model.fitted_map)
    cycles_ = attribute(lambda fit: fit.model.cycles)
    feature_importances_ = attribute(lambda fit: fit.model.importances)
    l2_ = attribute(lambda fit: fit.model.penalty.l2_for(fit.model.count))
    penalties_ = attribute(
        lambda fit: {
            g.name: s
            for g in fit.model.basis.groups
            if (s := fit.model.penalty.strengths.get(g.name))
        }
    )
    baseline_ = attribute(_baseline)
    n_features_in_ = attribute(lambda fit: fit.model.schema.n_columns)
    feature_names_in_ = attribute(lambda fit: fit.model.schema.feature_names)
    loss_curve_ = attribute(lambda fit: fit.history.losses)
    validation_loss_curve_ = attribute(lambda fit: fit.history.validation_losses)
    coef_path_ = attribute(lambda fit: _paths(fit)[0])
    intercept_path_ = attribute(lambda fit: _paths(fit)[1])
    map_params_path_ = attribute(lambda fit: _paths(fit)[2])
    path_steps_ = attribute(lambda fit: fit.history.steps)
    n_iter_ = attribute(lambda fit: len(fit.history.losses) - 1)
    stop_reason_ = attribute(lambda fit: fit.history.stop_reason)
    alpha_ = attribute(lambda fit: fit.checkpoint.rate)

    def formula(self, digits: int = 4) -> str:
        """Return the function that the model computes, as text.

        Parameters
        ----------
        digits : int, default=4
            Significant digits. Periods and offsets get as many more as they need.

        Returns
        -------
        str
        """
        return write_formula(self._fitted_model(), digits)

    def summary(self) -> Summary:
        """Return the coefficients and the map's parameters with errors, the groups and the cycles.

        Returns
        -------
        Summary
        """
        model = self._fitted_model()
        converged = self.stop_reason_ in ("converged", "precision", "partial_fit")
        with borrowed_threads():
            return Summary.of(model, converged)

    def contributions(self, X: Any) -> Any:
        """Return each column's share of the score. With ``baseline_`` they add up to it.

        A term that reads several columns is shared equally. The score is the decision function, or
        the prediction before the loss's link.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_outputs)
        """
        model = self._fitted_model()
        shares = self._by_blocks(X, contributions, model.schema.n_columns * model.design.shape[0])
        return shares[:, :, 0] if _has_one_score(model) else shares

    def _intervals(self, X: Any, function: Callable[..., Array], coverage: float) -> Any:
        if not (isinstance(coverage, Real) and 0 < coverage < 1):
            raise ValueError(f"coverage must be a number between 0 and 1, got {coverage!r}.")
        blocks = self._fitted_model().required_covariance().blocks
        return self._by_blocks(X, partial(function, coverage=coverage), 2 * len(blocks[0].spanning))

    def _fitted_model(self) -> Model:
        if self._fit is None:
            check_is_fitted(self)
        assert self._fit is not None
        return self._fit.model

    def _predict(self, X: Any, finish: Callable[[Model, Array], Array]) -> Any:
        """Return `finish` of the model and the scores."""
        return self._by_blocks(X, partial(_finished, finish))

    def _by_blocks(self, X: Any, function: Callable[[Model, Matrix], Array], width: int = 0) -> Any:
        """Join the results for each block, which take `width` values a row; on Dask, lazily."""
        model = self._fitted_model()
        predict = partial(model.by_blocks, function, width)
        result = predict(read_columns(X, model.schema, type(self).__name__)[1])
        if not is_lazy(X):
            return result
        from skgd._dask.frames import map_rows

        return map_rows(predict, model.schema, X, result)

    def _read(self, X: Any, y: Any, w: Any, schema: Schema | None) -> tuple[Schema, Rows]:
        return read_rows(X, y, w, type(self)._read_y, schema, type(self).__name__)

    def _rows_to_score(self, X: Any, y: Any, w: Any) -> Rows:
        return self._read(X, y, w, self._fitted_model().schema)[1].require_some()

    def __sklearn_is_fitted__(self) -> bool:
        return self._fit is not None

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(format_1.migrated(state) if "_model" in state else state)
