"""A row is one observation whatever its weight, except in a table of counts or among copies."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_classifier

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from tests import data
from tests.outputs import scores

TABLE = np.array([[0.0], [0], [1], [1]]), np.array([0, 1, 0, 1]), np.array([700, 300, 400, 600])


def in_memory(model, X, y, w=None):
    return clone(model).fit(X, y, w)


def as_sparse(model, X, y, w=None):
    return clone(model).fit(sparse.csr_array(X), y, w)


def on_dask(model, X, y, w=None):
    return clone(model).fit(da.from_array(X, chunks=(len(X) // 4, -1)), y, w)


def in_two_batches(model, X, y, w=None):
    model = clone(model)
    options = {"classes": np.unique(y)} if is_classifier(model) else {}
    for rows in np.array_split(np.arange(len(y)), 2):
        weights = None if w is None else w[rows]
        model.partial_fit(X[rows], y[rows], sample_weight=weights, **options)
    return model


every_way = pytest.mark.parametrize("fit", [in_memory, as_sparse, on_dask, in_two_batches])


def errors(model):
    return model.summary().terms["std_error"]


def notes(model):
    return " ".join(model.summary().notes)


@every_way
@pytest.mark.parametrize("n_values", [2, 1000])
def test_whole_weights_give_the_errors_of_weighted_least_squares(fit, n_values):
    rng = np.random.default_rng(0)
    X, w = rng.integers(0, n_values, (400, 2)).astype(float), rng.integers(500, 3000, 400)
    y = X[:, 0] + rng.normal(size=400)
    peer = sm.WLS(y, sm.add_constant(X), w).fit()
    assert_allclose(errors(fit(GDLinearRegressor(), X, y, w)), peer.bse, rtol=1e-6)


@every_way
@pytest.mark.parametrize("model", [GDLinearRegressor("auto"), GDNonlinearLogisticClassifier()])
def test_the_unit_of_the_weights_changes_nothing(fit, model):
    X, y = data.classification(400, 3)
    days = np.random.default_rng(0).integers(18, 366, 400)
    in_days, in_years = fit(model, X, y, days), fit(model, X, y, days / 365.25)
    assert_allclose(scores(in_days, X), scores(in_years, X), atol=1e-5)
    assert_allclose(errors(in_days), errors(in_years), rtol=1e-4)


@every_way
def test_a_table_of_counts_has_the_evidence_of_its_rows(fit):
    X, y, counts = TABLE
    X, y, counts = np.vstack([X, X + 2]), np.tile(y, 2), np.array([*counts, 300, 700, 100, 900])
    model = fit(GDNonlinearLogisticClassifier("linear", l2=0), X, y, counts)
    peer = sm.Logit(y.repeat(counts), sm.add_constant(X.repeat(counts, axis=0))).fit(disp=False)
    assert_allclose(errors(model), peer.bse, rtol=0.05 if fit is in_two_batches else 1e-4)
    assert "table of counts" in notes(model)


@pytest.mark.parametrize("feature_map", [None, "auto"])
def test_a_table_of_counts_gives_the_fit_of_its_rows(feature_map):
    X, y, counts = TABLE
    model = GDNonlinearLogisticClassifier(feature_map)
    repeated = in_memory(model, X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(scores(in_memory(model, *TABLE), X), scores(repeated, X), atol=1e-5)


def test_a_batch_that_looks_like_a_table_by_chance_does_not_make_a_stream_one():
    X, y, w = TABLE
    model = GDLinearRegressor().partial_fit(X, y, w).partial_fit(X[[0, 0, 2]], y[[0, 0, 2]], w[:3])
    assert notes(model).startswith("7 rows")


@every_way
@pytest.mark.parametrize("kind", [GDLinearRegressor, GDNonlinearLogisticClassifier])
def test_copies_are_one_row_with_their_weight(fit, kind):
    X, y = data.classification(200, 6)
    copies = np.tile(np.random.default_rng(0).integers(1, 12, 100), 2)
    repeated = fit(kind("auto"), X.repeat(copies, axis=0), y.repeat(copies))
    assert_allclose(scores(repeated, X), scores(fit(kind("auto"), X, y, copies), X), atol=1e-4)
    assert notes(repeated).startswith("200 rows")
    assert f"{copies.sum() - 200:,} more rows look like copies" in notes(repeated)


def test_equal_rows_of_rare_events_are_no_copies():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 30, (5000, 2))
    model = GDNonlinearLogisticClassifier("linear").fit(X, rng.random(5000) < 0.01)
    assert notes(model).startswith("5,000 rows")


def test_a_repeated_truth_table_is_learned():
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (50, 1))
    model = GDNonlinearLogisticClassifier("auto").fit(X, X[:, 0] ^ X[:, 1])
    assert_allclose(model.predict_proba(X[:4])[:, 1], [0, 1, 1, 0], atol=0.01)


def test_an_exact_function_of_a_category_is_learned():
    rng = np.random.default_rng(0)
    codes, prices = rng.integers(0, 50, 1000), rng.normal(size=50)
    X = pd.DataFrame({"product": pd.Categorical(codes)})
    assert_allclose(GDLinearRegressor("auto").fit(X, prices[codes]).predict(X), prices[codes], 1e-3)


def test_a_table_that_fit_has_seen_keeps_its_count_in_a_stream():
    X, y, counts = TABLE
    model = GDLinearRegressor().fit(X, y, counts).partial_fit(X[[0, 0]], y[[0, 0]])
    assert notes(model).startswith("2,002 rows")


def test_copies_show_in_a_continuous_target_although_cells_are_few():
    rng = np.random.default_rng(0)
    X, copies = rng.integers(0, 4, (200, 2)), rng.integers(1, 12, 200)
    y = X[:, 0] + rng.normal(size=200)
    repeated = GDLinearRegressor("auto").fit(X.repeat(copies, axis=0), y.repeat(copies))
    weighted = GDLinearRegressor("auto").fit(X, y, copies)
    assert_allclose(repeated.predict(X), weighted.predict(X), atol=1e-6)


def test_columns_of_few_values_and_a_strong_signal_make_no_copies():
    rng = np.random.default_rng(0)
    X = rng.integers(0, [40, 5], (5000, 2))
    passed = X[:, 0] + 0.6 * rng.logistic(size=5000) > 20
    assert notes(GDNonlinearLogisticClassifier("linear").fit(X, passed)).startswith("5,000 rows")
    prices = rng.normal(size=(40, 5))[*X.T] + (rng.random(5000) < 0.05) * rng.normal(size=5000)
    assert notes(GDLinearRegressor(l2="auto").fit(X, prices)).startswith("5,000 rows")


def test_copies_of_a_series():
    t = np.arange(300.0).repeat(3)
    model = GDLinearRegressor("auto").fit(t[:, None], data.noise(0, 300, 0).repeat(3))
    assert notes(model).startswith("300 rows")


def test_a_small_survey_is_no_table():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X, y = rng.integers([18, 0], [80, 2], (150, 2)), rng.integers(0, 100, 150)
        model = GDLinearRegressor().fit(X, y, rng.integers(500, 3000, 150))
        assert notes(model).startswith("150 rows")
