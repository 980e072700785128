"""Propose pairs of columns whose effects may depend on each other."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from skgd._data import ColumnStats, dense
from skgd._objective import Jacobian
from skgd._search.additive import AdditiveModel
from skgd._search.evidence import log_bayes_factor, variance_grid
from skgd._types import Array
from skgd.features.factors import Factor, Knots
from skgd.features.tables import TableBasis

# A column brings to a pair its first so many terms of a curve, or its commonest so many levels.
CURVE_TERMS, LEVEL_TERMS = 5, 12
# Beside a narrow partner it brings more, up to so many products.
PAIR_TERMS = 36
# The most important so many columns are screened with all those terms, and so many with one.
SCREENED_FULLY, SCREENED = 20, 200
# The prior deviation of the term that has the shape of a column's own effect, beside the others'.
OWN_SHAPE = 0.7


class PairScreen:
    """Ranks all pairs by a score test that treats their terms as orthogonal."""

    def __init__(
        self,
        model: AdditiveModel,
        stats: ColumnStats,
        factors: dict[int, Factor],
        effects: dict[int, Array],
    ) -> None:
        """`effects` has each column's fitted effect on the model's rows."""
        importance = {
            j: round(float(effects[j].var(axis=1).sum()), 12) if j in effects else 0
            for j in factors
        }
        ranked = sorted(factors, key=lambda j: -importance[j])[:SCREENED]
        self.stats, self.ranked = stats, ranked
        self.factors = {
            j: _with_own_shape(factors[j], model, stats, effects.get(j)) for j in ranked
        }
        self.n_pairs = max(len(ranked) * (len(ranked) - 1) // 2, 1)
        widths = [
            _width(self.factors[j]) if i < SCREENED_FULLY else 1 for i, j in enumerate(ranked)
        ]
        self.starts = np.cumsum([0, *widths[:-1]])
        narrow = (self.factors[j].first(width) for j, width in zip(ranked, widths, strict=True))
        self.terms = np.hstack(
            [np.empty((model.rows.n_rows, 0)), *(dense(f.terms(model.rows.X)) for f in narrow)]
        )

    def best(self, model: AdditiveModel, least: float, most: int) -> list[TableBasis]:
        """Return the pairs, not yet in the model, that may have more evidence than `least`."""
        if len(self.ranked) < 2:
            return []
        posterior, objective = model.posterior, model.posterior.objective
        jacobian = Jacobian(
            objective.design,
            objective.loss,
            posterior.point.theta,
            objective.rows.sample(objective.n_rows).whole(),
        )
        terms, squares, per_row = self.terms, self.terms**2, objective.count / objective.weight
        variances, evidence = variance_grid(model)[::-4], 0.0
        for g, h, dispersion in zip(
            jacobian.gradients(), jacobian.own_curvature(), posterior.dispersion, strict=True
        ):
            slopes, curvatures = (
                (terms.T * g) @ terms * per_row,
                (squares.T * h) @ squares * per_row,
            )
            factors = log_bayes_factor(slopes**2 / dispersion, curvatures, variances)
            evidence = evidence + np.add.reduceat(
                np.add.reduceat(factors, self.starts, 1), self.starts, 2
            )
        promise = np.triu(np.max(evidence, axis=0).round(6), 1)
        taken = {group.name for part in model.parts for group in part.groups}
        pairs: list[TableBasis] = []
        for a, b in zip(
            *np.unravel_index(np.argsort(-promise, axis=None, kind="stable"), promise.shape),
            strict=True,
        ):
            if len(pairs) == most or not promise[a, b] > max(least, 0):
                break
            pair = pair_of(
                self.stats, *(self.factors[j] for j in sorted([self.ranked[a], self.ranked[b]]))
            )
            pairs += [pair] * (pair.name not in taken)
        return pairs


def pair_of(stats: ColumnStats, a: Factor, b: Factor) -> TableBasis:
    narrow = min(_width(a), _width(b))
    factors = tuple(
        f.first(max(_width(f), PAIR_TERMS // narrow) if _width(f) > narrow or f is b else narrow)
        for f in (a, b)
    )
    name = " × ".join(stats.schema.names[f.column] for f in factors)
    return TableBasis(factors, name, "pair")


def _width(factor: Factor) -> int:
    return min(factor.n_terms, CURVE_TERMS + 1 if isinstance(factor, Knots) else LEVEL_TERMS)


def _with_own_shape(
    factor: Factor, model: AdditiveModel, stats: ColumnStats, effect: Array | None
) -> Factor:
    """Lead with the shape of the column's own effect: often another column only scales that."""
    if not isinstance(factor, Knots) or factor.n_terms < 3 or effect is None or len(effect) > 1:
        return factor
    x = model.rows.column(factor.column)
    order = np.argsort(x)[: np.count_nonzero(x == x)]
    shape = np.interp(factor.knots, x[order], effect[0, order])
    if not np.ptp(shape) > 0:
        return factor
    own = replace(factor, table=(shape / np.ptp(shape))[:, None]).standardised(
        stats.distribution(factor.column)
    )
    return replace(factor, table=np.hstack([OWN_SHAPE * own.table, factor.table]))
