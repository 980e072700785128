"""Each shortcut gives the result of the plain way."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd._model.design import Design
from skgd._objective import dense, least_squares, task
from skgd._search import forward
from skgd._search.additive import AdditiveModel
from skgd.features import Function
from tests import data
from tests.outputs import scores

LINEAR = GDNonlinearLogisticClassifier("linear", l2=1e-5)
CLASSIC = GDNonlinearLogisticClassifier(l2=1e-5)
# Each is a constant that turns the shortcut off, with a model and data that would take it.
SHORTCUTS = {
    "sampled curvature, BFGS and the head start": (dense, "CHEAP", np.inf, LINEAR, (60_000, 12)),
    "float32 curvature": (dense, "FLOAT32_POWERS", 0, LINEAR, (60_000, 12)),
    "conjugate gradients": (task, "MATRIX_LIMIT", 0, LINEAR, (500, 12)),
    "compressed rows": (task, "MATRIX_LIMIT", 0, GDLinearRegressor(), (500, 12)),
    "Cholesky": (least_squares, "WELL_CONDITIONED", 1, GDLinearRegressor(), (20_000, 12)),
    "waves from a sample": (forward, "SAMPLE_ROWS", 10**9, CLASSIC, None),
}


@pytest.mark.parametrize("name", SHORTCUTS)
def test_a_fit_with_and_without(name, monkeypatch):
    module, constant, value, model, shape = SHORTCUTS[name]
    X, y = data.classification(*shape) if shape else data.planted(0, 40_000)[:2]
    expected = scores(model.fit(X, y), X)
    monkeypatch.setattr(module, constant, value)
    assert_allclose(scores(model.fit(X, y), X), expected, atol=1e-5)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_kept_terms_are_those_that_would_be_made(convert, monkeypatch):
    X, y, _ = data.planted(0, 300)
    expected = GDNonlinearLogisticClassifier().fit(convert(X), y).coef_path_
    scored = Design.scored

    def forgetful(design, block, theta):
        block.cache = None
        return scored(design, block, theta)

    monkeypatch.setattr(Design, "scored", forgetful)
    assert_array_equal(GDNonlinearLogisticClassifier().fit(convert(X), y).coef_path_, expected)


def test_fixed_terms_of_small_data_are_not_made_for_every_step():
    sizes = []

    def squares(X):
        sizes.append(len(X))
        return X**2

    X, y = data.classification()
    GDNonlinearLogisticClassifier(Function(squares), solver="gd", tol=None, max_iter=50).fit(X, y)
    assert sizes.count(len(y)) < 10


@pytest.mark.parametrize("l1", [0, 100])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "missing"), (np.inf, "infinity")])
def test_predict_refuses_a_missing_value_whatever_its_coefficient(l1, value, message):
    X, y = data.regression()
    model = GDLinearRegressor(l1=l1).fit(X, y)
    X[5, 2] = value
    with pytest.raises(ValueError, match=f"'x2'.*{message}"):
        model.predict(X)


def shops(kind, n_outputs):
    """Return a series with far values, a category and a curve, for which "auto" adds and drops."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "time": pd.date_range("2021-01-01", periods=900),
            "shop": rng.choice(list("abcde"), 900),
            "price": 1000 + rng.normal(size=900),
        }
    )
    score = np.abs(X.price - 1000) * (1 + (X.shop == "a")) + 2 * (X.time.dt.day_of_week > 4)
    y = score.to_numpy()[:, None] * np.arange(1, 1 + n_outputs) + rng.normal(size=(900, n_outputs))
    return X, y.squeeze() if kind is GDLinearRegressor else np.digitize(
        y[:, 0], [1, 2.5][:n_outputs]
    )


@pytest.mark.parametrize("kind", [GDLinearRegressor, GDNonlinearLogisticClassifier])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_curvature_that_is_carried_over_is_that_of_the_rows(kind, n_outputs, monkeypatch):
    carry, sizes = AdditiveModel._carried_over, []

    def checked(model, objective, sources, n_kept):
        carried = carry(model, objective, sources, n_kept)
        terms = objective.design.expand(model.rows.X, np.empty(0)).joined()
        for matrix, h in zip(carried.blocks.matrices, model.curvatures, strict=True):
            expected = np.cov(terms.T, aweights=h, ddof=0) * h.sum() / objective.count
            assert_allclose(matrix, expected, rtol=1e-7, atol=1e-8)
        sizes.append(objective.design.size)
        return carried

    monkeypatch.setattr(AdditiveModel, "_carried_over", checked)
    kind("auto").fit(*shops(kind, n_outputs), np.arange(900) % 3 + 0.5)
    assert sizes


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_the_searchs_curvature_gives_the_same_fit_and_intervals(n_outputs, monkeypatch):
    X, y = shops(GDLinearRegressor, n_outputs)
    X, w = X.drop(columns="time"), np.arange(900) % 3 + 0.5
    expected, skipped = GDLinearRegressor("auto").fit(X, y, w).predict_interval(X), []
    monkeypatch.setattr(dense.DenseObjective, "adopt", lambda _, blocks: skipped.append(blocks))
    assert_allclose(GDLinearRegressor("auto").fit(X, y, w).predict_interval(X), expected, atol=1e-7)
    assert skipped


@pytest.mark.parametrize("shape", [(3000, 400), (1500, 900)])
def test_corrected_curvature_reaches_the_optimum_of_exact_steps(shape, monkeypatch):
    X, y = data.classification(*shape)
    model = GDNonlinearLogisticClassifier("linear", l2=1 / len(y))
    expected = scores(model.fit(X, y), X)
    monkeypatch.setattr(dense, "CHEAP", np.inf)
    assert_allclose(scores(model.fit(X, y), X), expected, atol=1e-4)
