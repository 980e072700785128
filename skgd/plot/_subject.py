"""Find the skgd estimator inside what the user passes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skgd._base import BaseDescent
from skgd._reporting.attributes import user_path
from skgd._types import Array
from skgd._validation.inputs import column_names
from skgd.features._text import quoted
from skgd.features.waves import Waves


@dataclass(frozen=True)
class Subject:
    """A fitted estimator, and the transformers that come before it."""

    estimator: Any
    before: tuple[Any, ...] = ()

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
        return cls(model, tuple(before))

    @classmethod
    def several(cls, models: Any, name: str | None) -> dict[str | None, Subject]:
        """Accept one model, or a dict of them by name."""
        named = models if isinstance(models, Mapping) else {name: models}
        return {key if key is None else str(key): cls.of(model) for key, model in named.items()}

    def at(self, row: Array) -> Subject:
        """Return the subject as it was at one row of its `path`."""
        return Subject(self.estimator._at(row), self.before)

    @property
    def classifies(self) -> bool:
        return self.estimator._classifies

    @property
    def path(self) -> Array:
        return user_path(self.estimator)

    def inputs(self, X: Any) -> Any:
        for step in self.before:
            X = step.transform(X)
        return X

    def scores(self, X: Any) -> Array:
        """Return the predictions or the decision function, with a column per output."""
        return self.estimator._predict(self.inputs(X), np.transpose)

    def probabilities(self, X: Any) -> Array:
        return self.estimator.predict_proba(self.inputs(X))

    def input_names(self) -> list[str]:
        """Return the names of the estimator's columns, passed on by the transformers if need be."""
        if not self.before or not all(hasattr(s, "get_feature_names_out") for s in self.before):
            return column_names(self.estimator)
        names = None
        for step in self.before:
            names = step.get_feature_names_out(names)
        return list(map(str, np.asarray(names)))

    def parameter_names(self) -> list[str]:
        """Return a name for each column of `path`."""
        estimator, columns = self.estimator, self.input_names()
        names, learned = ["intercept"], []
        for part in estimator.feature_map_._leaves():
            terms = [_as_typed(name, columns) for name in part._names(columns)]
            names += terms
            if isinstance(part, Waves):
                per_wave = len(terms) // max(len(part.learned_), 1)
                learned += [f"θ of {terms[per_wave * j]}" for j in np.flatnonzero(part.learned_)]
            else:
                learned += [f"θ{j} of {part._label()}" for j in range(len(part.params_))]
        if np.size(estimator.intercept_) > 1:
            outputs = estimator.classes_ if self.classifies else estimator._output_names()
            names = [f"{name} ({output})" for output in outputs for name in names]
        return names + learned

    def turns(self) -> dict[int, float]:
        """Return how often the fastest wave on each of the estimator's columns comes round."""
        turns: dict[int, float] = {}
        for part in self.estimator.feature_map_._leaves():
            if isinstance(part, Waves):
                counts = np.abs(part.frequencies_) * part.span_ / (2 * np.pi)
                for column, count in zip(part.wave_columns_.tolist(), counts, strict=True):
                    turns[column] = max(turns.get(column, 0), count)
        return turns


def _as_typed(term: str, columns: list[str]) -> str:
    """A term that is just a column needs no backticks in a picture."""
    return (
        next((name for name in columns if quoted(name) == term), term) if term[:1] == "`" else term
    )
