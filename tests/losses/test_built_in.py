"""The built-in losses, beside independent solvers."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import mean_pinball_loss
from sklearn.utils.estimator_checks import check_estimator

from skgd import GDLinearRegressor
from skgd.features import Cycles, Linear, Spline
from skgd.losses import Huber, Quantile, Tweedie
from tests import data
from tests.oracles import differences, with_ones

LOSSES = ["poisson", "gamma", Tweedie(1.5), "huber", "absolute_error", Quantile(0.8)]


def draw(loss, score, seed=0):
    """Return targets of the kind that a loss is for."""
    rng, mean = np.random.default_rng(seed), np.exp(score)
    if loss == "poisson":
        return rng.poisson(5 * mean).astype(float)
    if loss == "gamma":
        return rng.gamma(4, mean / 4)
    if isinstance(loss, Tweedie):
        return rng.gamma(2 * rng.poisson(3 * mean**0.5), mean**0.5 / 6)
    return score + 0.3 * rng.standard_t(2, len(score))


def linear(loss, n_rows=600):
    X, signal = data.correlated(n_rows, 3)
    return X, draw(loss, signal / 4)


def linked(loss, predictions):
    return np.log(predictions) if loss in LOSSES[:3] else predictions


@pytest.mark.parametrize("loss", [Tweedie(1), Tweedie(1.3), Tweedie(2), Huber(), Quantile(0.3)])
def test_derivatives(loss):
    y, score = np.array([0.7, 3, 1.2]), np.array([0.1, 2.0, 1.0])
    assert_allclose(
        differences(lambda s: loss.value(y, s).sum(), score), loss.gradient(y, score), 1e-6
    )
    slopes = differences(lambda s: loss.gradient(y, s).sum(), score)
    assert_allclose(slopes, loss.curvature(y, score), 1e-6)


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("gamma", 2), (Tweedie(1.5), 1.5)])
@pytest.mark.parametrize("unit", [1, 1e9])
def test_tweedie_matches_statsmodels_with_its_errors(loss, power, unit):
    X, y = linear(loss)
    w = np.arange(len(y)) % 3 + 1
    family = sm.families.Poisson() if power == 1 else sm.families.Tweedie(var_power=power)
    peer = sm.GLM(y, with_ones(X), family, var_weights=w).fit(tol=1e-13, scale="X2")
    model = GDLinearRegressor(loss=loss).fit(X * unit, y * unit, w)
    assert_allclose(model.coef_ * unit, peer.params[1:], atol=1e-6)
    assert_allclose(model.summary().terms["std_error"][1:] * unit, peer.bse[1:], rtol=1e-5)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_huber_matches_statsmodels(unit):
    X, y = linear("huber")
    peer = sm.RLM(y, with_ones(X), sm.robust.norms.HuberT(1.35)).fit(tol=1e-13, conv="coefs")
    model = GDLinearRegressor(loss="huber").fit(X, unit * (y + 1000))
    assert_allclose(model.coef_ / unit, peer.params[1:], atol=1e-6)
    assert model.loss_.scale_ / unit == pytest.approx(peer.scale, rel=1e-6)
    assert_allclose(model.summary().terms["std_error"] / unit, peer.bse, rtol=0.03)


@pytest.mark.parametrize("quantile", [0.02, 0.5, 0.9])
@pytest.mark.parametrize("n_rows", [15, 1000])
@pytest.mark.parametrize("kind", ["huber", "poisson"])
def test_quantiles_come_within_a_thousandth_of_the_linear_program(quantile, n_rows, kind):
    X, y = linear(kind, n_rows)
    ours, best = (
        mean_pinball_loss(y, model.fit(X, y).predict(X), alpha=quantile)
        for model in (
            GDLinearRegressor(loss=Quantile(quantile)),
            QuantileRegressor(quantile=quantile, alpha=0),
        )
    )
    assert ours < 1.001 * best


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_estimator_checks(loss):
    results = check_estimator(GDLinearRegressor(loss=loss))
    assert {result["status"] for result in results} == {"passed"}


@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize(
    "feature_map", ["auto", Spline(1) + Cycles(columns=0), Linear() + Cycles(1)]
)
def test_every_map_finds_the_cycle(loss, feature_map):
    X = np.column_stack([np.arange(1500.0), data.noise(0, 1500, 1)])
    score = 0.6 * np.sin(X[:, 0] / 4) + 0.3 * X[:, 1]
    model = GDLinearRegressor(feature_map, loss=loss).fit(X, draw(loss, score))
    assert model.cycles_[0].period == pytest.approx(8 * np.pi, rel=1e-3)
    assert np.std(linked(loss, model.predict(X)) - score) < 0.08


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_every_way_to_fit(loss):
    X, y = linear(loss, 2000)
    model = GDLinearRegressor(loss=loss)
    expected = model.fit(X, y).coef_
    assert_allclose(model.fit(sparse.csr_array(X), y).coef_, expected, atol=1e-6)
    assert_allclose(
        model.fit(da.from_array(X, (700, -1)), da.from_array(y, 700)).coef_, expected, atol=1e-6
    )
    assert_allclose(model.fit(X, np.column_stack([y, 50 * y])).coef_[0], expected, atol=2e-3)
    for settings in [{"solver": solver} for solver in ("gd", "momentum", "adam")] + [
        {"batch_size": 200}
    ]:
        other = GDLinearRegressor(loss=loss, random_state=0, **settings).fit(X, y)
        assert_allclose(other.coef_, expected, atol=2e-3 if "batch_size" in settings else 1e-5)
    stream = GDLinearRegressor(loss=loss)
    for rows in np.split(np.arange(2000), 20):
        stream.partial_fit(X[rows], y[rows])
    assert_allclose(stream.coef_, expected, atol=0.02)
    assert_allclose(
        stream.summary().terms["std_error"], model.fit(X, y).summary().terms["std_error"], 0.25
    )


@pytest.mark.parametrize("loss", ["huber", "absolute_error"])
def test_a_spike_hides_no_cycle(loss):
    t = np.arange(800.0)
    y = np.sin(t / 3) + 0.2 * data.noise(0, 800, 0)
    y[[100, 555]] = 1e6, -1e9
    (cycle,) = GDLinearRegressor("auto", loss=loss).fit(t[:, None], y).cycles_
    assert_allclose([cycle.period, cycle.amplitude], [6 * np.pi, 1], rtol=0.03)


@pytest.mark.parametrize("loss", ["huber", "absolute_error"])
def test_exact_and_constant_targets(loss):
    X = data.correlated(50, 2)[0]
    for y in (X @ [1, 2], np.zeros(50), np.full(50, 3.0), 5.0 * (np.arange(50) == 7)):
        expected = y if y[7] != 5 else 0 * y
        assert_allclose(GDLinearRegressor(loss=loss).fit(X, y).predict(X), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        ("poisson", [1, -2, 3], "Poisson.*not negative.*-2"),
        ("gamma", [1, 0, 3], "Gamma.*positive.*0"),
        (Tweedie(1.2), [0, 0, 0], r"Tweedie\(power=1.2\).*every row"),
        (Tweedie(0.5), [1, 2, 3], "power"),
        (Huber(0), [1, 2, 3], "epsilon"),
        (Quantile(1), [1, 2, 3], "quantile"),
    ],
)
def test_refusals(loss, y, message):
    with pytest.raises(ValueError, match=message):
        GDLinearRegressor(loss=loss).fit([[0], [1], [2]], y)


@pytest.mark.parametrize("loss", ["poisson", Tweedie(1.5)], ids=str)
@pytest.mark.parametrize("feature_map", [None, Linear() + Spline("x")], ids=str)
def test_a_level_with_only_zeros_is_named_and_has_a_narrow_interval(loss, feature_map):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": list("abc") * 200, "x": rng.normal(size=600)})
    y = rng.poisson(3, 600) * (X.shop != "a")
    with pytest.warns(ConvergenceWarning, match="shop == 'a'"):
        model = GDLinearRegressor(feature_map, loss=loss).fit(X, y)
    assert model.predict_interval(X[:1]).max() < 1
