"""The data with the fitted curve, or the classes with the decision boundary."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skgd._types import Array
from skgd.plot import _style as style
from skgd.plot._points import Points
from skgd.plot._series import Stretch, is_series, stretches
from skgd.plot._subject import Subject

CURVE_POINTS = 400, 100_000
# The shading has about so many cells along each axis. Faster waves are sampled more finely, up to
# so many points in all, and then averaged.
CELLS, MAX_CELLS, PLANE_POINTS = 200, 1000, 1_000_000


@dataclass(frozen=True)
class Scene:
    """The points, and the grid along one or two of their columns on which a model is shown."""

    points: Points
    columns: list[int]
    grids: list[Array]
    target: int

    @classmethod
    def of(cls, subject: Subject, X: Any, y: Any, columns: Any, target: int = 0) -> Scene:
        points = Points(subject, X, y)
        most = 1 + subject.classifies
        along_time = (
            columns is None
            and most == 1
            and [j for j in points.times if subject.end_of(j) and len(points.distinct(j)) > 2]
        )
        chosen = points.choose(along_time[0] if along_time else columns, most)
        if not 1 <= len(chosen) <= most:
            raise ValueError(f"columns must name at least 1 and at most {most}, got {columns!r}.")
        if len(chosen) == 1:
            return cls(points, chosen, [points.grid(chosen[0], *CURVE_POINTS)], target)
        wanted = np.array([len(points.grid(j, CELLS, PLANE_POINTS // 25)) for j in chosen])
        slower = int(np.argmin(wanted))
        wanted[slower] = min(wanted[slower], PLANE_POINTS // wanted.max())
        grids = [points.grid(j, n, n, margin=0.03) for j, n in zip(chosen, wanted, strict=True)]
        return cls(points, chosen, grids, target)

    def response(self, subject: Subject) -> Array:
        """Return on the grid the probabilities, or the prediction and its interval."""
        mesh = np.meshgrid(*self.grids)
        settings = {j: values.ravel() for j, values in zip(self.columns, mesh, strict=True)}
        method = subject.probabilities if subject.classifies else subject.predictions
        response = self.points.predict(method, settings)
        return (
            response.reshape(*mesh[0].shape, -1) if subject.classifies else response[:, self.target]
        )


class FitDisplay:
    """The data with the fitted curve, or the points by class with probability and boundary.

    A regression comes with its 90% interval. Along times it is drawn row by row, with the end of
    training marked, and a long series as means.

    Attributes
    ----------
    figure_ : matplotlib Figure
    ax_ : matplotlib Axes
    detail_ax_ : matplotlib Axes or None
        For a long series in a figure of its own: the view from close up, or folded over its cycle.
    """

    def __init__(self, scene: Scene, response: Array | list[Stretch]) -> None:
        self.scene = scene
        self.response: Any = response

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, *, columns: Any = None, target: int = 0, ax: Any = None
    ) -> Self:
        """Draw the fit along one column or, for a classifier, two.

        Parameters
        ----------
        estimator : estimator
        X, y : array-like
            The points to draw.
        columns : str, int or list of these, optional
            By default those that matter most. The others are held at their median or commonest
            level, except along a series.
        target : int, default=0
            Which of several regression targets to draw.
        ax : matplotlib Axes, optional

        Returns
        -------
        FitDisplay
        """
        subject = Subject.of(estimator)
        scene = Scene.of(subject, X, y, columns, target)
        if is_series(scene.points, scene.columns[0]):
            return cls(scene, stretches(scene.points, scene.columns[0], target)).plot(ax=ax)
        return cls(scene, scene.response(subject)).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or in a new figure."""
        self.detail_ax_ = None
        if isinstance(self.response, list):
            return self._plot_series(ax)
        ax = ax or style.new_axes()
        points, columns = self.scene.points, self.scene.columns
        self.ax_, self.figure_ = ax, ax.figure
        self._variables = [points.variable(j) for j in columns]
        for variable, axis in zip(self._variables, (ax.xaxis, ax.yaxis), strict=False):
            variable.label(axis)
        lines = self._draw_points()
        self._model_artists = self._draw_model()
        notes = points.notes + points.held(columns)
        if not points.subject.classifies:
            lines += style.end_of_training(
                ax, self._variables[0], points.subject.end_of(columns[0]), lines[0].get_xdata()
            )
        if len(columns) == 2:
            fine = max(map(len, self.scene.grids)) > 2 * MAX_CELLS
            line = "mean over waves too fast to draw" if fine else "line: decision boundary"
            notes.append(f"shading: probability; {line}")
        style.legend(ax, lines + (self._model_artists if len(columns) == 1 else []))
        style.caption(ax, notes)
        return self

    def _plot_series(self, ax: Any) -> Self:
        points, shown = self.scene.points, self.response
        axes = (
            [ax] if ax else np.ravel(style.new_axes(len(shown), size=(9, 1.6 + 2.5 * len(shown))))
        )
        end = points.subject.end_of(self.scene.columns[0])
        lines = [
            stretch.draw(own, points.y_name, end) for own, stretch in zip(axes, shown, strict=False)
        ]
        style.legend(axes[0], lines[0])
        self.ax_, self.figure_, self.detail_ax_ = (
            axes[0],
            axes[0].figure,
            axes[1] if len(axes) > 1 else None,
        )
        return self

    def _show(self, response: Array) -> None:
        """Replace the model, and keep the points."""
        for artist in self._model_artists:
            artist.remove()
        self.response = response
        self._model_artists = self._draw_model()

    def _draw_points(self) -> list[Any]:
        ax, points = self.ax_, self.scene.points
        look = style.point_style(len(points.y))
        pairs = zip(self._variables, self.scene.columns, strict=True)
        values = [variable.place(points.values[j]) for variable, j in pairs]
        if not points.subject.classifies:
            style.Variable(points.y_name).label(ax.yaxis)
            y = points.y.reshape(len(points.y), -1)[:, self.scene.target]
            return ax.plot(values[0], y, marker="o", color=style.GREY, label="data", **look)
        classes = points.subject.estimator.classes_
        lines = []
        for i, label in enumerate(classes):
            own = points.y.ravel() == label
            if len(values) == 2:
                height = values[1][own]
            else:  # two classes sit at probability 0 and 1; more sit in rows below
                height = np.full(own.sum(), i if len(classes) == 2 else -0.04 * (i + 1))
                ax.set_ylabel("probability")
            marks = {
                "marker": style.MARKERS[(i + i // 7) % 7],
                "color": style.line_style(i)["color"],
            }
            lines += ax.plot(values[0][own], height, label=str(label), **marks, **look)
        return lines[: 2 * len(style.COLOURS)]

    def _draw_model(self) -> list[Any]:
        grids = [v.place(grid) for v, grid in zip(self._variables, self.scene.grids, strict=True)]
        if len(grids) == 2:
            return _shade(self.ax_, grids, self.response)
        subject = self.scene.points.subject
        x, response = grids[0], self.response.copy()
        rows = self.scene.points.distinct(self.scene.columns[0])
        if self._variables[0].is_time:  # no line through stretches without rows
            response[np.isin(rows.searchsorted(self.scene.grids[0]) - 1, style.gaps(rows))] = np.nan
        curves, artists = {0: "fit"}, []
        if subject.classifies:
            curves = {i: f"P({label})" for i, label in enumerate(subject.estimator.classes_)}
            curves = {1: curves[1]} if len(curves) == 2 else curves
        else:
            artists = style.band(self.ax_, x, response.T[1:])
        look = {"linewidth": 2 if len(x) <= CURVE_POINTS[0] else 0.8}
        for i, label in curves.items():
            artists += self.ax_.plot(
                *style.outline(x, response[:, i]), label=label, **look, **style.line_style(i)
            )
        return artists


def _shade(ax: Any, grids: list[Array], probabilities: Array) -> list[Any]:
    from matplotlib.colors import to_rgba_array
    from scipy.ndimage import convolve1d

    n_classes = probabilities.shape[-1]
    colours = to_rgba_array([style.line_style(i)["color"] for i in range(n_classes)])[:, :3]
    # Each cell takes the colour of its likeliest class, and fades to white where none is likely.
    mean = probabilities
    for axis in (0, 1):
        if (size := mean.shape[axis]) > 2 * MAX_CELLS:
            window = np.hanning(4 * size // MAX_CELLS + 1)
            mean = convolve1d(mean, window / window.sum(), axis).take(
                np.linspace(0, size - 1, MAX_CELLS).astype(int), axis
            )
    sureness = (mean.max(axis=-1, keepdims=True) - 1 / n_classes) / (1 - 1 / n_classes)
    image = np.clip(1 - 0.38 * sureness * (1 - colours[mean.argmax(axis=-1)]), 0, 1)
    extent = (*grids[0][[0, -1]], *grids[1][[0, -1]])
    artists = [
        ax.imshow(image, extent=extent, origin="lower", aspect="auto", interpolation="bilinear")
    ]
    if mean is probabilities:
        for i in range(n_classes - 1):
            lead = mean[..., i] - np.delete(mean, i, axis=-1).max(axis=-1)
            if lead.min() < 0 < lead.max():
                artists.append(
                    ax.contour(*grids, lead, [0], colors="black", linewidths=1.2, zorder=3)
                )
    return artists
