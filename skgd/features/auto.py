"""The map that leaves every choice to the data."""

from dataclasses import dataclass

import numpy as np

from skgd._data import ColumnStats
from skgd._types import Array, Matrix
from skgd.features.base import BasisMap
from skgd.features.basis import Basis, Expansion


class Auto(BasisMap):
    """Of all the other maps' terms, those that the data supports. This is ``"auto"``."""

    takes_missing = True

    def basis(self, stats: ColumnStats) -> Basis:
        stats.check_columns(may_miss=True)
        return Undecided(np.arange(stats.schema.n_columns), pending="everything")


@dataclass(frozen=True, eq=False)
class Undecided(Basis, tag="undecided"):
    """No terms. After the search it stays, to say that any column may have missing values."""

    columns: Array
    pending: str | None = None
    takes_missing = is_chosen = True

    @property
    def n_terms(self) -> int:
        return 0

    def expand(self, X: Matrix, params: Array) -> Expansion:
        return Expansion(np.empty((X.shape[0], 0)))

    def names(self, columns: list[str]) -> list[str]:
        return []

    def reads(self) -> tuple[Array, Array]:
        return self.columns[:0], self.columns[:0]
