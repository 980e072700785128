"""Add one batch of rows to a model."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from skgd._data import Block, Census, MemoryRows, is_dense
from skgd._fitting.class_moments import ClassMoments
from skgd._fitting.fit import Fit, Memory, Streamed
from skgd._fitting.running_scale import MOST_ERRORS, with_recent_noise, with_running_scale
from skgd._fitting.start import Given, fresh_start, given_start, resumed_start
from skgd._model import Design
from skgd._objective import MAX_STREAM_ENTRIES, Earlier, Objective, QuadraticSummary, Task
from skgd._penalty import ElasticNet
from skgd._search import loose_fit, relearned
from skgd.features import FeatureMap
from skgd.features.polynomial import LinearBasis
from skgd.features.sums import Sum
from skgd.solvers.descend import Stopping, descend
from skgd.solvers.history import Trace
from skgd.solvers.problem import Point
from skgd.solvers.solver import Solver
from skgd.solvers.verdict import judge

# Later batches move the optimum by far more than the first of these. Least squares is exact.
STREAM_TOL, EXACT_TOL = 1e-3, 1e-6
# With fewer rows than this, a stream learns no strengths.
STREAM_ROWS = 200


def learn_batch(
    task: Task, feature_map: FeatureMap, solver: Solver, max_iter: int, fit: Fit | None
) -> Fit:
    task = _for_stream(task, solver, fit)
    if fit is None:
        objective, start, _ = fresh_start(task, feature_map, Given(), solver)
        return _descend(task, feature_map, objective, start, solver, max_iter, None)
    if fit.memory.only_row is not None:
        fit = _replayed(task, feature_map, solver, max_iter, Block(*fit.memory.only_row))
    if task.loss.needs_scale:
        task, fit = with_running_scale(task, fit)
    summary = None if solver.in_user_units else fit.memory.summary
    earlier = Earlier(fit.model.moments, _census_so_far(fit), summary)
    objective, start = resumed_start(task, fit.model, Given(), solver, earlier)
    past = objective.past
    if past and past.curvature.ndim == 1 and objective.quadratic and not fit.memory.approximate:
        raise ValueError(
            f"This model has {len(past.theta):,} parameters, so partial_fit can give the exact "
            "least-squares answer only if it sees all rows itself, and at most "
            f"{MAX_STREAM_ENTRIES:,} pairs of terms occur together. Use fit, which takes Dask "
            "data too, or solver='adam', which keeps nothing of earlier rows."
        )
    if _is_due(objective, fit) and not solver.in_user_units:
        objective = replace(objective, penalty=relearned(objective, start, fit.model))
        start = objective.evaluate(start.theta)
    fit = _descend(task, fit.model.feature_map, objective, start, solver, max_iter, fit)
    is_small_batch = task.rows.n_rows < MOST_ERRORS
    return with_recent_noise(fit) if task.loss.needs_scale and is_small_batch else fit


def _census_so_far(fit: Fit) -> Census:
    """A small batch can look like a table of counts by chance, so later batches may overturn that.

    What `fit` found in a whole data set stands.
    """
    is_stream = fit.history.stop_reason == "partial_fit"
    return fit.model.census if is_stream and fit.model.census else Census(fit.model.count)


def _is_due(objective: Objective, fit: Fit) -> bool:
    """Strengths are learned anew whenever the rows have doubled, once there are enough of them."""
    doubled = fit.model.rows_have_doubled(objective.count)
    learned = fit.model.penalty.l2 is None or bool(objective.penalty.strengths)
    enough = objective.count > max(STREAM_ROWS, 2 * objective.design.shape[1])
    return doubled and learned and enough and objective.options.learns_map


def _for_stream(task: Task, solver: Solver, fit: Fit | None) -> Task:
    task.stats.complete = False
    task = replace(task, needs_rows=solver.in_user_units, stream=True)
    if task.loss.quadratic or solver.in_user_units:
        return task
    # A few rows may have no optimum, and a fit that runs away keeps nothing of them.
    lopsided = bool(fit and fit.memory.classes and fit.memory.classes.lopsided)
    options = replace(
        task.options, intercept_prior=len(task.class_totals) > 0, learns_map=not lopsided
    )
    return replace(task, penalty=replace(task.penalty, l2=task.penalty.l2 or None), options=options)


def _replayed(
    task: Task, feature_map: FeatureMap, solver: Solver, max_iter: int, row: Block
) -> Fit:
    """A model of one row is centred on it, and so holds it. Fit it again under a wider design."""
    wider = (
        task
        if task.rows.n_rows > 1
        else task.on(MemoryRows.joined([row, task.rows.sample(1).whole()]))
    )
    wide = fresh_start(wider, feature_map, Given(), solver).objective
    design = wide.design
    task = task.on(MemoryRows.joined([row])).counted(seek_copies=False)
    if task.loss.needs_scale:
        task = replace(task, loss=wide.loss, penalty=wide.penalty)
    objective = task.objective(design.basis, design)
    start = given_start(objective, design.fill(0, 0, design.basis.params), Given())
    start = start if solver.in_user_units else objective.evaluate(objective.null_theta())
    return _descend(task, feature_map, objective, start, solver, max_iter, None)


def _descend(
    task: Task,
    feature_map: FeatureMap,
    objective: Objective,
    start: Point,
    solver: Solver,
    max_iter: int,
    fit: Fit | None,
) -> Fit:
    """Take one step of a textbook rule, or else go to the optimum, and record that as one step."""
    tol = EXACT_TOL if objective.quadratic else STREAM_TOL
    stopping = Stopping(1, None) if solver.in_user_units else Stopping(max_iter, tol)
    descent = descend(objective, solver, start, stopping, fit.checkpoint if fit else None)
    # Batches differ, so the loss that a divergence must outgrow is the worst of the first half.
    losses = np.append(fit.history.losses if fit else start.value, descent.point.value)
    descent.first_loss = losses[: len(losses) // 2 + 1].max()
    judge(descent, stopping)  # only divergence matters here
    memory = Memory()
    if fit:
        memory = Memory(approximate=fit.memory.approximate, recent_errors=fit.memory.recent_errors)
    information, earlier = None, fit.model if fit else None
    if not solver.in_user_units:
        information = objective.information(descent.point.theta)
        curvature = objective.stream_curvature(descent.point.theta, information, exact=True)
        memory = replace(memory, summary=objective.summary(descent.point, curvature))
        if len(task.class_totals):
            descent.point, memory = _with_classes(
                objective, descent.point, memory, fit, len(task.class_totals)
            )
    if fit is None and task.rows.n_rows == 1:
        row = task.rows.sample(1).whole()
        memory = replace(memory, only_row=(row.X.copy(), row.y.copy(), row.w))
    descent.reason, descent.trace = "partial_fit", Trace()
    descent.trace.record(start)
    descent.trace.record(descent.point)
    information = None if earlier and earlier.covariance is None else information
    new = Fit.of(task, feature_map, objective, descent, Streamed(memory, information, earlier))
    return replace(new, history=fit.history.followed_by(new.history)) if fit else new


def _with_classes(
    objective: Objective, point: Point, memory: Memory, fit: Fit | None, n_classes: int
) -> tuple[Point, Memory]:
    """Note the batch's classes, and sum up the stream anew if their shares have shifted."""
    design, summary, row_weight = (
        objective.design,
        memory.summary,
        objective.weight / objective.count,
    )
    assert isinstance(summary, QuadraticSummary)
    earlier = fit.memory.classes if fit else None
    before = fit.memory.before_stream if fit and earlier else objective.past
    cross, params = (
        is_dense(summary.curvature) and summary.curvature.ndim == 2,
        design.split(point.theta)[1],
    )
    classes = ClassMoments.of(objective.rows, design, params, n_classes, cross).after(
        earlier, row_weight
    )
    if not classes.have_shifted(row_weight):
        return point, replace(memory, classes=classes, before_stream=before)

    # The synthetic rows are terms already, so the map's parameters stay where they are.
    n, identity = design.n_weights, Sum((LinearBasis(np.arange(len(design.shift)), True),))
    synthetic = replace(
        objective,
        design=Design(identity, 0 * design.shift, design.origin),
        rows=classes.synthetic_rows(),
        past=before.head(n) if before else None,
    )
    ridge, lasso = objective.net.ridge, objective.net.lasso
    synthetic.net = ElasticNet(ridge[:n], None if lasso is None else lasso[:n])
    reached = loose_fit(synthetic, synthetic.evaluate(np.zeros(n)), gain=EXACT_TOL)
    information = synthetic.information(reached.theta)
    head = synthetic.summary(
        reached, synthetic.stream_curvature(reached.theta, information, exact=True)
    )
    assert isinstance(head, QuadraticSummary)
    if head.curvature.ndim == 1:
        curvature = np.append(head.curvature, np.ones(len(params)))
    else:
        curvature = sparse.block_diag(
            [head.curvature, sparse.coo_array(np.eye(len(params)))], format="csr"
        )
        curvature = curvature.toarray() if cross else curvature
    theta = np.append(head.theta, params)
    summary = replace(
        head, theta=theta, gradient=np.append(head.gradient, 0 * params), curvature=curvature
    )
    classes = replace(classes.settled(row_weight), renewed=True)
    return reached._replace(theta=theta), Memory(summary, classes, before)
