"""The fit to a series, row by row. A long one is shown as means, and once more from close up."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from skgd._types import Array
from skgd.plot import _style as style
from skgd.plot._folds import Fold
from skgd.plot._points import Points
from skgd.plot._style import Variable

# A panel shows up to so many times, or the means of between so many stretches.
MOST_TIMES, STRETCHES, FEWEST_STRETCHES = 500, 250, 40
# A column of numbers is a series if a wave on it comes round this often.
MANY_TURNS = 40


@dataclass(frozen=True)
class Stretch:
    """Rows in order: their place, target, prediction and interval."""

    variable: Variable
    table: Array
    notes: list[str]

    def draw(self, ax: Any, y_name: str, end: float | None) -> list[Any]:
        x, y, *model = self.table
        x = self.variable.place(x)
        lines = ax.plot(
            x, y, marker="o", color="#444444", label="data", **style.point_style(max(len(x), 700))
        )
        # Rows at one time differ by their other columns, and the line shows their mean.
        times, positions, counts = np.unique(x, return_inverse=True, return_counts=True)
        times, fit, *bounds = style.broken(
            times, *(np.bincount(positions, v) / counts for v in model)
        )
        lines += ax.plot(times, fit, label="fit", linewidth=1.3, **style.line_style(0))
        lines += style.band(ax, times, bounds) + style.end_of_training(ax, self.variable, end, x)
        self.variable.label(ax.xaxis)
        Variable(y_name).label(ax.yaxis)
        style.caption(ax, self.notes)
        return lines


def is_series(points: Points, column: int) -> bool:
    timelike = column in points.times or points.turns(column) > MANY_TURNS
    return timelike and not points.subject.classifies


def stretches(points: Points, column: int, target: int) -> list[Stretch]:
    variable, x = points.variable(column), points.values[column]
    table = _table(points, points.X, x, points.y, target)
    if len(points.distinct(column)) <= MOST_TIMES and not _is_sparse(points, column):
        return [Stretch(variable, table, points.notes)]
    shapes = [
        s for s in points.subject.model.shapes if s.column == column and not points.subject.before
    ]
    span = np.ptp(table[0])
    # A stretch holds whole periods, or its mean would flicker.
    period = max(
        (s.period for s in shapes if s.period < span / FEWEST_STRETCHES), default=span / STRETCHES
    )
    width = period * np.ceil(span / STRETCHES / period - 1e-9)
    _, positions, counts = np.unique(
        (table[0] - table[0, 0]) // width, return_inverse=True, return_counts=True
    )
    means = np.array([np.bincount(positions, row) / counts for row in table])
    means = means[:, counts >= 0.7 * np.median(counts)]  # part of a period has another mean
    overview = Stretch(
        variable, means, [f"means over {width:.3g}{' days' * variable.is_time}", *points.notes]
    )
    if _is_sparse(points, column):
        fold = Fold.of(points.subject, column, shapes[0].period, shapes[0].middle)
        folded = np.vstack([fold.place(table[0]), table[1:]])[:, :: table.shape[1] // 2000 + 1]
        return [overview, Stretch(fold.variable, folded[:, folded[0].argsort()], [fold.title])]
    return [overview, _close_up(points, column, target)]


def _close_up(points: Points, column: int, target: int) -> Stretch:
    """Return the times around the end of training, or else the last ones."""
    x, end = points.all_values(column), points.subject.end_of(column)
    step = np.median(np.diff(points.distinct(column))) * len(points.y) / len(x)
    width = 0.7 * MOST_TIMES * step
    last = np.nanmax(x) if end is None or end < np.nanmin(x) else min(end + width / 2, np.nanmax(x))
    rows = np.flatnonzero((x > last - width) & (x <= last))
    rows = rows[np.argsort(x[rows], kind="stable")][-20 * MOST_TIMES :]
    rows = rows if len(rows) else np.array([np.nanargmax(x)])
    table = _table(points, points.rows(rows), x[rows], points.all_y[rows], target)
    return Stretch(points.variable(column), table, ["from close up"])


def _is_sparse(points: Points, column: int) -> bool:
    """Whether the strongest cycle comes round too fast for the rows to trace it."""
    shapes = [] if points.subject.before else points.subject.model.shapes
    n_rows, span = len(points.all_y), np.ptp(points.distinct(column))
    return bool(shapes) and shapes[0].column == column and shapes[0].period < 2 * span / n_rows


def _table(points: Points, X: Any, x: Array, y: Array, target: int) -> Array:
    model = points.subject.predictions(X)[:, target]
    table = np.vstack([x, y.reshape(len(x), -1)[:, target].astype(np.float64), model.T])[:, x == x]
    return table[:, np.lexsort(table[1::-1])]
