"""The groups whose strengths are learned: degrees of freedom, and limits of their priors."""

from __future__ import annotations

import numpy as np
from scipy.optimize import brentq

from skgd._objective import Objective
from skgd._penalty import WEAK_PRIOR
from skgd._types import Array
from skgd.features.basis import Group
from skgd.solvers.block_diagonal import BlockDiagonal

# A group's prior deviation is at most this many of the scores' unit: the target's deviation, or for
# log odds five. Without a cap, groups that can imitate each other grow to cancel out.
CAP, CAP_OF_LOG_ODDS = 1.0, 5.0
# A plain group's strength is at most the data's own curvature times the first, or times the second
# per term and row. A stronger one would gain next to nothing, and slow the textbook rules.
STIFFEST = 10, 100
# The least variance, over the dispersion, and the least dispersion, over that of the null model.
LEAST_VARIANCE, LEAST_DISPERSION = 1e-12, 1e-20


class Groups:
    """The groups whose strengths are learned, as arrays. Groups of one name are one group."""

    def __init__(self, objective: Objective) -> None:
        penalty, basis = objective.penalty, objective.design.basis
        groups = [g for g in basis.groups if (g.own or penalty.l2 is None) and len(g.terms)]
        first = {group.name: group for group in groups}
        self.names = list(first)
        #: The share of the outputs' directions that count. Softmax ignores one of them.
        self.freedom = 1 - objective.loss.coupled / objective.design.shape[0]
        self.kinds = np.unique([group.kind for group in first.values()], return_inverse=True)[1]
        self.standardised = np.array([group.standardised for group in first.values()], dtype=bool)
        self.own = np.array([group.own for group in first.values()], dtype=bool)
        positions = {name: j for j, name in enumerate(self.names)}
        #: Per term, its group; one more than there are for a term that is in none.
        self.of_term, self.squares = np.full(basis.n_terms, len(first)), np.zeros(basis.n_terms)
        for group in groups:
            scaled = group.standardised and (group.own or penalty.standardize)
            self.of_term[group.terms] = positions[group.name]
            self.squares[group.terms] = objective.scales[group.terms] ** 2 if scaled else 1

    def sums(self, per_term: Array) -> Array:
        return np.bincount(self.of_term, per_term, len(self.names) + 1)[:-1]

    def dof(self, objective: Objective, curvature: BlockDiagonal, ridge: Array) -> Array:
        """Add up, for each group, the share of each coefficient that the data decides."""
        design, centred = objective.design, curvature.centred
        dof = design.split(np.where(centred > 0, 1 - ridge * curvature.variances(), 0))[0]
        if len(curvature.core) < design.basis.n_terms:
            # Terms outside the core count as random directions, of which the others leave a share.
            rest = np.setdiff1d(np.arange(1, design.shape[1]), curvature.core)
            own, prior = (
                design.split(v)[0][:, rest] for v in ((centred - ridge).clip(0), ridge + 1e-300)
            )
            room = objective.count * design.shape[0]
            left = brentq(lambda c: 1 - c - (c * own / (c * own + prior)).sum() / room, 0, 1)
            dof[:, rest] = left * own / (left * own + prior)
        return self.freedom * self.sums(dof[:, 1:].clip(0).sum(axis=0))

    def limits(
        self, objective: Objective, data: BlockDiagonal, dispersion: Array, dof: Array
    ) -> tuple[Array, Array]:
        """Return the least and the greatest prior variance of each group, over the dispersion."""
        count, bend = (
            objective.count,
            data.centred[data.intercepts].mean() or 1 / objective.null.unit.max() ** 2,
        )
        most = np.full(len(self.names), greatest_variance(objective, dispersion))
        if objective.loss.dispersion is None:
            most[self.standardised] = 1 / LEAST_DISPERSION
        else:
            # One far value inflates a column's deviation, so its coefficient may be greater, by the
            # number of undecided rows per term. Separable classes leave no row undecided.
            most[self.standardised] *= max(4 * count * bend / (dof.sum() + 1), 1) ** 2
        sizes = self.sums(np.ones(len(self.squares)))
        stiffest = bend * np.maximum(STIFFEST[0] * count, STIFFEST[1] * sizes)
        plain = ~self.own & objective.penalty.standardize
        return np.minimum(np.where(plain, 1 / stiffest, LEAST_VARIANCE), most), most

    def ridge(self, strengths: Array) -> Array:
        return np.append(strengths, 0)[self.of_term] * self.squares


def weak_strength(group: Group, count: float) -> float:
    """Return a strength under which a plain group could explain all that there is."""
    return max(WEAK_PRIOR, len(group.terms) / CAP_OF_LOG_ODDS**2) / count


def greatest_variance(objective: Objective, dispersion: Array) -> float:
    spread = CAP * objective.null.unit if objective.loss.dispersion is None else CAP_OF_LOG_ODDS
    return float(np.max(spread**2 / dispersion))
