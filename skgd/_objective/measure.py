"""The moments of a map's terms, and the refusal of those that cannot be used."""

from functools import partial

import numpy as np

from skgd._data.blocks import Block
from skgd._data.moments import Moments
from skgd._data.rows import Rows
from skgd._data.survey import LARGEST, SMALLEST, Survey
from skgd._types import Array
from skgd.features import FeatureMap
from skgd.features.waves import Waves

# A wave's size is known, so all that matters is that it varies. So many rows can show that, by a
# deviation of at least this much.
WAVE_ROWS, VARIES = 256, 0.1


def measure(survey: Survey, feature_map: FeatureMap, targets: bool, cross: bool) -> Moments:
    """Return the moments of the terms and then of any `targets`; with `cross`, of all pairs."""
    if not feature_map._is_plain:
        survey.check_columns()
    parts = feature_map._leaves()
    moments = None if cross else _with_sampled_waves(survey, parts, targets)
    moments = moments or _moments(survey.rows, parts, targets, cross)
    size = moments.sizes
    if size.min(initial=1) > SMALLEST and size.max(initial=1) < LARGEST:
        return moments
    if feature_map._is_plain:
        survey.check(moments)
    is_target = np.arange(len(size)) >= feature_map.n_terms_
    usable = (size < LARGEST**2) & ~(is_target & (size > 0) & (size < SMALLEST**2))
    if not usable.all():
        names = [*feature_map._names(survey.names), *["y"] * len(size)]
        raise ValueError(
            f"{names[np.argmin(usable)]} is NaN, infinite, or outside the sizes "
            f"{SMALLEST**2:g} to {LARGEST**2:g} on some rows. Check its unit, and the feature "
            f"map {feature_map!r}."
        )
    return moments


def wave_terms(parts: list[FeatureMap]) -> Array:
    """Mark the terms that are waves."""
    return np.repeat([isinstance(part, Waves) for part in parts], [part.n_terms_ for part in parts])


def _with_sampled_waves(survey: Survey, parts: list[FeatureMap], targets: bool) -> Moments | None:
    others = [part for part in parts if not (isinstance(part, Waves) and part.n_terms_)]
    if len(others) in (0, len(parts)) or survey.rows.n_rows < 8 * WAVE_ROWS:
        return None
    sampled = _moments(survey.rows.sample(WAVE_ROWS), parts, targets)
    is_other = np.ones(len(sampled.mean), dtype=bool)
    is_other[np.flatnonzero(wave_terms(parts))] = False
    if not (sampled.deviations[~is_other] > VARIES).all():
        return None
    key = targets, *map(id, others)  # most rounds of a search change the waves alone
    if key not in survey.measured:
        survey.measured[key] = _moments(survey.rows, others, targets), others
    return survey.measured[key][0].merged(sampled, is_other)


def _moments(rows: Rows, parts: list[FeatureMap], targets: bool, cross: bool = False) -> Moments:
    width = sum(part._width(rows.sparse) for part in parts)
    return rows.sum(partial(_term_moments, parts, targets, cross), width)


def _term_moments(parts: list[FeatureMap], targets: bool, cross: bool, block: Block) -> Moments:
    columns = [part._expand(block.X, part.params_).terms for part in parts]
    return Moments.of([*columns, block.y] if targets else columns, block.w, cross)
