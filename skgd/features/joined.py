"""Several maps side by side."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from skgd._data.matrices import stack
from skgd._data.survey import Survey
from skgd._types import Array, Matrix
from skgd.features.base import Expansion, FeatureMap, Limits


class Joined(FeatureMap):
    """The terms of several maps, side by side. ``a + b`` makes one.

    For grid searches a part goes by its class name in lower case, as in
    ``feature_map__cycles__n_cycles``. Parts of one class are numbered: ``sine-1``, ``sine-2``.

    Parameters
    ----------
    parts : list of FeatureMap
    """

    def __init__(self, parts: Sequence[FeatureMap]) -> None:
        self.parts = parts

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params: dict[str, Any] = {"parts": self.parts}
        for name, part in self._named_parts().items() if deep else ():
            params[name] = part
            params |= {f"{name}__{key}": value for key, value in part.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        self.parts = params.pop("parts", self.parts)
        self.parts = [params.pop(name, part) for name, part in self._named_parts().items()]
        return super().set_params(**params)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return " + ".join(map(repr, self.parts))

    @property
    def n_terms_(self) -> int:
        return sum(part.n_terms_ for part in self.parts)

    @property
    def params_(self) -> Array:  # type: ignore[override]
        return np.concatenate([part.params_ for part in self.parts])

    def _named_parts(self) -> dict[str, FeatureMap]:
        labels = [type(part).__name__.lower() for part in self.parts]
        counts = Counter(labels)
        return {
            label if counts[label] == 1 else f"{label}-{labels[: j + 1].count(label)}": part
            for j, (label, part) in enumerate(zip(labels, self.parts, strict=True))
        }

    def _layout(self) -> Iterator[tuple[FeatureMap, slice, slice]]:
        """Yield each part with the positions of its terms and of its parameters."""
        terms = params = slice(0, 0)
        for part in self.parts:
            terms = slice(terms.stop, terms.stop + part.n_terms_)
            params = slice(params.stop, params.stop + len(part.params_))
            yield part, terms, params

    def _bind(self, survey: Survey) -> None:
        if not self.parts or not all(isinstance(part, FeatureMap) for part in self.parts):
            raise ValueError(f"parts must be a list of feature maps, got {self.parts!r}.")
        for part in self.parts:
            part._bind(survey)

    def _expand(self, X: Matrix, params: Array, rough: bool = False) -> Expansion:
        """Only the terms are joined. A fit, which needs derivatives too, asks each part."""
        return Expansion(
            stack([part._expand(X, params[own], rough).terms for part, _, own in self._layout()])
        )

    def _links(self) -> tuple[Array, Array]:
        links = [np.add(p._links(), [[t.start], [own.start]]) for p, t, own in self._layout()]
        terms, params = np.hstack(links)
        return terms, params

    def _limits(self) -> Limits:
        return Limits(*np.hstack([part._limits() for part in self.parts]))

    def _width(self, sparse: bool, rough: bool = False) -> int:
        return sum(part._width(sparse, rough) for part in self.parts)

    def _scales(self, deviations: Array) -> Array:
        return np.concatenate([part._scales(deviations[t]) for part, t, _ in self._layout()])

    def _constants(self) -> Array:
        return np.concatenate([part._constants() for part in self.parts])

    def _mixing(self) -> tuple[Array, Array, Array]:
        triples = [(part._mixing(), terms.start) for part, terms, _ in self._layout()]
        moved = [(i + start, j + start, factor) for (i, j, factor), start in triples]
        computed, raw, factor = map(np.concatenate, zip(*moved, strict=True))
        return computed, raw, factor

    def _rotate(self, coef: Array, params: Array, direction: int) -> None:
        for part, terms, own in self._layout():
            part._rotate(coef[..., terms], params[..., own], direction)

    def _uses(self) -> tuple[Array, Array] | None:
        pairs = []
        for part, terms, _ in self._layout():
            if (uses := part._uses()) is None:
                return None
            pairs.append(np.add(uses, [[terms.start], [0]]))
        used_by, columns = np.hstack(pairs)
        return used_by, columns

    def _names(self, columns: list[str]) -> list[str]:
        return [name for part in self.parts for name in part._names(columns)]

    def _leaves(self) -> list[FeatureMap]:
        return [leaf for part in self.parts for leaf in part._leaves()]

    def _with_params(self, params: Array) -> Self:
        return type(self)([part._with_params(params[own]) for part, _, own in self._layout()])

    def _at_origin(self) -> Self:
        return type(self)([part._at_origin() for part in self.parts])
