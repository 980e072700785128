"""How well "auto" predicts beside its peers, and how often the search is right."""

import warnings

import numpy as np
from scipy.special import expit
from scipy.stats import gmean
from sklearn.base import clone, is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer, StandardScaler

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from tests import data


def contenders(classifies):
    """Return "auto", gradient boosting and the three pipelines."""
    last = LogisticRegression(solver="newton-cholesky") if classifies else Ridge(1e-3)
    expansions = PolynomialFeatures(1), PolynomialFeatures(2), SplineTransformer(n_knots=10)
    return [
        (GDNonlinearLogisticClassifier if classifies else GDLinearRegressor)("auto"),
        (HistGradientBoostingClassifier if classifies else HistGradientBoostingRegressor)(
            random_state=0
        ),
        *(make_pipeline(StandardScaler(), expansion, last) for expansion in expansions),
    ]


def error(model, X, y, train, test):
    with warnings.catch_warnings():
        warnings.simplefilter("error" if hasattr(model, "formula") else "ignore")
        fitted = clone(model).fit(X[train], y[train])
    if is_classifier(model):
        return log_loss(y[test], fitted.predict_proba(X[test]), labels=fitted.classes_)
    return mean_squared_error(y[test], fitted.predict(X[test]))


def errors(name, splits):
    """Return the error of each contender (columns) on each split (rows)."""
    X, y = (part.to_numpy() for part in data.table(name))
    models = contenders(data.is_classification(name))
    return np.array([[error(model, X, y, *split) for model in models] for split in splits(len(y))])


def shuffled(n_rows):
    return KFold(3, shuffle=True, random_state=0).split(np.arange(n_rows))


def held_out():
    print("\nHeld-out error, 3 shuffled folds")
    print(f"{'':16}{'auto':>10}{'boosting':>10}{'pipeline':>10}{'ratio':>8}")
    ratios = []
    for name in data.CYCLE_TABLES + data.OTHER_TABLES:
        auto, boosting, *pipelines = errors(name, shuffled).mean(axis=0)
        peer = min(boosting, *pipelines) if name in data.CYCLE_TABLES else min(pipelines)
        ratios.append(auto / peer)
        print(f"{name:16}{auto:10.4g}{boosting:10.4g}{min(pipelines):10.4g}{auto / peer:8.3f}")
    print(f"tables with cycles, geometric mean: {gmean(ratios[: len(data.CYCLE_TABLES)]):.3f}")


def beats_truth(seed):
    X, y, theta = data.planted(seed)
    scaled = X * 1000.0 ** np.random.default_rng(seed).uniform(-1, 1, 2)
    fitted = GDNonlinearLogisticClassifier().fit(scaled, y).predict_proba(scaled)
    return log_loss(y, fitted) <= log_loss(y, expit(data.wavy_scores(theta, X)))


def listed_periods(memory, seed, n_rows=1000, amplitude=0.0):
    """Return the periods that "auto" lists in noise, with a cycle of period 23.7 added."""
    time = np.arange(float(n_rows))
    y = data.noise(memory, n_rows, seed) + amplitude * np.sin(2 * np.pi * time / 23.7 + seed)
    return [cycle.period for cycle in GDLinearRegressor("auto").fit(time[:, None], y).cycles_]


def search():
    print("\nThe search")
    print(f"planted boundaries as good as the truth: {sum(map(beats_truth, range(100)))}/100")
    for name, memory in (("white noise", 0), ("AR(0.9)", 0.9), ("random walk", 1)):
        empty = sum(not listed_periods(memory, seed) for seed in range(200))
        found = sum(
            np.isclose(listed_periods(memory, seed, amplitude=2), 23.7, rtol=0.02).any()
            for seed in range(100)
        )
        print(f"{name}: no cycle listed in {empty}/200; an added cycle listed in {found}/100")
