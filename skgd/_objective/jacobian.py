"""One block's share of the curvature, built from the derivatives of its scores."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from skgd._caching import cached_property
from skgd._data import (
    Block,
    StackedQR,
    dense,
    dot,
    for_products,
    gram,
    square_sums,
    stack,
    weighted_gram,
    weighted_grams,
)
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

    @cached_property
    def _formed(self) -> list[Matrix]:
        return list(map(for_products, self.terms.parts))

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
        return [*self._formed, terms.score_derivatives(weights)] if terms.learning else self._formed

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

    def diagonal_blocks(self, parts: list[int]) -> tuple[Array, Array, Array]:
        """Return the diagonal of `gram`, and per output its first row and block for `parts`."""
        h, terms = self.own_curvature(), self.terms
        chosen = [for_products(terms.parts[j]) for j in parts] or [np.empty((h.shape[1], 0))]
        distinct = h[:1] if self.loss.quadratic else h
        grams = weighted_grams(chosen, distinct)
        grams = grams.repeat(len(h) // len(grams), axis=0)
        squares, sums, start = np.empty(self.design.shape), np.empty(self.design.shape), 1
        squares[:, 0] = sums[:, 0] = grams[:, 0, 0]
        for j, (part, span) in enumerate(zip(terms.parts, terms.spans, strict=True)):
            if j in parts:
                own = np.arange(start, start := start + part.shape[1])
                squares[:, span], sums[:, span] = grams[:, own, own], grams[:, 0, own]
            else:
                squares[:, span], sums[:, span] = square_sums(part, h), dot(h, part)
        slopes = np.array(self.by_params()).reshape(*h.shape, self.design.size - squares.size)
        if self.loss.coupled:
            slopes -= np.einsum("ki,kij->ij", self.h, slopes)
        by_params = np.einsum("ki,kij->j", self.h * self.w, slopes**2)
        return np.append(squares, by_params), sums, grams[:, 1:, 1:]

    def _positions(self) -> Iterator[Array]:
        width, tail = self.design.shape[1], np.arange(self.design.n_weights, self.design.size)
        return (np.append(k * width + np.arange(width), tail) for k in range(len(self.weights)))

    def _mean_rows(self, factor: Array, dtype: Any = np.float64) -> Matrix:
        """Return the derivative of the probability-weighted mean score."""
        plain = stack(self._formed, factor, dtype, ones=True)
        parts = [stack([plain], p, dtype) for p in self.h]
        if slopes := self.by_params():
            parts.append(np.einsum("kij,ki->ij", slopes, self.h * factor))
        return stack(parts, dtype=dtype)
