"""What "auto" makes of a data frame."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from tests.formulas import evaluated
from tests.outputs import scores

KINDS = [GDLinearRegressor, GDNonlinearLogisticClassifier]


def houses(n_rows=3000, seed=0):
    """Return a frame with skew, text, gaps and noise, and a score with a curve and a pair."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "area": rng.lognormal(4, 1.5, n_rows),
            "town": rng.choice(["Ayr", "Bath", "Cork", "Derry"], n_rows),
            "age": rng.uniform(0, 100, n_rows),
            "floor": rng.normal(size=n_rows),
            "noise": rng.normal(size=n_rows),
        }
    )
    score = np.log(X.area) - 4 + X.town.map({"Ayr": -1, "Bath": 0, "Cork": 0, "Derry": 1})
    score += (X.town == "Cork") * (X.age - 50) / 20
    gone = rng.random(n_rows) < 0.15
    return X.assign(floor=X.floor.mask(gone)), (score + np.where(gone, 2, X.floor)).to_numpy()


def target(kind, score, seed=1):
    rng = np.random.default_rng(seed)
    if kind is GDLinearRegressor:
        return score + rng.normal(0, 0.5, len(score))
    return rng.random(len(score)) < expit(score)


@pytest.mark.parametrize(("kind", "error"), [(KINDS[0], 0.2), (KINDS[1], 0.5)])
def test_it_finds_the_curve_the_pair_and_the_gap(kind, error):
    (X, score), (new, truth) = houses(), houses(seed=5)
    model = kind("auto").fit(X, target(kind, score))
    assert {"curve of area", "town", "missing floor", "town × age"} <= set(model.penalties_)
    assert not [name for name in model.penalties_ if "noise" in name]
    assert model.cycles_ == []
    assert np.std(scores(model, new) - truth) < error


@pytest.mark.parametrize("kind", KINDS)
def test_formula_terms_and_coefficients_are_the_same_function(kind):
    (X, score), new = houses(), houses(seed=5)[0]
    new.loc[:9, "town"], new.loc[10:19, "area"] = "Elgin", 1e9
    model = kind("auto").fit(X, target(kind, score))
    expected, terms = scores(model, new), model.feature_map_.transform(new)
    assert_allclose(evaluated(model, new), expected, atol=0.01 * expected.std())
    assert_allclose(terms @ model.coef_.ravel() + model.intercept_, expected, atol=1e-8)
    assert len(model.term_names_) == terms.shape[1]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_rows", [1500, 30_000])
def test_row_order_units_and_container_change_nothing(kind, n_rows):
    X, score = houses(n_rows)
    y, order = target(kind, score), np.random.default_rng(0).permutation(n_rows)
    model = kind("auto", tol=1e-9)
    expected = scores(model.fit(X, y), X)
    assert_allclose(scores(model.fit(X.iloc[order], y[order]), X), expected, atol=1e-5)
    others = [X.assign(area=X.area * 1e-9, age=X.age * 365 + 1e6), pl.from_pandas(X)]
    for Z in [*others, pa.Table.from_pandas(X), X.astype({"town": "category"})][
        : 4 if n_rows < 2000 else 1
    ]:
        assert_allclose(scores(model.fit(Z, y), Z), expected, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_dask_predicts_as_well(kind):
    (X, score), (new, truth) = houses(70_000), houses(20_000, seed=5)
    y, new_y = target(kind, score), target(kind, truth, 2)
    parts = dd.from_pandas(X.assign(y=y), 3)
    lazy, eager = kind("auto").fit(parts[list(X)], parts.y), kind("auto").fit(X, y)
    assert 1 - lazy.score(new, new_y) == pytest.approx(1 - eager.score(new, new_y), rel=0.01)


def test_simple_data_gives_a_short_formula_that_extrapolates():
    X = np.random.default_rng(0).uniform(0, 1, (400, 3))
    model = GDLinearRegressor("auto").fit(X, target(GDLinearRegressor, 9 * X[:, 0]))
    assert model.term_names_.tolist() == ["x0", "x1", "x2"]
    assert model.predict([[3, 0.5, 0.5]])[0] == pytest.approx(27, rel=0.03)


@pytest.mark.parametrize("feature_map", ["linear", "auto"])
def test_new_levels_get_the_average_and_identifiers_nothing(feature_map):
    X, score = houses()
    X = X[["town", "age"]].assign(key=[f"row {i}" for i in range(len(X))])
    model = GDLinearRegressor(feature_map).fit(X, score)
    assert model.predict(X.assign(town="Elgin")).mean() == pytest.approx(score.mean(), abs=0.05)
    assert_allclose(model.predict(X.assign(key="other")), model.predict(X))


def test_a_rare_level_is_no_certainty():
    X, score = houses()
    y = target(GDNonlinearLogisticClassifier, score)
    X.loc[:1, ["town", "area", "floor"]], y[:2] = ("Elgin", 55.0, 0.0), True
    assert GDNonlinearLogisticClassifier("auto").fit(X, y).predict_proba(X[:1])[0, 1] < 0.9


@pytest.mark.parametrize("text", ["1,{:03}.5", "2020-02-{:02}"])
def test_numbers_and_dates_as_text_are_refused_unless_they_are_categories(text):
    X = pd.DataFrame({"code": [text.format(1 + i % 28) for i in range(280)]})
    y = np.arange(280) % 28
    with pytest.raises(ValueError, match="'code'"):
        GDLinearRegressor("auto").fit(X, y)
    assert GDLinearRegressor("auto").fit(X.astype("category"), y).score(X, y) > 0.999


def test_skewed_noise_makes_no_cycles():
    draws = np.random.default_rng(3).lognormal(0, 1.5, (10, 800, 2))
    noise = 1 + 0.4 * np.random.default_rng(4).normal(size=(10, 800))
    fits = (
        GDLinearRegressor("auto").fit(X, X[:, 0] * own) for X, own in zip(draws, noise, strict=True)
    )
    assert not any(fit.cycles_ for fit in fits)


@pytest.mark.parametrize("weight", [1e-3, 7.5, 2500])
def test_equal_weights_are_no_weights(weight):
    X, score = houses(300)
    model, y = GDLinearRegressor("auto"), target(GDLinearRegressor, score)
    expected = model.fit(X, y).predict(X)
    assert_allclose(model.fit(X, y, np.full(300, weight)).predict(X), expected, atol=1e-5)


def test_class_weights_choose_no_terms():
    X = np.random.default_rng(0).normal(size=(4000, 8))
    y = target(GDNonlinearLogisticClassifier, X[:, 0] - 4.5)
    plain, balanced = (
        GDNonlinearLogisticClassifier("auto", class_weight=w).fit(X, y) for w in (None, "balanced")
    )
    assert balanced.term_names_.tolist() == plain.term_names_.tolist()
    assert roc_auc_score(y, balanced.decision_function(X)) > 0.7


def test_several_classes_and_targets():
    X, score = houses()
    noisy = np.outer(score, [-1, 0, 1]) + np.random.default_rng(0).gumbel(size=(len(X), 3))
    model = GDNonlinearLogisticClassifier("auto").fit(X, noisy.argmax(axis=1))
    assert np.corrcoef(model.decision_function(X)[:, 2], score)[0, 1] > 0.98
    both = GDLinearRegressor("auto").fit(X, noisy[:, ::2] * [1, 1000]).predict(X)
    assert np.abs(np.corrcoef(both.T, score)[-1]).min() > 0.98


def test_curves_that_only_show_together():
    X = np.random.default_rng(0).uniform(-1, 1, (3080, 2))
    y = target(GDNonlinearLogisticClassifier, 4 - 7 * (X**2).sum(axis=1))
    assert GDNonlinearLogisticClassifier("auto").fit(X[:80], y[:80]).score(X[80:], y[80:]) > 0.75


@pytest.mark.parametrize(("kind", "error"), [(KINDS[0], 0.2), (KINDS[1], 0.5)])
def test_without_an_intercept_the_levels_take_its_place(kind, error):
    X, score = houses()
    model = kind("auto", fit_intercept=False).fit(X, target(kind, score))
    assert np.sqrt(np.mean((scores(model, X) - score) ** 2)) < error


def test_copies_of_rows_do_not_pass_for_a_lack_of_noise():
    errors = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.uniform(size=(2150, 5))
        truth = 4 * X[:, 0] * X[:, 1]
        y, copies = truth[:150] + rng.normal(0, 0.5, 150), rng.integers(2, 4, 150)
        predicted = GDLinearRegressor("auto").fit(X[:150], y, copies).predict(X[150:])
        repeated = GDLinearRegressor("auto").fit(X[:150].repeat(copies, 0), y.repeat(copies))
        assert_allclose(repeated.predict(X[150:]), predicted, atol=1e-5)
        errors.append(np.std(predicted - truth[150:]))
    assert np.mean(errors) < 0.6  # a fit through every row has 0.9
