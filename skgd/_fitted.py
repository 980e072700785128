"""What a fitted estimator can do, apart from fitting again."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skgd._copying import plain_copy
from skgd._data.rows import Rows
from skgd._fitting import stored
from skgd._objective.design import Design
from skgd._reporting.formula import write_formula
from skgd._reporting.scores import Scorer
from skgd._schema.schema import Schema
from skgd._types import Array
from skgd._validation.inputs import column_names, is_lazy, read_columns, read_rows
from skgd.features._text import quoted


class FittedModel(BaseEstimator):
    """Predicts from the centred form of the model, which `_fitting.stored` describes."""

    _read_y: ClassVar[Callable[[Any], Array]]
    _classifies: ClassVar[bool]
    #: Whether the results drop the axis of the outputs, as they do for a one-dimensional target.
    _flat = False
    _schema: Schema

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
            f"# {quoted(names[j])} is in days since 1970-01-01 UTC" for j in self._schema.times
        ]
        return "\n".join(
            [write_formula(*self._fitted(), moments, self._output_names(), names, digits), *notes]
        )

    @property
    def term_names_(self) -> Array:
        """The name of each term, in the order of ``coef_``."""
        check_is_fitted(self)
        return np.array(self.feature_map_._names(column_names(self)), dtype=object)

    def _output_names(self) -> list[str]:
        raise NotImplementedError

    def _fitted(self) -> tuple[Design, Array]:
        return stored.unpack_design(self.feature_map_, self._model), self._model["theta"]

    def _at(self, user: Array) -> Self:
        """Return a copy that predicts with one row of the paths."""
        moved = copy(self)
        moved._model = self._model | {"theta": self._fitted()[0].from_user(user)}
        return moved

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
        from skgd._dask.frames import map_rows

        return map_rows(partial(scorer, finish=finish), self._schema, X, result)

    def _read(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> Rows:
        return read_rows(self, X, y, sample_weight, type(self)._read_y, reset)

    def _rows_to_score(self, X: Any, y: Any, sample_weight: Any) -> Rows:
        check_is_fitted(self)
        return self._read(X, y, sample_weight, reset=False).require_some()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __copy__(self) -> Self:
        return plain_copy(self)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_schema": vars(self._schema)} if "_schema" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_model" in state:
            stored.check_format(state["_model"])
            state = state | {"_schema": stored.unpack_schema(state)}
            state.pop("_time_columns", None)
        super().__setstate__(state)
