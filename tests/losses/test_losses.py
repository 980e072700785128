"""Losses as users write them, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

from skgd import GDLinearRegressor
from skgd.features import Cycles
from skgd.losses import SquaredError
from tests import data
from tests.maps import Counts
from tests.oracles import with_ones


def counts(n_rows, level):
    X, signal = data.correlated(n_rows, 4)
    return X, np.random.default_rng(1).poisson(level * np.exp(signal / 4)).astype(float)


def poisson_params(X, y, w=None):
    return sm.GLM(y, with_ones(X), sm.families.Poisson(), freq_weights=w).fit(tol=1e-13).params


@pytest.mark.parametrize("level", [0.05, 20, 1e6])
@pytest.mark.parametrize("n_rows", [500, 60_000])
def test_a_users_poisson_loss_matches_statsmodels(level, n_rows):
    X, y = counts(n_rows, level)
    w = 1 + np.arange(n_rows) % 3
    model = GDLinearRegressor(loss=Counts()).fit(X, y, w)
    expected = poisson_params(X, y, w)
    assert_allclose([model.intercept_, *model.coef_], expected, atol=1e-6)
    assert_allclose(model.predict(X), np.exp(with_ones(X) @ expected), rtol=1e-5)
    assert (model.loss_curve_[-1] < 0) == (level > 1)


@pytest.mark.parametrize(
    "settings",
    [{"solver": name} for name in ("gd", "momentum", "adam")] + [{"batch_size": 100, "tol": 1e-7}],
)
def test_every_solver_takes_a_negative_loss(settings):
    X, y = counts(500, 20)
    model = GDLinearRegressor(loss=Counts(), random_state=0, **settings).fit(X, y)
    assert_allclose(model.coef_, poisson_params(X, y)[1:], atol=3e-3 if "tol" in settings else 1e-5)


def test_a_users_loss_in_streams_on_sparse_data_and_for_several_targets():
    X, y = counts(3000, 20)
    expected, model = poisson_params(X, y)[1:], GDLinearRegressor(loss=Counts())
    for rows in np.split(np.arange(3000), 10):
        model.partial_fit(X[rows], y[rows])
    assert_allclose(model.coef_, expected, atol=1e-3)
    model.fit(sparse.csr_array(X), np.column_stack([y, 2 * y]))
    assert_allclose(model.coef_, [expected, expected], atol=1e-6)
    assert_allclose(*(model.predict(X) * [2, 1]).T, rtol=1e-5)


def test_the_search_works_under_a_users_loss():
    t = np.arange(800.0)
    y = np.random.default_rng(0).poisson(np.exp(2 + np.sin(2 * np.pi * t / 23)))
    (cycle,) = GDLinearRegressor(Cycles(), loss=Counts()).fit(t[:, None], y).cycles_
    assert_allclose([cycle.period, cycle.amplitude], [23, 1], rtol=0.03)


def test_a_subclass_of_squared_error_is_obeyed():
    class Expectile(SquaredError):
        def value(self, y, score):
            return np.where(y > score, 9, 1) * (score - y) ** 2

        def gradient(self, y, score):
            return np.where(y > score, 18, 2) * (score - y)

    X, y = data.regression()
    errors = GDLinearRegressor(loss=Expectile()).fit(X, y).predict(X) - y
    assert_allclose((np.where(errors < 0, 9, 1) * errors) @ with_ones(X), 0, atol=1e-4)


def test_a_loss_must_give_a_number_per_row():
    class Summed(Counts):
        def value(self, y, score):
            return super().value(y, score).sum()

    with pytest.raises(ValueError, match=r"Summed.value returned shape \(\) for 500 rows"):
        GDLinearRegressor(loss=Summed()).fit(*counts(500, 3))
