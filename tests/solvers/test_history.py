"""The history of the default solver is its descent, and a run that diverges says so."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.exceptions import ConvergenceWarning

from skgd import DivergenceError, GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd.losses import Quantile
from tests import data
from tests.oracles import with_ones


@pytest.mark.parametrize("alpha", [0.3, 1.0])
def test_each_entry_is_one_newton_step_from_the_model_that_ignores_x(alpha):
    X, y = data.classification()
    model = GDNonlinearLogisticClassifier("linear", alpha=alpha, tol=None, max_iter=5).fit(X, y)
    terms, ridge = with_ones(X), np.append(0, model.l2_ * X.var(axis=0))
    theta = np.append(logit(y.mean()), np.zeros(4))
    for intercept, coef in zip(model.intercept_path_, model.coef_path_, strict=True):
        assert_allclose(np.append(intercept, coef), theta, atol=1e-10)
        p = expit(terms @ theta)
        gradient = terms.T @ (p - y) / len(y) + ridge * theta
        hessian = terms.T * (p * (1 - p)) @ terms / len(y) + np.diag(ridge)
        theta = theta - alpha * np.linalg.solve(hessian, gradient)


@pytest.mark.parametrize("feature_map", [None, "auto"])
def test_a_default_fit_falls_over_several_steps(feature_map):
    X, y, _ = data.planted(0)
    model = GDNonlinearLogisticClassifier(feature_map).fit(X, y)
    assert not model.coef_path_[0].any()
    assert np.sum(np.diff(model.loss_curve_) < -1e-3) >= 3


@pytest.mark.parametrize("n_rows", [500, 25_000])
@pytest.mark.parametrize(
    "model",
    [
        GDNonlinearLogisticClassifier(),
        GDNonlinearLogisticClassifier("auto"),
        GDLinearRegressor(l2="auto"),
        GDLinearRegressor(loss="poisson"),
        GDLinearRegressor(loss="huber"),
    ],
    ids=repr,
)
def test_a_small_rate_takes_a_small_step(model, n_rows):
    X, y = data.classification(n_rows, 3)
    target = y if hasattr(model, "predict_proba") else np.exp(X[:, 0] / 2) + y
    first, second = model.set_params(alpha=1e-6, max_iter=1, tol=None).fit(X, target).loss_curve_
    assert 0 < first - second < 1e-4 * first


@pytest.mark.parametrize("params", [None, [7.0, 16.0]])
def test_a_head_start_on_large_data_comes_after_the_model_that_ignores_x(params):
    X, y, _ = data.planted(0, 100_000)
    model = GDNonlinearLogisticClassifier().fit(X, y, map_params_init=params)
    assert not model.coef_path_[0].any()
    assert model.intercept_path_[0, 0] == pytest.approx(logit(y.mean()))


@pytest.mark.parametrize("loss", ["huber", Quantile(0.9)], ids=str)
@pytest.mark.parametrize("settings", [{"alpha": 0.1}, {"alpha": 1.0}, {"batch_size": 100}], ids=str)
def test_a_robust_loss_descends_from_afar(loss, settings):
    X, noise = data.correlated(800, 4)[0], np.random.default_rng(1).normal(0, 0.05, 800)
    y = X.sum(axis=1) + noise
    best = GDLinearRegressor(loss=loss).fit(X, y).loss_curve_[-1]
    losses = GDLinearRegressor(loss=loss, random_state=0, **settings).fit(X, y).loss_curve_
    assert np.diff(losses).max() < 1e-12
    assert losses[-1] == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("max_iter", [1, 3, 30])
@pytest.mark.parametrize("tol", [None, 1e-6])
@pytest.mark.parametrize(
    "settings", [{"solver": "gd"}, {"solver": "momentum"}, {"solver": "gd", "batch_size": 8}]
)
def test_a_short_run_that_diverges_raises(settings, tol, max_iter):
    model = GDLinearRegressor(alpha=0.1, tol=tol, max_iter=max_iter, random_state=0, **settings)
    with pytest.raises(DivergenceError, match="use alpha="):
        model.fit(*data.heights())


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_run_of_one_step_per_call_raises_too(method):
    model = GDLinearRegressor(solver="gd", alpha=0.006, tol=None, max_iter=1, warm_start=True)
    with pytest.raises(DivergenceError):
        for _ in range(14):  # each step makes the loss four times as large
            getattr(model, method)(*data.heights())


def test_an_overshoot_on_the_way_down_is_no_divergence():
    model = GDLinearRegressor(solver="momentum", alpha=0.006, tol=None, max_iter=1, warm_start=True)
    losses = [model.fit(*data.heights()).loss_curve_[-1] for _ in range(200)]
    assert np.diff(losses).max() > 10 * losses[-1]


def test_a_stream_whose_first_targets_are_tiny_is_no_divergence():
    t, model = np.linspace(0, 1, 400)[:, None], GDLinearRegressor(solver="adam", alpha=0.1)
    for rows in np.split(np.arange(400), 80):
        model.partial_fit(t[rows], t[rows, 0] ** 2)
    assert model.loss_curve_[-1] < 0.01


@pytest.mark.parametrize(("loss", "alpha"), [("poisson", 1), ("huber", 5)])
def test_the_advised_rate_works_where_the_curvature_changes(loss, alpha):
    X, y = data.regression(200, 1)
    model = GDLinearRegressor(loss=loss, solver="gd", alpha=alpha, max_iter=500)
    with pytest.raises((DivergenceError, ConvergenceWarning)) as caught:
        model.fit(X, np.abs(y))
    rate = float(re.search(r"(?:use alpha=|alpha to )([\d.]+)", str(caught.value))[1])
    assert model.set_params(alpha=rate).fit(X, np.abs(y)).stop_reason_ == "converged"
