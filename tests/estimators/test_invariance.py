"""What must not change a result."""

import pickle
from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

from skgd import GDLinearRegressor, GDNonlinearLogisticClassifier
from skgd._data import blocks
from skgd.features import Cycles, Linear, Quadratic
from tests import data
from tests.outputs import scores

quick = settings(max_examples=25, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 10_000)
models = st.builds(
    lambda kind, feature_map: kind(feature_map),
    st.sampled_from([GDLinearRegressor, GDNonlinearLogisticClassifier]),
    st.sampled_from([None, "linear", "auto", Quadratic(True), Linear() + Cycles(1)]),
)


def check(model, seed, fit_and_score):
    X, y, _ = data.planted(seed, 300)
    assert_allclose(fit_and_score(clone(model), X, y), scores(model.fit(X, y), X), atol=1e-5)


@quick
@given(models, seeds)
def test_row_order(model, seed):
    order = np.random.default_rng(seed).permutation(300)
    check(model, seed, lambda model, X, y: scores(model.fit(X[order], y[order]), X))


@quick
@given(models, seeds, st.lists(st.floats(-12, 12), min_size=2, max_size=2))
def test_units(model, seed, powers):
    units = 10 ** np.array(powers)
    check(model, seed, lambda model, X, y: scores(model.fit(X * units, y), X * units))


@quick
@given(models, seeds)
def test_weights_equal_repeats(model, seed):
    X, y, _ = data.planted(seed, 300)
    w = np.random.default_rng(seed).integers(0, 4, 300)
    repeated = clone(model).fit(X.repeat(w, axis=0), y.repeat(w))
    assert_allclose(scores(model.fit(X, y, w), X[w > 0]), scores(repeated, X[w > 0]), atol=1e-5)


@quick
@given(models, seeds, st.integers(600, 3000))
def test_block_size(model, seed, size):
    def in_small_blocks(model, X, y):
        with mock.patch.object(blocks, "BLOCK_VALUES", size):
            return scores(model.fit(X, y), X)

    check(model, seed, in_small_blocks)


@quick
@given(models, seeds)
def test_pickling(model, seed):
    check(model, seed, lambda model, X, y: scores(pickle.loads(pickle.dumps(model.fit(X, y))), X))
