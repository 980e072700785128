"""Find the skgd estimator inside what the user passes."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skgd._estimators.base import BaseDescent
from skgd._model import Model
from skgd._types import Array, Matrix
from skgd.features.text import quoted

# Pictures of a run that diverged end where its loss passes this many times the first. The errors
# are then about five times as large as at the start, so both ends can still be seen.
LEGIBLE_GROWTH = 30


@dataclass(frozen=True)
class Subject:
    """A fitted estimator, and the transformers that come before it."""

    estimator: Any
    before: tuple[Any, ...] = ()
    #: Whether to show intervals, which hold for the fitted parameters alone.
    intervals: bool = True

    @classmethod
    def of(cls, model: Any) -> Subject:
        before: list[Any] = []
        while not isinstance(model, BaseDescent):
            if isinstance(model, Pipeline):
                before += [
                    step for _, step in model.steps[:-1] if step not in (None, "passthrough")
                ]
                model = model[-1]
            elif hasattr(model, "best_estimator_"):
                model = model.best_estimator_
            else:
                raise ValueError(
                    "Expected a fitted skgd estimator, a Pipeline that ends in one, or a search "
                    f"that was fitted with refit=True, but got {type(model).__name__}."
                )
        check_is_fitted(model)
        subject = cls(model, tuple(before))
        return subject.at(subject.path[subject.n_legible - 1]) if subject.diverged else subject

    @classmethod
    def several(cls, models: Any, name: str | None) -> dict[str | None, Subject]:
        """Accept one model, or a dict of them by name."""
        named = models if isinstance(models, Mapping) else {name: models}
        return {key if key is None else str(key): cls.of(model) for key, model in named.items()}

    def at(self, row: Array) -> Subject:
        """Return the subject as it was at one row of its `path`."""
        moved = copy(self.estimator)
        moved._fit = replace(moved._fit, model=self.model.at(row))
        return Subject(moved, self.before, intervals=False)

    @property
    def model(self) -> Model:
        return self.estimator._fit.model

    @property
    def classifies(self) -> bool:
        return self.model.outputs.classes is not None

    @property
    def path(self) -> Array:
        return self.estimator._fit.history.path

    @property
    def diverged(self) -> bool:
        return self.estimator.stop_reason_ == "diverged"

    @property
    def n_legible(self) -> int:
        """How many rows of `path` precede the blow-up of a divergence; without one, all."""
        too_large = self._growth > LEGIBLE_GROWTH
        return int(too_large.argmax()) if self.diverged and too_large.any() else len(self.path)

    @property
    def legible_path(self) -> Array:
        """The legible rows of `path`, and as much of the next step as is legible."""
        n_rows = self.n_legible
        if n_rows == len(self.path):
            return self.path
        last, following = self.path[n_rows - 1 : n_rows + 1]
        share = np.sqrt(LEGIBLE_GROWTH / self._growth[n_rows])  # as if the loss were a parabola
        return np.vstack([self.path[:n_rows], last + share * (following - last)])

    @property
    def _growth(self) -> Array:
        """The loss at each row of `path`, over the first."""
        losses = self.estimator.loss_curve_[self.estimator.path_steps_]
        return losses / (abs(losses[0]) or 1)

    @property
    def step_name(self) -> str:
        return "step" if self.estimator.batch_size is None else "epoch"

    @property
    def notes(self) -> list[str]:
        """What a caption must say if the model is not the end of the descent."""
        if not self.diverged:
            return []
        step = self.estimator.path_steps_[self.n_legible - 1]
        return [f"the descent diverged; this is {self.step_name} {step:,}"]

    def inputs(self, X: Any) -> Any:
        for step in self.before:
            X = step.transform(X)
        return X

    def scores(self, X: Any) -> Array:
        """Return the predictions or the decision function, with a column per output."""
        return self.estimator._predict(self.inputs(X), lambda _, scores: scores.T)

    def decoded(self, X: Any) -> Matrix:
        """Return rows as the estimator's model reads them."""
        return self.model.schema.decode(self.inputs(X))

    def predictions(self, X: Any) -> Array:
        """Return per row and target the prediction and, if the model has one, its interval."""
        X, n_targets = self.inputs(X), self.model.outputs.n_targets
        parts = [self.estimator.predict(X).reshape(-1, n_targets, 1)]
        if (covariance := self.model.covariance) and covariance.spare >= 1 and self.intervals:
            parts.append(self.estimator.predict_interval(X).reshape(-1, n_targets, 2))
        return np.concatenate(parts, axis=2)

    def end_of(self, column: int) -> float | None:
        """Return the last training value of one of the user's columns, if the model knows it."""
        return None if self.before else self.model.ends.get(column)

    @property
    def mixes_columns(self) -> bool:
        """Whether a column's effect may depend on the others, apart from the pairs of "auto"."""
        reads = (p.seen_to_read() for p in self.model.basis.parts if p.kind != "pair")
        return bool(self.before) or any(
            r is None or len(np.unique(r[0])) < len(r[0]) for r in reads
        )

    def probabilities(self, X: Any) -> Array:
        return self.estimator.predict_proba(self.inputs(X))

    def input_names(self) -> list[str]:
        """Return the names of the estimator's columns, passed on by the transformers if need be."""
        if not self.before or not all(hasattr(s, "get_feature_names_out") for s in self.before):
            return self.model.schema.names
        names = None
        for step in self.before:
            names = step.get_feature_names_out(names)
        return list(map(str, np.asarray(names)))

    def parameter_names(self) -> list[str]:
        """Return a name for each column of `path`."""
        model, columns = self.model, self.input_names()
        names = ["intercept", *(_as_typed(name, columns) for name in model.basis.names(columns))]
        if model.outputs.n_scores > 1:
            outputs = self.estimator.classes_ if self.classifies else model.outputs.names
            names = [f"{name} ({output})" for output in outputs for name in names]
        return names + model.basis.param_names(columns)

    def turns(self) -> dict[int, float]:
        """Return how often the fastest wave on each of the estimator's columns comes round."""
        return dict(sorted(self.model.basis.turns()))


def _as_typed(term: str, columns: list[str]) -> str:
    """A term that is just a column needs no backticks in a picture."""
    return (
        next((name for name in columns if quoted(name) == term), term) if term[:1] == "`" else term
    )
