"""Curvature that is too large to hold as a matrix."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from skgd._types import Array
from skgd.solvers.curvature import Curvature, Solve, embed

# Conjugate gradients shrink the residual by this much at least, within so many products.
FORCING, MAX_PRODUCTS = 0.03, 5000


class Diagonal(Curvature):
    """The curvature if centred terms were uncorrelated.

    `means` has a row per output with the mean of each term, led by a 0 for the intercept.
    """

    def __init__(self, diagonal: Array, means: Array) -> None:
        self.diagonal = diagonal
        self.means = means
        self.intercepts = np.arange(len(means)) * means.shape[1]
        taken = diagonal[self.intercepts, None] * means**2
        self.centred = diagonal.copy()
        self.centred[: means.size] -= np.minimum(taken.ravel(), 0.999 * diagonal[: means.size])

    def dot(self, vector: Array) -> Array:
        return self.scatter(self.centred * self.gather(vector, self.means), self.means)

    def gather(self, vector: Array, means: Array) -> Array:
        """Add each output's ``means · coefficients`` to its intercept."""
        result = vector.copy()
        result[self.intercepts] += np.einsum(
            "kj,kj->k", vector[: means.size].reshape(means.shape), means
        )
        return result

    def scatter(self, vector: Array, means: Array) -> Array:
        """The transpose of `gather`."""
        result = vector.copy()
        result[: means.size] += (vector[self.intercepts, None] * means).ravel()
        return result

    def _factor(self, free: Array) -> Solve:
        means = -self.means * free[self.intercepts, None]
        inverse = np.where(free, 1 / self.centred, 0)

        def solve(vector: Array) -> Array:
            return self.gather(inverse * self.scatter(embed(vector, free), means), means)[free]

        return solve


class Implicit(Curvature):
    """P as a function that passes over the data, solved by conjugate gradients.

    In centred terms P is at least the diagonal matrix `least`. Residuals are measured in the norm
    of its inverse, which bounds the error; a solve goes on until that is below `target`.
    """

    implicit = True

    def __init__(
        self, product: Solve, approximation: Diagonal, least: Array, target: float = np.inf
    ) -> None:
        self.product = product
        self._approximation = approximation
        self.diagonal = approximation.diagonal
        self.least = least
        self.target = target

    @property
    def approximation(self) -> Diagonal:
        return self._approximation

    def dot(self, vector: Array) -> Array:
        return self.product(vector)

    def error_bound(self, slope: Array, free: Array) -> Array:
        """Bound each entry of P⁻¹·slope. A short solve would miss nearly collinear terms."""
        scale, means = self._scaling(free)
        return scale * np.linalg.norm(scale * self.approximation.scatter(slope, means))

    def _scaling(self, free: Array) -> tuple[Array, Array]:
        scale = np.where(free & (self.least > 0), self.least**-0.5, 0)
        return scale, -self.approximation.means * free[self.approximation.intercepts, None]

    def _factor(self, free: Array) -> Solve:
        (scale, means), rough = self._scaling(free), self.approximation

        def push(vector: Array) -> Array:
            return rough.gather(scale * vector, means)

        def pull(vector: Array) -> Array:
            return scale * rough.scatter(vector, means)

        shape, inverse = (len(free),) * 2, np.where(scale > 0, self.least / rough.centred, 0)
        system = LinearOperator(shape, lambda v: pull(self.product(push(v))), dtype=float)
        jacobi = LinearOperator(shape, lambda v: inverse * v, dtype=float)

        def solve(vector: Array) -> Array:
            slope = pull(embed(vector, free))
            goal = min(FORCING * np.linalg.norm(slope), self.target)
            solution, failed = cg(system, slope, rtol=0, atol=goal, maxiter=MAX_PRODUCTS, M=jacobi)
            self.gave_up = failed > 0
            return np.nan_to_num(push(solution)[free], posinf=0, neginf=0)

        return solve
