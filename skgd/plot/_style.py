"""Colours, text and axes that all pictures share. Nothing here touches rcParams."""

import textwrap
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from skgd._types import Array

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", ":", "-.")
MARKERS = "o^sDvPX"
GREY = "#777777"
# A curve is reduced to its lowest and highest point in each of this many stretches.
STRETCHES = 1500
LABEL_WIDTH = 32


class Variable(NamedTuple):
    """What an axis shows. The values of times are days since 1970."""

    name: str
    is_time: bool = False

    def place(self, values: Array) -> Array:
        from matplotlib.dates import date2num

        return values + date2num(np.datetime64("1970-01-01")) if self.is_time else values

    def label(self, axis: Any) -> None:
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        axis.set_label_text(shortened(self.name, 2 * LABEL_WIDTH), parse_math=False)
        if self.is_time:
            locator = AutoDateLocator(minticks=3, maxticks=8)
            axis.set_major_locator(locator)
            axis.set_major_formatter(ConciseDateFormatter(locator))


def new_axes(n_rows: int = 1, n_columns: int = 1, size: Any = (7, 4.4), **options: Any) -> Any:
    import matplotlib.pyplot as plt

    return plt.subplots(n_rows, n_columns, figsize=size, layout="constrained", **options)[1]


def line_style(index: int) -> dict[str, Any]:
    turn, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": DASHES[turn % len(DASHES)]}


def point_style(n_points: int) -> dict[str, Any]:
    """Points get smaller and fainter as they get more."""
    size = float(np.clip(90 / np.sqrt(n_points), 1.2, 6))
    return {
        "linestyle": "none",
        "markersize": size,
        "markeredgewidth": 0,
        "alpha": min(0.25 + size / 6, 0.9),
        "rasterized": n_points > 2000,
    }


def shortened(text: str, width: int = LABEL_WIDTH) -> str:
    return text if len(text) <= width else f"{text[: width // 2]}…{text[-(width // 2 - 1) :]}"


def legend(ax: Any, lines: list[Any], gap: float = 0.02) -> None:
    """Put a legend beside the axes, with each line's label exactly as it was typed."""
    box = ax.legend(
        lines,
        ["-"] * len(lines),
        loc="upper left",
        bbox_to_anchor=(1 + gap, 1),
        frameon=False,
        borderaxespad=0,
        fontsize="small",
    )
    for line, handle, text in zip(lines, box.legend_handles, box.get_texts(), strict=True):
        text.set(text=shortened(line.get_label()), parse_math=False)
        if line.get_linestyle() == "None":
            handle.set(markersize=6, alpha=1)


def caption(ax: Any, notes: list[str]) -> None:
    text = textwrap.fill("; ".join(notes), 70)
    # Finding a free place for a title is slow. It gets a fixed one, and a factor like 1e9 moves.
    ax.yaxis.get_offset_text().set(x=-0.02, horizontalalignment="right")
    ax.set_title(text, y=1, loc="left", fontsize="small", color="#444444", parse_math=False)


def outline(x: Array, y: Array, logarithmic: bool = False) -> tuple[Array, Array]:
    """Thin a long curve without changing how it looks: every peak and trough stays."""
    if len(x) <= 4 * STRETCHES:
        return x, y
    space = np.geomspace if logarithmic else np.linspace
    edges = np.unique(space(1, len(x), STRETCHES).astype(int))
    kept = [0, len(x) - 1]
    for start, stop in pairwise(edges):
        kept += [start + y[start:stop].argmin(), start + y[start:stop].argmax()]
    order = np.unique(kept)
    return x[order], y[order]


def scale_steps(ax: Any, n_steps: int) -> None:
    """Long descents do most of their work early, so they get a logarithmic axis."""
    from matplotlib.ticker import MaxNLocator

    ax.set_xlabel("step")
    if n_steps > 200:
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlim(0, max(n_steps, 1))
