"""Gather waves whose frequencies are multiples of one into a single shape."""

from dataclasses import replace

import numpy as np

from skgd._search.candidates import STIFFNESS, Candidates
from skgd._search.draft import Draft
from skgd._search.score_test import ScoreTest, threshold
from skgd._search.spectrum import Spectrum, spectra
from skgd._types import Array
from skgd.features.cycles import MAX_HARMONICS, SEPARATION, CycleBasis, new_cycles

# A wave is a harmonic if it is within so many standard errors of a multiple of a cycle's frequency,
# and in any case within these cycles per span. Real cycles wander a little.
STANDARD_ERRORS, TOLERANCES = 4, (0.02, 0.35)
# Up to this order a harmonic may be stronger than its fundamental. Beyond it, such a wave is a
# cycle of its own, as the day is beside the week.
LOW_ORDER = 4
# A wave within so many cycles per span of another has a frequency that is at least so uncertain.
SIDEBAND, BLUR = 3.5, 0.04
# Fractions down to this one may be a fundamental, if so many more waves are their multiples.
MOST_FRACTIONS, FEWEST_MULTIPLES = 12, 4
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
    phasors, n_waves = part.phasors(draft.weights[:, draft.span(position)]), len(part.waves)
    part = _with_missing_fundamental(part, np.linalg.norm(phasors, axis=0))
    waves, phasors = part.waves.copy(), np.pad(phasors, [(0, 0), (0, len(part.waves) - n_waves)])
    own = {
        s.column: s
        for s in spectra(draft, {j: part.axes[j] for j in np.unique(waves["column"]).tolist()})
    }
    turns, sizes = waves["frequency"] * waves["span"] / (2 * np.pi), np.linalg.norm(phasors, axis=0)
    # The Cramér-Rao bound for the frequency of a wave, in cycles per span.
    standing = [
        own[c].lines(phasors[:, [j]])[0] / own[c].background(turns[j])
        for j, c in enumerate(waves["column"])
    ]
    errors = 0.39 / np.sqrt(np.array(standing) + 1e-12) * waves["learned"]
    # A close neighbour means that a wave's size or phase changes, which blurs its frequency.
    close = (np.abs(turns[:, None] - turns) < SIDEBAND) & (
        waves["column"][:, None] == waves["column"]
    )
    errors = np.where((close.sum(axis=1) > 1) & waves["learned"], np.maximum(errors, BLUR), errors)
    # Only waves that are no sideband of a stronger one can lead a shape, or join one.
    main = sizes >= (close * sizes).max(axis=1)
    main[n_waves:], errors[n_waves:] = True, BLUR
    for j in sorted(np.flatnonzero(part.found & main), key=lambda j: turns[j]):
        orders = np.rint(turns[j] / turns)
        allowed = np.clip(STANDARD_ERRORS * np.hypot(errors[j], orders * errors), *TOLERANCES)
        family = [sizes[waves["parent"] == i].max(initial=0) for i in range(len(waves))]
        fits = (waves["column"] == waves["column"][j]) & (waves["order"] == 1) & (orders > 1) & main
        fits &= (np.abs(turns[j] - orders * turns) < allowed) & (
            orders <= (part.harmonics or MAX_HARMONICS)
        )
        fits &= (
            (orders <= LOW_ORDER)
            | (sizes[j] < 1.5 * np.array(family))
            | (sizes[j] < sizes.max() / 4)
        )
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


def _with_missing_fundamental(part: CycleBasis, sizes: Array) -> CycleBasis:
    """Add a fraction of a strong frequency if it explains many others, as the week does."""
    waves, strong = part.waves, part.waves[sizes >= sizes.max() / 2]
    first = strong[(strong["frequency"] * strong["span"]).argmin()]
    turns = waves["frequency"][waves["column"] == first["column"]] * first["span"] / (2 * np.pi)
    bases = (
        first["frequency"] * first["span"] / (2 * np.pi) / np.arange(1, MOST_FRACTIONS + 1)[:, None]
    )
    fits = (
        np.abs(turns - np.rint(turns / bases) * bases) < TOLERANCES[1] + 2 * BLUR * turns / bases[0]
    )
    gains = (fits & ~fits[0]).sum(axis=1) - 2 * len(turns) / bases[:, 0]  # beyond chance
    best = int(gains.argmax())
    if gains[best] < FEWEST_MULTIPLES or np.abs(turns - bases[best]).min() < SEPARATION:
        return part
    frequency = first["frequency"] / (best + 1)
    more = replace(part, harmonics=1).with_more(
        new_cycles(first["column"][None], frequency, part.axes)
    )
    return replace(more, harmonics=part.harmonics)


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
    # Uneven values can show a few harmonics beyond the frequencies that were searched.
    uneven = np.array([not part.axes[j].on_grid for j in waves["column"].tolist()], dtype=bool)
    beyond = waves["frequency"] > waves["fastest"] * 1.001
    usable &= ~beyond | (uneven & (orders <= LOW_ORDER))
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
    for j in np.flatnonzero(usable & ~beyond):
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


def _absent(part: CycleBasis, most: int) -> tuple[Array, Array]:
    """Return the parent and the order of each harmonic, up to order `most`, that is not there."""
    absent = np.zeros((len(part.waves), most + 1), dtype=bool)
    absent[part.waves["order"] == 1, 2:] = True
    absent[part.waves["parent"], part.waves["order"]] = False
    parents, orders = np.nonzero(absent)
    return parents, orders
