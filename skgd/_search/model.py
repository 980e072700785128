"""The model that the search grows."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from skgd._objective.assemble import Task, on_sample
from skgd._objective.curved import DenseObjective
from skgd._objective.design import Design
from skgd._objective.objective import Objective
from skgd._types import Array
from skgd.features import FeatureMap, Joined
from skgd.features.waves import Waves
from skgd.solvers._descend import Descent, Stopping, descend
from skgd.solvers._preconditioned import Preconditioned
from skgd.solvers._problem import Point
from skgd.solvers._stepper import Pace

# A rough fit ends with the first step that removes less than this share of the loss.
ROUGH_GAIN, ROUGH_STEPS = 0.01, 30
# A guess whose loss is this many times the last one has overshot.
OVERSHOT = 1.05
# A loss below this share of the baseline is rounding error.
EXACT = 1e-15
# Below this share of the waves' squares, a loss could show the errors of rough ones as signal.
QUIET = 1e-5
# A start from a sample reads between so many rows per term, if that is at most a fifth of them.
START_ROWS_PER_TERM, START_SHARE = (100, 700), 5


def rough_fit(objective: Objective, start: Point) -> Point:
    def levelled(descent: Descent) -> bool:
        return descent.previous.value - descent.point.value <= ROUGH_GAIN * descent.point.value

    stepper = Preconditioned(objective, Pace(), trusted=2 * ROUGH_GAIN)
    return descend(stepper, start, Stopping(ROUGH_STEPS, 1e-9), watch=levelled).point


def head_start(task: Task, objective: Objective) -> Point:
    """Return the best model that ignores X or, for a large fit, a rough fit to a sample."""
    theta = task.plain_start(objective)
    if task.totals is None or not isinstance(objective, DenseObjective) or objective.past:
        return objective.evaluate(theta)
    width, shares = objective.design.shape[1], task.totals / task.totals.sum()
    # If it can be, this is the sample that rough curvature reads.
    fewest, most = (n * width for n in START_ROWS_PER_TERM)
    size = max(min(objective.sample_size, most), fewest)
    overfits = shares.min() * size < 10 * width
    if objective.sample_size < objective.n_rows >= size * START_SHARE and not overfits:
        small = on_sample(objective, size)
        point = objective.evaluate(rough_fit(small, small.evaluate(theta)).theta)
        if point.value < -shares @ np.log(shares):
            return point
    return objective.evaluate(theta)


@dataclass(frozen=True, eq=False)
class Model:
    """A rough fit of some feature map."""

    task: Task
    objective: Objective
    point: Point
    #: Sums over the rows that were made for this fit, and may be asked for again.
    known: dict[str, Any] = field(default_factory=dict)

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

    def changed(self, position: int, part: FeatureMap, sources: Array, guess: Array) -> Model:
        """Replace one part, and refit from a `guess` at the weights, with new terms last.

        `sources` says where each of the part's coefficients stands in a row of `guess`.
        """
        parts = list(self.feature_map.parts)
        start = 1 + sum(before.n_terms_ for before in parts[:position])
        stop, width = start + parts[position].n_terms_, self.weights.shape[1]
        order = np.concatenate([np.arange(start), sources, np.arange(stop, width)])
        parts[position] = part
        objective = self.task.objective(Joined(parts))
        design, n_new = objective.design, guess.shape[1] - width
        shift = np.pad(self.objective.design.shift, (1, n_new))[order[1:]]

        def evaluate(weights: Array) -> Point:
            weights = weights[:, order]
            weights[:, 0] += weights[:, 1:] @ (design.shift - shift)
            theta = np.append(weights, design.feature_map.params_)
            return objective.evaluate(np.where(objective.frozen, 0, theta))

        point = evaluate(guess)
        if not point.value < OVERSHOT * self.point.value:
            plain = evaluate(np.pad(self.weights, [(0, 0), (0, n_new)]))
            point = point if point.value < plain.value else plain
        elif not (objective.loss.classifies or objective.quadratic or len(part.params_)):
            return Model(self.task, objective, point)  # in least squares that guess is the optimum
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
        point = Point(theta, self.point.value, np.zeros(len(theta)))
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
