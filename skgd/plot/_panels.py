"""The three kinds of panel that show an effect: a curve, dots, and a pair."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from skgd._types import Array
from skgd.plot import _style as style
from skgd.plot._style import Variable

# Bands and bars reach so many standard errors either way, which is 90%.
REACH = 1.645
RUG_MARKS = 300


@dataclass
class Panel:
    title: str
    #: The deviation of the effect over the rows.
    importance: float

    def draw(self, ax: Any, effect: str) -> None:
        raise NotImplementedError


@dataclass
class Curve(Panel):
    variable: Variable
    x: Array
    values: Array
    errors: Array
    residuals: tuple[Array, Array]
    rug: Array
    #: The effect of a missing value, and its error.
    missing: tuple[float, float] | None = None

    def draw(self, ax: Any, effect: str) -> None:
        place, blue = self.variable.place, style.COLOURS[0]
        x, (at, heights) = place(self.x), self.residuals
        ax.plot(
            place(at), heights, marker="o", color=style.GREY, **style.point_style(max(len(at), 600))
        )
        ax.plot(*style.outline(x, self.values), color=blue, linewidth=1.8)
        step = len(x) // style.STRETCHES + 1
        band = (
            (self.values - REACH * self.errors)[::step],
            (self.values + REACH * self.errors)[::step],
        )
        ax.fill_between(x[::step], *band, color=blue, alpha=0.2, linewidth=0)
        marks = place(np.sort(self.rug)[:: len(self.rug) // RUG_MARKS + 1])
        ax.vlines(
            marks, 0, 0.03, "black", alpha=0.25, linewidth=0.6, transform=ax.get_xaxis_transform()
        )
        width = np.ptp(x)
        ax.set_xlim(x[0] - 0.03 * width, x[-1] + (0.27 if self.missing else 0.03) * width)
        if self.missing:
            (value, error), beside = self.missing, x[-1] + 0.15 * width
            ax.errorbar(beside, value, REACH * error, fmt="o", color=style.COLOURS[1])
            ax.axvline(x[-1] + 0.04 * width, color=style.GREY, linewidth=0.5)
            look = {"ha": "center", "va": "top", "color": style.COLOURS[1], "fontsize": "small"}
            ax.text(beside, -0.04, "missing", transform=ax.get_xaxis_transform(), **look)
        self.variable.label(ax.xaxis, few_ticks=True)
        if self.missing and not self.variable.is_time:
            ax.locator_params(axis="x", nbins=6)
            ax.set_xticks(
                [tick for tick in ax.get_xticks() if -0.03 < (tick - x[0]) / width < 0.88]
            )
        Variable(effect).label(ax.yaxis)


@dataclass
class Dots(Panel):
    labels: list[str]
    values: Array
    errors: Array

    def draw(self, ax: Any, effect: str) -> None:
        rows = np.arange(len(self.labels))
        ax.axvline(0, color=style.GREY, linewidth=0.5)
        ax.errorbar(self.values, rows, xerr=REACH * self.errors, fmt="o", color=style.COLOURS[0])
        Variable("", ticks=dict(zip(rows, self.labels, strict=True))).label(ax.yaxis)
        ax.set_ylim(len(rows) - 0.4, -0.6)
        Variable(effect).label(ax.xaxis, few_ticks=True)


@dataclass
class Pair(Panel):
    """What two columns add together, beyond what each adds alone."""

    variables: list[Variable]
    places: list[Array]
    #: A row per place of the second variable.
    values: Array
    #: Whether the second has so few levels that each gets a line.
    as_lines: bool

    def draw(self, ax: Any, effect: str) -> None:
        (first, second), (x, y) = self.variables, self.places
        if self.as_lines and second.ticks:
            look = {"marker": "o"} if len(x) <= 12 else {}
            pairs = enumerate(zip(self.values, second.ticks.values(), strict=True))
            lines = [
                ax.plot(first.place(x), v, label=name, **look, **style.line_style(i))[0]
                for i, (v, name) in pairs
            ]
            low, high = ax.get_ylim()
            ax.set_ylim(low, high + 0.17 * (high - low) * -(-len(lines) // 2))
            style.legend(ax, lines, inside=True)
            Variable(effect).label(ax.yaxis)
        else:
            most = np.abs(self.values).max()
            mesh = ax.pcolormesh(
                first.place(x),
                second.place(y),
                self.values,
                cmap="RdBu_r",
                vmin=-most,
                vmax=most,
                rasterized=True,
            )
            ax.figure.colorbar(mesh, cax=ax.inset_axes([1.02, 0, 0.04, 1])).ax.tick_params(
                labelsize="small"
            )
            second.label(ax.yaxis, few_ticks=True)
        first.label(ax.xaxis, few_ticks=True)
