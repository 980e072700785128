"""Logistic regression on learned terms, by gradient descent."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from skgd._data import Block, Rows
from skgd._estimators.base import BaseDescent, Targets
from skgd._estimators.docs import public_estimator
from skgd._estimators.fitted import attribute
from skgd._estimators.labels import Tally, class_factors, distinct, encode
from skgd._estimators.parameters import classic_map
from skgd._estimators.targets import read_labels
from skgd._model import Model, Outputs, probability_intervals
from skgd._schema import as_array
from skgd._types import Array
from skgd.losses.log_loss import log_loss


@public_estimator
class GDNonlinearLogisticClassifier(ClassifierMixin, BaseDescent):
    """Logistic regression on the terms of a feature map, with every step on record.

    It minimises ``weighted mean log loss + l2/2·‖s·β‖² + l1·‖s·β‖₁``. More than two classes use
    softmax, with one map for all.

    Parameters
    ----------
    feature_map : None, "linear", "auto", callable or FeatureMap, default=None
        The terms. None is ``x²`` and ``x`` for each column, then ``sin(θ·x)`` and ``cos(θ'·x)``
        of the first. A frequency is learned if the data shows such a wave, and ``cycles_`` then
        lists it. Otherwise the default solver leaves it at one cycle over the column's range. This
        map has no product of two columns. ``"linear"`` is plain logistic regression, and
        ``"auto"`` adds the curves, pairs, trends and cycles that the data supports.
    {parameters}
    l2 : float or "auto", default="auto"
        The weight of the penalty ``‖s·β‖²/2``. ``"auto"`` learns it from the data: one strength
        each for linear terms, squares and waves.
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    coef_ : ndarray of shape (1, n_terms) or (n_classes, n_terms)
        One coefficient per term.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constant term.
    accuracy_curve_ : ndarray of shape ``(n_iter_ + 1,)``
        The weighted training accuracy at the start and after each step.
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from skgd import GDNonlinearLogisticClassifier
    >>> X = np.random.default_rng(0).uniform(-1.5, 1.5, (2000, 2))
    >>> labels = np.where(X[:, 1] > np.sin(9 * X[:, 0]), "above", "below")
    >>> GDNonlinearLogisticClassifier().fit(X, labels).map_params_[0].round(1)
    np.float64(9.0)
    """

    _default_map = classic_map
    _read_y = read_labels
    class_weight: Any
    classes_ = attribute(lambda fit: fit.model.outputs.classes)
    accuracy_curve_ = attribute(lambda fit: fit.history.accuracies)

    def __init__(
        self,
        feature_map: Any = None,
        *,
        alpha: Any = "auto",
        solver: Any = "preconditioned",
        l2: float | str = "auto",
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
        class_weight: Any = None,
    ) -> None:
        self._store(locals())

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch of rows.

        Parameters
        ----------
        X, y
            As in `fit`.
        classes : array-like, optional
            All labels that will ever come. The first call needs them.
        sample_weight : array-like of shape (n_samples,), optional
            As in `fit`.

        Returns
        -------
        self
        """
        if self.class_weight == "balanced":
            raise ValueError(
                "partial_fit cannot know what 'balanced' is. Give class_weight a dict."
            )
        known = getattr(self, "classes_", None)
        if classes is None and known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        classes = known if classes is None else distinct(read_labels(as_array(classes)))
        if known is not None and not np.array_equal(classes, known):
            raise ValueError(f"classes is {classes.tolist()}, but it was {known.tolist()} before.")
        self._partial_fit(X, y, sample_weight, Outputs(classes=classes))
        if self._fit is None:  # the batch had no weight
            self.classes_ = classes
        return self

    def decision_function(self, X: Any) -> Any:
        """Return the log odds of the second class or, with more classes, a score for each.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As in `fit`. Dask data gives a lazy result, here and in the other predictions.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        return self._predict(X, lambda _, scores: scores[0] if len(scores) == 1 else scores.T)

    def predict(self, X: Any) -> Any:
        """Return the most probable label of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._predict(X, _labels)

    def predict_proba(self, X: Any) -> Any:
        """Return the probability of each class, in the order of ``classes_``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._predict(X, lambda model, scores: model.loss.inverse_link(scores).T)

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba`, without underflow.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._predict(X, lambda model, scores: model.loss.log_probabilities(scores).T)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Any:
        """Return bounds between which the true probability lies.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As in `fit`.
        coverage : float, default=0.9
            The chance that it does.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_classes, 2)
            With two classes, as in `decision_function`, they are for the second.
        """
        intervals = self._intervals(X, probability_intervals, coverage)
        return intervals[:, 1] if len(self.classes_) == 2 else intervals

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        float
        """
        rows, model = self._rows_to_score(X, y, sample_weight), self._fitted_model()
        right, weight = rows.sum(partial(_right, model), model.design.width(rows.sparse))
        return float(right / weight)

    def _targets(self, rows: Rows, y: Any, outputs: Any, batch: bool = False) -> Targets:
        tally = rows.reduce(Tally.of)
        classes = outputs.classes if outputs else tally.labels
        totals = tally.among(classes)
        factors = class_factors(self.class_weight, classes, totals)
        plain, totals = totals, totals if factors is None else totals * factors
        if len(classes) < 2:
            raise ValueError(
                f"y has one class, {classes.tolist()[0]!r}; a classifier needs two or more."
            )
        if not batch and not totals.all():
            raise ValueError(
                f"Class {classes.tolist()[np.argmin(totals)]!r} has no weight in y, so its "
                "probability has no best value. Drop its rows instead, or set warm_start=False."
            )
        outputs = Outputs(classes=classes, class_weights=factors)
        targets = Targets(encode(rows, classes, None), log_loss(len(classes)), outputs, plain)
        if factors is None:
            return targets
        return targets._replace(
            rows=encode(rows, classes, factors), class_totals=totals, plain=targets
        )

    def _encode(self, rows: Rows, outputs: Outputs) -> Rows:
        assert outputs.classes is not None
        rows.reduce(Tally.of).among(outputs.classes)
        return encode(rows, outputs.classes, outputs.class_weights)


def _labels(model: Any, scores: Array) -> Array:
    return model.outputs.classes.take(model.loss.labels(scores))


def _right(model: Model, block: Block) -> tuple[float, float]:
    distinct(block.y)
    with np.errstate(all="ignore"):
        labels = _labels(model, model.scores(block.X))
    if isinstance(block.y[0], str) != isinstance(labels[0], str):
        classes = model.outputs.classes
        raise ValueError(f"y has labels such as {block.y[0]!r}, but the classes are {classes!r}.")
    right = labels == block.y
    return (right.sum(), len(right)) if block.w is None else (right @ block.w, block.w.sum())
