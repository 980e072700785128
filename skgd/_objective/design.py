"""The layout of the parameter vector, and the scores that it gives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from skgd._data.matrices import dot, shifted
from skgd._types import Array, Matrix
from skgd.features.base import Expansion, FeatureMap

# Up to this size a dense product is quicker than a sparse one.
SMALL = 200


@dataclass(frozen=True)
class Design:
    """``scores = origin + intercept + (terms(X; params) − shift) · coef``.

    The vector θ holds, for each output, the intercept and then the coefficients; the map's
    parameters come last. The user's parameters have the same layout, for raw terms and no shifts.
    """

    feature_map: FeatureMap
    shift: Array
    origin: Array

    @cached_property
    def shape(self) -> tuple[int, int]:
        return len(self.origin), 1 + len(self.shift)

    @cached_property
    def n_weights(self) -> int:
        return self.shape[0] * self.shape[1]

    @cached_property
    def size(self) -> int:
        return self.n_weights + len(self.feature_map.params_)

    @cached_property
    def links(self) -> tuple[Array, Array]:
        return self.feature_map._links()

    def split(self, theta: Array) -> tuple[Array, Array]:
        """Return views of the weights (..., n_outputs, 1 + n_terms) and of the map's parameters."""
        weights = theta[..., : self.n_weights].reshape(*theta.shape[:-1], *self.shape)
        return weights, theta[..., self.n_weights :]

    def spread(self, intercept: float, terms: Array | float, params: Array | float) -> Array:
        """Return a vector laid out like θ, with the same values for each output."""
        vector = np.empty(self.size)
        weights, tail = self.split(vector)
        weights[:, 0], weights[:, 1:], tail[:] = intercept, terms, params
        return vector

    def width(self, is_sparse: bool) -> int:
        return self.feature_map._width(is_sparse) + 3 * (self.shape[0] - 1)

    def expand(self, X: Matrix, params: Array, order: int = 0) -> Expansion:
        terms, slopes, bends = self.feature_map._expand(X, params, order)
        return Expansion(shifted(terms, self.shift), slopes, bends)

    def scores(self, X: Matrix, theta: Array) -> Array:
        """Return the scores, less their origin, with one row per output."""
        weights, params = self.split(theta)
        return combine(self.expand(X, params).terms, weights)

    def turns(self, weights: Array, slopes: Array) -> Array:
        """Return the derivative of one output's score by each of the map's parameters."""
        terms, params = self.links
        shape = self.size - self.n_weights, len(terms)
        if shape[1] <= SMALL // 10:
            return np.dot(
                np.where(params == np.arange(shape[0])[:, None], weights[1 + terms], 0), slopes.T
            ).T
        chain = sparse.csc_array((weights[1 + terms], params, np.arange(len(terms) + 1)), shape)
        return (chain @ slopes.T).T

    def pull_back(
        self, weights: Array, terms: Matrix, slopes: Array | None, by_score: Array
    ) -> Array:
        """Turn derivatives by the scores into derivatives by θ."""
        by_weight = correlate(terms, by_score).ravel()
        if slopes is None:
            return by_weight
        linked_terms, linked_params = self.links
        pulls = (weights[:, 1 + linked_terms] * dot(by_score, slopes)).sum(axis=0)
        return np.append(by_weight, np.bincount(linked_params, pulls, self.size - self.n_weights))

    def to_user(self, theta: Array) -> Array:
        """Convert one vector, or a row per step."""
        user = theta.copy()
        weights, params = self.split(user)
        weights[..., 0] += self.origin + weights[..., 1:] @ self._constants
        weights[..., 1:] = self.feature_map._rebase(weights[..., 1:], params, 1)
        return user

    def from_user(self, user: Array) -> Array:
        theta = user.copy()
        weights, params = self.split(theta)
        weights[:, 1:] = self.feature_map._rebase(weights[:, 1:], params, -1)
        weights[:, 0] -= self.origin + weights[:, 1:] @ self._constants
        return theta

    @cached_property
    def _constants(self) -> Array:
        return self.feature_map._constants() - self.shift


class UserUnits:
    """The linear part of `Design.from_user`, for rules that step in the user's units."""

    def __init__(self, design: Design, fit_intercept: bool) -> None:
        self.to_user = design.to_user
        n_outputs, width = design.shape
        computed, raw, factor = design.feature_map._mixing()
        mixing = sparse.coo_array((factor, (raw, computed)), shape=(width - 1, width - 1))
        coef = sparse.eye_array(width - 1) - mixing
        lead = sparse.coo_array([[float(fit_intercept)]])
        one = sparse.block_array([[lead, -design._constants[None] @ coef], [None, coef]])
        params = sparse.eye_array(design.size - design.n_weights)
        matrix = sparse.block_diag([*[one] * n_outputs, params], format="csr")
        matrix = matrix.toarray() if design.size <= SMALL else matrix
        self.push, self.pull = matrix.dot, matrix.T.dot
        if design.size <= SMALL and np.array_equal(matrix, np.eye(design.size)):
            self.push = self.pull = np.asarray


def combine(terms: Matrix, weights: Array) -> Array:
    """Return ``intercept + terms · coef``, with one row per output."""
    coef = weights[:, 1:]
    scores = np.ascontiguousarray(dot(np.ascontiguousarray(coef), terms.T))
    scores += weights[:, :1]
    return scores


def correlate(terms: Matrix, residuals: Array) -> Array:
    """The transpose of `combine`: return ``residuals · [1, terms]``."""
    sums = np.empty((len(residuals), 1 + terms.shape[1]))
    sums[:, 0] = residuals.sum(axis=1)
    sums[:, 1:] = dot(residuals, terms)
    return sums
