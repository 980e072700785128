"""Names, terms and formulas say what predict computes."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd.features import Cosine, Cycles, Linear, Quadratic, Sine
from tests import data

MAPS = ["linear", "auto", Quadratic(True) + Sine(0) + Cosine(1), Linear(1) + Cycles(1, [5.0])]


def evaluate(text, X):
    expression = re.sub("#.*", "", text).split(" = ", 1)[-1].replace("^", "**")
    return eval(f"({expression}\n)", vars(np) | {f"x{j}": column for j, column in enumerate(X.T)})


def series(offset):
    X = np.column_stack([np.arange(400.0), data.noise(0, 400, 0)])
    y = 3 * np.sin(X[:, 0]) + X[:, 1] ** 2 + X[:, 0] * X[:, 1] / 100 + data.noise(1, 400, 1)
    return X + offset, y + offset


@pytest.mark.parametrize("feature_map", MAPS)
@pytest.mark.parametrize("offset", [0, 1e6])
def test_the_formula_is_the_prediction_inside_and_outside_the_training_range(feature_map, offset):
    X, y = series(offset)
    model = GDLinearRegressor(feature_map).fit(X[50:300], y[50:300])
    assert_allclose(evaluate(model.formula(12), X), model.predict(X), rtol=0, atol=1e-6)
    assert np.median(np.abs(evaluate(model.formula(), X) - model.predict(X))) < 0.01 * y.std()


@pytest.mark.parametrize("feature_map", MAPS)
def test_coefficients_multiply_the_named_raw_terms(feature_map):
    X, y = series(2)
    model = GDLinearRegressor(feature_map).fit(X, y)
    terms = model.feature_map_.transform(X)
    assert_allclose(terms @ model.coef_ + model.intercept_, model.predict(X), atol=1e-8)
    named = np.column_stack([evaluate(name, X) for name in model.term_names_])
    assert_allclose(named, terms, atol=0.01)


def test_the_default_classifier_in_the_users_words():
    X, y, _ = data.planted(0)
    frame = pd.DataFrame(X, columns=["x", "unit price ($)"])
    model = GDNonlinearLogisticClassifier().fit(frame, np.where(y, "yes", "no"))
    assert model.term_names_[:4].tolist() == ["x^2", "x", "`unit price ($)`^2", "`unit price ($)`"]
    assert [name[:4] for name in model.term_names_[4:]] == ["sin(", "cos("]
    assert model.formula().startswith("log_odds['yes'] = ")
    scores = evaluate(model.fit(X, y).formula(12), X)
    assert_allclose(scores, model.decision_function(X), atol=1e-8)


def test_names_stay_text():
    X, y = data.regression(50, 2)
    model = GDLinearRegressor().fit(pd.DataFrame(X, columns=["<b>a</b>", "two\nlines`"]), y)
    assert "`two\\nlines```" in model.formula()
    assert "<b>a</b>" not in model._repr_html_()
