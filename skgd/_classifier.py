"""Logistic regression on learned terms, by gradient descent."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from skgd._base import BaseDescent
from skgd._data.blocks import Block
from skgd._data.rows import Rows
from skgd._data.survey import Survey
from skgd._docs import public_estimator
from skgd._losses import log_probabilities, probabilities
from skgd._objective.assemble import Task
from skgd._reporting.scores import Scorer
from skgd._schema.columns import as_array
from skgd._types import Array
from skgd._validation.inputs import column_names
from skgd._validation.labels import Tally, class_factors, distinct, encode
from skgd._validation.parameters import classic_map
from skgd._validation.targets import read_labels


@public_estimator
class GDNonlinearLogisticClassifier(ClassifierMixin, BaseDescent):
    """Logistic regression on the terms of a feature map, with every step on record.

    It minimises ``weighted mean log loss + l2/2·‖s·β‖² + l1·‖s·β‖₁``. More than two classes use
    softmax, with one map for all.

    Parameters
    ----------
    feature_map : None, "linear", "auto", callable or FeatureMap, default=None
        The terms. None is ``x²`` and ``x`` for each column, then ``sin(θ·x)`` and ``cos(θ'·x)``
        of the first, with both frequencies learned. ``"linear"`` is plain logistic regression,
        and ``"auto"`` adds to it the squares, products and cycles that the data supports.
    {parameters}
    l2 : float or "auto", default="auto"
        The weight of the penalty ``‖s·β‖²/2``. ``"auto"`` is 0.1 over the number of rows, a weak
        prior that keeps the coefficients of separable classes finite.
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
    _classifies = True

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
        super().__init__(
            feature_map=feature_map,
            alpha=alpha,
            solver=solver,
            l2=l2,
            l1=l1,
            standardize=standardize,
            fit_intercept=fit_intercept,
            max_iter=max_iter,
            tol=tol,
            criterion=criterion,
            batch_size=batch_size,
            n_iter_no_change=n_iter_no_change,
            validation_fraction=validation_fraction,
            warm_start=warm_start,
            random_state=random_state,
            verbose=verbose,
        )
        self.class_weight = class_weight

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
        self._partial_fit(X, y, sample_weight, classes=classes)
        self.classes_ = classes  # also if the batch had no weight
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
        return self._predict(X, lambda scores: scores[0] if len(scores) == 1 else scores.T)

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
        return self._predict(X, lambda scores: _labels(self.classes_, scores))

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
        return self._predict(X, lambda scores: probabilities(scores).T)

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
        return self._predict(X, lambda scores: log_probabilities(scores).T)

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
        rows, scorer = self._rows_to_score(X, y, sample_weight), self._scorer()
        hits, weight = rows.sum(
            partial(_hits, scorer, self.classes_), scorer.design.width(rows.sparse)
        )
        return float(hits / weight)

    def _task(self, rows: Rows, y: Any, resume: bool, **options: Any) -> Task:
        tally = rows.reduce(Tally.of)
        stream = "classes" in options
        classes = options.get("classes", self.classes_ if resume else tally.labels)
        totals = tally.among(classes)
        factors = class_factors(self.class_weight, classes, totals)
        totals = totals if factors is None else totals * factors
        if len(classes) < 2:
            raise ValueError(
                f"y has one class, {classes.tolist()[0]!r}; a classifier needs two or more."
            )
        if not stream and not totals.all():
            raise ValueError(
                f"Class {classes.tolist()[np.argmin(totals)]!r} has no weight in y, so its "
                "probability has no best value. Drop its rows instead, or set warm_start=False."
            )
        self.classes_, self._class_factors = classes, factors
        survey = Survey(encode(rows, classes, factors), column_names(self), self.fit_intercept)
        n_outputs = 1 if len(classes) == 2 else len(classes)
        sample_weights = tally.totals.sum(), tally.square_weight
        return Task(survey.rows, survey, self._settings(), n_outputs, totals, sample_weights)

    def _encode(self, rows: Rows) -> Rows:
        rows.reduce(Tally.of).among(self.classes_)
        return encode(rows, self.classes_, self._class_factors)

    def _output_names(self) -> list[str]:
        labels = self.classes_.tolist()
        if len(labels) == 2:
            return [f"log_odds[{labels[1]!r}]"]
        return [f"score[{label!r}]" for label in labels]


def _labels(classes: Array, scores: Array) -> Array:
    return classes.take(
        (scores[0] > 0).view(np.int8) if len(scores) == 1 else scores.argmax(axis=0)
    )


def _hits(scorer: Scorer, classes: Array, block: Block) -> tuple[float, float]:
    if isinstance(block.y[0], str) != isinstance(classes[0], str):
        raise ValueError(f"y has labels such as {block.y[0]!r}, but the classes are {classes!r}.")
    distinct(block.y)
    with np.errstate(all="ignore"):
        hits = _labels(classes, scorer.block(block)) == block.y
    return (hits.sum(), len(hits)) if block.w is None else (hits @ block.w, block.w.sum())
