"""What changed from step to step."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np

from skgd._types import Array
from skgd.plot import _style as style
from skgd.plot._subject import Subject

# Lines carry these marks, so that a later call on the same axes can find them.
LOSS, OTHER = "skgd-loss", "skgd-other"
MAX_PATHS = 12
# Values that differ by more than this factor get a logarithmic axis.
LOG_RANGE = 20


class Curves(NamedTuple):
    name: str | None
    loss: Array
    validation: Array | None
    accuracy: Array | None
    step_name: str = "step"


class LossCurveDisplay:
    """The loss at each step, with the validation loss and the accuracy where they exist.

    Attributes
    ----------
    figure_ : matplotlib Figure
    ax_ : matplotlib Axes
    accuracy_ax_ : matplotlib Axes or None
        The right-hand axis.
    """

    def __init__(self, curves: list[Curves]) -> None:
        self.curves = curves

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, name: str | None = None, accuracy: bool = True, ax: Any = None
    ) -> Self:
        """Draw the curves of one fit, or of several.

        Parameters
        ----------
        estimator : estimator, or dict of estimators by name
        name : str, optional
            The fit's name in the legend.
        accuracy : bool, default=True
            Whether to draw a classifier's accuracy.
        ax : matplotlib Axes, optional
            Curves that are already there stay, for comparison.

        Returns
        -------
        LossCurveDisplay
        """
        curves = [
            Curves(
                key,
                subject.estimator.loss_curve_,
                getattr(subject.estimator, "validation_loss_curve_", None),
                getattr(subject.estimator, "accuracy_curve_", None) if accuracy else None,
                subject.step_name,
            )
            for key, subject in Subject.several(estimator, name).items()
        ]
        return cls(curves).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or in a new figure."""
        ax = ax or style.new_axes()
        twin = next(
            (a for a in ax.get_shared_x_axes().get_siblings(ax) if a.get_gid() == f"skgd-{id(ax)}"),
            None,
        )
        for name, loss, validation, accuracy, _ in self.curves:
            n_fits = len(_lines(ax, LOSS))
            look = style.line_style(n_fits)
            name = name if name is not None or n_fits == 0 else f"fit {n_fits + 1}"
            prefix = "" if name is None else f"{name}: "
            _draw(ax, loss, "loss" if name is None else name, LOSS, look)
            if validation is not None:
                _draw(ax, validation, f"{prefix}validation loss", OTHER, look | {"linestyle": "--"})
            if accuracy is not None:
                twin = twin or ax.twinx()
                twin.set(gid=f"skgd-{id(ax)}", ylabel="accuracy")
                _draw(twin, accuracy, f"{prefix}accuracy", OTHER, look | {"linestyle": ":"})

        lines = _lines(ax, LOSS, OTHER)
        losses = np.concatenate([line.get_ydata() for line in lines])
        if losses.min() > 0 and losses.max() > LOG_RANGE * losses.min():
            ax.set_yscale("log")
        ax.set_ylabel("loss")
        step_names = {curves.step_name for curves in self.curves}
        style.scale_steps(ax, max(line.get_xdata()[-1] for line in lines), step_names)
        lines += _lines(twin, OTHER) if twin else []
        if len(lines) > 1 or self.curves[0].name is not None:
            style.legend(ax, lines, gap=0.17 if twin else 0.02)
        self.ax_, self.accuracy_ax_, self.figure_ = ax, twin, ax.figure
        return self


class CoefPathDisplay:
    """The intercept, the coefficients and the map's parameters, such as frequencies, at each step.

    Attributes
    ----------
    figure_ : matplotlib Figure
    ax_ : matplotlib Axes
    params_ax_ : matplotlib Axes or None
        The panel of the map's parameters. If `ax` was given, they share that.
    """

    def __init__(
        self,
        steps: Array,
        coefs: list[tuple[str, Array]],
        params: list[tuple[str, Array]],
        step_name: str = "step",
        n_legible: int | None = None,
    ) -> None:
        self.steps = steps
        self.coefs = coefs
        self.params = params
        self.step_name = step_name
        #: Values beyond those of this many steps, as in a divergence, get a logarithmic axis.
        self.n_legible = n_legible

    @classmethod
    def from_estimator(cls, estimator: Any, *, intercept: bool = True, ax: Any = None) -> Self:
        """Draw the paths; of many, the twelve that are largest at the end.

        Parameters
        ----------
        estimator : estimator
        intercept : bool, default=True
            Whether to draw the intercept, if the model has one.
        ax : matplotlib Axes, optional

        Returns
        -------
        CoefPathDisplay
        """
        subject = Subject.of(estimator)
        design = subject.model.design
        paths = list(zip(subject.parameter_names(), subject.path.T, strict=True))
        is_drawn = design.fill(intercept and subject.model.fit_intercept, 1, 0)
        coefs = [paths[j] for j in np.flatnonzero(is_drawn)]
        params = paths[design.n_weights :]
        steps = subject.estimator.path_steps_
        return cls(steps, coefs, params, subject.step_name, subject.n_legible).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or in a new figure."""
        self.params_ax_ = None
        if ax is None and self.params:
            ax, self.params_ax_ = style.new_axes(
                2, size=(7.5, 5.6), sharex=True, height_ratios=[3, 2]
            )
            self._draw(self.params_ax_, self.params, "map parameter")
        ax = ax or style.new_axes()
        shared = self.params if self.params_ax_ is None else []
        self._draw(ax, self.coefs + shared, "value" if shared else "coefficient")
        if self.params_ax_ is not None:
            ax.set_xlabel("")
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _draw(self, ax: Any, paths: list[tuple[str, Array]], title: str) -> None:
        most = MAX_PATHS // 2 if ax is self.params_ax_ else MAX_PATHS
        shown = np.sort(np.argsort([-abs(path[-1]) for _, path in paths], kind="stable")[:most])
        lines = [
            ax.plot(
                *style.outline(self.steps, paths[j][1], True),
                label=paths[j][0],
                **style.line_style(i),
            )[0]
            for i, j in enumerate(shown)
        ]
        ax.set_ylabel(title)
        style.scale_steps(ax, self.steps[-1], {self.step_name})
        sizes = np.abs([path for _, path in paths])
        # A run from zero may have no legible step at all. Its first then sets the linear range.
        legible = sizes[:, : self.n_legible].max() or sizes[:, :2].max()
        if sizes.max() > LOG_RANGE * legible > 0:
            ax.set_yscale("symlog", linthresh=2 * 10 ** np.floor(np.log10(legible)))
        style.legend(ax, lines)
        if len(paths) > most:
            style.caption(ax, [f"the {most} largest of {len(paths):,}"])


def _lines(ax: Any, *marks: str) -> list[Any]:
    return [line for line in ax.lines if line.get_gid() in marks]


def _draw(ax: Any, curve: Array, label: str, mark: str, look: dict[str, Any]) -> None:
    dots = {"marker": "o", "markersize": 3.5} if len(curve) <= 30 else {}
    ax.plot(
        *style.outline(np.arange(len(curve)), curve, True), label=label, gid=mark, **look, **dots
    )
