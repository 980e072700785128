"""Score tests: how much would candidate terms lower the loss, beside the terms that are in?"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import blas
from scipy.special import gammainccinv

from skgd._caching import cached_property
from skgd._data import Block, dense, dot, weighted_gram
from skgd._model import Design
from skgd._objective import Jacobian
from skgd._search.draft import Draft
from skgd._types import Array
from skgd.features.basis import Basis
from skgd.losses import Loss

# With more terms than this, candidates are tested beside the intercept alone.
MAX_TERMS = 1000
# Terms that are in get this share of their curvature again, in case they are collinear.
DAMPING = 1e-11
# What is left of a term that the others imitate exactly.
LEAST_PIVOT = 1e-14
# One round takes no group that gains less than this share of its best: the fit of the best is
# still rough, and what that leaves could pass for a weak signal.
DYNAMIC_RANGE = 0.03
# Under such a loss, any term is kept that moves the scores by more than this.
FIRM = 1.0


def threshold(chance: Array | float, freedom: float) -> Array:
    """Return half the χ² value that noise exceeds with the given chance."""
    return gammainccinv(freedom / 2, np.minimum(chance, 0.5))


class ScoreTest:
    """The quadratic model of each output's loss, in the model's terms and the candidates'.

    Candidates come in groups of `size` terms. Each pays a ridge of `stiffness` times its own
    curvature, so one that the model's terms can nearly imitate gains little.
    """

    def __init__(
        self, draft: Draft, candidates: Basis | None, size: int = 1, stiffness: float = 0.0
    ) -> None:
        objective = draft.objective
        design = objective.design
        self.weights, self.size, self.coupled = draft.weights, size, objective.loss.coupled
        #: Over such weights the quadratic model of other losses understates what they do.
        self.firm = np.append(0, objective.scales) * np.abs(draft.weights).max(axis=0) > FIRM
        self.firm &= not objective.loss.quadratic
        self.least_dispersion = draft.least_dispersion
        self.alone = design.shape[1] > MAX_TERMS
        rows, n_new = objective.rows, candidates.n_terms if candidates else 0
        n_columns = n_new + (1 if self.alone else design.shape[1] + len(design.basis.params))
        sums = partial(_sums, design, objective.loss, draft.point.theta, candidates, self.alone)
        width = objective.width + n_columns + (candidates.width(rows.sparse) if candidates else 0)
        self.matrix, self.gradient, squares = rows.sum(sums, width)
        self.mass = self.matrix[:, 0, 0].copy()
        self.n_in = n_columns - n_new
        self.n_weights = 1 if self.alone else design.shape[1]
        self.freedom = draft.freedom

        # The gradient's variance per unit of curvature, if the rows are independent.
        self.dispersion = np.full(len(self.mass), objective.weight / objective.count)
        if objective.loss.dispersion is None:
            spare = objective.count - self.n_in
            self.dispersion *= (
                squares / self.mass * objective.count / spare if spare > 2 else np.inf
            )

        index = np.arange(self.matrix.shape[1])
        held = np.flatnonzero(objective.frozen[: self.n_weights])
        self.matrix[:, held], self.matrix[:, :, held], self.gradient[:, held] = 0, 0, 0
        diagonal = self.matrix[:, index, index]
        self.scale = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
        self.matrix *= self.scale[:, :, None] * self.scale[:, None, :]
        self.matrix[:, index, index] = 1 + DAMPING + stiffness * (index >= self.n_in)
        self.gradient *= self.scale

    @cached_property
    def _covariance(self) -> Array:
        return np.linalg.inv(self.matrix[:, : self.n_in, : self.n_in])

    def choose(
        self,
        dispersion: Array,
        needed: Callable[[int], Array],
        most: int,
        rivals: Array | None = None,
        dynamic_range: float = DYNAMIC_RANGE,
    ) -> list[int]:
        """Take groups greedily while one has more evidence than ``needed(number taken)``.

        `dispersion` has a row per output and a column per group. `rivals` marks the pairs of
        groups that cannot both be taken.
        """
        n, size = self.n_in, self.size
        cross = self.matrix[:, :n, n:]
        absorbed = self._covariance @ cross
        matrix = np.ascontiguousarray(self.matrix[:, n:, n:] - cross.mT @ absorbed)
        gradient = self.gradient[:, n:, None] - absorbed.mT @ self.gradient[:, :n, None]
        groups = np.arange(matrix.shape[1]).reshape(-1, size)
        open_ = np.ones(len(groups), dtype=bool)
        chosen: list[int] = []
        floor = 0.0
        while len(chosen) < most and open_.any():
            evidence = self._evidence(matrix, gradient, groups, dispersion)
            margin = np.where(open_ & (evidence >= floor), evidence - needed(len(chosen)), -np.inf)
            best = int(np.argmax(margin >= margin.max() - 1e-9 * abs(margin.max())))
            if not margin[best] > 0:
                break
            chosen.append(best)
            floor = max(floor, dynamic_range * evidence[best])
            open_[best] = False
            if rivals is not None:
                open_ &= ~rivals[best]
            _eliminate(matrix, gradient, groups[best])
        return chosen

    def columns_of(self, chosen: list[int]) -> Array:
        return self.n_in + (self.size * np.array(chosen)[:, None] + np.arange(self.size)).ravel()

    def weights_with(self, chosen: list[int]) -> Array:
        """Return the model's weights, and then the chosen groups', after a Newton step."""
        new = self.columns_of(chosen)
        used = np.append(np.arange(self.n_weights), new)
        matrix = self.matrix[:, used][:, :, used]
        move = -np.linalg.solve(matrix, self.gradient[:, used, None])[..., 0] * self.scale[:, used]
        weights = np.pad(self.weights, [(0, 0), (0, len(new))])
        return self._moved(weights, np.r_[: self.n_weights, -len(new) : 0], move)

    def _moved(self, weights: Array, columns: Any, move: Array) -> Array:
        """Add each output's own `move`. Under softmax they overlap, and must keep a sum of zero."""
        if self.coupled:
            move = (move - move.mean(axis=0)) * self.freedom / len(move)
        weights = weights.copy()
        weights[:, columns] += move
        return weights

    def prune(self, groups: Array, dispersion: Array, needed: Array | float) -> tuple[Array, Array]:
        """Drop `groups` of the model's weights, the weakest first, until all have the evidence
        that is `needed`. Return each group's evidence, which is zero if it was dropped, and the
        weights that make up for those."""
        kept, remaining = np.ones(len(groups), dtype=bool), np.zeros(len(groups))
        if self.alone:
            return remaining + np.inf, self.weights
        needed = np.where(self.firm[groups].any(axis=1), 0, needed) + 1e-300
        n, scale = self.n_in, self.scale[:, : self.n_in]
        covariance = self._covariance.copy()
        weights = np.zeros_like(scale)
        weights[:, : self.n_weights] = self.weights
        weights = np.where(scale > 0, weights / scale, 0)[..., None]
        weights -= covariance @ self.gradient[:, :n, None]
        while kept.any():
            alive = np.flatnonzero(kept)
            evidence = self._evidence(covariance, weights, groups[alive], dispersion[:, alive])
            evidence += 1e-300
            weakest = np.argmin(evidence / needed[alive])
            if evidence[weakest] >= needed[alive[weakest]]:
                remaining[alive] = evidence
                break
            kept[alive[weakest]] = False
            _eliminate(covariance, weights, groups[alive[weakest]])
        move = (weights[..., 0] * scale)[:, : self.n_weights] - self.weights
        return remaining, self._moved(self.weights, slice(None), move)

    def _evidence(self, matrix: Array, vector: Array, groups: Array, dispersion: Array) -> Array:
        """Return half of each group's χ² statistic. A group is one term or two."""
        first, last = groups[:, 0], groups[:, -1]
        diagonal = np.maximum(matrix.diagonal(axis1=1, axis2=2), LEAST_PIVOT)
        lead = vector[:, first, 0] / diagonal[:, first]
        gains = lead * vector[:, first, 0]
        if groups.shape[1] == 2:
            cross = matrix[:, first, last]
            pivot = np.maximum(diagonal[:, last] - cross**2 / diagonal[:, first], LEAST_PIVOT)
            gains += (vector[:, last, 0] - cross * lead) ** 2 / pivot
        return np.add.reduce(np.fmax(gains / dispersion, 0)) * (self.freedom / 2 / len(gains))


def _eliminate(matrix: Array, vector: Array, group: Array) -> None:
    """Turn `matrix` and `vector` into the Schur complement of one group."""
    for own, own_vector in zip(matrix, vector, strict=True):
        for term in group:
            row = own[term].copy()
            share = -1 / max(row[term], LEAST_PIVOT)
            own_vector[:, 0] += share * own_vector[term, 0] * row
            blas.dger(share, row, row, a=own.T, overwrite_a=True)


def _sums(
    design: Design, loss: Loss, theta: Array, extra: Basis | None, alone: bool, block: Block
) -> tuple[Array, Array, Array]:
    jacobian = Jacobian(design, loss, theta, block)
    residuals = jacobian.gradients()
    empty = np.empty((len(block.y), 0))
    candidates = dense(extra.expand(block.X, extra.params).terms) if extra else empty
    matrices, gradients = [], []
    for output, factor in enumerate(np.sqrt(jacobian.own_curvature())):
        parts = [candidates] if alone else [*jacobian.columns(output), candidates]
        matrices.append(weighted_gram(parts, factor, np.float64))
        own = residuals[output]
        gradients.append(np.concatenate([[own.sum()], *(dot(own, part) for part in parts)]))
    return np.array(matrices), np.array(gradients), (residuals**2 / jacobian.w).sum(axis=1)
