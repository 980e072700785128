"""Curvature that ignores how outputs interact, and how the terms of wide parts do."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import blas, lapack

from skgd._caching import cached_property
from skgd._types import Array
from skgd.solvers.curvature import Curvature, Solve, embed

# The share of its diagonal that keeps a matrix of collinear terms invertible.
JITTER = 1e-9
# A larger triangle than this is inverted by halves, which is twice as fast as LAPACK alone.
WHOLE_TRIANGLE = 64


@dataclass(eq=False)
class BlockDiagonal(Curvature):
    """In centred terms: per output a matrix for the `core` terms, and else a diagonal."""

    #: The diagonal in centred terms, laid out like θ.
    centred: Array
    #: A row per output with the mean of each term, led by a 0 for the intercept.
    means: Array
    #: Positions in such a row, and each output's matrix for them.
    core: Array
    matrices: Array
    #: Under softmax, the curvature of moves that raise all outputs alike, which is the penalty's.
    common: Array | None = None

    def __post_init__(self) -> None:
        self.intercepts = np.arange(len(self.means)) * self.means.shape[1]
        self.places = self.intercepts[:, None] + self.core
        self.diagonal = self.centred.copy()
        self.diagonal[: self.means.size] += (
            self.centred[self.intercepts, None] * self.means**2
        ).ravel()

    def plus(self, ridge: Array) -> BlockDiagonal:
        common = None if self.common is None else self.common + ridge[: len(self.common)]
        return replace(self, centred=self.centred + ridge, common=common)

    @cached_property
    def roots(self) -> Array:
        """Per output R, such that RᵀR is the inverse of its matrix."""
        return self._roots(self.centred > 0)

    def variances(self) -> Array:
        """Return the diagonal of the inverse, in centred terms."""
        variances = np.divide(
            1, self.centred, out=np.zeros(len(self.centred)), where=self.centred > 0
        )
        variances[self.places] = np.einsum("kij,kij->kj", self.roots, self.roots)
        return variances

    def whitened(self, output: int, terms: Array) -> Array:
        """Return rows of `core` terms where the matrix is the identity, in float32 for speed."""
        root = self.roots[output]
        scale = np.sqrt(np.einsum("ij,ij->j", root, root))
        scaled = np.empty(terms.shape, np.float32)
        np.multiply(terms - self.means[output, self.core], scale, out=scaled)
        return scaled @ (root.T / np.where(scale > 0, scale, 1)[:, None]).astype(np.float32)

    def uncentred(self, totals: Array) -> Array:
        """Return each output's matrix for its intercept, whose curvature is given, and the core."""
        means = np.pad(self.means[:, self.core], [(0, 0), (1, 0)], constant_values=1)
        matrices = (totals[:, None] * means)[:, :, None] * means[:, None]
        matrices[:, 1:, 1:] += self.matrices
        return matrices

    def dot(self, vector: Array) -> Array:
        gathered = self.gather(vector, self.means)
        product = self.centred * gathered
        for own, matrix in zip(self.places, self.matrices, strict=True):
            product[own] += matrix @ gathered[own] - matrix.diagonal() * gathered[own]
        return self.scatter(product, self.means)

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

    def centred_solver(self, free: Array) -> Solve:
        """Return a function that solves in centred terms, on whole vectors."""
        free = free & (self.centred > 0)
        same = np.array_equal(free[self.places], self.centred[self.places] > 0)
        inverse = np.divide(1, self.centred, out=np.zeros(len(free)), where=free)
        roots = self.roots if same else self._roots(free)

        def solve(vector: Array) -> Array:
            solution = inverse * vector
            solution[self.places] = (roots.mT @ (roots @ vector[self.places, None]))[..., 0]
            return solution

        shape, size = self.means.shape, self.means.size
        if self.common is None or (free[:size].reshape(shape) != free[: shape[1]]).any():
            return solve
        common = np.divide(
            1, self.common, out=np.zeros(shape[1]), where=(self.common > 0) & free[: shape[1]]
        )

        def solve_apart(vector: Array) -> Array:
            """The blocks are right only for the differences between the outputs."""
            plain = self.scatter(vector, self.means)  # uncentred, all outputs have the same terms
            slopes = plain[:size].reshape(shape)
            slopes -= (mean := slopes.mean(axis=0))
            solution = self.gather(solve(self.scatter(plain, -self.means)), -self.means)
            weights = solution[:size].reshape(shape)
            weights += common * mean - weights.mean(axis=0)
            return self.gather(solution, self.means)

        return solve_apart

    def _factor(self, free: Array) -> Solve:
        means, solve = -self.means * free[self.intercepts, None], self.centred_solver(free)
        return lambda vector: self.gather(solve(self.scatter(embed(vector, free), means)), means)[
            free
        ]

    def _roots(self, free: Array) -> Array:
        roots, jitter, held = np.empty_like(self.matrices), JITTER, ~free[self.places]
        while roots.size and jitter < 1e3:
            roots[:] = self.matrices
            roots[held] = roots.mT[held] = 0
            np.einsum("kii->ki", roots)[:] = np.where(
                held, 1, self.centred[self.places] * (1 + jitter)
            )
            # LAPACK works in place on the transpose.
            if not any(lapack.dpotrf(root.T, overwrite_a=True)[1] for root in roots):
                for root in roots:
                    root.T[:] = _inverse(root.T)
                break
            jitter *= 100
        roots[held] = 0
        return roots


def _inverse(upper: Array) -> Array:
    """Invert an upper triangular matrix, which may be overwritten."""
    if len(upper) <= WHOLE_TRIANGLE:
        return lapack.dtrtri(upper, overwrite_c=True)[0]
    top, bottom = slice(len(upper) // 2), slice(len(upper) // 2, None)
    upper[top, top], upper[bottom, bottom] = first, last = [
        _inverse(upper[s, s]) for s in (top, bottom)
    ]
    upper[top, bottom] = blas.dtrmm(-1, first, blas.dtrmm(1, last, upper[top, bottom], side=1))
    return upper
