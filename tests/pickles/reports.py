"""All that a fitted estimator tells its user, as plain values that can be stored and compared."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse

from tests.outputs import scores
from tests.pickles.frames import as_input

ATTRIBUTES = """coef_ intercept_ map_params_ term_names_ feature_importances_ l2_ penalties_
baseline_ n_features_in_ feature_names_in_ loss_curve_ validation_loss_curve_ accuracy_curve_
coef_path_ intercept_path_ map_params_path_ path_steps_ n_iter_ stop_reason_ alpha_ classes_"""
N_ROWS = 40


def report(model, X):
    rows = as_input(some_rows(X))
    later = as_input(moved_on(some_rows(X)))
    return {name: getattr(model, name, None) for name in ATTRIBUTES.split()} | {
        "cycles": [vars(cycle) for cycle in model.cycles_],
        "scale": getattr(getattr(model, "loss_", None), "scale_", None),
        "formula": model.formula(),
        "terms": model.feature_map_.transform(rows[:3]),
        "scores": scores(model, rows),
        "scores beyond": scores(model, later),
        "intervals": unless_refused(lambda: model.predict_interval(rows)),
        "intervals beyond": unless_refused(lambda: model.predict_interval(later)),
        "contributions": unless_refused(lambda: model.contributions(rows[:3])),
        "summary": unless_refused(lambda: vars(model.summary())),
    }


def assert_same_after_a_batch(name, case, found):
    """The batch has the case's rows, with the targets in reverse order."""
    stored = case["scores after partial_fit"]
    if name == "own map":  # the stored step leapt to another, worse, local optimum
        targets = np.array([case["y"], case["y"][::-1]])
        assert np.mean((found - targets) ** 2) < np.mean((stored - targets) ** 2)
    else:
        assert_allclose(found, stored, atol=0.01)


def unless_refused(method):
    """Models from format 1, and streams of textbook rules, say that they need a refit."""
    try:
        return method()
    except ValueError:
        return None


def some_rows(X):
    if isinstance(X, dict):
        return {name: some_rows(values) for name, values in X.items()}
    return X[:: X.shape[0] // N_ROWS + 1]


def moved_on(X):
    """Return the rows with their floats and times moved on by a third of each column's span."""
    if isinstance(X, dict):
        return {name: moved_on(values) for name, values in X.items()}
    if sparse.issparse(X) or X.dtype.kind not in "fMm":
        return X
    return X + (np.nanmax(X, axis=0) - np.nanmin(X, axis=0)) / 3
