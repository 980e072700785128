"""The layout of the parameter vector, and the scores that it gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skgd._caching import cached_property
from skgd._data.blocks import Block
from skgd._data.matrices import shifted
from skgd._objective.terms import Terms
from skgd._types import Array, Matrix
from skgd.features import FeatureMap, Joined


@dataclass(eq=False)
class Design:
    """``scores = origin + intercept + (terms(X; params) − shift) · coef``.

    The vector θ holds, for each output, the intercept and then the coefficients; the map's
    parameters come last. The user's parameters have the same layout, for raw terms and no shifts.
    """

    feature_map: FeatureMap
    shift: Array
    origin: Array
    #: Whether four digits of each term are enough, as they are for curvature and for the search.
    rough: bool = False

    def __post_init__(self) -> None:
        self.shape = len(self.origin), 1 + len(self.shift)
        self.n_weights = self.shape[0] * self.shape[1]
        self.size = self.n_weights + len(self.feature_map.params_)

    @cached_property
    def links(self) -> tuple[Array, Array]:
        return self.feature_map._links()

    def split(self, theta: Array) -> tuple[Array, Array]:
        """Return views of the weights (..., n_outputs, 1 + n_terms) and of the map's parameters."""
        weights = theta[..., : self.n_weights].reshape(theta.shape[:-1] + self.shape)
        return weights, theta[..., self.n_weights :]

    def spread(self, intercept: float, terms: Array | float, params: Array | float) -> Array:
        """Return a vector laid out like θ, with the same values for each output."""
        vector = np.empty(self.size)
        weights = vector[: self.n_weights].reshape(self.shape)
        weights[:, 0], weights[:, 1:], vector[self.n_weights :] = intercept, terms, params
        return vector

    def width(self, is_sparse: bool) -> int:
        return self.feature_map._width(is_sparse, self.rough) + 3 * (self.shape[0] - 1)

    def expand(self, X: Matrix, params: Array, fixed: Sequence[Matrix] = ()) -> Terms:
        """Make the terms, apart from those that are `fixed` already: one entry or None per part."""
        terms = Terms([], [], [])
        for position, (part, span, own, shift) in enumerate(self._layout):
            matrix = fixed[position] if fixed else None
            if matrix is None:
                expansion = part._expand(X, params[own], self.rough)
                matrix = expansion.terms if shift is None else shifted(expansion.terms, shift)
                if expansion.turns:
                    terms.learning.append((expansion, span))
            terms.parts.append(matrix)
            terms.spans.append(span)
        return terms

    @cached_property
    def _layout(self) -> list[tuple[FeatureMap, slice, slice, Array | None]]:
        """Each part, the positions of its weights and its parameters, and its shift if any."""
        layout = []
        for part, terms, own in Joined(self.feature_map._leaves())._layout():
            span, shift = slice(terms.start + 1, terms.stop + 1), self.shift[terms]
            layout.append((part, span, own, shift if np.count_nonzero(shift) else None))
        return layout

    def scores(self, X: Matrix, theta: Array) -> Array:
        """Return the scores, less their origin, with one row per output."""
        weights, params = self.split(theta)
        return self.expand(X, params).combine(weights)

    def scored(self, block: Block, theta: Array) -> Scored:
        """Return a block's terms and scores. It keeps them, as the next pass may want the same."""
        last, key = block.note, theta.tobytes()
        last = last if last and last.design is self else None
        if last and last.key == key:
            return last
        weights, params = self.split(theta)
        if last and not last.terms.learning:
            terms = last.terms
        else:
            fixed = last.terms.fixed() if last else []
            block.note = last = None  # free the others before making more
            terms = self.expand(block.X, params, fixed)
        block.note = Scored(self, key, weights, terms, terms.combine(weights))
        return block.note

    def pull_back(self, weights: Array, terms: Terms, by_score: Array) -> Array:
        """Turn derivatives by the scores into derivatives by θ."""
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
        weights[..., 0] += self.origin + weights[..., 1:] @ self._constants
        if not self.feature_map._is_plain:
            weights[..., 1:] = self.feature_map._rebase(weights[..., 1:], params, 1)
        return user

    def from_user(self, user: Array) -> Array:
        theta = user.copy()
        weights, params = self.split(theta)
        weights[:, 1:] = self.feature_map._rebase(weights[:, 1:], params, -1)
        weights[:, 0] -= self.origin + weights[:, 1:] @ self._constants
        return theta

    @cached_property
    def _constants(self) -> Array:
        return self.feature_map._constants() - self.shift


class Scored(NamedTuple):
    """A block's terms and scores under one design, at the θ whose bytes are `key`."""

    design: Design
    key: bytes
    weights: Array
    terms: Terms
    scores: Array
