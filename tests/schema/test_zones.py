"""Every kind of time zone gives the wall clock, and a pickle carries it along."""

import datetime as dt
import pickle
import subprocess
import sys
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import pytz
from dateutil import tz
from numpy.testing import assert_allclose

from skgd import GDLinearRegressor

CHICAGO = "America/Chicago"
TIMES = pd.date_range("2023-02-15", periods=1500, freq="h", tz=CHICAGO)  # across a change
Y = np.cos(2 * np.pi * (TIMES.hour - 9) / 24) + np.random.default_rng(0).normal(0, 0.05, 1500)
FRAME = pd.DataFrame({"time": TIMES})
FORMS = {
    "zoneinfo": FRAME,
    "pytz": pd.DataFrame({"time": TIMES.tz_convert(pytz.timezone(CHICAGO))}),
    "dateutil": pd.DataFrame({"time": TIMES.tz_convert(tz.gettz(CHICAGO))}),
    "pytz objects": pd.DataFrame(
        {"time": [t.astimezone(pytz.timezone(CHICAGO)) for t in TIMES.to_pydatetime()]},
        dtype=object,
    ),
    "arrow": pa.Table.from_pandas(FRAME),
    "pandas on arrow": FRAME.astype(pd.ArrowDtype(pa.timestamp("us", CHICAGO))),
    "polars": pl.from_pandas(FRAME),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_day_follows_the_wall_clock(form):
    model = GDLinearRegressor("auto").fit(FORMS[form], Y)
    later = pd.date_range("2030-11-02", periods=72, freq="h", tz=CHICAGO)  # across another
    predicted = model.predict(pd.DataFrame({"time": later}))
    assert_allclose(predicted, np.cos(2 * np.pi * (later.hour - 9) / 24), atol=0.05)
    peak = model.cycles_[0].peak
    assert peak.utcoffset() == peak.astimezone(ZoneInfo(CHICAGO)).utcoffset()


@pytest.mark.parametrize(
    "zone", [dt.timezone(dt.timedelta(hours=-8), "PST"), pytz.FixedOffset(330)], ids=str
)
def test_a_fixed_offset(zone):
    times = pd.date_range("2023", periods=1000, freq="h", tz=zone)
    y = np.cos(2 * np.pi * (times.hour - 9) / 24) + Y[:1000] * 1e-3
    (day,) = GDLinearRegressor("auto").fit(pd.DataFrame({"time": times}), y).cycles_
    assert pd.Timestamp(day.peak).round("h").hour == 9


def test_no_database_of_zones_is_needed(tmp_path):
    """Polars has one of its own."""
    model = GDLinearRegressor("auto").fit(FRAME, Y)
    (tmp_path / "saved").write_bytes(pickle.dumps((model, TIMES.tz_convert(None).to_numpy(), Y)))
    program = f"""if True:
        import pickle, sys, zoneinfo
        sys.modules["tzdata"] = None
        zoneinfo.reset_tzpath([])
        import polars as pl
        from sklearn.base import clone
        model, utc, y = pickle.load(open(sys.argv[1], "rb"))
        X = pl.DataFrame({{"time": pl.Series(utc).dt.convert_time_zone("{CHICAGO}")}})
        print(model.cycles_[0].peak, clone(model).fit(X, y).cycles_[0].peak, sep="\\n")"""
    run = subprocess.run(
        [sys.executable, "-c", program, tmp_path / "saved"], capture_output=True, text=True
    )
    assert run.stdout.splitlines() == [str(model.cycles_[0].peak)] * 2, run.stderr


def test_arrow_date64():
    days = np.arange("2020-01-01", "2020-02-01", dtype="datetime64[D]")
    X = pa.table({"day": pa.array(days).cast(pa.date64())})
    assert_allclose(GDLinearRegressor().fit(X, np.arange(31.0)).coef_, [1])
