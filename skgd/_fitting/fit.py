"""All that a fit leaves: the model, the record of its descent, and what it needs to go on."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from skgd._fitting.class_moments import ClassMoments
from skgd._fitting.importance import importances
from skgd._fitting.uncertainty import with_uncertainty
from skgd._model import Information, Model
from skgd._objective import Objective, QuadraticSummary, Task
from skgd._types import Array, Matrix
from skgd.features import FeatureMap
from skgd.solvers.descend import Descent
from skgd.solvers.history import PATH_BYTES, Path, Trace
from skgd.solvers.solver import Checkpoint
from skgd.storage import Record

# A stream has no end, so its path also stays within this many rows.
STREAM_ROWS = 500


@dataclass(frozen=True, eq=False)
class History(Record, tag="history"):
    losses: Array
    accuracies: Array | None
    validation_losses: Array | None
    #: The user's parameters, with a row for each of `steps`.
    path: Array
    steps: Array
    stop_reason: str

    @classmethod
    def of(cls, trace: Trace, model: Model, stop_reason: str) -> History:
        validation = np.array(trace.validation_losses) if trace.validation_losses else None
        accuracies = None if model.outputs.classes is None else np.array(trace.accuracies)
        path, steps = model.design.to_user(np.array(trace.path.rows)), np.array(trace.path.steps)
        return cls(np.array(trace.losses), accuracies, validation, path, steps, stop_reason)

    def followed_by(self, later: History) -> History:
        """Add the end of a later history, as one more step."""
        steps, last = self.steps, later.path[-1]
        cap = min(PATH_BYTES, max(STREAM_ROWS, len(steps)) * (last.nbytes + 8))
        stride = steps[1] if len(steps) > 2 else 2 ** int(steps[-1] - 1).bit_length()
        thinned = Path(cap, int(stride), steps.tolist(), [last] * len(steps))  # it picks the steps
        thinned.add(len(self.losses), last)
        return replace(
            later,
            losses=_extended(self.losses, later.losses),
            accuracies=_extended(self.accuracies, later.accuracies),
            path=np.vstack([self.path[steps.searchsorted(thinned.steps[:-1])], last]),
            steps=np.array(thinned.steps),
        )


def _extended(curve: Any, later: Any) -> Any:
    return None if curve is None else np.append(curve, later[-1])


@dataclass(frozen=True, eq=False)
class Memory(Record, tag="memory"):
    """What `partial_fit` needs to know of the rows so far, beside the model's moments."""

    #: None after a textbook rule, which keeps nothing.
    summary: QuadraticSummary | Array | None = None
    #: A classifier's batches, and the rows of an earlier `fit`, which those leave out.
    classes: ClassMoments | None = None
    before_stream: QuadraticSummary | None = None
    #: X, y and the weight, for as long as there has been one row only.
    only_row: tuple[Matrix, Array, Array | None] | None = None
    #: Whether least squares may go on from a diagonal summary, as format 1 did.
    approximate: bool = False
    #: Under a robust loss: the latest errors, with a row per output, and then their weights.
    recent_errors: Array | None = None


def _ends(task: Task, objective: Objective, earlier: Model | None) -> dict[int, float]:
    parts = objective.design.basis.parts
    along = (
        int(j)
        for part in parts
        if part.kind in ("trend", "cycle") and part.n_terms
        for j in part.columns
    )
    before = earlier.ends if earlier else {}
    return {
        j: np.fmax(task.stats.range.high[j], before.get(j, np.nan))
        for j in {*task.stats.schema.times, *along}
    }


class Streamed(NamedTuple):
    """What a stream has worked out itself."""

    memory: Memory
    information: Information | None
    earlier: Model | None


@dataclass(frozen=True, eq=False)
class Fit(Record, tag="fit"):
    model: Model
    history: History
    checkpoint: Checkpoint
    memory: Memory

    @classmethod
    def of(
        cls,
        task: Task,
        feature_map: FeatureMap,
        objective: Objective,
        descent: Descent,
        streamed: Streamed | None = None,
    ) -> Fit:
        schema, point, solver = task.stats.schema, descent.point, descent.solver
        model = Model(
            schema,
            feature_map,
            objective.design,
            point.theta,
            objective.loss,
            task.outputs,
            objective.penalty,
            objective.options.fit_intercept,
            objective.moments,
            importances(objective, point.theta, schema.n_columns),
            objective.count,
            ends=_ends(task, objective, streamed.earlier if streamed else None),
            census=objective.options.census,
        )
        if streamed is None:
            information, memory = objective.information(point.theta), Memory()
            if not solver.in_user_units:
                curvature = objective.stream_curvature(point.theta, information, exact=False)
                memory = Memory(objective.summary(point, curvature))
            streamed = Streamed(memory, information, None)
        if streamed.information is not None:
            model = with_uncertainty(
                model, task, objective, point, streamed.information, streamed.earlier
            )
        history = History.of(descent.trace, model, descent.reason or "callback")
        checkpoint = solver.checkpoint(point, descent.state)
        checkpoint = replace(checkpoint, first_loss=float(descent.first_loss))
        return cls(model, history, checkpoint, streamed.memory)
