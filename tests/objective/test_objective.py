"""Every derivative, against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd._objective.dense import DenseObjective
from skgd._objective.jacobian import Jacobian
from skgd._objective.wide import WideObjective
from skgd.features import Cosine, Cycles, Linear, Quadratic, Sine
from tests import data
from tests.maps import Decay, ExactDecay
from tests.oracles import differences

WAVES = Quadratic(True) + Sine(0, 2.0) + Cosine([0, 1], 1.3) + Cycles(2, periods=[3], columns=1)
MAPS = {"linear": Linear(), "waves": WAVES, "custom": Decay() + ExactDecay(1)}


@pytest.fixture(params=["one target", "two targets", "two classes", "three classes"])
def problem(request):
    X, y = data.classification(80, 2, n_classes=3)
    kind = GDLinearRegressor if "target" in request.param else GDNonlinearLogisticClassifier
    y = {"two targets": np.column_stack([y, y**2]), "two classes": y > 0}.get(request.param, y)
    return kind, X + 0.5, y, np.linspace(0.5, 2, 80)


def somewhere(problem, name, convert=np.asarray):
    """Return an objective, and a point that is not its optimum."""
    kind, X, y, w = problem
    model = kind(MAPS[name], l2=0.3, tol=None, max_iter=1).fit(X, y, w)
    theta = model._fit.model.theta
    theta = theta + np.random.default_rng(0).normal(0, 0.05, len(theta))
    return model._objective_on(convert(X), y, w), theta


def as_kind(kind, o):
    return kind(
        o.design, o.loss, o.rows, o.penalty, o.options, o.moments, o.weight, o.count, o.null
    )


@pytest.mark.parametrize("name", MAPS)
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_gradient(problem, name, convert):
    objective, theta = somewhere(problem, name, convert)
    expected = differences(lambda t: objective.evaluate(t).value, theta)
    assert_allclose(objective.evaluate(theta).gradient, expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", MAPS)
def test_gradient_in_the_users_units(problem, name):
    kind, X, y, w = problem
    model = kind(MAPS[name], l2=0.3, solver="gd", alpha=1e-3, tol=None, max_iter=3).fit(X, y, w)
    objective, theta = model._objective_on(X, y, w), model._fit.model.theta
    design = objective.design
    expected = differences(
        lambda user: objective.evaluate(design.from_user(user)).value, design.to_user(theta)
    )
    pulled = objective.units.pull(objective.evaluate(theta).gradient)
    assert_allclose(pulled, expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", ["linear", "waves"])
def test_hessian(problem, name):
    objective, theta = somewhere(problem, name)
    jacobian = Jacobian(objective.design, objective.loss, theta, objective.rows.whole())
    hessian, n = jacobian.gram(), objective.design.n_weights
    if name == "waves":
        hessian[:, n:] += jacobian.second_derivatives()
        hessian[n:, :n] = hessian[:n, n:].T
    expected = differences(lambda t: objective.data_means(t)[2] * objective.weight, theta)
    assert_allclose(hessian, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", MAPS)
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_the_forms_of_curvature_agree(problem, name, convert):
    objective, theta = somewhere(problem, name, convert)
    gram = as_kind(DenseObjective, objective).information(theta).matrices[0]
    root = Jacobian(objective.design, objective.loss, theta, objective.rows.whole()).root()
    assert_allclose(root.matrix.T @ root.matrix, gram, atol=1e-9)
    wide = as_kind(WideObjective, objective).curvature(theta, theta == theta)
    expected = gram / objective.weight + np.diag(objective.net.ridge)
    assert_allclose([wide.dot(row) for row in np.eye(len(theta))], expected, atol=1e-9)
    assert_allclose(wide.diagonal, expected.diagonal())
