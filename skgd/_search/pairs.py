"""Propose pairs of factors whose effects may depend on each other."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skgd._data import Distribution, gram
from skgd._search.additive import AdditiveModel
from skgd._search.evidence import log_bayes_factor, variance_grid
from skgd._types import Array
from skgd.features.factors import Factor
from skgd.features.tables import TableBasis

# A pair has up to so many terms, or more if both its sides are wide.
PAIR_TERMS = 36
# The most important so many sides are screened with all their terms, and so many with one.
SCREENED_FULLY, SCREENED = 20, 200
# The exact test takes time with the square of its terms, so a round proposes about so many at most,
# and at most so many times what the last round took.
PROPOSED_TERMS, GROWTH = 300, 3
# The screen counts this share of a pair's curvature. Where columns are related, the model's terms
# absorb the rest, and counting it all would hide the best pairs.
UNABSORBED = 0.3
# The prior deviation of the term that has the shape of a side's own effect, beside the others'.
OWN_SHAPE = 0.7


class Side(NamedTuple):
    """What a column, or one of its shapes, can bring to a pair."""

    name: str
    factor: Factor
    #: It brings its first so many terms, or more beside a narrow partner.
    width: int
    #: The variance of its own effect.
    importance: float
    #: The name of a side that it cannot be paired with.
    rival: str = ""

    def with_own_shape(self, shape: Array, distribution: Distribution) -> Side:
        """Lead with the side's own effect, a value per cell: often a partner only scales that."""
        if self.factor.n_terms < 3 or len(shape) > 1 or not np.ptp(shape) > 0:
            return self
        own = replace(self.factor, table=shape.T / np.ptp(shape)).standardised(distribution)
        table = np.hstack([OWN_SHAPE * own.table, self.factor.table])
        return self._replace(factor=replace(self.factor, table=table), width=self.width + 1)


class PairScreen:
    """Ranks all pairs by a score test that treats their terms as orthogonal."""

    def __init__(self, model: AdditiveModel, sides: list[Side]) -> None:
        top = max([side.importance for side in sides], default=0) or 1
        ranked = sorted(sides, key=lambda side: -round(side.importance / top, 7))[:SCREENED]
        self.sides = [side._replace(width=min(side.width, side.factor.n_terms)) for side in ranked]
        self.n_pairs = max(len(ranked) * (len(ranked) - 1) // 2, 1)
        widths = [side.width if i < SCREENED_FULLY else 1 for i, side in enumerate(self.sides)]
        self.starts = np.cumsum([0, *widths[:-1]])
        narrow = (side.factor.first(width) for side, width in zip(ranked, widths, strict=True))
        self._last: list[TableBasis] = []
        empty = np.empty((model.rows.n_rows, 0), np.float32)
        self.terms = np.hstack([empty, *(f.terms(model.rows.X).formed(np.float32) for f in narrow)])

    def best(self, model: AdditiveModel, least: float) -> list[TableBasis]:
        """Return the pairs, not yet in the model, that may have more evidence than `least`."""
        if len(self.sides) < 2:
            return []
        terms, variances, evidence = self.terms, variance_grid(model)[::-4], np.zeros(1)
        for g, h, dispersion in zip(
            model.gradients, model.curvatures, model.posterior.dispersion, strict=True
        ):
            # In units of the greatest variance all this fits in a float32, which is twice as fast.
            per_row = g * np.sqrt(variances[0] / dispersion), np.sqrt(h * variances[0] * UNABSORBED)
            pulls, roots = np.array(per_row, np.float32)
            gains, bends = ((terms.T * pulls) @ terms) ** 2, gram(terms**2 * roots[:, None])
            shares = (variances / variances[0]).astype(np.float32)
            factors = log_bayes_factor(gains, bends.astype(np.float32), shares)
            evidence = evidence + np.add.reduceat(
                np.add.reduceat(factors, self.starts, 1), self.starts, 2
            )
        promise = np.triu(np.max(evidence, axis=0).round(6), 1)
        taken = {group.name for part in model.parts for group in part.groups}
        room = min(
            PROPOSED_TERMS,
            GROWTH * sum(p.n_terms for p in self._last if p in model.parts) or np.inf,
        )
        pairs: list[TableBasis] = []
        for place in np.argsort(-promise, axis=None, kind="stable"):
            if sum(p.n_terms for p in pairs) >= room or not promise.flat[place] > max(least, 0):
                break
            a, b = sorted(
                (self.sides[i] for i in divmod(place, len(promise))),
                key=lambda side: (side.factor.column, side.name),
            )
            if f"{a.name} × {b.name}" not in taken and a.rival != b.name and b.rival != a.name:
                pairs.append(_pair(a, b))
        self._last = pairs
        return pairs


def _pair(a: Side, b: Side) -> TableBasis:
    widths = [a.width, b.width]
    wider = int(b.width >= a.width)
    widths[wider] = max(widths[wider], PAIR_TERMS // widths[1 - wider])
    return TableBasis(
        (a.factor.first(widths[0]), b.factor.first(widths[1])), f"{a.name} × {b.name}", "pair"
    )
