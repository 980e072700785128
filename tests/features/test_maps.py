"""Built-in maps have the interface of users' maps."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skgd import GDLinearRegressor
from skgd.features import Cosine, Cycles, Linear, Quadratic, Sine
from skgd.features.factors import Levels
from skgd.features.trig import STEP, sincos
from tests import data


class Logged(Linear):
    def terms(self, X, params):
        return np.log(super().terms(X, params))


class Rectified(Sine):
    def terms(self, X, params):
        return np.abs(super().terms(X, params))


class Shouting(Quadratic):
    def names(self, columns):
        return [name.upper() for name in super().names(columns)]


def test_built_in_maps_give_their_terms():
    X = data.correlated(30, 2)[0]
    a, b = X.T
    assert_allclose(Linear().terms(X, []), X)
    assert_allclose(Quadratic(True).terms(X, []), np.c_[a**2, a, b**2, b, a * b])
    assert_allclose(Cosine().terms(X, [2, 3]), np.cos(X * [2, 3]))
    assert_allclose(
        Sine().derivatives(X[:, :1], [2.0]), [X[:, :1] * np.cos(2 * X[:, :1])], atol=1e-8
    )
    assert_allclose(Cycles(0, [2 * np.pi]).terms(X[:, :1], []), np.c_[np.sin(a), np.cos(a)])


def test_a_subclass_that_overrides_terms_is_obeyed():
    X = np.random.default_rng(0).uniform(1, 5, (200, 2))
    y = 3 * np.log(X[:, 1]) + 2 * np.abs(np.sin(1.1 * X[:, 0]))
    model = GDLinearRegressor(Logged(1) + Rectified(0, frequency=1.05)).fit(X, y)
    assert_allclose([*model.coef_, *model.map_params_], [3, 2, 1.1], rtol=1e-6)
    assert model.term_names_.tolist() == ["logged0", "rectified0"]
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), y, atol=1e-6)


def test_a_subclass_that_overrides_names_is_obeyed():
    X, y = data.regression()
    model = GDLinearRegressor(Shouting(columns=[1])).fit(X, y)
    assert model.term_names_.tolist() == ["X1^2", "X1"]
    assert_allclose(model.coef_, GDLinearRegressor(Quadratic(columns=[1])).fit(X, y).coef_)


def test_a_fit_leaves_its_map_and_an_earlier_basis_alone():
    X, y, _ = data.planted(0, 300)
    feature_map = Quadratic() + Cycles(1)
    model = GDLinearRegressor(feature_map, warm_start=True).fit(X, y)
    fitted, terms = model.feature_map_, model.feature_map_.transform(X)
    model.fit(X, 1 - y[::-1] + 5 * y)
    assert_array_equal(fitted.transform(X), terms)
    assert pickle.dumps(feature_map) == pickle.dumps(clone(feature_map))


@pytest.mark.parametrize("origin", [0, 20_000])
def test_cycles_are_sines_and_cosines(origin):
    periods = 0.37 + np.arange(9) ** 1.5
    X = origin + np.random.default_rng(0).uniform(0, 80, (500, 2))
    cycles = GDLinearRegressor(Cycles(0, periods)).fit(X, X[:, 0]).feature_map_
    for Z in (X, X - 1000, X[:3]):
        angles = (2 * np.pi * Z[:, :, None] / periods).reshape(len(Z), -1)
        expected = np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(Z), -1)
        assert_allclose(cycles.transform(Z), expected, atol=1e-11 + 5e-14 * origin)


def test_the_table_of_sines_is_as_good_as_numpy():
    angles = np.random.default_rng(0).uniform(-7, 7, 10_000)
    values = sincos(angles / STEP)
    assert_allclose([values.real, values.imag], [np.sin(angles), np.cos(angles)], 0, atol=3e-15)


@pytest.mark.parametrize("values", [[0, 1, 2], [0, 1, np.nan], [0, 2, 7], [3, np.nan], [np.nan]])
def test_a_level_is_found_by_its_value_and_any_other_gets_the_last_cell(values):
    levels = Levels(0, np.eye(len(values) + 1), np.array(values, float), tuple(values))
    x = np.array([*values, np.nan, -1, 0.5, 2, 1e30])
    expected = [
        next((j for j, v in enumerate(values) if v == own or (v != v and own != own)), len(values))
        for own in x
    ]
    assert levels.at(x).cells.tolist() == expected
