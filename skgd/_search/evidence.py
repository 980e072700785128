"""Choose among groups of terms by their evidence: the log of the Bayes factor for adding each.

For a group with gradient g, curvature S beside the terms that are in, and prior variance v, that is
``(gᵀ(S + I/v)⁻¹g − log det(I + v·S)) / 2``, at the best v.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from skgd._data import Block, dense, dot, gram
from skgd._model import Design
from skgd._objective import Jacobian, core_parts
from skgd._search.additive import AdditiveModel
from skgd._search.strengths import CAP, CAP_OF_LOG_ODDS
from skgd._types import Array
from skgd.features.basis import Basis
from skgd.features.sums import Sum
from skgd.losses import Loss

# The prior variances that are tried, as shares of the greatest.
VARIANCES = np.geomspace(1e-8, 1, 25)


def variance_grid(model: AdditiveModel) -> Array:
    """Return prior variances over the dispersion, per unit of the rows' weight."""
    objective, dispersion = model.posterior.objective, model.posterior.dispersion
    spread = CAP * objective.null.unit if objective.loss.dispersion is None else CAP_OF_LOG_ODDS
    return VARIANCES * np.max(spread**2 / dispersion)


def log_bayes_factor(
    squares: Array, curvatures: Array, variances: Array, freedom: float = 1.0
) -> Array:
    """Return it per variance, on a new first axis, and per term, for terms that are orthogonal."""
    v = variances.reshape(-1, *[1] * squares.ndim)
    return freedom * (squares * v / (1 + v * curvatures) - np.log1p(v * curvatures)) / 2


def choose(
    model: AdditiveModel, candidates: Sequence[Basis], needed: Callable[[int], float], most: int
) -> dict[Basis, float]:
    """Take candidates greedily while one has the evidence that is ``needed(number taken)``.

    Return each with the strength to start from.
    """
    objective, layout = model.posterior.objective, Sum(tuple(candidates)).layout
    matrices, gradients, excess = _quadratic_model(model, Sum(tuple(candidates)))
    variances, freedom = variance_grid(model), 1 - objective.loss.coupled / len(matrices)
    spans = {part: terms for part, terms, _ in layout}
    chosen: dict[Basis, float] = {}

    def evidence(part: Basis) -> tuple[float, float]:
        own = spans[part]
        curvatures, axes = np.linalg.eigh(matrices[:, own, own])
        squares = (gradients[:, None, own] @ axes)[:, 0] ** 2
        # Where a group's own rows are noisier than the rest, that noise is what counts.
        squares /= max(excess[0, own].sum() / excess[1, own].sum(), 1)
        factors = log_bayes_factor(squares, curvatures.clip(0), variances, freedom).sum(axis=(1, 2))
        return factors.max(), variances[factors.argmax()]

    # Evidence mostly falls as others join, so only the best is judged again (lazy greedy).
    waiting = {part: (*evidence(part), 0) for part in candidates}
    while waiting and len(chosen) < most:
        top = max(found[0] for found in waiting.values())
        part = next(p for p, found in waiting.items() if found[0] >= top - 1e-7 * abs(top))
        best, variance, judged_at = waiting[part]
        if not best > needed(len(chosen)):
            break
        if judged_at < len(chosen):
            waiting[part] = (*evidence(part), len(chosen))
            continue
        chosen[part], own = 1 / (objective.count * variance), spans[part]
        del waiting[part]
        shares = np.linalg.solve(
            matrices[:, own, own] + np.eye(part.n_terms) / variance, matrices[:, own]
        )
        gradients -= (gradients[:, None, own] @ shares)[:, 0]
        matrices -= matrices[:, :, own] @ shares
    return chosen


def wald_evidence(model: AdditiveModel, terms: Array) -> float:
    """Return half the χ² statistic of some of the model's weights."""
    posterior = model.posterior
    if not np.isin(terms, posterior.curvature.core).all():
        return np.inf
    coef = model.draft.weights[:, terms]
    solved = np.linalg.solve(_covariances(model, terms), coef[..., None])[..., 0]
    return float(
        ((coef * solved).sum(axis=1) / posterior.dispersion).sum() * posterior.objective.count / 2
    )


def evidence_of(model: AdditiveModel, part: Basis) -> float:
    """Return that of a part that is in: its posterior density at 0 over its prior's (Savage-Dickey)."""
    terms, objective = model.start_of(part) + np.arange(part.n_terms), model.posterior.objective
    terms = terms[~objective.frozen[terms]]
    if np.isinf(wald := wald_evidence(model, terms)):
        return wald
    root = np.sqrt(objective.net.ridge[terms])
    return wald + np.linalg.slogdet(_covariances(model, terms) * root * root[:, None])[1].sum() / 2


def _covariances(model: AdditiveModel, terms: Array) -> Array:
    curvature = model.posterior.curvature
    own = curvature.core.searchsorted(terms)
    blocks = curvature.inverses[:, own][:, :, own]
    return blocks + np.eye(len(own)) * (blocks.diagonal(axis1=1, axis2=2) == 0)[:, None]


def _quadratic_model(model: AdditiveModel, candidates: Sum) -> tuple[Array, Array, Array]:
    """Return per output the candidates' curvature and gradient, once the model's terms have adapted."""
    posterior, objective = model.posterior, model.posterior.objective
    design, curvature = objective.design, posterior.curvature
    sums = partial(
        _sums, design, objective.loss, posterior.point.theta, core_parts(design), candidates
    )
    own, cross, totals, gradients, excess = objective.rows.sum(
        sums, objective.width + 2 * candidates.n_terms
    )
    cross -= curvature.means[:, curvature.core, None] * totals[:, None]
    own -= cross.mT @ (curvature.inverses @ cross) / objective.weight
    if objective.options.fit_intercept:
        mass = objective.weight * posterior.data.centred[curvature.intercepts]
        own -= totals[:, :, None] * (totals / mass[:, None])[:, None]
    per_row, dispersion = objective.count / objective.weight, posterior.dispersion
    excess = np.array(
        [(excess[0] / dispersion[:, None]).sum(axis=0), excess[1].sum(axis=0) + 1e-300]
    )
    return own * per_row, gradients * per_row / np.sqrt(dispersion[:, None]), excess


def _sums(
    design: Design, loss: Loss, theta: Array, parts: list[int], candidates: Sum, block: Block
) -> tuple[Array, ...]:
    jacobian = Jacobian(design, loss, theta, block)
    terms = np.hstack([dense(part.expand(block.X, part.params).terms) for part in candidates.parts])
    h, gradients = jacobian.own_curvature(), jacobian.gradients()
    own, cross = [], []
    for row in h[: 1 if loss.quadratic else None]:
        weighted = terms * np.sqrt(row)[:, None]
        own.append(gram(weighted))
        weighted *= np.sqrt(row)[:, None]
        products = [dot(weighted.T, jacobian.terms.parts[j]).T for j in parts]
        cross.append(np.vstack([np.empty((0, terms.shape[1])), *products]))
    copies = len(h) // len(own)
    excess = np.array([gradients**2 / jacobian.w, h]) @ np.square(terms)
    return np.array(own * copies), np.array(cross * copies), h @ terms, gradients @ terms, excess
