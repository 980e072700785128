"""The basis of a map that is given by `terms`, and perhaps `start`, `derivatives` and `names`."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from skgd._data import BLOCK_VALUES, LARGEST, ColumnStats, dense
from skgd._types import Array, Matrix
from skgd.features.basis import Basis, Expansion
from skgd.features.text import quoted

# The relative steps at which first and second central differences have their least error.
FIRST_DIFFERENCE, SECOND_DIFFERENCE = 6e-6, 1e-4
# Which columns a term reads is tried on so many rows, for up to so many columns.
PROBE_ROWS, PROBED_COLUMNS = 64, 200


@dataclass(frozen=True, eq=False)
class CustomBasis(Basis, tag="custom"):
    #: A copy of the user's map, with ``params_`` and ``n_terms_``.
    feature_map: Any
    columns: Array
    #: A row per column, which marks the terms that were seen to change with it.
    changes: Array | None = None

    @classmethod
    def of(cls, feature_map: Any, columns: Array, stats: ColumnStats) -> CustomBasis:
        stats.check_columns(may_miss=~np.isin(np.arange(stats.schema.n_columns), columns))
        if len(categories := stats.schema.split(columns)[1]):
            raise ValueError(
                f"Column {stats.schema.names[categories[0]]!r} of X holds text or categories, and "
                f"{feature_map!r} takes numbers. Choose its columns, and add Categories()."
            )
        block = stats.sample.sample(max(BLOCK_VALUES // 2 // stats.schema.n_columns, 64)).whole()
        basis = cls(feature_map, columns)
        X, w = basis._visible(block.X), np.ones(len(block.y)) if block.w is None else block.w
        feature_map.params_ = np.array(feature_map.start(X.copy(), w.copy()), np.float64).ravel()
        terms = checked_terms(feature_map, X, basis.params)
        feature_map.n_terms_ = terms.shape[1]
        _refuse_flat_start(feature_map, X, terms)
        half = len(X) // 2 + 1
        again, sizes = checked_terms(feature_map, X[:half], basis.params), np.abs(terms).max(axis=0)
        if again.shape != terms[:half].shape or (np.abs(again - terms[:half]) > 1e-5 * sizes).any():
            raise ValueError(
                f"The terms that {feature_map!r} gives a row depend on the other rows, so they "
                "would differ between fit and predict. Put such a step, like a scaler, in a "
                "Pipeline."
            )
        few, rolled = X[:PROBE_ROWS], np.roll(X, len(X) // 2 + 1, axis=0)[:PROBE_ROWS]
        if not 1 < len(columns) <= PROBED_COLUMNS:
            return basis
        others = (np.where(own, rolled, few) for own in np.eye(len(columns), dtype=bool))
        moves = [
            checked_terms(feature_map, other, basis.params) - terms[:PROBE_ROWS] for other in others
        ]
        changes = (np.abs(moves) > 1e-12 * sizes).any(axis=1)
        return replace(basis, changes=changes | ~changes.any(axis=0))

    def seen_to_read(self) -> tuple[Array, Array] | None:
        if self.changes is None:
            return None
        columns, terms = np.nonzero(self.changes)
        return terms, self.columns[columns]

    @property
    def n_terms(self) -> int:
        return self.feature_map.n_terms_

    @property
    def params(self) -> Array:
        return self.feature_map.params_

    def with_params(self, params: Array) -> CustomBasis:
        if len(params) == 0:
            return self
        moved = copy(self.feature_map)
        moved.params_ = params
        return replace(self, feature_map=moved)

    def expand(self, X: Matrix, params: Array) -> Expansion:
        owner, X = self.feature_map, self._visible(X)
        terms = checked_terms(owner, X, params)
        if len(params) == 0:
            return Expansion(terms)

        @cache
        def derivatives(order: int) -> Array:
            if order == 2:
                steps = nudged_terms(owner, X, params, SECOND_DIFFERENCE)
                return np.array([(above - 2 * terms + below) / h**2 for h, above, below in steps])
            slopes = np.asarray(owner.derivatives(X.copy(), params), dtype=np.float64)
            # A NaN makes the solver refuse a step to terms that are too large to be squared.
            return np.where(np.abs(terms) < LARGEST, slopes.reshape(-1, *terms.shape), np.nan)

        return Expansion(
            terms,
            lambda coef: (derivatives(1) @ coef).T,
            lambda factors, order: np.hstack(list(factors @ derivatives(order))),
        )

    def width(self, sparse: bool) -> int:
        return len(self.columns) + self.n_terms * (1 + len(self.params))

    def names(self, columns: list[str]) -> list[str]:
        names = list(self.feature_map.names([quoted(columns[j]) for j in self.columns]))
        if len(names) != self.n_terms:
            raise ValueError(
                f"{self.feature_map!r} has {self.n_terms} terms but gives {len(names)} names."
            )
        return names

    def param_names(self, columns: list[str]) -> list[str]:
        label = type(self.feature_map).__name__.lower()
        return [f"θ{j} of {label}" for j in range(len(self.params))]

    def _visible(self, X: Matrix) -> Array:
        return dense(X[:, self.columns])


def _refuse_flat_start(feature_map: Any, X: Array, terms: Array) -> None:
    """A constant term gets no coefficient, and without one its parameters have no gradient."""
    is_flat = np.ptp(terms, axis=0) == 0
    if not (is_flat.any() and np.ptp(X, axis=0).all()):
        return
    for _, nudged, _ in nudged_terms(feature_map, X, feature_map.params_, SECOND_DIFFERENCE):
        if is_flat.all() or np.ptp(nudged[:, is_flat], axis=0).any():
            raise ValueError(
                f"At its starting parameters, {feature_map.params_}, a term of {feature_map!r} is "
                "the same in every row, so a descent cannot tell which way to go. Let start() "
                "return other values."
            )


def checked_terms(feature_map: Any, X: Array, params: Array) -> Array:
    """Call user code, on a copy that it may write to."""
    terms = np.asarray(dense(feature_map.terms(X.copy(), params)), dtype=np.float64)
    if terms.ndim not in (1, 2) or len(terms) != len(X):
        raise ValueError(
            f"feature_map {feature_map!r} returned shape {terms.shape} for {len(X)} rows. It must "
            "return one row of terms for each row of X."
        )
    return terms.reshape(len(X), -1)


def nudged_terms(
    feature_map: Any, X: Array, params: Array, share: float
) -> Iterator[tuple[float, Array, Array]]:
    """Yield, for each parameter, a small step and the terms on either side of it."""
    sizes = np.maximum(np.abs(params), 0.1 * np.abs(getattr(feature_map, "params_", 0)))
    for move in np.diag(share * np.where(sizes > 0, sizes, 1)):
        above, below = (checked_terms(feature_map, X, params + way) for way in (move, -move))
        yield move.sum(), above, below
