"""Write format_1_cases.pickle. Run it with commit d9a8c1d of skgd first on the path.

Each case holds a pickled estimator, rows inside and beyond its training range, and what that
release made of them. Frames are stored as arrays, so the file needs no particular pandas.
"""

import pickle
import warnings
from copy import deepcopy
from pathlib import Path

import numpy as np

import skgd
from skgd import GDLinearRegressor as Regressor
from skgd import GDNonlinearLogisticClassifier as Classifier
from skgd.features import Cosine, Cycles, Function, Linear, Quadratic, Sine
from skgd.solvers import InverseScaling
from tests import data
from tests.maps import Decay, RMSProp, with_squares
from tests.outputs import scores
from tests.pickles.frames import as_input


def cases():
    """Yield a name, an estimator, X, y and the size of a stream's batches."""
    rng = np.random.default_rng(0)
    X, y = data.regression(200, 3)
    curved = y + X[:, 0] * X[:, 1] + X[:, 2] ** 2
    wavy, sides, _ = data.planted(0, 300)
    three = np.array(["a", "b", "c"])[data.classification(200, 3, n_classes=3)[1]]
    t = np.arange(300.0)
    drifting = data.noise(1, 300, 0) + 4 * np.sin(t)
    hours = np.datetime64("2021-03-20T00", "us") + np.arange(300) * np.timedelta64(1, "h")
    daily = 3 * np.sin(2 * np.pi * t / 24) + rng.normal(size=300)
    named = {"area": X[:, 0] + 1e6, "unit price ($)": X[:, 1], "age": X[:, 2]}
    wide, wide_y = data.classification(12, 2600)

    yield "softmax", Classifier(), X, three, None
    yield "class weights", Classifier("linear", class_weight={0: 2}), wavy, sides, None
    yield "classic", Classifier(), wavy, sides, None
    yield "targets", Regressor(Linear() + Cycles(1, columns=0)), X, np.c_[y, np.sin(3 * X)], None
    yield "names", Regressor(Quadratic(True), l2=0.1), named, curved, None
    yield "no intercept", Regressor(Quadratic(columns=[0, 2]), fit_intercept=False), X, y, None
    yield "zoned times", Regressor("auto"), {"Europe/Berlin": hours, "v": wavy[:, 0]}, daily, None
    yield "naive times", Regressor(Cycles(0, [1, 7])), {"time": hours}, daily, None
    yield "durations", Regressor(), {"wait": hours - hours[0]}, daily, None
    yield "drift", Regressor("auto"), t[:, None], drifting, None
    yield "selected products", Regressor(Quadratic(True, select=True)), X + 5, curved, None
    yield "auto classifier", Classifier("auto"), X, curved > 4, None
    yield "function", Regressor(Function(with_squares, [0, 2]) + Linear(1)), X, curved, None
    yield "own map", Regressor(Decay()), *data.heights(), None
    yield "single waves", Regressor(Sine(0) + Cosine(0, 2.0), l1=0.01), wavy + 9, sides, None
    textbook = {"tol": None, "max_iter": 20, "random_state": 0}
    yield "rule", Regressor(Cycles(1), solver=RMSProp(), alpha=0.01, **textbook), X, y, None
    schedule = {"alpha": InverseScaling(), "batch_size": 50}
    yield "adam", Classifier(solver="adam", **schedule, **textbook), wavy, sides, None
    yield "regressor stream", Regressor(Quadratic()), X + 100, curved, 1
    yield "classifier stream", Classifier(), wavy, sides, 100
    yield "momentum stream", Classifier("linear", solver="momentum"), X, three, 50
    yield "wide stream", Classifier("linear", l2=1.0), wide, wide_y, 6


def beyond(X):
    """Return the rows, moved on by a third of each column's span."""
    if isinstance(X, dict):
        return {name: beyond(values) for name, values in X.items()}
    return X + (X.max(axis=0) - X.min(axis=0)) / 3


def record(model, X, y, batch_size):
    rows, later = as_input(X), as_input(beyond(X))
    if batch_size is None:
        model.fit(rows, y)
    else:
        options = {"classes": np.unique(y)} if isinstance(model, Classifier) else {}
        for start in range(0, len(y), batch_size):
            model.partial_fit(
                X[start : start + batch_size], y[start : start + batch_size], **options
            )
    attributes = {k: v for k, v in vars(model).items() if k[-1] == "_" and k[0] != "_"}
    del attributes["feature_map_"]
    attributes["cycles_"] = [vars(cycle) for cycle in model.cycles_]
    with warnings.catch_warnings(action="ignore"):
        streamed = deepcopy(model).partial_fit(rows, y[::-1])
        warmed = deepcopy(model).set_params(warm_start=True).fit(rows, y)
    return {
        "pickle": pickle.dumps(model),
        "X": X,
        "y": y,
        "beyond": beyond(X),
        "attributes": attributes | {"term_names_": model.term_names_},
        "formula": model.formula(),
        "terms": model.feature_map_.transform(rows[:3]),
        "scores": scores(model, rows),
        "scores beyond": scores(model, later),
        "scores after partial_fit": scores(streamed, rows),
        "scores after a warm start": scores(warmed, rows),
    }


if __name__ == "__main__":
    assert skgd.__version__ == "0.2.0"
    records = {name: record(*case) for name, *case in cases()}
    Path(__file__).with_name("format_1_cases.pickle").write_bytes(pickle.dumps(records))
