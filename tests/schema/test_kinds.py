"""Every container and kind of column gives the same result as clean data."""

import datetime as dt
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd.features import Cycles, Linear, Quadratic
from tests import data
from tests.maps import with_squares
from tests.oracles import least_squares
from tests.outputs import scores

KINDS = GDLinearRegressor, GDNonlinearLogisticClassifier


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    "float32": lambda X: X.astype("f"),
    "int32": lambda X: X.astype("i"),
    "big-endian": lambda X: X.astype(">f8"),
    "objects": lambda X: X.astype(object),
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[::-1, ::2][::-1],
    "read-only": read_only,
    "csr": sparse.csr_array,
    "csc matrix": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "Float32", 2: "boolean"}),
    "arrow": lambda X: pd.DataFrame(X).astype(
        {0: "int64[pyarrow]", 1: "double[pyarrow]", 2: "bool[pyarrow]"}
    ),
    "decimal": lambda X: pd.DataFrame(X).map(decimal.Decimal),
    "polars": lambda X: pl.DataFrame(X).cast({"column_0": pl.Int32, "column_2": pl.Boolean}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("feature_map", [None, "auto", Quadratic(True), with_squares])
def test_containers_and_types(form, feature_map):
    X, y = data.whole_numbers()
    X = np.column_stack([X + np.array([0, 1000]), np.arange(400) % 3 == 0])
    for kind in KINDS:
        expected, model = kind(feature_map).fit(X, y), kind(feature_map).fit(FORMS[form](X), y)
        assert_allclose(model.coef_, expected.coef_, rtol=1e-6, atol=1e-9)
        assert_allclose(scores(model, FORMS[form](X)), scores(expected, X), atol=1e-7)


def test_a_million_memory_mapped_float32_rows_with_an_offset(tmp_path):
    X, y = data.regression(1_000_000, 2)
    np.save(tmp_path / "X.npy", (X + 1e4).astype("f"))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_allclose(
        GDLinearRegressor().fit(X, y).predict(X), least_squares(X.astype(float), y), atol=1e-9
    )


def test_integers_whose_squares_overflow():
    x = np.arange(50, dtype=np.int64)[:, None] * 10**12
    model = GDLinearRegressor(Quadratic()).fit(x, (x[:, 0] / 1e12) ** 2)
    assert model.coef_[0] == pytest.approx(1e-24, rel=1e-9, abs=0)


HOURS = pd.date_range("2021-03-20", periods=500, freq="h", tz="UTC")
NAIVE = HOURS.tz_localize(None)
OTHER = data.noise(0, 500, 0)
TIME_FORMS = {
    "pandas seconds": pd.DataFrame({"t": NAIVE.as_unit("s"), "v": OTHER}),
    "pandas nanoseconds": pd.DataFrame({"t": NAIVE.as_unit("ns"), "v": OTHER}),
    "pandas Berlin": pd.DataFrame({"t": HOURS.tz_convert("Europe/Berlin"), "v": OTHER}),
    "pandas offset": pd.DataFrame(
        {"t": HOURS.tz_convert(dt.timezone(dt.timedelta(hours=5.5))), "v": OTHER}
    ),
    "pandas arrow": pd.DataFrame({"t": HOURS.astype("timestamp[ms, tz=UTC][pyarrow]"), "v": OTHER}),
    "polars": pl.DataFrame({"t": NAIVE.to_numpy(), "v": OTHER}),
    "polars Tokyo": pl.DataFrame({"t": HOURS.tz_convert("Asia/Tokyo").to_series(), "v": OTHER}),
    "numpy objects": np.column_stack([HOURS.tz_convert("US/Pacific").to_pydatetime(), OTHER]),
    "list": [list(row) for row in zip(NAIVE.to_numpy(), OTHER, strict=True)],
}


@pytest.mark.parametrize("form", TIME_FORMS)
def test_times_are_days_since_1970(form):
    days = 18_706 + np.arange(500) / 24
    y = np.sin(2 * np.pi * days + 1) + 2 * OTHER + 0.1 * days
    model = GDLinearRegressor(Linear() + Cycles(0, [dt.timedelta(hours=24)], 0)).fit(
        TIME_FORMS[form], y
    )
    assert_allclose(model.coef_, [0.1, 2, np.cos(1), np.sin(1)], rtol=1e-7)
    assert model.intercept_ == pytest.approx(0, abs=1e-6)
    assert "days since 1970" in model.formula()


@pytest.mark.parametrize("wrap", [lambda d: d[:, None], lambda d: pl.DataFrame({"d": d})])
def test_dates(wrap):
    dates = np.arange("2020-01-01", "2021-01-01", dtype="datetime64[D]")
    model = GDLinearRegressor("auto").fit(wrap(dates), np.sin(2 * np.pi * np.arange(366) / 7))
    assert [round(cycle.period, 6) for cycle in model.cycles_] == [7]


STEPS = np.arange(20)
SPANS = [dt.timedelta(hours=int(hour)) for hour in STEPS]
COLUMNS = {
    "periods": (pd.period_range("2020", periods=20, freq="D"), 1),
    "period objects": (pd.period_range("2020", periods=20, freq="D").astype(object), 1),
    "dateutil zone": (pd.date_range("2020", periods=20, tz="dateutil/Asia/Tokyo"), 1),
    "times of day": ([dt.time(hour) for hour in STEPS], 24),
    "arrow times of day": (pd.array(list(map(dt.time, STEPS)), "time64[us][pyarrow]"), 24),
    "durations": (pd.to_timedelta(SPANS), 24),
    "duration objects": (pd.Series(SPANS, dtype=object), 24),
    "large arrow integers": (pd.array(2**60 + 1 + STEPS * 2**30, "int64[pyarrow]"), 2.0**-30),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_kinds_of_column(name):
    column, slope = COLUMNS[name]
    X = pd.DataFrame({"when": column})
    model = GDLinearRegressor().fit(X, STEPS)
    assert_allclose(model.coef_, [slope])
    assert_allclose(model.predict(X), STEPS, atol=1e-6)
