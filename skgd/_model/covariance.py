"""How sure a model is of its parameters: the inverse of the curvature at the optimum."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skgd._caching import cached_property
from skgd._types import Array
from skgd.storage import Record

# A direction is undetermined if its singular value is below this share of the greatest. A matrix
# that is no root has half the digits.
ROOT_TOLERANCE, MATRIX_TOLERANCE = 1e-12, 1e-6


@dataclass(frozen=True, eq=False)
class Information(Record, tag="information"):
    """The expected curvature of the summed loss, without the penalty, in blocks."""

    #: A row per block, with its positions in θ.
    positions: Array
    #: A matrix per block, or one for all. Each `is_root` R of the curvature RᵀR, or that itself.
    matrices: Array
    is_root: bool = False
    #: Laid out like θ: the curvature of the parameters that are in no block, if there are any.
    diagonal: Array | None = None


class Directions(NamedTuple):
    """One block's moves, a row each: those that span its inverse curvature, and the free ones."""

    positions: Array
    spanning: Array
    undetermined: Array
    #: A root of the data's mean curvature.
    root: Array


@dataclass(frozen=True, eq=False)
class Covariance(Record, tag="covariance"):
    """``dispersion · (curvature + penalty)⁻¹ / count``, which is worked out on first use."""

    information: Information
    #: Laid out like θ: the penalty's curvature, and which parameters the fit could not move.
    ridge: Array
    fixed: Array
    #: The total weight, and the number of rows that it stands for.
    weight: float
    count: float
    #: Per output, the variance of a row's gradient per unit of its curvature.
    pearson: Array
    #: Whether that is known, and not estimated from the residuals.
    known: bool

    @cached_property
    def blocks(self) -> list[Directions]:
        return list(self._blocks())

    @cached_property
    def rest(self) -> Array:
        """The inverse curvature of the parameters that are in no block, and zero for the others."""
        if (diagonal := self.information.diagonal) is None:
            return np.zeros(len(self.ridge))
        total = diagonal / self.weight + self.ridge
        return np.divide(1, total, out=np.zeros(len(total)), where=(diagonal > 0) & ~self.fixed)

    @cached_property
    def dof(self) -> Array:
        """Per parameter, the share that the data decides: the diagonal of the influence matrix."""
        dof = np.where(self.rest > 0, 1 - self.ridge * self.rest, 0)
        for positions, spanning, _, root in self.blocks:
            dof[positions] = np.einsum("ij,ij->j", spanning, spanning @ root.T @ root)
        return dof

    @cached_property
    def spare(self) -> float:
        """The degrees of freedom of each output's residuals."""
        return self.count - self.dof.sum() / len(self.pearson)

    @cached_property
    def dispersion(self) -> Array:
        if self.known:
            return self.pearson
        return self.pearson * (self.count / self.spare if self.spare > 1e-6 else np.nan)

    def _blocks(self) -> Iterator[Directions]:
        information, last = self.information, None
        for k, positions in enumerate(information.positions):
            if last is None or len(information.matrices) > 1:
                last = self._directions(positions, information.matrices[k])
            yield last._replace(positions=positions)

    def _directions(self, positions: Array, matrix: Array) -> Directions:
        free, ridge, is_root = (
            ~self.fixed[positions],
            self.ridge[positions],
            self.information.is_root,
        )
        root = (matrix if is_root else _root(matrix)) * free / np.sqrt(self.weight)
        whole = np.vstack([root, np.diag(np.sqrt(ridge))])[:, free]
        norms = np.linalg.norm(whole, axis=0)
        norms[norms == 0] = 1
        _, sizes, axes = np.linalg.svd(np.linalg.qr(whole / norms, mode="r"))
        firm = sizes > (ROOT_TOLERANCE if is_root else MATRIX_TOLERANCE) * sizes.max(initial=0)
        moves = np.zeros((len(axes), len(free)))
        moves[:, free] = axes / norms
        return Directions(positions, moves[firm] / sizes[firm, None], moves[~firm], root)


def _root(matrix: Array) -> Array:
    scale = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    values, axes = np.linalg.eigh(matrix / scale / scale[:, None])
    return (axes * np.sqrt(values.clip(0))).T * scale
