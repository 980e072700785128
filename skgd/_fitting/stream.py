"""Sum up the rows of a fit or a batch, so that later batches can be added to them."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from skgd._data.matrices import is_dense
from skgd._objective.assemble import Memory
from skgd._objective.class_moments import ClassMoments
from skgd._objective.design import Design
from skgd._objective.least_squares import LeastSquares
from skgd._objective.objective import Objective, Past
from skgd._objective.wide import MAX_STREAM_ENTRIES
from skgd._search.rough import rough_fit
from skgd.features import Linear
from skgd.solvers._curvature import Curvature
from skgd.solvers._problem import Point


def past_of(objective: Objective, point: Point, used: Curvature | None = None) -> Past | None:
    """Sum up the rows for later batches. A curvature that the descent `used` saves a pass."""
    if isinstance(objective, LeastSquares):
        return None
    weight, ridge = objective.weight, objective.penalty.ridge
    if used is None:
        curvature = objective.data_curvature(point.theta)
    else:
        whole = used.as_array()
        curvature = weight * (whole - (np.diag(ridge) if whole.ndim == 2 else ridge))
    penalty, pull = objective.penalty.evaluate(point.theta)
    value, gradient = weight * (point.value - penalty), weight * (point.gradient - pull)
    return Past(point.theta, float(value), gradient, curvature, float(weight * point.accuracy))


def require_exact(objective: Objective, past: Past | None) -> None:
    """Least squares promises the answer of one fit to all rows, which a diagonal cannot give."""
    if past and objective.quadratic and past.curvature.ndim == 1:
        raise ValueError(
            f"This model has {len(past.theta):,} parameters, so partial_fit can give the exact "
            "least-squares answer only if it sees all rows itself, and at most "
            f"{MAX_STREAM_ENTRIES:,} pairs of terms occur together. Use fit, which takes Dask "
            "data too, or solver='adam', which keeps nothing of earlier rows."
        )


def with_classes(
    objective: Objective, point: Point, past: Past, memory: Memory | None, n_classes: int
) -> tuple[Point, Past, ClassMoments, Past | None]:
    """Note the batch's classes, and sum up the stream anew if their shares have shifted."""
    design, row_weight = objective.design, objective.weight / objective.count
    earlier = memory.classes if memory else None
    fitted = (memory.fitted if earlier else memory.past) if memory else None
    cross = is_dense(past.curvature) and past.curvature.ndim == 2
    params = design.split(point.theta)[1]
    classes = ClassMoments.of(objective.rows, design, params, n_classes, cross)
    classes = classes.after(earlier, row_weight)
    if not classes.have_shifted(row_weight):
        return point, past, classes, fitted

    # The synthetic rows are terms already, so the map's parameters must stay where they are.
    n, linear = design.n_weights, Linear()
    linear.params_, linear.n_terms_ = np.empty(0), len(design.shift)
    synthetic = replace(
        objective,
        design=Design(linear, 0 * design.shift, design.origin),
        rows=classes.synthetic_rows(),
        past=fitted and fitted.head(n),
    )
    reached = rough_fit(synthetic, synthetic.evaluate(np.zeros(n)), 1e-6)
    head = past_of(synthetic, reached)
    assert head is not None
    tail = (past.curvature if past.curvature.ndim == 1 else past.curvature.diagonal())[n:]
    if head.curvature.ndim == 1:
        curvature = np.append(head.curvature, tail)
    else:
        curvature = sparse.block_diag([head.curvature, np.diag(tail)], format="csr")
        curvature = curvature.toarray() if cross else curvature
    theta = np.append(head.theta, params)
    past = Past(theta, head.value, np.append(head.gradient, 0 * params), curvature, head.hits)
    point = reached._replace(theta=theta, gradient=np.append(reached.gradient, 0 * params))
    return point, past, replace(classes.settled(row_weight), renewed=True), fitted
