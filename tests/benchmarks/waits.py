"""The fits that take seconds: "auto", the default classifier, learned l2 and other losses."""

import pickle
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import HuberRegressor, LogisticRegressionCV, RidgeCV, TweedieRegressor
from sklearn.metrics import log_loss, mean_tweedie_deviance
from sklearn.preprocessing import scale

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from tests import data
from tests.benchmarks.fits import SEED, TOLERANCES, fit, logistic_peers, penalised_log_loss
from tests.benchmarks.interfaces import peak
from tests.benchmarks.timing import best_time, heading, race, show
from tests.oracles import with_ones


def curved(n_rows, seed=SEED):
    """Return ten columns, and a score with curves, a step and a pair."""
    X = data.correlated(n_rows, 10, seed)[0]
    a, b, c, d, e, f = X.T[:6]
    return X, np.sin(2 * a) + np.abs(b) + c**2 / 3 + (d > 0.5) + e / 2 + e * f / 2 - 1.5


def labels(score, seed=SEED):
    return (score > np.random.default_rng(seed).logistic(size=len(score))).astype(int)


def auto():
    heading('"auto", two classes, 10 columns')
    new, score = curved(200_000, SEED + 1)
    for n_rows in (100_000, 1_000_000):
        X, y = curved(n_rows)
        models = (
            GDNonlinearLogisticClassifier("auto"),
            HistGradientBoostingClassifier(random_state=0),
        )
        ours, peer = (fit(model, X, labels(y)) for model in models)

        def note(models=models, ours=ours):
            losses = (log_loss(labels(score, 1), model.predict_proba(new)) for model in models)
            return "held-out loss {:.4f}, peer {:.4f}; peak {:.0f} MB".format(*losses, peak(ours))

        race(f"{n_rows:,} rows", ours, {"boosting": peer}, note=note)


def default_classifier():
    heading('The default classifier beside "linear"')
    rng = np.random.default_rng(SEED)
    words = rng.poisson(40 / np.arange(5, 505) / 4.7, (2000, 500))
    text = sparse.csr_array(TfidfTransformer().fit_transform(words))
    cases = {
        "4,000 × 700": data.classification(4000, 700, SEED),
        "50 classes, 10,000 × 8": data.classification(10_000, 8, SEED, 50),
        "TF-IDF, 2,000 × 500": (text, labels(text @ rng.normal(0, 3, 500))),
    }
    for case, (X, y) in cases.items():
        ours, peer = (fit(GDNonlinearLogisticClassifier(name), X, y) for name in (None, "linear"))
        race(case, ours, {'"linear"': peer})
    saved = pickle.dumps(
        GDNonlinearLogisticClassifier().fit(*data.classification(10_000, 8, SEED, 100))
    )
    print(f"\nWith 100 classes on 8 columns its pickle has {len(saved) / 1e6:.1f} MB.")


def wide():
    heading('"linear" with many parameters, at C=1')
    for case, shape, n_classes in [
        ("5,000 × 2,000", (5000, 2000), 2),
        ("100 classes, 20,000 × 30", (20_000, 30), 100),
    ]:
        X, y = data.classification(*shape, SEED, n_classes)
        X = scale(X)
        ours = fit(GDNonlinearLogisticClassifier("linear", l2=1 / len(y)), X, y)
        race(case, ours, logistic_peers(X, y, ["lbfgs"], C=1), penalised_log_loss(X, y, strength=1))


def learned_l2():
    heading('l2="auto"')
    for shape in (1000, 10), (100_000, 20):
        X, y = data.classification(*shape, SEED)
        size, peer = "{:,} × {}".format(*shape), LogisticRegressionCV(scoring="neg_log_loss")
        race(
            f"Classifier, {size}",
            fit(GDNonlinearLogisticClassifier("linear"), X, y),
            {"LogisticRegressionCV": fit(peer, X, y)},
        )
        X, y = data.regression(*shape, SEED)
        race(
            f"Regressor, {size}",
            fit(GDLinearRegressor(l2="auto"), X, y),
            {"RidgeCV": fit(RidgeCV(), X, y)},
        )


def _signals():
    for shape in (100_000, 20), (1_000_000, 50):
        yield (
            "{:,} × {}".format(*shape),
            *data.correlated(*shape, SEED),
            np.random.default_rng(SEED),
        )


def tweedie():
    heading("Poisson and Gamma")
    for size, X, signal, rng in _signals():
        mean = np.exp(signal / 4)
        for name, power, y in [
            ("poisson", 1, rng.poisson(mean)),
            ("gamma", 2, rng.gamma(3, mean / 3)),
        ]:
            newton = partial(TweedieRegressor, power=power, alpha=0, solver="newton-cholesky")
            glum = partial(GeneralizedLinearRegressor, family=name, alpha=0)
            peers = {
                "newton-cholesky": [fit(newton(tol=tol), X, y) for tol in TOLERANCES],
                "glum": [fit(glum(gradient_tol=tol), X, y) for tol in TOLERANCES],
            }

            def deviance(model, X=X, y=y, power=power):
                return mean_tweedie_deviance(y, model.predict(X), power=power)

            race(f"{name}, {size}", fit(GDLinearRegressor(loss=name), X, y), peers, deviance)


def robust():
    heading("Huber and the median")
    for size, X, signal, rng in _signals():
        y = signal + rng.standard_t(3, len(X))
        race(
            f"huber, {size}",
            fit(GDLinearRegressor(loss="huber"), X, y),
            {"HuberRegressor": fit(HuberRegressor(), X, y)},
        )
        peer = sm.QuantReg(y, with_ones(X)).fit
        race(
            f"absolute_error, {size}",
            fit(GDLinearRegressor(loss="absolute_error"), X, y),
            {"QuantReg": peer},
        )


def uses():
    heading('"auto" through each interface')
    for n_rows in (2000, 1_000_000):
        X, score = curved(n_rows)
        codes = np.random.default_rng(SEED).integers(0, 30, n_rows)
        frame = pd.DataFrame(X, columns=list("abcdefghij"))
        frame["shop"] = pd.Categorical.from_codes(codes, [f"shop {i}" for i in range(30)])
        y = score + codes % 3 + data.noise(0, n_rows, 1)
        model, boosting = GDLinearRegressor("auto"), HistGradientBoostingRegressor(random_state=0)
        for name, table in [("polars", pl.from_pandas(frame)), ("pandas", frame)]:
            race(
                f"fit, {name}, {n_rows:,} rows",
                fit(model, table, y),
                {"boosting": fit(boosting, table, y)},
            )
        rows = frame[: 1 if n_rows < 10_000 else None]
        race(
            f"predict, {len(rows):,} row(s)",
            partial(model.predict, rows),
            {"boosting": partial(boosting.predict, rows)},
        )
        lazy = dd.from_pandas(frame.assign(y=y), 4)
        calls = {
            f"predict_interval, {len(rows):,} row(s)": partial(model.predict_interval, rows),
            f"contributions, {len(rows):,} row(s)": partial(model.contributions, rows),
            f"summary, {model.coef_.size} terms": partial(_first_summary, pickle.dumps(model)),
            f"fit, Dask, {n_rows:,} rows": fit(
                GDLinearRegressor("auto"), lazy[list(frame)], lazy.y
            ),
        }
        for case, call in calls.items():
            print(f"| {case} | {show(best_time(call)[0])} | | | | |", flush=True)


def _first_summary(saved):
    return pickle.loads(saved).summary()
