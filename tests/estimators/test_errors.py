"""Bad input gets an error that names the cause, and changes nothing."""

import pickle
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd.features import Cycles, Linear, Quadratic, Sine
from skgd.solvers import Momentum
from tests import data

KINDS = GDLinearRegressor, GDNonlinearLogisticClassifier
X, Y = data.classification(40, 2)
FRAME = pd.DataFrame(X, columns=["a", "b"])
DAYS = pd.date_range("2020-01-01", periods=40)


def spoiled(array, value):
    array = np.array(array, dtype=float)
    array.flat[3] = value
    return array


BAD_X = [
    (spoiled(X, np.nan), "'x1' of X contains a missing value.*SimpleImputer"),
    (spoiled(X, -np.inf), "'x1' of X contains infinity"),
    (sparse.csr_array(spoiled(X, np.nan)), "'x1' of X contains a missing"),
    (np.ma.masked_greater(X, 1), "missing"),
    (FRAME.assign(b=pd.array([None] + [1] * 39, dtype="Int64")), "'b' of X contains a missing"),
    (
        FRAME.assign(b=pd.array([None] + [True] * 39, dtype="boolean")),
        "'b' of X contains a missing",
    ),
    (pl.DataFrame({"a": X[:, 0], "b": [None] + [True] * 39}), "'b' of X contains a missing"),
    (FRAME.assign(b=DAYS.insert(3, pd.NaT)[:40]), "'b' .*(NaT|held numbers)"),
    ([[1.0, "2"]] * 40, "'x1' (of X holds text|held numbers)"),
    (np.array([[1.0, pd.NA]] * 40), "'x1' of X contains a missing"),
    (FRAME.assign(b=FRAME.b + 1j), "column 'b' of X is complex"),
    (FRAME.assign(b=pd.Series([5, *DAYS[1:]], dtype=object)), "'b' of X mixes numbers and times"),
    (FRAME["a"], r"got a Series. Pass X.to_frame\(\)"),
    (pl.Series(X[:, 0]), r"got a Series. Pass X.to_frame\(\)"),
    (DAYS, r"got a DatetimeIndex. Pass X.to_frame\(\)"),
    (X[:0], "0 sample"),
    (X[:, 0], "Expected 2D array"),
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("bad", "message"), BAD_X)
def test_bad_columns(kind, bad, message):
    takers = ["auto"] if re.search("missing|NaT", message) else []
    for feature_map in [m for m in (None, "auto", Linear(0), np.nan_to_num) if m not in takers]:
        with pytest.raises(ValueError, match=message):
            kind(feature_map).fit(bad, Y)
    model = kind().fit(FRAME if hasattr(bad, "columns") else X, Y)
    with pytest.raises(ValueError, match=message):
        model.predict(bad)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X * [1, 1e200]}, "'x1' are outside the supported sizes"),
        ({"X": X * [1, 1e-100]}, "'x1' are outside the supported sizes"),
        ({"X": X * [1, 1e-200]}, "'x1' are outside the supported sizes"),
        ({"y": spoiled(Y, np.nan)}, "y contains NaN"),
        ({"y": spoiled(Y, np.inf)}, "y contains infinity"),
        ({"y": pd.array([None, *Y[1:]], dtype="boolean")}, "missing"),
        ({"y": Y[1:]}, "40 rows but y has 39"),
        ({"y": np.zeros((40, 2, 2))}, "shape"),
        ({"sample_weight": spoiled(Y, -1)}, "negative"),
        ({"sample_weight": spoiled(Y, np.nan)}, "sample_weight contains NaN"),
        ({"sample_weight": np.zeros(40)}, "sample_weight is zero"),
        ({"sample_weight": np.full(40, 1e-200)}, "sample_weight"),
        ({"sample_weight": np.ones(3)}, "sample_weight has shape"),
        ({"coef_init": [1, 2, 3]}, "coef_init has shape"),
        ({"intercept_init": np.nan}, "intercept_init contains NaN"),
        ({"map_params_init": [1, 2, 3]}, "map_params_init has shape"),
        ({"X_val": X}, "given together"),
        ({"X_val": spoiled(X, np.nan), "y_val": Y}, "missing"),
    ],
)
def test_bad_arguments(kind, arguments, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(**{"X": X, "y": Y} | arguments)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(
            ({name: value}, f"^{name} must be")
            for name, value in [
                ("alpha", 0),
                ("alpha", np.nan),
                ("alpha", "fast"),
                ("solver", "sgd"),
                ("l2", -1),
                ("l1", np.inf),
                ("max_iter", 0),
                ("max_iter", 1.5),
                ("tol", np.nan),
                ("criterion", "loss"),
                ("batch_size", 0),
                ("validation_fraction", 1),
                ("fit_intercept", "no"),
                ("feature_map", "cubic"),
                ("feature_map", Linear),
            ]
        ),
        ({"solver": Momentum(1.5)}, "momentum must be"),
        ({"alpha": lambda step: -1}, "schedule"),
        ({"feature_map": Linear("c")}, "column 'c'"),
        ({"feature_map": Sine(5)}, "column 5"),
        ({"feature_map": Cycles(-1)}, "n_cycles"),
        ({"feature_map": Cycles(periods=[0])}, "periods"),
        ({"feature_map": lambda X: X[:3]}, "one row of terms for each row"),
        ({"feature_map": np.log}, "term0 is NaN"),
        ({"feature_map": lambda X: X - X.mean(axis=0)}, "other rows"),
    ],
)
def test_bad_settings(kind, settings, message):
    with pytest.raises(ValueError, match=message):
        kind(**settings).fit(X, Y)


@pytest.mark.parametrize(
    ("y", "settings", "message"),
    [
        (np.ones(40), {}, "one class"),
        (X[:, 0], {}, "continuous"),
        (np.array(["a", None] * 20), {}, "missing"),
        ([np.nan, "a", "b", "a"] * 10, {}, "missing"),
        (["a", 1] * 20, {}, "mixes types"),
        (np.array(["2020", "NaT"] * 20, "datetime64[D]"), {}, "missing"),
        ([Decimal(i) / 7 for i in range(40)], {}, "continuous"),
        (Y, {"class_weight": {"yes": 2}}, "class_weight names"),
        (Y, {"class_weight": {0: 0}}, "Class 0 has no weight"),
    ],
)
def test_bad_labels(y, settings, message):
    with pytest.raises(ValueError, match=message):
        GDNonlinearLogisticClassifier(**settings).fit(X, y)


def test_changed_columns():
    model = GDLinearRegressor().fit(FRAME.assign(b=DAYS), Y)
    with pytest.raises(ValueError, match="missing:\n- b"):
        model.predict(FRAME[["a"]])
    with pytest.raises(ValueError, match=r"'b' held times without a zone.*times with a zone"):
        model.predict(FRAME.assign(b=DAYS.tz_localize("UTC")))


@pytest.mark.parametrize("labels", [[2020, 2021], [0, 1], [("a", 1), ("a", 2)]])
def test_swapped_columns_whose_labels_are_no_strings(labels):
    frame = pd.DataFrame(X, columns=labels)
    model = GDLinearRegressor().fit(frame, Y)
    assert_array_equal(model.predict(pd.DataFrame(X)), model.predict(frame))
    with pytest.raises(ValueError, match=r"Column 0 of X was labelled .* same order"):
        model.predict(frame[labels[::-1]])


def test_durations_and_numbers_are_different_kinds():
    waits = FRAME.assign(b=DAYS - DAYS[0])
    for first, second in ((waits, FRAME), (FRAME, waits)):
        with pytest.raises(ValueError, match=r"'b' held .* in fit, and now holds"):
            GDLinearRegressor().fit(first, Y).predict(second)


def test_limits():
    with pytest.raises(ValueError, match="199,990,000 terms, and the limit"):
        GDLinearRegressor(Quadratic(True)).fit(np.zeros((2, 20_000)), [0, 1])
    with pytest.raises(ValueError, match="20,000 classes, and the limit"):
        GDNonlinearLogisticClassifier().fit(np.zeros((20_000, 1)), np.arange(20_000))
    with pytest.raises(ValueError, match="parameters, and the limit"):
        GDNonlinearLogisticClassifier("linear").fit(sparse.eye_array(100, 10**6), np.arange(100))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["fit", "warm", "partial_fit"])
def test_a_failed_or_interrupted_fit_changes_nothing(kind, method):
    def interrupt(step):
        raise KeyboardInterrupt

    model = kind(solver="momentum", tol=None, max_iter=5, warm_start=method == "warm")
    with pytest.raises(ValueError, match="missing"):
        model.fit(spoiled(X, np.nan), Y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert not hasattr(model, "n_features_in_")
    before = pickle.dumps(model.fit(FRAME, Y))
    with pytest.raises(KeyboardInterrupt):
        getattr(model.set_params(alpha=interrupt), method.replace("warm", "fit"))(FRAME * 2, Y)
    assert pickle.dumps(model.set_params(alpha="auto")) == before


@pytest.mark.parametrize("kind", KINDS)
def test_the_callers_arrays_are_never_changed(kind):
    def in_place(X):
        X *= 2
        return X

    arrays = X + 1e6, Y.astype(float), np.linspace(0, 2, 40), np.ones(2)
    copies = [array.copy() for array in arrays]
    kind(in_place).fit(*arrays[:3], coef_init=arrays[3]).predict(arrays[0])
    for feature_map in (None, "auto"):
        kind(feature_map).fit(*arrays[:3]).predict(arrays[0])
    for array, original in zip(arrays, copies, strict=True):
        assert_array_equal(array, original)
