"""Gather waves whose frequencies are multiples of one into a single shape."""

from dataclasses import replace

import numpy as np

from skgd._search.candidates import STIFFNESS, Candidates
from skgd._search.draft import Draft
from skgd._search.score_test import ScoreTest, threshold
from skgd._search.spectrum import Spectrum, spectra
from skgd.features.cycles import MAX_HARMONICS, SEPARATION, CycleBasis

# A wave is a harmonic if it is within so many standard errors of a multiple of a cycle's frequency,
# and in any case within these cycles per span. Real cycles wander a little.
STANDARD_ERRORS, TOLERANCES = 4, (0.02, 0.35)
# Up to this order a harmonic may be stronger than its fundamental. Beyond it, such a wave is a cycle
# of its own, as the day is beside the week.
LOW_ORDER = 4
# The chance that noise passes for a harmonic. Its frequency is known, so that need not be small.
FALSE_HARMONIC = 0.003
# The power, over the noise's, by which a fraction of a peak's frequency must do better than it.
FRACTION_MARGIN = 8


def fundamental_of(spectrum: Spectrum, frequency: float, harmonics: int | None) -> float:
    """Return the share of a peak's frequency whose harmonics have the most power."""
    orders = np.arange(1, (harmonics or 2 * LOW_ORDER) + 1)

    def power(divisor: int) -> float:
        multiples = orders * frequency / divisor
        multiples = multiples[multiples < spectrum.axis.top]
        own = spectrum.power[np.rint(multiples / spectrum.step).astype(int)] / spectrum.background(
            multiples
        )
        return np.maximum(own - 2, 0).sum() - FRACTION_MARGIN * (divisor > 1)

    divisors = [
        d for d in orders[:LOW_ORDER] if d == 1 or frequency / d > max(spectrum.axis.bottom, 2)
    ]
    return 1 / max(divisors, key=power)


def as_shapes(draft: Draft, position: int) -> Draft:
    """Make each found wave a harmonic of the fastest slower cycle that it fits."""
    part: CycleBasis = draft.part(position)
    if not part.found.any():
        return draft
    waves, span = part.waves.copy(), draft.span(position)
    own = {
        s.column: s
        for s in spectra(draft, {j: part.axes[j] for j in np.unique(waves["column"]).tolist()})
    }
    phasors = part.phasors(draft.weights[:, span])
    turns, sizes = waves["frequency"] * waves["span"] / (2 * np.pi), np.linalg.norm(phasors, axis=0)
    # The Cramér-Rao bound for the frequency of a wave, in cycles per span.
    standing = [
        own[c].lines(phasors[:, [j]])[0] / own[c].background(turns[j])
        for j, c in enumerate(waves["column"])
    ]
    errors = 0.39 / np.sqrt(np.array(standing) + 1e-12) * waves["learned"]
    for j in sorted(np.flatnonzero(part.found), key=lambda j: turns[j]):
        orders = np.rint(turns[j] / turns)
        allowed = np.clip(STANDARD_ERRORS * np.hypot(errors[j], orders * errors), *TOLERANCES)
        family = [sizes[waves["parent"] == i].max(initial=0) for i in range(len(waves))]
        fits = (waves["column"] == waves["column"][j]) & (waves["order"] == 1) & (orders > 1)
        fits &= (np.abs(turns[j] - orders * turns) < allowed) & (
            orders <= (part.harmonics or MAX_HARMONICS)
        )
        fits &= (orders <= LOW_ORDER) | (sizes[j] < 1.5 * np.array(family))
        if fits.any():
            parent = np.flatnonzero(fits)[turns[fits].argmax()]
            if waves["learned"][parent] and errors[j] / orders[parent] < errors[parent]:
                turns[parent], errors[parent] = (
                    turns[j] / orders[parent],
                    errors[j] / orders[parent],
                )
            waves["parent"][j], waves["order"][j], waves["learned"][j] = (
                parent,
                orders[parent],
                False,
            )
    waves["frequency"] = np.where(
        waves["learned"], turns * 2 * np.pi / waves["span"], waves["frequency"]
    )
    shaped = replace(part, waves=waves)
    shaped = shaped.changed(frequency=shaped.frequencies(shaped.params))
    if part.harmonics:
        shaped = shaped.with_harmonics(*_absent(shaped, part.harmonics))
    return draft.extended(position, shaped, draft.weights)


def with_weak_harmonics(draft: Draft, position: int) -> Draft:
    """Test every multiple of each cycle's frequency that its column can show."""
    part: CycleBasis = draft.part(position)
    parents, orders = _absent(part, MAX_HARMONICS)
    waves = part.with_harmonics(parents, orders).waves[len(part.waves) :]
    taken = (
        np.abs(waves["frequency"][:, None] - part.waves["frequency"]) * waves["span"][:, None]
        < 2 * np.pi * SEPARATION
    )
    usable = ~(taken & (waves["column"][:, None] == part.waves["column"])).any(axis=1)
    usable &= waves["frequency"] < waves["fastest"] * 1.001
    if not usable.any() or draft.exact:
        return draft
    own = {
        s.column: s
        for s in spectra(
            draft, {j: part.axes[j] for j in np.unique(waves["column"][usable]).tolist()}
        )
    }
    turns = waves["frequency"] * waves["span"] / (2 * np.pi)
    # High orders are less likely, and the periodogram spares most of them the exact test.
    needed = threshold(
        FALSE_HARMONIC * LOW_ORDER / np.maximum(orders, LOW_ORDER) ** 0.5 / 2, 2 * draft.freedom
    )
    for j in np.flatnonzero(usable):
        spectrum = own[waves["column"][j]]
        power = spectrum.power.take(round(turns[j] / spectrum.step), mode="clip")
        usable[j] = power * draft.freedom > 0.7 * needed[j] * spectrum.background(turns[j])
    if not usable.any():
        return draft
    waves, turns = waves[usable], turns[usable]
    found = Candidates([own[j] for j in waves["column"]], turns)
    test = ScoreTest(
        draft,
        replace(part, waves=waves).changed(parent=np.arange(len(waves)), order=1),
        2,
        STIFFNESS,
    )
    rivals = (np.abs(turns[:, None] - turns) < SEPARATION) & (
        found.columns[:, None] == found.columns
    )
    chosen = test.choose(
        found.dispersion(test, local=True),
        lambda _: needed[usable],
        len(waves),
        rivals,
        dynamic_range=0,
    )
    if not chosen:
        return draft
    grown = part.with_harmonics(parents[usable][chosen], orders[usable][chosen])
    return draft.extended(position, grown, test.weights_with(chosen))


def _absent(part: CycleBasis, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the parent and the order of each harmonic, up to order `most`, that is not there."""
    absent = np.zeros((len(part.waves), most + 1), dtype=bool)
    absent[part.waves["order"] == 1, 2:] = True
    absent[part.waves["parent"], part.waves["order"]] = False
    parents, orders = np.nonzero(absent)
    return parents, orders
