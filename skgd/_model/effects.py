"""What some of a model's terms add to a score, and how sure that is."""

import numpy as np

from skgd._data import dense, dot, formed, square_sums
from skgd._model.model import Model
from skgd._types import Array, Matrix


def effect(model: Model, X: Matrix, n_shown: int, terms: Array, output: int) -> tuple[Array, Array]:
    """Return the effect of the marked `terms` on each row, and its standard error on the first few.

    It is measured from its mean over the rows after those. Errors are 0 if the model knows none.
    """
    design, covariance = model.design, model.covariance
    weights, params = design.split(model.theta)
    places = output * design.shape[1] + np.arange(design.shape[1])
    moves = np.where(np.append(False, terms), weights[output], 0)[None]
    rest = np.zeros(design.shape[1])
    for positions, spanning, *_ in covariance.blocks if covariance else ():
        if (here := np.isin(positions, places[1:][terms])).any():
            own = np.zeros((len(spanning), design.shape[1]))
            own[:, positions[here] - places[0]] = spanning[:, here]
            if model.loss.coupled and len(positions) >= design.n_weights:  # scores add up to zero
                means = spanning[:, : design.n_weights].reshape(-1, *design.shape).mean(axis=1)
                own[:, 1:] -= means[:, 1:] * terms
            moves = np.vstack([moves, own])
    if covariance:
        rest[1:] = covariance.rest[places[1:]] * terms
    values, moved, variances = (
        np.zeros(X.shape[0]),
        np.zeros((len(moves) - 1, n_shown)),
        np.zeros(n_shown),
    )
    shares = (np.arange(X.shape[0]) >= n_shown) / (X.shape[0] - n_shown)
    for part, span, learned in design.basis.layout:
        if terms[span].any():
            span, matrix = (
                slice(span.start + 1, span.stop + 1),
                formed(part.expand(X, params[learned]).terms),
            )
            values += dot(moves[:1, span], matrix, transposed=True)[0]
            moved += (
                dot(moves[1:, span], matrix[:n_shown], transposed=True)
                - moves[1:, span] @ dot(shares, matrix)[:, None]
            )
            variances += dense(square_sums(matrix[:n_shown].T, rest[span]))
    variances += (moved**2).sum(axis=0)
    variances *= covariance.dispersion[output] / covariance.count if covariance else 0
    return values - values @ shares, np.nan_to_num(np.sqrt(variances))
