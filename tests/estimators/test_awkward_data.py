"""Data as people have it gives the same result as clean data."""

import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd.features import Cycles, Linear, Quadratic
from tests import data
from tests.oracles import distance_to_optimum, least_squares
from tests.outputs import scores

KINDS = GDLinearRegressor, GDNonlinearLogisticClassifier
MAPS = [None, "linear", "auto", Quadratic(True), Linear() + Cycles(1)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("feature_map", MAPS)
@pytest.mark.parametrize(("unit", "offset"), [([1e-12, 1e12], 0), ([1e12, 1e-12], 0), (1, 1e12)])
def test_units_and_origin(kind, feature_map, unit, offset):
    X, y = data.whole_numbers()
    classic = feature_map is None and kind is GDNonlinearLogisticClassifier
    moved = X * unit + [0 if classic else offset, -offset]
    expected = scores(kind(feature_map).fit(X, y), X)
    assert_allclose(scores(kind(feature_map).fit(moved, y), moved), expected, atol=1e-6)


@pytest.mark.parametrize("feature_map", MAPS)
@pytest.mark.parametrize(("unit", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e12)])
def test_units_and_origin_of_the_target(feature_map, unit, offset):
    X, y = data.whole_numbers()
    found = GDLinearRegressor(feature_map).fit(X, y * unit + offset).predict(X)
    expected = GDLinearRegressor(feature_map).fit(X, y).predict(X)
    assert_allclose((found - offset) / unit, expected, atol=1e-6 + np.spacing(offset))


def degenerate(name):
    X, y = data.regression(60, 3)
    extra = {
        "constant": np.full((60, 2), [0.1, 0]),
        "collinear": X[:, :1] - 3.3 * X[:, 1:2],
        "collinear with an offset": X[:, :1] + X[:, 1:2] + 1e6,
        "dummies": np.eye(4)[np.arange(60) % 4],
        "wide": data.correlated(60, 200, 1)[0],
        "very wide": data.correlated(60, 3000, 1)[0],
    }[name]
    same_span = X if "collinear" in name else np.hstack([X, extra])
    return np.hstack([X, extra]), y, same_span


@pytest.mark.parametrize(
    "name", ["constant", "collinear", "collinear with an offset", "dummies", "wide", "very wide"]
)
def test_degenerate_columns_give_least_squares(name):
    X, y, same_span = degenerate(name)
    model = GDLinearRegressor().fit(X, y)
    assert_allclose(model.predict(X), least_squares(same_span, y), atol=1e-6)
    assert np.abs(model.coef_).max() < 10


@pytest.mark.parametrize("name", ["constant", "collinear", "collinear with an offset"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_degenerate_columns_do_not_change_an_unpenalised_classifier(name, n_classes):
    X = degenerate(name)[0]
    labels, model = np.arange(60) % n_classes, GDNonlinearLogisticClassifier("linear", l2=0)
    expected = model.fit(X[:, :3], labels).predict_proba(X[:, :3])
    assert_allclose(model.fit(X, labels).predict_proba(X), expected, atol=1e-7)


def test_an_ill_conditioned_classifier_reaches_the_optimum():
    x = np.linspace(-9, -3, 400)
    y = np.sin(2 * x) + data.noise(0, 400, 0) > 0
    model = GDNonlinearLogisticClassifier("linear", l2=0)
    expected = model.fit(np.polynomial.legendre.legvander((x + 6) / 3, 10)[:, 1:], y).loss_curve_[
        -1
    ]
    assert model.fit(x[:, None] ** np.arange(1, 11), y).loss_curve_[-1] == pytest.approx(
        expected, rel=1e-6
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("settings", [{}, {"l2": 0}, {"l1": 0.01}])
def test_twins_share_equally(kind, settings):
    X, y = data.classification()
    coef = (
        kind("linear", **settings).fit(np.hstack([X, X[:, 2:3], 1000 * X[:, 2:3]]), y).coef_.ravel()
    )
    assert coef[2] != 0
    assert_allclose([coef[4], 1000 * coef[5]], coef[2], rtol=1e-4)


@pytest.mark.parametrize("feature_map", MAPS)
def test_one_row_and_a_constant_target(feature_map):
    model = GDLinearRegressor(feature_map)
    assert_allclose(model.fit([[3.0, 1e9]], [7.0]).predict([[3, 1e9], [4, 0]]), 7)
    X = data.regression()[0]
    assert_allclose(model.fit(X, np.full(len(X), 0.1)).predict(X + 1), 0.1)


def test_a_balanced_two_valued_column_has_no_square():
    X, y = data.classification()
    X[:, 1] = np.tile([0.1, 0.7], 150)
    model = GDNonlinearLogisticClassifier().fit(X, y)
    assert model.coef_[0, 2] == 0
    assert np.abs(model.coef_).max() < 20


def test_a_period_that_the_grid_cannot_show_stays_small():
    x = np.arange(101.0)[:, None]
    model = GDLinearRegressor(Cycles(0, periods=[1, 2])).fit(
        x, 3 * (-1) ** x[:, 0] + data.noise(0, 101, 0)
    )
    assert_allclose([cycle.amplitude for cycle in model.cycles_], [3, 0], atol=0.3)


@pytest.mark.parametrize("kind", KINDS)
def test_wide_sparse_data_matches_a_peer(kind):
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, 5000), density=0.004, rng=rng, format="csr")
    y = (X @ rng.normal(size=5000) + rng.logistic(size=3000) > 0).astype(int)
    peer = (
        Ridge(0.5, tol=1e-12)
        if kind is GDLinearRegressor
        else LogisticRegression(solver="newton-cg", tol=1e-12)
    )
    model = kind("linear", l2=1 / 3000, standardize=False).fit(X, y)
    assert_allclose(model.coef_, peer.fit(X, y).coef_, atol=2e-5)


@pytest.mark.parametrize("feature_map", [None, "auto"])
def test_maps_keep_wide_sparse_data_sparse(feature_map, monkeypatch):
    X = sparse.random_array((2000, 3000), density=0.002, rng=0, format="csr")
    y = X @ np.ones(3000) > 3
    to_array = sparse.csr_array.toarray

    def narrow_only(matrix, *arguments, **options):
        assert min(matrix.shape) <= 300
        return to_array(matrix, *arguments, **options)

    monkeypatch.setattr(sparse.csr_array, "toarray", narrow_only)
    model = GDNonlinearLogisticClassifier(feature_map, l2=0.01).fit(X, y)
    assert model.score(X, y) > (0.8 if feature_map == "auto" else 0.95)  # it adds a learned penalty


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("feature_map", MAPS)
def test_a_row_without_weight_has_no_effect(kind, feature_map):
    X, y = data.whole_numbers()
    wild = np.vstack([[[1e300, -1e300], [np.nan, np.inf]], X]), np.append([99, np.nan], y)
    model = kind(feature_map).fit(*wild, np.arange(402) > 1)
    assert_allclose(scores(model, X), scores(kind(feature_map).fit(X, y), X), atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("feature_map", MAPS)
@pytest.mark.parametrize("weight", [1 / 400, 1e-100])
def test_small_weights_fit_as_well_as_weights_of_one(kind, feature_map, weight):
    X, y = data.whole_numbers()
    model = kind(feature_map).fit(X, y, np.full(400, weight))
    assert_allclose(scores(model, X), scores(kind(feature_map).fit(X, y), X), atol=1e-6)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3, 1: 0.5}])
def test_weights_equal_repeats_with_class_weights(class_weight):
    X, y = data.whole_numbers()
    w, model = np.arange(400) % 4, GDNonlinearLogisticClassifier(class_weight=class_weight)
    repeated = clone(model).fit(X.repeat(w, axis=0), y.repeat(w))
    assert_allclose(scores(model.fit(X, y, w), X), scores(repeated, X), atol=1e-7)
    peer = LogisticRegression(
        C=np.inf, solver="newton-cholesky", tol=1e-12, class_weight=class_weight
    )
    model.set_params(feature_map="linear", l2=0)
    assert_allclose(model.fit(X, y, w).coef_, peer.fit(X, y, w).coef_, rtol=1e-6)


@pytest.mark.parametrize("feature_map", MAPS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_separable_classes_and_far_rows(feature_map, n_classes):
    X = data.correlated(200, 2)[0]
    y = np.digitize(X[:, 1], [0, 1][: n_classes - 1])
    model = GDNonlinearLogisticClassifier(feature_map).fit(X, y)
    assert np.abs(model.coef_).max() < 50
    assert np.all((model.predict(X) == y) | (np.abs(X[:, 1] - np.rint(X[:, 1])) < 0.1))
    far = np.array([[1e9, -1e9], [1e200, 1e200], [-1e308, 1e308]])
    assert_allclose(model.predict_proba(far).sum(axis=1), 1)
    assert np.isfinite(model.predict_log_proba(far)).all()
    if feature_map == "auto":  # its terms bring their own penalties
        return
    with pytest.warns(ConvergenceWarning, match="separable"):
        assert np.isfinite(model.set_params(l2=0).fit(X, y).coef_).all()


def test_partly_separable_classes_are_reported():
    X, y = data.classification()
    X[:, 0] = (y == 1) & (np.arange(len(y)) < 20)
    with pytest.warns(ConvergenceWarning, match="separable"):
        GDNonlinearLogisticClassifier("linear", l2=0).fit(X, y)


@pytest.mark.parametrize(
    "labels",
    [["b", "a"], [True, False], [7.0, -2.0], [10**12, 3], [decimal.Decimal(2), decimal.Decimal(1)]],
)
@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, pd.Categorical, pl.Series])
def test_any_labels(labels, wrap):
    X, y = data.classification()
    model = GDNonlinearLogisticClassifier("linear")
    expected = np.array(labels)[model.fit(X, y).predict(X)]
    assert_array_equal(model.fit(X, wrap([labels[i] for i in y])).predict(X), expected)


def test_a_hopeless_wide_system_is_reported_early():
    X = sparse.random_array((5000, 5000), density=0.0015, rng=0, format="csr")
    with pytest.warns(ConvergenceWarning, match="Raise l2"):
        assert GDLinearRegressor().fit(X, data.noise(0, 5000, 0)).n_iter_ < 20


@pytest.mark.parametrize("n_words", [1100, 2600])
def test_nearly_collinear_columns_among_many(n_words):
    rng = np.random.default_rng(0)
    words = sparse.random_array((9000, n_words), density=0.005, rng=rng, format="csr")
    u = rng.uniform(-1.7, 1.7, 9000)
    y = words @ rng.normal(size=n_words) + u**3 + u**4 + rng.normal(0, 0.1, 9000)
    raw, centred = (
        sparse.hstack([words, x[:, None] ** np.arange(1, 5)], format="csr")
        for x in (2010 + 6 * u, u)
    )
    expected = GDLinearRegressor().fit(centred, y).predict(centred)
    assert_allclose(GDLinearRegressor().fit(raw, y).predict(raw), expected, atol=1e-4)


def test_a_wide_classifier_with_near_twins_is_at_its_optimum():
    rng = np.random.default_rng(0)
    X = sparse.random_array((6000, 1050), density=0.01, rng=rng).toarray()
    hidden = rng.normal(size=6000)
    X[:, 1] = (X[:, 0] != 0) * 1e-4 * hidden + X[:, 0]
    y = hidden + X.sum(axis=1) - 5 > rng.logistic(size=6000)
    model = GDNonlinearLogisticClassifier("linear", l2=1e-6).fit(sparse.csr_array(X), y)
    assert distance_to_optimum(model, X, y) < 1e-6


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "hide",
    [
        lambda y: [None, *y[1:].tolist()],
        lambda y: np.array([pd.NA, *y[1:]]),
        lambda y: pd.array([None, *y[1:]], dtype="Int64"),
        lambda y: np.ma.masked_array(y, np.arange(len(y)) == 0),
    ],
)
def test_a_missing_target_in_a_row_without_weight(kind, hide):
    X, y = data.classification()
    model = kind("linear").fit(X, hide(y), np.arange(len(y)) > 0)
    assert_allclose(model.coef_, kind("linear").fit(X[1:], y[1:]).coef_)
    with pytest.raises(ValueError, match="missing"):
        model.fit(X, hide(y))
