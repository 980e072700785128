"""Dask, on a local cluster of two worker processes."""

import logging
import time

import dask.array as da
import numpy as np
from dask_glm import algorithms
from dask_glm.families import Logistic
from distributed import Client, LocalCluster, wait
from sklearn.preprocessing import scale

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from tests import data
from tests.benchmarks.fits import SEED, fit
from tests.benchmarks.interfaces import peak
from tests.benchmarks.timing import heading, race
from tests.oracles import with_ones

WORKER_BYTES = 500 * 10**6


def two_workers(**options):
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.ERROR,
        **options,
    )


def persisted():
    heading("Dask, 1,000,000 × 20 persisted rows")
    X, y = data.classification(1_000_000, 20, SEED)
    X = scale(X)
    A = with_ones(X)

    def loss(result):
        beta = np.append(result.intercept_, result.coef_) if hasattr(result, "coef_") else result
        return np.mean(np.logaddexp(0, A @ beta) - y * (A @ beta))

    with two_workers() as cluster, Client(cluster) as client:
        arrays = [da.from_array(a, chunks=(250_000, -1)[: a.ndim]) for a in (X, A, y)]
        # Scattering keeps the data out of every later task graph.
        lazy_X, lazy_A, lazy_y = (_scattered(client, array) for array in arrays)
        peers = {
            "dask-glm newton": lambda: algorithms.newton(lazy_A, lazy_y, family=Logistic, tol=1e-3),
            "dask-glm lbfgs": lambda: algorithms.lbfgs(lazy_A, lazy_y, family=Logistic, tol=1e-4),
            "dask-glm admm": lambda: algorithms.admm(
                lazy_A, lazy_y, family=Logistic, lamduh=0, max_iter=5
            ),
        }
        race(
            "Linear classifier",
            fit(GDNonlinearLogisticClassifier("linear", l2=0), lazy_X, lazy_y),
            peers,
            loss,
        )


def _scattered(client, array):
    blocks = [block.compute(scheduler="sync") for block in array.blocks.ravel()]
    parts = zip(client.scatter(blocks), blocks, strict=True)
    joined = da.concatenate([da.from_delayed(f, b.shape, b.dtype) for f, b in parts])
    joined = joined.map_blocks(np.copy).persist()  # laid out as if it had been computed there
    wait(joined)
    return joined


def beyond_memory():
    print(f"\n## Dask, lazy data on two workers of {WORKER_BYTES / 1e6:.0f} MB each\n")
    print("| Fit | Data | Time | Client's peak | Largest error in coef_ |\n|---|---|---|---|---|")
    truth = np.linspace(-0.5, 0.5, 20)
    with two_workers(memory_limit=WORKER_BYTES) as cluster, Client(cluster):
        for n_rows in (6_250_000, 25_000_000):
            rng = da.random.default_rng(SEED)
            X = rng.uniform(-2, 2, (n_rows, 20), chunks=(125_000, -1))
            y = X.map_blocks(lambda b: b @ truth, drop_axis=1, dtype=float) + rng.logistic(
                size=n_rows, chunks=125_000
            )
            for model, target in (
                (GDLinearRegressor(), y),
                (GDNonlinearLogisticClassifier("linear"), y > 0),
            ):
                start = time.perf_counter()
                megabytes = peak(fit(model, X, target))
                cells = (
                    type(model).__name__,
                    f"{X.nbytes / 1e9:.0f} GB",
                    f"{time.perf_counter() - start:.0f} s",
                    f"{megabytes:.0f} MB",
                    f"{np.abs(model.coef_ - truth).max():.4f}",
                )
                print("|", " | ".join(cells), "|", flush=True)
