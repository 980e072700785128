"""Dask writes a column of Python objects as text. The fit is still that of the objects."""

import datetime as dt
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from tests import data

STEPS = np.arange(60)
OBJECTS = {
    "booleans": [bool(step % 3) for step in STEPS],
    "decimals": [Decimal(int(step)) / 4 for step in STEPS],
    "times of day": [dt.time(step // 3, step) for step in STEPS],
    "durations": [dt.timedelta(hours=int(step) - 5) for step in STEPS],
    "dates": [dt.date(2020, 1, 1) + dt.timedelta(int(step)) for step in STEPS],
    "zoned times": [dt.datetime(2020, 1, 1, 0, step, tzinfo=dt.UTC) for step in STEPS],
    "text that begins like them": ["True", "False"] * 15 + ["True", "unknown"] * 15,
    "mixed offsets": [
        dt.datetime(2020, 1, 1, 0, step, tzinfo=dt.timezone(dt.timedelta(hours=int(step) // 30)))
        for step in STEPS[::-1]
    ],
    "tickets": ["1.5", "22"] * 15 + ["A/5", "PC 17"] * 15,
}


@pytest.mark.parametrize("name", OBJECTS)
def test_a_column_of_objects(name):
    X = pd.DataFrame({"column": pd.Series(OBJECTS[name], dtype=object).mask(STEPS == 40)})
    y, lazy = data.noise(0, 60, 0) + STEPS / 10, dd.from_pandas(X, 4)
    in_memory, on_dask = (GDLinearRegressor("auto").fit(rows, y) for rows in (X, lazy))
    assert on_dask.formula() == in_memory.formula()
    assert_allclose(in_memory.predict(lazy).compute(), on_dask.predict(X))


@pytest.mark.parametrize(
    "labels", [[False, True], [Decimal("1.0"), Decimal("2.0")], ["a", "b"], OBJECTS["dates"][:2]]
)
def test_labels_that_are_objects(labels):
    frame = pd.DataFrame({"x": STEPS % 2, "y": pd.Series(labels * 30, dtype=object)})
    lazy = dd.from_pandas(frame, 4)
    model = GDNonlinearLogisticClassifier("linear").fit(lazy[["x"]], lazy.y)
    assert model.classes_.tolist() == labels
    assert model.score(lazy[["x"]], lazy.y) == model.score(frame[["x"]], frame.y) == 1


def test_text_of_whole_numbers_is_still_refused():
    X = dd.from_pandas(pd.DataFrame({"postcode": ["10115", "80331"] * 30}), 4)
    with pytest.raises(ValueError, match="postcode"):
        GDLinearRegressor("auto").fit(X, STEPS)


def test_text_that_dask_took_for_booleans_is_taken_in_memory_too():
    X = pd.DataFrame({"flag": ["True", "False"] * 30})
    model = GDLinearRegressor().fit(dd.from_pandas(X, 2), STEPS % 2)
    assert_allclose(model.predict(X), STEPS % 2, atol=1e-9)
