"""Colours, text and axes that all pictures share. Nothing here touches rcParams."""

import datetime as dt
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
LABEL_WIDTH, TICK_WIDTH = 32, 24
# A line is broken where the rows have a gap of so many usual steps, and this share of their span.
GAP_STEPS, GAP_SHARE = 5, 0.02


class Variable(NamedTuple):
    """What an axis shows. The values of times are days since 1970."""

    name: str
    is_time: bool = False
    zone: dt.tzinfo | None = None
    #: The label at each place, if the axis shows no numbers.
    ticks: dict[Any, str] | None = None

    def place(self, values: Array) -> Array:
        from matplotlib.dates import date2num

        return values + date2num(np.datetime64("1970-01-01")) if self.is_time else values

    def label(self, axis: Any, few_ticks: bool = False) -> None:
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
        from matplotlib.ticker import MaxNLocator

        zone = self.zone and (getattr(self.zone, "key", None) or "local time")
        name = shortened(self.name, 2 * LABEL_WIDTH) + (f" ({zone})" if zone else "")
        axis.set_label_text(name, parse_math=False)
        if self.ticks:
            labels = [shortened(label, TICK_WIDTH) for label in self.ticks.values()]
            slanted = axis.axis_name == "x" and sum(map(len, labels)) > 1.2 * TICK_WIDTH
            look = {"rotation": 30, "ha": "right"} if slanted else {}
            axis.set_ticks(list(self.ticks), labels, parse_math=False, fontsize="small", **look)
        elif self.is_time:
            locator = AutoDateLocator(
                self.zone or dt.UTC, minticks=3 - few_ticks, maxticks=5 if few_ticks else 8
            )
            axis.set_major_locator(locator)
            axis.set_major_formatter(
                ConciseDateFormatter(locator, self.zone or dt.UTC, show_offset=not few_ticks)
            )
        elif few_ticks:
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))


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


def legend(ax: Any, lines: list[Any], gap: float = 0.02, inside: bool = False) -> None:
    """Put a legend beside the axes, with each line's label exactly as it was typed."""
    beside = {"loc": "upper left", "bbox_to_anchor": (1 + gap, 1), "borderaxespad": 0}
    place = {"loc": "upper center", "ncols": 2, "handlelength": 1} if inside else beside
    box = ax.legend(lines, ["-"] * len(lines), frameon=False, fontsize="small", **place)
    for line, handle, text in zip(lines, box.legend_handles, box.get_texts(), strict=True):
        text.set(
            text=shortened(line.get_label(), TICK_WIDTH - 8 if inside else LABEL_WIDTH),
            parse_math=False,
        )
        if line.get_linestyle() == "None":
            handle.set(markersize=6, alpha=1)


def caption(ax: Any, notes: list[str], bold: bool = False) -> None:
    text = textwrap.fill("; ".join(notes), 70)
    # Finding a free place for a title is slow. It gets a fixed one, and a factor like 1e9 moves.
    ax.yaxis.get_offset_text().set(x=-0.02, horizontalalignment="right")
    look = (
        {"fontsize": "medium", "weight": "bold"}
        if bold
        else {"fontsize": "small", "color": "#444444"}
    )
    ax.set_title(text, y=1, loc="left", parse_math=False, **look)


def heading(figure: Any, notes: list[str]) -> None:
    text = textwrap.fill("; ".join(notes), int(12 * figure.get_figwidth()))
    figure.suptitle(text, x=0.01, ha="left", fontsize="medium", color="#444444", parse_math=False)


def band(ax: Any, x: Array, bounds: Any) -> list[Any]:
    if not len(bounds):
        return []
    return [
        ax.fill_between(x, *bounds, color=COLOURS[0], alpha=0.18, linewidth=0, label="90% interval")
    ]


def end_of_training(ax: Any, variable: Variable, end: float | None, x: Array) -> list[Any]:
    """Mark it if some of the rows, at the places x, lie on either side."""
    place = np.nan if end is None else variable.place(np.array(end))
    if not np.nanmin(x) < place < np.nanmax(x) - 1e-9 * np.ptp(x):
        return []
    return [
        ax.axvline(place, color=COLOURS[1], linestyle="--", linewidth=1, label="end of training")
    ]


def gaps(x: Array) -> Array:
    """Return the positions in sorted values after which there is a stretch without any."""
    steps = np.diff(x)
    usual = np.median(steps) if len(steps) else 0
    return np.flatnonzero(steps > max(GAP_STEPS * usual, GAP_SHARE * np.ptp(x)))


def broken(x: Array, *curves: Array) -> list[Array]:
    """Put NaN into the `gaps`, so that no line crosses them."""
    return [np.insert(values, gaps(x) + 1, np.nan) for values in (x, *curves)]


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


def scale_steps(ax: Any, n_steps: int, names: set[str]) -> None:
    """Long descents do most of their work early, so they get a logarithmic axis."""
    from matplotlib.ticker import MaxNLocator

    earlier = set(ax.get_xlabel().split(" or ")) & {"step", "epoch"}  # from fits drawn before
    ax.set_xlabel(" or ".join(sorted(names | earlier, reverse=True)))
    if n_steps > 200:
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlim(0, max(n_steps, 1))
