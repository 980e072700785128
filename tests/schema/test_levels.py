"""A level is the same in any container, and text that is no category is not taken for one."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.utils import get_tags

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd.features import Categories
from tests.maps import Decay

CODES = np.tile([3, 10, 25], 40)
EFFECTS = 5.0 * (CODES == 10)
CONTAINERS = {
    "pandas": pd.DataFrame({"branch": pd.Categorical(CODES)}),
    "floats": pd.DataFrame({"branch": pd.Categorical(CODES * 1.0)}),
    "text": pd.DataFrame({"branch": pd.Categorical(CODES.astype(str))}),
    "arrow": pa.table({"branch": pa.array(CODES).dictionary_encode()}),
    "polars": pl.DataFrame({"branch": pl.Series(CODES.astype(str), dtype=pl.Categorical)}),
}
PLAIN = {
    "plain numbers": pd.DataFrame({"branch": CODES}),
    "plain text": pd.DataFrame({"branch": CODES.astype(str)}),
}


@pytest.mark.parametrize("fitted_on", CONTAINERS)
@pytest.mark.parametrize("given", CONTAINERS | PLAIN)
def test_number_codes_are_the_same_levels_in_any_container(fitted_on, given):
    model = GDLinearRegressor().fit(CONTAINERS[fitted_on], EFFECTS)
    assert_allclose(model.predict((CONTAINERS | PLAIN)[given]), EFFECTS, atol=1e-9)


@pytest.mark.parametrize(
    "levels", [[False, True], pd.to_datetime(["2020-01-01", "2021-01-01"])], ids=["flags", "dates"]
)
def test_other_levels_are_the_same_in_arrow(levels):
    X = pd.DataFrame({"kind": pd.Categorical.from_codes([0, 1] * 10, levels)})
    model = GDLinearRegressor().fit(X, [0, 1] * 10)
    assert_allclose(model.predict(pa.Table.from_pandas(X)), [0, 1] * 10, atol=1e-9)


def test_a_batch_of_tickets_that_are_all_numbers():
    X = pd.DataFrame({"ticket": ["A/5", "PC 17", "113803", "007"] * 10})
    model = GDLinearRegressor().fit(X, [0, 0, 4, 8] * 10)
    assert_allclose(model.predict(pd.DataFrame({"ticket": [113803, 7, 42]})), [4, 8, 3])
    assert_allclose(model.predict(pd.DataFrame({"ticket": ["07"]})), [3])  # other text, other level


def test_numbers_are_refused_where_no_level_is_written_like_one():
    model = GDLinearRegressor().fit(pd.DataFrame({"town": ["Ayr", "Nan"]}), [0, 1])
    with pytest.raises(ValueError, match="town"):
        model.predict(pd.DataFrame({"town": [0, 1]}))


def test_a_category_that_is_empty_in_the_first_batch_is_not_read_as_numbers():
    x = np.random.default_rng(0).normal(size=200)
    X = pd.DataFrame({"x": x, "kind": pd.Series(list("abcd") * 50).mask(np.arange(200) < 50)})
    y = x + 3 * (X.kind == "b")
    model = GDLinearRegressor("auto").partial_fit(X[:50], y[:50])
    with pytest.warns(UserWarning, match="'kind' had no values"):
        model.partial_fit(X[50:], y[50:])
        assert np.ptp(model.predict(pd.DataFrame({"x": 0.0, "kind": list("abc")}))) == 0


@pytest.mark.parametrize(
    ("freq", "form"),
    [
        *(("Q", form) for form in ["%Y Q%q", "%YQ%q", "Q%q %Y", "Q%q-%y"]),
        *(("M", form) for form in ["%Y %b", "%B %Y", "%b-%y", "%YM%m", "%m/%Y", "%Y/%m"]),
        *(("W", form) for form in ["%Y-W%W", "Week %W, %Y", None]),
        *(("D", form) for form in ["%d%b%Y", "%A, %B %d, %Y"]),
        ("Y", "FY%Y"),
    ],
)
def test_periods_written_as_text_are_refused(freq, form):
    X = pd.DataFrame({"when": pd.period_range("2000", periods=24, freq=freq).strftime(form)})
    with pytest.raises(ValueError, match=r"'when'.*looks like dates"):
        GDLinearRegressor("auto").fit(X, np.arange(24.0))


@pytest.mark.parametrize("levels", [["2019 Ford", "2020 Mazda"], ["Jan", "Feb"], ["Q1", "Q2"]])
def test_labels_that_only_resemble_periods_are_categories(levels):
    X = pd.DataFrame({"label": levels * 5})
    assert_allclose(GDLinearRegressor().fit(X, [0, 1] * 5).predict(X), [0, 1] * 5, atol=1e-9)


def test_numpy_string_dtype_is_text():
    X = np.array([["a"], ["b"], [None]] * 10, np.dtypes.StringDType(na_object=None))
    y = np.array(["no", "yes", "no"] * 10, np.dtypes.StringDType())
    model = GDNonlinearLogisticClassifier("auto").fit(X, y)
    assert model.predict(X[:3]).tolist() == ["no", "yes", "no"]


@pytest.mark.parametrize("nothing", [pa.nulls(1), pa.array([np.nan])], ids=["null", "NaN"])
@pytest.mark.parametrize("values", [np.arange(20.0), ["a", "b"] * 10, np.arange(20).view("M8[D]")])
def test_a_column_without_values_fits_any_kind(nothing, values):
    x = np.random.default_rng(0).normal(size=20)
    model = GDLinearRegressor("auto").fit(pa.table({"x": x, "other": values}), x)
    assert_allclose(model.predict(pa.table({"x": [1.0], "other": nothing})), [1], atol=1e-3)


@pytest.mark.parametrize(
    ("feature_map", "takes"), [(None, True), ("auto", True), (Categories(), True), (Decay(), False)]
)
def test_the_tags_say_whether_categories_are_taken(feature_map, takes):
    assert get_tags(GDLinearRegressor(feature_map)).input_tags.categorical is takes
