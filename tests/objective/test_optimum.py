"""Default fits reach the optimum that others certify."""

import json

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit
from scipy.special import expit
from sklearn.linear_model import ElasticNet, Lasso, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd.features import Cycles, Quadratic
from tests import data
from tests.maps import Decay, ExactDecay
from tests.oracles import differences, distance_to_optimum, with_ones

NIST = ["norris", "pontius", "noint1", "noint2", "filip", "longley"]
NIST += [f"wampler{i}" for i in range(1, 6)]


def certified(name):
    return json.loads((data.SHARED / "nist" / "certified.json").read_text())[name]


def nist(name):
    """Return X, y, whether there is an intercept, and the certified parameters."""
    facts, (X, y) = certified(name), data.table(name)
    X = X.to_numpy(float) ** np.arange(1, facts["degree"] + 1)
    return X, y.to_numpy(float), facts["fit_intercept"], np.array(facts["params"])


def test_the_line():
    model = GDLinearRegressor().fit(*data.heights())
    found = model.coef_[0], model.intercept_, model.loss_curve_[-1]
    assert_allclose(found, [1.5575751517, 135.8719242588, 49.0121953429], rtol=0, atol=1e-9)


@data.needs_shared
@pytest.mark.parametrize("name", NIST)
def test_nist_to_six_digits(name):
    X, y, intercept, expected = nist(name)
    model = GDLinearRegressor(fit_intercept=intercept).fit(X, y)
    assert_allclose(np.append([model.intercept_] * intercept, model.coef_), expected, rtol=1e-6)


@data.needs_shared
def test_enso_without_a_guess():
    facts, (X, y) = certified("enso"), data.table("enso")
    model = GDLinearRegressor(Cycles(n_cycles=2, periods=[12])).fit(X, y)
    periods = sorted(cycle.period for cycle in model.cycles_)
    assert_allclose(periods, [12, facts["params"][6], facts["params"][3]], rtol=0, atol=1e-4)
    assert np.sum((model.predict(X) - y) ** 2) == pytest.approx(facts["rss"], abs=1e-7)


@data.needs_shared
def test_microchip():
    X, y = data.table("microchip")
    model = GDNonlinearLogisticClassifier().fit(X, y)
    assert model.stop_reason_ == "converged"
    assert log_loss(y, model.predict_proba(X)) <= 0.445
    assert np.abs(np.append(model.coef_, model.intercept_)).max() < 50


@data.needs_shared
@pytest.mark.parametrize("name", data.CYCLE_TABLES + data.OTHER_TABLES)
def test_real_tables_fit_silently_and_match_statsmodels(name):
    X, y = data.table(name)
    classifies = data.is_classification(name)
    kind = GDNonlinearLogisticClassifier if classifies else GDLinearRegressor
    assert kind().fit(X, y).stop_reason_ == "converged"
    model, A = kind("linear", l2=0).fit(X, y), with_ones((X - X.mean()) / X.std(ddof=0))
    expected = sm.Logit(y, A).fit(disp=0, tol=1e-12) if classifies else sm.OLS(y, A).fit()
    assert_allclose(model.coef_.ravel() * X.std(ddof=0), expected.params.iloc[1:], atol=1e-6)
    fitted = model.predict_proba(X)[:, 1] if classifies else model.predict(X)
    assert_allclose(fitted, expected.predict(), atol=1e-6)


def test_softmax_matches_statsmodels():
    X, y = data.classification(500, n_classes=4)
    model = GDNonlinearLogisticClassifier("linear", l2=0).fit(X, y)
    assert_allclose(
        model.predict_proba(X), sm.MNLogit(y, with_ones(X)).fit(disp=0).predict(), atol=1e-7
    )


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("n_rows", [300, 40_000])
@pytest.mark.parametrize("intercept", [True, False])
def test_l2_matches_logistic_regression(n_classes, n_rows, intercept):
    X, y = data.classification(n_rows, 12, n_classes=n_classes)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-12, fit_intercept=intercept).fit(
        X, y
    )
    model = GDNonlinearLogisticClassifier(
        "linear", l2=1 / n_rows, standardize=False, fit_intercept=intercept
    )
    assert_allclose(model.fit(X, y).coef_, peer.coef_, atol=1e-6)
    assert_allclose(model.intercept_, peer.intercept_, atol=1e-6)
    assert_allclose(model.predict_log_proba(X), peer.predict_log_proba(X), atol=1e-5)


def test_softmax_from_a_start_that_is_not_centred():
    X, y = data.classification(n_classes=3)
    model = GDNonlinearLogisticClassifier("linear")
    expected = model.fit(X, y).coef_
    assert_allclose(
        model.fit(X, y, coef_init=np.full((3, 4), 40.0) * [[1], [2], [0]]).coef_,
        expected,
        atol=1e-6,
    )


def test_the_penalty_sees_centred_standardised_squares():
    X, y = data.regression()
    centred = X - X.mean(axis=0)
    terms = scale(np.hstack([centred, centred**2]))
    model = GDLinearRegressor(Quadratic(), l2=0.5).fit(X + 3, y)
    assert_allclose(model.predict(X + 3), Ridge(0.25 * len(y)).fit(terms, y).predict(terms))


@pytest.mark.parametrize("solver", ["preconditioned", "gd", "momentum", "adam"])
def test_l1_matches_lasso(solver):
    X, y = data.regression(200, 12)
    X = scale(X)
    expected = Lasso(0.1, tol=1e-12).fit(X, y).coef_
    model = GDLinearRegressor(l1=0.2, solver=solver).fit(X, y)
    assert_allclose(model.coef_, expected, atol=1e-5)
    assert 0 < np.sum(expected == 0) < 12
    assert np.array_equal(model.coef_ == 0, expected == 0)


@pytest.mark.parametrize("l2", [0, 0.1])
@pytest.mark.parametrize("n_columns", [150, 2600])
def test_elastic_net_with_more_columns_than_rows(l2, n_columns):
    X, y = data.regression(60, n_columns)
    X, Y = scale(X), np.column_stack([y, X[:, 0] - y])
    strength = 0.1 + l2 / 2
    expected = (
        ElasticNet(strength, l1_ratio=0.1 / strength, tol=1e-12, max_iter=10**6).fit(X, Y).coef_
    )
    model = GDLinearRegressor(l1=0.2, l2=l2).fit(X, Y)
    assert_allclose(model.coef_, expected, atol=1e-5)
    assert np.array_equal(model.coef_ == 0, expected == 0)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_l1_matches_saga(n_classes):
    X, y = data.classification(300, 10, n_classes=n_classes)
    X = scale(X)
    peer = LogisticRegression(C=1 / 9, l1_ratio=1, solver="saga", tol=1e-11, max_iter=10**5).fit(
        X, y
    )
    model = GDNonlinearLogisticClassifier("linear", l1=0.03, l2=0).fit(X, y)
    assert_allclose(model.coef_, peer.coef_, atol=1e-5)
    assert np.array_equal(model.coef_ == 0, peer.coef_ == 0)


@pytest.mark.parametrize("solver", ["gd", "momentum", "adam"])
def test_textbook_rules_reach_the_same_l1_optimum_with_squares(solver):
    X, y = data.regression(200, 3)
    expected = GDLinearRegressor(Quadratic(), l1=0.2).fit(X + 0.5, y).coef_
    model = GDLinearRegressor(Quadratic(), l1=0.2, solver=solver).fit(X + 0.5, y)
    assert_allclose(model.coef_, expected, atol=1e-5)
    assert np.array_equal(model.coef_ == 0, expected == 0)


@pytest.mark.parametrize("kind", [Decay, ExactDecay])
@pytest.mark.parametrize("copies", [1, 40_000])
def test_a_custom_map_matches_curve_fit(kind, copies):
    X, y = data.heights()
    expected = curve_fit(
        lambda x, a, b, rate: a - b * np.exp(-rate * x),
        X[:, 0],
        y,
        [170, 100, 0.2],
        xtol=1e-14,
        ftol=1e-14,
    )[0]
    model = GDLinearRegressor(kind()).fit(np.tile(X, (copies, 1)), np.tile(y, copies))
    assert_allclose([model.intercept_, -model.coef_[0], model.map_params_[0]], expected, rtol=1e-5)


def test_the_default_classifier_is_stationary_in_all_nine_parameters():
    X, y, _ = data.planted(0)
    model = GDNonlinearLogisticClassifier(l2=0).fit(X, y)
    theta = np.insert(np.append(model.intercept_, model.coef_), [6, 7], model.map_params_)
    assert_allclose(model.decision_function(X), data.wavy_scores(theta, X), atol=1e-12)
    slopes = differences(lambda t: log_loss(y, expit(data.wavy_scores(t, X))), theta)
    assert np.abs(slopes).max() < 1e-7


@pytest.mark.parametrize(
    "case", ["plain", "sorted", "rare class", "rare dummy", "near twins", "outliers"]
)
@pytest.mark.parametrize("l2", ["auto", 0])
def test_large_fits_that_use_samples_reach_the_optimum(case, l2):
    X, y = data.classification(200_000, 12)
    rng = np.random.default_rng(1)
    if case == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    elif case == "rare class":
        y = np.isin(np.arange(len(y)), np.argsort(X[:, 0] + rng.gumbel(size=len(y)) / 3)[-20:])
    elif case in ("rare dummy", "near twins"):
        X[:, 1] = 0 if case == "rare dummy" else X[:, 2]
        X[[5, 77, 901, 50_001, 150_003], 1] += 1
        y[[5, 77, 901, 50_001, 150_003]] = 1, 0, 1, 1, 0
    elif case == "outliers":
        X[:, 3] = rng.standard_cauchy(len(y))
    assert (
        distance_to_optimum(GDNonlinearLogisticClassifier("linear", l2=l2).fit(X, y), X, y) < 1e-6
    )
