"""Evaluate `formula()` as a reader would."""

import re

import numpy as np
import pandas as pd


def evaluated(model, X, **options):
    """Return the first equation's value on a data frame."""
    text = re.sub(r"(?m)(^|  )# .*$", "", model.formula(**options)).split(" = ", 1)[1]
    columns = {name: _as_numbers(X[name]) for name in X}
    return eval(f"({text.replace('^', '**')})", vars(np) | columns) + np.zeros(len(X))


def _as_numbers(column):
    if not pd.api.types.is_datetime64_any_dtype(column):
        return column.to_numpy()
    utc = pd.to_datetime(column, utc=True)
    return ((utc - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy()
