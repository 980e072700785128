"""Follow the scale of a robust loss along a stream.

A small batch can be fitted almost exactly, so its residuals say nothing about the noise. The scale
comes instead from the errors that the model made on the latest rows before it learned them.
"""

from dataclasses import replace

import numpy as np

from skgd._fitting.fit import Fit
from skgd._model import Residuals
from skgd._objective import QuadraticSummary, Task
from skgd._search import with_first_scale, with_weak_prior
from skgd._types import Array
from skgd.losses import Loss
from skgd.losses.robust import RobustLoss

# The errors that count are those of the later half of the stream, but at least so many ...
FEWEST_ERRORS = 20
# ... and at most so many are kept for the next batch.
MOST_ERRORS = 1000
# Even the youngest stream waits for so many errors: of fewer, one outlier would be the median.
MEDIAN_ERRORS = 3
# The scale is renewed when the rows have doubled, or sooner if it is off by this factor.
SCALE_DRIFT = 2
# With fewer rows per term than this, a scale that was far off means that the model was too.
YOUNG_ROWS = 30


def with_running_scale(task: Task, fit: Fit) -> tuple[Task, Fit]:
    """Return the task of a batch with a scale for its loss, and the fit to add the batch to."""
    model = fit.model
    is_same_loss = repr(task.loss) == repr(model.loss)
    old = model.loss if is_same_loss else with_first_scale(task).loss
    assert isinstance(old, RobustLoss)
    block = task.stats.representative.whole()
    scores = model.scores(block.X)
    weights = np.ones(len(block.y)) if block.w is None else block.w
    count = model.count + task.rows.n_rows
    recent = _with_earlier(np.vstack([scores - block.y.T, weights]), fit, count)
    memory = replace(fit.memory, recent_errors=recent[:, -MOST_ERRORS:].copy())
    fit = replace(fit, memory=memory)
    if recent.shape[1] < np.clip(count / 2, MEDIAN_ERRORS, FEWEST_ERRORS):
        return replace(task, loss=old), fit

    # Rows that all have the batch's typical score, and differ from it by these errors.
    typical = np.median(scores, axis=1, keepdims=True)
    y, w = (typical - recent[:-1]).T, recent[-1]
    new = old.with_scale(y, typical, w)
    # The curvature is wanted at the optimum, and not where a biased model now stands.
    new = new.sharpened(y, new.best_constants(y, w)[:, None], w)
    drift = np.max(np.maximum(new.scale_ / old.scale_, old.scale_ / new.scale_))
    if drift < SCALE_DRIFT:
        return replace(task, loss=new if model.rows_have_doubled(count) else old), fit
    if model.count < YOUNG_ROWS * model.design.shape[1]:
        fit = _discounted(fit, new, drift**-2)  # as by the inverse of a variance
    return replace(task, loss=new), fit


def with_recent_noise(fit: Fit) -> Fit:
    """Let standard errors and intervals rest on the latest errors too."""
    model, recent = fit.model, fit.memory.recent_errors
    if model.covariance is None or recent is None or len(recent.T) < FEWEST_ERRORS:
        return fit
    errors, weights = recent[:-1], recent[-1]
    zeros = np.zeros(errors.T.shape)  # as targets, so that the errors are the scores
    gradients = model.loss.evaluate(zeros, errors, None)[2]
    curvatures = model.loss.expected().curvatures(zeros, errors)
    pearson = np.average(gradients**2 / curvatures, axis=1, weights=weights)
    covariance = replace(model.covariance, pearson=pearson)
    residuals = Residuals.of(-errors, weights, len(weights))
    return replace(fit, model=replace(model, covariance=covariance, residuals=residuals))


def _with_earlier(batch: Array, fit: Fit, count: float) -> Array:
    if fit.memory.recent_errors is None:
        return batch
    n_errors = int(max(batch.shape[1], count / 2, FEWEST_ERRORS))
    return np.hstack([fit.memory.recent_errors, batch])[:, -n_errors:]


def _discounted(fit: Fit, loss: Loss, factor: float) -> Fit:
    """Give less weight to rows that were learned under a wrong scale.

    Under too large a one, outliers have passed for ordinary rows. Under too small a one, a quantile
    is far too sure of them, and would never move again.
    """
    summary = fit.memory.summary
    if not isinstance(summary, QuadraticSummary):
        return fit
    model = replace(fit.model, penalty=with_weak_prior(fit.model.penalty, loss, fit.model.count))
    return replace(fit, model=model, memory=replace(fit.memory, summary=summary.weighted(factor)))
