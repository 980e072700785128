"""Ways to hold the curvature P and to solve with it, on a chosen set of free parameters."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular, svd

from skgd._types import Array

# Singular values this small beside the largest are rounding error, not information.
RANK_TOLERANCE = 2e-14
# A matrix that may be singular gets this share of its diagonal again.
DAMPING = 1e-10
# Up to this size a corrected matrix is factored anew.
REFACTORED = 100

Solve = Callable[[Array], Array]


class Curvature(ABC):
    diagonal: Array
    #: Whether it was computed from all rows, in float64, at the current point.
    exact = True
    #: Whether each product with it is a pass over the data.
    implicit = False
    #: Whether it is a matrix that also serves at points nearby.
    predictive = False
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
        return embed(self._solver[1](vector[free]), free)

    @property
    def approximation(self) -> Curvature:
        """A form that needs no pass over the data."""
        return self

    def corrected(self, move: Array, change: Array) -> Curvature:
        """Return the curvature after seeing that `move` made the gradient `change`."""
        return self

    def error_bound(self, slope: Array, free: Array) -> Array:
        """Bound each entry of P⁻¹·slope."""
        return self.solve(slope, free)


class Gram(Curvature):
    """P as a matrix, solved by Cholesky."""

    predictive = True

    def __init__(self, matrix: Array, exact: bool = True) -> None:
        self._matrix = matrix
        #: Corrections add ``left.T @ right``. On a large matrix that would cost as much as a step.
        self._updates = np.empty((2, 0, len(matrix)))
        self.diagonal = matrix.diagonal()
        self.exact = exact

    def dot(self, vector: Array) -> Array:
        left, right = self._updates
        return self._matrix @ vector + (right @ vector) @ left

    def conditioning(self, free: Array) -> float:
        """Return the reciprocal condition number, units aside; 0 if P is not positive definite."""
        free = free & (self.diagonal != 0)
        if not np.count_nonzero(free):
            return 1.0
        scale, scaled = self._scaled(free)
        norm = lapack.dlange("1", scaled)
        factor, failed = lapack.dpotrf(scaled, clean=False, overwrite_a=True)
        if failed or not factor[-1, -1] < np.inf:
            return 0.0
        self._solver = free.tobytes(), _cholesky_solve(factor, scale)
        return lapack.dpocon(factor, norm)[0]

    def corrected(self, move: Array, change: Array) -> Gram:
        """Return the BFGS update, which turns `move` into the observed `change` of the gradient."""
        expected, corrected = self.dot(move), copy(self)
        seen, foreseen = move @ change, move @ expected
        corrected.exact = False
        if not seen > 1e-3 * foreseen > 0:  # it would leave the matrix nearly singular
            return corrected
        update = np.array([[change, expected], [change / seen, expected / -foreseen]])
        corrected.diagonal, corrected._solver = (
            self.diagonal + update.prod(axis=0).sum(axis=0),
            None,
        )
        corrected._updates = np.concatenate([self._updates, update], axis=1)
        if self._solver and len(move) > REFACTORED:
            key, solve = self._solver
            free = np.frombuffer(key, dtype=bool)
            if not move[~free].any():
                corrected._solver = (
                    key,
                    partial(_bfgs_solve, solve, move[free], change[free], float(seen)),
                )
        return corrected

    def _scaled(self, free: Array) -> tuple[Array, Array]:
        scale, (left, right) = self.diagonal[free] ** -0.5, self._updates
        matrix = self._matrix + left.T @ right if len(left) else self._matrix
        scaled = (matrix if len(scale) == len(free) else matrix[free][:, free]) * scale
        scaled *= scale[:, None]
        return scale, scaled.T  # LAPACK reads by columns

    def _factor(self, free: Array) -> Solve:
        scale, scaled = self._scaled(free)
        factor, failed = lapack.dpotrf(scaled)
        damping = 1e-12
        while failed and damping < 1e5:
            factor, failed = lapack.dpotrf(scaled + damping * np.eye(len(scale)))
            damping *= 100
        return _cholesky_solve(factor, scale)


def _bfgs_solve(solve: Solve, move: Array, change: Array, seen: float, vector: Array) -> Array:
    """Solve with a corrected matrix, given a way to `solve` with the old one."""
    share = move @ vector / seen
    solution = solve(vector - share * change)
    return solution + (share - change @ solution / seen) * move


def _cholesky_solve(factor: Array, scale: Array) -> Solve:
    """For one vector, ``dpotrs`` takes three times as long."""
    return lambda vector: scale * blas.dtrsv(factor, blas.dtrsv(factor, scale * vector, trans=1))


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
            parts = map(self.single.solve, self._split(embed(vector, free)), self._split(free))
            return np.concatenate(list(parts))[free]

        return solve

    def _split(self, vector: Array) -> Sequence[Array]:
        return np.split(vector, self.n_outputs)


def embed(vector: Array, free: Array) -> Array:
    if len(vector) == len(free):
        return vector
    full = np.zeros(len(free))
    full[free] = vector
    return full
