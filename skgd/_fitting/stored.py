"""What a fitted estimator keeps besides its public attributes.

Pickles must open in later releases, so this is arrays and builtins in plain dicts. A change to
them needs a new FORMAT, and a migration from the old one in `check_format`.
"""

from typing import Any

import numpy as np

from skgd._data.moments import Moments
from skgd._objective.assemble import Memory
from skgd._objective.design import Design
from skgd._objective.least_squares import LeastSquares
from skgd._objective.objective import Objective, Past
from skgd._types import Array
from skgd.features import FeatureMap
from skgd.solvers._curvature import Curvature
from skgd.solvers._problem import Point

FORMAT = 1
MOMENTS = "weight", "square_weight", "anchor", "offset", "scatter"


def check_format(stored: dict[str, Any]) -> None:
    if stored["format"] > FORMAT:
        raise ValueError(
            f"This estimator was saved in format {stored['format']}, and this version of skgd "
            f"reads up to format {FORMAT}. Upgrade skgd."
        )


def pack_model(objective: Objective, theta: Array) -> dict[str, Any]:
    """The centred form, from which predictions keep all their digits."""
    return {
        "format": FORMAT,
        "theta": theta,
        "shift": objective.design.shift,
        "origin": objective.design.origin,
        "fit_intercept": bool(objective.settings.fit_intercept),
    }


def unpack_design(feature_map: FeatureMap, stored: dict[str, Any]) -> Design:
    return Design(feature_map, stored["shift"], stored["origin"])


def pack_memory(objective: Objective, past: Past | None) -> dict[str, Any]:
    return {
        "moments": {name: getattr(objective.moments, name) for name in MOMENTS},
        "count": objective.count,
        "root": objective.root if isinstance(objective, LeastSquares) else None,
        "past": past and dict(vars(past)),
    }


def unpack_memory(stored: dict[str, Any], with_loss: bool) -> Memory:
    root, past = (stored["root"], stored["past"]) if with_loss else (None, None)
    moments = Moments(**stored["moments"])
    return Memory(moments, stored["count"], root, past and Past(**past))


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
