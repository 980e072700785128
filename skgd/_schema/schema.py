"""What the columns were in the fit, which later input is checked against."""

from __future__ import annotations

import datetime as dt
import warnings
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from skgd._caching import cached_property
from skgd._schema.columns import (
    CATEGORIES,
    DURATIONS,
    EMPTY,
    NAIVE,
    NUMBERS,
    ZONED,
    Column,
    mixture,
)
from skgd._schema.levels import Level, LevelIndex, LevelTally, as_number, looked_up
from skgd._schema.table import Table, is_frame, read_table
from skgd._schema.zones import Zone
from skgd._types import Array, Matrix
from skgd.storage import Record


@dataclass(frozen=True)
class Schema(Record, tag="schema"):
    n_columns: int
    #: A frame's column labels, as text.
    labels: tuple[str, ...] | None = None
    #: Whether the labels were all strings. scikit-learn takes no others for names.
    named: bool = False
    #: The position and kind of each column that does not hold numbers.
    kinds: dict[int, str] = field(default_factory=dict)
    #: False if the model comes from format 1, which recorded durations as numbers.
    knows_durations: bool = True
    #: The levels of each column of categories, whose decoded values are positions in these.
    levels: dict[int, tuple[Level, ...]] = field(default_factory=dict)
    zones: dict[int, Zone] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for column, zone in self.zones.items():  # pickles from before 0.4 hold any tzinfo
            self.zones[column] = Zone.of_tzinfo(zone)

    @property
    def names(self) -> list[str]:
        return list(self.labels) if self.named and self.labels else _default_names(self.n_columns)

    @property
    def feature_names(self) -> Array | None:
        return np.array(self.labels, dtype=object) if self.named else None

    @property
    def times(self) -> list[int]:
        return [column for column, kind in self.kinds.items() if kind in (NAIVE, ZONED)]

    def kind(self, column: int) -> str:
        return self.kinds.get(column, NUMBERS)

    def value(self, column: int, number: float) -> Any:
        """Undo the decoding of a time, to the second. Other numbers stay as they are."""
        if column not in self.times:
            return number
        time = np.datetime64(round(number * 86_400), "s").item()
        if self.kinds[column] == NAIVE or not isinstance(time, dt.datetime):
            return time
        offset = self.zones[column].offset_at(time) if column in self.zones else dt.timedelta()
        return time.replace(tzinfo=dt.UTC).astimezone(dt.timezone(offset))

    def written(self, column: int, number: float) -> str:
        value = self.value(column, number)
        return (
            f"{value:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
            if isinstance(value, dt.datetime)
            else f"{value:.10g}"
        )

    def split(self, columns: Array) -> tuple[Array, Array]:
        """Return the columns that hold numbers or times, and those that hold categories."""
        if not self.levels:
            return columns, columns[:0]
        is_category = np.isin(columns, list(self.levels))
        return columns[~is_category], columns[is_category]

    def position(self, column: Any) -> int:
        """Return the position of a column that is given by name or by position."""
        names = self.names
        if isinstance(column, str) and column in names:
            return names.index(column)
        whole = isinstance(column, int | np.integer) and not isinstance(column, bool)
        if whole and -len(names) <= column < len(names):
            return int(column) % len(names)
        shown = ", ".join(map(repr, names[:10])) + (", ..." if len(names) > 10 else "")
        raise ValueError(f"There is no column {column!r}. X has {len(names)} column(s): {shown}.")

    def read(self, X: Any, owner: str, min_rows: int = 1) -> Matrix:
        """Return X as numbers, after checking its columns on behalf of the estimator `owner`."""
        labels = column_labels(X)
        if labels is not None and tuple(labels) != self.labels:  # the better error, so it is first
            self._validate(X, owner)
            self._check_labels(labels)
        table = read_table(X, min_rows)
        if labels is None and (self.named or table.values.shape[1] != self.n_columns):
            self._validate(table.values, owner)
        return self.conform(table)

    def decode(self, X: Any) -> Matrix:
        """Return X as numbers. It may have no rows."""
        return self.conform(read_table(X, min_rows=0))

    def conform(self, table: Table) -> Matrix:
        """Return the values of a table, or refuse it if a column has changed its kind."""
        values = table.values
        for column in sorted({*self.kinds, *table.kinds}):
            was, now = self.kind(column), table.kinds.get(column, NUMBERS)
            if now == NUMBERS and _is_all_nan(values, column):  # as pandas stores an empty column
                now = EMPTY
            if was == now == CATEGORIES:
                own = table.details[column]
                values[:, column] = self._indexes[column].recoded(own.values, own.levels)
            elif was == EMPTY and now == CATEGORIES:
                self._warn_of_late_categories(column)
                values[:, column] = np.nan
            elif was == now or EMPTY in (was, now) or self._is_unrecorded(was, now):
                continue
            elif (was, now) == (NUMBERS, CATEGORIES) and _are_flags(table.details[column]):
                own = table.details[column]
                values[:, column] = looked_up(own.values, map(as_number, own.levels))
            elif now == NUMBERS and self._takes_numbers_as_levels(values, column):
                numbers, codes = np.unique(values[:, column], return_inverse=True)
                codes = np.where(np.isnan(values[:, column]), np.nan, codes)
                values = values.astype(np.float64)  # a copy, as this may be the user's array
                values[:, column] = self._indexes[column].recoded(codes, numbers.tolist())
            else:
                raise ValueError(
                    f"Column {self.names[column]!r} held {was} in fit, and now holds {now}. "
                    "Convert it to the same kind."
                )
        return values

    @cached_property
    def _indexes(self) -> dict[int, LevelIndex]:
        return {column: LevelIndex(levels) for column, levels in self.levels.items()}

    def _takes_numbers_as_levels(self, values: Matrix, column: int) -> bool:
        """If no level is written like a number, numbers are more likely some encoder's codes."""
        if column not in self.levels or not isinstance(values, np.ndarray):
            return False
        names_rows = not self.levels[column]
        return names_rows or bool(self._indexes[column].by_number)

    def _warn_of_late_categories(self, column: int) -> None:
        warnings.warn(
            f"Column {self.names[column]!r} had no values in fit, or in the first batch, so its "
            "categories have no effect. Fit first on rows that hold them.",
            stacklevel=2,
        )

    def _is_unrecorded(self, was: str, now: str) -> bool:
        return (was, now) == (NUMBERS, DURATIONS) and not self.knows_durations

    def _validate(self, X: Any, owner: str) -> None:
        """Let scikit-learn warn or raise about names and width, in words that its users know."""
        estimator = type(owner, (BaseEstimator,), {"n_features_in_": self.n_columns})()
        estimator.feature_names_in_ = self.feature_names
        validate_data(estimator, X, reset=False, skip_check_array=True)

    def _check_labels(self, labels: list[Any]) -> None:
        """Refuse changed labels that are not strings, which scikit-learn lets pass."""
        if self.labels is None or self.named or isinstance(labels[0], str):
            return
        now, positions = tuple(map(str, labels)), tuple(map(str, range(self.n_columns)))
        # 0, 1, 2, ... is what pandas puts for no labels, so only another order contradicts it.
        unlabelled = positions in (now, self.labels) and set(now) != set(self.labels)
        if now != self.labels and not unlabelled:
            column = next(j for j, label in enumerate(now) if label != self.labels[j])
            raise ValueError(
                f"Column {column} of X was labelled {self.labels[column]} in fit, and is now "
                f"labelled {now[column]}. Put the columns in the same order or, to go by position "
                "alone, pass X.to_numpy()."
            )


@dataclass(frozen=True)
class SchemaTally:
    """What part of a table says about its schema. Those of Dask's partitions add up."""

    schema: Schema
    tallies: dict[int, LevelTally]

    @classmethod
    def of(cls, X: Any, table: Table) -> SchemaTally:
        schema, labels = Schema(table.values.shape[1], kinds=table.kinds), column_labels(X)
        if labels is not None:
            named = all(isinstance(label, str) for label in labels)
            schema = replace(schema, labels=tuple(map(str, labels)), named=named)
        tallies = {
            j: LevelTally(
                frozenset(c.levels), len(c.levels), int(np.count_nonzero(c.values >= 0)), c.declared
            )
            for j, c in table.details.items()
            if c.levels
        }
        zones = {j: c.zone for j, c in table.details.items() if c.zone}
        return cls(replace(schema, zones=zones) if zones else schema, tallies)

    def __add__(self, other: SchemaTally) -> SchemaTally:
        kinds, tallies = {}, dict(self.tallies)
        for column in sorted({*self.schema.kinds, *other.schema.kinds}):
            both = sorted({self.schema.kind(column), other.schema.kind(column)} - {EMPTY}) or [
                EMPTY
            ]
            if len(both) > 1:
                raise mixture(self.schema.names[column], *both)
            if both != [NUMBERS]:
                kinds[column] = both[0]
        for column, tally in other.tallies.items():
            tallies[column] = tallies[column] + tally if column in tallies else tally
        zones = dict(self.schema.zones)
        for column, zone in other.schema.zones.items():
            if not np.array_equal(zones.setdefault(column, zone).offsets, zone.offsets):
                zones[column] = Zone.of_tzinfo(dt.UTC)  # as for a mix of zones in one part
        return SchemaTally(replace(self.schema, kinds=kinds, zones=zones), tallies)

    def settled(self) -> Schema:
        names = self.schema.names if self.tallies else []
        levels = {j: tally.settled(names[j]) for j, tally in sorted(self.tallies.items())}
        return replace(self.schema, levels=levels) if levels else self.schema


def _are_flags(column: Column) -> bool:
    """On Dask, this text cannot be told from booleans, so a fit there has read it as numbers."""
    return set(column.levels) <= {"True", "False"}


def _is_all_nan(values: Matrix, column: int) -> bool:
    return isinstance(values, np.ndarray) and bool(np.isnan(values[:, column]).all())


def column_labels(X: Any) -> list[Any] | None:
    return nw.from_native(X, eager_only=True).columns if is_frame(X) else None


@lru_cache(maxsize=1)
def _default_names(n_columns: int) -> list[str]:
    return [f"x{j}" for j in range(n_columns)]
