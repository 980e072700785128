"""Find the classes, number the labels and apply the class weights."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from skgd._data import MemoryRows, Rows
from skgd._schema import is_missing
from skgd._types import Array

MAX_CLASSES = 10_000


@dataclass(frozen=True)
class Tally:
    """The distinct labels in order, and the weight of each."""

    labels: Array
    totals: Array

    @classmethod
    def of(cls, part: MemoryRows) -> Tally:
        labels = distinct(part.y)
        codes = _codes(part.y, labels)
        if part.w is not None:
            return cls(labels, np.bincount(codes, part.w))
        second = np.count_nonzero(codes)
        counts = [part.n_rows - second, second] if len(labels) == 2 else np.bincount(codes)
        return cls(labels, np.array(counts, dtype=np.float64))

    def __add__(self, other: Tally) -> Tally:
        labels = distinct(np.concatenate([self.labels, other.labels]))
        totals = self.among(labels) + other.among(labels)
        return Tally(labels, totals)

    def among(self, classes: Array) -> Array:
        """Return the weight of each of `classes`, which must include the labels."""
        if classes is self.labels:
            return self.totals
        if unknown := set(self.labels.tolist()) - set(classes.tolist()):
            raise ValueError(
                f"y has the label {min(unknown)!r}, which is not among the classes "
                f"{classes.tolist()[:20]}."
            )
        return np.bincount(np.searchsorted(classes, self.labels), self.totals, len(classes))


def distinct(y: Array) -> Array:
    """Return the sorted labels, or refuse a y that cannot be class labels."""
    if y.dtype == object:
        labels = _distinct_objects(y)
    elif y.dtype.kind in "fiub" and _holds_only(y, low := y.min(), high := y.max()):
        labels = np.array([low, high] if low < high else [low])
    else:
        labels = np.unique(y)
    if labels.dtype.kind == "f":
        _require_whole(labels)
    if len(labels) > MAX_CLASSES:
        raise ValueError(f"y has {len(labels):,} classes, and the limit is {MAX_CLASSES:,}.")
    return labels


def _holds_only(y: Array, low: Any, high: Any) -> bool:
    neighbours = y.dtype.kind != "f" and int(high) - int(low) < 2
    return neighbours or bool(((y == low) | (y == high)).all())


def _require_whole(labels: Array) -> None:
    if not (np.isfinite(labels) & (labels == np.round(labels))).all():
        raise ValueError(
            "Unknown label type: continuous. y has values that are not whole numbers, and a "
            "classifier needs classes. To predict a number, use GDLinearRegressor."
        )


def _distinct_objects(y: Array) -> Array:
    labels = np.fromiter(set(y), object)
    if is_missing(labels).any():
        raise ValueError(
            "Input y contains a missing value (NaN or None). Drop those rows, or give them "
            "weight 0."
        )
    if all(isinstance(label, Real | Decimal | np.bool_) for label in labels):
        _require_whole(labels.astype(np.float64))
        return np.sort(np.array(labels.tolist()))
    if len(set(map(type, labels)) - {np.str_}) > 1:
        raise ValueError(
            f"Unknown label type: y mixes types, as in {sorted(labels, key=repr)[:10]}. Convert "
            "the labels to one type."
        )
    return np.sort(labels)


def class_factors(class_weight: Any, classes: Array, totals: Array) -> Array | None:
    if class_weight is None:
        return None
    if class_weight == "balanced":
        return totals.sum() / (len(classes) * totals)
    names = classes.tolist()
    # Keys beyond the classes are fine while every class has one: a fold may lack a class.
    if (unknown := set(class_weight) - set(names)) and set(names) - set(class_weight):
        raise ValueError(f"class_weight names {unknown}, but the classes are {names[:20]}.")
    return np.array([class_weight.get(name, 1.0) for name in names], dtype=np.float64)


def encode(rows: Rows, classes: Array, factors: Array | None) -> Rows:
    """Return the rows with each label's position in `classes`, and weights times `factors`."""
    return rows.relabel(partial(_encode, classes, factors))


def _encode(classes: Array, factors: Array | None, part: MemoryRows) -> MemoryRows:
    codes = _codes(part.y, classes)
    if factors is None:
        return part.labelled(codes, part.w)
    return part.labelled(codes, factors[codes] if part.w is None else factors[codes] * part.w)


def _codes(y: Array, classes: Array) -> Array:
    if len(classes) == 2:
        return (y == classes[1]).view(np.int8)
    return np.searchsorted(classes, y).astype(np.int16)
