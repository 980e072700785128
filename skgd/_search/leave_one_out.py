"""Correct learned strengths by the approximate leave-one-out loss."""

from functools import partial

import numpy as np

from skgd._data import Block
from skgd._model import Design
from skgd._objective import Jacobian, leverages
from skgd._search.groups import CAP_OF_LOG_ODDS
from skgd._search.strengths import Posterior
from skgd._types import Array
from skgd.losses import Loss
from skgd.solvers.block_diagonal import BlockDiagonal

# The marginal likelihood penalises too much where fewer rows than this, per degree of freedom, are
# near the boundary. There strengths are divided by this factor, up to so many times.
UNDECIDED_PER_DOF, RELAXATION, MOST_RELAXATIONS = 15, 3.0, 3


def relaxed(posterior: Posterior) -> Posterior:
    """Weaken the penalty of nearly separable classes while that lowers the leave-one-out loss.

    There the posterior is skewed, and its mode, which the fit finds, is too cautious.
    """
    objective, data = posterior.objective, posterior.data.blocks
    undecided = 4 * objective.count * data.centred[data.intercepts].mean()
    whole = len(data.core) == objective.design.basis.n_terms and objective.past is None
    sure = undecided < UNDECIDED_PER_DOF * posterior.dof.sum()
    if objective.loss.dispersion is None or not (whole and sure):
        return posterior
    best, weakest = _leave_one_out(posterior), 1 / (objective.count * (2 * CAP_OF_LOG_ODDS) ** 2)
    for _ in range(MOST_RELAXATIONS):
        weaker = {
            name: max(own / RELAXATION, min(own, weakest))
            for name, own in posterior.strengths.items()
        }
        trial = posterior.under(weaker).under(weaker)
        if not (loss := _leave_one_out(trial)) < best:
            break
        posterior, best = trial, loss
    return posterior


def _leave_one_out(posterior: Posterior) -> float:
    objective = posterior.objective
    losses = partial(
        _left_out_loss,
        objective.design,
        objective.loss,
        posterior.point.theta,
        posterior.curvature,
        objective.count,
    )
    return objective.rows.sum(losses, objective.width + 2 * objective.design.shape[1])


def _left_out_loss(
    design: Design, loss: Loss, theta: Array, curvature: BlockDiagonal, count: float, block: Block
) -> float:
    """Without a row, a Newton step moves its score, of variance q, by ``g·q / (1 − h·q)``."""
    jacobian = Jacobian(design, loss, theta, block)
    q = leverages(jacobian.terms, curvature) / count
    g, h = jacobian.gradients() / jacobian.w, jacobian.own_curvature() / jacobian.w
    moves = g * q / np.maximum(1 - h * q, 0.02) * (1 - loss.coupled / len(g))
    return loss.evaluate(block.y, jacobian.scores + moves, block.w)[0]
