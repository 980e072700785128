"""Undo what Dask does to a column of Python objects: it writes each of them as text.

A column is read back only if all its values, in all partitions, are written as Python writes one
kind of object. Otherwise it is text.
"""

import datetime as dt
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skgd._schema import DURATIONS, NAIVE, NUMBERS, TIMES_OF_DAY, ZONED
from skgd._types import Array

DATE = r"\d{4}-\d\d-\d\d"
CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?"


class Form(NamedTuple):
    """How one kind of object is written, and how to read a series of them."""

    kind: str
    pattern: str
    read: Callable[[Any], Any]
    #: A character that some value must have.
    telltale: str = ""


def _read_booleans(texts: Any) -> Any:
    return texts.astype(object).map({"True": True, "False": False})


def _read_times_of_day(texts: Any) -> Any:
    return texts.astype(object).map(dt.time.fromisoformat, na_action="ignore")


def _read_times(texts: Any, zoned: bool) -> Any:
    """Times that all have one offset keep it as their zone."""
    mixes_offsets = zoned and texts.str[-6:].nunique() > 1
    return pd.to_datetime(texts, format="ISO8601", utc=mixes_offsets)


FORMS = (
    Form(NUMBERS, "True|False", _read_booleans),
    # Decimals. Text of whole numbers is more often a code, such as a postcode.
    Form(NUMBERS, r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]\d+)?", lambda t: t.astype(float), "."),
    Form(NAIVE, f"{DATE}(?: {CLOCK})?", partial(_read_times, zoned=False)),
    Form(ZONED, rf"{DATE} {CLOCK}[+-]\d\d:\d\d", partial(_read_times, zoned=True)),
    Form(TIMES_OF_DAY, CLOCK, _read_times_of_day),
    Form(DURATIONS, r"(?:-?\d+ days?,? \+?)?\d?\d:\d\d:\d\d(?:\.\d+)?", pd.to_timedelta),
)


def is_text(series: Any) -> bool:
    return isinstance(getattr(series, "dtype", None), pd.StringDtype)


def tally_forms(series: Any) -> Array:
    """Return two flags per form: whether some value misfits it, and whether some has its telltale.

    Those of a column's partitions add up.
    """
    counts = np.zeros((len(FORMS), 2), int)
    texts = series.dropna() if is_text(series) else None
    for row, form in zip(counts, FORMS, strict=True):
        if texts is None or not _all_match(texts, form.pattern):
            row[0] = 1
        else:
            row[1] = texts.str.contains(form.telltale, regex=False).any()
    return counts


def form_of(counts: Array) -> Form | None:
    """Return the form of a whole column, given the sum of its `tally_forms`."""
    for form, (n_misfits, n_telltales) in zip(FORMS, counts, strict=True):
        if n_telltales and not n_misfits:
            return form
    return None


def restored(series: Any, kind: str | None) -> Any:
    """Return text that is written like objects of this `kind` as those objects."""
    for form in FORMS if is_text(series) else ():
        if form.kind == kind and _all_match(series.dropna(), form.pattern):
            return form.read(series)
    return series


def restored_targets(y: Any, kind: str | None) -> Any:
    """Dates stay objects here, as the classes of a fit in memory do."""
    if kind == NAIVE and _all_match(y.dropna(), DATE):
        return y.astype(object).map(dt.date.fromisoformat, na_action="ignore")
    return restored(y, kind)


def _all_match(texts: Any, pattern: str) -> bool:
    """Check the first value first: most text fails there."""
    return all(part.str.fullmatch(pattern).all() for part in (texts.iloc[:1], texts))
