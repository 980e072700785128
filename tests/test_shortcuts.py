"""Each shortcut gives the result of the plain way."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd._model.design import Design
from skgd._objective import dense, least_squares, task
from skgd._search import forward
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
