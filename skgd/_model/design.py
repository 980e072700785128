"""The layout of the parameter vector, and the scores that it gives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skgd._caching import cached_property
from skgd._data import Block, shifted
from skgd._model.terms import Terms
from skgd._types import Array, Matrix
from skgd.features.basis import Basis
from skgd.features.sums import Sum
from skgd.storage import Record


class Scored(NamedTuple):
    """A block's terms and scores under one design, at the θ whose bytes are `key`."""

    design: Design
    key: bytes
    weights: Array
    terms: Terms
    scores: Array


@dataclass(eq=False)
class Design(Record, tag="design"):
    """``scores = origin + intercept + (terms(X; params) − shift) · coef``.

    The vector θ holds the *weights*, for each output the intercept and then the coefficients, and
    last the map's parameters. The user's parameters have the same layout, for raw terms and with
    no shift or origin. Those two are zero unless terms or targets are far from zero.
    """

    basis: Sum
    shift: Array
    origin: Array

    def __post_init__(self) -> None:
        self.shape = len(self.origin), 1 + len(self.shift)
        self.n_weights = self.shape[0] * self.shape[1]
        self.size = self.n_weights + len(self.basis.params)

    @cached_property
    def links(self) -> tuple[Array, Array]:
        return self.basis.links()

    def split(self, theta: Array) -> tuple[Array, Array]:
        """Return views of the weights (..., n_outputs, 1 + n_terms) and of the map's parameters."""
        weights = theta[..., : self.n_weights].reshape(theta.shape[:-1] + self.shape)
        return weights, theta[..., self.n_weights :]

    def fill(self, intercept: Array | float, terms: Array | float, params: Array | float) -> Array:
        """Return a vector that is laid out like θ."""
        vector = np.empty(self.size)
        weights = vector[: self.n_weights].reshape(self.shape)
        weights[:, 0], weights[:, 1:], vector[self.n_weights :] = intercept, terms, params
        return vector

    def width(self, is_sparse: bool) -> int:
        return self.basis.width(is_sparse) + 3 * (self.shape[0] - 1)

    def expand(self, X: Matrix, params: Array, known: dict[Any, Matrix] | None = None) -> Terms:
        """Make the terms, apart from the parts that are `known`."""
        terms = Terms([], [], [])
        for part, span, own, shift, key in self._slots:
            matrix = known.get(key) if known else None
            if matrix is None:
                expansion = part.expand(X, params[own])
                matrix = expansion.terms if shift is None else shifted(expansion.terms, shift)
                if expansion.link_sums:
                    terms.learning.append((expansion, span))
            terms.parts.append(matrix)
            terms.spans.append(span)
        return terms

    @cached_property
    def _slots(self) -> list[tuple[Basis, slice, slice, Array | None, Any]]:
        """Each part, its place in the weights and parameters, its shift, and a key if fixed."""
        slots = []
        for part, terms, own in self.basis.layout:
            span, shift = slice(terms.start + 1, terms.stop + 1), self.shift[terms]
            key = (part, shift.tobytes()) if own.start == own.stop else None
            slots.append((part, span, own, shift if np.count_nonzero(shift) else None, key))
        return slots

    def scores(self, X: Matrix, theta: Array) -> Array:
        """Return the scores, less their origin, with one row per output."""
        weights, params = self.split(theta)
        return self.expand(X, params).combine(weights)

    def scored(self, block: Block, theta: Array) -> Scored:
        """Return a block's terms and scores. It keeps them, as the next pass may want the same."""
        last, key = block.cache, theta.tobytes()
        same = last is not None and last.design is self
        if same and last.key == key:
            return last
        weights, params = self.split(theta)
        if same and not last.terms.learning:
            terms = last.terms
        else:
            slots = zip(last.design._slots, last.terms.parts, strict=True) if last else ()
            known = {slot[-1]: matrix for slot, matrix in slots if slot[-1]}
            block.cache = last = None  # free the others before making more
            terms = self.expand(block.X, params, known)
        block.cache = Scored(self, key, weights, terms, terms.combine(weights))
        return block.cache

    def pull_back(self, weights: Array, terms: Terms, by_score: Array) -> Array:
        """Turn derivatives by the scores into derivatives by θ: the chain rule."""
        by_weight = terms.correlate(by_score).ravel()
        if not terms.learning:
            return by_weight
        return np.concatenate([by_weight, self.by_param(weights, terms.link_sums(by_score, 1))])

    def by_param(self, weights: Array, link_sums: Array) -> Array:
        """Weigh each link's sums by its term's coefficients, and add them up for each parameter."""
        terms, params = self.links
        pulls = (weights[:, 1 + terms] * link_sums).sum(axis=0)
        return np.bincount(params, pulls, self.size - self.n_weights)

    def to_user(self, theta: Array) -> Array:
        """Convert one vector, or a row per step."""
        user = theta.copy()
        weights, params = self.split(user)
        weights[..., 0] += self.origin + weights[..., 1:] @ self.constants
        if not self.basis.is_identity:
            weights[..., 1:] = self.basis.convert(weights[..., 1:], params, to_raw=True)
        return user

    def from_user(self, user: Array) -> Array:
        theta = user.copy()
        weights, params = self.split(theta)
        weights[:, 1:] = self.basis.convert(weights[:, 1:], params, to_raw=False)
        weights[:, 0] -= self.origin + weights[:, 1:] @ self.constants
        return theta

    @cached_property
    def constants(self) -> Array:
        """What each shifted term holds beside raw terms."""
        return self.basis.constants() - self.shift
