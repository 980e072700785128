"""The descent as a film."""

from __future__ import annotations

from os import PathLike
from typing import Any, Self

import numpy as np

from skgd.plot import _style as style
from skgd.plot._fit import FitDisplay, Scene
from skgd.plot._subject import Subject
from skgd.plot._surface import LossSurfaceDisplay, choose_pair

FRAMES_PER_SECOND = 10


class DescentAnimation:
    """The path on the loss surface, beside the fit as it moves. It plays in a notebook.

    Attributes
    ----------
    animation_ : matplotlib FuncAnimation
    figure_ : matplotlib Figure
    """

    def __init__(self, animation: Any, figure: Any) -> None:
        self.animation_ = animation
        self.figure_ = figure

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        parameters: Any = None,
        columns: Any = None,
        n_frames: int = 30,
    ) -> Self:
        """Animate a fit. Early steps, which move most, get most frames.

        Parameters
        ----------
        estimator : estimator
        X, y : array-like
            The training data.
        parameters : pair of str or int, optional
            As in `LossSurfaceDisplay`.
        columns : str, int or list of these, optional
            As in `FitDisplay`.
        n_frames : int, default=30
            The most frames to draw.

        Returns
        -------
        DescentAnimation
        """
        from matplotlib.animation import FuncAnimation

        subject = Subject.of(estimator)
        path, steps = subject.path, subject.estimator.path_steps_
        pair = choose_pair(subject.parameter_names(), parameters)
        left, right = style.new_axes(1, 2, size=(10.5, 4.4))
        surface = LossSurfaceDisplay.from_estimator(estimator, X, y, parameters=pair, ax=left)
        surface.lines_[0].set_alpha(0.35)
        (marker,) = left.plot([], [], "o", color="black", zorder=6)
        scene = Scene.of(subject, X, y, columns)
        fit = FitDisplay(scene, scene.response(subject)).plot(ax=right)
        right.set(xlim=right.get_xlim(), ylim=right.get_ylim())
        figure = left.figure

        def draw(row: int) -> Any:
            marker.set_data(*path[row, pair, None])
            fit._show(scene.response(subject.at(path[row])))
            figure.suptitle(
                f"step {steps[row]:,}, loss {subject.estimator.loss_curve_[steps[row]]:.5g}"
            )

        rows = np.arange(len(path))
        if len(path) > n_frames:
            rows = np.unique(np.rint(np.geomspace(1, len(path), n_frames)).astype(int) - 1)
        draw(rows[-1])
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # or the axes would jump between frames
        return cls(FuncAnimation(figure, draw, rows, interval=1000 / FRAMES_PER_SECOND), figure)

    def save(self, path: str | PathLike[str], dpi: int = 80) -> None:
        """Save the animation as a GIF.

        Parameters
        ----------
        path : str or path-like
        dpi : int, default=80
        """
        self.animation_.save(path, writer="pillow", dpi=dpi)

    def _repr_html_(self) -> str:
        import matplotlib.pyplot as plt

        plt.close(self.figure_)  # or the notebook would show a still picture as well
        return self.animation_.to_jshtml()
