"""The fitted attributes that describe the model and its descent."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skgd._objective.design import Design
from skgd._objective.objective import Objective
from skgd._reporting.importance import importances
from skgd._types import Array
from skgd.features import Cycle, Joined
from skgd.features.waves import Waves
from skgd.solvers._history import PATH_BYTES, History, Path

# A stream has no end, so its paths also stay within this many rows.
STREAM_ROWS = 500


def describe_model(
    objective: Objective, theta: Array, names: list[str], named: bool, flat: bool
) -> dict[str, Any]:
    """`flat` drops the axis of the outputs; `named` says that the names are the user's."""
    design = objective.design
    user = design.to_user(theta)
    coef, intercept, params = _separate(design, user, flat)
    feature_map = design.feature_map._with_params(params.copy())
    labels: Sequence[Any] = names if named else range(len(names))
    raw = design.split(user)[0][:, 1:]
    cycles: list[Cycle] = [
        record
        for part, terms, _ in Joined(feature_map._leaves())._layout()
        if isinstance(part, Waves)
        for record in part._records(raw[:, terms], labels)
    ]
    return {
        "coef_": coef.copy(),
        "intercept_": float(intercept) if flat else intercept.copy(),
        "map_params_": params,
        "feature_map_": feature_map,
        "cycles_": sorted(cycles, key=lambda cycle: -np.linalg.norm(cycle.amplitude)),
        "feature_importances_": importances(objective, theta, len(names)),
        "l2_": objective.l2,
    }


def describe_history(
    design: Design, history: History, flat: bool, classifies: bool
) -> dict[str, Any]:
    path = history.path
    attributes = _paths(design, design.to_user(np.array(path.rows)), path.steps, flat)
    attributes |= {"loss_curve_": np.array(history.losses), "n_iter_": len(history.losses) - 1}
    if classifies:
        attributes["accuracy_curve_"] = np.array(history.accuracies)
    if history.validation_losses:
        attributes["validation_loss_curve_"] = np.array(history.validation_losses)
    return attributes


def extend_history(fitted: Any, design: Design, history: History, flat: bool) -> dict[str, Any]:
    """Add the end of `history` to that of a `fitted` estimator, as one more step."""
    steps, rows = fitted.path_steps_, user_path(fitted)
    cap = min(PATH_BYTES, max(STREAM_ROWS, len(rows)) * (rows[0].nbytes + 8))
    stride = steps[1] if len(steps) > 2 else 2 ** int(steps[-1] - 1).bit_length()
    last = design.to_user(history.path.rows[-1])
    path = Path(cap, int(stride), steps.tolist(), [last] * len(steps))  # it only picks the steps
    path.add(fitted.n_iter_ + 1, last)
    kept = np.array(path.steps)
    attributes = _paths(design, np.vstack([rows[steps.searchsorted(kept[:-1])], last]), kept, flat)
    attributes["n_iter_"] = fitted.n_iter_ + 1
    for name, curve in (("loss_curve_", history.losses), ("accuracy_curve_", history.accuracies)):
        if hasattr(fitted, name):
            attributes[name] = np.append(getattr(fitted, name), curve[-1])
    return attributes


def user_path(fitted: Any) -> Array:
    """Return the three paths as one, laid out like θ."""
    n_rows, n_outputs = len(fitted.path_steps_), np.size(fitted.intercept_)
    coef = fitted.coef_path_.reshape(n_rows, n_outputs, fitted.coef_.shape[-1])
    weights = np.concatenate([fitted.intercept_path_.reshape(n_rows, n_outputs, 1), coef], axis=2)
    return np.hstack([weights.reshape(n_rows, -1), fitted.map_params_path_])


def _paths(design: Design, user: Array, steps: Sequence[int] | Array, flat: bool) -> dict[str, Any]:
    names = "coef_path_", "intercept_path_", "map_params_path_"
    return dict(zip(names, _separate(design, user, flat), strict=True), path_steps_=np.array(steps))


def _separate(design: Design, user: Array, flat: bool) -> tuple[Array, Array, Array]:
    weights, params = design.split(user)
    weights = weights[..., 0, :] if flat else weights
    return weights[..., 1:], weights[..., 0], params
