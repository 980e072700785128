"""Each column's effect, and each cycle folded over its period."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np

from skgd._data import dense
from skgd._schema import read_table
from skgd._types import Array
from skgd.plot import _style as style
from skgd.plot._fit import CURVE_POINTS
from skgd.plot._points import Points
from skgd.plot._subject import Subject

MAX_COLUMNS, PER_ROW = 6, 3
# A single label says little, so a classifier's residuals are pooled in this many groups.
GROUPS = 40


class Panel(NamedTuple):
    variable: style.Variable
    title: str
    curve: tuple[Array, Array]
    points: tuple[Array, Array]


class TermDisplay:
    """Each column's effect with partial residuals, and each cycle folded over its period.

    A column's effect is the change in the score along it, with the other columns at their median.
    A partial residual is the effect plus what the whole model leaves unexplained.

    Attributes
    ----------
    figure_ : matplotlib Figure
    axes_ : list of matplotlib Axes
        One per panel.
    ax_ : matplotlib Axes
        The first of them.
    """

    def __init__(self, panels: list[Panel], y_name: str) -> None:
        self.panels = panels
        self.y_name = y_name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        columns: Any = None,
        n_cycles: int = 3,
        output: int = 0,
        ax: Any = None,
    ) -> Self:
        """Draw a panel per column and per cycle.

        Parameters
        ----------
        estimator : estimator
        X, y : array-like
            The points to draw.
        columns : str, int or list of these, optional
            By default the six that matter most.
        n_cycles : int, default=3
            How many of ``cycles_`` to draw, strongest first.
        output : int, default=0
            Which of several targets, or of more than two classes, to draw.
        ax : matplotlib Axes or list of them, optional
            One to divide among the panels, or one for each.

        Returns
        -------
        TermDisplay
        """
        subject = Subject.of(estimator)
        points = Points(subject, X, y)
        residuals = _Residuals(points, output)
        panels = [_column_panel(points, j, residuals) for j in points.choose(columns, MAX_COLUMNS)]
        panels += [_cycle_panel(points, c, residuals) for c in subject.estimator.cycles_[:n_cycles]]
        y_name = subject.model.outputs.names[output] if subject.classifies else points.y_name
        return cls(panels, f"effect on {y_name}").plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or in a new figure."""
        n_panels = len(self.panels)
        n_columns = 2 if n_panels == 4 else min(n_panels, PER_ROW)
        n_rows = -(-n_panels // n_columns)
        if ax is None:
            ax = style.new_axes(size=(max(3.7 * n_columns, 6), 3.1 * n_rows))
        axes = list(np.ravel(ax))
        if len(axes) == 1 and n_panels > 1:
            figure, cells = axes[0].figure, axes[0].get_subplotspec().subgridspec(n_rows, n_columns)
            axes[0].remove()
            axes = [figure.add_subplot(cells[i]) for i in range(n_panels)]
        if len(axes) < n_panels:
            raise ValueError(f"There are {n_panels} panels to draw, but only {len(axes)} axes.")
        for i, (own, (variable, title, curve, (x, y))) in enumerate(
            zip(axes, self.panels, strict=False)
        ):
            layer = 3 if len(x) <= GROUPS else 1  # fast waves would hide a few points
            look = style.point_style(len(x))
            own.plot(variable.place(x), y, marker="o", color=style.GREY, zorder=layer, **look)
            width = 2 if len(curve[0]) == CURVE_POINTS[0] else 0.7
            own.plot(
                *style.outline(variable.place(curve[0]), curve[1]),
                linewidth=width,
                **style.line_style(0),
            )
            own.locator_params(axis="x", nbins=5)
            variable.label(own.xaxis)
            style.caption(own, [title])
            if i % n_columns == 0:
                style.Variable(self.y_name).label(own.yaxis)
        self.axes_, self.ax_, self.figure_ = axes[:n_panels], axes[0], axes[0].figure
        return self


class _Residuals:
    """What the model leaves unexplained, in the unit of its scores."""

    def __init__(self, points: Points, output: int) -> None:
        subject, self.output = points.subject, output
        scores = subject.scores(points.X)
        self.weights = None
        if subject.classifies:
            own = output if scores.shape[1] > 1 else 1
            p = subject.model.loss.inverse_link(scores.T)[own]
            self.errors = (points.y.ravel() == subject.estimator.classes_[own]) - p
            self.weights = p * (1 - p) + 1e-12
        else:
            self.errors = (points.y.reshape(scores.shape) - scores)[:, output]

    def added_to(self, x: Array, effect: Array) -> tuple[Array, Array]:
        if self.weights is None:
            return x, effect + self.errors
        # Groups hold equal shares of the curvature, so that all are equally precise.
        order = np.argsort(x)
        weights = self.weights[order]
        groups = (
            (weights.cumsum() - weights) * min(GROUPS, weights.sum() / 2) / weights.sum()
        ).astype(int)
        columns = self.weights, self.weights * x, self.weights * effect + self.errors
        mass, place, height = (np.bincount(groups, column[order]) for column in columns)
        return place[mass > 0] / mass[mass > 0], height[mass > 0] / mass[mass > 0]


def _column_panel(points: Points, column: int, residuals: _Residuals) -> Panel:
    x, grid = points.values[column], points.grid(column, *CURVE_POINTS)
    effect = points.predict(points.subject.scores, {column: grid})[:, residuals.output]
    at_points = np.interp(x, grid, effect)
    level = np.nanmean(at_points)
    return Panel(
        points.variable(column),
        "",
        (grid, effect - level),
        residuals.added_to(x, at_points - level),
    )


def _cycle_panel(points: Points, cycle: Any, residuals: _Residuals) -> Panel:
    subject = points.subject
    estimator = subject.estimator
    column = cycle.column
    column = list(estimator.feature_names_in_).index(column) if isinstance(column, str) else column
    x = dense(read_table(subject.inputs(points.X)).values[:, [column]])[:, 0] % cycle.period
    amplitude, phase = (np.ravel(part)[residuals.output] for part in (cycle.amplitude, cycle.phase))
    grid = np.linspace(0, cycle.period, CURVE_POINTS[0])
    curve, at_points = (amplitude * np.sin(2 * np.pi * v / cycle.period + phase) for v in (grid, x))
    unit = " days" if column in subject.model.schema.times else ""
    variable = style.Variable(f"{subject.input_names()[column]}, folded")
    title = f"cycle of {cycle.period:.5g}{unit}"
    return Panel(variable, title, (grid, curve), residuals.added_to(x, at_points))
