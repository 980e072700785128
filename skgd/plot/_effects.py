"""Work out the panels of a `TermDisplay`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from skgd._data import dense
from skgd._model import effect
from skgd._types import Array
from skgd.features.factors import Factor, Levels
from skgd.features.seasons import DateBasis, Dates, Periodic, SeasonBasis
from skgd.features.shapes import Shape
from skgd.features.tables import TableBasis
from skgd.plot._folds import Fold
from skgd.plot._panels import Curve, Dots, Pair, Panel
from skgd.plot._points import Points
from skgd.plot._style import Variable

CURVE_POINTS = 400, 20_000
# The kinds of part that have panels of their own.
APART = "pair", "season", "cycle", "dates"
# The most levels in a panel, and as lines of a pair; the most values of a number that get dots.
MOST_LEVELS, MOST_LINES, FEW_VALUES = 12, 6, 3
# An effect is measured from its mean over so many rows.
REFERENCE_ROWS = 1000
# More residuals than this, and those of labels, are pooled in so many groups.
SINGLE_RESIDUALS, GROUPS = 300, 40
# The share of the rows that an axis may leave out at either end, if that halves its length.
TAIL = 0.005


class Effects:
    def __init__(self, points: Points, output: int) -> None:
        self.points, self.output, self.subject = points, output, points.subject
        self.model = model = self.subject.model
        #: The sample as the estimator reads it.
        self.Z = self.subject.decoded(points.X)
        scores = model.by_blocks(lambda _, X: model.scores(X).T, 0, self.Z).T
        if model.outputs.classes is None:
            y = points.y.reshape(scores.shape[::-1]).astype(np.float64)
        else:
            y = np.searchsorted(model.outputs.classes, points.y.ravel())
        loss = model.loss.expected()
        self.gradients, h = (
            loss.evaluate(y, scores, None)[2][output],
            loss.curvatures(y, scores)[output],
        )
        self.curvatures = h * (1 - h * loss.coupled) + 1e-300

    def of_column(self, column: int) -> Panel:
        points, x = self.points, self.points.values[column]
        terms = self._terms(
            lambda part: part.kind not in APART and (self.subject.before or column in part.columns)
        )
        distinct, counts = np.unique(x, return_counts=True)
        dots = column in points.levels or len(points.distinct(column)) <= FEW_VALUES
        if dots:
            names = [points.written(column, value) for value in distinct]
            grid = distinct[np.sort(np.lexsort((np.array(names), -counts))[:MOST_LEVELS])]
        else:
            low, high = self._limits(x)
            grid = points.grid(column, *CURVE_POINTS)
            if len(grid) >= CURVE_POINTS[0]:
                grid = np.linspace(
                    low, high, len(grid) if self._has_waves(terms) else CURVE_POINTS[0]
                )
            grid = np.append(grid, distinct[np.isnan(distinct)])
        rows = self.subject.decoded(points.made_up({column: np.append(grid, self._few(x))}))
        values, errors = effect(self.model, rows, len(grid), terms, self.output)
        values, importance = values[: len(grid)], values[len(grid) :].std()
        if dots:
            order = (
                np.argsort(-values.round(9), kind="stable")
                if column in points.levels
                else np.arange(len(grid))
            )
            title = points.names[column] + f", the commonest of {len(distinct):,}" * (
                len(grid) < len(distinct)
            )
            return Dots(
                title,
                importance,
                [points.written(column, v) for v in grid[order]],
                values[order],
                errors[order],
            )
        known, inside = grid == grid, (x >= np.nanmin(grid)) & (x <= np.nanmax(grid))
        curve, missing = (
            (grid[known], values[known], errors[known]),
            None if known.all() else (values[-1], errors[-1]),
        )
        title = "trend" if column in points.times else points.names[column]
        return Curve(
            title,
            importance,
            points.variable(column),
            *curve,
            self._residuals(x, inside, *curve[:2]),
            x[inside],
            missing,
        )

    def of_cycle(self, shape: Shape) -> Panel:
        factor, terms = None, np.isin(np.arange(self.model.basis.n_terms), shape.terms)
        for part, span, _ in self.model.basis.layout:
            if isinstance(part, SeasonBasis) and terms[span].any():
                (factor,) = part.factors
        assert factor is None or isinstance(factor, Periodic)
        fold = Fold.of(self.subject, shape.column, shape.period, shape.middle, factor)
        x, (places, grid) = self._column(shape.column), fold.grid()
        values, errors = self._along(shape.column, grid, self._few(x), terms)
        importance = values[len(grid) :].std()
        days = [s.terms for s in self.model.shapes if (s.column, s.period) == (shape.column, 1)]
        if factor and shape.period == 7 and days:  # a week reads best with its days in it
            terms[days[0]] = True
            values, errors = self._along(shape.column, grid, self._few(x), terms)
        residuals = self._residuals(
            fold.place(x),
            x == x,
            places,
            values[: len(grid)],
            shape.orders.max() if not days or shape.period != 7 else 28,
        )
        return Curve(
            fold.title,
            importance,
            fold.variable,
            places,
            values[: len(grid)],
            errors,
            residuals,
            x[:0],
        )

    def of_parts(self, columns: list[int] | None) -> Iterator[Panel]:
        """Yield the panels of pairs and of special dates, on the given columns if any."""
        weights = self.model.design.split(self.model.theta)[0][self.output, 1:]
        for part, span, _ in self.model.basis.layout:
            if isinstance(part, TableBasis) and (
                columns is None or set(part.columns) <= set(columns)
            ):
                if isinstance(part, DateBasis):
                    yield self._of_dates(part, weights[span])
                elif len(part.factors) == 2:
                    yield self._of_pair(part, weights[span])

    def _of_dates(self, part: DateBasis, coef: Array) -> Panel:
        (dates,) = part.factors
        assert isinstance(dates, Dates)
        days = np.arange(366.0 * 28)
        keys, shown = dates.keys(days.astype(int)), np.sort(np.argsort(-np.abs(coef))[:MOST_LEVELS])
        grid = days[(keys == dates.values[shown, None]).argmax(axis=1)] + 0.5
        ordinary = days[~np.isin(keys, dates.values)][:1] + 0.5
        values, errors = self._along(dates.column, grid, ordinary, self._terms(lambda p: p is part))
        labels = [dates.label(key).replace(" of ", ", ") for key in dates.values[shown]]
        return Dots("special dates", self._deviation(part, coef), labels, values[:-1], errors)

    def _of_pair(self, part: TableBasis, coef: Array) -> Panel:
        axes, factors = list(map(self._axis, part.factors)), part.factors
        first, second = (
            dense(factor.at(grid).formed())
            for factor, (*_, grid) in zip(part.factors, axes, strict=True)
        )
        values = second @ coef.reshape(first.shape[1], -1).T @ first.T
        if len(first) < min(len(second), MOST_LEVELS + 2):  # levels go on the side
            axes, factors, values = axes[::-1], factors[::-1], values.T
        variables, places, _ = map(list, zip(*axes, strict=True))
        title = " × ".join(
            variable.name.split(" of ")[0] if isinstance(factor, Periodic) else variable.name
            for variable, factor in zip(variables, factors, strict=True)
        )
        return Pair(
            title, self._deviation(part, coef), variables, places, values, len(values) <= MOST_LINES
        )

    def _axis(self, factor: Factor) -> tuple[Variable, Array, Array]:
        """Return what a factor's axis shows, places on it, and the column's values at those."""
        schema, column = self.model.schema, factor.column
        x, name = self._column(column), self.subject.input_names()[column]
        distinct = np.unique(x[x == x])
        if isinstance(factor, Periodic):
            fold = Fold.of(self.subject, column, factor.period, float(np.nanmedian(x)), factor)
            places, grid = fold.grid()
            return (
                fold.variable,
                places[:: len(places) // 175 or 1],
                grid[:: len(places) // 175 or 1],
            )
        if isinstance(factor, Levels) or len(distinct) <= FEW_VALUES:
            levels, grid = (
                schema.levels.get(column),
                np.unique(x) if factor.n_terms == 1 else getattr(factor, "values", distinct),
            )
            grid = grid[:MOST_LEVELS]
            labels = [
                "missing" if v != v else str(levels[int(v)]) if levels else f"{v:.4g}" for v in grid
            ]
            return Variable(name, ticks=dict(enumerate(labels))), np.arange(len(grid)), grid
        grid = np.linspace(np.nanquantile(x, 0.01), np.nanquantile(x, 0.99), 80)
        return Variable(name, column in schema.times, schema.zones.get(column)), grid, grid

    def _along(
        self, column: int, grid: Array, reference: Array, terms: Array
    ) -> tuple[Array, Array]:
        rows = np.repeat(dense(self.Z[:1]), len(grid) + len(reference), axis=0).astype(np.float64)
        rows[:, column] = np.append(grid, reference)
        return effect(self.model, rows, len(grid), terms, self.output)

    def _deviation(self, part: TableBasis, coef: Array) -> float:
        return float(part.expand(self._few(self.Z), part.params).terms.combine(coef[None]).std())

    def _residuals(
        self, x: Array, kept: Array, grid: Array, values: Array, harmonics: int = 1
    ) -> tuple[Array, Array]:
        """Return partial residuals: the effect, plus the step that each row's loss asks for."""
        x, g, h = x[kept], self.gradients[kept], self.curvatures[kept]
        heights = np.interp(x, grid, values) * h - g
        if len(x) <= SINGLE_RESIDUALS and not self.subject.classifies:
            return x, heights / h
        # Groups hold equal shares of the curvature, so that all are equally precise.
        _, positions = np.unique(
            x.round(7 - int(np.log10(np.ptp(grid) + 1e-300))), return_inverse=True
        )
        mass = np.bincount(positions, h)
        n_groups = (
            min(GROUPS, h.sum() / 4) if self.subject.classifies else max(GROUPS, 6 * harmonics)
        )
        groups = ((mass.cumsum() - mass / 2) * n_groups / mass.sum()).astype(int)[positions]
        total, place, height = (np.bincount(groups, column) for column in (h, h * x, heights))
        return place[total > 0] / total[total > 0], height[total > 0] / total[total > 0]

    def _terms(self, wanted: Any) -> Array:
        parts = self.model.design.basis.parts
        return np.repeat([bool(wanted(part)) for part in parts], [part.n_terms for part in parts])

    def _has_waves(self, terms: Array) -> bool:
        return any(part.turns() and terms[span].any() for part, span, _ in self.model.basis.layout)

    def _column(self, column: int) -> Array:
        return dense(self.Z[:, [column]])[:, 0].astype(np.float64)

    def _few(self, rows: Any) -> Any:
        return rows[:: rows.shape[0] // REFERENCE_ROWS + 1]

    def _limits(self, x: Array) -> Array:
        whole, bulk = np.nanquantile(x, [[0, 1], [TAIL, 1 - TAIL]])
        return bulk if 0 < np.ptp(bulk) < np.ptp(whole) / 2 else whole
