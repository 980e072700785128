"""Finding frequencies and choosing terms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd.features import Cosine, Cycles, Linear, Sine
from tests import data
from tests.benchmarks.accuracy import beats_truth, listed_periods
from tests.outputs import scores

RNG = np.random.default_rng(0)
TIMES = {
    "even": np.arange(600.0),
    "uneven": RNG.uniform(0, 600, 500),
    "grid with holes": np.sort(RNG.choice(2000, 400, replace=False)).astype(float),
    "jitter": np.arange(600) + RNG.uniform(-0.02, 0.02, 600),
    "bursts": (np.arange(300)[:, None] + [0, 0.001, 0.002]).ravel(),
    "long gap": np.append(np.arange(150.0), np.arange(2850.0, 3000)),
    "offset": 1e12 + np.arange(600.0),
    "thousands of cycles": np.arange(30_000.0),
}


def periods(model):
    return [cycle.period for cycle in model.cycles_]


def test_planted_boundaries():
    assert sum(map(beats_truth, range(100))) >= 95


@pytest.mark.parametrize("spacing", TIMES)
@pytest.mark.parametrize("period", [2.3, 7.7, 41.3])
def test_a_clean_sinusoid_on_a_trend_at_any_phase(spacing, period):
    x = TIMES[spacing]
    since = x - x.min()
    for phase in np.linspace(0, 2 * np.pi, 5)[:-1] + 0.1:
        y = 5 + 0.01 * since + 3 * np.sin(2 * np.pi * since / period + phase)
        for feature_map in (Linear() + Cycles(1), "auto"):
            model = GDLinearRegressor(feature_map).fit(x[:, None], y)
            assert_allclose(periods(model), [period], rtol=1e-7)
            assert model.coef_.shape == (3,)
            assert_allclose(model.predict(x[:, None]), y, atol=1e-5)


@pytest.mark.parametrize("turns", [0.8, 1.7, 3.2, 49.3])
def test_few_and_many_turns_in_few_rows(turns):
    x = np.arange(101.0)
    for phase in range(6):
        model = GDLinearRegressor(Cycles(1)).fit(
            x[:, None], np.sin(2 * np.pi * turns * x / 100 + phase)
        )
        assert_allclose(periods(model), [100 / turns], rtol=1e-6)


def test_a_record_describes_its_cycle():
    frame = pd.DataFrame({"other": data.noise(0, 600, 0), "t": TIMES["even"] + 1000})
    y = 2 * np.sin(2 * np.pi * frame.t / 17 + 0.7) + 5 * np.sin(2 * np.pi * frame.t / 50 - 2)
    first, second = GDLinearRegressor(Cycles(1, periods=[17], columns="t")).fit(frame, y).cycles_
    assert first.column == second.column == "t"
    assert_allclose([first.period, first.amplitude, first.phase], [50, 5, -2], rtol=1e-6)
    assert_allclose([second.period, second.amplitude, second.phase], [17, 2, 0.7], rtol=1e-6)


def test_harmonics_are_added_and_then_it_stops():
    x = TIMES["uneven"]
    y = sum(np.sin(2 * np.pi * k * x / 30 + k) / k for k in (1, 2, 3)) + 0.1 * data.noise(
        0, len(x), 0
    )
    model = GDLinearRegressor(Cycles()).fit(x[:, None], y)
    assert_allclose(periods(model), [30, 15, 10], rtol=1e-3)
    assert model.coef_.shape == (6,)


@pytest.mark.parametrize("solver", ["preconditioned", "gd", "adam"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_search_serves_every_solver_and_softmax(solver, n_classes):
    x = np.linspace(-1, 1, 1500)
    scores = 2 * np.sin(40 * x[:, None] + 2 * np.arange(n_classes))
    y = (scores + np.random.default_rng(0).gumbel(size=scores.shape)).argmax(axis=1)
    model = GDNonlinearLogisticClassifier(Cycles(), solver=solver, tol=None, max_iter=30)
    assert_allclose(model.fit(x[:, None], y).map_params_, [40], rtol=0.01)
    assert model.score(x[:, None], y) > 0.65


@pytest.mark.parametrize("origin", [0, 3, 1e3, 1e9])
@pytest.mark.parametrize("n_rows", [1000, 50_000])
def test_waves_without_a_phase_far_from_the_origin(origin, n_rows):
    x = origin + np.random.default_rng(0).uniform(0, 3, n_rows)
    signal = 2 * np.sin(23 * x) + np.cos(9 * x)
    model = GDLinearRegressor(Sine() + Cosine()).fit(
        x[:, None], signal + 0.1 * data.noise(0, n_rows, 1)
    )
    # Far out, the phase repeats with every tiny change of frequency, so descent cannot polish it.
    assert np.std(model.predict(x[:, None]) - signal) < (0.02 if origin < 10 else 0.1)


def test_a_wave_too_weak_for_a_sample_is_found_in_all_rows():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 200_000)
    model = GDNonlinearLogisticClassifier().fit(
        x[:, None], rng.random(len(x)) < expit(0.05 * np.sin(200 * x))
    )
    assert model.map_params_[0] == pytest.approx(200, abs=0.5)


@pytest.mark.parametrize(("memory", "draws", "allowed"), [(0, 100, 3), (0.9, 20, 2), (1, 20, 2)])
def test_noise_has_no_cycles_but_hides_none(memory, draws, allowed):
    assert sum(bool(listed_periods(memory, seed, 500)) for seed in range(draws)) <= allowed
    for seed in range(5):
        assert listed_periods(memory, seed, 500, amplitude=2.5)[0] == pytest.approx(23.7, rel=0.02)


@pytest.mark.parametrize("memory", [0, 0.9])
def test_heavier_or_repeated_rows_add_no_cycle(memory):
    x = TIMES["even"][:, None]
    y = data.noise(memory, 600, 3) + 2 * np.sin(x[:, 0])
    model = GDLinearRegressor("auto")
    assert_allclose(periods(model.fit(x, y)), [2 * np.pi], rtol=1e-3)
    assert_allclose(periods(model.fit(x, y, np.full(600, 1000))), [2 * np.pi], rtol=1e-3)
    assert_allclose(periods(model.fit(x.repeat(7, axis=0), y.repeat(7))), [2 * np.pi], rtol=1e-3)


def test_auto_picks_the_true_terms_among_many_columns():
    X = np.random.default_rng(0).normal(size=(3000, 100))
    X[:, 9] = np.arange(3000) % 7
    y = (
        X[:, 3] * X[:, 50]
        + X[:, 4] ** 2
        + np.sin(9 * X[:, 7])
        + (X[:, 9] % 2)
        + data.noise(0, 3000, 1)
    )
    model = GDLinearRegressor("auto").fit(X, y)
    assert {"x3 × x50", "curve of x4", "curve of x9"} <= set(model.penalties_)
    assert len(model.penalties_) <= 6
    assert [(cycle.column, round(2 * np.pi / cycle.period)) for cycle in model.cycles_] == [(7, 9)]


def test_a_random_walk_gets_no_waves():
    model = GDLinearRegressor(Cycles()).fit(TIMES["even"][:, None], data.noise(1, 600, 0))
    assert model.coef_.size == 0


@data.needs_shared
@pytest.mark.parametrize(("name", "expected"), [("elecdemand", [24, 168]), ("co2", [1])])
def test_real_cycles(name, expected):
    found = periods(GDLinearRegressor("auto").fit(*data.table(name)))
    for period in expected:
        assert np.isclose(found, period, rtol=0.01).any()


@data.needs_shared
def test_waves_do_not_trace_the_few_rows_near_a_sharp_boundary():
    X, y = data.table("occupancy")
    assert len(GDNonlinearLogisticClassifier("auto").fit(X, y).cycles_) < 10


@data.needs_shared
@pytest.mark.parametrize("percent", [60, 65, 70])
def test_slow_drift_does_not_hand_its_rise_to_the_trend(percent):
    X, y = data.table("jfk_temperature")
    cut, end = len(y) * percent // 100, len(y) * (percent + 20) // 100
    model, line = (GDLinearRegressor(name).fit(X[:cut], y[:cut]) for name in ("auto", "linear"))
    errors = [np.mean((m.predict(X[cut:end]) - y[cut:end]) ** 2) for m in (model, line)]
    assert errors[0] < errors[1] / 2


def test_row_order_does_not_choose_between_waves_of_nearly_equal_strength():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 50_000)
    y = np.sin(30 * x) + np.sin(70 * x) + 2 * rng.normal(size=len(x))
    orders = (rng.permutation(len(x)) for _ in range(6))
    found = [GDLinearRegressor(Sine()).fit(x[o, None], y[o]).map_params_[0] for o in orders]
    assert_allclose(found, found[0], rtol=1e-6)


HOURS = np.arange(9000.0)


def series(kind):
    """Return X and y for which "auto" takes dozens of waves."""
    X = np.column_stack([HOURS, np.random.default_rng(1).normal(size=len(HOURS))])
    y = data.noise(0.97, len(HOURS), 0) + 4 * np.sin(HOURS / 3.8) + X[:, 1] ** 2
    y += 3 * np.random.default_rng(2).logistic(size=len(y))
    return X, y if kind is GDLinearRegressor else y > 1


@pytest.mark.parametrize("kind", [GDLinearRegressor, GDNonlinearLogisticClassifier])
def test_many_waves_depend_on_neither_row_order_nor_units(kind):
    X, y = series(kind)
    model = kind("auto").fit(X, y)
    assert model.coef_.size > 60
    expected, order = scores(model, X), np.random.default_rng(0).permutation(len(y))
    assert_allclose(scores(model.fit(X[order], y[order]), X), expected, atol=1e-5)
    for Z in (X * [1e55, 1e-55], X * [1 / 24, 3] + [20_000, 7], X + np.array([19_000, -9])):
        assert_allclose(scores(model.fit(Z, y), Z), expected, atol=1e-5)


def test_a_trend_does_not_depend_on_row_order_in_data_too_large_to_survey_whole():
    x = np.sort(np.random.default_rng(1).uniform(0, 1, 80_000))
    X, y, order = (
        x[:, None],
        data.noise(0.999, len(x), 0),
        np.random.default_rng(2).permutation(len(x)),
    )
    model = GDLinearRegressor("auto", tol=1e-9)
    expected = model.fit(X, y).predict(X)
    assert_allclose(model.fit(X[order], y[order]).predict(X), expected, atol=1e-5)


@pytest.mark.parametrize(("unit", "weight"), [(1e60, 1e-80), (1e-60, 1e-30)])
def test_many_waves_in_extreme_units(unit, weight):
    X, y = series(GDLinearRegressor)
    model = GDLinearRegressor("auto")
    expected = model.fit(X, y).predict(X)
    found = model.fit(X, y * unit, np.full(len(y), weight)).predict(X)
    assert_allclose(found / unit, expected, atol=1e-5)


@pytest.mark.parametrize(
    "x", [HOURS[:3000], np.random.default_rng(3).uniform(0, 3000, 3000)], ids=["even", "uneven"]
)
def test_a_wave_a_million_times_weaker_than_another_is_found(x):
    y = np.sin(x / 3 + 1) + 1e-6 * np.sin(x / 11)
    model = GDLinearRegressor(Cycles()).fit(x[:, None], y)
    assert_allclose([cycle.period for cycle in model.cycles_], [6 * np.pi, 22 * np.pi], rtol=1e-6)
    assert model.coef_.shape == (4,)
