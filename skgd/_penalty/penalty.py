"""How strongly each group of terms is held to zero."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from skgd._types import Array
from skgd.features.basis import PLAIN_GROUPS, Basis
from skgd.storage import Record

# A weak prior: divided by the number of rows, it says that a standardised coefficient is about ±3.
WEAK_PRIOR = 0.1
# The most curvature that the log loss has along a standardised term.
SOFT = 0.25


@dataclass(frozen=True)
class Penalty(Record, tag="penalty"):
    """``l2/2·‖s·β‖² + l1·‖s·β‖₁ + Σ strength/2·‖β of a group‖²``, where s is each term's scale."""

    #: None for "auto": the weak prior, except for the plain groups that have a learned strength.
    l2: float | None = 0.0
    l1: float = 0.0
    standardize: bool = True
    #: By the name of the group.
    strengths: dict[str, float] = field(default_factory=dict)

    def l2_for(self, count: float, kind: str = "linear") -> float:
        if self.l2 is not None:
            return self.l2
        return self.strengths.get(PLAIN_GROUPS[kind], WEAK_PRIOR / count)

    def with_strengths(self, strengths: dict[str, float], factor: float = 1.0) -> Penalty:
        """Take over strengths, times a `factor`; those of plain groups only if `l2` is learned."""
        plain = () if self.l2 is None else PLAIN_GROUPS.values()
        return replace(
            self, strengths={k: factor * v for k, v in strengths.items() if k not in plain}
        )

    def softened(self) -> Penalty:
        """Return the penalty without learned l2 so strong that a hand-set rate would diverge."""
        plain = {
            name: min(own, SOFT)
            for name, own in self.strengths.items()
            if name in PLAIN_GROUPS.values()
        }
        return replace(self, strengths=self.strengths | plain)

    def per_term(self, basis: Basis, scales: Array, count: float) -> tuple[Array, Array]:
        """Return the weight of each term's squared and absolute coefficient, for `count` rows."""
        sizes = scales if self.standardize else np.ones(len(scales))
        ridge = (self.l2 or 0) * sizes**2
        for group in basis.groups if self.strengths or self.l2 is None else ():
            if group.own:
                size = scales[group.terms] if group.standardised else 1
                ridge[group.terms] += self.strengths.get(group.name, 0) * size**2
            elif self.l2 is None:
                ridge[group.terms] += self.l2_for(count, group.kind) * sizes[group.terms] ** 2
        return ridge, self.l1 * sizes
