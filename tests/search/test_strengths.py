"""Learned strengths, and what given ones mean."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_wine
from sklearn.linear_model import BayesianRidge, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd.features import Categories, Linear
from tests import data


def test_the_regressors_strength_maximises_the_marginal_likelihood():
    X, y = data.regression(80, 30)
    X = scale(X)
    peer = BayesianRidge(tol=1e-10, max_iter=5000).fit(X, y)
    learned = GDLinearRegressor(l2="auto").fit(X, y).l2_
    assert learned == pytest.approx(2 * peer.lambda_ / peer.alpha_ / 80, rel=0.05)


@pytest.mark.parametrize("n_levels", [6, 400])
def test_the_strengths_give_the_fit_of_an_independent_solver(n_levels):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, n_levels, (3000, 2))
    effects = rng.normal(size=n_levels)
    score = effects[codes[:, 0]] + 0.4 * effects[codes[:, 1]]
    X, y = pd.DataFrame(codes, columns=["a", "b"]), rng.random(3000) < expit(score)
    model = GDNonlinearLogisticClassifier(Categories(["a", "b"]), tol=1e-8).fit(X, y)
    # A term that is divided by the root of its strength has a strength of 1.
    terms = [pd.get_dummies(X[name]).to_numpy() / model.penalties_[name] ** 0.5 for name in X]
    peer = LogisticRegression(C=1 / 3000, solver="newton-cholesky", tol=1e-13).fit(
        np.hstack(terms), y
    )
    assert_allclose(model.decision_function(X), peer.decision_function(np.hstack(terms)), atol=1e-6)
    assert model.penalties_["a"] < model.penalties_["b"] / 2


@pytest.mark.parametrize("feature_map", [None, "linear", "auto"])
def test_one_huge_value_shrinks_nothing(feature_map):
    X = np.random.default_rng(0).normal(size=(1500, 2))
    y = np.random.default_rng(1).random(1500) < expit(X @ [1, -2])
    X[7, 1], y[7] = -99_999, True
    low, high = (
        GDNonlinearLogisticClassifier(feature_map)
        .fit(X, y)
        .decision_function([[0, 0.5], [0, -0.5]])
    )
    assert high - low == pytest.approx(2, abs=0.4)


def test_needless_squares_and_waves_cost_little():
    X, y = load_wine(return_X_y=True)
    classic, linear = (
        -cross_val_score(
            GDNonlinearLogisticClassifier(m), X, y, cv=3, scoring="neg_log_loss"
        ).mean()
        for m in (None, "linear")
    )
    assert classic < 1.5 * linear


def test_a_flag_has_no_square_and_an_unfound_wave_stays():
    X, y = data.classification(2000, 2)
    X[:, 1] = X[:, 1] > 0
    model = GDNonlinearLogisticClassifier().fit(X, y)
    assert model.coef_[0, 2] == 0
    assert_allclose(model.map_params_, 2 * np.pi / np.ptp(X[:, 0]))


@pytest.mark.parametrize("feature_map", ["linear", "auto"])
def test_wide_sparse_data_gets_a_good_strength(feature_map):
    rng = np.random.default_rng(0)
    X = sparse.random_array((6000, 2000), density=0.01, rng=0, format="csr")
    y = rng.random(6000) < expit(X @ rng.normal(size=2000))
    losses = [
        log_loss(y[3000:], model.fit(X[:3000], y[:3000]).predict_proba(X[3000:]))
        for model in (GDNonlinearLogisticClassifier(feature_map), LogisticRegression(C=1))
    ]
    assert losses[0] < 1.05 * losses[1]  # the peer has the true prior


def test_a_given_l2_comes_on_top():
    X = pd.DataFrame({"x": np.arange(60.0) % 7, "g": list("abc") * 20})
    y = X.x + (X.g == "a") + data.noise(0, 60, 0)
    weak, strong = (GDLinearRegressor(Linear("x") + Categories(), l2=l2).fit(X, y) for l2 in (0, 5))
    assert weak.penalties_ == strong.penalties_
    assert (np.abs(strong.coef_) < np.abs(weak.coef_))[:2].all()


def test_needless_terms_make_no_given_rate_diverge():
    X, y = np.random.default_rng(0).normal(size=(2000, 3)), np.arange(2000) % 2
    assert GDNonlinearLogisticClassifier("linear").fit(X, y).l2_ > 1
    assert (
        GDNonlinearLogisticClassifier("linear", solver="gd", alpha=2).fit(X, y).stop_reason_
        == "converged"
    )
