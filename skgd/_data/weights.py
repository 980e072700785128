"""How many rows the weights stand for."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from skgd._types import Array


@dataclass(frozen=True)
class WeightTally:
    n_rows: int
    total: float
    #: The greatest common factor of the weights, or None unless they are whole numbers.
    factor: int | None

    @classmethod
    def of(cls, w: Array | None, n_rows: int) -> WeightTally:
        if w is None or n_rows == 0:
            return cls(n_rows, n_rows, min(n_rows, 1))
        whole = w.max() < 2**53 and np.array_equal(w, np.rint(w))
        return cls(
            n_rows, float(w.sum()), int(np.gcd.reduce(w.astype(np.int64))) if whole else None
        )

    def __add__(self, other: WeightTally) -> WeightTally:
        unknown = self.factor is None or other.factor is None
        factor = None if unknown else math.gcd(self.factor or 0, other.factor or 0)
        return WeightTally(self.n_rows + other.n_rows, self.total + other.total, factor)

    @property
    def count(self) -> float:
        """Whole numbers are counts, after dividing by their common factor. Others are relative."""
        if not 1e-140 < self.total < 1e140:
            raise ValueError(
                f"sample_weight sums to {self.total:g}, which is too extreme. Rescale it."
            )
        return self.total / self.factor if self.factor else self.n_rows
