"""Choose the squares and products of a `Quadratic` with ``select=True``."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from skgd._data import Block, dense
from skgd._model import Design
from skgd._objective import Jacobian
from skgd._search.draft import Draft
from skgd._search.score_test import ScoreTest, threshold
from skgd._types import Array, Matrix
from skgd.features.basis import Basis, Expansion
from skgd.features.polynomial import QuadraticBasis
from skgd.losses import Loss

# The share of chosen terms that may be noise.
FALSE_SHARE = 0.2
MAX_PAIRS = 200
# Pairs are drawn from this many columns, those with the strongest linear terms, and this many
# pairs get the exact test in one round.
MAX_COLUMNS, MAX_CANDIDATES = 200, 60


@dataclass(frozen=True, eq=False)
class _Products(Basis):
    """The pairs of a quadratic basis without its linear terms."""

    whole: QuadraticBasis

    @property
    def n_terms(self) -> int:
        return self.whole.pairs.shape[1]

    def expand(self, X: Matrix, params: Array) -> Expansion:
        return Expansion(self.whole.products(self.whole.linear.expand(X, params).terms))


def grow_products(draft: Draft, position: int) -> Draft:
    part = draft.part(position)
    room = MAX_PAIRS - part.pairs.shape[1]
    pairs = _candidates(draft, position, part)
    if room == 0 or pairs.size == 0 or draft.exact:
        return draft
    test = ScoreTest(draft, _Products(part.with_pairs(pairs)), stiffness=1e-6)
    n_in, n_all = part.pairs.shape[1], _n_possible(part)

    def needed(taken: int) -> Array:  # Benjamini and Hochberg's levels
        return threshold(FALSE_SHARE * (n_in + taken + 1) / n_all, test.freedom)

    chosen = test.choose(test.dispersion[:, None], needed, room)
    if not chosen:
        return draft
    grown = part.with_pairs(np.hstack([part.pairs, pairs[:, chosen]]))
    return draft.extended(position, grown, test.weights_with(chosen))


def prune_products(draft: Draft, position: int) -> Draft:
    part = draft.part(position)
    n_pairs, n_linear, span = part.pairs.shape[1], len(part.linear.columns), draft.span(position)
    if n_pairs == 0:
        return draft
    test = ScoreTest(draft, None)
    level = min(2 * FALSE_SHARE * n_pairs / _n_possible(part), FALSE_SHARE)
    needed = threshold(level, test.freedom)
    dispersion = np.maximum(test.dispersion, draft.least_dispersion)
    evidence, weights = test.prune(
        span[n_linear:, None], np.tile(dispersion[:, None], n_pairs), needed
    )
    if (kept := evidence > 0).all():
        return draft
    sources = np.append(span[:n_linear], span[n_linear:][kept])
    return draft.changed(position, part.with_pairs(part.pairs[:, kept]), sources, weights)


def _n_possible(part: QuadraticBasis) -> int:
    n = min(len(part.linear.columns), MAX_COLUMNS)
    return n * (n + 1) // 2 if part.interactions else n


def _candidates(draft: Draft, position: int, part: QuadraticBasis) -> Array:
    """Return the pairs that are worth an exact test."""
    strength = np.abs(draft.weights[:, draft.span(position)[: len(part.linear.columns)]]).sum(
        axis=0
    )
    assert part.bounds is not None
    low, high = part.bounds
    varying = np.flatnonzero(high > low)
    used = np.sort(varying[np.argsort(-(strength * part.deviation)[varying])[:MAX_COLUMNS]])
    open_ = np.tri(len(used), dtype=bool).T if part.interactions else np.eye(len(used), dtype=bool)
    present = part.pairs[:, np.isin(part.pairs, used).all(axis=0)]
    open_[tuple(np.searchsorted(used, present))] = False
    # The square of a column with two values says nothing new.
    widest = (high - part.centre) * (part.centre - low)
    two_valued = np.flatnonzero(part.deviation[used] ** 2 > (1 - 1e-9) * widest[used])
    open_[two_valued, two_valued] = False
    pairs = np.array(np.nonzero(open_))
    if pairs.shape[1] > MAX_CANDIDATES:
        objective = draft.objective
        sums = partial(_screen, objective.design, objective.loss, draft.point.theta, part, used)
        slopes, curvatures = objective.rows.sum(sums, objective.width + 3 * len(used))
        promise = np.nan_to_num(slopes / np.sqrt(curvatures)) ** 2
        pairs = pairs[:, np.argsort(-promise.sum(axis=0)[open_], kind="stable")[:MAX_CANDIDATES]]
    return used[pairs]


def _screen(
    design: Design, loss: Loss, theta: Array, part: QuadraticBasis, used: Array, block: Block
) -> tuple[Array, Array]:
    """Return the slope and curvature of the loss along every product, each taken alone."""
    jacobian = Jacobian(design, loss, theta, block)
    columns = (dense(block.X[:, part.linear.columns[used]]) - part.centre[used]) / part.deviation[
        used
    ]
    squares = columns**2
    return (
        np.array([(columns.T * row) @ columns for row in jacobian.gradients()]),
        np.array([(squares.T * row) @ squares for row in jacobian.own_curvature()]),
    )
