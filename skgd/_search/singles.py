"""Find the starting frequency of each `Sine` and `Cosine`."""

from dataclasses import replace

import numpy as np

from skgd._data import SLOWEST, Axis
from skgd._search.candidates import FALSE_ALARM, RIVALS, SLOW, SLOW_COLUMNS, STIFFNESS, Candidates
from skgd._search.draft import Draft
from skgd._search.score_test import DYNAMIC_RANGE, ScoreTest
from skgd._search.spectrum import Spectrum, spectra
from skgd._types import Array
from skgd.features.sums import Sum
from skgd.features.waves import SingleWaveBasis

# The most power, beside a placed wave's, that the residuals of a sample may have.
CLEAR_LEAD = 0.3
# For that, so many frequencies per cycle per span will do. They show this share of any peak.
COARSE, SHOWN = 2, 0.8
# So many spans from zero, descent cannot polish a frequency, so a wave gets an origin of its own.
FAR_SPANS = 5
# Nearer, it gets one only for this much more evidence, and this share of all there is.
ORIGIN_EVIDENCE, ORIGIN_SHARE = 6, 0.03


def place_single(draft: Draft, _: int) -> Draft:
    """Give the strongest significant peak to any sine or cosine that has no frequency yet."""
    waiting = [
        (position, wave, int(part.waves["column"][wave]))
        for position, part in _single_waves(draft)
        for wave in np.flatnonzero(part.unplaced & (part.waves["fastest"] > 0))
    ]
    if not waiting or draft.exact:
        return draft
    axes = {column: draft.task.stats.axis(column) for *_, column in waiting}
    own = {spectrum.column: spectrum for spectrum in spectra(draft, axes, phased=True)}
    waiting = sorted(waiting, key=lambda one: -own[one[2]].power.max())
    owners, bases, lists, frequencies = [], [], [], []
    for position, wave, column in waiting[:SLOW_COLUMNS]:
        part, spectrum = draft.part(position), own[column]
        tried, origins = _in_phase(spectrum, part)
        owners += [(position, wave, origin) for origin in origins]
        repeated = replace(part, waves=part.waves[[wave] * len(tried)])
        bases.append(
            repeated.changed(
                frequency=tried * spectrum.axis.unit, origin=origins, parent=np.arange(len(tried))
            )
        )
        lists += [spectrum] * len(tried)
        frequencies.append(tried)
    found = Candidates(lists, np.concatenate(frequencies))
    test = ScoreTest(draft, Sum.of(bases), 1, STIFFNESS)
    needed = found.needed(FALSE_ALARM / len(waiting), test.freedom)
    handicaps = [ORIGIN_EVIDENCE + ORIGIN_SHARE * s.power.max() for s in lists]
    needed += np.where(
        [
            origin != 0 and not _is_far(s.axis)
            for (*_, origin), s in zip(owners, lists, strict=True)
        ],
        handicaps,
        0,
    )
    # Only one per round: what a loosely fitted first wave leaves could pass for a second.
    chosen = test.choose(found.dispersion(test), lambda _: needed, 1)
    if not chosen:
        return draft
    position, wave, origin = owners[chosen[0]]
    part, sources = draft.part(position), draft.span(position)
    params, unplaced = part.params.copy(), part.unplaced.copy()
    params[wave], unplaced[wave], sources[wave] = (
        found.angular[chosen[0]],
        False,
        draft.weights.shape[1],
    )
    origins = np.where(np.arange(len(params)) == wave, origin, part.waves["origin"])
    placed = replace(part.with_params(params), unplaced=unplaced).changed(origin=origins)
    return draft.changed(position, placed, sources, test.weights_with(chosen))


def is_decisive(draft: Draft) -> bool:
    """Whether every wave is placed and clearly beats what is left, so any sample would pick it."""
    if any(part.pending for part in draft.basis.parts):
        return False
    parts = _single_waves(draft)
    terms = np.concatenate([draft.span(position) for position, _ in parts])
    columns = np.concatenate([part.waves["column"] for _, part in parts])
    for spectrum in spectra(
        draft, {j: draft.task.stats.axis(j) for j in columns.tolist()}, fineness=COARSE
    ):
        weakest = spectrum.lines(draft.weights[:, terms[columns == spectrum.column]]).min()
        if spectrum.power.max() / SHOWN > CLEAR_LEAD * weakest:
            return False
    return True


def _single_waves(draft: Draft) -> list[tuple[int, SingleWaveBasis]]:
    return [(i, p) for i, p in enumerate(draft.basis.parts) if isinstance(p, SingleWaveBasis)]


def _is_far(axis: Axis) -> bool:
    return abs(axis.low + axis.span / 2) > FAR_SPANS * axis.span


def _in_phase(spectrum: Spectrum, part: SingleWaveBasis) -> tuple[Array, Array]:
    """Return frequencies and origins to try for a wave without a phase.

    Away from the origin, a small change of frequency is a change of phase. So beside each peak come
    the two nearest frequencies at which the wave has the peak's phase. If zero lies outside the
    data, as for timestamps, the peak itself comes too, with an origin that gives it its phase.
    """
    axis = spectrum.axis
    peaks, _ = spectrum.peaks(spectrum.power.max() * DYNAMIC_RANGE, RIVALS)
    peaks = np.append(peaks, SLOW[axis.top > SLOW][::2])
    nearest = np.rint(peaks / spectrum.step).astype(int)
    phase = np.angle(spectrum.squares[nearest]) / 2
    phase = phase + np.pi * nearest * spectrum.step  # at the middle
    phase += np.pi / 2 * (part.function == "sin")
    turn = 2 * np.pi * (axis.low / axis.span + 0.5)  # radians at the middle per cycle per span
    lag = (phase - peaks * turn) % np.pi
    shifts = np.array([lag, lag - np.pi]) / turn
    matched = (peaks + shifts)[np.abs(shifts) < 0.6]
    plain = np.empty(0) if _is_far(axis) else np.append(peaks, matched).clip(SLOWEST, axis.top)
    if axis.low < 0 < axis.low + axis.span:
        return plain, 0 * plain
    origins = axis.low + axis.span / 2 - (phase % np.pi) / (peaks * axis.unit)
    return np.append(plain, peaks), np.append(0 * plain, origins)
