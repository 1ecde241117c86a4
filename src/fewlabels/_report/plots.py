"""The report's figures."""

import io
import warnings
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from fewlabels._core.arrays import BoolArray, FloatArray
from fewlabels._core.linalg import thin_svd
from fewlabels._report.wording import shortened

BLUE, ORANGE, GREY, INK = "#1f66b3", "#d1600a", "#aab2bd", "#4a5260"
# About so many characters fit along an axis.
_AXIS_LETTERS = 30


def png(figure: Figure) -> bytes:
    for axes in figure.axes:
        _space_ticks(axes.xaxis)
        _space_ticks(axes.yaxis)
    # A name in a script that the font lacks is also in the table beside the figure.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        figure.savefig(content := io.BytesIO(), format="png", dpi=150, metadata={"Software": None})
    return content.getvalue()


def _space_ticks(axis: Axis) -> None:
    """Show whole values, and as many as fit. A factor or an offset in a corner is overlooked."""
    if not isinstance(axis.get_major_formatter(), ticker.ScalarFormatter | ticker.LogFormatter):
        return
    if isinstance(locator := axis.get_major_locator(), ticker.FixedLocator):
        return
    low, high = sorted(axis.get_view_interval())
    is_log = axis.get_scale() == "log" and high > 30 * low
    # Digits beyond those that tell the ticks apart are the arithmetic's rounding.
    digits = 6 if is_log else max(int(np.log10(max(-low, high) / (high - low))) + 4, 7)
    if not is_log and not isinstance(locator, ticker.MaxNLocator):
        locator = ticker.AutoLocator()
    for count in range(7, 1, -1):
        locator.set_params(**{"numticks" if is_log else "nbins": count})
        ticks = [tick for tick in locator.tick_values(low, high) if low <= tick <= high]
        labels = [f"{tick + 0:,.{digits}g}" for tick in ticks]
        # On a log scale, even steps crowd at the upper end.
        places = axis.get_transform().transform([low, high, *ticks])
        gap = np.diff(places[2:]).min(initial=np.inf) / (places[1] - places[0])
        if gap * _AXIS_LETTERS > max(map(len, labels), default=0) + 1:
            break
    else:
        ticks, labels = ticks[::2], labels[::2]
    axis.set_ticks(ticks, labels)
    axis.set_minor_locator(ticker.NullLocator())


def pool_map(pool: FloatArray, labelled: FloatArray, pending: FloatArray) -> Figure:
    """Points along the pool's two widest directions, with far ones drawn nearer."""
    center = pool.mean(axis=0)
    directions = thin_svd(pool - center)[2][:2]
    random = np.random.default_rng(0)

    def draw(points: FloatArray, **style: Any) -> None:
        along = np.arcsinh((points - center) @ directions.T / 2).T
        axes.scatter(along[0], along[1] if len(along) == 2 else random.random(len(points)), **style)

    second = "second direction" if len(directions) == 2 else "(spread out for clarity)"
    figure, axes = new_axes("the pool's widest direction", second)
    draw(pool, s=5, c=GREY, alpha=0.45, linewidths=0, label="pool")
    size = _dot_size(len(labelled))
    draw(labelled, s=size, c=BLUE, edgecolors="white", lw=0.5, label="labelled")
    if len(pending):
        draw(pending, s=size, c="none", edgecolors=ORANGE, label="awaiting a label")
    axes.set(xticks=[], yticks=[])
    return with_legend(figure)


def predicted_against_measured(
    measured: FloatArray, predicted: FloatArray, suspect: BoolArray, as_factors: bool
) -> Figure:
    figure, axes = new_axes("measured", "predicted without its own label")
    ends = [measured.min(), measured.max()]
    axes.plot(ends, ends, c=GREY, lw=1, label="perfect")
    size = _dot_size(len(measured))
    axes.scatter(
        measured[~suspect], predicted[~suspect], s=size, c=BLUE, alpha=0.7, lw=0, label="label"
    )
    if suspect.any():
        axes.scatter(measured[suspect], predicted[suspect], c=ORANGE, marker="x", label="suspect")
    if as_factors:
        axes.set(xscale="log", yscale="log")
    return with_legend(figure)


def learning_curve(
    counts: list[int], errors: FloatArray, floor: float | None, wanted: float | None
) -> Figure:
    """Plot the error by labels. ``errors`` holds a value and two bounds for each count."""
    figure, axes = new_axes("labels in all", "error (RMSE)")
    axes.locator_params("x", integer=True)
    axes.fill_between(counts, errors[:, 1], errors[:, 2], color=BLUE, alpha=0.13, lw=0)
    axes.plot(counts, errors[:, 0], c=BLUE, label="projected")
    axes.scatter(counts[0], errors[0, 0], c=BLUE, zorder=3, label="now")
    if floor is not None:
        axes.axhline(floor, c=INK, lw=1, ls=":", label="all labelled")
    if wanted is not None:
        axes.axhline(wanted, c=ORANGE, lw=1, ls="--", label="wanted")
    return with_legend(figure)


def named_intervals(
    names: list[str], ends: FloatArray, axis: str, mark: float | None = None
) -> Figure:
    """A line for each name. ``ends`` holds its value, its lower and its upper end."""
    figure, axes = new_axes(axis, "")
    figure.set_figheight(np.clip(0.9 + 0.22 * len(names), 1.4, 8))
    places = -np.arange(len(names))
    axes.hlines(places, ends[:, 1], ends[:, 2], color=BLUE)
    axes.scatter(ends[:, 0], places, s=18, c=BLUE)
    if mark is not None:
        axes.axvline(mark, c=INK, lw=1, ls=":")
    axes.set_yticks(places, [fill(name, 32) for name in shortened(names, 11)], parse_math=False)
    axes.set_ylim(places[-1] - 0.6, 0.6)
    return figure


def _dot_size(count: int) -> float:
    return float(np.clip(3000 / max(count, 1), 5, 26))


def new_axes(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.4, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["bottom", "left"]].set_color(GREY)
    axes.tick_params(colors=INK, labelsize=9)
    axes.set_xlabel(x_label, color=INK, parse_math=False)
    axes.set_ylabel(y_label, color=INK, parse_math=False)
    return figure, axes


def with_legend(figure: Figure) -> Figure:
    figure.legend(
        loc="outside upper center",
        ncols=4,
        frameon=False,
        fontsize=9,
        columnspacing=1,
        handletextpad=0.4,
    )
    return figure
