"""Grow a model until the data supports nothing more, then drop what has become needless."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from skgd._data.moments import row_count
from skgd._data.survey import Survey
from skgd._objective.assemble import SPARSE_MATRIX_LIMIT, Task
from skgd._search.cycles import grow_cycles, prune_cycles
from skgd._search.model import Model
from skgd._search.products import grow_products, prune_products
from skgd._search.singles import is_decisive, place_single
from skgd.features import Cycles, FeatureMap, Joined, Quadratic
from skgd.features.waves import SingleWave

# Where the data shows no wave, a sine or a cosine starts this slow, in cycles per span.
SLOW_START = 1.0
# In large data, sines and cosines are first looked for in a sample of this size.
SAMPLE_ROWS = 8000
# From so many rows on, the search saves time by rough waves and float32.
ROUGH_ROWS = 3000
# A round of waves is the last on its columns if it removes less than this share of the loss, and
# less than the share of so many rows, and adds less than this share to the terms.
SLIGHT_GAIN, SLIGHT_ROWS, SLIGHT_GROWTH = 0.03, 600, 0.15


def is_open(part: FeatureMap) -> bool:
    """Whether a part leaves its terms, or their columns, for the search to choose."""
    if isinstance(part, Cycles):
        return part.n_cycles != len(part.params_)
    return isinstance(part, Quadratic) and part.select


def search(task: Task, feature_map: FeatureMap) -> tuple[FeatureMap, Model | None]:
    """Return the completed map, and a rough fit of it if there was anything to search."""
    parts = feature_map._leaves()
    if not any(map(is_open, parts)) and not np.isnan(feature_map.params_).any():
        return feature_map, None
    # At frequency zero a wave is constant, and takes no part in the fit.
    parts = [part._with_params(np.nan_to_num(part.params_)) for part in parts]
    # Chosen terms and drift stay as the search leaves them, so they must not depend on a sample.
    may_sample = not any(map(is_open, parts))
    task = _for_search(task, feature_map.n_terms_, may_sample)
    large = may_sample and task.rows.n_rows > 4 * SAMPLE_ROWS
    model = (_from_sample(task, parts) if large else None) or _complete(Model.first(task, parts))
    parts = list(map(_slow_where_unplaced, model.feature_map.parts))
    return Joined(parts) if isinstance(feature_map, Joined) else parts[0], model


def _from_sample(task: Task, parts: list[FeatureMap]) -> Model | None:
    """Place the single waves on a sample, and keep them if no frequency at all is a rival."""
    rows, survey = task.rows.sample(SAMPLE_ROWS), task.survey
    small = replace(
        task, rows=rows, survey=Survey(rows, survey.names, survey.centred), sample_weights=None
    )
    model = _repeat(place_single, Model.first(small, parts))
    return model if is_decisive(replace(model, task=replace(small, survey=survey))) else None


def _complete(model: Model) -> Model:
    parts = model.feature_map.parts
    products = [i for i, part in enumerate(parts) if isinstance(part, Quadratic) and part.select]
    cycles = [i for i, part in enumerate(parts) if isinstance(part, Cycles)]
    finders: list[Callable[[Model], Model]] = [
        *(partial(grow_products, position=i) for i in products),
        place_single,
        *(partial(_grow_waves, position=i) for i in cycles),
    ]
    idle = turn = 0
    while idle < len(finders):  # each find lowers the noise, which may uncover another
        grown = finders[turn % len(finders)](model)
        idle = idle + 1 if grown is model else 0
        turn += grown is model
        model = grown
    for position in products:
        model = prune_products(model, position)
    for position in cycles:
        model = prune_cycles(model, position)
    return model


def _for_search(task: Task, n_terms: int, may_sample: bool) -> Task:
    """A strong penalty leaves signal in the residuals; none leaves some fits without an optimum."""
    moments = task.survey.moments
    few_rows = row_count(moments.weight, moments.square_weight) < 2 * n_terms
    wide = task.rows.sparse and n_terms > SPARSE_MATRIX_LIMIT
    l2 = "auto" if task.totals is not None or few_rows or wide else 0.0
    settings = replace(task.settings, l2=l2, l1=0.0, standardize=True, may_sample=may_sample)
    return replace(task, settings=settings, needs_rows=False, rough=task.rows.n_rows >= ROUGH_ROWS)


def _repeat(finder: Callable[[Model], Model], model: Model) -> Model:
    while (grown := finder(model)) is not model:
        model = grown
    return model


def _grow_waves(model: Model, position: int) -> Model:
    """Search all columns once, and then only those that have waves, while they give more."""
    grown = grow_cycles(model, position)
    part = grown.feature_map.parts[position]
    assert isinstance(part, Cycles)
    if grown is model or part.n_cycles != "auto":
        return grown
    columns = np.unique(part.wave_columns_[part._found]).tolist()
    while _could_uncover_more(model, grown):
        model, grown = grown, grow_cycles(grown, position, columns)
    grown.searched[position] = columns
    return grown


def _could_uncover_more(before: Model, after: Model) -> bool:
    slight = min(SLIGHT_GAIN, SLIGHT_ROWS / after.objective.count)
    gained = after.point.value < (1 - slight) * before.point.value
    return gained or after.weights.size > (1 + SLIGHT_GROWTH) * before.weights.size


def _slow_where_unplaced(part: FeatureMap) -> FeatureMap:
    if not isinstance(part, SingleWave):
        return part
    slow = SLOW_START * 2 * np.pi / part.span_
    return part._with_params(np.where(part.params_ == 0, slow, part.params_))
