"""Several bases side by side."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from skgd._caching import cached_property
from skgd._data import ColumnStats, stack
from skgd._types import Array, Matrix
from skgd.features.basis import Basis, Expansion, Group, Limits
from skgd.features.shapes import Shape
from skgd.features.text import Line


@dataclass(frozen=True, eq=False)
class Sum(Basis, tag="sum"):
    members: tuple[Basis, ...]

    @classmethod
    def of(cls, bases: Iterable[Basis]) -> Sum:
        return cls(tuple(part for basis in bases for part in basis.parts))

    @cached_property
    def layout(self) -> list[tuple[Basis, slice, slice]]:
        """Each part, with the positions of its terms and of its parameters."""
        layout, terms, params = [], slice(0, 0), slice(0, 0)
        for part in self.members:
            terms = slice(terms.stop, terms.stop + part.n_terms)
            params = slice(params.stop, params.stop + len(part.params))
            layout.append((part, terms, params))
        return layout

    def replaced(self, position: int, part: Basis) -> Sum:
        return Sum((*self.members[:position], part, *self.members[position + 1 :]))

    @property
    def parts(self) -> tuple[Basis, ...]:
        return self.members

    @property
    def is_identity(self) -> bool:  # type: ignore[override]
        return len(self.members) == 1 and self.members[0].is_identity

    @property
    def n_terms(self) -> int:
        return self.layout[-1][1].stop if self.members else 0

    @cached_property
    def params(self) -> Array:
        return np.concatenate([[], *(part.params for part in self.members)])

    @property
    def columns(self) -> Array:  # type: ignore[override]
        return np.unique(np.concatenate([part.columns for part in self.members]))

    def may_miss(self, n_columns: int) -> tuple[Array, Array]:
        takes, refuses = np.any([part.may_miss(n_columns) for part in self.members], axis=0)
        return takes & ~refuses, refuses

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        return tuple(
            group._replace(terms=group.terms + terms.start)
            for part, terms, _ in self.layout
            for group in part.groups
        )

    def expand(self, X: Matrix, params: Array) -> Expansion:
        """Only the terms are joined. A fit, which needs derivatives too, asks each part."""
        return Expansion(stack([part.expand(X, params[own]).terms for part, _, own in self.layout]))

    def names(self, columns: list[str]) -> list[str]:
        return [name for part in self.members for name in part.names(columns)]

    def width(self, sparse: bool) -> int:
        return sum(part.width(sparse) for part in self.members)

    def scales(self, deviations: Array) -> Array:
        return np.concatenate([[], *(part.scales(deviations[t]) for part, t, _ in self.layout)])

    def reads(self) -> tuple[Array, Array] | None:
        terms, columns = [], []
        for part, span, _ in self.layout:
            if (own := part.reads()) is None:
                return None
            terms.append(own[0] + span.start)
            columns.append(own[1])
        return np.concatenate(terms), np.concatenate(columns)

    def with_params(self, params: Array) -> Sum:
        return Sum(tuple(part.with_params(params[own]) for part, _, own in self.layout))

    def without_frequency_search(self, stats: ColumnStats) -> Sum:
        return Sum(tuple(part.without_frequency_search(stats) for part in self.members))

    def param_names(self, columns: list[str]) -> list[str]:
        return [name for part in self.members for name in part.param_names(columns)]

    def links(self) -> tuple[Array, Array]:
        return tuple(
            np.hstack([np.add(p.links(), [[t.start], [o.start]]) for p, t, o in self.layout])
        )

    def limits(self) -> Limits:
        return Limits(*np.hstack([part.limits() for part in self.members]))

    def constants(self) -> Array:
        return np.concatenate([part.constants() for part in self.members])

    def mixing(self) -> tuple[Matrix, Matrix]:
        own = [part.mixing() or (sparse.eye_array(part.n_terms),) * 2 for part in self.members]
        to_raw, from_raw = (sparse.block_diag(side, "csr") for side in zip(*own, strict=True))
        return to_raw, from_raw

    def unrotated(self) -> Sum:
        return Sum(tuple(part.unrotated() for part in self.members))

    def convert(self, coef: Array, params: Array, to_raw: bool) -> Array:
        parts = [p.convert(coef[..., t], params[..., own], to_raw) for p, t, own in self.layout]
        return np.concatenate(parts, axis=-1)

    def raw_terms(self, X: Matrix) -> Array:
        return np.hstack([part.raw_terms(X) for part in self.members])

    def write(self, coef: Array, columns: list[str], digits: int) -> list[Line]:
        return [
            line if line.term is None else line._replace(term=line.term + terms.start)
            for part, terms, _ in self.layout
            for line in part.write(coef[terms], columns, digits)
        ]

    def shapes(self, raw_coef: Array) -> list[Shape]:
        return [
            replace(
                shape,
                terms=shape.terms + terms.start,
                param=None if shape.param is None else shape.param + params.start,
            )
            for part, terms, params in self.layout
            for shape in part.shapes(raw_coef[:, terms])
        ]

    def turns(self) -> list[tuple[int, float]]:
        return [pair for part in self.members for pair in part.turns()]
