"""What a loss is."""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import brentq

from skgd._types import Array
from skgd.storage import Configurable

# The relative step at which a central difference has its least error: the cube root of 2⁻⁵².
DIFFERENCE_STEP = 6e-6
# A row on which the loss is flat keeps this much curvature, so that a Newton step is finite.
LEAST_CURVATURE = 1e-30


class TargetStats(NamedTuple):
    """What is known of the training targets."""

    #: Of each numeric target; empty for labels.
    mean: Array
    variance: Array
    #: The weight of each class; empty for numeric targets.
    class_totals: Array
    #: Returns the targets and the weights of a sample. On Dask that costs a pass.
    sample: Callable[[], tuple[Array, Array | None]]


class NullModel(NamedTuple):
    """The best model that ignores X."""

    scores: Array
    #: Per output, the size of a change in the score that matters.
    unit: Array
    #: The size of the loss, against which rounding and divergence are judged.
    baseline: float
    #: Its mean loss, if that is known, and the share of labels that it gets right.
    value: float = np.inf
    accuracy: float = 0.0


class Loss(Configurable):
    """The base class of the regressor's losses.

    A subclass defines `value` and `gradient`, and may define `curvature` and `inverse_link`. They
    get one-dimensional arrays and return one number per row. The value may be negative. Settings
    are stored by ``__init__`` as in any scikit-learn estimator.

    Examples
    --------
    >>> import numpy as np
    >>> from skgd import GDLinearRegressor
    >>> class Counts(Loss):
    ...     def value(self, y, score):
    ...         return np.exp(score) - y * score
    ...     def gradient(self, y, score):
    ...         return np.exp(score) - y
    ...     def inverse_link(self, score):
    ...         return np.exp(score)
    >>> GDLinearRegressor(loss=Counts()).fit([[0], [1], [2]], [3, 6, 12]).predict([[3]]).round(3)
    array([24.])
    """

    #: A lower bound of the value.
    floor = -np.inf
    #: Whether the loss is a multiple of ``(score − y)²``, so that one matrix stands for all rows.
    quadratic = False
    #: Whether it depends on ``score − y`` alone, so that both can be measured from a near origin.
    shift_invariant = False
    #: Whether its second derivative by a row's scores is ``diag(h) − h·hᵀ``, and not ``diag(h)``.
    coupled = False
    #: The variance of the gradient per unit of curvature; None if it must be estimated.
    dispersion: float | None = None
    #: Whether it has `check_targets`, and whether it has a ``scale_`` that `with_scale` sets.
    restricts_targets = needs_scale = False
    scale_: Any
    #: If it has a scale: the mean curvature of the rows that the scale was measured on.
    mean_curvature: Any
    #: The mean loss without the share of outliers, which would make every real change look small.
    bulk_value = np.inf
    #: Whether it has an expected curvature beside the observed one, and whether it now gives that.
    has_expectation = _expected = False

    def __init_subclass__(cls, **options: Any) -> None:
        """A subclass with a new value or gradient inherits no claim about the old one."""
        super().__init_subclass__(**options)
        claims = (
            "floor",
            "quadratic",
            "shift_invariant",
            "curvature",
            "curvatures",
            "evaluate",
            "null_model",
            "has_expectation",
        )
        if {"value", "gradient"} & set(vars(cls)):
            for name in set(claims) - set(vars(cls)):
                setattr(cls, name, vars(Loss)[name])

    def value(self, y: Array, score: Array) -> Array:
        """Return each row's loss."""
        raise NotImplementedError(f"{type(self).__name__} must define value(y, score).")

    def gradient(self, y: Array, score: Array) -> Array:
        """Return the derivative of each row's loss by its score."""
        raise NotImplementedError(f"{type(self).__name__} must define gradient(y, score).")

    def curvature(self, y: Array, score: Array) -> Array:
        """Return the second derivative. The default takes central differences."""
        step = DIFFERENCE_STEP * (np.abs(score) + (np.abs(score).mean() or 1))
        return (self.gradient(y, score + step) - self.gradient(y, score - step)) / (2 * step)

    def inverse_link(self, score: Array) -> Array:
        """Return the prediction for a score. The default is the score itself."""
        return score

    # A fit calls the methods below on blocks, whose scores have one row per output.

    def evaluate(self, y: Array, scores: Array, w: Array | None) -> tuple[float, float, Array]:
        """Return the weighted sums of the loss and of the right labels, and weighted gradients."""
        values, gradient = (self._on_block(f, y, scores) for f in (self.value, self.gradient))
        return weighted_sum(values.sum(axis=0), w), 0.0, gradient if w is None else gradient * w

    def curvatures(self, y: Array, scores: Array) -> Array:
        """Return ``h``, which is positive and shaped like the scores."""
        return np.maximum(self._on_block(self.curvature, y, scores), LEAST_CURVATURE)

    def expected(self) -> Self:
        """Return the loss with its expected curvature, Fisher's information."""
        if not self.has_expectation:
            return self
        twin = copy(self)
        twin._expected = True
        return twin

    def noise_scale(self, score: Array) -> Array | float:
        """Return what the deviation of a target is proportional to."""
        return 1.0

    def bound(self, score: Array, error: Array) -> Array:
        """Return the end of an interval of predictions, given the signed `error` of the score."""
        return self.inverse_link(score + error)

    def check_settings(self) -> None:
        """Refuse settings that make no sense."""

    def check_targets(self, low: Array, high: Array, complete: bool) -> None:
        """Refuse targets by their range. A batch of a stream is not `complete`."""

    def with_scale(self, y: Array, scores: Array | None, w: Array | None) -> Self:
        """Return the loss with the scale of these residuals; without scores, of the targets."""
        return self

    def sharpened(self, y: Array, scores: Array, w: Array | None) -> Self:
        """Return the loss with a sharper corner, if it has one that is still too round."""
        return self

    def first_rate(self, promise: float, value: float) -> float:
        """Return the share of a long Newton step to try, given the fall that its slope promises."""
        return 1.0

    def null_model(self, targets: TargetStats, fit_intercept: bool) -> NullModel:
        y, w = targets.sample()
        best = np.array([self._best_constant(column, w) for column in y.T])
        scores = np.repeat(best[:, None], len(y), axis=1)
        squares = np.average(self._on_block(self.gradient, y, scores) ** 2, axis=1, weights=w)
        bend = np.average(self.curvatures(y, scores), axis=1, weights=w)
        # For squared error these are the target's deviation and its variance.
        unit, baseline = np.sqrt(squares) / bend, float(np.sum(squares / bend / 2))
        return NullModel(best, np.where(unit > 0, unit, 1), baseline or 1.0)

    def _best_constant(self, y: Array, w: Array | None) -> float:
        """Double a step until the slope changes its sign, and find the root in between."""

        def slope(score: float) -> float:
            return weighted_sum(self._on_block(self.gradient, y, np.full((1, len(y)), score)), w)

        near = 0.0 if np.isfinite(slope(0.0)) else float(y.mean())
        step = -np.sign(slope(near)) * (abs(near) / 2 or 1)
        while np.isfinite(near + step) and near + step != near:
            far = slope(near + step)
            if not np.isfinite(far):
                step /= 2
            elif far * step >= 0:
                return brentq(slope, near, near + step, xtol=1e-300, rtol=1e-12, disp=False)
            else:
                near, step = near + step, 2 * step
        return near if np.isfinite(near + step) and abs(near) < 1e100 else 0.0

    def _on_block(self, function: Callable[..., Array], y: Array, scores: Array) -> Array:
        result = np.asarray(function(y.T.flatten(), scores.flatten()), dtype=np.float64)
        if result.shape != (scores.size,):
            raise ValueError(
                f"{type(self).__name__}.{function.__name__} returned shape {result.shape} for "
                f"{scores.size} rows. It must return one number per row."
            )
        return result.reshape(scores.shape)


def weighted_sum(values: Array, w: Array | None) -> float:
    return float(values.sum() if w is None else values.ravel() @ w)
