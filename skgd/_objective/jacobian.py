"""One block's share of the curvature, built from the derivatives of its scores."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from skgd._data import Block, StackedQR, dense, gram, square_sums, stack, weighted_gram
from skgd._model import Design
from skgd._types import Array, Matrix
from skgd.losses import Loss


class Jacobian:
    """The derivatives of a block's scores at θ: per output, ``[1, terms, by the parameters]``."""

    def __init__(self, design: Design, loss: Loss, theta: Array, block: Block) -> None:
        self.design, self.loss, self.block = design, loss, block
        *_, self.weights, self.terms, self.scores = design.scored(block, theta)
        self.h = loss.curvatures(block.y, self.scores)
        self.w: Array | float = 1.0 if block.w is None else block.w

    def by_params(self) -> list[Array]:
        """Return per output the derivative of its score by the map's parameters, if it has any."""
        return list(map(self.terms.score_derivatives, self.weights)) if self.terms.learning else []

    def gradients(self) -> Array:
        """Return the weighted derivative of the loss by each score."""
        return self.loss.evaluate(self.block.y, self.scores, self.block.w)[2]

    def own_curvature(self) -> Array:
        """Return the weighted second derivative of the loss by each score, the others held."""
        return self.w * (self.h * np.maximum(1 - self.h, 1e-16) if self.loss.coupled else self.h)

    def columns(self, output: int) -> list[Matrix]:
        """Return one output's derivatives, apart from the ones of the intercept."""
        terms, weights = self.terms, self.weights[output]
        return [*terms.parts, terms.score_derivatives(weights)] if terms.learning else terms.parts

    def gram(self, dtype: Any = np.float64) -> Array:
        """Return the Gauss-Newton matrix."""
        factors = np.sqrt(self.h if self.block.w is None else self.h * self.w)
        grams = [weighted_gram(self.columns(k), factors[k], dtype) for k in range(len(factors))]
        if len(grams) == 1:
            return grams[0]
        matrix = np.zeros((self.design.size,) * 2)
        for own, part in zip(self._positions(), grams, strict=True):
            matrix[np.ix_(own, own)] += part
        if self.loss.coupled:
            matrix -= gram(self._mean_rows(np.sqrt(self.w * np.ones(len(self.block.y))), dtype))
        return matrix

    def root(self) -> StackedQR:
        """Return a square root of `gram` that has all its digits."""
        root = StackedQR(np.empty((0, self.design.size)))
        for output, own in enumerate(self._positions()):
            factor = np.sqrt(self.h[output] * self.w)
            rows = np.zeros((len(factor), self.design.size))
            rows[:, own] = dense(stack(self.columns(output), factor, ones=True))
            if self.loss.coupled:
                rows -= dense(self._mean_rows(factor))
            root += StackedQR(rows)
        return root

    def second_derivatives(self) -> Array:
        """Return what the Hessian has beyond `gram`, in the columns of the map's parameters."""
        (terms, params), gradients = self.design.links, self.gradients()
        n_outputs, width = self.design.shape
        extra = np.zeros((self.design.size, self.design.size - self.design.n_weights))
        rows = np.arange(n_outputs)[:, None] * width + 1 + terms
        extra[rows, params] = self.terms.link_sums(gradients, 1)
        own = self.design.by_param(self.weights, self.terms.link_sums(gradients, 2))
        np.fill_diagonal(extra[self.design.n_weights :], own)
        return extra

    def diagonal(self) -> tuple[Array, Array]:
        """Return the diagonal of `gram`, and the curvature-weighted sums of the terms."""
        h = self.own_curvature()
        squares = np.column_stack([h.sum(axis=1), *(square_sums(p, h) for p in self.terms.parts)])
        slopes = np.array(self.by_params()).reshape(*h.shape, self.design.size - squares.size)
        if self.loss.coupled:
            slopes -= np.einsum("ki,kij->ij", self.h, slopes)
        by_params = np.einsum("ki,kij->j", self.h * self.w, slopes**2)
        return np.append(squares, by_params), self.terms.correlate(h)

    def _positions(self) -> Iterator[Array]:
        width, tail = self.design.shape[1], np.arange(self.design.n_weights, self.design.size)
        return (np.append(k * width + np.arange(width), tail) for k in range(len(self.weights)))

    def _mean_rows(self, factor: Array, dtype: Any = np.float64) -> Matrix:
        """Return the derivative of the probability-weighted mean score."""
        plain = stack(self.terms.parts, factor, dtype, ones=True)
        parts = [stack([plain], p, dtype) for p in self.h]
        if slopes := self.by_params():
            parts.append(np.einsum("kij,ki->ij", slopes, self.h * factor))
        return stack(parts, dtype=dtype)
