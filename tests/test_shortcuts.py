"""What is done for speed gives the results of the plain way."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd.features import Cycles, Function
from skgd.solvers._curvature import Gram
from tests import data
from tests.outputs import scores

RNG = np.random.default_rng(0)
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
    assert_allclose(scores(model.fit(X[order], y[order]), X), expected, atol=2e-4)
    for Z in (X * [1e55, 1e-55], X * [1 / 24, 3] + [20_000, 7], X + np.array([19_000, -9])):
        assert_allclose(scores(model.fit(Z, y), Z), expected, atol=2e-4)


def test_drift_does_not_depend_on_row_order_in_data_too_large_to_survey_whole():
    x = np.sort(RNG.uniform(0, 1, 80_000))
    X, y, order = x[:, None], data.noise(0.999, len(x), 0), RNG.permutation(len(x))
    model = GDLinearRegressor("auto")
    expected = model.fit(X, y).predict(X)
    assert_allclose(model.fit(X[order], y[order]).predict(X), expected, atol=2e-4)


@pytest.mark.parametrize(("unit", "weight"), [(1e60, 1e-80), (1e-60, 1e-30)])
def test_many_waves_in_units_that_a_float32_cannot_hold(unit, weight):
    X, y = series(GDLinearRegressor)
    model = GDLinearRegressor("auto")
    expected = model.fit(X, y).predict(X)
    found = model.fit(X, y * unit, np.full(len(y), weight)).predict(X)
    assert_allclose(found / unit, expected, atol=2e-4)


@pytest.mark.parametrize("x", [HOURS[:3000], RNG.uniform(0, 3000, 3000)], ids=["even", "uneven"])
def test_a_wave_far_below_the_errors_of_rough_ones_is_found(x):
    y = np.sin(x / 3 + 1) + 1e-6 * np.sin(x / 11)
    model = GDLinearRegressor(Cycles()).fit(x[:, None], y)
    assert_allclose([cycle.period for cycle in model.cycles_], [6 * np.pi, 22 * np.pi], rtol=1e-6)
    assert model.coef_.shape == (4,)


@pytest.mark.parametrize("origin", [0, 20_000])
@pytest.mark.parametrize("n_columns", [1, 2, 20])
def test_waves_are_sines_and_cosines_on_and_off_a_grid(origin, n_columns):
    periods = 0.37 + np.arange(9) ** 1.5
    X = origin + RNG.permuted(np.tile(HOURS[:2000, None] / 24, n_columns), axis=0)
    cycles = GDLinearRegressor(Cycles(0, periods)).fit(X, X[:, 0]).feature_map_
    for Z in (X, X + 100, X - 1000, X + 0.01, X[:3]):
        angles = (2 * np.pi * Z[:, :, None] / periods).reshape(len(Z), -1)
        expected = np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(Z), -1)
        assert_allclose(cycles.transform(Z), expected, atol=1e-11 + 5e-14 * origin)


def test_fixed_terms_of_small_data_are_not_made_for_every_step():
    sizes = []

    def squares(X):
        sizes.append(len(X))
        return X**2

    X, y = data.classification()
    GDNonlinearLogisticClassifier(Function(squares), solver="gd", tol=None, max_iter=50).fit(X, y)
    assert sizes.count(len(y)) < 10


def test_an_updated_solve_is_that_of_the_updated_matrix():
    rows, truth = RNG.normal(size=(2, 200, 60))
    free = np.arange(60) % 7 > 0
    curvature = Gram(rows.T @ rows)
    for vector in RNG.normal(size=(25, 60)):
        move = curvature.solve(vector, free)
        assert_allclose(move, Gram(curvature.matrix).solve(vector, free), atol=1e-12)
        curvature = curvature.corrected(move, truth.T @ (truth @ move))


@pytest.mark.parametrize("l1", [0, 100])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "missing"), (np.inf, "infinity")])
def test_predict_refuses_a_missing_value_whatever_its_coefficient(l1, value, message):
    X, y = data.regression()
    model = GDLinearRegressor(l1=l1).fit(X, y)
    X[5, 2] = value
    with pytest.raises(ValueError, match=f"'x2'.*{message}"):
        model.predict(X)


def test_plot_is_imported_on_first_use():
    code = "import sys, skgd; assert 'skgd.plot' not in sys.modules; print(skgd.plot.FitDisplay)"
    assert "FitDisplay" in subprocess.check_output([sys.executable, "-c", code], text=True)
