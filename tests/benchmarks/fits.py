"""The main fits, beside the fastest peers at an equal objective."""

from functools import partial
from importlib.util import find_spec

import numpy as np
from glum import GeneralizedLinearRegressor
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, SGDRegressor
from sklearn.preprocessing import scale

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from tests import data
from tests.benchmarks.timing import best_time, heading, race, show

SHAPES = [(1000, 10), (100_000, 20), (1_000_000, 50), (50_000, 500)]
TOLERANCES = [1e-3, 1e-4, 1e-5, 1e-6, 1e-8]
SEED = 7411


def fit(model, *arguments, **options):
    return partial(model.fit, *arguments, **options)


def squared_error(X, y, w=None):
    return lambda model: np.average((y - model.predict(X)) ** 2, weights=w)


def penalised_log_loss(X, y, w=None, strength=0.1):
    """By default, the objective of C=10."""

    def objective(model):
        scores = np.asarray(X @ np.atleast_2d(model.coef_).T + model.intercept_, dtype=float)
        scores = np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores
        losses = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(y)), y]
        count = len(y) if w is None else w.sum()
        return np.average(losses, weights=w) + strength / count / 2 * np.sum(model.coef_**2)

    return objective


def logistic_peers(X, y, solvers=("lbfgs", "newton-cholesky"), C=10, l1_ratio=0, **options):
    return {
        solver: [
            fit(
                LogisticRegression(C=C, l1_ratio=l1_ratio, solver=solver, tol=tol, max_iter=2000),
                X,
                y,
                **options,
            )
            for tol in TOLERANCES
        ]
        for solver in solvers
    }


def regressor():
    heading("Regressor, default")
    for shape in SHAPES:
        X, y = data.regression(*shape, seed=SEED)
        peers = {
            "Ridge": fit(Ridge(0, solver="cholesky"), X, y),
            "LinearRegression": fit(LinearRegression(), X, y),
            "SGDRegressor": fit(SGDRegressor(random_state=0), X, y),
            "glum": fit(GeneralizedLinearRegressor(alpha=0), X, y),
        }
        limit = f"XᵀX {show(best_time(partial(np.matmul, X.T, X))[0])}"
        case, ours = "{:,} × {}".format(*shape), fit(GDLinearRegressor(), X, y)
        race(case, ours, peers, squared_error(X, y), limit)
        if find_spec("sklearnex"):
            from sklearnex.linear_model import LinearRegression as Intel

            race(case, ours, {"intelex": fit(Intel(), X, y)}, squared_error(X, y))


def classifier():
    heading('Classifier, "linear"')
    for shape in SHAPES:
        X, y = data.classification(*shape, seed=SEED)
        X = scale(X)
        glum = partial(GeneralizedLinearRegressor, family="binomial", alpha=0.1 / len(y))
        peers = logistic_peers(X, y) | {
            "glum": [fit(glum(gradient_tol=t), X, y) for t in TOLERANCES]
        }
        case, ours = (
            "{:,} × {}".format(*shape),
            fit(GDNonlinearLogisticClassifier("linear", l2=0.1 / len(y)), X, y),
        )
        race(case, ours, peers, penalised_log_loss(X, y))
        if find_spec("sklearnex"):
            from sklearnex.linear_model import LogisticRegression as Intel

            calls = [fit(Intel(C=10, tol=tol, max_iter=2000), X, y) for tol in TOLERANCES]
            race(case, ours, {"intelex": calls}, penalised_log_loss(X, y))


def wavy_loss(theta, X, y):
    a, b = X.T
    sine, cosine = np.sin(theta[6] * a), np.cos(theta[8] * a)
    terms = [np.ones_like(a), a * a, a, b * b, b, sine, cosine]
    scores = theta[[0, 1, 2, 3, 4, 5, 7]] @ terms
    slopes = theta[5] * a * np.cos(theta[6] * a), -theta[7] * a * np.sin(theta[8] * a)
    residuals = (expit(scores) - y) / len(y)
    gradient = [part @ residuals for part in (*terms[:6], slopes[0], cosine, slopes[1])]
    return np.mean(np.logaddexp(0, scores) - y * scores), np.array(gradient)


def hand_written_line(x, y):
    w, b, path = 10.0, 165.0, []
    while True:
        errors = w * x + b - y
        by_w, by_b = 2 * np.mean(errors * x), 2 * np.mean(errors)
        w, b = w - 0.001 * by_w, b - 0.001 * by_b
        path.append((w, b))
        if max(abs(by_w), abs(by_b)) < 0.1:
            return path


def maps():
    heading("Feature maps and the textbook run")
    X, y, truth = data.planted(SEED, 300_000)
    start = truth * np.isin(np.arange(9), [6, 8])

    def loss(result):
        if hasattr(result, "fun"):
            return result.fun
        return -result.predict_log_proba(X)[np.arange(len(y)), y].mean()

    peer = partial(minimize, wavy_loss, start, (X, y), method="L-BFGS-B", jac=True)
    ours = fit(GDNonlinearLogisticClassifier(), X, y)
    race("Wavy boundary, 300,000 rows", ours, {"L-BFGS-B from the true frequencies": peer}, loss)

    ages, heights = data.heights()
    line = GDLinearRegressor(solver="gd", alpha=1e-3, criterion="gradient", tol=0.1, max_iter=10**5)
    ours = fit(line, ages, heights, coef_init=[10], intercept_init=165)
    race("13,820 plain steps", ours, {"a loop": partial(hand_written_line, ages[:, 0], heights)})
