"""Everything else that users call, small and large, beside its scikit-learn peer."""

import compileall
import io
import subprocess
import sys
import tracemalloc
from copy import deepcopy
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.base import clone
from sklearn.inspection import DecisionBoundaryDisplay, PartialDependenceDisplay
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, SGDClassifier, SGDRegressor
from sklearn.metrics import PredictionErrorDisplay
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale

import skgd
from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier, plot
from skgd.features import Cycles, Linear, Quadratic
from tests import data
from tests.benchmarks.fits import (
    SEED,
    TOLERANCES,
    fit,
    logistic_peers,
    penalised_log_loss,
    squared_error,
)
from tests.benchmarks.timing import best_time, heading, race, show

SIZES = [(2000, 12), (200_000, 30)]


class Classifier(GDNonlinearLogisticClassifier):
    """Logistic regression with the peers' C=10, unless `l2` is given."""

    def fit(self, X, y, sample_weight=None):
        count = len(y) if sample_weight is None else sample_weight.sum()
        self.set_params(feature_map="linear", l2=0.1 / count if self.l2 == "auto" else self.l2)
        return super().fit(X, y, sample_weight)


def sized(n_classes=2):
    """Yield a label, standardised columns, a numeric target and class labels for each size."""
    for shape in SIZES:
        X, labels = data.classification(*shape, SEED, n_classes)
        yield "{:,} × {}".format(*shape), scale(X), data.regression(*shape, SEED)[1], labels


def inputs():
    heading("Kinds of input")
    forms = {
        "float32": np.float32,
        "Fortran order": np.asfortranarray,
        "pandas": pd.DataFrame,
        "polars": pl.DataFrame,
        "offset by 1000": lambda X: X + 1000,
    }
    for size, X, y, labels in sized():
        for name, convert in forms.items():
            Z = convert(X)
            race(
                f"Regressor, {name}, {size}",
                fit(GDLinearRegressor(), Z, y),
                {"Ridge": fit(Ridge(0), Z, y)},
            )
            loss = penalised_log_loss(np.asarray(Z, dtype=float), labels)
            race(
                f"Classifier, {name}, {size}",
                fit(Classifier(), Z, labels),
                logistic_peers(Z, labels),
                loss,
            )
        w = np.resize([1.0, 2, 3], len(y))
        race(
            f"Regressor, weights, {size}",
            fit(GDLinearRegressor(), X, y, w),
            {"Ridge": fit(Ridge(0), X, y, w)},
        )
        ours, peers = (
            fit(Classifier(standardize=False), X, labels, w),
            logistic_peers(X, labels, sample_weight=w),
        )
        race(f"Classifier, weights, {size}", ours, peers, penalised_log_loss(X, labels, w))
        Y = X[:, :5] ** 2
        race(
            f"Five targets, {size}", fit(GDLinearRegressor(), X, Y), {"Ridge": fit(Ridge(0), X, Y)}
        )
    for size, X, _, labels in sized(n_classes=10):
        race(
            f"Ten classes, {size}",
            fit(Classifier(), X, labels),
            logistic_peers(X, labels),
            penalised_log_loss(X, labels),
        )


def sparse_input():
    heading("Sparse input")
    rng = np.random.default_rng(SEED)
    for n_rows, n_columns, n_entries in [(2000, 200, 20_000), (100_000, 100_000, 5_000_000)]:
        X = sparse.random_array(
            (n_rows, n_columns), density=n_entries / n_rows / n_columns, rng=rng, format="csr"
        )
        y = X @ rng.normal(size=n_columns) / 2 + rng.logistic(size=n_rows)
        labels, size = (y > 0).astype(int), f"{n_rows:,} × {n_columns:,}"
        ours = fit(Classifier(l2=1 / n_rows, standardize=False), X, labels)
        peers = logistic_peers(X, labels, ("lbfgs", "newton-cg"), C=1)
        race(
            f"Classifier, {size}",
            ours,
            peers,
            penalised_log_loss(X, labels, strength=1),
            f"peak {peak(ours):.0f} MB",
        )
        ours = fit(GDLinearRegressor(l2=2 / n_rows, standardize=False), X, y)
        ridge = {"Ridge": [fit(Ridge(1, tol=tol), X, y) for tol in TOLERANCES]}
        race(
            f"Regressor, {size}",
            ours,
            ridge,
            lambda m, X=X, y=y: squared_error(X, y)(m) + m.coef_ @ m.coef_ / len(y),
        )


def with_l1(loss, l1):
    return lambda model: loss(model) + l1 * np.abs(model.coef_).sum()


def in_batches(model, X, y, **options):
    model = clone(model)
    for start in range(0, len(y), 1000):
        model.partial_fit(X[start : start + 1000], y[start : start + 1000], **options)
    return model


def warmed(model, X, y):
    """Return a call that refits from a fit to nine tenths of the rows."""
    first = clone(model).set_params(warm_start=True).fit(X[len(y) // 10 :], y[len(y) // 10 :])
    return lambda: deepcopy(first).fit(X, y)


def solvers():
    heading("Solvers, penalties and streams")
    for size, X, y, labels in sized():
        n, squares, log_loss = len(y), squared_error(X, y), penalised_log_loss(X, labels)
        lasso = {"Lasso": [fit(Lasso(0.1, tol=tol, precompute=True), X, y) for tol in TOLERANCES]}
        race(
            f"L1 regressor, {size}",
            fit(GDLinearRegressor(l1=0.2), X, y),
            lasso,
            with_l1(squares, 0.2),
        )
        peers = logistic_peers(X, labels, ["saga"], C=1 / (0.01 * n), l1_ratio=1)
        loss = with_l1(penalised_log_loss(X, labels, strength=0), 0.01)
        race(f"L1 classifier, {size}", fit(Classifier(l1=0.01, l2=0), X, labels), peers, loss)

        sgd = SGDClassifier(
            "log_loss", alpha=0.1 / n, learning_rate="adaptive", eta0=0.01, random_state=0
        )
        for solver in ("gd", "momentum", "adam"):
            race(
                f"{solver}, {size}",
                fit(Classifier(solver=solver), X, labels),
                {"SGDClassifier": fit(sgd, X, labels)},
                log_loss,
            )
        batches = {"batch_size": 200, "random_state": 0}
        race(
            f"Batches of 200, {size}",
            fit(Classifier(**batches), X, labels),
            {"SGDClassifier": fit(sgd, X, labels)},
            log_loss,
        )
        ours = Classifier(solver="adam", alpha=1e-3, tol=None, max_iter=10, **batches)
        peer = MLPClassifier((), max_iter=10, tol=0, **batches)
        race(
            f"Ten epochs of Adam, {size}",
            fit(ours, X, labels),
            {"MLPClassifier": fit(peer, X, labels)},
        )
        stop = {"validation_fraction": 0.1, "n_iter_no_change": 5, "random_state": 0}
        peer = clone(sgd).set_params(early_stopping=True, **stop)
        race(
            f"Early stopping, {size}",
            fit(Classifier(**stop), X, labels),
            {"SGDClassifier": fit(peer, X, labels)},
        )
        peer = LogisticRegression(C=10, solver="newton-cholesky", tol=1e-6)
        race(
            f"Warm start, {size}",
            warmed(Classifier(), X, labels),
            {"newton-cholesky": warmed(peer, X, labels)},
            log_loss,
        )

        ours, peer = (
            partial(in_batches, m, X, y)
            for m in (GDLinearRegressor(), SGDRegressor(random_state=0))
        )
        race(f"Regressor's partial_fit by 1,000, {size}", ours, {"SGDRegressor": peer}, squares)
        ours, peer = (
            partial(in_batches, m, X, labels, classes=[0, 1])
            for m in (Classifier("linear", l2=0.1 / n), sgd)
        )
        race(f"Classifier's partial_fit by 1,000, {size}", ours, {"SGDClassifier": peer}, log_loss)

        ours = GridSearchCV(Classifier(), {"l2": [0.1 / n, 1 / n, 10 / n]}, n_jobs=2)
        peer = GridSearchCV(
            LogisticRegression(solver="newton-cholesky"), {"C": [10, 1, 0.1]}, n_jobs=2
        )
        race(
            f"GridSearchCV in two jobs, {size}",
            fit(ours, X, labels),
            {"newton-cholesky": fit(peer, X, labels)},
        )


def predictions():
    heading("Predictions and import")
    X, labels = data.classification(1_000_000, 20, SEED)
    pairs = [(GDLinearRegressor(), Ridge(), "predict")]
    pairs += [
        (Classifier(), LogisticRegression(), method) for method in ("predict", "predict_proba")
    ]
    for ours, peer, method in pairs:
        calls = [getattr(model.fit(X[:5000], labels[:5000]), method) for model in (ours, peer)]
        for rows in (X[:1], X):
            name = type(peer).__name__
            race(
                f"{method}, {len(rows):,} × 20",
                partial(calls[0], rows),
                {name: partial(calls[1], rows)},
            )
    compileall.compile_dir(skgd.__path__[0], quiet=1)  # as installing does, and did for the peer
    ours, peer = (
        partial(subprocess.check_call, [sys.executable, "-c", f"import {name}"])
        for name in ("skgd", "sklearn.linear_model")
    )
    race("import", ours, {"sklearn.linear_model": peer})


def drawn(display, *arguments, **options):
    return saved(partial(display.from_estimator, *arguments, **options))


def saved(draw):
    def call():
        draw().figure_.savefig(io.BytesIO(), format="png")
        plt.close("all")

    return call


def on_equal_axes(display, *arguments, **options):
    """Draw a peer on a figure like skgd's, which is laid out so that no label is cut off."""
    ax = plt.subplots(figsize=(7, 4.4), layout="constrained")[1]
    return display.from_estimator(*arguments, ax=ax, **options)


def boundary_with_points(model, X, labels):
    display = on_equal_axes(DecisionBoundaryDisplay, model, X, grid_resolution=200, alpha=0.4)
    for label in model.classes_:
        display.ax_.scatter(*X[labels == label].T, s=4, label=label)
    display.ax_.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return display


def pictures():
    heading("Pictures, drawn and saved")
    for n_rows in (1000, 1_000_000):
        X, labels, _ = data.planted(SEED, n_rows)
        model, line = (
            GDNonlinearLogisticClassifier().fit(X, labels),
            GDLinearRegressor().fit(X, labels),
        )
        few = X[:20_000], labels[:20_000]  # as many as skgd draws
        cases = [
            (
                "FitDisplay of classes",
                plot.FitDisplay,
                model,
                DecisionBoundaryDisplay,
                (X,),
                {"grid_resolution": 200},
            ),
            (
                "FitDisplay of a line",
                plot.FitDisplay,
                line,
                PredictionErrorDisplay,
                few,
                {"subsample": None},
            ),
            (
                "TermDisplay",
                plot.TermDisplay,
                model,
                PartialDependenceDisplay,
                (few[0], [0, 1]),
                {},
            ),
        ]
        for name, ours, fitted, peer, arguments, options in cases:
            equal = partial(on_equal_axes, peer, fitted, *arguments, **options)
            if peer is DecisionBoundaryDisplay:
                equal = partial(boundary_with_points, fitted, *few)
            bare = best_time(drawn(peer, fitted, *arguments, **options))[0]
            peers = {peer.__name__: saved(equal)}
            race(
                f"{name}, {n_rows:,} rows",
                drawn(ours, fitted, X, labels),
                peers,
                note=f"bare {show(bare)}",
            )
        seconds = best_time(drawn(plot.LossSurfaceDisplay, model, X, labels))[0]
        print(f"| LossSurfaceDisplay, {n_rows:,} rows | {show(seconds)} | | | | |")
    long = GDLinearRegressor(solver="gd", tol=None, max_iter=100_000).fit(*data.regression())
    for display in (plot.LossCurveDisplay, plot.CoefPathDisplay):
        seconds = best_time(drawn(display, long))[0]
        print(f"| {display.__name__}, 100,000 steps | {show(seconds)} | | | | |")


def peak(call):
    """Return the most megabytes that `call` holds at once."""
    tracemalloc.start()
    call()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most / 1e6


def memory():
    print("\n## Memory beyond X, and growth\n")
    print("| Fit of 1,000,000 rows | Peak | Allowed | Time over 100,000's |\n|---|---|---|---|")
    maps = {
        "linear": "linear",
        "classic": None,
        "auto": "auto",
        "products": Quadratic(True),
        "cycles": Linear() + Cycles(2),
    }
    for n_columns, dtype, names in [(4, np.float64, maps), (50, np.float32, ["linear", "classic"])]:
        X, labels = data.classification(1_000_000, n_columns, SEED)
        X = X.astype(dtype)
        for name in names:
            for kind in (GDLinearRegressor, GDNonlinearLogisticClassifier)[name == "classic" :]:
                large, small = (fit(kind(maps[name]), X[:n], labels[:n]) for n in (10**6, 10**5))
                case = f"{kind.__name__}, {name}, {n_columns} {X.dtype} columns"
                growth = best_time(large)[0] / best_time(small)[0]
                allowed = max(X.nbytes / 4e6, 128 if name == "auto" else 64)
                sizes = f"{peak(large):.0f} MB | {allowed:.0f} MB"
                print(f"| {case} | {sizes} | {growth:.1f}x |", flush=True)
