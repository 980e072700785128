"""A map's own parameters are found from a rough start, and come with their errors."""

import json
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit
from scipy.special import expit

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd.features import Cycles, FeatureMap
from tests import data
from tests.maps import Decay


class Bump(FeatureMap):
    def start(self, X, weights):
        return [0.0, 1.0]

    def terms(self, X, params):
        centre, width = params
        return np.exp(-(((X - centre) / width) ** 2))


class Written(FeatureMap):
    """A map of one column x with the parameters p, whose terms are given as text."""

    def __init__(self, text, first):
        self.text = text
        self.first = first

    def start(self, X, weights):
        return self.first

    def terms(self, X, params):
        return np.column_stack(eval(self.text, {"exp": np.exp, "x": X[:, 0], "p": params}))


def bump(seed, n_rows=200):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-3, 3, (n_rows, 1))
    return X, Bump().terms(X[:, 0], [1, 0.7]), rng


@pytest.mark.parametrize(
    "settings",
    [{}, {"loss": "huber"}, {"loss": "poisson"}, {"alpha": 0.5}, {"batch_size": 50}],
    ids=str,
)
def test_a_bump_is_found_from_beside_it(settings):
    for seed in range(8):
        X, shape, rng = bump(seed)
        y = 5 + 4 * shape + rng.normal(0, 0.1, 200)
        model = GDLinearRegressor(Bump(), random_state=0, **settings).fit(X, y)
        assert model.score(X, y) > 0.98


def test_the_penalty_is_learned_for_the_bump_and_not_for_its_start():
    for seed in range(8):
        X, shape, rng = bump(seed, 500)
        y = rng.random(500) < expit(5 * shape - 2)
        model = GDNonlinearLogisticClassifier(Bump()).fit(X, y)
        unpenalised = GDNonlinearLogisticClassifier(Bump(), l2=0).fit(X, y)
        assert model.map_params_path_[0].tolist() == [0, 1]
        assert model.map_params_[0] == pytest.approx(1, abs=0.2)
        assert_allclose(model.coef_, unpenalised.coef_, rtol=0.05)


@data.needs_shared
def test_nist_nonlinear_sets():
    """Levenberg-Marquardt solves 41 of these 42 starts."""
    missed = []
    for name, facts in json.loads((data.SHARED / "nist" / "nonlinear.json").read_text()).items():
        X, y = np.array(facts["x"])[:, None], np.array(facts["y"])
        for first in facts["starts"]:
            with warnings.catch_warnings(action="ignore"):
                model = GDLinearRegressor(Written(facts["terms"], first), fit_intercept=False)
                errors = model.fit(X, y).predict(X) - y
            if not errors @ errors < 1.001 * facts["rss"]:
                missed.append(name)
    assert len(missed) <= 1, missed


def test_the_summary_has_the_errors_of_curve_fit():
    X, y = data.heights()
    summary = GDLinearRegressor(Decay()).fit(X, y).summary()
    values, covariance = curve_fit(
        lambda x, a, b, rate: a + b * np.exp(-rate * x), X[:, 0], y, [170, -100, 0.2]
    )
    errors = np.append(summary.terms["std_error"], summary.params["std_error"])
    assert_allclose(summary.params["value"], values[2:], rtol=1e-4)
    assert_allclose(errors, np.sqrt(covariance.diagonal()), rtol=1e-3)
    assert "θ0 of decay" in repr(summary)


def test_the_error_of_a_frequency_is_that_of_its_period():
    t = np.arange(600.0)
    y = 2 * np.sin(0.3 * t) + data.noise(0.8, 600, 0)
    model = GDLinearRegressor(Cycles(1)).fit(t[:, None], y)
    params, (cycle,) = model.summary().params, model.cycles_
    assert_allclose(params["std_error"] / params["value"], cycle.period_error / cycle.period, 1e-3)


def test_a_wave_that_was_not_found_is_no_cycle():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1.5, 1.5, (1500, 2))
    y = 2 * X[:, 1] + 2 * np.sin(9 * X[:, 0]) > rng.logistic(size=1500)
    model = GDNonlinearLogisticClassifier().fit(X, y)
    (cycle,) = model.cycles_
    assert cycle.period == pytest.approx(2 * np.pi / 9, abs=3 * cycle.period_error)
    assert np.isnan(model.summary().params["std_error"]).tolist() == [False, True]


class Power(FeatureMap):
    def __init__(self, exponent):
        self.exponent = exponent

    def start(self, X, weights):
        return [self.exponent]

    def terms(self, X, params):
        return X ** params[0]


@pytest.mark.parametrize("l2", ["auto", 1e-3])
def test_the_penalty_does_not_depend_on_the_scale_of_the_start(l2):
    rng = np.random.default_rng(0)
    X = rng.uniform(0.1, 100, (2000, 1))
    y = rng.random(2000) < expit(5 * (X[:, 0] / 100) ** 0.6 - 2)
    near, far = (GDNonlinearLogisticClassifier(Power(p), l2=l2).fit(X, y) for p in (0.5, 3.0))
    assert far.map_params_path_[0] == 3
    assert_allclose(far.map_params_, near.map_params_, rtol=0.01)
    assert near.map_params_[0] == pytest.approx(0.6, abs=0.25)


@pytest.mark.parametrize(("feature_map", "offset"), [(Power(0.0), 1), (Bump(), 100)])
def test_a_start_without_a_gradient_is_refused(feature_map, offset):
    X = np.linspace(0, 9, 50)[:, None] + offset
    with pytest.raises(ValueError, match="same in every row"):
        GDLinearRegressor(feature_map).fit(X, np.sqrt(X[:, 0]))
