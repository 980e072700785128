"""The descent as a film."""

from __future__ import annotations

from os import PathLike
from typing import Any, Self

import numpy as np

from skgd._objective import losses
from skgd._types import Array
from skgd.plot import _style as style
from skgd.plot._fit import FitDisplay, Scene
from skgd.plot._subject import Subject
from skgd.plot._surface import LossSurfaceDisplay, choose_pair

FRAMES_PER_SECOND = 10
# The resolution of the surface, if it is drawn anew for each frame and if not.
COARSE, FINE = 19, 41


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
        estimator : estimator, or dict of estimators by name
            Several fits of the same model race. The contours and the fit are those of the first.
        X, y : array-like
            The training data.
        parameters : pair of str or int, optional
            As in `LossSurfaceDisplay`; by default the two that move most.
        columns : str, int or list of these, optional
            As in `FitDisplay`.
        n_frames : int, default=30
            The most frames to draw.

        Returns
        -------
        DescentAnimation
        """
        from matplotlib.animation import FuncAnimation

        subjects = Subject.several(estimator, None)
        first = next(iter(subjects.values()))
        names, objective = (
            first.parameter_names(),
            first.estimator._objective_on(first.inputs(X), y, None),
        )
        pair = choose_pair(
            names, _moving_most(first) if parameters is None and len(names) > 3 else parameters
        )
        others = np.setdiff1d(np.arange(len(names)), pair)
        redrawn = bool(np.ptp(first.legible_path[:, others], axis=0).any())
        left, right = style.new_axes(1, 2, size=(11 + 1.5 * (len(subjects) > 1), 4.6))
        surface = LossSurfaceDisplay.from_estimator(
            estimator, X, y, parameters=pair, resolution=COARSE if redrawn else FINE, ax=left
        )
        if redrawn:
            style.caption(left, ["from the circle to the star; other parameters as at this step"])
        grid = np.stack(np.meshgrid(surface.x, surface.y), axis=-1).reshape(-1, 2)
        markers = [
            left.plot([], [], "o", color=line.get_color(), markeredgecolor="black", zorder=6)[0]
            for line in surface.lines_
        ]
        for line in surface.lines_:
            line.set_alpha(0.45)
        scene = Scene.of(first, X, y, columns)
        last_shown = first.at(first.path[first.n_legible - 1])
        fit = FitDisplay(scene, scene.response(last_shown)).plot(ax=right)
        right.set(xlim=right.get_xlim(), ylim=right.get_ylim())
        figure = left.figure

        def draw(step: int) -> Any:
            reached = {name: _row_at(subject, step) for name, subject in subjects.items()}
            for marker, (user, _) in zip(markers, reached.values(), strict=True):
                marker.set_data(*user[pair, None])
            now = first.at(next(iter(reached.values()))[0])
            fit._show(scene.response(now))
            if redrawn:
                surface._show(
                    losses(objective, now.model.theta, pair, grid).reshape(surface.loss.shape)
                )
            listed = ", ".join(
                f"{name or 'loss'} {loss:.5g}" for name, (_, loss) in reached.items()
            )
            figure.suptitle(f"{first.step_name} {step:,}, {listed}", parse_math=False)

        rows = max(
            (one.estimator.path_steps_[: one.n_legible + 1] for one in subjects.values()),
            key=lambda steps: steps[-1],
        )
        if len(rows) > n_frames:
            rows = rows[np.unique(np.rint(np.geomspace(1, len(rows), n_frames)).astype(int) - 1)]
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


def _row_at(subject: Subject, step: int) -> tuple[Array, float]:
    """Return the last recorded parameters up to a step, and their loss."""
    steps = subject.estimator.path_steps_
    row = steps.searchsorted(step, "right") - 1
    return subject.path[row], subject.estimator.loss_curve_[steps[row]]


def _moving_most(subject: Subject) -> list[int]:
    """Return the two parameters whose moves change the scores most."""
    model = subject.model
    design = model.design
    reach = model.basis.limits().reach if len(model.basis.params) else np.empty(0)
    effects = design.fill(
        1, model.moments.deviations[: model.basis.n_terms], np.where(reach < np.inf, 0.5 / reach, 1)
    )
    return sorted(
        np.argsort(-np.ptp(subject.legible_path, axis=0) * effects, kind="stable")[:2].tolist()
    )
