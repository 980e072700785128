"""The robust losses hold under outer quantiles, fill values, small batches and many levels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from skgd import GDLinearRegressor
from skgd.losses import Quantile


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def streamed(loss, X, y, batch_size):
    model = GDLinearRegressor(loss=loss)
    for rows in np.split(np.arange(len(y)), len(y) // batch_size):
        model.partial_fit(X[rows], y[rows])
    return model


@pytest.mark.parametrize("quantile", [0.01, 0.05, 0.08, 0.95, 0.99])
def test_an_outer_quantile_has_the_errors_of_theory(rng, quantile):
    X = rng.normal(size=(10_000, 2))
    model = GDLinearRegressor(loss=Quantile(quantile)).fit(X, X[:, 0] + rng.normal(size=10_000))
    expected = np.sqrt(quantile * (1 - quantile) / 10_000) / norm.pdf(norm.ppf(quantile))
    assert_allclose(model.summary().terms["std_error"], expected, rtol=0.4)


@pytest.mark.parametrize("feature_map", [None, "auto"])
@pytest.mark.parametrize("loss", ["huber", "absolute_error", Quantile(0.2)], ids=str)
@pytest.mark.parametrize("n_filled", [1, 120])
def test_the_size_of_a_fill_value_does_not_matter(rng, feature_map, loss, n_filled):
    X = rng.normal(size=(600, 2))
    y = X @ [1, 2] + rng.normal(0, 0.3, 600)
    is_filled = np.arange(600) < n_filled
    model = GDLinearRegressor(feature_map, loss=loss)
    near, far = (model.fit(X, np.where(is_filled, v, y)).predict(X) for v in (1e6, 9.97e36))
    assert_allclose(far, near, atol=0.01)
    assert np.std(far - X @ [1, 2]) < 0.1


@pytest.mark.parametrize("loss", ["huber", "absolute_error", Quantile(0.9)], ids=str)
@pytest.mark.parametrize(("batch_size", "unit"), [(1, 1), (10, 1e-6), (10, 1e6)])
def test_a_stream_of_small_batches_comes_near_fit(rng, loss, batch_size, unit):
    X = rng.normal(size=(600, 10))
    y = unit * (X.sum(axis=1) + rng.normal(0, 0.3, 600))
    stream, whole = streamed(loss, X, y, batch_size), GDLinearRegressor(loss=loss).fit(X, y)
    assert_allclose(stream.coef_, whole.coef_, atol=0.06 * unit)
    assert_allclose(stream.intercept_, whole.intercept_, atol=0.1 * unit)
    widths = [np.ptp(model.predict_interval(X[:1])) for model in (stream, whole)]
    assert widths[0] == pytest.approx(widths[1], rel=0.2)


@pytest.mark.parametrize("loss", ["huber", "absolute_error"])
def test_a_stream_of_small_batches_ignores_fill_values(rng, loss):
    X = rng.normal(size=(600, 10))
    y = X.sum(axis=1) + rng.normal(0, 0.3, 600)
    y[5::25] = 9.97e36
    model = streamed(loss, X, y, 10)
    assert_allclose(model.coef_, 1, atol=0.1)
    assert np.ptp(model.predict_interval(X[:1], coverage=0.8)) < 1.2


@pytest.mark.parametrize(("feature_map", "least"), [(None, 0.9), ("auto", 0.6)])
def test_the_scale_is_that_of_the_noise_among_many_levels(rng, feature_map, least):
    """In the sample on which the scale is settled, most levels have one row."""
    codes = rng.integers(0, 50_000, 100_000)
    X = pd.DataFrame({"level": pd.Categorical(codes)})
    y = rng.normal(size=50_000)[codes] + rng.normal(size=100_000)
    model = GDLinearRegressor(feature_map, loss="huber").fit(X, y)
    assert least < model.loss_.scale_ < 1.3
    assert model.n_iter_ < 200


@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_the_summary_of_a_constant_target_prints_without_a_warning(rng, loss):
    X = rng.normal(size=(100, 20))
    y = np.column_stack([X[:, 0] + rng.normal(size=100), np.full(100, 5.0)])
    assert "x0 (y0)" in repr(GDLinearRegressor(loss=loss).fit(X, y).summary())
