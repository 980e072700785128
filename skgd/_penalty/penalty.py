"""How strongly each group of terms is held to zero."""

from dataclasses import dataclass, field, replace

import numpy as np

from skgd._types import Array
from skgd.features.basis import Basis
from skgd.storage import Record

# A weak prior: divided by the number of rows, it says that a standardised coefficient is about ±3.
WEAK_PRIOR = 0.1


@dataclass(frozen=True)
class Penalty(Record, tag="penalty"):
    """``l2/2·‖s·β‖² + l1·‖s·β‖₁ + Σ strength/2·‖β of a group‖²``, where s is each term's scale."""

    #: None stands for the weak prior.
    l2: float | None = 0.0
    l1: float = 0.0
    standardize: bool = True
    #: By the name of the group.
    strengths: dict[str, float] = field(default_factory=dict)

    def settled(self, count: float) -> "Penalty":
        """Return the penalty for `count` rows, with a number for `l2`."""
        return replace(self, l2=WEAK_PRIOR / count) if self.l2 is None else self

    def per_term(self, basis: Basis, scales: Array, count: float) -> tuple[Array, Array]:
        """Return the weight of each term's squared and absolute coefficient, for `count` rows."""
        scales = scales if self.standardize else np.ones(len(scales))
        ridge = (self.settled(count).l2 or 0) * scales**2
        for group in basis.groups if self.strengths else ():
            ridge[group.terms] += self.strengths.get(group.name, 0)
        return ridge, self.l1 * scales
