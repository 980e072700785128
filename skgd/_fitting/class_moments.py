"""Keep a classifier's stream right when its classes come one after another.

A stream sums up each batch as a quadratic around the model of that time. While a class is absent
the model is sure of every row, so that quadratic is flat and says nothing about them. The mean and
covariance of each class's terms depend on no model. When the class shares have moved far from those
under which the rows were summed up, the stream is summed up anew, from synthetic rows that have
these moments.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from skgd._data import Block, MemoryRows, Moments, Rows, add, dense, take_rows
from skgd._model import Design
from skgd._types import Array, Matrix
from skgd.storage import Record

# The quadratics hold while no class's share has changed by more than this factor ...
SHARE_FACTOR = 2.0
# ... beyond so many standard errors, which rows in random order hardly ever reach.
STANDARD_ERRORS = 3
# Each class gets so many synthetic rows, plus two per term; or sparse rows with so many entries.
SYNTHETIC_ROWS, SYNTHETIC_ENTRIES = 2000, 500_000


@dataclass(frozen=True, eq=False)
class ClassMoments(Record, tag="class moments"):
    #: Per class, the moments of its terms; None until it has come.
    moments: tuple[Moments | None, ...]
    #: Per class and term, the weight of the rows in which the term is not zero.
    filled: Array
    #: Per class, the mean over the rows of its log share at the time when they were summed up.
    log_shares: Array
    #: Whether the stream has ever been summed up anew.
    renewed: bool = False

    @property
    def lopsided(self) -> bool:
        """Whether the classes come apart. A frequency would then be fitted to one of them."""
        return self.renewed or int(np.count_nonzero(self.totals)) < 2

    @classmethod
    def of(
        cls, rows: Rows, design: Design, params: Array, n_classes: int, cross: bool
    ) -> ClassMoments:
        measure = partial(_measure, design, params, n_classes, cross)
        return cls(*rows.sum(measure, design.width(rows.sparse)), np.zeros(n_classes))

    @property
    def totals(self) -> Array:
        return np.array([own.weight if own else 0.0 for own in self.moments])

    def after(self, earlier: ClassMoments | None, row_weight: float) -> ClassMoments:
        """Return the moments of the `earlier` rows and these."""
        if earlier is None:
            return self.settled(row_weight)
        both = replace(
            self, moments=add(earlier.moments, self.moments), filled=earlier.filled + self.filled
        ).settled(row_weight)
        share = earlier.totals.sum() / both.totals.sum()
        log_shares = share * earlier.log_shares + (1 - share) * both.log_shares
        return replace(both, log_shares=log_shares, renewed=earlier.renewed)

    def settled(self, row_weight: float) -> ClassMoments:
        """Note that all rows have just been summed up."""
        counts = self.totals / row_weight + 1
        return replace(self, log_shares=np.log(counts / counts.sum()))

    def have_shifted(self, row_weight: float) -> bool:
        shift = np.abs(self.settled(row_weight).log_shares - self.log_shares)
        chance = STANDARD_ERRORS / np.sqrt(self.totals / row_weight + 1)
        return bool((shift > np.log(SHARE_FACTOR) + chance).any())

    def synthetic_rows(self) -> MemoryRows:
        rng, blocks = np.random.default_rng(0), []
        for label, own in enumerate(self.moments):
            if own is not None:
                if own.scatter.ndim == 2:
                    terms = _normal_rows(own, rng)
                else:
                    terms = _independent_rows(own, self.filled[label] / own.weight, rng)
                size = terms.shape[0]
                labels = np.full(size, label, np.int16 if len(self.moments) > 2 else np.int8)
                blocks.append(Block(terms, labels, np.full(size, own.weight / size)))
        return MemoryRows.joined(blocks)


def _measure(
    design: Design, params: Array, n_classes: int, cross: bool, block: Block
) -> tuple[tuple[Moments | None, ...], Array]:
    terms = design.expand(block.X, params).joined()
    moments: list[Moments | None] = [None] * n_classes
    filled = np.zeros((n_classes, terms.shape[1]))
    for label in np.flatnonzero(np.bincount(block.y)):
        rows = np.flatnonzero(block.y == label)
        own, w = take_rows(terms, rows), None if block.w is None else block.w[rows]
        moments[label] = Moments.of([own, np.empty((len(rows), 0))], w, cross)
        if not cross:
            filled[label] = dense((np.ones(len(rows)) if w is None else w) @ (own != 0))
    return tuple(moments), filled


def _normal_rows(moments: Moments, rng: np.random.Generator) -> Array:
    """Return normal rows that have exactly the given mean and covariance."""
    scale = np.where(moments.deviations > 0, moments.deviations, np.inf)
    values, axes = np.linalg.eigh(moments.scatter / moments.weight / scale / scale[:, None])
    draws = np.linalg.qr(rng.normal(size=(SYNTHETIC_ROWS // 2 + len(scale), len(scale))))[0]
    spread = (draws * np.sqrt(len(draws) * np.maximum(values, 0))) @ axes.T * moments.deviations
    return moments.mean + np.vstack([spread, -spread])


def _independent_rows(moments: Moments, density: Array, rng: np.random.Generator) -> Matrix:
    """Return sparse rows whose columns have about the given mean, variance and density."""
    size = int(SYNTHETIC_ENTRIES / (1 + density.sum())) + 2
    counts = np.ceil(np.minimum(density, 1) * size - 1e-9).astype(int)
    columns = np.repeat(np.arange(len(counts)), counts)
    share = counts[columns] / size
    mean = moments.mean[columns] / share
    squares = (moments.variance + moments.mean**2)[columns] / share
    signs = (-1) ** np.arange(len(columns)) * (counts[columns] > 1)
    values = mean + signs * np.sqrt(np.maximum(squares - mean**2, 0))
    rows = np.concatenate([[], *(rng.choice(size, n, replace=False) for n in counts[counts > 0])])
    return sparse.csr_array((values, (rows.astype(int), columns)), (size, len(counts)))
