"""Curvature that is too large to hold as a matrix."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from skgd._types import Array
from skgd.solvers.block_diagonal import BlockDiagonal
from skgd.solvers.curvature import Curvature, Solve, embed

# Conjugate gradients shrink the residual by this much at least, within so many products.
FORCING, MAX_PRODUCTS = 0.03, 5000


class Implicit(Curvature):
    """P as a function that passes over the data, solved by preconditioned conjugate gradients.

    In centred terms P is at least the diagonal matrix `least`. Residuals are measured in the norm
    of its inverse, which bounds the error; a solve goes on until that is below `target`.
    """

    implicit = True

    def __init__(
        self, product: Solve, approximation: BlockDiagonal, least: Array, target: float = np.inf
    ) -> None:
        self.product, self._approximation = product, approximation
        self.diagonal = approximation.diagonal
        self.least, self.target = least, target

    @property
    def approximation(self) -> BlockDiagonal:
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
        (scale, means), blocks = self._scaling(free), self.approximation
        precondition, unscale = blocks.centred_solver(free), np.sqrt(self.least) * (scale > 0)

        def push(vector: Array) -> Array:
            return blocks.gather(scale * vector, means)

        def pull(vector: Array) -> Array:
            return scale * blocks.scatter(vector, means)

        shape = (len(free),) * 2
        system = LinearOperator(shape, lambda v: pull(self.product(push(v))), dtype=float)
        inverse = LinearOperator(shape, lambda v: unscale * precondition(unscale * v), dtype=float)

        def solve(vector: Array) -> Array:
            slope = pull(embed(vector, free))
            goal = min(FORCING * np.linalg.norm(slope), self.target)
            solution, failed = cg(system, slope, rtol=0, atol=goal, maxiter=MAX_PRODUCTS, M=inverse)
            self.gave_up = failed > 0
            return np.nan_to_num(push(solution)[free], posinf=0, neginf=0)

        return solve
