"""The user's rows as a picture needs them: a sample to draw, and made-up rows to predict on."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, cast

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_consistent_length

from skgd._caching import cached_property
from skgd._data import dense
from skgd._schema import (
    DURATIONS,
    EMPTY,
    NAIVE,
    NUMBERS,
    ZONED,
    Column,
    Schema,
    decode_array,
    decode_series,
    is_lazy,
)
from skgd._types import Array
from skgd.plot._style import Variable
from skgd.plot._subject import Subject

# More points than this only make the picture slower; wide rows are limited by their values.
MAX_POINTS, MAX_VALUES = 20_000, 4_000_000
# Points per turn of the fastest wave.
POINTS_PER_TURN = 16
# So many columns decide which rows are drawn.
KEY_COLUMNS = 8
# Behind a transformer, a column of so few whole numbers may be encoded as categories.
FEW_WHOLE_NUMBERS = 100
# The days since 1970 that pictures show. With its margins, an axis must end within the year 9999.
EARLIEST_SHOWN, LATEST_SHOWN = np.array(["1000", "7000"], "datetime64[D]").astype(int)


class Points:
    """A sample of X and y that does not depend on the order of the rows.

    `values` has each column that can be read, by position, as numbers. Those of categories are
    positions in `levels`.
    """

    def __init__(self, subject: Subject, X: Any, y: Any) -> None:
        if is_lazy(X):
            raise ValueError("Pictures need data in memory. Pass a computed sample of the rows.")
        check_consistent_length(X, y)
        self.subject, self.all_y = subject, np.asarray(y)
        self.y_name = y.name if isinstance(getattr(y, "name", None), str) and y.name else "y"
        self._framed = nw.dependencies.is_into_dataframe(X)
        self._all: Any = nw.from_native(X, eager_only=True) if self._framed else _rows_first(X)
        n_rows, n_columns = self._all.shape
        named = self._framed and all(isinstance(name, str) for name in self._all.columns)
        self.names = list(self._all.columns) if named else [f"x{j}" for j in range(n_columns)]
        self.notes = subject.notes + self._drop_far_times()
        n_rows = self._all.shape[0]
        size = min(n_rows, MAX_POINTS, MAX_VALUES // n_columns + 1)
        self.notes += [f"{size:,} of {n_rows:,} rows"] * (size < n_rows)
        rows = self._in_own_order()[np.arange(size) * n_rows // size]
        self._sample = cast(Any, self._all[rows] if self._framed else dense(self._all[rows]))
        self.X, self.y = (
            self._sample.to_native() if self._framed else self._sample,
            self.all_y[rows],
        )
        self.columns = {j: c for j in range(n_columns) if (c := self._read(self._sample, j))}
        self.values = {j: np.asarray(c.values, dtype=np.float64) for j, c in self.columns.items()}
        self.levels = {j: c.levels for j, c in self.columns.items() if c.levels}
        self.times = [j for j, c in self.columns.items() if c.kind in (NAIVE, ZONED)]

    def _drop_far_times(self) -> list[str]:
        """Leave out rows with a time that no axis can show, such as 9999-12-31, and say so."""
        is_far = np.zeros(self._all.shape[0], bool)
        may_hold_times = self._framed or self._all.dtype.kind in "OM"
        for column in range(self._all.shape[1]) if may_hold_times else ():
            first = self._read(self._all[:1], column)  # this spares reading the other columns
            if first and first.kind in (NAIVE, ZONED, EMPTY):
                read = self._read(self._all, column)
                if read and read.kind in (NAIVE, ZONED):
                    is_far |= (read.values < EARLIEST_SHOWN) | (read.values > LATEST_SHOWN)
        if not is_far.any():
            return []
        if is_far.all():
            raise ValueError("Every row has a time outside the years 1000 to 7000.")
        self._all = self._all[np.flatnonzero(~is_far)]
        self.all_y = self.all_y[~is_far]
        return [f"without {is_far.sum():,} rows whose time is outside the years 1000 to 7000"]

    def variable(self, column: int) -> Variable:
        return Variable(self.names[column], column in self.times, self.columns[column].zone)

    def all_values(self, column: int) -> Array:
        read = self._read(self._all, column)
        assert read is not None
        return np.asarray(read.values, dtype=np.float64)

    def rows(self, positions: Array) -> Any:
        """Return some of all the rows, as the user passed them."""
        return self._all[positions].to_native() if self._framed else self._all[positions]

    def choose(self, columns: Any, most: int, categories: bool = False) -> list[int]:
        """Return the columns that the user named, or those that matter most, in their order."""
        usable = [j for j in self.values if categories or j not in self.levels]
        if columns is not None:
            listed = [columns] if isinstance(columns, str | int | np.integer) else columns
            chosen = list(map(Schema(len(self.names), tuple(self.names), True).position, listed))
            if not set(chosen) <= set(usable):
                raise ValueError(
                    f"Only numbers and times can be drawn, but got columns {columns!r}."
                )
            return chosen
        usable = [j for j in usable if len(self.distinct(j)) > 1]
        if not usable:
            raise ValueError("X has no column of numbers or times that varies.")
        if len(usable) > most:  # a flag makes a poor axis
            flags = [] if categories else [j for j in usable if len(self.distinct(j)) == 2]
            usable = sorted(usable, key=lambda j: (j in flags, -self._importance(j)))[:most]
        return sorted(usable)

    def distinct(self, column: int) -> Array:
        values = self.values[column]
        return np.unique(values[values == values])

    def grid(self, column: int, fewest: int, most: int, margin: float = 0.0) -> Array:
        """Return values across a column, close enough to resolve the model's waves."""
        values = self.distinct(column)
        if self._is_discrete(column):
            return values
        size, room = (
            int(np.clip(POINTS_PER_TURN * self.turns(column), fewest, most)),
            margin * np.ptp(values),
        )
        return np.linspace(values[0] - room, values[-1] + room, size)

    def turns(self, column: int) -> float:
        turns = self.subject.turns()
        # Behind a transformer, any of the waves may depend on this column.
        return max(turns.values(), default=0) if self.subject.before else turns.get(column, 0)

    def predict(self, method: Any, settings: dict[int, Array]) -> Array:
        """Apply `method` to `made_up` rows."""
        size, step = len(next(iter(settings.values()))), MAX_VALUES // len(self.names) + 1
        parts = ({j: v[i : i + step] for j, v in settings.items()} for i in range(0, size, step))
        return np.concatenate([method(self.made_up(part)) for part in parts])

    def held(self, shown: list[int]) -> list[str]:
        """Return a note on where the columns that are not `shown` are held."""
        others = sorted(
            (j for j in self.values if j not in shown), key=lambda j: j not in self.levels
        )
        listed = ", ".join(
            f"{self.names[j]} = {self.written(j, self.typical[j])}" for j in others[:3]
        )
        more = ", …" if len(others) > 3 else ""
        return [f"others at their median or commonest level ({listed}{more})"] if others else []

    def written(self, column: int, value: float) -> str:
        if np.isnan(value):
            return "missing"
        if column in self.times:
            return str(_as_times(np.array(value)).astype("datetime64[D]"))
        return str(self.levels[column][int(value)]) if column in self.levels else f"{value:.4g}"

    @cached_property
    def typical(self) -> dict[int, float]:
        """Each column's median, or its commonest level."""
        typical = {}
        for j, values in self.values.items():
            distinct, counts = np.unique(values[values == values], return_counts=True)
            if j in self.levels and len(distinct):
                commonest = distinct[counts == counts.max()]
                typical[j] = min(commonest, key=lambda code: self.written(j, code))
            else:
                typical[j] = np.append(distinct, np.nan)[
                    counts.cumsum().searchsorted(counts.sum() / 2)
                ]
        return typical

    def made_up(self, settings: dict[int, Array]) -> Any:
        """Return rows like the user's, with the given columns and the others `typical`."""
        size = len(next(iter(settings.values())))
        if not self._framed and self._sample.dtype.kind in "fiub":
            matrix = np.tile(list(self.typical.values()), (size, 1))
            matrix[:, list(settings)] = np.transpose(list(settings.values()))
            return matrix
        columns = [self._column(j, settings.get(j), size) for j in range(len(self.names))]
        if not self._framed:
            return np.column_stack([values.astype(object) for values in columns])
        parts = [nw.maybe_reset_index(series.to_frame()) for series in columns]
        return nw.concat(parts, how="horizontal").to_native()

    def _column(self, j: int, values: Array | None, size: int) -> Any:
        own = self._sample[:, j]
        if values is None or self._is_discrete(j):  # real rows keep their dtype
            known = self.values.get(j, np.zeros(1))
            order = known.argsort()
            wanted = np.full(size, self.typical.get(j, 0)) if values is None else values
            return own[order[known[order].searchsorted(wanted).clip(0, len(known) - 1)]]
        kind = self.columns[j].kind
        if kind != NUMBERS:
            values = (
                _as_times(values) - np.datetime64(0, "us")
                if kind == DURATIONS
                else _as_times(values)
            )
        if not self._framed:
            return values
        series = nw.new_series("new", values, backend=own.implementation).alias(own.name)
        if kind != ZONED:
            return series
        zone = getattr(self.columns[j].zone, "key", None) or "UTC"
        return series.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)

    def _is_discrete(self, column: int) -> bool:
        values = self.distinct(column)
        whole = len(values) <= FEW_WHOLE_NUMBERS and not (values % 1).any()
        return column in self.levels or (whole and bool(self.subject.before))

    def _importance(self, column: int) -> float:
        if not self.subject.before:
            return self.subject.estimator.feature_importances_[column]
        values = self.values[column][:: len(self.y) // 200 + 1]
        return self.predict(self.subject.scores, {column: values}).std(axis=0).sum()

    def _read(self, X: Any, j: int) -> Column | None:
        with suppress(ValueError, TypeError):  # a transformer may take what skgd does not
            if self._framed:
                return decode_series(X[:, j])
            values = dense(X[:, [j]])[:, 0] if sparse.issparse(X) else X[:, j]
            return (
                Column(values, NUMBERS)
                if values.dtype.kind in "fiub"
                else decode_array(values, f"x{j}")
            )
        return None

    def _in_own_order(self) -> Array:
        """Return the positions of the rows, sorted by a hash of their values."""
        n_rows, n_columns = self._all.shape
        target = self.all_y.reshape(n_rows, -1)[:, 0]
        columns = [
            self._read(self._all, j) for j in range(0, n_columns, n_columns // KEY_COLUMNS + 1)
        ]
        keys = np.zeros(n_rows, np.uint64)
        for column in filter(
            None, [*columns, Column(target, NUMBERS) if target.dtype.kind in "fiub" else None]
        ):
            values = np.asarray(column.values, dtype=np.float64)
            if column.levels:
                ranks = np.append(np.argsort(np.argsort(list(map(str, column.levels)))), -1.0)
                values = ranks[np.nan_to_num(values, nan=-1).astype(np.intp)]
            keys ^= values.view(np.uint64)
            keys ^= keys >> np.uint64(29)
            keys *= np.uint64(0x9E3779B97F4A7C15)
        # Sorting keys that end in their position is several times quicker than argsort.
        position = np.uint64(2 ** int(n_rows).bit_length() - 1)
        return (np.sort(keys & ~position | np.arange(n_rows, dtype=np.uint64)) & position).astype(
            np.intp
        )


def _rows_first(X: Any) -> Any:
    return sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)


def _as_times(days: Array) -> Array:
    return np.rint(days * 86_400e6).astype("datetime64[us]")
