"""partial_fit."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import log_loss

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd.features import Quadratic
from tests import data

UNITS, OFFSETS = np.array([1e-4, 1, 1e5, 30]), np.array([0, 5, 1.7e9, -300])


def stream(model, X, y, size, **options):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size], **options)
    return model


@pytest.mark.parametrize("size", [1, 7, 200])
@pytest.mark.parametrize("settings", [{}, {"l2": 0.1, "l1": 0.1}, {"feature_map": Quadratic()}])
def test_the_regressor_gives_the_batch_answer(size, settings):
    X, y = data.regression(600)
    X = X * UNITS + OFFSETS
    model, batch = (
        stream(GDLinearRegressor(**settings), X, y, size),
        GDLinearRegressor(**settings).fit(X, y),
    )
    assert_allclose(model.coef_, batch.coef_, rtol=1e-6)
    assert_allclose(model.predict(X), batch.predict(X), atol=1e-6)
    assert model.loss_curve_[-1] == pytest.approx(batch.loss_curve_[-1])
    assert len(model.loss_curve_) == model.n_iter_ + 1 == -(-600 // size) + 1


@pytest.mark.parametrize(("n_rows", "size"), [(1000, 1), (3000, 10), (3000, 200)])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l2", ["auto", 0])
def test_the_classifier_comes_close_to_the_batch_loss(n_rows, size, n_classes, l2):
    X, y = data.classification(n_rows, n_classes=n_classes)
    X = X * UNITS + OFFSETS
    model = stream(
        GDNonlinearLogisticClassifier("linear", l2=l2), X, y, size, classes=range(n_classes)
    )
    batch = GDNonlinearLogisticClassifier("linear", l2=l2).fit(X, y)
    assert log_loss(y, model.predict_proba(X)) < 1.005 * log_loss(y, batch.predict_proba(X))


def test_frequencies_are_found_in_the_first_batch_and_refined_later():
    X, y, _ = data.planted(4, 10_000)
    model = stream(GDNonlinearLogisticClassifier(), X, y, 500, classes=[0, 1])
    assert_allclose(
        model.map_params_, GDNonlinearLogisticClassifier().fit(X, y).map_params_, rtol=1e-3
    )


@pytest.mark.parametrize("kind", [GDLinearRegressor, GDNonlinearLogisticClassifier])
def test_a_stream_goes_on_from_a_fit(kind):
    X, y = data.classification(4000)
    model = stream(kind("linear").fit(X[:2000], y[:2000]), X[2000:], y[2000:], 500)
    assert_allclose(model.coef_, kind("linear").fit(X, y).coef_, atol=0.01)
    assert_array_equal(model.coef_path_[-1], model.coef_)


@pytest.mark.parametrize("solver", ["preconditioned", "gd", "momentum", "adam"])
def test_pickling_and_empty_batches_change_nothing(solver):
    X, y = data.classification(3000)
    expected = stream(
        GDNonlinearLogisticClassifier("linear", solver=solver), X, y, 100, classes=[0, 1]
    )
    model = GDNonlinearLogisticClassifier("linear", solver=solver)
    model.partial_fit(X, y, [0, 1], np.zeros(3000))
    for rows in np.split(np.arange(3000), 30):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[rows], y[rows])))
        model.partial_fit(X[:5] * 1e9, y[:5], sample_weight=np.zeros(5))
    assert_array_equal(model.coef_path_, expected.coef_path_)
    assert (
        log_loss(y, model.predict_proba(X))
        < 1.1 * GDNonlinearLogisticClassifier("linear").fit(X, y).loss_curve_[-1]
    )


def test_textbook_steps_on_the_same_rows_equal_a_fit():
    X, y = data.regression()
    model = GDLinearRegressor(solver="momentum", alpha=0.01, tol=None, max_iter=20)
    for _ in range(20):
        model.partial_fit(X, y)
    assert_allclose(model.coef_path_, GDLinearRegressor(**model.get_params()).fit(X, y).coef_path_)


def test_memory_stops_growing():
    X, y = data.regression(2400, 20)
    model = stream(GDLinearRegressor(), X[:1200], y[:1200], 2)
    size = len(pickle.dumps(model))
    stream(model, X[1200:], y[1200:], 2)
    assert len(pickle.dumps(model)) <= size + 600 * model.loss_curve_.itemsize + 100
    assert model.path_steps_.tolist() == list(range(0, 1201, 4))


def test_a_wide_sparse_stream():
    rng = np.random.default_rng(0)
    X = sparse.random_array((12_000, 1500), density=0.01, rng=rng, format="csr")
    y = (X @ rng.normal(size=1500) + rng.logistic(size=12_000) > 0).astype(int)
    model = GDNonlinearLogisticClassifier("linear", l2=1e-4, standardize=False)
    streamed = log_loss(y, stream(model, X, y, 1000, classes=[0, 1]).predict_proba(X))
    assert streamed < 1.05 * log_loss(y, model.fit(X, y).predict_proba(X))


@pytest.mark.parametrize(
    ("settings", "classes", "message"),
    [
        ({}, None, "classes must be passed"),
        ({}, [0, 2], "label 1, which is not among"),
        ({"class_weight": "balanced"}, [0, 1], "balanced"),
        ({"validation_fraction": 0.2}, [0, 1], "validation_fraction"),
    ],
)
def test_refusals(settings, classes, message):
    with pytest.raises(ValueError, match=message):
        GDNonlinearLogisticClassifier(**settings).partial_fit(*data.classification(), classes)


@pytest.mark.parametrize("feature_map", [None, "linear"])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(("size", "strays"), [(200, 0), (200, 0.01), (7, 0)])
def test_rows_sorted_by_label(feature_map, n_classes, size, strays):
    X, y = data.classification(3000, n_classes=n_classes)
    X, rng = X * UNITS + OFFSETS, np.random.default_rng(0)
    order = np.argsort(np.where(rng.random(len(y)) < strays, rng.permutation(y), y), kind="stable")
    model, batch = (GDNonlinearLogisticClassifier(feature_map) for _ in range(2))
    stream(model, X[order], y[order], size, classes=range(n_classes))
    assert log_loss(y, model.predict_proba(X)) < 1.06 * log_loss(
        y, batch.fit(X, y).predict_proba(X)
    )


def test_a_wide_sparse_stream_sorted_by_label():
    rng = np.random.default_rng(0)
    X = sparse.random_array((12_000, 3000), density=0.005, rng=rng, format="csr")
    y = X @ rng.normal(size=3000) > rng.logistic(0, 0.5, 12_000)
    order = np.argsort(y[:8000], kind="stable")
    model = GDNonlinearLogisticClassifier("linear", l2=1e-4, standardize=False)
    streamed = stream(model, X[order], y[order], 800, classes=[0, 1]).score(X[8000:], y[8000:])
    assert streamed > model.fit(X[:8000], y[:8000]).score(X[8000:], y[8000:]) - 0.05


@pytest.mark.parametrize("n_columns", [1100, 3000])
def test_a_sparse_regression_stream_gives_the_batch_answer(n_columns):
    rng = np.random.default_rng(0)
    X = sparse.random_array((9000, n_columns), density=0.005, rng=rng, format="csr")
    y = X @ rng.normal(size=n_columns) + rng.normal(size=9000)
    expected = GDLinearRegressor().fit(X, y).coef_
    assert_allclose(stream(GDLinearRegressor(), X, y, 4500).coef_, expected, atol=1e-5)


def test_least_squares_refuses_a_stream_that_it_cannot_keep_exactly():
    X, y = data.regression(20, 7000)
    model = GDLinearRegressor(l2=1.0).partial_fit(X, y)
    with pytest.raises(ValueError, match=r"7,001 parameters.*solver='adam'"):
        model.partial_fit(X, y)
