"""Fits in threads, at exit and across a fork."""

import os
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd._data.threads import spread
from tests import data

MODELS = (
    GDLinearRegressor(),
    GDNonlinearLogisticClassifier(),
    GDNonlinearLogisticClassifier("linear"),
)
PREAMBLE = """
import atexit, os, signal, threading, time, warnings, numpy as np, skgd
from threadpoolctl import threadpool_info
X = np.random.default_rng(0).normal(size=(100_000, 20))
def fit(feature_map=None):
    print(skgd.GDLinearRegressor(feature_map).fit(X, X[:, 0]).coef_[0].round(6), flush=True)
"""


def output_of(program):
    command = [sys.executable, "-c", PREAMBLE + textwrap.dedent(program)]
    two = os.environ | {"OMP_NUM_THREADS": "2"}
    run = subprocess.run(command, capture_output=True, text=True, env=two, timeout=100)
    assert run.stderr == ""
    return run.stdout.split()


def fit_together(X, y):
    with ThreadPoolExecutor(6) as pool:
        return list(pool.map(lambda model: clone(model).fit(X, y).coef_, MODELS * 2))


def test_threads_change_nothing_and_leave_nothing_changed():
    X, y = data.classification(60_000, 20)
    with threadpool_limits(1):
        alone = [clone(model).fit(X, y).coef_ for model in MODELS]
    before = threadpool_info()
    for found, expected in zip(fit_together(X, y), alone * 2, strict=True):
        assert_array_equal(found, expected)
    assert threadpool_info() == before
    with threadpool_limits(3), np.errstate(all="raise"):
        before = threadpool_info(), np.geterr()
        for model, expected in zip(MODELS, alone, strict=True):
            assert_array_equal(clone(model).fit(X, y).coef_, expected)
        # This thread now controls the limit, so the others must work with three BLAS threads.
        for found, expected in zip(fit_together(X, y), alone * 2, strict=True):
            assert_allclose(found, expected, atol=1e-6)
        assert (threadpool_info(), np.geterr()) == before


def test_a_fit_after_the_main_thread_and_at_exit():
    program = """
        fit()
        atexit.register(fit)
        threading.Thread(target=lambda: (threading.main_thread().join(), fit())).start()
    """
    assert output_of(program) == ["1.0"] * 3


def test_a_fit_where_no_thread_can_start():
    program = """
        def refuse(thread):
            raise RuntimeError("can't start new thread")
        threading.Thread.start = refuse
        fit()
    """
    assert output_of(program) == ["1.0"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_fork_during_another_threads_fit():
    program = """
        warnings.simplefilter("ignore", DeprecationWarning)
        before, done = threadpool_info(), threading.Event()
        def busy():
            while not done.is_set():
                skgd.GDLinearRegressor(np.tanh).fit(X, X[:, 0])
        threading.Thread(target=busy).start()
        for _ in range(6):
            time.sleep(0.013)
            if (child := os.fork()) == 0:
                signal.alarm(20)
                fit(np.positive)
                os._exit(threadpool_info() != before)
            print(os.waitpid(child, 0)[1], flush=True)
        done.set()
    """
    assert output_of(program) == ["1.0", "0"] * 6


def test_importing_allocates_little():
    program = (
        "import tracemalloc, narwhals.stable.v2, sklearn.linear_model, sklearn.callback;"
        "tracemalloc.start(); import skgd; print(tracemalloc.get_traced_memory()[1])"
    )
    assert int(subprocess.check_output([sys.executable, "-c", program])) < 10e6


@pytest.mark.parametrize("failing", [0, 1, 5])
def test_no_thread_works_on_after_an_error(failing):
    running = []

    def work(item):
        running.append(item)
        time.sleep(0.01)
        running.remove(item)
        if item == failing:
            raise KeyError(item)

    with threadpool_limits(3), pytest.raises(KeyError):
        spread(work, range(9), 3)
    assert running == []


def test_threads_may_spread_work_again():
    with threadpool_limits(3):
        sums = spread(lambda n: sum(spread(abs, range(n), 3)), range(2, 9), 3)
    assert sums == [n * (n - 1) // 2 for n in range(2, 9)]
