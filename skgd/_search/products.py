"""Choose the squares and products of a `Quadratic` with ``select=True``."""

from functools import partial

import numpy as np

from skgd._data.blocks import Block
from skgd._data.matrices import dense
from skgd._losses import Loss
from skgd._objective.design import Design
from skgd._objective.jacobian import Jacobian
from skgd._search.model import Model
from skgd._search.trial import Trial, threshold
from skgd._types import Array, Matrix
from skgd.features import Quadratic
from skgd.features.base import Expansion, FeatureMap

# The share of chosen terms that may be noise.
FALSE_SHARE = 0.2
MAX_PAIRS = 200
# Pairs are drawn from this many columns, those with the strongest linear terms, and this many
# pairs get the exact test in one round.
MAX_COLUMNS, MAX_CANDIDATES = 200, 60


class _Products(FeatureMap):
    """The pairs of a `Quadratic` without its linear terms."""

    def __init__(self, whole: Quadratic) -> None:
        self.whole = whole
        self.params_, self.n_terms_ = whole.params_, whole.pairs_.shape[1]

    def _expand(self, X: Matrix, params: Array, rough: bool = False) -> Expansion:
        return Expansion(self.whole._products(self.whole._select(X)))

    def _width(self, sparse: bool, rough: bool = False) -> int:
        return 3 * self.n_terms_


def grow_products(model: Model, position: int) -> Model:
    part = model.feature_map.parts[position]
    assert isinstance(part, Quadratic)
    room = MAX_PAIRS - part.pairs_.shape[1]
    pairs = _candidates(model, position, part)
    if room == 0 or pairs.size == 0 or model.exact:
        return model
    trial = Trial(model, _Products(part._with_pairs(pairs)), stiffness=1e-6)
    n_in, n_all = part.pairs_.shape[1], _n_possible(part)

    def needed(taken: int) -> Array:  # Benjamini and Hochberg's levels
        return threshold(FALSE_SHARE * (n_in + taken + 1) / n_all, trial.freedom)

    chosen = trial.choose(trial.dispersion[:, None], needed, room)
    if not chosen:
        return model
    grown = part._with_pairs(np.hstack([part.pairs_, pairs[:, chosen]]))
    after = model.extended(position, grown, trial.weights_with(chosen))
    sources = np.append(model.span(position), trial.columns_of(chosen))
    trial.pass_on(model, after, model.rearranged(position, sources))
    return after


def prune_products(model: Model, position: int) -> Model:
    part = model.feature_map.parts[position]
    assert isinstance(part, Quadratic)
    n_pairs, n_linear, span = part.pairs_.shape[1], len(part.columns_), model.span(position)
    if n_pairs == 0:
        return model
    trial = Trial.of(model)
    level = min(2 * FALSE_SHARE * n_pairs / _n_possible(part), FALSE_SHARE)
    needed = threshold(level, trial.freedom)
    dispersion = np.maximum(trial.dispersion, model.least_dispersion)
    evidence, weights = trial.prune(
        span[n_linear:, None], np.tile(dispersion[:, None], n_pairs), needed
    )
    if (kept := evidence > 0).all():
        return model
    sources = np.append(span[:n_linear], span[n_linear:][kept])
    after = model.changed(position, part._with_pairs(part.pairs_[:, kept]), sources, weights)
    trial.pass_on(model, after, model.rearranged(position, sources))
    return after


def _n_possible(part: Quadratic) -> int:
    n = min(len(part.columns_), MAX_COLUMNS)
    return n * (n + 1) // 2 if part.interactions else n


def _candidates(model: Model, position: int, part: Quadratic) -> Array:
    """Return the pairs that are worth an exact test."""
    strength = np.abs(model.weights[:, model.span(position)[: len(part.columns_)]]).sum(axis=0)
    varying = np.flatnonzero(part.high_ > part.low_)
    used = np.sort(varying[np.argsort(-(strength * part.deviation_)[varying])[:MAX_COLUMNS]])
    open_ = np.tri(len(used), dtype=bool).T if part.interactions else np.eye(len(used), dtype=bool)
    present = part.pairs_[:, np.isin(part.pairs_, used).all(axis=0)]
    open_[tuple(np.searchsorted(used, present))] = False
    # The square of a column with two values says nothing new.
    widest = (part.high_ - part.centre_) * (part.centre_ - part.low_)
    two_valued = np.flatnonzero(part.deviation_[used] ** 2 > (1 - 1e-9) * widest[used])
    open_[two_valued, two_valued] = False
    pairs = np.array(np.nonzero(open_))
    if pairs.shape[1] > MAX_CANDIDATES:
        objective = model.objective
        sums = partial(_screen, objective.design, objective.loss, model.point.theta, part, used)
        slopes, curvatures = objective.rows.sum(sums, objective.width + 3 * len(used))
        promise = np.nan_to_num(slopes / np.sqrt(curvatures)) ** 2
        pairs = pairs[:, np.argsort(-promise.sum(axis=0)[open_], kind="stable")[:MAX_CANDIDATES]]
    return used[pairs]


def _screen(
    design: Design, loss: Loss, theta: Array, part: Quadratic, used: Array, block: Block
) -> tuple[Array, Array]:
    """Return the slope and curvature of the loss along every product, each taken alone."""
    jacobian = Jacobian(design, loss, theta, block)
    columns = (dense(block.X[:, part.columns_[used]]) - part.centre_[used]) / part.deviation_[used]
    squares = columns**2
    return (
        np.array([(columns.T * row) @ columns for row in jacobian.residuals()]),
        np.array([(squares.T * row) @ squares for row in jacobian.own_curvature()]),
    )
