"""Functions of one column that are given by a table: at knots, or for levels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from skgd._caching import cached_property
from skgd._data import Distribution, Interpolated, take_columns
from skgd._schema import Level
from skgd._types import Array, Matrix
from skgd.features.text import number
from skgd.storage import Record

# With more levels than this, a column's indicators are held as a sparse matrix.
DENSE_LEVELS = 150
# Up to so many knots, counting those below a value is several times quicker than bisection.
COUNTED_KNOTS = 40


@dataclass(frozen=True, eq=False)
class Factor(Record):
    column: int
    #: A row per cell, and a column per term.
    table: Matrix

    @property
    def n_terms(self) -> int:
        return self.table.shape[1]

    def terms(self, X: Matrix) -> Interpolated:
        return self.at(take_columns(X, np.array([self.column]))[0])

    def at(self, x: Array) -> Interpolated:
        raise NotImplementedError

    def text(self, values: Array, name: str, digits: int) -> str:
        """Write the function that has the given value in each cell."""
        raise NotImplementedError

    def first(self, n_terms: int) -> Self:
        return replace(self, table=self.table[:, :n_terms])

    def standardised(self, distribution: Distribution) -> Self:
        """Return the factor with terms whose means are 0, and whose variances add up to 1."""
        terms, shares = self.at(distribution.values), distribution.shares
        means = terms.correlate(shares)
        variance = (terms.square_sums(shares) - means**2).sum()
        return replace(
            self, table=(self.table - means) / np.sqrt(variance if variance > 1e-20 else 1)
        )


@dataclass(frozen=True, eq=False)
class Knots(Factor, tag="knots"):
    """Straight between the knots and level beyond them. A missing value gives 0, the mean."""

    knots: Array
    #: Whether the fit saw a missing value, so that the formula must allow for one.
    saw_missing: bool = False

    @classmethod
    def at_quantiles(
        cls, column: int, distribution: Distribution, n_knots: int, saw_missing: bool
    ) -> Knots:
        """Return the terms ``cos(kπu)/k`` of the knots' rank u, for k from 1.

        With coefficients of equal variance they add up to Brownian motion (its Karhunen-Loève
        expansion), which favours smooth curves and still allows steps.
        """
        knots = distribution.values
        if len(knots) > n_knots:
            knots = np.unique(
                [knots[0], *distribution.quantiles(np.linspace(0, 1, n_knots)[1:-1]), knots[-1]]
            )
        orders = np.arange(1, len(knots))
        table = np.cos(np.pi * np.linspace(0, 1, len(knots))[:, None] * orders) / orders
        return cls(column, table, knots, saw_missing).standardised(distribution)

    @cached_property
    def _gaps(self) -> Array:
        return np.diff(self.knots)

    def at(self, x: Array) -> Interpolated:
        inner = self.knots[1:-1]
        if len(inner) <= COUNTED_KNOTS:
            cells = np.add.reduce((x >= inner[:, None]).view(np.uint8), 0, np.uint8).astype(np.intp)
        else:
            cells = inner.searchsorted(x, "right")
        upper = x - self.knots.take(cells)
        upper /= self._gaps.take(cells)
        return Interpolated.between(cells, upper.clip(0, 1, out=upper), self.table)

    def text(self, values: Array, name: str, digits: int, missing: float = 0.0) -> str:
        # A knot between equal values can go, and one near its neighbour needs more digits.
        changes = np.diff(values) != 0
        kept = np.append(changes, False) | np.append(False, changes) | ~changes.any()
        gaps = np.diff(self.knots)
        leverage = np.abs(self.knots) / np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
        knots = (
            number(k, digits - 1, far)
            for k, far in zip(self.knots[kept], leverage[kept], strict=True)
        )
        heights = ", ".join(number(value, digits) for value in values[kept])
        text = f"interp({name}, [{', '.join(knots)}], [{heights}])"
        if not self.saw_missing:
            return text
        return (
            f"nan_to_num({text}, nan={number(missing, digits)})"
            if missing
            else f"nan_to_num({text})"
        )


@dataclass(frozen=True, eq=False)
class Levels(Factor, tag="levels"):
    """A cell for each of some values, and a last one for all others."""

    #: Numbers or codes, in order. NaN, if it is among them, is a level like any other.
    values: Array
    labels: tuple[Level | None, ...]

    @classmethod
    def indicators(
        cls, column: int, distribution: Distribution, names: tuple[Level, ...] | None
    ) -> Levels:
        """Return a term per level. Any other value gets each level's share: the average effect."""
        values, shares = distribution.values, distribution.shares[None]
        labels = tuple(
            None if v != v else _number(v) if names is None else names[int(v)] for v in values
        )
        if len(values) > DENSE_LEVELS:
            table = sparse.vstack([sparse.eye_array(len(values)), shares], format="csr")
        else:
            table = np.vstack([np.eye(len(values)), shares])
        return cls(column, table, values, labels)

    def commonest(self, distribution: Distribution, n_levels: int) -> Levels:
        """Return standardised indicators of the commonest levels; of two, only one is needed."""
        order = np.argsort(-distribution.shares.round(12), kind="stable")
        kept = np.sort(order[: 1 if len(order) == 2 else n_levels])
        labels = tuple(self.labels[j] for j in kept)
        few = Levels(self.column, np.eye(len(kept) + 1, len(kept)), self.values[kept], labels)
        return few.standardised(distribution)

    def at(self, x: Array) -> Interpolated:
        # Bisection takes ten times as long as a cast, whose result is checked anyway.
        with np.errstate(invalid="ignore"):
            cells = x.astype(np.intp) if self._are_codes else self.values.searchsorted(x)
        found = self.values.take(cells, mode="clip")
        if (other := found != x).any():
            missing = len(self.values) - np.isnan(self.values[-1:]).sum()
            cells[other] = np.where(np.isnan(x[other]), missing, len(self.values))
        return Interpolated(cells, (0,), [None], self.table)

    @cached_property
    def _are_codes(self) -> bool:
        """Whether each value is its own cell, as a category's are unless one never came."""
        return not (np.abs(self.values - np.arange(len(self.values))) > 0).any()

    def conditions(self, name: str) -> list[str]:
        return [
            f"({name} != {name})" if label is None else f"({name} == {label!r})"
            for label in self.labels
        ]

    def text(self, values: Array, name: str, digits: int) -> str:
        own = np.flatnonzero(values[:-1] != values[-1]) if np.ptp(values) else [0]
        tests, results = self.conditions(name), [number(value, digits) for value in values]
        cases = ", ".join(tests[j][1:-1] for j in own), ", ".join(results[j] for j in own)
        return f"select([{cases[0]}], [{cases[1]}], {results[-1]})"


def _number(value: float) -> float:
    return int(value) if float(value).is_integer() else float(value)
