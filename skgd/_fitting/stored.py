"""What a fitted estimator keeps besides its public attributes.

Pickles must open in later releases, so this is arrays and builtins in plain dicts. A change to
them needs a new FORMAT, and a migration from the old one in `check_format`.
"""

from dataclasses import replace
from typing import Any

from skgd._data.moments import Moments
from skgd._objective.assemble import Memory
from skgd._objective.class_moments import ClassMoments
from skgd._objective.design import Design
from skgd._objective.objective import Objective, Past
from skgd._schema.schema import Schema
from skgd._types import Array
from skgd.features import FeatureMap

FORMAT = 1
MOMENTS = "weight", "square_weight", "anchor", "offset", "scatter"


def check_format(stored: dict[str, Any]) -> None:
    if stored["format"] > FORMAT:
        raise ValueError(
            f"This estimator was saved in format {stored['format']}, and this version of skgd "
            f"reads up to format {FORMAT}. Upgrade skgd."
        )


def unpack_schema(state: dict[str, Any]) -> Schema:
    if "_schema" in state:
        return Schema(**state["_schema"])
    names = tuple(state["feature_names_in_"]) if "feature_names_in_" in state else None
    return Schema(state["n_features_in_"], names, bool(names), state["_time_columns"], False)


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


def pack_memory(memory: Memory) -> dict[str, Any]:
    classes = memory.classes and vars(memory.classes) | {
        "moments": [own and _pack_moments(own) for own in memory.classes.moments]
    }
    return {
        "moments": _pack_moments(memory.moments),
        "count": memory.count,
        "root": memory.root,
        "past": memory.past and dict(vars(memory.past)),
        "classes": classes,
        "fitted": memory.fitted and dict(vars(memory.fitted)),
    }


def _pack_moments(moments: Moments) -> dict[str, Any]:
    """The anchor may be a row, so it gives way to the mean."""
    rest = (moments.anchor - moments.mean) + moments.offset
    return {name: getattr(moments, name) for name in MOMENTS} | {
        "anchor": moments.mean,
        "offset": rest,
    }


def unpack_memory(stored: dict[str, Any], with_loss: bool) -> Memory:
    memory = Memory(Moments(**stored["moments"]), stored["count"])
    if not with_loss:
        return memory
    past, fitted = (stored.get(name) and Past(**stored[name]) for name in ("past", "fitted"))
    if classes := stored.get("classes"):
        moments = tuple(own and Moments(**own) for own in classes["moments"])
        classes = ClassMoments(**classes | {"moments": moments})
    return replace(memory, root=stored["root"], past=past, classes=classes, fitted=fitted)
