"""Trends, the calendar, and periods on uneven times."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import root_mean_squared_error as rmse

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd.features import Categories, Cycles, Linear, Spline, Trend
from tests import data
from tests.formulas import evaluated

TAU = 2 * np.pi


def times(n_rows, step, zone=None, start="2021-01-01"):
    return pd.DataFrame({"time": pd.date_range(start, periods=n_rows, freq=step, tz=zone)})


def forecast(X, truth, n_known, feature_map="auto", noise=1.0):
    """Return the model, and the error of its forecast."""
    truth = np.asarray(truth, dtype=float)
    y = truth[:n_known] + noise * data.noise(0, n_known, 0)
    model = GDLinearRegressor(feature_map).fit(X[:n_known], y)
    return model, rmse(truth[n_known:], model.predict(X[n_known:]))


@pytest.mark.parametrize("feature_map", ["auto", Trend()])
@pytest.mark.parametrize("X", [times(600, "D"), pd.DataFrame({"t": np.arange(600.0)})])
def test_a_step_stays_and_a_steady_rise_goes_on(feature_map, X):
    t = np.arange(600)
    assert forecast(X, 25 * (t > 340), 500, feature_map)[1] < 0.7
    assert forecast(X, 0.1 * t, 500, feature_map)[1] < 0.5


def test_weather_is_no_trend():
    X = times(1300, "D")
    season = 8 * np.cos(TAU * np.arange(1300) / 365.25)
    for seed in range(4):
        model = GDLinearRegressor("auto").fit(
            X[:900], (season + 2 * data.noise(0.8, 1300, seed))[:900]
        )
        assert rmse(season[900:], model.predict(X[900:])) < 2.5


@pytest.mark.parametrize("zone", ["Europe/London", "dateutil/Europe/London"])
@pytest.mark.parametrize("clock", ["Europe/London", "UTC"])
def test_a_day_follows_the_clock_that_the_data_does(zone, clock):
    X = times(7800, "h", zone)
    truth = 9.0 * X.time.dt.tz_convert(clock).dt.hour.isin([7, 8, 17])
    model, error = forecast(X, truth, 7000)
    assert error < 0.2
    assert_allclose(evaluated(model, X), model.predict(X), atol=0.01 * truth.std())


@pytest.mark.parametrize(("step", "length"), [("MS", 12), ("QS", 4), ("ME", 12)])
def test_months_and_quarters(step, length):
    n = 7 * length
    truth = 0.2 * np.arange(n) + np.resize(np.random.default_rng(0).normal(0, 6, length), n)
    model, error = forecast(X := times(n, step), truth, n - length)
    assert error < 1.2
    assert_allclose(evaluated(model, X), model.predict(X), atol=0.01 * truth.std())


def test_fixed_and_movable_holidays():
    X = times(2200, "D")
    day = X.time.dt
    last_monday = (day.month == 5) & (day.day > 24) & (day.day_of_week == 0)
    truth = 4 * (day.day_of_week > 4) - 12 * ((day.month == 7) & (day.day == 14)) + 10 * last_monday
    model, error = forecast(X, truth, 1830)
    assert error < 0.3
    assert "# 14 July" in model.formula() and "# last Monday of May" in model.formula()
    assert_allclose(evaluated(model, X), model.predict(X), atol=0.01 * truth.std())


def test_a_shape_grows_with_the_level():
    t = np.arange(132)
    truth = (50 + t) * (1 + 0.3 * np.sin(TAU * t / 12) + 0.1 * np.cos(TAU * t / 4))
    assert forecast(times(132, "MS"), truth, 120)[1] < 4


def test_a_shape_differs_by_category():
    X = times(300, "D").loc[np.arange(600) // 2].assign(site=["inn", "office"] * 300)
    truth = np.where(X.site == "inn", 8, -20) * (X.time.dt.day_of_week > 4)
    assert forecast(X, truth, 540)[1] < 0.5


def test_a_shape_is_one_record():
    X = times(1000, "h")
    y = 4 * np.exp(-((X.time.dt.hour - 9) ** 2) / 5) + 0.2 * data.noise(0, 1000, 0)
    for model in GDLinearRegressor("auto"), GDLinearRegressor(Cycles(1, harmonics="auto")):
        (cycle,) = model.fit(X, y).cycles_
        assert cycle.period == pytest.approx(1, rel=1e-3) and cycle.harmonics > 3
        assert cycle.swing == pytest.approx(4, abs=0.2)
        assert (
            abs(
                cycle.peak - pd.Timestamp(cycle.peak).normalize() - pd.Timedelta(hours=9)
            ).total_seconds()
            < 900
        )


def test_a_given_number_of_harmonics_shares_one_frequency():
    x = np.random.default_rng(0).uniform(0, 400, 600)
    y = sum(np.sin(TAU * k * x / 17 + k) / k for k in (1, 2, 3))
    model = GDLinearRegressor(Cycles(1, harmonics=3)).fit(x[:, None], y)
    assert model.coef_.shape == (6,)
    assert_allclose(model.map_params_, [TAU / 17], rtol=1e-8)


@pytest.mark.parametrize("period", [0.31, 0.83, 2.6])
def test_nightly_data_gives_the_period_not_an_alias(period):
    rng = np.random.default_rng(1)
    t = rng.choice(700, 150, replace=False) + rng.normal(0, 0.07, 150)
    model = GDLinearRegressor("auto").fit(
        t[:, None], np.cos(TAU * t / period) + rng.normal(0, 0.1, 150)
    )
    assert_allclose([cycle.period for cycle in model.cycles_], [period], rtol=1e-4)


@pytest.mark.parametrize(("bounds", "period"), [({"min_period": 10}, 40), ({"max_period": 20}, 6)])
def test_periods_can_be_confined(bounds, period):
    x = np.arange(800.0)
    y = (1 + (period == 40)) * np.sin(TAU * x / 6) + (1 + (period == 6)) * np.sin(TAU * x / 40)
    (cycle,) = GDLinearRegressor(Cycles(1, **bounds)).fit(x[:, None], y).cycles_
    assert cycle.period == pytest.approx(period, rel=0.01)


def test_far_values_hide_no_cycle():
    x = np.append(np.arange(1500.0), [-1e7, 3e8])
    model = GDLinearRegressor("auto").fit(x[:, None], np.sin(x / 3) + 0.3 * data.noise(0, 1502, 0))
    assert model.cycles_[0].period == pytest.approx(3 * TAU, rel=1e-3)


@pytest.mark.parametrize("phase", range(3))
def test_the_classic_waves_on_timestamps(phase):
    X = times(4000, "h")
    score = 3 * np.sin(TAU * np.arange(4000) / 24 + phase)
    y = score > np.random.default_rng(0).logistic(size=4000)
    model = GDNonlinearLogisticClassifier().fit(X[:2000], y[:2000])
    found = model.decision_function(X)
    assert rmse(score, found) < 0.7
    assert_allclose(evaluated(model, X), found, atol=0.01 * found.std())


@pytest.mark.parametrize("feature_map", ["auto", Trend() + Cycles(2, harmonics=2)])
def test_the_formula_holds_a_span_beyond_the_data(feature_map):
    X, t = times(6000, "h", "Asia/Tehran"), np.arange(6000)
    y = 3 * np.sin(t / 1.977) + np.sin(TAU * t / 24) ** 3 + data.noise(0.99, 6000, 0) / 3 + t / 500
    model = GDLinearRegressor(feature_map).fit(X[:3000], y[:3000])
    assert_allclose(evaluated(model, X), model.predict(X), atol=0.01 * y[:3000].std())


def test_products_of_maps():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"t": np.arange(900.0), "x": rng.normal(size=900), "g": rng.choice(["a", "b"], 900)}
    )
    truth = np.where(X.g == "a", 2, 1) * np.sin(X.t / 2) + (X.g == "b") * np.abs(X.x)
    maps = (
        Categories()
        + Categories() * Cycles(1, columns="t")
        + Categories() * Spline("x")
        + Linear("x")
    )
    model, error = forecast(X, truth, 800, maps, noise=0.2)
    assert error < 0.2 * truth.std()
    assert_allclose(evaluated(model, X), model.predict(X), atol=0.01 * truth.std())


@pytest.mark.parametrize(("period", "n_cycles"), [(365.2425 / 11, 1), (365.2425 / 11.5, 2)])
def test_a_harmonic_of_the_year_is_no_cycle_of_its_own(period, n_cycles):
    days = np.arange(1400)
    y = 5 * np.cos(TAU * days / 365.2425) + 2 * np.sin(TAU * days / period) + data.noise(0, 1400, 0)
    assert len(GDLinearRegressor("auto").fit(times(1400, "D"), y).cycles_) == n_cycles


@pytest.mark.parametrize("seed", range(4))
def test_a_rough_level_is_followed_however_far_its_first_strength_is(seed):
    rng, t = np.random.default_rng(seed), np.arange(200.0)
    level = np.interp(t, np.linspace(0, 199, 100), np.diff(rng.normal(size=101)))
    model = GDLinearRegressor("auto").fit(t[:, None], level + 0.1 * rng.normal(size=200))
    assert rmse(level, model.predict(t[:, None])) < 0.1
