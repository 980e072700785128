"""Choose among groups of terms by their evidence: the log of the Bayes factor for adding each.

For a group with gradient g, curvature S beside the terms that are in, and prior variance v, that is
``(gᵀ(S + I/v)⁻¹g − log det(I + v·S)) / 2``, at the best v.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from skgd._data import (
    cross_products,
    dense,
    formed,
    gram,
    row_slices,
    slice_rows,
    spread,
    stack,
    total,
)
from skgd._search.additive import AdditiveModel
from skgd._search.groups import greatest_variance
from skgd._types import Array
from skgd.features.basis import Basis
from skgd.features.sums import Sum

# The prior variances that are tried, as shares of the greatest.
VARIANCES = np.geomspace(1e-8, 1, 25)
# The rows whose candidate terms are held at once, and the most terms that are tested together.
SLICE_ROWS, MAX_TERMS = 2500, 700


def variance_grid(model: AdditiveModel) -> Array:
    """Return prior variances over the dispersion, per unit of the rows' weight."""
    return VARIANCES * greatest_variance(model.posterior.objective, model.posterior.dispersion)


def log_bayes_factor(
    squares: Array, curvatures: Array, variances: Array, freedom: float = 1.0
) -> Array:
    """Return it per variance, on a new first axis, and per term, for terms that are orthogonal."""
    v = variances.reshape(-1, *[1] * squares.ndim)
    return freedom * (squares * v / (1 + v * curvatures) - np.log1p(v * curvatures)) / 2


def choose(
    model: AdditiveModel, candidates: Sequence[Basis], needed: Callable[[int], float], room: float
) -> dict[Basis, float]:
    """Take candidates greedily while one has the evidence that is ``needed(number taken)``.

    The last fills the `room` for terms. Return each with the strength to start from.
    """
    sizes = np.cumsum([part.n_terms for part in candidates])
    candidates = candidates[: 1 + int(sizes.searchsorted(MAX_TERMS))]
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
    while waiting and sum(part.n_terms for part in chosen) < room:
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
    return _log_densities(model, terms)[0]


def excess_noise(model: AdditiveModel, terms: Array) -> Array:
    """Return each weight's variance by its own rows' residuals, over that by the common noise.

    This is the sandwich estimate, with residuals as if each row were left out (HC3). A robust
    loss needs none, as its gradients are bounded.
    """
    posterior, count = model.posterior, model.posterior.objective.count
    curvature, gradients, curvatures = posterior.curvature, model.gradients, model.curvatures
    if model.task.loss.needs_scale or not np.isin(terms, curvature.core).all():
        return np.ones(len(terms))
    weights = np.ones(model.rows.n_rows) if model.rows.w is None else model.rows.w
    copies, own = weights * (count / weights.sum()), curvature.core.searchsorted(terms)
    sums = np.zeros((2, len(terms)))
    for rows in row_slices(model.rows.n_rows, SLICE_ROWS):
        core = stack(model.core_terms(rows)) * model.core_scales
        for k, root in enumerate(curvature.roots):
            g, h = gradients[k, rows], curvatures[k, rows]
            whitened = curvature.whitened(k, core)
            leverage = np.einsum("ij,ij->i", whitened, whitened) * h / copies[rows] / count
            noise = (g / np.maximum(1 - leverage, 0.05)) ** 2 / copies[rows]
            influence = (whitened @ root[:, own]) ** 2
            sums += (
                np.array([noise / posterior.dispersion[k] ** 2, h / posterior.dispersion[k]])
                @ influence
            )
    return np.fmax(sums[0] / sums[1], 1)


def evidence_of(model: AdditiveModel, part: Basis) -> float:
    """Return that of a part that is in, from its densities at 0: the Savage-Dickey ratio."""
    terms, objective = model.start_of(part) + np.arange(part.n_terms), model.posterior.objective
    terms = terms[~objective.frozen[terms]]
    wald, log_deviations = _log_densities(model, terms)
    return (
        wald
        + log_deviations
        + len(model.draft.weights) * np.log(objective.net.ridge[terms]).sum() / 2
    )


def _log_densities(model: AdditiveModel, terms: Array) -> tuple[float, float]:
    """Return the two parts of minus the log density at 0: half of χ², and the log of the volume."""
    posterior, curvature = model.posterior, model.posterior.curvature
    if not np.isin(terms, curvature.core).all():
        return np.inf, 0.0
    wald = volume = 0.0
    for root, coef, dispersion in zip(
        curvature.roots, model.draft.weights, posterior.dispersion, strict=True
    ):
        covariance = gram(root[:, curvature.core.searchsorted(terms)])
        factor = np.linalg.cholesky(covariance + np.diag(covariance.diagonal() == 0))
        whitened = solve_triangular(factor, coef[terms], lower=True, check_finite=False)
        wald += whitened @ whitened / dispersion * posterior.objective.count / 2
        volume += np.log(factor.diagonal()).sum()
    return wald, volume


def _quadratic_model(model: AdditiveModel, candidates: Sum) -> tuple[Array, Array, Array]:
    """Return per output the candidates' curvature and gradient, beside the model's terms.

    Also return per term the sums of squared gradients and of curvature, which tell its noise.
    """
    posterior, objective = model.posterior, model.posterior.objective
    curvature, dispersion = posterior.curvature, posterior.dispersion
    gradients, curvatures, count = model.gradients, model.curvatures, objective.count
    weights = 1 if model.rows.w is None else model.rows.w
    # In these units the products fit in a float32, which is twice as fast and enough for a test.
    typical = curvatures.mean(axis=1, keepdims=True)
    gradients = gradients / np.sqrt(dispersion[:, None] * typical)
    noise = gradients**2 / weights * (objective.weight / count)
    per_row = np.array([gradients, curvatures / typical, noise], np.float32)
    tested = partial(_sums, model, candidates, per_row)
    own, cross, sums, squares = total(spread(tested, row_slices(model.rows.n_rows, SLICE_ROWS), 2))
    unit, scales = typical[:, :, None], model.core_scales
    whitened = np.float32(curvature.roots * scales * np.sqrt(unit / count)) @ cross
    own -= whitened.mT @ whitened
    if objective.options.fit_intercept:
        own -= sums[1][:, :, None] * sums[1][:, None] / model.rows.n_rows
    excess = np.array([squares[2].sum(axis=0), squares[1].sum(axis=0) + 1e-30], dtype=np.float64)
    # What is left of the model's own gradient is no evidence for terms that resemble its terms.
    left = curvature.scatter(posterior.point.gradient, -curvature.means)
    pulls = (
        curvature.roots @ left[curvature.places, None] * np.sqrt(count / dispersion)[:, None, None]
    )
    gradient = (sums[0] - (pulls.mT @ whitened)[:, 0]) * np.sqrt(typical)
    if objective.options.fit_intercept:
        gradient -= sums[1] * gradients.mean(axis=1, keepdims=True) * np.sqrt(typical)
    return own * unit, gradient, excess


def _sums(model: AdditiveModel, candidates: Sum, per_row: Array, rows: slice) -> tuple[Array, ...]:
    X, per_row = slice_rows(model.rows.X, rows), per_row[:, :, rows]
    terms = np.empty((X.shape[0], candidates.n_terms), np.float32)
    for part, span, _ in candidates.layout:
        terms[:, span] = dense(formed(part.expand(X, part.params).terms, np.float32))
    posterior, core = model.posterior, model.core_terms(rows)
    distinct = 1 if posterior.objective.loss.quadratic else per_row.shape[1]
    means = posterior.curvature.means[:, posterior.curvature.core] / model.core_scales
    sums, own, cross = per_row @ terms, [], []
    for factor in np.sqrt(per_row[1, :distinct])[:, :, None]:
        weighted = terms * factor
        own.append(weighted.T @ weighted)
        weighted *= factor
        cross.append(np.vstack([weighted[:0], *(cross_products(part, weighted) for part in core)]))
    own, cross = (list(matrices) * (len(means) // distinct) for matrices in (own, cross))
    centred = np.array(cross) - means[:, :, None].astype(np.float32) * sums[1][:, None]
    return np.array(own), centred, sums, per_row @ np.square(terms, out=terms)
