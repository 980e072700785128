"""Score tests: how much would candidate terms lower the loss, beside the terms that are in?"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import gammainccinv

from skgd._data.matrices import dense, gram, stack
from skgd._data.rows import Block
from skgd._losses import Loss
from skgd._objective.design import Design
from skgd._objective.jacobian import Jacobian
from skgd._search.model import Model
from skgd._types import Array
from skgd.features import FeatureMap

# With more terms than this, candidates are tested beside the intercept alone.
MAX_TERMS = 1000
# Terms that are in get this share of their curvature again, in case they are collinear.
DAMPING = 1e-11
# One round takes no group that gains less than this share of its best: the fit of the best is
# still rough, and what that leaves could pass for a weak signal.
DYNAMIC_RANGE = 0.03
# A classifier keeps any term that moves its scores by more than this.
FIRM = 1.0


def threshold(chance: Array | float, freedom: float) -> Array:
    """Return half the χ² value that noise exceeds with the given chance."""
    return gammainccinv(freedom / 2, np.minimum(chance, 0.5))


class Trial:
    """The quadratic model of each output's loss, in the model's terms and the candidates'.

    Candidates come in groups of `size` terms. Each pays a ridge of `stiffness` times its own
    curvature, so one that the model's terms can nearly imitate gains little.
    """

    def __init__(
        self, model: Model, candidates: FeatureMap | None, size: int = 1, stiffness: float = 0.0
    ) -> None:
        objective = model.objective
        design = objective.design
        self.weights, self.size, self.coupled = model.weights, size, objective.loss.coupled
        #: The log loss is far from quadratic over such weights, and understates what they do.
        self.firm = np.append(0, objective.scales) * np.abs(model.weights).max(axis=0) > FIRM
        self.firm &= objective.loss.classifies
        self.least_dispersion = model.least_dispersion
        model.known["trial"] = self
        self.alone = design.shape[1] > MAX_TERMS
        sums = partial(_sums, design, objective.loss, model.point.theta, candidates, self.alone)
        extra = candidates._width(objective.rows.sparse) if candidates else 0
        self.matrix, self.gradient, squares = objective.rows.sum(sums, objective.width + extra)
        self.mass = self.matrix[:, 0, 0].copy()
        self.n_in = self.matrix.shape[1] - (candidates.n_terms_ if candidates else 0)
        self.n_weights = 1 if self.alone else design.shape[1]
        self.freedom = model.freedom

        # The gradient's variance per unit of curvature, if the rows are independent.
        self.dispersion = np.full(len(self.mass), objective.weight / objective.count)
        if not objective.loss.classifies:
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
        self.matrix[:, index, index] = 1 + np.where(index < self.n_in, DAMPING, stiffness + DAMPING)
        self.gradient *= self.scale

    @classmethod
    def of(cls, model: Model) -> Trial:
        """Return a trial of the model's own terms; any earlier one holds them too."""
        return model.known.get("trial") or cls(model, None)

    def choose(
        self,
        dispersion: Array,
        needed: Callable[[int], Array],
        most: int,
        rivals: Array | None = None,
    ) -> list[int]:
        """Take groups greedily while one has more evidence than ``needed(number taken)``.

        `dispersion` has a row per output and a column per group. `rivals` marks the pairs of
        groups that cannot both be taken.
        """
        n, size = self.n_in, self.size
        cross = self.matrix[:, :n, n:]
        absorbed = np.linalg.solve(self.matrix[:, :n, :n], cross)
        matrix = self.matrix[:, n:, n:] - cross.mT @ absorbed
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
            floor = max(floor, DYNAMIC_RANGE * evidence[best])
            open_[best] = False
            if rivals is not None:
                open_ &= ~rivals[best]
            matrix, gradient = _eliminate(matrix, gradient, groups[best])
        return chosen

    def weights_with(self, chosen: list[int]) -> tuple[Array, Array]:
        """Return the model's weights and the chosen groups' coefficients after a Newton step."""
        new = self.n_in + (self.size * np.array(chosen)[:, None] + np.arange(self.size)).ravel()
        used = np.append(np.arange(self.n_weights), new)
        matrix = self.matrix[:, used][:, :, used]
        move = -np.linalg.solve(matrix, self.gradient[:, used, None])[..., 0] * self.scale[:, used]
        if self.coupled:
            move = (move - move.mean(axis=0)) * self.freedom / len(move)
        weights = self.weights.copy()
        weights[:, : self.n_weights] += move[:, : self.n_weights]
        return weights, move[:, self.n_weights :]

    def prune(self, groups: Array, dispersion: Array, needed: Array) -> Array:
        """Drop `groups` of the model's weights, the weakest first, until all have the evidence
        that is `needed`. Return each group's evidence, which is zero if it was dropped."""
        kept, remaining = np.ones(len(groups), dtype=bool), np.zeros(len(groups))
        if self.alone:
            return remaining + np.inf
        needed = np.where(self.firm[groups].any(axis=1), 1e-300, needed)
        n, scale = self.n_in, self.scale[:, : self.n_in]
        covariance = np.linalg.inv(self.matrix[:, :n, :n])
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
            covariance, weights = _eliminate(covariance, weights, groups[alive[weakest]])
        return remaining

    def _evidence(self, matrix: Array, vector: Array, groups: Array, dispersion: Array) -> Array:
        """Return half of each group's χ² statistic."""
        blocks = matrix[:, groups[:, :, None], groups[:, None, :]]
        blocks += 1e-14 * np.eye(groups.shape[1])
        own = vector[:, groups]
        gains = np.maximum((own * np.linalg.solve(blocks, own)).sum(axis=(2, 3)), 0)
        return np.nan_to_num(gains / dispersion).mean(axis=0) * self.freedom / 2


def _eliminate(matrix: Array, vector: Array, group: Array) -> tuple[Array, Array]:
    """Return the Schur complement of one group."""
    rows = matrix[:, group]
    shares = np.linalg.solve(rows[:, :, group] + 1e-14 * np.eye(len(group)), rows).mT
    return matrix - shares @ rows, vector - shares @ vector[:, group]


def _sums(
    design: Design, loss: Loss, theta: Array, extra: FeatureMap | None, alone: bool, block: Block
) -> tuple[Array, Array, Array]:
    jacobian = Jacobian(design, loss, theta, block)
    residuals = jacobian.residuals()
    columns = [dense(extra._expand(block.X, extra.params_).terms)] if extra else []
    matrices, gradients = [], []
    for output, factor in enumerate(np.sqrt(jacobian.own_curvature())):
        if alone:
            rows = stack([np.ones((len(factor), 1)), *columns], factor)
        else:
            rows = jacobian.rows(output, factor, *columns)
        matrices.append(gram(rows))
        gradients.append((residuals[output] / factor) @ rows)
    return np.array(matrices), np.array(gradients), (residuals**2 / jacobian.w).sum(axis=1)
