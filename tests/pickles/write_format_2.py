"""Write format_2_cases.pickle. Run it with commit 4ef50eb of skgd first on the path.

Each case holds a pickled estimator, its rows, and what that release reported for them. Between
them the cases have every tagged class, every built-in map and every loss.
"""

import datetime as dt
import pickle
import warnings
from copy import deepcopy
from pathlib import Path

import numpy as np
from scipy import sparse

import skgd
from skgd import GDLinearRegressor as Regressor
from skgd import GDNonlinearLogisticClassifier as Classifier
from skgd.features import (
    Categories,
    Cosine,
    Cycles,
    Function,
    Linear,
    Quadratic,
    Sine,
    Spline,
    Trend,
)
from skgd.losses import Huber, Quantile, Tweedie
from skgd.solvers import CosineDecay, ExponentialDecay, InverseScaling, Momentum
from tests import data
from tests.maps import Counts, Decay, RMSProp, with_squares
from tests.outputs import scores
from tests.pickles.frames import as_input
from tests.pickles.reports import report

TAU = 2 * np.pi


def fitted(model, X, y, sample_weight=None):
    return model.fit(as_input(X), y, sample_weight), X, y


def streamed(model, X, y, batch_size):
    options = {"classes": np.unique(y)} if isinstance(model, Classifier) else {}
    for start in range(0, len(y), batch_size):
        rows = slice(start, start + batch_size)
        model.partial_fit(X[rows], y[rows], **options)
    return model, X, y


def plain_cases(rng):
    X, y = data.regression(200, 3)
    curved = y + X[:, 0] * X[:, 1] + X[:, 2] ** 2
    wavy, sides, _ = data.planted(0, 300)
    three = np.array(["a", "b", "c"])[data.classification(200, 3, n_classes=3)[1]]
    named = {"area": X[:, 0] + 1e6, "unit price ($)": X[:, 1], "age": X[:, 2]}
    words = sparse.random_array((60, 1100), density=0.02, rng=rng, format="csr")
    two_targets = np.c_[y, np.sin(3 * X[:, 0]) + rng.normal(0, 0.1, 200)]
    return {
        "line": fitted(Regressor(), *data.heights()),
        "classic": fitted(Classifier(), wavy, sides),
        "classic without waves": fitted(Classifier(), *data.classification(200, 2)),
        "softmax": fitted(Classifier(), X, three),
        "class weights": fitted(Classifier("linear", class_weight={0: 2}), wavy, sides),
        "whole weights": fitted(Regressor(l2="auto"), X, y, rng.integers(1, 5, 200)),
        "other weights": fitted(Classifier("linear"), wavy, sides, rng.uniform(1, 5, 300)),
        "targets": fitted(Regressor(Linear() + Cycles(1, columns=0)), X, two_targets),
        "names": fitted(Regressor(Quadratic(True), l2=0.1), named, curved),
        "no intercept": fitted(Regressor(Quadratic(columns=[0, 2]), fit_intercept=False), X, y),
        "selected products": fitted(Regressor(Quadratic(True, select=True)), X + 5, curved),
        "function": fitted(Regressor(Function(with_squares, [0, 2]) + Linear(1)), X, curved),
        "own map": fitted(Regressor(Decay()), *data.heights()),
        "single waves": fitted(Regressor(Sine(0) + Cosine(0, 2.0), l1=0.01), wavy + 9, sides),
        "sparse": fitted(Regressor(l2=0.1), words, rng.normal(size=60)),
        "regressor stream": streamed(Regressor(Quadratic()), X + 100, curved, 1),
        "stream of one row": streamed(Regressor(), X[:1], y[:1], 1),
        "classifier stream": streamed(Classifier(), wavy, sides, 100),
        "sorted stream": streamed(Classifier("linear"), X[three.argsort()], np.sort(three), 50),
        "momentum stream": streamed(Classifier("linear", solver="momentum"), X, three, 50),
    }


def solver_cases():
    X, y = data.classification(200, 3)
    short = {"tol": None, "max_iter": 20, "random_state": 0}
    settings = {
        "gd": {"solver": "gd", "alpha": ExponentialDecay()},
        "nesterov": {"solver": Momentum(nesterov=True), "alpha": CosineDecay(0.1, 50)},
        "adam": {"solver": "adam", "alpha": InverseScaling(), "batch_size": 50},
        "own rule": {"solver": RMSProp(), "alpha": 0.01},
        "validation": {"validation_fraction": 0.2, "batch_size": 50},
    }
    return {name: fitted(Classifier(**own, **short), X, y) for name, own in settings.items()}


def loss_cases(rng):
    X, y = data.regression(200, 3)
    counts = rng.poisson(np.exp(y / 4))
    return {
        "huber": fitted(Regressor(loss="huber"), X, y),
        "huber targets": fitted(Regressor(loss=Huber(2.0)), X, np.c_[y, counts]),
        "huber stream": streamed(Regressor(loss="huber"), X, y, 50),
        "median": fitted(Regressor(loss="absolute_error"), X, y),
        "quantile": fitted(Regressor(loss=Quantile(0.7)), X, y),
        "poisson": fitted(Regressor(loss="poisson"), X, counts),
        "gamma": fitted(Regressor(loss="gamma"), X, np.exp(y / 4)),
        "tweedie": fitted(Regressor(loss=Tweedie()), X, counts),
        "own loss": fitted(Regressor(loss=Counts()), X, counts),
    }


def table_cases(rng):
    dose = rng.uniform(0, 4, 400)
    drug = rng.choice(["a", "b", "c"], 400)
    ward = rng.choice([3, 10, 25], 400)
    age = np.where(rng.random(400) < 0.1, np.nan, rng.uniform(20, 70, 400))
    y = np.sin(2 * dose) + dose * (drug == "a") + (ward == 10) + np.isnan(age)
    y += rng.normal(0, 0.3, 400)
    X = {"dose": dose, "drug": drug, "ward category": ward, "age": age}
    full = {"dose": dose, "drug": drug, "ward": ward}
    many = {"dose": dose, "town": rng.integers(0, 100, 400).astype(str).astype(object) + "x"}
    return {
        "auto table": fitted(Regressor("auto"), X, y),
        "auto classifier": fitted(Classifier("auto"), X, y > 1),
        "many levels": fitted(Regressor("auto"), many, y),
        "levels": fitted(Regressor(), full, y),
        "splines": fitted(Regressor(Spline(n_knots=8)), X, y),
        "whole numbers as levels": fitted(Regressor(Categories("ward")), full, y),
        "product": fitted(Regressor(Linear() + Categories() * Spline("dose", 6)), full, y),
    }


def time_cases(rng):
    t = np.arange(500.0)
    hours = np.datetime64("2021-03-20T00", "us") + np.arange(500) * np.timedelta64(1, "h")
    berlin = as_input({"Europe/Berlin": hours})["Europe/Berlin"].dt.hour.to_numpy()
    daily = 3 * np.exp(-((berlin - 9) ** 2) / 8) + rng.normal(0, 0.2, 500)
    days = np.arange("2019-01-01", "2022-01-01", dtype="datetime64[D]")
    is_holiday = np.array([day.strftime("%m-%d") == "12-25" for day in days.tolist()])
    sales = 5 * np.is_busday(days) - 30 * is_holiday + rng.normal(size=len(days))
    sales += 4 * np.sin(TAU * np.arange(len(days)) / 365.25)
    months = np.arange("2010-01", "2018-01", dtype="datetime64[M]").astype("datetime64[s]")
    yearly = np.tile(rng.normal(0, 3, 12), 8) + rng.normal(0, 0.3, 96)
    jump = 10 * (t > 200) + 3 * np.sin(t) + rng.normal(size=500)
    times_of_day = np.array([dt.time(hour) for hour in berlin])
    return {
        "zoned times": fitted(Regressor("auto"), {"Europe/Berlin": hours}, daily),
        "special dates": fitted(Regressor("auto"), {"day": days.astype("datetime64[s]")}, sales),
        "months": fitted(Regressor("auto"), {"month": months}, yearly),
        "found cycle": fitted(Regressor("auto"), t[:, None], jump),
        "trend": fitted(Regressor(Trend() + Cycles(1)), t[180:220, None], jump[180:220]),
        "harmonics": fitted(Regressor(Cycles(0, [1], harmonics=3)), {"time": hours}, daily),
        "durations": fitted(Regressor(), {"wait": hours - hours[0], "at": times_of_day}, daily),
    }


def converted_cases():
    """Models of format 1 that were opened and saved again. Only these have drifting cycles."""
    old = pickle.loads(Path(__file__).with_name("format_1_cases.pickle").read_bytes())["drift"]
    return {"from format 1": (pickle.loads(old["pickle"]), old["X"], old["y"])}


def record(model, X, y):
    rows = as_input(X)
    blob = pickle.dumps(model)
    going_on = deepcopy(model).set_params(validation_fraction=None)
    try:
        after_partial_fit = scores(going_on.partial_fit(rows, y[::-1]), rows)
    except ValueError:  # a wide regression refuses further batches
        after_partial_fit = None
    warmed = deepcopy(model).set_params(warm_start=True).fit(rows, y)
    return {
        "pickle": blob,
        "X": X,
        "y": y,
        "report": report(model, X),
        "scores after partial_fit": after_partial_fit,
        "scores after a warm start": scores(warmed, rows),
    }


if __name__ == "__main__":
    assert skgd.__version__ == "0.3.1"
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    cases = plain_cases(rng) | loss_cases(rng) | table_cases(rng) | time_cases(rng)
    cases |= solver_cases() | converted_cases()
    records = {name: record(*case) for name, case in cases.items()}
    Path(__file__).with_name("format_2_cases.pickle").write_bytes(pickle.dumps(records))
