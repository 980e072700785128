"""The model that the search grows."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skgd._caching import cached_property
from skgd._objective.assemble import Task
from skgd._objective.design import Design
from skgd._objective.objective import Objective
from skgd._search.rough import head_start, rough_fit
from skgd._types import Array
from skgd.features import FeatureMap, Joined
from skgd.features.waves import Waves
from skgd.solvers._problem import Point

# A guess that raises the loss by this share has overshot; one that lowers it by less is slight.
MARGIN = 0.05
# A loss below this share of the baseline is rounding error.
EXACT = 1e-15
# Below this share of the waves' squares, a loss could show the errors of rough ones as signal.
QUIET = 1e-5


@dataclass(frozen=True, eq=False)
class Model:
    """A rough fit of some feature map."""

    task: Task
    objective: Objective
    point: Point
    #: Sums over the rows that were made for this fit, and may be asked for again.
    known: dict[str, Any] = field(default_factory=dict)
    #: By the position of a `Cycles`, the columns on which it has no more waves to find.
    searched: dict[int, list[int]] = field(default_factory=dict)

    @classmethod
    def first(cls, task: Task, parts: list[FeatureMap]) -> Model:
        objective = task.objective(Joined(parts))
        return cls.fitted(task, objective, head_start(task, objective))

    @classmethod
    def fitted(cls, task: Task, objective: Objective, start: Point) -> Model:
        """Fit from `start`, and turn to exact waves if the errors of rough ones could show."""
        model = cls(task, objective, rough_fit(objective, start))
        parts = enumerate(model.feature_map.parts)
        waves = [model.weights[:, model.span(i)] for i, part in parts if isinstance(part, Waves)]
        audible = model.point.value < QUIET * sum(np.vdot(coef, coef) for coef in waves)
        if not task.rough or objective.loss.classifies or not audible:
            return model
        task = replace(task, rough=False)
        objective = task.objective(model.feature_map, replace(objective.design, rough=False))
        return cls.fitted(task, objective, objective.evaluate(model.point.theta))

    @cached_property
    def feature_map(self) -> Joined:
        design = self.objective.design
        assert isinstance(design.feature_map, Joined)
        return design.feature_map._with_params(design.split(self.point.theta)[1].copy())

    @property
    def weights(self) -> Array:
        return self.objective.design.split(self.point.theta)[0]

    @property
    def freedom(self) -> int:
        """The dimensions in which a term can move the scores. Softmax ignores one of them."""
        return len(self.weights) - self.objective.loss.coupled

    def weights_for(self, design: Design) -> Array:
        """Return the weights that give the same scores under a design with other shifts."""
        own, weights = self.objective.design, self.weights.copy()
        weights[:, 0] += (own.origin - design.origin) + weights[:, 1:] @ (design.shift - own.shift)
        return weights

    def span(self, position: int) -> Array:
        """Return where the coefficients of one part stand in a row of `weights`."""
        terms = list(self.feature_map._layout())[position][1]
        return 1 + np.arange(terms.start, terms.stop)

    def rearranged(self, position: int, sources: Array) -> Array:
        """Return the positions in a row of `weights`, with `sources` for those of one part."""
        terms = list(self.feature_map._layout())[position][1]
        return np.r_[: 1 + terms.start, sources, 1 + terms.stop : self.weights.shape[1]]

    def changed(self, position: int, part: FeatureMap, sources: Array, guess: Array) -> Model:
        """Replace one part, and refit from a `guess` at the weights, with new terms last.

        `sources` says where each of the part's coefficients stands in a row of `guess`.
        """
        parts = list(self.feature_map.parts)
        order, width = self.rearranged(position, sources), self.weights.shape[1]
        parts[position] = part
        objective = self.task.objective(Joined(parts))
        design, n_new = objective.design, guess.shape[1] - width
        shift = np.pad(self.objective.design.shift, (1, n_new))[order[1:]]

        def evaluate(weights: Array) -> Point:
            weights = weights[:, order]
            weights[:, 0] += weights[:, 1:] @ (design.shift - shift)
            theta = np.append(weights, design.feature_map.params_)
            return objective.evaluate(np.where(objective.frozen, 0, theta))

        point = guessed = evaluate(guess)
        if not point.value < (1 + MARGIN) * self.point.value:
            plain = evaluate(np.pad(self.weights, [(0, 0), (0, n_new)]))
            point = point if point.value < plain.value else plain
        # In least squares the guess has the best weights, and a slight change moves no frequency.
        slight = abs(point.value - self.point.value) < MARGIN * self.point.value
        if slight and point is guessed and not (objective.loss.classifies or len(part.params_)):
            return Model(self.task, objective, point)
        return Model.fitted(self.task, objective, point)

    def extended(self, position: int, part: FeatureMap, guess: Array) -> Model:
        """Replace one part by one that has more terms at its end."""
        added = np.arange(self.weights.shape[1], guess.shape[1])
        return self.changed(position, part, np.append(self.span(position), added), guess)

    def remarked(self, position: int, part: FeatureMap) -> Model:
        """Replace one part by one with the same terms, which may learn other frequencies."""
        parts = list(self.feature_map.parts)
        parts[position] = part
        design = replace(self.objective.design, feature_map=Joined(parts))
        theta = np.append(self.weights, design.feature_map.params_)
        point = Point(theta, self.point.value, np.zeros(len(theta)))  # a fit has no slope left
        return Model(self.task, replace(self.objective, design=design), point)

    @property
    def exact(self) -> bool:
        """Whether what is left is rounding error."""
        return self.point.value < EXACT * self.objective.baseline

    @property
    def least_dispersion(self) -> Array:
        """A floor under any estimate of the noise, so that rounding error is never a signal."""
        objective = self.objective
        if objective.loss.classifies:  # labels are noisy, however well they are separated
            return objective.unit * objective.weight / objective.count / 2
        return EXACT * objective.unit**2 * objective.weight
