"""Standard errors, intervals and contributions."""

import json
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd.features import Categories, Cycles, Linear, Quadratic, Spline, Trend
from tests import data
from tests.estimators.test_pickles import CASES
from tests.maps import Decay
from tests.oracles import with_ones
from tests.outputs import scores
from tests.search.test_tables import houses, target

SOLVERS = [{}, {"solver": "adam"}, {"solver": "momentum"}, {"batch_size": 100, "tol": 1e-8}]


@pytest.mark.parametrize("settings", SOLVERS, ids=str)
def test_least_squares_matches_statsmodels(settings):
    X, y = data.regression()
    w = np.random.default_rng(0).uniform(0.5, 2, len(y))
    peer = sm.WLS(y, with_ones(X), w).fit()
    terms = GDLinearRegressor(**settings).fit(X, y, w).summary().terms
    assert list(pd.DataFrame(terms)) == ["term", "coef", "std_error", "lower", "upper", "p_value"]
    assert_allclose(terms["std_error"], peer.bse, rtol=1e-4)
    assert_allclose(np.transpose([terms["lower"], terms["upper"]]), peer.conf_int(), atol=1e-3)
    assert_allclose(np.log(terms["p_value"]), np.log(peer.pvalues), rtol=2e-3)


@pytest.mark.parametrize("settings", SOLVERS[:3], ids=str)
def test_logistic_errors_and_intervals_match_statsmodels(settings):
    X, y = data.classification(3000)
    peer = sm.GLM(y, with_ones(np.hstack([X[:, :1] ** 2, X[:, :1]])), sm.families.Binomial()).fit()
    model = GDNonlinearLogisticClassifier(Quadratic(columns=0), l2=0, **settings).fit(X, y)
    assert_allclose(model.summary().terms["std_error"], peer.bse, rtol=1e-4)
    assert_allclose(model.predict_interval(X), peer.get_prediction().conf_int(alpha=0.1), atol=1e-5)


@pytest.mark.parametrize("rare", [0.3, 0.03, 1e-4])
def test_many_rows_are_within_three_percent(rare):
    X, y = data.classification(150_000, 5)
    X[:, 4] = np.random.default_rng(5).random(len(y)) < rare
    found = GDNonlinearLogisticClassifier("linear", l2=0).fit(X, y).summary().terms["std_error"]
    assert_allclose(found, sm.Logit(y, with_ones(X)).fit(disp=0).bse, rtol=0.03)


def test_softmax_errors_match_the_spread_of_refits():
    X = data.correlated(600, 2)[0]
    score, rng = X @ [[1, 0, -1], [0, 0.5, -0.5]], np.random.default_rng(0)
    fits = [
        GDNonlinearLogisticClassifier("linear", l2=0).fit(
            X, (score + rng.gumbel(size=score.shape)).argmax(1)
        )
        for _ in range(200)
    ]
    errors = fits[0].summary().terms["std_error"].reshape(3, 3)[:, 1:]
    assert_allclose(errors, np.std([fit.coef_ for fit in fits], axis=0), rtol=0.2)
    truth = np.exp(score[:20]) / np.exp(score[:20]).sum(axis=1, keepdims=True)
    bounds = np.array([fit.predict_interval(X[:20]) for fit in fits])
    assert np.mean((bounds[..., 0] < truth) & (truth < bounds[..., 1])) == pytest.approx(
        0.9, abs=0.03
    )


@data.needs_shared
def test_nists_certified_errors():
    facts = json.loads((data.SHARED / "nist" / "certified.json").read_text())
    errors = GDLinearRegressor().fit(*data.table("longley")).summary().terms["std_error"]
    assert_allclose(errors, facts["longley"]["param_sd"], rtol=1e-7)
    cycles = GDLinearRegressor(Cycles(2, periods=[12])).fit(*data.table("enso")).cycles_
    assert_allclose(sorted(cycle.period_error for cycle in cycles), [0, 0.416, 0.944], atol=5e-4)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_undetermined_coefficients_have_no_error(convert, loss):
    X, y = data.regression()
    X, y = np.column_stack([X, 2 * X[:, 0], np.ones(len(y))]), np.abs(y)
    errors = GDLinearRegressor(loss=loss).fit(convert(X), y).summary().terms["std_error"]
    assert np.isnan(errors).tolist() == [False, True, False, False, False, True, True]
    expected = GDLinearRegressor(loss=loss).fit(X[:, :4], y).summary().terms["std_error"]
    assert_allclose(errors[2:5], expected[2:5], rtol=1e-5)


@pytest.mark.parametrize(("memory", "least"), [(0, 0.9), (0.9, 0.85)])
@pytest.mark.parametrize("feature_map", [Cycles(1), "auto"])
def test_two_period_errors_cover_the_period(memory, least, feature_map):
    t, hits = np.arange(500.0), []
    for seed in range(60):
        y = 4 * np.sin(2 * np.pi * t / 31 + seed) + data.noise(memory, 500, seed)
        cycle = GDLinearRegressor(feature_map).fit(t[:, None], y).cycles_[0]
        hits.append((cycle.period - 31) / cycle.period_error)
    assert np.mean(np.abs(hits) < 2) >= least and np.std(hits) > 0.6


@pytest.mark.parametrize("feature_map", ["linear", "auto"])
def test_intervals_follow_skewed_noise_and_widen_beyond_the_data(feature_map):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (6000, 1))
    y = (3 * X if feature_map == "linear" else np.sin(4 * X))[:, 0] + rng.exponential(0.3, 6000)
    model = GDLinearRegressor(feature_map).fit(X[:1000], y[:1000])
    low, high = model.predict_interval(X[1000:]).T
    assert_allclose([np.mean(y[1000:] < low), np.mean(y[1000:] > high)], 0.05, atol=0.025)
    near, far = np.diff(model.predict_interval([[0.5], [30]]))[:, 0]
    assert far > 1.5 * near


def test_forecast_intervals_of_a_random_walk_grow():
    t, hits = np.arange(600.0)[:, None], []
    for seed in range(25):
        y = data.noise(1, 600, seed)
        low, high = GDLinearRegressor("auto").fit(t[:500], y[:500]).predict_interval(t[500:]).T
        hits.append(np.mean((low < y[500:]) & (y[500:] < high)))
        assert high[-1] - low[-1] > 1.5 * (high[0] - low[0])
    assert 0.8 < np.mean(hits) < 0.97


def test_intervals_of_counts_are_never_negative_and_grow_with_the_mean():
    X = np.linspace(-3, 4, 3000)[:, None]
    y = np.random.default_rng(0).poisson(np.exp(X[:, 0]))
    low, high = GDLinearRegressor(loss="poisson").fit(X, y).predict_interval(X).T
    assert low.min() == 0 and np.mean((low <= y) & (y <= high)) > 0.88
    assert high[-1] - low[-1] == pytest.approx(2 * 1.645 * np.exp(2), rel=0.15)


def test_intervals_on_dask_in_a_stream_and_after_pickling():
    X, y = data.regression(4000)
    Y = np.column_stack([y, -3 * y])
    expected, stream = GDLinearRegressor().fit(X, Y), GDLinearRegressor()
    for rows in np.split(np.arange(4000), 10):
        stream.partial_fit(X[rows], Y[rows])
    lazy = GDLinearRegressor().fit(da.from_array(X, (900, -1)), da.from_array(Y, (900, -1)))
    for model in stream, lazy, pickle.loads(pickle.dumps(expected)):
        assert_allclose(model.summary().terms["std_error"], expected.summary().terms["std_error"])
        bounds = model.predict_interval(da.from_array(X, (900, -1))).compute()
        assert_allclose(bounds, expected.predict_interval(X), atol=0.15)


def test_wide_models_have_intervals_and_say_that_they_are_rough():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 1500, 12_000)
    X, y = (
        pd.DataFrame({"shop": pd.Categorical(codes)}),
        rng.normal(size=1500)[codes] + rng.normal(size=12_000),
    )
    model = GDLinearRegressor("auto").fit(X[:6000], y[:6000])
    low, high = model.predict_interval(X[6000:]).T
    assert np.mean((low < y[6000:]) & (y[6000:] < high)) == pytest.approx(0.9, abs=0.02)
    assert "ignore some correlations" in str(model.summary())


def test_a_large_summary_fits_a_screen_and_keeps_names_as_text():
    X, score = houses()
    X = X.rename(columns={"town": "<b>$town$"})
    summary = GDLinearRegressor("auto").fit(X, target(GDLinearRegressor, score)).summary()
    lines = str(summary).splitlines()
    assert lines[0] == "Groups" and len(lines) < 45 and max(map(len, lines)) <= 110
    assert "conditional on the terms that were chosen" in str(summary)
    assert "<b>" not in summary._repr_html_() and "&lt;b&gt;$town$" in summary._repr_html_()
    terms = pd.DataFrame(summary.terms).set_index("term")
    assert terms.std_error["(`<b>$town$` == 'Ayr')"] < 0.03
    groups = pd.DataFrame(summary.groups).set_index("group")
    assert groups.dof["<b>$town$"] == pytest.approx(3, abs=0.2)
    assert groups.importance["missing floor"] == pytest.approx(2 * (0.15 * 0.85) ** 0.5, rel=0.1)


MAPS = [
    None,
    "linear",
    "auto",
    Quadratic(True),
    Spline() + Cycles(1),
    Trend(0) + Linear() * Spline(1),
    Linear() + Decay(0),
    np.tanh,
    Categories(),
]


@pytest.mark.parametrize("kind", [GDLinearRegressor, GDNonlinearLogisticClassifier])
@pytest.mark.parametrize("feature_map", MAPS, ids=str)
@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_contributions_add_up(kind, feature_map, n_outputs):
    X, y, _ = data.planted(0, 400)
    if n_outputs > 1:
        y = np.outer(y, [1, 2, 3]) + X[:, :1] if kind is GDLinearRegressor else y + (X[:, 1] > 0.3)
    model = kind(feature_map, max_iter=50).fit(X, y)
    shares = model.contributions(X)
    assert shares.shape == (400, 2, 3)[: 2 + (n_outputs > 1)]
    assert_allclose(shares.sum(axis=1) + model.baseline_, scores(model, X), atol=1e-8)
    assert_allclose(shares.mean(axis=0), 0, atol=1e-8)
    assert np.isfinite(model.predict_interval(X)).all() and str(model.summary())


def test_each_column_gets_what_its_terms_add():
    X = data.correlated(300, 3)[0]
    y = 2 * np.tanh(X[:, 0]) + X[:, 1] * X[:, 2]
    shares = (
        GDLinearRegressor(lambda X: np.column_stack([np.tanh(X[:, 0]), X[:, 1] * X[:, 2]]))
        .fit(X, y)
        .contributions(X)
    )
    expected = np.column_stack([2 * np.tanh(X[:, 0]), *[X[:, 1] * X[:, 2] / 2] * 2])
    assert_allclose(shares, expected - expected.mean(axis=0), atol=1e-10)


def test_class_weights_add_no_certainty():
    X = data.correlated(2000, 1)[0]
    rng, model = (
        np.random.default_rng(0),
        GDNonlinearLogisticClassifier("linear", l2=0, class_weight="balanced"),
    )
    slopes = [
        model.fit(X, rng.random(2000) < expit(X[:, 0] / 2 - 3)).coef_[0, 0] for _ in range(100)
    ]
    assert model.summary().terms["std_error"][1] == pytest.approx(np.std(slopes), rel=0.25)


def test_a_model_of_format_1_asks_for_a_refit():
    model, X = pickle.loads(CASES["classic"]["pickle"]), CASES["classic"]["X"]
    for call in model.summary, lambda: model.predict_interval(X), lambda: model.contributions(X):
        with pytest.raises(ValueError, match="Refit"):
            call()
