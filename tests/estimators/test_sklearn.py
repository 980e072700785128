"""The estimators among scikit-learn's checks and tools."""

from inspect import signature

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.callback import FitCallback, ScoringMonitor
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.metrics import accuracy_score, get_scorer, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd.features import Categories, Cosine, Cycles, Linear, Quadratic, Sine, Spline, Trend
from skgd.solvers import InverseScaling, Momentum
from tests import data
from tests.maps import Decay, with_squares

ESTIMATORS = GDLinearRegressor, GDNonlinearLogisticClassifier
SETTINGS = {
    "default": {},
    "linear": {"feature_map": "linear"},
    "auto": {"feature_map": "auto"},
    "callable": {"feature_map": with_squares},
    "cycles": {"feature_map": Linear() + Cycles(1, periods=[3])},
    "products": {"feature_map": Linear() + Quadratic(interactions=True, columns=[0, -1]) + Sine(0)},
    "spline": {"feature_map": Spline()},
    "categories": {"feature_map": Linear() + Categories()},
    "trend": {"feature_map": Linear() + Trend(0)},
    "product": {"feature_map": Linear() + Spline(0, n_knots=4) * Linear(-1)},
    "harmonics": {"feature_map": Linear() + Cycles(1, harmonics=2, columns=0)},
    "custom": {"feature_map": Linear() + Decay()},
    **{solver: {"solver": solver, "max_iter": 100} for solver in ("gd", "momentum", "adam")},
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("name", SETTINGS)
def test_estimator_checks(kind, name):
    results = check_estimator(kind(**SETTINGS[name]))
    assert {result["status"] for result in results} == {"passed"}
    check_dataframe_column_names_consistency(kind.__name__, kind(**SETTINGS[name]))


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("piped", [False, True])
def test_grid_search_over_alpha_in_two_jobs(kind, piped):
    X, y = data.classification()
    model, key = kind("linear"), "alpha"
    if piped:
        model, key = Pipeline([("scale", StandardScaler()), ("gd", model)]), "gd__alpha"
    scores = GridSearchCV(model, {key: ["auto", 0.3, 1.0]}, n_jobs=2).fit(X, y).cv_results_
    assert_allclose(scores["mean_test_score"], scores["mean_test_score"][0], rtol=1e-5)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::sklearn.exceptions.FitFailedWarning")
def test_grid_search_picks_a_rate_and_scores_divergence_nan():
    model = make_pipeline(StandardScaler(), GDLinearRegressor(solver="gd", tol=None, max_iter=60))
    search = GridSearchCV(model, {"gdlinearregressor__alpha": [1e-4, 0.1, 10]}, n_jobs=2)
    search.fit(*data.regression())
    assert search.best_params_ == {"gdlinearregressor__alpha": 0.1}
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [False, False, True]


def test_nested_parameters_of_maps_rules_and_schedules():
    x = np.random.default_rng(0).uniform(0, 50, (300, 1))
    y = np.sin(x[:, 0]) + np.sin(3.3 * x[:, 0])
    model = GDLinearRegressor(Linear() + Cycles(1))
    search = GridSearchCV(model, {"feature_map__cycles__n_cycles": [0, 1, 2]}).fit(x, y)
    assert search.best_params_ == {"feature_map__cycles__n_cycles": 2}
    assert model.feature_map.parts[1].n_cycles == 1

    model = GDLinearRegressor(Sine() + Sine() + Cosine(), solver=Momentum(), alpha=InverseScaling())
    settings = {"feature_map__sine-2__frequency": 3, "solver__momentum": 0.5, "alpha__power": 1}
    assert settings.items() <= clone(model.set_params(**settings)).get_params().items()


@pytest.mark.parametrize("feature_map", ["auto", Quadratic(), with_squares])
@pytest.mark.parametrize("selector", [RFE, SelectFromModel])
def test_feature_selectors(selector, feature_map):
    X = np.random.default_rng(0).normal(size=(400, 6))
    y = X[:, 1] ** 2 + X[:, 4]
    choose = selector(GDLinearRegressor(feature_map), importance_getter="feature_importances_")
    choose.set_params(**{"n_features_to_select": 2} if selector is RFE else {})
    assert choose.fit(X * [1e-6, 1e6, 1, 1e3, 1e-3, 1], y).get_support(indices=True).tolist() == [
        1,
        4,
    ]


def test_scores_match_the_metrics():
    X, y = data.regression()
    w, Y = np.arange(len(y)) % 3, np.column_stack([y, y**2, np.ones_like(y)])
    model = GDLinearRegressor().fit(X, Y)
    assert model.score(X, Y, w) == pytest.approx(r2_score(Y, model.predict(X), sample_weight=w))
    labels = np.where(y > 3, "high", "low")
    model = GDNonlinearLogisticClassifier().fit(X, labels)
    expected = accuracy_score(labels, model.predict(X), sample_weight=w)
    assert model.score(X, labels, w) == pytest.approx(expected)


def test_routing_of_weights_and_a_transformed_validation_set():
    X, y = data.regression()
    X, w = X * 50 + 7, np.arange(150) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        model = GDLinearRegressor().set_fit_request(sample_weight=True, X_val=True, y_val=True)
        pipeline = Pipeline([("scale", scaler), ("gd", model)], transform_input=["X_val"])
        pipeline.fit(X[:150], y[:150], sample_weight=w, X_val=X[150:], y_val=y[150:])
    expected = GDLinearRegressor().fit(X[:150], y[:150], w).predict(X[150:])
    assert_allclose(pipeline.predict(X[150:]), expected)
    assert model.validation_loss_curve_[-1] == pytest.approx(np.mean((expected - y[150:]) ** 2))


class StopAt(FitCallback):
    def __init__(self, step):
        self.step, self.coefs, self.torn_down = step, [], False
        self.snapshots = []

    def setup(self, estimator, context):
        pass

    def on_fit_task_begin(self, estimator, context):
        pass

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.coefs.append(fitted_estimator.coef_)
        self.snapshots.append(fitted_estimator)
        return len(self.coefs) == self.step

    def teardown(self, estimator, context):
        self.torn_down = True


def test_a_callback_sees_each_step_and_can_stop():
    callback = StopAt(4)
    model = GDLinearRegressor(solver="gd").set_callbacks(callback).fit(*data.regression())
    assert (model.n_iter_, model.stop_reason_, callback.torn_down) == (4, "callback", True)
    assert_array_equal(callback.coefs[:4], model.coef_path_[1:])


def test_a_snapshot_is_a_whole_estimator_with_nothing_of_an_earlier_fit():
    X, y = data.regression()
    model = GDLinearRegressor(solver="gd")
    model.fit(
        pd.DataFrame(X[:, :2], columns=["a", "b"]),
        y,
        X_val=pd.DataFrame(X[:9, :2], columns=["a", "b"]),
        y_val=y[:9],
    )
    callback = StopAt(3)
    model.set_callbacks(callback).fit(X, y)
    snapshot, expected = callback.snapshots[1], GDLinearRegressor(solver="gd", tol=None, max_iter=2)
    assert snapshot.formula() == expected.fit(X, y).formula()
    assert_array_equal(snapshot.loss_curve_, expected.loss_curve_)
    assert not hasattr(snapshot, "feature_names_in_")
    assert not hasattr(snapshot, "validation_loss_curve_")


@pytest.mark.parametrize("routing", [False, True])
def test_scoring_monitor(routing):
    X, y = data.classification()
    with sklearn.config_context(enable_metadata_routing=routing):
        scorer = get_scorer("accuracy")
        scorer = scorer.set_score_request(sample_weight=True) if routing else scorer
        # Its first parameter is `scoring` in scikit-learn 1.9, and `scoring_train` from 1.10.
        monitor = ScoringMonitor(
            **{next(iter(signature(ScoringMonitor).parameters)): {"hits": scorer}}
        )
        model = GDNonlinearLogisticClassifier("linear").set_callbacks(monitor)
        model.fit(X, y, np.ones(len(y)))
    log = monitor.get_logs()
    rows = log.data if hasattr(log, "data") else log.train_scores
    assert_allclose(
        [row["hits"] for row in rows if row["task_name"] == "step"], model.accuracy_curve_[1:]
    )


def test_r2_of_one_row_is_undefined():
    X, y = data.regression()
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(GDLinearRegressor().fit(X, y).score(X[:1], y[:1]))


def test_progress_bar(capsys):
    model = GDLinearRegressor(solver="gd", tol=None, max_iter=25, verbose=True)
    model.fit(*data.regression())
    assert "step 25, loss" in capsys.readouterr().out
