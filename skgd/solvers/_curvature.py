"""Ways to hold the curvature P and to solve with it, on a chosen set of free parameters."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.linalg import lapack, solve_triangular, svd
from scipy.sparse.linalg import LinearOperator, cg

from skgd._types import Array

# Singular values this small beside the largest are rounding error, not information.
RANK_TOLERANCE = 2e-14
# Conjugate gradients shrink the residual by this much at least, within so many products.
FORCING, MAX_PRODUCTS = 0.03, 5000
# Beyond so many parameters, one factorisation serves up to so many BFGS updates.
SMALL, MAX_UPDATES = 40, 20

Solve = Callable[[Array], Array]


class Curvature(ABC):
    diagonal: Array
    #: Whether it was computed from all rows, in float64, at the current point.
    exact = True
    #: Whether the last solve gave up before it was done.
    gave_up = False
    _solver: tuple[bytes, Solve] | None = None

    @abstractmethod
    def dot(self, vector: Array) -> Array: ...

    @abstractmethod
    def _factor(self, free: Array) -> Solve:
        """Return a function that solves with the `free` rows and columns."""

    def solve(self, vector: Array, free: Array) -> Array:
        """Return P⁻¹·vector on the `free` parameters that have curvature, and zero on the rest."""
        free = free & (self.diagonal > 0)
        if self._solver is None or self._solver[0] != free.tobytes():
            self._solver = (
                free.tobytes(),
                self._factor(free) if np.count_nonzero(free) else np.asarray,
            )
        return _embed(self._solver[1](vector[free]), free)

    def quick(self) -> Curvature:
        """Return an approximation that needs no pass over the data."""
        return self

    def as_array(self) -> Array:
        """Return P or, if it is not held as a matrix, its diagonal."""
        return self.diagonal


class Gram(Curvature):
    """P as a matrix, solved by Cholesky."""

    _n_updates = 0

    def __init__(self, matrix: Array, exact: bool = True) -> None:
        self.matrix = matrix
        self.diagonal = matrix.diagonal()
        self.exact = exact

    def dot(self, vector: Array) -> Array:
        return self.matrix @ vector

    def as_array(self) -> Array:
        return self.matrix

    def conditioning(self, free: Array) -> float:
        """Return the reciprocal condition number, units aside; 0 if P is not positive definite."""
        free = free & (self.diagonal != 0)
        if not np.count_nonzero(free):
            return 1.0
        scale, scaled = self._scaled(free)
        factor, failed = lapack.dpotrf(scaled)
        if failed or not factor[-1, -1] < np.inf:
            return 0.0
        self._solver = free.tobytes(), _cholesky_solve(factor, scale)
        return lapack.dpocon(factor, lapack.dlange("1", scaled))[0]

    def corrected(self, move: Array, change: Array) -> Gram:
        """Return the BFGS update, which turns `move` into the observed `change` of the gradient."""
        expected = self.matrix @ move
        seen, foreseen = move @ change, move @ expected
        if not seen > 1e-3 * foreseen > 0:
            return Gram(self.matrix, exact=False)
        update = np.array([change, expected]).T.dot([change / seen, expected / -foreseen])
        corrected = Gram(self.matrix + update, exact=False)
        if self._solver and len(move) > SMALL and self._n_updates < MAX_UPDATES:
            key, solve = self._solver
            free = np.frombuffer(key, dtype=bool)
            if not move[~free].any():
                corrected._solver = key, partial(_updated_solve, solve, move[free], change[free])
                corrected._n_updates = self._n_updates + 1
        return corrected

    def _scaled(self, free: Array) -> tuple[Array, Array]:
        scale = self.diagonal[free] ** -0.5
        matrix = self.matrix if len(scale) == len(free) else self.matrix[free][:, free]
        return scale, (matrix * scale * scale[:, None]).T  # LAPACK reads by columns

    def _factor(self, free: Array) -> Solve:
        scale, scaled = self._scaled(free)
        factor, failed = lapack.dpotrf(scaled)
        damping = 1e-12
        while failed and damping < 1e5:
            factor, failed = lapack.dpotrf(scaled + damping * np.eye(len(scale)))
            damping *= 100
        return _cholesky_solve(factor, scale)


def _cholesky_solve(factor: Array, scale: Array) -> Solve:
    return lambda vector: scale * lapack.dpotrs(factor, scale * vector)[0]


def _updated_solve(solve: Solve, move: Array, change: Array, vector: Array) -> Array:
    """Solve with a BFGS update, given a way to `solve` without it."""
    seen = move @ change
    share = move @ vector / seen
    solution = solve(vector - share * change)
    return solution + (share - change @ solution / seen) * move


class Root(Curvature):
    """P = RᵀR, for when P itself has too few digits. Of equally good steps it takes the shortest.

    `intercepts` marks the parameters that do not count towards that length. `precision` is the
    rounding error in each column of R, relative to the column's spread.
    """

    def __init__(self, root: Array, intercepts: Array, precision: Array) -> None:
        self.root = root
        self.intercepts = intercepts
        self.precision = precision
        self.diagonal = np.einsum("ij,ij->j", root, root)

    def dot(self, vector: Array) -> Array:
        return (self.root @ vector) @ self.root

    def as_array(self) -> Array:
        return self.root.T @ self.root

    def _factor(self, free: Array) -> Solve:
        lead = self.intercepts[free]
        columns = self.root[:, free]
        basis, corner = np.linalg.qr(columns[:, lead])
        overlap = basis.T @ columns[:, ~lead]
        centred = columns[:, ~lead] - basis @ overlap
        means = solve_triangular(corner, overlap, check_finite=False)
        spread = np.linalg.norm(centred, axis=0)
        spread[spread <= RANK_TOLERANCE * np.sqrt(self.diagonal[free][~lead])] = np.inf
        _, sizes, axes = svd(centred / spread, full_matrices=False, lapack_driver="gesvd")
        noise = np.linalg.norm(axes * self.precision[free][~lead], axis=1)
        kept = sizes > RANK_TOLERANCE * sizes.max(initial=0) + noise
        whiten = axes[kept] / spread / sizes[kept, None]
        inverse_corner = np.linalg.inv(corner)

        def solve(vector: Array) -> Array:
            solution = np.empty(len(vector))
            solution[~lead] = rest = (whiten @ (vector[~lead] - vector[lead] @ means)) @ whiten
            solution[lead] = inverse_corner @ (vector[lead] @ inverse_corner) - means @ rest
            return solution

        return solve


class PerOutput(Curvature):
    """The same curvature for each of several independent outputs."""

    def __init__(self, single: Curvature, n_outputs: int) -> None:
        self.single = single
        self.n_outputs = n_outputs
        self.diagonal = np.tile(single.diagonal, n_outputs)

    def dot(self, vector: Array) -> Array:
        return np.concatenate([self.single.dot(part) for part in self._split(vector)])

    def _factor(self, free: Array) -> Solve:
        def solve(vector: Array) -> Array:
            parts = map(self.single.solve, self._split(_embed(vector, free)), self._split(free))
            return np.concatenate(list(parts))[free]

        return solve

    def _split(self, vector: Array) -> Sequence[Array]:
        return np.split(vector, self.n_outputs)


class Diagonal(Curvature):
    """The curvature if centred terms were uncorrelated.

    `means` has a row per output with the mean of each term, led by a 0 for the intercept.
    """

    def __init__(self, diagonal: Array, means: Array) -> None:
        self.diagonal = diagonal
        self.means = means
        self._leads = np.arange(len(means)) * means.shape[1]
        taken = diagonal[self._leads, None] * means**2
        self.centred = diagonal.copy()
        self.centred[: means.size] -= np.minimum(taken.ravel(), 0.999 * diagonal[: means.size])

    def dot(self, vector: Array) -> Array:
        return self._spread(self.centred * self._gather(vector, self.means), self.means)

    def _gather(self, vector: Array, means: Array) -> Array:
        result = vector.copy()
        result[self._leads] += np.einsum(
            "kj,kj->k", vector[: means.size].reshape(means.shape), means
        )
        return result

    def _spread(self, vector: Array, means: Array) -> Array:
        result = vector.copy()
        result[: means.size] += (vector[self._leads, None] * means).ravel()
        return result

    def _factor(self, free: Array) -> Solve:
        means = -self.means * free[self._leads, None]
        inverse = np.where(free, 1 / self.centred, 0)

        def solve(vector: Array) -> Array:
            return self._gather(inverse * self._spread(_embed(vector, free), means), means)[free]

        return solve


class Implicit(Curvature):
    """P as a function that passes over the data, solved by conjugate gradients.

    In centred terms P is at least the diagonal matrix `least`. Residuals are measured in the norm
    of its inverse, which bounds the error; a solve goes on until that is below `target`.
    """

    def __init__(
        self, product: Solve, approximation: Diagonal, least: Array, target: float = np.inf
    ) -> None:
        self.product = product
        self.approximation = approximation
        self.diagonal = approximation.diagonal
        self.least = least
        self.target = target

    def dot(self, vector: Array) -> Array:
        return self.product(vector)

    def quick(self) -> Curvature:
        return self.approximation

    def error_bound(self, slope: Array, free: Array) -> Array:
        """Bound each entry of P⁻¹·slope. A short solve would miss nearly collinear terms."""
        scale, means = self._scaling(free)
        return scale * np.linalg.norm(scale * self.approximation._spread(slope, means))

    def _scaling(self, free: Array) -> tuple[Array, Array]:
        scale = np.where(free & (self.least > 0), self.least**-0.5, 0)
        return scale, -self.approximation.means * free[self.approximation._leads, None]

    def _factor(self, free: Array) -> Solve:
        (scale, means), rough = self._scaling(free), self.approximation

        def push(vector: Array) -> Array:
            return rough._gather(scale * vector, means)

        def pull(vector: Array) -> Array:
            return scale * rough._spread(vector, means)

        shape, inverse = (len(free),) * 2, np.where(scale > 0, self.least / rough.centred, 0)
        system = LinearOperator(shape, lambda v: pull(self.product(push(v))), dtype=float)
        jacobi = LinearOperator(shape, lambda v: inverse * v, dtype=float)

        def solve(vector: Array) -> Array:
            slope = pull(_embed(vector, free))
            goal = min(FORCING * np.linalg.norm(slope), self.target)
            solution, failed = cg(system, slope, rtol=0, atol=goal, maxiter=MAX_PRODUCTS, M=jacobi)
            self.gave_up = failed > 0
            return np.nan_to_num(push(solution)[free], posinf=0, neginf=0)

        return solve


def _embed(vector: Array, free: Array) -> Array:
    if len(vector) == len(free):
        return vector
    full = np.zeros(len(free))
    full[free] = vector
    return full
