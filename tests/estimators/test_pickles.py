"""What a pickle holds, and that those of released formats open whole."""

import pickle
import pickletools
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier, storage
from skgd.features import Cycles, Linear, Quadratic
from skgd.solvers import Adam
from tests import data
from tests.outputs import scores
from tests.pickles.frames import as_input
from tests.pickles.reports import assert_same_after_a_batch

CASES = pickle.loads((Path(__file__).parents[1] / "pickles" / "format_1_cases.pickle").read_bytes())


@pytest.fixture(params=["as released", "saved again"])
def load(request):
    def load(name):
        model = pickle.loads(CASES[name]["pickle"])
        return model if request.param == "as released" else pickle.loads(pickle.dumps(model))

    return load


@pytest.mark.parametrize("name", CASES)
def test_format_1_predicts_the_same(load, name):
    case, model = CASES[name], load(name)
    X = as_input(case["X"])
    assert_allclose(scores(model, X), case["scores"], rtol=0, atol=1e-9)
    assert_allclose(scores(model, as_input(case["beyond"])), case["scores beyond"], 0, atol=1e-9)
    assert_allclose(model.feature_map_.transform(X[:3]), case["terms"], rtol=1e-9, atol=1e-9)
    assert model.formula() == case["formula"]


@pytest.mark.parametrize("name", CASES)
def test_format_1_keeps_its_attributes(load, name):
    model, attributes = load(name), dict(CASES[name]["attributes"])
    for cycle, fields in zip(model.cycles_, attributes.pop("cycles_"), strict=True):
        for field, expected in fields.items():
            assert_array_equal(getattr(cycle, field), expected)
    for attribute, expected in attributes.items():
        assert_array_equal(getattr(model, attribute), expected)
    assert repr(clone(model)) == repr(model)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", CASES)
def test_format_1_goes_on_learning(load, name):
    case = CASES[name]
    X, y = as_input(case["X"]), case["y"]
    streamed = load(name).partial_fit(X, y[::-1])
    assert_same_after_a_batch(name, case, scores(streamed, X))
    warmed = load(name).set_params(warm_start=True).fit(X, y)
    assert_allclose(scores(warmed, X), case["scores after a warm start"], atol=1e-5)


@pytest.mark.parametrize("solver", ["preconditioned", "adam"])
@pytest.mark.parametrize("feature_map", [None, "auto", np.tanh])
def test_a_pickle_holds_no_private_class_and_no_rows(solver, feature_map):
    X, y, _ = data.planted(0, 20_000)
    model = GDNonlinearLogisticClassifier(feature_map, solver=solver, tol=None, max_iter=3)
    blob = pickle.dumps(model.fit(X, y).partial_fit(X, y), protocol=3)
    names = {argument for op, argument, _ in pickletools.genops(blob) if op.name == "GLOBAL"}
    assert not [name for name in names if re.match(r"skgd.*[. ]_", name)]
    kept = sum(value.tobytes() in blob for value in X[:2000].flat)
    assert kept < 20  # the knots of curves are values of their columns
    assert len(blob) < 20_000 + 50 * model.coef_.size**2


def test_pickles_of_format_1_open_whole():
    with (Path(__file__).parents[1] / "pickles" / "format_1.pickle").open("rb") as file:
        stored = pickle.load(file)
    for model, X, y, expected, formula in stored:
        assert_allclose(scores(model, X), expected, atol=1e-10)
        assert model.formula() == formula
        assert len(model.loss_curve_) == model.n_iter_ + 1
        assert_allclose(scores(model.partial_fit(X, y), X), expected, atol=0.1)


def test_a_pickle_from_the_future_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT", 99)
        saved = pickle.dumps(GDLinearRegressor().fit(*data.regression()))
    with pytest.raises(ValueError, match="format 99"):
        pickle.loads(saved)


def test_a_pickle_survives_new_parameters():
    X, y = data.regression()
    model = GDLinearRegressor(Linear() + Cycles(1), solver=Adam(), tol=None, max_iter=3).fit(X, y)
    expected = repr(model), model.predict(X)
    del model.l1, model.solver.epsilon, model.feature_map.parts[1].periods
    loaded = pickle.loads(pickle.dumps(model))
    assert repr(clone(loaded)) == expected[0]
    assert_array_equal(loaded.predict(X), expected[1])


@pytest.mark.parametrize("kind", [GDLinearRegressor, GDNonlinearLogisticClassifier])
@pytest.mark.parametrize("feature_map", ["linear", Quadratic()])
@pytest.mark.parametrize("solver", ["preconditioned", "gd"])
def test_a_stream_of_single_rows_keeps_no_value(kind, feature_map, solver):
    X, y = data.classification(30, 3)
    X += [0, 1e3, -1e6]
    model = kind(feature_map, solver=solver)
    options = {"classes": [0, 1]} if hasattr(kind, "predict_proba") else {}
    for row in range(30):
        model.partial_fit(X[[row]], y[[row]], **options)
    saved = pickle.dumps(model)
    assert not [value for value in X.flat if value.tobytes() in saved]


def test_a_fit_to_far_columns_keeps_no_value():
    X, y = data.regression(10_000, 3)
    saved = pickle.dumps(GDLinearRegressor().fit(X + 1e6, y))
    assert not [value for value in (X + 1e6).flat if value.tobytes() in saved]
