"""What the two estimators share."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skgd._data.rows import NO_ROWS, MemoryRows, Rows
from skgd._data.survey import Survey
from skgd._data.table import read_table
from skgd._data.threads import borrowed_threads
from skgd._fitting import stored
from skgd._fitting.separation import SEPARABLE, is_separable
from skgd._fitting.start import Given, fresh_start, resumed_start
from skgd._fitting.stepping import make_stepper, save_stepper
from skgd._fitting.watching import progress_bar, step_hooks
from skgd._objective.assemble import Task
from skgd._objective.design import Design
from skgd._objective.objective import Objective, Settings
from skgd._reporting.attributes import describe_history, describe_model, extend_history
from skgd._reporting.formula import write_formula
from skgd._reporting.scores import Scorer
from skgd._types import Array
from skgd._validation.holdout import hold_out
from skgd._validation.inputs import column_names, is_lazy, read_columns, read_rows
from skgd._validation.parameters import check_parameters, resolve_map, resolve_rule
from skgd.features import FeatureMap
from skgd.features._text import quoted
from skgd.solvers._descend import Descent, Stopping, descend
from skgd.solvers._problem import Point
from skgd.solvers._stepper import Pace, Stepper
from skgd.solvers._verdict import judge

# Later batches move a stream's optimum by far more than this, so a batch needs no more.
STREAM_TOL = 1e-3


class BaseDescent(CallbackSupportMixin, BaseEstimator):
    """Fitting works on a copy, which replaces the estimator's state only once it has succeeded."""

    _default_map: ClassVar[Callable[[], FeatureMap]]
    _read_y: ClassVar[Callable[[Any], Array]]
    _classifies: ClassVar[bool]
    #: Whether the results drop the axis of the outputs, as they do for a one-dimensional target.
    _flat = False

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
    ) -> None:
        self.feature_map = feature_map
        self.alpha = alpha
        self.solver = solver
        self.l2 = l2
        self.l1 = l1
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.criterion = criterion
        self.batch_size = batch_size
        self.n_iter_no_change = n_iter_no_change
        self.validation_fraction = validation_fraction
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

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
            Numbers or times, in any units.
        y : array-like of shape (n_samples,)
            The targets or labels. The regressor also takes (n_samples, n_targets).
        sample_weight : array-like of shape (n_samples,), optional
            Frequencies: weight 3 is three copies of a row, and weight 0 is no row.
        coef_init, intercept_init, map_params_init : array-like, optional
            Starting values, shaped like ``coef_``, ``intercept_`` and ``map_params_``.
        X_val, y_val : array-like, optional
            A validation set, for ``validation_loss_curve_`` and early stopping.

        Returns
        -------
        self
        """
        resume = self.warm_start is True and self.__sklearn_is_fitted__()
        context = self._init_callback_context(max_subtasks=None)
        metadata = None if sample_weight is None else {"sample_weight": sample_weight}
        hook_arguments = {"estimator": self, "X": X, "y": y, "metadata": metadata}
        context.call_on_fit_task_begin(**hook_arguments)
        draft = self._draft(X, resume)
        with borrowed_threads():
            rows = _some(read_rows(draft, X, y, sample_weight, type(self)._read_y, not resume))
            seed = draft._seed(resume)
            rows, validation = draft._hold_out(rows, X_val, y_val, seed)
            task = draft._task(rows, y, resume)
            given = Given(coef_init, intercept_init, map_params_init)
            objective, start = draft._start(task, given, resume)
            stepper = draft._stepper(objective, start, seed, resume)
            stopping = Stopping(self.max_iter, self.tol, self.criterion, self.n_iter_no_change)
            validate = validation and partial(objective.mean_loss, rows=draft._encode(validation))
            with ExitStack() as stack:
                watches = []
                if self.verbose:
                    watches.append(
                        stack.enter_context(progress_bar(type(self).__name__, self.max_iter))
                    )
                if getattr(self, "_skl_callbacks", None):
                    snapshot = partial(draft._snapshot, objective)
                    watches.append(step_hooks(context, snapshot, **hook_arguments))
                watch = (lambda step: any([see(step) for see in watches])) if watches else None  # noqa: C419
                descent = descend(stepper, start, stopping, validate, watch)
            warning = judge(descent, stepper, stopping)
            if self.tol is not None and is_separable(objective, descent):
                warning = SEPARABLE
            history = describe_history(
                objective.design, descent.history, draft._flat, self._classifies
            )
            past = None
            if self.solver == "preconditioned":
                past = stored.past_of(objective, descent.point, stepper.curvature)
            draft._record(objective, stepper, descent, history, stored.pack_memory(objective, past))
        if warning:
            warnings.warn(warning, ConvergenceWarning, stacklevel=3)
        context.call_on_fit_task_end(reconstruction_attributes=vars(draft), **hook_arguments)
        self.__dict__ = vars(draft)
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, **task_options: Any) -> Self:
        resume = self.__sklearn_is_fitted__()
        draft = self._draft(X, resume)
        if self.validation_fraction is not None:
            raise ValueError("partial_fit sets no rows aside. Use validation_fraction=None.")
        with borrowed_threads():
            rows = read_rows(draft, X, y, sample_weight, type(self)._read_y, not resume)
            if rows.n_rows == 0:
                return self
            textbook = self.solver != "preconditioned"
            task = replace(draft._task(rows, y, resume, **task_options), needs_rows=textbook)
            task = task if textbook else task.for_stream()
            objective, start = draft._start(task, Given(), resume, stream=True)
            stepper = draft._stepper(objective, start, draft._seed(resume), resume, stream=True)
            stopping = Stopping(1, None) if textbook else Stopping(self.max_iter, STREAM_TOL)
            descent = descend(stepper, start, stopping)
            judge(descent, stepper, stopping)
            if resume:
                history = extend_history(self, objective.design, descent.history, draft._flat)
            else:
                history = describe_history(
                    objective.design, descent.ends(), draft._flat, self._classifies
                )
            past = None if textbook else stored.past_of(objective, descent.point)
            descent.reason = "partial_fit"
            draft._record(objective, stepper, descent, history, stored.pack_memory(objective, past))
        self.__dict__ = vars(draft)
        return self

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
        check_is_fitted(self)
        names, moments = (
            column_names(self),
            stored.unpack_memory(self._memory, with_loss=False).moments,
        )
        notes = [
            f"# {quoted(names[j])} is in days since 1970-01-01 UTC" for j in self._time_columns
        ]
        return "\n".join(
            [write_formula(*self._fitted(), moments, self._output_names(), names, digits), *notes]
        )

    @property
    def term_names_(self) -> Array:
        """The name of each term, in the order of ``coef_``."""
        check_is_fitted(self)
        return np.array(self.feature_map_._names(column_names(self)), dtype=object)

    def _task(self, rows: Rows, y: Any, resume: bool, **options: Any) -> Task:
        """Look at the targets, and say what is to be fitted."""
        raise NotImplementedError

    def _encode(self, rows: Rows) -> Rows:
        """Put other rows' targets into the form that the loss reads."""
        raise NotImplementedError

    def _output_names(self) -> list[str]:
        raise NotImplementedError

    def _draft(self, X: Any, resume: bool) -> Self:
        check_parameters(self)
        for name in ("batch_size", "validation_fraction") if is_lazy(X) else ():
            if getattr(self, name) is not None:
                raise ValueError(
                    f"{name} picks single rows, which cannot be done on Dask data. Leave it at "
                    "None; early stopping also works with X_val and y_val."
                )
        if resume and self.fit_intercept != self._model["fit_intercept"]:
            raise ValueError("fit_intercept has changed, so the fitted model cannot be continued.")
        draft = copy(self)
        vars(draft).pop("validation_loss_curve_", None)
        return draft

    def _settings(self) -> Settings:
        return Settings(self.l2, self.l1, self.standardize, self.fit_intercept)

    def _seed(self, resume: bool) -> int:
        if self.batch_size is None and self.validation_fraction is None:
            return 0
        if resume and self._stepping["seed"]:
            return self._stepping["seed"]
        return int(check_random_state(self.random_state).randint(1, 2**31))

    def _hold_out(self, rows: Rows, X_val: Any, y_val: Any, seed: int) -> tuple[Rows, Rows | None]:
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        if X_val is not None:
            validation = read_rows(self, X_val, y_val, None, type(self)._read_y, reset=False)
            Survey(validation, column_names(self), centred=False).check_columns()
            return rows, validation
        if self.validation_fraction is None:
            return rows, None
        return hold_out(rows, self.validation_fraction, self._classifies, seed)

    def _start(
        self, task: Task, given: Given, resume: bool, stream: bool = False
    ) -> tuple[Objective, Point]:
        textbook = self.solver != "preconditioned"
        if not resume:
            feature_map = resolve_map(self.feature_map, type(self)._default_map)
            return fresh_start(task, feature_map, given, textbook)
        memory = stored.unpack_memory(self._memory, with_loss=not textbook) if stream else None
        return resumed_start(task, *self._fitted(), given, textbook, memory)

    def _stepper(
        self, objective: Objective, start: Point, seed: int, resume: bool, stream: bool = False
    ) -> Stepper:
        rule = resolve_rule(self.solver)
        pace = Pace(self.alpha, None if stream and rule is None else self.batch_size, seed)
        return make_stepper(
            objective, start, rule, pace, self._stepping if resume else None, stream
        )

    def _describe(self, objective: Objective, theta: Array) -> dict[str, Any]:
        named = hasattr(self, "feature_names_in_")
        attributes = describe_model(objective, theta, column_names(self), named, self._flat)
        return attributes | {"_model": stored.pack_model(objective, theta)}

    def _snapshot(self, objective: Objective, descent: Descent) -> dict[str, Any]:
        """Return the attributes of an estimator that predicts as if the descent had stopped."""
        with borrowed_threads():
            return vars(self) | self._describe(objective, descent.point.theta)

    def _record(
        self,
        objective: Objective,
        stepper: Stepper,
        descent: Descent,
        history: dict[str, Any],
        memory: dict[str, Any],
    ) -> None:
        vars(self).update(self._describe(objective, descent.point.theta) | history)
        self.stop_reason_ = descent.reason
        self.alpha_ = float(stepper.alpha)
        self._stepping = save_stepper(stepper, descent.point)
        self._memory = memory

    def _fitted(self) -> tuple[Design, Array]:
        return stored.unpack_design(self.feature_map_, self._model), self._model["theta"]

    def _at(self, user: Array) -> Self:
        """Return a copy that predicts with one row of the paths."""
        moved = copy(self)
        moved._model = self._model | {"theta": self._fitted()[0].from_user(user)}
        return moved

    def _objective_on(self, X: Any, y: Any, sample_weight: Any) -> Objective:
        """Return the fitted model's objective on the given rows."""
        design, probe = self._fitted()[0], copy(self)
        probe.l2, probe.batch_size = self.l2_, None
        with borrowed_threads():
            task = probe._task(self._rows_to_score(X, y, sample_weight), y, resume=True)
            return task.objective(design.feature_map, design)

    def _scorer(self) -> Scorer:
        return Scorer(*self._fitted(), partial(column_names, self), saturate=self._classifies)

    def _predict(self, X: Any, finish: Callable[[Array], Array]) -> Any:
        """Return `finish` of the scores; lazily, for Dask data."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        values, scorer = read_columns(self, X, reset=False), self._scorer()
        result = scorer(values, finish)
        if not is_lazy(X):
            return result
        from skgd._data.dask_rows import map_rows

        return map_rows(lambda part: scorer(read_table(part, min_rows=0).values, finish), X, result)

    def _rows_to_score(self, X: Any, y: Any, sample_weight: Any) -> Rows:
        check_is_fitted(self)
        return _some(read_rows(self, X, y, sample_weight, type(self)._read_y, reset=False))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_model" in state:
            stored.check_format(state["_model"])
        super().__setstate__(state)


def _some(rows: Rows) -> Rows:
    """Refuse rows in memory if none is left. Dask rows do so on their first pass."""
    if isinstance(rows, MemoryRows) and rows.n_rows == 0:
        raise ValueError(NO_ROWS)
    return rows
