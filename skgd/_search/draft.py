"""The model that the search grows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from skgd._caching import cached_property
from skgd._objective import DenseObjective, Objective, Task
from skgd._search.loose_fit import head_start, loose_fit
from skgd._types import Array
from skgd.features.basis import Basis
from skgd.features.sums import Sum
from skgd.solvers.block_diagonal import BlockDiagonal
from skgd.solvers.problem import Point

# A guess that raises the loss by this share has overshot.
MARGIN = 0.05
# A loss below this share of the baseline is rounding error.
EXACT = 1e-15


@dataclass(frozen=True, eq=False)
class Draft:
    """A loose fit of some basis."""

    task: Task
    objective: Objective
    point: Point
    #: The basis for the real fit, with the same terms, if the objective's only stands in for it.
    chosen: Sum | None = None
    #: The data's, if it is that of the real fit too.
    curvature: BlockDiagonal | None = None

    @classmethod
    def first(cls, task: Task, basis: Sum) -> Draft:
        objective = task.objective(basis)
        return cls(task, objective, loose_fit(objective, head_start(objective, task.class_totals)))

    @cached_property
    def basis(self) -> Sum:
        design = self.objective.design
        return design.basis.with_params(design.split(self.point.theta)[1])

    def part(self, position: int) -> Any:
        return self.basis.parts[position]

    @property
    def weights(self) -> Array:
        return self.objective.design.split(self.point.theta)[0]

    @property
    def size(self) -> float:
        return self.objective.size_of(self.point.value)

    @property
    def freedom(self) -> int:
        """The dimensions in which a term can move the scores. Softmax ignores one of them."""
        return len(self.weights) - self.objective.loss.coupled

    @property
    def exact(self) -> bool:
        """Whether what is left is rounding error."""
        return self.size < EXACT * self.objective.baseline

    @property
    def least_dispersion(self) -> Array:
        """A floor under any estimate of the noise, so that rounding error is never a signal."""
        objective = self.objective
        if known := objective.loss.dispersion:  # labels are noisy, however well they are separated
            return np.full(len(self.weights), known * objective.weight / objective.count / 2)
        return EXACT * objective.null.unit**2 * objective.weight

    def objective_for(self, task: Task, basis: Sum) -> Objective:
        """Return the objective of the real fit, without measuring again what is known."""
        own = self.objective
        same = (own.penalty, own.options, own.loss) == (task.penalty, task.options, task.loss)
        if (
            same
            and self.task.stats is task.stats
            and not (task.needs_rows or self.task.matrix_free)
        ):
            return own
        objective = task.objective(basis, measured=own.moments if self.curvature else None)
        if self.curvature and isinstance(objective, DenseObjective):
            objective.adopt(self.curvature)
        return objective

    def span(self, position: int) -> Array:
        """Return where the coefficients of one part stand in a row of `weights`."""
        terms = self.basis.layout[position][1]
        return 1 + np.arange(terms.start, terms.stop)

    def start_for(self, objective: Objective, weights: Array, order: Any = slice(None)) -> Point:
        """Return the point of another objective whose terms are these, in `order`.

        `weights` are this draft's, with those of any new terms last.
        """
        own, other = self.objective.design, objective.design
        shift = np.pad(own.shift, (1, weights.shape[1] - own.shape[1]))[order][1:]
        weights = weights[:, order].copy()
        if len(self.task.class_totals):  # the rows may have other shares of the classes
            weights[:, 0] += objective.null.scores - self.objective.null.scores
        weights[:, 0] += (own.origin - other.origin) + weights[:, 1:] @ (other.shift - shift)
        return objective.evaluate(
            np.append(np.where(other.split(objective.frozen)[0], 0, weights), other.basis.params)
        )

    def changed(self, position: int, part: Basis, sources: Array, guess: Array) -> Draft:
        """Replace one part, and refit from a `guess` at the weights, with new terms last.

        `sources` says where each of the part's coefficients stands in a row of `guess`.
        """
        terms, width = self.basis.layout[position][1], self.weights.shape[1]
        order = np.r_[: 1 + terms.start, sources, 1 + terms.stop : width]
        objective = self.task.objective(self.basis.replaced(position, part))
        point = self.start_for(objective, guess, order)
        if not point.value < self.point.value + MARGIN * self.size:
            unchanged = np.pad(self.weights, [(0, 0), (0, guess.shape[1] - width)])
            plain = self.start_for(objective, unchanged, order)
            point = point if point.value < plain.value else plain
        return Draft(self.task, objective, loose_fit(objective, point))

    def extended(self, position: int, part: Basis, guess: Array) -> Draft:
        """Replace one part by one that has more terms at its end."""
        n_new = part.n_terms - len(self.span(position))
        added = self.weights.shape[1] + np.arange(n_new)
        guess = np.pad(guess, [(0, 0), (0, self.weights.shape[1] + n_new - guess.shape[1])])
        return self.changed(position, part, np.append(self.span(position), added), guess)


def best_start(objective: Objective, task: Task, draft: Draft | None) -> Point:
    """Return the draft's point under another objective or, without a draft, a head start."""
    if draft is None:
        return head_start(objective, task.class_totals)
    if objective is draft.objective:  # its point may rest on a step that was taken on trust
        return objective.evaluate(draft.point.theta)
    return draft.start_for(objective, draft.weights)
