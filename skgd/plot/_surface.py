"""The loss over two parameters, with the path of the descent."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, Self

import numpy as np

from skgd._objective import losses
from skgd._types import Array
from skgd.plot import _style as style
from skgd.plot._subject import Subject

# The room around the paths, as a share of their extent.
MARGIN = 0.35
PATH_POINTS = 400
# Coefficients have the same units if their terms' deviations are within this factor. Their axes are
# then equal, and the shorter is at least this share of the longer.
SAME_UNITS, SQUARENESS = 3, 0.7


class LossSurfaceDisplay:
    """The objective over two parameters, with the others at their fitted values.

    Attributes
    ----------
    x, y, loss : ndarray
        The grid, and the loss on it, of shape (len(y), len(x)).
    figure_ : matplotlib Figure
    ax_ : matplotlib Axes
    lines_ : list of matplotlib Line2D
        The paths.
    """

    def __init__(
        self,
        names: list[str],
        x: Array,
        y: Array,
        loss: Array,
        paths: dict[str | None, Array],
        notes: list[str],
        same_units: bool = False,
        diverged: Collection[str | None] = (),
    ) -> None:
        self.names, self.x, self.y, self.loss = names, x, y, loss
        self.paths, self.notes, self.same_units = paths, notes, same_units
        #: The names of the paths that are cut short, and so have no end to mark.
        self.diverged = diverged

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        parameters: Any = None,
        kind: str = "contour",
        limits: Any = None,
        resolution: int = 41,
        sample_weight: Any = None,
        ax: Any = None,
    ) -> Self:
        """Draw the surface and the path on it.

        Parameters
        ----------
        estimator : estimator, or dict of estimators by name
            Several fits of the same model race on the surface of the first.
        X, y : array-like
            The training data.
        parameters : pair of str or int, optional
            Names as `CoefPathDisplay` shows them, or ``"intercept"``. Positions count through the
            intercept, the coefficients and the map's parameters. By default the first two
            coefficients, or the only one and the intercept.
        kind : {"contour", "3d"}, default="contour"
        limits : pair of (low, high), optional
            By default the paths, with some room around them.
        resolution : int, default=41
            Grid points along each parameter.
        sample_weight : array-like, optional
            The training weights.
        ax : matplotlib Axes, optional
            For ``kind="3d"``, made with ``projection="3d"``.

        Returns
        -------
        LossSurfaceDisplay
        """
        subjects = Subject.several(estimator, None)
        subject = next(iter(subjects.values()))
        names = subject.parameter_names()
        if any(len(other.parameter_names()) != len(names) for other in subjects.values()):
            raise ValueError("Fits that share a surface must have the same terms.")
        pair = choose_pair(names, parameters)
        paths = {name: one.legible_path[:, pair] for name, one in subjects.items()}
        same_units = limits is None and _have_same_units(subject, pair)
        if limits is None:
            limits = np.array(
                [_around(values) for values in np.concatenate(list(paths.values())).T]
            )
            extents = np.ptp(limits, axis=1, keepdims=True)
            limits += same_units * (SQUARENESS * extents.max() - extents).clip(0) * [-0.5, 0.5]
        axes = [np.linspace(low, high, resolution) for low, high in limits]
        objective = subject.estimator._objective_on(subject.inputs(X), y, sample_weight)
        theta = subject.model.theta

        grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
        loss = losses(objective, theta, pair, grid).reshape(resolution, resolution)
        for name, path in paths.items():
            paths[name] = path = _thinned(path)
            if kind == "3d":
                paths[name] = np.column_stack([path, losses(objective, theta, pair, path)])
        is_coef = objective.design.fill(0, 1, 0)
        labels = [f"coefficient of {names[j]}" if is_coef[j] else names[j] for j in pair]
        held = "as they are before it leaves" if subject.diverged else "at their fitted values"
        diverged = [name for name, one in subjects.items() if one.diverged]
        notes = ["a path without a star diverges"] * bool(diverged)
        notes += [f"other parameters {held}"] * (len(names) > 2)
        display = cls(labels, axes[0], axes[1], loss, paths, notes, same_units, diverged)
        return display.plot(ax=ax, kind=kind)

    def plot(self, ax: Any = None, *, kind: str | None = None) -> Self:
        """Draw on `ax`, or in a new figure."""
        self.kind = kind or getattr(self, "kind", "contour")
        if self.kind not in ("contour", "3d"):
            raise ValueError(f"kind must be 'contour' or '3d', got {kind!r}.")
        solid = self.kind == "3d"
        ax = ax or style.new_axes(size=(7, 5), subplot_kw={"projection": "3d"} if solid else None)
        if solid != (ax.name == "3d"):
            raise ValueError("kind='3d' needs axes with projection='3d', and contours need others.")
        (self._draw_solid if solid else self._draw_contours)(ax)
        self.lines_ = []
        for i, (name, path) in enumerate(self.paths.items()):
            points = path.T if solid else path.T[:2]
            look = {"color": style.line_style(i + (len(self.paths) == 1))["color"], "zorder": 5}
            dots: dict[str, Any] = {"marker": "o", "markersize": 3} if len(path) <= 60 else {}
            if name not in self.diverged:
                star = look | {"markersize": 12, "markeredgecolor": "white", "zorder": 6}
                ax.plot(*points[:, -1:], "*", **star)
            else:
                dots["markevery"] = slice(-1)
                if not solid:  # the last step goes on, out of the frame
                    last_step = np.diff(points[:, -2:])
                    points = np.hstack([points[:, :-1], points[:, -1:] + 10 * last_step])
            self.lines_ += ax.plot(*points, label=name or "path", **look, **dots)
            ax.plot(*points[:, :1], "o", markerfacecolor="white", markersize=7, **look)
        for name, axis in zip(self.names, (ax.xaxis, ax.yaxis), strict=True):
            style.Variable(name).label(axis)
        ax.set(xlim=self.x[[0, -1]], ylim=self.y[[0, -1]])
        if self.same_units and not solid:  # a gradient step then crosses the contours squarely
            ax.set_aspect("equal")
        if None not in self.paths:
            style.legend(ax, self.lines_, gap=0.12 if solid else 0.02)
        style.caption(ax, ["from the circle to the star", *self.notes])
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @property
    def _colours(self) -> str:
        """Several paths have the colours of their loss curves, and one of those is blue."""
        return "Blues_r" if len(self.paths) == 1 else "Greys_r"

    def _draw_contours(self, ax: Any) -> None:
        from matplotlib.colors import BoundaryNorm

        # Levels crowd towards the minimum, where a descent spends its time.
        least, spread = self.loss.min(), np.ptp(self.loss) or 1.0
        levels = least + spread * np.linspace(0, 1, 13) ** 3
        norm = BoundaryNorm(levels, 256)
        fill = ax.contourf(
            self.x, self.y, self.loss, levels, norm=norm, cmap=self._colours, alpha=0.45
        )
        lines = ax.contour(
            self.x, self.y, self.loss, levels[2:-1], colors="#33506B", linewidths=0.5
        )
        digits = int(np.clip(np.log10(abs(least) / spread + 1e-9) + 4, 3, 12))
        ax.clabel(
            lines,
            levels[3:-1:2],
            fontsize="x-small",
            fmt=lambda v: f"{float(f'{v:.{digits}g}'):.12g}",
        )

        self._contours = fill, lines

    def _show(self, loss: Array) -> None:
        """Replace the contours, and keep the paths."""
        for artist in self._contours:
            artist.remove()
        self.loss = loss
        self._draw_contours(self.ax_)

    def _draw_solid(self, ax: Any) -> None:
        ax.computed_zorder = False
        grid = np.meshgrid(self.x, self.y)
        ax.plot_surface(
            *grid, self.loss, cmap=self._colours, alpha=0.75, edgecolor="#33506B", linewidth=0.1
        )
        ax.set_zlabel("loss", labelpad=16)
        ax.tick_params(axis="z", pad=7)
        ax.locator_params(nbins=5)
        ax.set_box_aspect(None, zoom=0.88)


def choose_pair(names: list[str], parameters: Any) -> tuple[int, int]:
    if parameters is None:
        parameters = (1, 2) if len(names) > 2 else (1, 0)
    pair = [names.index(p) if p in names else p for p in parameters]
    if len(pair) != 2 or pair[0] == pair[1] or not all(p in range(len(names)) for p in pair):
        raise ValueError(f"parameters must be two of {names[:30]}, got {parameters!r}.")
    return pair[0], pair[1]


def _have_same_units(subject: Subject, pair: tuple[int, int]) -> bool:
    model = subject.model
    if min(pair) >= model.design.n_weights:
        return len({column for column, _ in model.basis.turns()}) == 1
    deviations = model.design.fill(0, model.moments.deviations[: model.basis.n_terms], 0)[
        list(pair)
    ]
    return bool(deviations.max() < SAME_UNITS * deviations.min())


def _around(values: Array) -> tuple[float, float]:
    low, high = values.min(), values.max()
    room = MARGIN * max(high - low, 0.1 * np.abs(values).max()) or 1.0
    return low - room, high + room


def _thinned(path: Array) -> Array:
    """Keep the first steps, and after them points that are evenly spaced along the way."""
    if len(path) <= 2 * PATH_POINTS:
        return path
    moves = np.abs(np.diff(path, axis=0)) / (np.ptp(path, axis=0) + 1e-300)
    way = np.append(0, moves.sum(axis=1).cumsum())
    spaced = np.searchsorted(way, np.linspace(0, way[-1], PATH_POINTS))
    return path[np.unique([*range(PATH_POINTS // 4), *spaced, len(path) - 1])]
