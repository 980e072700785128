"""Pickles that skgd 0.3.1 wrote open whole, and go on learning."""

import pickle
import pickletools
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skgd import features, losses, storage
from tests.outputs import scores
from tests.pickles.frames import as_input
from tests.pickles.reports import assert_same_after_a_batch, report

CASES = pickle.loads((Path(__file__).parents[1] / "pickles" / "format_2_cases.pickle").read_bytes())


def assert_holds(found, stored, where="report"):
    """Compare nested values. A dict may have gained entries."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(found[key], value, f"{where}[{key!r}]")
    elif isinstance(stored, list):
        assert len(found) == len(stored), where
        for position, value in enumerate(stored):
            assert_holds(found[position], value, f"{where}[{position}]")
    elif np.asarray(stored).dtype.kind == "f":
        assert_allclose(found, stored, rtol=1e-6, atol=1e-9, err_msg=where)
    else:
        assert_array_equal(found, stored, err_msg=where)


def drop_waves_that_were_not_found(stored):
    """The default classifier of 0.3.1 listed them as cycles whose period has no error."""
    stored["cycles"] = [cycle for cycle in stored["cycles"] if cycle["period_error"] != 0]
    table = stored["summary"]["cycles"]
    kept = np.flatnonzero(table["period_error"])
    stored["summary"]["cycles"] = {key: [column[j] for j in kept] for key, column in table.items()}


def test_the_cases_have_every_stored_class_map_and_loss():
    opcodes = [op for case in CASES.values() for op in pickletools.genops(case["pickle"])]
    words = {argument for _, argument, _ in opcodes if isinstance(argument, str)}
    public = {*features.__all__, *losses.__all__} - {"Cycle", "FeatureMap", "Loss"}
    assert {*storage._CLASSES, *public} - words == {"census", "zone"}  # which came later


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_it_reports_the_same(name, saved_again):
    model = pickle.loads(CASES[name]["pickle"])
    if saved_again:
        model = pickle.loads(pickle.dumps(model))
    found, stored = report(model, CASES[name]["X"]), deepcopy(CASES[name]["report"])
    if model.feature_map is None and stored["cycles"]:
        drop_waves_that_were_not_found(stored)
    if stored["summary"]:
        assert set(stored["summary"].pop("notes")) <= set(found["summary"]["notes"])
    assert_holds(found, stored)
    assert repr(clone(model)) == repr(model)


@pytest.mark.parametrize("name", CASES)
def test_it_takes_another_batch(name):
    case = CASES[name]
    model = pickle.loads(case["pickle"]).set_params(validation_fraction=None)
    X, y = as_input(case["X"]), case["y"][::-1]
    if case["scores after partial_fit"] is None:
        with pytest.raises(ValueError, match="partial_fit can give the exact"):
            model.partial_fit(X, y)
    else:
        assert_same_after_a_batch(name, case, scores(model.partial_fit(X, y), X))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", CASES)
def test_it_starts_warm(name):
    case = CASES[name]
    model = pickle.loads(case["pickle"]).set_params(warm_start=True)
    X = as_input(case["X"])
    found = scores(model.fit(X, case["y"]), X)
    is_rounded = name in ("median", "quantile")  # by a width that is measured anew
    assert_allclose(found, case["scores after a warm start"], atol=1e-3 if is_rounded else 1e-4)
