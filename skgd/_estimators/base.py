"""How the two estimators fit."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from skgd._data import ColumnStats, Rows, borrowed_threads
from skgd._estimators.fitted import FittedEstimator
from skgd._estimators.holdout import hold_out
from skgd._estimators.parameters import check_parameters, resolve_map, resolve_solver
from skgd._estimators.watching import Watchers
from skgd._fitting import (
    Fit,
    Given,
    Memory,
    Streamed,
    fresh_start,
    learn_batch,
    resumed_start,
    separation_warning,
)
from skgd._model import Outputs
from skgd._objective import Objective, Options, Task, from_origin
from skgd._penalty import Penalty
from skgd._schema import Schema, is_lazy
from skgd._types import Array
from skgd.features import FeatureMap
from skgd.features.base import BasisMap
from skgd.losses import Loss
from skgd.solvers.descend import Stopping, descend
from skgd.solvers.verdict import DivergenceError, judge


class Targets(NamedTuple):
    """What an estimator makes of y."""

    #: With y in the form that the loss reads.
    rows: Rows
    loss: Loss
    outputs: Outputs
    class_totals: Array
    #: The same, if class weights have changed the rows' weights.
    plain: Targets | None = None


class BaseDescent(CallbackSupportMixin, FittedEstimator):
    """A fit changes the estimator once, at its end, so one that fails leaves it as it was."""

    _default_map: ClassVar[Callable[[], FeatureMap]]
    feature_map: Any
    alpha: Any
    solver: Any
    l2: float | str
    l1: float
    standardize: bool
    fit_intercept: bool
    max_iter: int
    tol: float | None
    criterion: str
    batch_size: int | None
    n_iter_no_change: int | None
    validation_fraction: float | None
    warm_start: bool
    random_state: Any

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep the arguments of ``__init__``, as scikit-learn asks, given its `locals`."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    @with_callbacks
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        coef_init: Any = None,
        intercept_init: Any = None,
        map_params_init: Any = None,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dask collection, (n_samples, n_features)
            Numbers, times, text or categories, in any units.
        y : array-like of shape (n_samples,)
            The targets or labels. The regressor also takes (n_samples, n_targets).
        sample_weight : array-like of shape (n_samples,), optional
            Weight 3 pulls on the fit as three copies of a row do, and weight 0 is no row. Their
            unit does not matter, unless the rows are a table of counts.
        coef_init, intercept_init, map_params_init : array-like, optional
            Starting values, shaped like ``coef_``, ``intercept_`` and ``map_params_``.
        X_val, y_val : array-like, optional
            A validation set, for ``validation_loss_curve_`` and early stopping.

        Returns
        -------
        self
        """
        earlier = self._fit if self.warm_start else None
        self._check(X, earlier)
        given = Given(coef_init, intercept_init, map_params_init)
        solver = resolve_solver(self, self._seed(earlier), streaming=False)
        stopping = Stopping(self.max_iter, self.tol, self.criterion, self.n_iter_no_change)
        watchers = Watchers(self, X, y, sample_weight=sample_weight, X_val=X_val, y_val=y_val)
        with borrowed_threads():
            schema, rows = self._read(X, y, sample_weight, earlier and earlier.model.schema)
            rows, validation = self._split(schema, rows.require_some(), X_val, y_val, solver.seed)
            task = self._task(schema, self._targets(rows, y, earlier and earlier.model.outputs))
            before = None
            if earlier:
                feature_map = earlier.model.feature_map
                objective, start = resumed_start(task, earlier.model, given, solver)
            else:
                feature_map = resolve_map(self.feature_map, type(self)._default_map)
                objective, start, before = fresh_start(task, feature_map, given, solver)
            validate = self._validator(objective, validation, schema, task.outputs)
            conclude = partial(Fit.of, task, feature_map, objective)
            with watchers.watching(conclude) as watch:
                saved = earlier.checkpoint if earlier else None
                descent = descend(
                    objective, solver, start, stopping, saved, validate, watch, before
                )
            try:
                warning = judge(descent, stopping)
            except DivergenceError as error:
                descent.drop_overflow()
                descent.reason, error.estimator = "diverged", copy(self)
                error.estimator._fit = conclude(descent, Streamed(Memory(), None, None))
                raise
            if self.tol is not None:
                warning = separation_warning(objective, descent, schema) or warning
            fit = conclude(descent)
        if warning:
            warnings.warn(warning, ConvergenceWarning, stacklevel=3)
        watchers.end(fit)
        self._fit = fit
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, outputs: Outputs | None) -> Self:
        earlier = self._fit
        self._check(X, earlier)
        if self.validation_fraction is not None:
            raise ValueError("partial_fit sets no rows aside. Use validation_fraction=None.")
        solver = resolve_solver(self, self._seed(earlier), streaming=True)
        with borrowed_threads():
            schema, rows = self._read(X, y, sample_weight, earlier and earlier.model.schema)
            if rows.n_rows:
                task = self._task(schema, self._targets(rows, y, outputs, batch=True))
                feature_map = resolve_map(self.feature_map, type(self)._default_map)
                self._fit = learn_batch(task, feature_map, solver, self.max_iter, earlier)
        return self

    def _targets(self, rows: Rows, y: Any, outputs: Any, batch: bool = False) -> Targets:
        """Look at the targets, which must agree with the `outputs` of any earlier fit."""
        raise NotImplementedError

    def _encode(self, rows: Rows, outputs: Outputs) -> Rows:
        """Put other rows' targets into the form that the loss reads."""
        raise NotImplementedError

    def _check(self, X: Any, earlier: Fit | None) -> None:
        check_parameters(self)
        for name in ("batch_size", "validation_fraction") if is_lazy(X) else ():
            if getattr(self, name) is not None:
                raise ValueError(
                    f"{name} picks single rows, which cannot be done on Dask data. Leave it at "
                    "None; early stopping also works with X_val and y_val."
                )
        if earlier and self.fit_intercept != earlier.model.fit_intercept:
            raise ValueError("fit_intercept has changed, so the fitted model cannot be continued.")

    def _seed(self, earlier: Fit | None) -> int:
        if self.batch_size is None and self.validation_fraction is None:
            return 0
        if earlier and earlier.checkpoint.seed:
            return earlier.checkpoint.seed
        return int(check_random_state(self.random_state).randint(1, 2**31))

    def _split(
        self, schema: Schema, rows: Rows, X_val: Any, y_val: Any, seed: int
    ) -> tuple[Rows, Rows | None]:
        """Return the rows to train on and to validate on."""
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        if X_val is not None:
            validation = self._read(X_val, y_val, None, schema)[1]
            return rows, validation
        if self.validation_fraction is None:
            return rows, None
        return hold_out(rows, self.validation_fraction, seed)

    def _validator(
        self, objective: Objective, rows: Rows | None, schema: Schema, outputs: Outputs
    ) -> Callable[[Array], float] | None:
        if rows is None:
            return None
        may_miss = objective.design.basis.may_miss(schema.n_columns)[0]
        ColumnStats(rows, schema, centred=False).check_columns(may_miss)
        return partial(
            objective.mean_loss, rows=from_origin(self._encode(rows, outputs), objective.design)
        )

    def _task(self, schema: Schema, targets: Targets) -> Task:
        rows, loss, outputs, class_totals, plain = targets
        l2 = None if isinstance(self.l2, str) else float(self.l2)
        penalty, centred = Penalty(l2, self.l1, self.standardize), bool(self.fit_intercept)
        stats, batched = ColumnStats(rows, schema, centred), self.batch_size is not None
        task = Task(stats, loss, outputs, penalty, Options(centred), class_totals, None, batched)
        if plain is None:
            return task
        return replace(task, without_class_weights=self._task(schema, plain))

    def _objective_on(self, X: Any, y: Any, sample_weight: Any) -> Objective:
        """Return the fitted model's objective on the given rows."""
        model = self._fitted_model()
        with borrowed_threads():
            targets = self._targets(self._rows_to_score(X, y, sample_weight), y, model.outputs)
            task = self._task(model.schema, targets)
            task = replace(task, loss=model.loss, penalty=model.penalty, needs_rows=False)
            task = replace(task, count=model.count)
            return task.objective(model.basis, replace(model.design, basis=model.basis))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        given = self.feature_map
        # Text counts as categories. The tag `string` stays off, as it does for OneHotEncoder: it
        # would promise to take any object at all, such as a dict among numbers.
        takes_categories = given is None or isinstance(given, str | BasisMap)
        # This tag also makes check_estimator use unscaled codes, on which its fixed rate of 0.01
        # would make a textbook rule diverge.
        tags.input_tags.categorical = takes_categories and self.solver == "preconditioned"
        tags.input_tags.allow_nan = (
            given == "auto" if isinstance(given, str) else getattr(given, "takes_missing", False)
        )
        return tags
