"""The rules step for step, the history, and how a descent stops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from skgd import DivergenceError, GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd.features import Cycles, Linear
from skgd.solvers import Adam, CosineDecay, ExponentialDecay, InverseScaling, Momentum, Rule
from skgd.solvers.history import PATH_BYTES
from tests import data
from tests.maps import Decay
from tests.oracles import with_ones

TEXTBOOK = ["gd", "momentum", "adam"]
CLASSIC = {"coef_init": [0, 10, 2, 2, 2, 2], "intercept_init": -10, "map_params_init": [2, 3]}


def test_the_textbook_line():
    model = GDLinearRegressor(
        solver="gd", alpha=1e-3, criterion="gradient", tol=0.1, max_iter=10**5
    )
    model.fit(*data.heights(), coef_init=[10], intercept_init=165)
    assert model.n_iter_ == 13_820
    expected = 1.5399473562672923, 136.1761603274906, 49.02745181389521
    assert_allclose(
        [model.coef_[0], model.intercept_, model.loss_curve_[-1]], expected, rtol=0, atol=1e-9
    )


def test_the_classic_wavy_run():
    X, labels, _ = data.planted(0, 200)
    x, y = X.T
    path = [data.CLASSIC_START]
    for _ in range(500):
        t = path[-1]
        slopes = [x**0, x**2, x, y**2, y, np.sin(t[6] * x), t[5] * x * np.cos(t[6] * x)]
        slopes += [np.cos(t[8] * x), -t[7] * x * np.sin(t[8] * x)]
        path.append(t - 0.1 * np.mean(slopes * (expit(data.wavy_scores(t, X)) - labels), axis=1))
    path = np.array(path)
    model = GDNonlinearLogisticClassifier(solver="gd", alpha=0.1, l2=0, tol=None, max_iter=500)
    model.fit(X, labels, **CLASSIC)
    assert_allclose(model.intercept_path_[:, 0], path[:, 0], rtol=0, atol=1e-8)
    assert_allclose(model.coef_path_[:, 0], path[:, [1, 2, 3, 4, 5, 7]], rtol=0, atol=1e-8)
    assert_allclose(model.map_params_path_, path[:, [6, 8]], rtol=0, atol=1e-8)
    scores = [data.wavy_scores(theta, X) for theta in path[::50]]
    assert_allclose(
        model.loss_curve_[::50], [np.mean(np.logaddexp(0, s) - labels * s) for s in scores]
    )
    assert_allclose(model.accuracy_curve_[::50], [np.mean((s > 0) == labels) for s in scores])


@data.needs_shared
def test_the_classic_gradient_on_microchip():
    model = GDNonlinearLogisticClassifier(solver="gd", alpha=0.1, l2=0, tol=None, max_iter=1)
    path = model.fit(*data.table("microchip"), **CLASSIC).map_params_path_
    assert_allclose((path[0] - path[1]) / 0.1, [0.0242, 0.2032], atol=5e-5)


class SignDescent(Rule):
    def update(self, gradient, state, alpha):
        return -alpha * np.sign(gradient), state


@pytest.mark.parametrize("name", ["momentum", "nesterov", "adam", "sign"])
@pytest.mark.parametrize("classifies", [False, True])
def test_rules_follow_their_loops(name, classifies):
    X, y = data.classification()
    X[:, 0] = 0.1 * X[:, 0] + 2
    A, theta, v, square, path = with_ones(X), np.zeros(5), 0, 0, []
    for t in range(1, 101):
        path.append(theta)
        g = A.T @ (expit(A @ theta) - y if classifies else 2 * (A @ theta - y)) / len(y)
        if name == "adam":
            v, square = 0.8 * v + 0.2 * g, 0.999 * square + 0.001 * g**2
            theta = theta - 0.02 * v / (1 - 0.8**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
        else:
            v = 0.9 * v + g
            theta = (
                theta - 0.02 * {"momentum": v, "nesterov": g + 0.9 * v, "sign": np.sign(g)}[name]
            )
    rules = {"nesterov": Momentum(nesterov=True), "adam": Adam(beta_1=0.8), "sign": SignDescent()}
    kind = GDNonlinearLogisticClassifier if classifies else GDLinearRegressor
    model = kind(
        "linear", solver=rules.get(name, name), alpha=0.02, l2=0, tol=None, max_iter=99
    ).fit(X, y)
    assert_allclose(
        np.column_stack([model.intercept_path_, model.coef_path_.squeeze()]), path, atol=1e-10
    )


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (InverseScaling(0.6, 1), [0.6, 0.3, 0.2]),
        (ExponentialDecay(0.4, 0.5), [0.4, 0.2, 0.1]),
        (CosineDecay(0.5, 2, 0.1), [0.5, 0.3, 0.1]),
        (lambda step: 0.25, [0.25, 0.25, 0.25]),
    ],
)
def test_a_preconditioned_step_goes_its_rate_of_the_way(schedule, rates):
    X, y = data.heights()
    model = GDLinearRegressor(alpha=schedule, tol=None, max_iter=3).fit(X, y)
    left = 1 - model.coef_path_[1:, 0] / np.polyfit(X[:, 0], y, 1)[0]
    assert_allclose(left, np.cumprod(1 - np.array(rates)))
    assert model.alpha_ == pytest.approx(rates[-1])


@pytest.mark.parametrize("solver", ["preconditioned", *TEXTBOOK])
@pytest.mark.parametrize("kind", [GDLinearRegressor, GDNonlinearLogisticClassifier])
def test_the_automatic_rate_converges(solver, kind):
    X, y = data.classification()
    model = kind("linear", solver=solver).fit(X, y)
    assert_allclose(model.coef_, kind("linear").fit(X, y).coef_, atol=2e-6)


@pytest.mark.parametrize("solver", ["preconditioned", *TEXTBOOK])
@pytest.mark.parametrize("batch_size", [None, 16])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_automatic_rate_never_raises_the_loss(solver, batch_size, unit):
    X, y, _ = data.planted(1, 100)
    model = GDNonlinearLogisticClassifier(
        solver=solver, batch_size=batch_size, tol=None, max_iter=20, random_state=0
    )
    losses = model.fit(X * unit, y).loss_curve_
    assert len(losses) == 21
    assert np.diff(losses).max() < 1e-13
    assert losses[-1] < losses[0]


def test_the_history_records_the_steps_that_were_taken():
    X, y = data.classification(n_classes=3)
    model = GDNonlinearLogisticClassifier("linear", l2=0.01).fit(X, y)
    assert model.path_steps_.tolist() == list(range(model.n_iter_ + 1))
    assert_array_equal(model.coef_path_[-1], model.coef_)
    for step, (coef, intercept) in enumerate(
        zip(model.coef_path_, model.intercept_path_, strict=True)
    ):
        odds = np.exp(X @ coef.T + intercept)
        penalty = 0.005 * np.sum((coef * X.std(axis=0)) ** 2)
        assert model.loss_curve_[step] == pytest.approx(
            log_loss(y, odds / odds.sum(1, keepdims=True)) + penalty
        )
        assert model.accuracy_curve_[step] == pytest.approx(np.mean(odds.argmax(axis=1) == y))


def test_paths_are_thinned_evenly_past_their_cap():
    X, y = data.regression(5, 20_000)
    model = GDLinearRegressor(solver="gd", tol=None, max_iter=501).fit(X, y)
    assert PATH_BYTES / 2 < model.coef_path_.nbytes <= PATH_BYTES
    assert model.path_steps_.tolist() == [*range(0, 501, 4), 501]
    assert len(model.loss_curve_) == 502
    assert_array_equal(model.coef_path_[-1], model.coef_)


def test_the_step_criterion():
    model = GDLinearRegressor(solver="gd", alpha=0.1, criterion="step", tol=1e-4).fit(
        *data.regression()
    )
    path = np.column_stack([model.intercept_path_, model.coef_path_])
    moves = np.abs(np.diff(path, axis=0) / path[1:]).max(axis=1)
    assert moves[-1] <= 1e-4 < moves[:-1].min()


@pytest.mark.parametrize("alpha", [0.004002, 0.005, 1e300])
@pytest.mark.parametrize("tol", [1e-6, None])
def test_divergence_names_a_rate_that_works(alpha, tol):
    with pytest.raises(DivergenceError, match="alpha") as caught:
        GDLinearRegressor(solver="gd", alpha=alpha, tol=tol).fit(*data.heights())
    rate = float(str(caught.value).split("use alpha=")[1].split()[0])
    model = GDLinearRegressor(solver="gd", alpha=rate, tol=None, max_iter=100).fit(*data.heights())
    assert np.all(np.diff(model.loss_curve_) < 0)


@pytest.mark.parametrize("patience", [None, 10])
@pytest.mark.parametrize("criterion", ["auto", "gradient", "step"])
def test_oscillation_is_not_convergence(patience, criterion):
    model = GDNonlinearLogisticClassifier(
        "linear", solver="gd", alpha=9, max_iter=300, n_iter_no_change=patience, criterion=criterion
    )
    with pytest.warns(ConvergenceWarning, match="oscillates. Lower alpha"):
        model.fit(*data.classification())


def test_an_orbit_of_constant_loss_is_not_convergence():
    with pytest.warns(ConvergenceWarning, match="change alpha"):
        GDLinearRegressor(alpha=2.0, max_iter=100).fit(*data.regression())


def test_running_out_of_steps_gives_the_remedy():
    with pytest.warns(ConvergenceWarning, match="still falling. Raise max_iter.*default solver"):
        model = GDLinearRegressor(solver="gd", max_iter=50).fit(*data.heights())
    assert model.stop_reason_ == "max_iter"


def test_wrong_derivatives_are_reported():
    class Wrong(Decay):
        def derivatives(self, X, params):
            return [X * self.terms(X, params)]

    with pytest.warns(ConvergenceWarning, match="derivatives"):
        GDLinearRegressor(Wrong()).fit(*data.heights())


@pytest.mark.parametrize("solver", TEXTBOOK)
@pytest.mark.parametrize(
    "settings", [{}, {"alpha": 0.01}, {"alpha": InverseScaling(), "batch_size": 50}]
)
def test_warm_start_goes_on_exactly(solver, settings):
    X, y, _ = data.planted(2, 200)

    def model(steps):
        return GDNonlinearLogisticClassifier(
            Linear() + Cycles(1),
            solver=solver,
            tol=None,
            max_iter=steps,
            warm_start=True,
            random_state=0,
            **settings,
        )

    twice, once = model(15).fit(X, y).fit(X, y), model(30).fit(X, y)
    assert_array_equal(twice.coef_, once.coef_)
    assert_array_equal(twice.loss_curve_, once.loss_curve_[15:])


def test_warm_start_keeps_the_function_when_the_solver_changes():
    X, y, _ = data.planted(2, 300)
    model = GDNonlinearLogisticClassifier(Linear() + Cycles(1), warm_start=True).fit(X + 5, y)
    loss = model.loss_curve_[-1]
    model.set_params(solver="gd", tol=None, max_iter=2).fit(X + 5, y)
    assert model.loss_curve_[0] == pytest.approx(loss)


@pytest.mark.parametrize("solver", ["preconditioned", *TEXTBOOK])
@pytest.mark.parametrize("kind", [GDLinearRegressor, GDNonlinearLogisticClassifier])
def test_batches(solver, kind):
    X, y = data.classification(1000)
    w = np.arange(1000) % 3
    first, again, other = (
        kind("linear", solver=solver, batch_size=64, random_state=s).fit(X, y, w) for s in (0, 0, 1)
    )
    assert first.loss_curve_[-1] == pytest.approx(
        kind("linear").fit(X, y, w).loss_curve_[-1], rel=2e-3
    )
    assert first.n_iter_ < 100
    assert_array_equal(first.loss_curve_, again.loss_curve_)
    assert (first.loss_curve_[1:3] != other.loss_curve_[1:3]).any()


def test_early_stopping_keeps_the_best_parameters():
    X, y = data.regression(120, 40)
    model = GDLinearRegressor(solver="gd", n_iter_no_change=5)
    curve = model.fit(X[:45], y[:45], X_val=X[45:], y_val=y[45:]).validation_loss_curve_
    assert model.stop_reason_ == "early_stopping"
    assert len(curve) == model.n_iter_ + 1
    assert curve[-1] == curve.min() < curve[-2]
    assert np.mean((model.predict(X[45:]) - y[45:]) ** 2) == pytest.approx(curve.min())
    assert_array_equal(model.coef_path_[-1], model.coef_)
    assert not hasattr(
        model.set_params(solver="preconditioned").fit(X, y), "validation_loss_curve_"
    )


def test_the_validation_split_is_stratified_and_skips_rows_without_weight():
    X, y = np.zeros((150, 1)), np.repeat([0, 1, 1], [80, 20, 50])
    X[100:] = 1e200
    for seed in range(5):
        model = GDNonlinearLogisticClassifier("linear", validation_fraction=0.25, random_state=seed)
        model.fit(X, y, np.arange(150) < 100)
        entropy = -0.8 * np.log(0.8) - 0.2 * np.log(0.2)
        assert_allclose([model.loss_curve_[-1], model.validation_loss_curve_[-1]], entropy)
