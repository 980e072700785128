"""Objectives with too many parameters to hold their curvature as a matrix."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from skgd._data.rows import MemoryRows
from skgd._losses import Loss
from skgd._objective.dense import DAMPING
from skgd._objective.design import Design
from skgd._objective.jacobian import Jacobian, product
from skgd._objective.objective import Objective
from skgd._types import Array
from skgd.solvers._curvature import Curvature, Diagonal, Implicit


class WideObjective(Objective):
    """Curvature as a product with the data."""

    def curvature(self, theta: Array, free: Array, rough: bool = False) -> Curvature:
        return self._constant if self.quadratic else self._implicit(theta)

    @cached_property
    def _constant(self) -> Implicit:
        return self._implicit(np.zeros(self.design.size))

    def _implicit(self, theta: Array) -> Implicit:
        design, loss = self.design, self.loss
        bent = self.rows.relabel(partial(_with_curvature, design, loss, theta))

        def dot(vector: Array) -> Array:
            total = bent.sum(partial(product, design, loss, theta, vector), self.width)
            if self.past:
                total += self.past.dot(vector)
            return total / self.weight + extra * vector

        diagonal, sums = self._diagonal(theta)
        means = sums / design.split(diagonal)[0][:, :1] * self.settings.fit_intercept
        means[:, 0] = 0
        extra = self.penalty.ridge + (not self.smooth) * DAMPING * diagonal / self.weight
        return Implicit(dot, Diagonal(diagonal / self.weight + extra, means))

    def data_curvature(self, theta: Array) -> Array:
        return self._diagonal(theta)[0]

    def _diagonal(self, theta: Array) -> tuple[Array, Array]:
        design, loss = self.design, self.loss
        diagonal, sums = self.rows.sum(
            lambda b: Jacobian(design, loss, theta, b).diagonal(), self.width
        )
        return diagonal + self.past.curvature if self.past else diagonal, sums


def _with_curvature(design: Design, loss: Loss, theta: Array, part: MemoryRows) -> MemoryRows:
    h = part.map(lambda b: loss.curvature(design.scores(b.X, theta)).T, design.width(part.sparse))
    return replace(part, y=h)
