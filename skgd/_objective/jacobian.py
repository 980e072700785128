"""One block's share of the curvature, built from the derivatives of its scores."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from skgd._data.blocks import BLOCK_VALUES, Block
from skgd._data.matrices import (
    dense,
    gram,
    rescaled_gram,
    row_slices,
    square_sums,
    stack,
    weighted_gram,
)
from skgd._losses import Loss
from skgd._objective.design import Design
from skgd._types import Array, Matrix


class Triangle:
    """The R of a QR factorisation. Adding two gives the R of their rows together."""

    def __init__(self, rows: Matrix) -> None:
        self.matrix: Matrix = np.empty((0, rows.shape[1]))
        step = max(BLOCK_VALUES // 8 // rows.shape[1], 4 * rows.shape[1])
        for own in row_slices(rows.shape[0], step):
            taller = np.vstack([self.matrix, dense(rows[own])])
            self.matrix = np.linalg.qr(taller, mode="r")

    def __add__(self, other: Triangle) -> Triangle:
        return Triangle(np.vstack([self.matrix, other.matrix]))


class Jacobian:
    """The derivatives of a block's scores at θ: per output, ``[1, terms, slopes of the score]``."""

    def __init__(self, design: Design, loss: Loss, theta: Array, block: Block) -> None:
        self.design, self.loss, self.block = design, loss, block
        *_, self.weights, self.terms, self.scores = design.scored(block, theta)
        self.h = loss.curvature(self.scores)
        self.w: Array | float = 1.0 if block.w is None else block.w

    def turns(self) -> list[Array]:
        """Return per output the derivative of its score by the map's parameters, if it has any."""
        return [self.terms.turns(row) for row in self.weights] if self.terms.learning else []

    def residuals(self) -> Array:
        return self.loss.evaluate(self.scores, self.block.y, self.block.w)[2]

    def own_curvature(self) -> Array:
        """Return the weighted second derivative of the loss by each score, the others held."""
        return self.w * (self.h * np.maximum(1 - self.h, 1e-16) if self.loss.coupled else self.h)

    def columns(self, output: int) -> list[Matrix]:
        """Return one output's derivatives, apart from the ones of the intercept."""
        turns = [self.terms.turns(self.weights[output])] if self.terms.learning else []
        return self.terms.parts + turns

    def gram(self, dtype: Any = np.float64, rescale: bool = False) -> Array:
        """Return the Gauss-Newton matrix. To `rescale` lets float32 hold terms of any size."""
        own_gram = rescaled_gram if rescale else weighted_gram
        factors = np.sqrt(self.h if self.block.w is None else self.h * self.w)
        grams = [own_gram(self.columns(k), factors[k], dtype) for k in range(len(factors))]
        if len(grams) == 1:
            return grams[0]
        matrix = np.zeros((self.design.size,) * 2)
        for own, part in zip(self._positions(), grams, strict=True):
            matrix[np.ix_(own, own)] += part
        if self.loss.coupled:
            factor = np.sqrt(self.w * np.ones(len(self.block.y)))
            matrix -= gram(self._mean_rows(factor, np.float64 if rescale else dtype))
        return matrix

    def triangle(self) -> Triangle:
        """Return a square root of `gram` that has all its digits."""
        triangle = Triangle(np.empty((0, self.design.size)))
        for output, own in enumerate(self._positions()):
            factor = np.sqrt(self.h[output] * self.w)
            rows = np.zeros((len(factor), self.design.size))
            rows[:, own] = dense(stack(self.columns(output), factor, ones=True))
            if self.loss.coupled:
                rows -= dense(self._mean_rows(factor))
            triangle += Triangle(rows)
        return triangle

    def bending(self) -> Array:
        """Return what the Hessian has beyond `gram`, in the columns of the map's parameters."""
        terms, params = self.design.links
        residuals = self.residuals()
        n_outputs, width = self.design.shape
        extra = np.zeros((self.design.size, self.design.size - self.design.n_weights))
        rows = np.arange(n_outputs)[:, None] * width + 1 + terms
        extra[rows, params] = self.terms.link_sums(residuals, 1)
        own = self.design.by_param(self.weights, self.terms.link_sums(residuals, 2))
        np.fill_diagonal(extra[self.design.n_weights :], own)
        return extra

    def diagonal(self) -> tuple[Array, Array]:
        """Return the diagonal of `gram`, and the curvature-weighted sums of the terms."""
        h = self.own_curvature()
        squares = np.column_stack(
            [h.sum(axis=1), *(square_sums(part, h) for part in self.terms.parts)]
        )
        turns = np.array(self.turns()).reshape(*h.shape, self.design.size - self.design.n_weights)
        if self.loss.coupled:
            turns -= np.einsum("ki,kij->ij", self.h, turns)
        turns = np.einsum("ki,kij->j", self.h * self.w, turns**2)
        return np.append(squares, turns), self.terms.correlate(h)

    def _positions(self) -> Iterator[Array]:
        width, tail = self.design.shape[1], np.arange(self.design.n_weights, self.design.size)
        return (np.append(k * width + np.arange(width), tail) for k in range(len(self.weights)))

    def _mean_rows(self, factor: Array, dtype: Any = np.float64) -> Matrix:
        """Return the derivative of the probability-weighted mean score."""
        plain = stack(self.terms.parts, factor, dtype, ones=True)
        parts = [stack([plain], p, dtype) for p in self.h]
        if turns := self.turns():
            parts.append(np.einsum("kij,ki->ij", turns, self.h * factor))
        return stack(parts, dtype=dtype)


def product(design: Design, loss: Loss, theta: Array, vector: Array, block: Block) -> Array:
    """Return the Gauss-Newton matrix times `vector`, for a block whose y holds its curvature."""
    weights, params = design.split(theta)
    terms = design.expand(block.X, params)
    moves, turns = design.split(vector)
    change = terms.combine(moves)
    if terms.learning:
        change += [terms.turns(row) @ turns for row in weights]
    h = block.y.T
    if loss.coupled:
        change -= (h * change).sum(axis=0)
    change *= h if block.w is None else h * block.w
    return design.pull_back(weights, terms, change)
