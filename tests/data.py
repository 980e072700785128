"""Data for the tests and the benchmarks."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import expit

SHARED = Path(__file__).parents[2] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the tables in ../shared/data")

CYCLE_TABLES = ["bike_hourly", "bike_busy", "elecdemand", "co2", "jfk_temperature", "sunspots"]
OTHER_TABLES = ["banknote", "microchip", "occupancy", "phoneme", "pima", "seattle_rain", "wells"]
CLASSIC_START = np.array([-10.0, 0, 10, 2, 2, 2, 2, 2, 3])


def table(name):
    frame = pd.read_csv(next(SHARED.glob(f"*/{name}.csv")))
    return frame.iloc[:, :-1], frame["target"]


def is_classification(name):
    return (SHARED / "classification" / f"{name}.csv").exists()


def heights():
    """Sixteen ages and heights."""
    rng = np.random.RandomState(1)
    ages = 5 + 25 * rng.rand(16)
    return ages[:, None], 170 - 108 * np.exp(-0.2 * ages) + 4 * rng.randn(16)


def wavy_scores(theta, X):
    x, y = X.T
    polynomial = theta[0] + theta[1] * x**2 + theta[2] * x + theta[3] * y**2 + theta[4] * y
    return polynomial + theta[5] * np.sin(theta[6] * x) + theta[7] * np.cos(theta[8] * x)


def planted(seed, n_rows=2000):
    """Return X, labels and the nine true parameters of a wavy boundary."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1.5, 1.5, (n_rows, 2))
    theta = rng.uniform(-1.5, 1.5, 9)
    theta[[5, 7]] = rng.uniform(1, 2.5, 2) * rng.choice([-1, 1], 2)
    theta[[6, 8]] = rng.uniform(3, 40, 2)
    return X, (rng.random(n_rows) < expit(wavy_scores(theta, X))).astype(int), theta


def correlated(n_rows, n_columns, seed=0):
    """Return columns whose neighbours correlate at 0.7, and a linear signal of variance 4."""
    rng = np.random.default_rng(seed)
    X = np.ascontiguousarray(lfilter([0.714], [1, -0.7], rng.normal(size=(n_rows, n_columns))))
    signal = X @ rng.normal(size=n_columns)
    return X, 2 * signal / signal.std()


def regression(n_rows=200, n_columns=4, seed=0):
    X, signal = correlated(n_rows, n_columns, seed)
    return X, 3 + signal + np.random.default_rng(seed + 1).normal(size=n_rows)


def classification(n_rows=300, n_columns=4, seed=0, n_classes=2):
    X, signal = correlated(n_rows, n_columns, seed)
    rng = np.random.default_rng(seed + 1)
    if n_classes == 2:
        return X, (rng.random(n_rows) < expit(signal + 0.3)).astype(int)
    scores = X @ rng.normal(size=(n_columns, n_classes)) * 1.5 / np.sqrt(n_columns)
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def noise(memory, n_rows, seed):
    """Return AR(1) noise: white for a memory of 0, and a random walk for 1."""
    return lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=n_rows))


def whole_numbers():
    """Return columns of whole numbers, so that offsets and other types change no value."""
    X, y, _ = planted(3, 400)
    return np.rint(X * 60), y
