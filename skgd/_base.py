"""How the two estimators fit."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import astuple, replace
from functools import partial
from typing import Any, ClassVar, Self

from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from skgd._data.blocks import Block
from skgd._data.rows import MemoryRows, Rows
from skgd._data.survey import Survey
from skgd._data.threads import borrowed_threads
from skgd._fitted import FittedModel
from skgd._fitting import stored
from skgd._fitting.separation import SEPARABLE, is_separable
from skgd._fitting.start import Given, fresh_start, resumed_start
from skgd._fitting.stepping import make_stepper, save_stepper
from skgd._fitting.stream import past_of, require_exact, with_classes
from skgd._fitting.watching import Hooks, unfitted, watching
from skgd._objective.assemble import Memory, Task
from skgd._objective.design import Design
from skgd._objective.objective import Objective, Settings
from skgd._reporting.attributes import describe_history, describe_model, extend_history
from skgd._types import Array
from skgd._validation.holdout import hold_out
from skgd._validation.inputs import column_names, is_lazy
from skgd._validation.parameters import check_parameters, resolve_map, resolve_rule
from skgd.features import FeatureMap
from skgd.solvers._descend import Descent, Stopping, descend
from skgd.solvers._history import History
from skgd.solvers._problem import Point
from skgd.solvers._stepper import Pace, Stepper
from skgd.solvers._verdict import judge

# Later batches move a stream's optimum by far more than this, so a batch needs no more.
STREAM_TOL = 1e-3


class BaseDescent(CallbackSupportMixin, FittedModel):
    """Fitting works on a copy, which replaces the estimator's state only once it has succeeded."""

    _default_map: ClassVar[Callable[[], FeatureMap]]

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
        resume = bool(self.warm_start) and self.__sklearn_is_fitted__()
        hooks = Hooks(self, X, y, sample_weight=sample_weight, X_val=X_val, y_val=y_val)
        draft = self._draft(X, resume)
        with borrowed_threads():
            rows = draft._read(X, y, sample_weight, reset=not resume).require_some()
            seed = draft._seed(resume)
            rows, validation = draft._hold_out(rows, X_val, y_val, seed)
            given = Given(coef_init, intercept_init, map_params_init)
            objective, start = draft._start(draft._task(rows, y, resume), given, resume)
            stepper = draft._stepper(objective, start, seed, resume)
            descent, warning = draft._descend(objective, stepper, start, validation, hooks)
            draft._note_history(objective, descent.history)
            past = None if self._textbook else past_of(objective, descent.point, stepper.curvature)
            draft._note_result(objective, stepper, descent, past)
            draft.__dict__.pop("_first_row", None)
        if warning:
            warnings.warn(warning, ConvergenceWarning, stacklevel=3)
        hooks.end(draft.__dict__)
        self.__dict__ = draft.__dict__
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, **task_options: Any) -> Self:
        resume = self.__sklearn_is_fitted__()
        draft = self._draft(X, resume)
        if self.validation_fraction is not None:
            raise ValueError("partial_fit sets no rows aside. Use validation_fraction=None.")
        with borrowed_threads():
            rows = draft._read(X, y, sample_weight, reset=not resume)
            if rows.n_rows == 0:
                return self
            first = draft.__dict__.pop("_first_row", None)
            if first is not None:
                draft._replay(Block(*first), rows, y, task_options)
            elif not resume and rows.n_rows == 1:
                draft._first_row = astuple(rows.sample(1).whole())
            draft._learn_batch(draft._task(rows, y, resume, **task_options), resume)
        self.__dict__ = draft.__dict__
        return self

    def _replay(self, first: Block, rows: Rows, y: Any, options: dict[str, Any]) -> None:
        """A model of one row is that row, and is centred on it. So begin again with more."""
        both = MemoryRows.joined([first, rows.sample(1).whole()]) if rows.n_rows == 1 else rows
        task = self._task(both, y, True, **options).for_stream(self._textbook)
        design = self._start(task, Given(), False)[0].design
        task = self._task(MemoryRows.joined([first]), y, True, **options)
        self._learn_batch(task, False, design)

    def _learn_batch(self, task: Task, resume: bool, design: Design | None = None) -> None:
        textbook = self._textbook
        task = task.for_stream(textbook)
        memory = stored.unpack_memory(self._memory, with_loss=not textbook) if resume else None
        if memory and memory.classes and memory.classes.lopsided:
            task = replace(task, settings=replace(task.settings, learns_map=False))
        if design:
            objective = task.objective(design.feature_map, design)
            zero = design.from_user(design.spread(0, 0, design.feature_map.params_))
            start = objective.evaluate(zero if textbook else task.plain_start(objective))
        else:
            objective, start = self._start(task, Given(), resume, memory)
        if resume and self._schema.knows_durations:
            require_exact(objective, objective.past)
        stepper = self._stepper(objective, start, self._seed(resume), resume, stream=True)
        tol = STREAM_TOL**2 if objective.quadratic else STREAM_TOL
        stopping = Stopping(1, None) if textbook else Stopping(self.max_iter, tol)
        descent = descend(stepper, start, stopping)
        judge(descent, stepper, stopping)  # only divergence matters here
        past, classes, fitted = None if textbook else past_of(objective, descent.point), None, None
        if past and task.totals is not None:
            descent.point, past, classes, fitted = with_classes(
                objective, descent.point, past, memory, len(task.totals)
            )
        self._note_history(objective, descent.ends(), extend=resume)
        descent.reason = "partial_fit"
        self._note_result(objective, stepper, descent, past, classes, fitted)

    @property
    def _textbook(self) -> bool:
        return self.solver != "preconditioned"

    def _task(self, rows: Rows, y: Any, resume: bool, **options: Any) -> Task:
        """Look at the targets, and say what is to be fitted."""
        raise NotImplementedError

    def _encode(self, rows: Rows) -> Rows:
        """Put other rows' targets into the form that the loss reads."""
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
        draft = copy(self) if resume else unfitted(self)
        draft.__dict__.pop("validation_loss_curve_", None)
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
            validation = self._read(X_val, y_val, None, reset=False)
            Survey(validation, column_names(self), centred=False).check_columns()
            return rows, validation
        if self.validation_fraction is None:
            return rows, None
        return hold_out(rows, self.validation_fraction, self._classifies, seed)

    def _start(
        self, task: Task, given: Given, resume: bool, memory: Memory | None = None
    ) -> tuple[Objective, Point]:
        textbook = self._textbook
        if not resume:
            feature_map = resolve_map(self.feature_map, type(self)._default_map)
            return fresh_start(task, feature_map, given, textbook)
        return resumed_start(task, *self._fitted(), given, textbook, memory)

    def _stepper(
        self, objective: Objective, start: Point, seed: int, resume: bool, stream: bool = False
    ) -> Stepper:
        rule = resolve_rule(self.solver)
        pace = Pace(self.alpha, None if stream and rule is None else self.batch_size, seed)
        return make_stepper(
            objective, start, rule, pace, self._stepping if resume else None, stream
        )

    def _descend(
        self,
        objective: Objective,
        stepper: Stepper,
        start: Point,
        validation: Rows | None,
        hooks: Hooks,
    ) -> tuple[Descent, str | None]:
        """Return the descent, and a warning if it needs one."""
        stopping = Stopping(self.max_iter, self.tol, self.criterion, self.n_iter_no_change)
        validate = None
        if validation is not None:
            validate = partial(objective.mean_loss, rows=self._encode(validation))
        with watching(hooks, partial(self._snapshot, objective, stepper)) as watch:
            descent = descend(stepper, start, stopping, validate, watch)
        warning = judge(descent, stepper, stopping)
        separable = self.tol is not None and is_separable(objective, descent)
        return descent, SEPARABLE if separable else warning

    def _note_history(self, objective: Objective, history: History, extend: bool = False) -> None:
        if extend:
            self.__dict__ |= extend_history(self, objective.design, history, self._flat)
        else:
            self.__dict__ |= describe_history(
                objective.design, history, self._flat, self._classifies
            )

    def _note_result(
        self,
        objective: Objective,
        stepper: Stepper,
        descent: Descent,
        *summaries: Any,
    ) -> None:
        point = descent.point
        self.__dict__ |= self._describe(objective, point.theta)
        self.stop_reason_ = descent.reason
        self.alpha_ = float(stepper.alpha)
        self._stepping = save_stepper(stepper, point)
        root = getattr(objective, "root", None)
        memory = Memory(objective.moments, objective.count, root, *summaries)
        self._memory = stored.pack_memory(memory)

    def _describe(self, objective: Objective, theta: Array) -> dict[str, Any]:
        named = hasattr(self, "feature_names_in_")
        attributes = describe_model(objective, theta, column_names(self), named, self._flat)
        return attributes | {"_model": stored.pack_model(objective, theta)}

    def _snapshot(self, objective: Objective, stepper: Stepper, descent: Descent) -> dict[str, Any]:
        """Return the attributes of an estimator that predicts as if the descent had stopped."""
        snapshot = copy(self)
        snapshot._note_history(objective, descent.history)
        snapshot._note_result(objective, stepper, replace(descent, reason="callback"))
        return snapshot.__dict__

    def _objective_on(self, X: Any, y: Any, sample_weight: Any) -> Objective:
        """Return the fitted model's objective on the given rows."""
        design, probe = self._fitted()[0], copy(self)
        probe.l2, probe.batch_size = self.l2_, None
        with borrowed_threads():
            task = probe._task(self._rows_to_score(X, y, sample_weight), y, resume=True)
            return task.objective(design.feature_map, design)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
