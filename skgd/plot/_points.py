"""The user's rows as a picture needs them: a sample to draw, and made-up rows to predict on."""

from __future__ import annotations

from typing import Any, cast

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_consistent_length

from skgd._caching import cached_property
from skgd._data import dense
from skgd._schema import NAIVE, ZONED, Schema, decode_series, is_lazy, read_table
from skgd._types import Array
from skgd.plot._style import Variable
from skgd.plot._subject import Subject

# More points than this only make the picture slower; wide rows are limited by their values.
MAX_POINTS, MAX_VALUES = 20_000, 4_000_000
# Points per turn of the fastest wave.
POINTS_PER_TURN = 16


class Points:
    """A sample of X and y. `values` has the columns that are numbers or times, by position."""

    def __init__(self, subject: Subject, X: Any, y: Any) -> None:
        if is_lazy(X):
            raise ValueError("Pictures need data in memory. Pass a computed sample of the rows.")
        check_consistent_length(X, y)
        self.subject = subject
        self.y_name = y.name if isinstance(getattr(y, "name", None), str) and y.name else "y"
        framed = nw.dependencies.is_into_dataframe(X) and all(
            isinstance(name, str) for name in nw.from_native(X).columns
        )
        X = nw.from_native(X, eager_only=True) if framed else _rows_first(X)
        n_rows, n_columns = X.shape
        size = min(n_rows, MAX_POINTS, MAX_VALUES // n_columns + 1)
        rows = np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))
        self.notes = [f"{size:,} of {n_rows:,} rows"] if size < n_rows else []
        self.y = np.asarray(y)[rows]
        self._sample = cast(Any, X[rows] if framed else dense(X[rows]))
        self.X = self._sample.to_native() if framed else self._sample
        self.names = list(X.columns) if framed else [f"x{j}" for j in range(n_columns)]
        if framed:
            usable = {j: s for j, s in enumerate(self._sample.iter_columns()) if _has_axis(s.dtype)}
            read = {j: decode_series(series) for j, series in usable.items()}
            self.values = {j: np.asarray(c.values, dtype=np.float64) for j, c in read.items()}
            self.times = {j: c.kind for j, c in read.items() if c.kind in (NAIVE, ZONED)}
        else:
            matrix, kinds, _ = read_table(self.X)
            self.times = {j: kind for j, kind in kinds.items() if kind in (NAIVE, ZONED)}
            self.values = dict(enumerate(matrix.T.astype(np.float64)))

    def variable(self, column: int) -> Variable:
        zone = " (UTC)" if self.times.get(column) == ZONED else ""
        return Variable(self.names[column] + zone, column in self.times)

    def choose(self, columns: Any, most: int) -> list[int]:
        """Return the columns that the user named, or those that matter most, in their order."""
        if columns is not None:
            listed = [columns] if isinstance(columns, str | int) else columns
            chosen = list(map(Schema(len(self.names), tuple(self.names), True).position, listed))
            if not set(chosen) <= set(self.values):
                raise ValueError(
                    f"Only numbers and times can be drawn, but got columns {columns!r}."
                )
            return chosen
        usable = [j for j, values in self.values.items() if np.nanmax(values) > np.nanmin(values)]
        if not usable:
            raise ValueError("X has no column of numbers or times that varies.")
        if len(usable) > most:
            usable = sorted(usable, key=lambda j: -self._importance(j))[:most]
        return sorted(usable)

    def grid(self, column: int, fewest: int, most: int, margin: float = 0.0) -> Array:
        """Return values across a column, close enough to resolve the model's waves."""
        low, high = np.nanmin(self.values[column]), np.nanmax(self.values[column])
        size = int(np.clip(POINTS_PER_TURN * self.turns(column), fewest, most))
        return np.linspace(low - margin * (high - low), high + margin * (high - low), size)

    def turns(self, column: int) -> float:
        turns = self.subject.turns()
        # Behind a transformer, any of the waves may depend on this column.
        return max(turns.values(), default=0) if self.subject.before else turns.get(column, 0)

    def predict(self, method: Any, settings: dict[int, Array]) -> Array:
        """Apply `method` to rows with the given columns, and the others at their median."""
        size, step = len(next(iter(settings.values()))), MAX_VALUES // len(self.names) + 1
        parts = ({j: v[i : i + step] for j, v in settings.items()} for i in range(0, size, step))
        return np.concatenate([method(self._made_up(part)) for part in parts])

    def _importance(self, column: int) -> float:
        if not self.subject.before:
            return self.subject.estimator.feature_importances_[column]
        values = self.values[column][:: len(self.y) // 200 + 1]
        return self.predict(self.subject.scores, {column: values}).std(axis=0).sum()

    @cached_property
    def _medians(self) -> dict[int, float]:
        step = len(self.y) // 2000 + 1
        return {j: np.nanquantile(v[::step], 0.5, method="lower") for j, v in self.values.items()}

    def _made_up(self, settings: dict[int, Array]) -> Any:
        size = len(next(iter(settings.values())))
        if isinstance(self._sample, np.ndarray) and not self.times:
            matrix = np.tile(list(self._medians.values()), (size, 1))
            matrix[:, list(settings)] = np.transpose(list(settings.values()))
            return matrix
        columns = {j: settings.get(j, np.full(size, median)) for j, median in self._medians.items()}
        columns |= {j: _as_times(columns[j]) for j in self.times}
        if isinstance(self._sample, np.ndarray):
            return np.column_stack([values.astype(object) for values in columns.values()])
        frame = self._sample[np.zeros(size, dtype=int)]  # text columns keep their first value
        made = {
            j: nw.new_series(self.names[j], v, backend=frame.implementation)
            for j, v in columns.items()
        }
        for j in (j for j, kind in self.times.items() if kind == ZONED):
            zone = frame.schema[self.names[j]].time_zone
            made[j] = made[j].dt.replace_time_zone("UTC").dt.convert_time_zone(zone or "UTC")
        return nw.maybe_reset_index(frame).with_columns(*made.values()).to_native()


def _rows_first(X: Any) -> Any:
    return sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)


def _has_axis(dtype: Any) -> bool:
    return dtype.is_numeric() or dtype.is_temporal() or dtype == nw.Boolean


def _as_times(days: Array) -> Array:
    return np.rint(days * 86_400e6).astype("datetime64[us]")
