"""The same estimators on a real cluster of two worker processes."""

import logging
import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd.features import Cycles, Linear
from tests import data

X, Y, _ = data.planted(5, 1200)
W = np.arange(1200) % 3.0


@pytest.fixture(scope="module")
def client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.CRITICAL,
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def local():
    with dask.config.set(scheduler="threads"):
        yield


def lazy(array, rows=400):
    return da.from_array(array, chunks=(rows, 1)[: array.ndim])


def assert_same(model, arguments, expected_arguments):
    expected = clone(model).fit(*expected_arguments)
    assert_allclose(model.fit(*arguments).coef_, expected.coef_, rtol=1e-5, atol=1e-7)
    assert_allclose(model.loss_curve_[-1], expected.loss_curve_[-1])


@pytest.mark.parametrize("y_rows", [400, 450, 250, None])
def test_unknown_chunk_sizes(local, y_rows):
    kept = X[:, 1] > -1
    y = Y[kept] if y_rows is None else lazy(Y, y_rows)[lazy(kept, y_rows)]
    assert_same(GDLinearRegressor(), (lazy(X)[lazy(kept)], y), (X[kept], Y[kept]))


@pytest.mark.parametrize("settings", [{"l1": 0.01}, {"solver": "adam", "tol": None, "max_iter": 5}])
def test_other_settings_and_several_targets(local, settings):
    targets = np.column_stack([Y, W])
    assert_same(GDLinearRegressor(**settings), (lazy(X), lazy(targets)), (X, targets))


def test_large_and_wide_data(local):
    big, y = data.classification(100_000, 12)
    model = GDNonlinearLogisticClassifier("linear")
    coef = model.fit(da.from_array(big, chunks=(30_000, -1)), y).coef_
    assert_allclose(coef, model.fit(big, y).coef_, atol=2e-6)
    wide, y = data.classification(40, 2600)
    assert_same(model.set_params(l2=1), (da.from_array(wide, chunks=(20, -1)), y), (wide, y))


def test_the_regressor_reads_its_data_once(local):
    reads = []
    counted = da.from_array(X, chunks=(300, -1)).map_blocks(
        lambda b: reads.append(1) or b, meta=X[:0]
    )
    GDLinearRegressor().fit(counted, lazy(Y, 300))
    assert len(reads) == 4


@pytest.mark.parametrize("settings", [{"batch_size": 10}, {"validation_fraction": 0.1}])
def test_options_that_cannot_be_distributed(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        GDLinearRegressor(**settings).fit(lazy(X), lazy(Y))


def test_different_lengths(local):
    with pytest.raises(ValueError, match="1200 rows but y"):
        GDLinearRegressor().fit(lazy(X), lazy(Y[1:]))


def shuffled_frames():
    frame = pd.DataFrame({"a": X[:, 0], "y": 3 * X[:, 0], "w": W, "key": np.arange(1200) % 40})
    frame, keys = dd.from_pandas(frame, 4), dd.from_pandas(pd.DataFrame({"key": range(40)}), 3)
    return frame.sort_values("key"), frame.set_index("key"), frame.shuffle("key"), frame.merge(keys)


def assert_rows_stay_paired():
    for frame in shuffled_frames():
        model = GDLinearRegressor().fit(frame[["a"]], frame.y, frame.w)
        assert_allclose(model.coef_, [3])
        assert model.score(frame[["a"]], frame.y) == pytest.approx(1)


def assert_separate_shuffles_are_refused():
    frame = shuffled_frames()[3]
    for X, y in (
        (frame[["a"]].values, frame.y.values),
        (frame[["a"]], frame.y.compute()),
        (frame[["a"]].compute(), frame.y),
    ):
        with pytest.raises(ValueError, match="same Dask shuffle"):
            GDLinearRegressor().fit(X, y)
    frame = frame.persist()
    assert_allclose(GDLinearRegressor().fit(frame[["a"]].values, frame.y.values).coef_, [3])


def test_shuffles(local):
    assert_rows_stay_paired()
    assert_separate_shuffles_are_refused()


def test_an_index_in_another_order_is_refused(local):
    frame = pd.DataFrame({"a": X[:, 0]})
    backwards = dd.from_pandas(frame.a, 2).map_partitions(lambda part: part[::-1])
    with pytest.raises(ValueError, match="different orders"):
        GDLinearRegressor().fit(dd.from_pandas(frame, 2), backwards)


@pytest.mark.parametrize("wrap", [lambda y: y, lazy, lambda y: lazy(y, 170)])
def test_a_masked_target(local, wrap):
    y = wrap(np.ma.masked_array(np.where(W, Y, 99), W == 0))
    with pytest.raises(ValueError, match="missing"):
        GDLinearRegressor().fit(lazy(X), y)
    assert_same(GDLinearRegressor(), (lazy(X), y, W), (X, Y, W))


@pytest.mark.parametrize("source", ["parquet", "objects", "text"])
def test_dates(local, source, tmp_path):
    days = pd.date_range("2020", periods=1200)
    frame = pd.DataFrame({"a": X[:, 0], "day": days.date, "unused": 0.0, "y": Y})
    with dask.config.set({"dataframe.convert-string": source == "text"}):
        parts = dd.from_pandas(frame, 4)
    if source == "parquet":
        for i, part in enumerate(parts.partitions):
            part.compute().to_parquet(tmp_path / f"{i}.parquet")
        parts = dd.read_parquet(tmp_path)
    model, columns = GDLinearRegressor(), ["a", "day"]
    assert_same(model, (parts[columns], parts.y), (frame[columns], Y))
    assert_same(model, (parts[columns], Y), (frame[columns], Y))
    assert_allclose(model.predict(parts[columns]).compute(), model.predict(frame[columns]))


# The cluster lives from here to the end of the file.


@pytest.mark.parametrize("kind", [GDLinearRegressor, GDNonlinearLogisticClassifier])
@pytest.mark.parametrize("feature_map", [None, "auto", Linear() + Cycles(1), np.tanh])
def test_a_cluster_matches_memory(client, kind, feature_map):
    assert_same(kind(feature_map), (lazy(X, 600), lazy(Y, 500), lazy(W, 77)), (X, Y, W))


def test_shuffles_on_a_cluster(client):
    assert_rows_stay_paired()
    assert_separate_shuffles_are_refused()


def test_predictions_are_lazy_and_scores_reduce(client):
    labels = np.where(Y, "yes", "no")
    model = GDNonlinearLogisticClassifier().fit(X, labels)
    for method in (model.predict_proba, model.predict_log_proba, model.decision_function):
        result = method(lazy(X))
        assert isinstance(result, da.Array)
        assert_allclose(result.compute(), method(X))
    assert_array_equal(model.predict(lazy(X)).compute(), model.predict(X))
    assert model.score(lazy(X), lazy(labels), W) == pytest.approx(model.score(X, labels, W))
    line = GDLinearRegressor().fit(X, Y)
    assert line.score(lazy(X), lazy(Y)) == pytest.approx(line.score(X, Y))
    assert line.predict(lazy(X)).shape == (1200,)


def test_frames_with_empty_partitions_times_and_a_rare_class(client):
    frame = pd.DataFrame(
        {"a": X[:, 0], "t": pd.date_range("2020", periods=1200, freq="h", tz="UTC")}
    )
    frame["label"] = np.where((frame.index > 1150) & (Y == 1), "rare", np.where(Y, "yes", "no"))
    kept = (frame.index < 400) | (frame.index >= 600)
    parts = dd.from_pandas(frame.assign(kept=kept), npartitions=6)
    parts, frame = parts[parts.kept], frame[kept]
    model = GDNonlinearLogisticClassifier("linear", class_weight="balanced")
    assert_same(model, (parts[["a", "t"]], parts.label), (frame[["a", "t"]], frame.label))
    assert model.feature_names_in_.tolist() == ["a", "t"]
    assert_array_equal(model.predict(parts[["a", "t"]]).compute(), model.predict(frame[["a", "t"]]))


def test_a_bad_value_on_a_worker_gives_the_same_error(client):
    bad = np.where(np.arange(1200)[:, None] == 900, [0, np.nan], X)
    for arguments in ((bad, Y), (X, np.where(W, Y, np.inf)), (X, Y, -W), (X, Y, 0 * W)):
        with pytest.raises(ValueError) as in_memory:
            GDLinearRegressor().fit(*arguments)
        with pytest.raises(ValueError) as on_dask:
            GDLinearRegressor().fit(*map(lazy, arguments))
        assert str(on_dask.value) == str(in_memory.value)


@pytest.mark.filterwarnings("ignore:.*Restarting worker")
def test_a_killed_worker_changes_nothing(client):
    pids = client.run(os.getpid)
    arrays = client.persist([lazy(X, 200), lazy(Y, 200)])

    def rate(step):
        if step == 2:
            os.kill(next(iter(pids.values())), signal.SIGKILL)
        return 1.0

    model = GDNonlinearLogisticClassifier("linear", l2=1e-4, alpha=rate).fit(*arrays)
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != set(pids.values())
    expected = GDNonlinearLogisticClassifier("linear", l2=1e-4).fit(X, Y)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-7)
