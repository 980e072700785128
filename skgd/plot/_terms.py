"""What a model has learned, one effect per panel."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from skgd.plot import _style as style
from skgd.plot._effects import Effects
from skgd.plot._panels import Panel
from skgd.plot._points import Points
from skgd.plot._subject import Subject

MAX_PANELS, PER_ROW = 9, 3
# An effect that is this small beside the largest gets no panel, unless it was asked for.
NEGLIGIBLE = 1e-3


class TermDisplay:
    """The model's effects on its score, the most important first.

    Numbers get a curve with its 90% band and a rug, and a dot if they can be missing. Categories
    and special dates get dots with bars, pairs get heat maps or a line per level, and each cycle is
    folded over its period. Grey dots are partial residuals: the effect plus what the whole model
    leaves unexplained, in groups if there are many.

    Attributes
    ----------
    figure_ : matplotlib Figure
    axes_ : list of matplotlib Axes
        One per panel.
    ax_ : matplotlib Axes
        The first of them.
    """

    def __init__(self, panels: list[Panel], y_name: str, notes: list[str]) -> None:
        self.panels = panels
        self.y_name = y_name
        self.notes = notes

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
        """Draw the nine most important effects, or those of the given columns.

        Parameters
        ----------
        estimator : estimator
        X, y : array-like
            The points to draw.
        columns : str, int or list of these, optional
            They get a panel each, and so do their pairs and cycles.
        n_cycles : int, default=3
            The most of ``cycles_`` to draw, strongest first.
        output : int, default=0
            Which of several targets, or of more than two classes, to draw.
        ax : matplotlib Axes or list of them, optional
            One to divide among the panels, or one for each.

        Returns
        -------
        TermDisplay
        """
        subject = Subject.of(estimator)
        points, model = Points(subject, X, y), subject.model
        effects, chosen = (
            Effects(points, output),
            points.choose(columns, MAX_PANELS, categories=True),
        )
        only = None if columns is None or subject.before else chosen
        shapes = [shape for shape in model.shapes if only is None or shape.column in only]
        panels = [*map(effects.of_column, chosen), *map(effects.of_cycle, shapes[:n_cycles])]
        parts = list(effects.of_parts(only))
        n_effects, n_axes = len(panels + parts), np.size(ax) if np.size(ax) > 1 else None
        if columns is None:
            panels = sorted(panels + parts, key=lambda panel: -panel.importance)
            panels = [p for p in panels if p.importance >= NEGLIGIBLE * panels[0].importance][
                : n_axes or MAX_PANELS
            ]
        else:
            panels += sorted(parts, key=lambda panel: -panel.importance)[
                : max((n_axes or MAX_PANELS) - len(panels), 0)
            ]
        notes = ["bands and bars: 90%"] * bool(model.covariance) + [
            "grey: partial residuals",
            *points.notes,
        ]
        notes += ["the most important effects"] * (len(panels) < n_effects)
        notes += points.held([]) if subject.mixes_columns else []
        name = model.outputs.names[output] if subject.classifies else points.y_name
        linked = not subject.classifies and model.loss.inverse_link(np.zeros(1))[0] != 0
        return cls(panels, f"score of {name}" if linked else name, notes).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or in a new figure."""
        n_panels, own_figure = len(self.panels), ax is None
        n_columns = 2 if n_panels == 4 else min(n_panels, PER_ROW)
        n_rows = -(-n_panels // n_columns)
        if ax is None:
            size = max(4.1 * n_columns, 6), 3 * n_rows + 0.6
            every = np.ravel(style.new_axes(n_rows, n_columns, size))
            for spare in every[n_panels:]:
                spare.remove()
            ax = every[:n_panels]
        axes = list(np.ravel(ax))
        if len(axes) == 1 and n_panels > 1:
            figure, cells = axes[0].figure, axes[0].get_subplotspec().subgridspec(n_rows, n_columns)
            axes[0].remove()
            axes = [figure.add_subplot(cells[i]) for i in range(n_panels)]
        if len(axes) < n_panels:
            raise ValueError(f"There are {n_panels} panels to draw, but only {len(axes)} axes.")
        for own, panel in zip(axes, self.panels, strict=False):
            panel.draw(own, "effect" if own_figure else f"effect on {self.y_name}")
            style.caption(own, [style.shortened(panel.title, 44)], bold=True)
        if own_figure:
            style.heading(axes[0].figure, [f"Effects on {self.y_name}", *self.notes])
        self.axes_, self.ax_, self.figure_ = axes[:n_panels], axes[0], axes[0].figure
        return self
