"""Standard errors of coefficients and of scores, and the intervals that follow from them."""

from __future__ import annotations

import numpy as np
from scipy.special import expit, ndtri, stdtrit

from skgd._data import dense, formed, row_slices, square_sums, stack, total
from skgd._model.covariance import Covariance
from skgd._model.model import Model
from skgd._types import Array, Matrix

# Moves are turned into the user's units in slices of so many values.
SLICE_VALUES = 2**22
# A coefficient is undetermined if a free move changes it by this share of its own unit move.
UNDETERMINED = 1e-6


def standard_errors(model: Model) -> Array:
    """Return those of the user's parameters, and NaN where the data does not determine one."""
    covariance, design = model.required_covariance(), model.design
    variances, loose, reach = covariance.rest.copy(), np.zeros(design.size), np.zeros(design.size)
    for positions, spanning, undetermined, root in covariance.blocks:
        variances += _squares_for_user(model, positions, spanning)
        if len(undetermined):
            loose += _squares_for_user(model, positions, undetermined)
            units = np.diag(1 / (np.linalg.norm(root, axis=0) + 1e-150) * root.any(axis=0))
            reach += _squares_for_user(model, positions, units)
    dispersion = design.fill(
        covariance.dispersion, covariance.dispersion[:, None], covariance.dispersion.mean()
    )
    # Without a penalty, a term's own curvature says little about its error among many others.
    unknown = (
        (variances == 0)
        | (loose > UNDETERMINED**2 * reach)
        | ((covariance.rest > 0) & (covariance.ridge == 0))
    )
    return np.sqrt(
        np.where(unknown | covariance.fixed, np.nan, variances) * dispersion / covariance.count
    )


def _squares_for_user(model: Model, positions: Array, moves: Array) -> Array:
    """Return, per parameter of the user's, the sum of the squares of what the moves do to it."""
    design, theta = model.design, model.theta
    params, squares = design.split(theta)[1], np.zeros(design.size)
    steps = (
        1e-4 * np.minimum(model.basis.limits().reach, 1e-4 * np.abs(params) + 1e-300)
        if len(params)
        else params
    )
    nudges = np.pad(np.diag(steps), [(0, 0), (design.n_weights, 0)])
    by_params = (
        (design.to_user(theta + nudges) - design.to_user(theta - nudges)) / (2 * steps[:, None])
        if len(params)
        else nudges
    )
    for rows in row_slices(len(moves), SLICE_VALUES // design.size + 1):
        whole = np.zeros((rows.stop - rows.start, design.size))
        whole[:, positions] = moves[rows]
        weights, own = design.split(whole)
        if model.loss.coupled and len(positions) >= design.n_weights:  # they add up to zero
            weights -= weights.mean(axis=1, keepdims=True)
        for group in design.basis.groups if model.fit_intercept else ():
            if group.kind == "category":  # the effects add up to zero
                weights[..., 0] += (mean := weights[..., 1 + group.terms].mean(axis=-1))
                weights[..., 1 + group.terms] -= mean[..., None]
        weights[..., 0] += weights[..., 1:] @ design.constants
        weights[..., 1:] = design.basis.convert(weights[..., 1:], params, to_raw=True)
        shifts, own[:] = own @ by_params, 0
        squares += ((whole + shifts) ** 2).sum(axis=0)
    return squares


def score_variances(model: Model, X: Matrix, output: int, contrast: Array | None = None) -> Array:
    """Return the variance of one output's score, or of a `contrast` of all, with a row for each."""
    covariance, design = model.required_covariance(), model.design
    weights, params = design.split(model.theta)
    terms, n_rows = design.expand(X, params), X.shape[0]
    factors = {output: np.ones(n_rows)} if contrast is None else dict(enumerate(contrast))
    slopes = (
        sum(f[:, None] * terms.score_derivatives(weights[k]) for k, f in factors.items())
        if terms.learning
        else None
    )
    variances = np.zeros(n_rows)
    for positions, spanning, *_ in covariance.blocks:
        outputs, own = np.divmod(positions, design.shape[1])
        is_param = positions >= design.n_weights
        # A block has whole parts of the basis, for each of its outputs.
        parts = [
            p for p, s in zip(terms.parts, terms.spans, strict=True) if s.start in own[~is_param]
        ]
        moved = [
            stack(parts or [np.empty((n_rows, 0))], factors[k], ones=True)
            @ spanning[:, (outputs == k) & ~is_param].T
            for k in sorted(set(factors) & set(outputs[~is_param].tolist()))
        ]
        if slopes is not None and is_param.any():
            moved.append(slopes @ spanning[:, is_param].T)
        if moved:
            variances += square_sums(total(moved).T, None)
    rest, priors = (
        design.split(covariance.rest)[0][output],
        design.split(covariance.ridge)[0][output],
    )
    for part, matrix, span in zip(design.basis.parts, terms.parts, terms.spans, strict=True):
        if rest[span].any():
            variances += dense(square_sums(formed(matrix).T, rest[span]))
        variances += part.variance_beyond(X, priors[span])
    return variances * covariance.dispersion[output] / covariance.count


def critical_value(covariance: Covariance, coverage: float) -> float:
    level = (1 + coverage) / 2
    return float(ndtri(level) if covariance.known else stdtrit(covariance.spare, level))


def probability_intervals(model: Model, X: Matrix, coverage: float) -> Array:
    """Return shape (n_rows, n_classes, 2), from intervals of each class's log odds."""
    covariance, scores = model.required_covariance(), model.scores(X)
    sides = critical_value(covariance, coverage) * np.array([-1, 1])
    if len(scores) == 1:
        bounds = scores[0, :, None] + np.sqrt(score_variances(model, X, 0))[:, None] * sides
        return expit(np.stack([-bounds[:, ::-1], bounds], axis=1))
    intervals = []
    for k, own in enumerate(scores):
        others = np.where(np.arange(len(scores))[:, None] == k, -np.inf, scores)
        contrast = -model.loss.inverse_link(others)
        contrast[k] = 1
        # A class's block alone is already the curvature of its odds against all the others.
        errors = np.sqrt(
            score_variances(model, X, k, contrast if len(covariance.blocks) == 1 else None)
        )
        intervals.append(
            expit((own - np.logaddexp.reduce(others))[:, None] + errors[:, None] * sides)
        )
    return np.stack(intervals, axis=1)


def target_intervals(model: Model, X: Matrix, coverage: float) -> Array:
    """Return shape (n_rows, n_targets, 2): the residuals' quantiles, widened by the fit's error."""
    covariance, scores, loss = model.required_covariance(), model.scores(X), model.loss
    assert model.residuals is not None
    if not covariance.spare > 1e-6:
        raise ValueError("The model has as many parameters as rows, so its noise is unknown.")
    # Residuals are smaller than the noise, because the fit has taken up some of it.
    stretch, critical = (
        np.sqrt(covariance.count / covariance.spare),
        critical_value(covariance, coverage),
    )
    low, middle, high = (
        stretch * model.residuals.at(p) for p in ((1 - coverage) / 2, 0.5, (1 + coverage) / 2)
    )
    intervals = np.empty((X.shape[0], len(scores), 2))
    for k, own in enumerate(scores):
        mean, scale = np.asarray(loss.inverse_link(own)), loss.noise_scale(own)
        errors = critical * np.sqrt(score_variances(model, X, k))
        for side, (sign, end) in enumerate([(-1, low[k]), (1, high[k])]):
            doubt = loss.bound(own, sign * errors) - mean
            intervals[:, k, side] = (
                mean + middle[k] * scale + sign * np.hypot((end - middle[k]) * scale, doubt)
            )
    ends = np.sort(loss.inverse_link(np.array([-np.inf, np.inf])))
    return np.fmin(np.fmax(intervals, ends[0]), ends[1])
