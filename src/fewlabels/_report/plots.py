"""The report's figures. Matplotlib is slow to import, so that waits until one is drawn."""

from __future__ import annotations

import io
import warnings
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray
from fewlabels._core.linalg import thin_svd
from fewlabels._goals.check import CheckedRows
from fewlabels._goals.drivers import Effect
from fewlabels._goals.thresholds import Tradeoff
from fewlabels._goals.totals import PoolEstimate
from fewlabels._models.classification import log_odds
from fewlabels._models.options import tails
from fewlabels._report.wording import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

BLUE, ORANGE, GREY, INK = "#1f66b3", "#d1600a", "#aab2bd", "#4a5260"
# About so many characters fit along an axis.
_AXIS_LETTERS = 30
_PERCENT = "{x:.0%}"

_MOST_BARS = 300
_SURENESS = [0.6, 0.7, 0.8, 0.9, 0.97]
_THRESHOLDS = np.array([0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999])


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
    from matplotlib import ticker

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
    measured: FloatArray,
    predicted: FloatArray,
    flagged: BoolArray,
    is_log: bool,
    intervals: FloatArray | None = None,
) -> Figure:
    """The ``flagged`` labels are suspect or, with ``intervals``, lie outside theirs."""
    figure, axes = new_axes("measured", "predicted without its own label")
    ends = [measured.min(), measured.max()]
    axes.plot(ends, ends, c=GREY, lw=1, label="perfect")
    if intervals is not None and len(measured) <= _MOST_BARS:
        axes.vlines(measured, *intervals.T, color=np.where(flagged, ORANGE, BLUE), alpha=0.35, lw=1)
    usual, odd = ("label", "suspect") if intervals is None else ("inside", "missed")
    size = _dot_size(len(measured))
    axes.scatter(measured[~flagged], predicted[~flagged], size, BLUE, alpha=0.7, lw=0, label=usual)
    if flagged.any():
        axes.scatter(measured[flagged], predicted[flagged], c=ORANGE, marker="x", label=odd)
    if is_log:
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


def reliability(trial: CheckedRows) -> Figure:
    figure, axes = new_axes("stated probability of the likeliest class", "share that is right")
    sureness, is_right = trial.values.max(axis=1), trial.values.argmax(axis=1) == trial.classes
    bins = np.digitize(sureness, _SURENESS)
    points = [
        (sureness[own].mean(), *vars(trial.sample.among(own).share(is_right[own])).values())
        for own in (bins == each for each in np.unique(bins))
    ]
    stated, found, lower, upper = np.transpose(points)
    ends = [min(sureness.min(), 0.5), 1]
    axes.plot(ends, ends, c=GREY, lw=1, label="perfect")
    axes.vlines(stated, lower, upper, color=BLUE, alpha=0.35, label="interval")
    axes.scatter(stated, found, c=BLUE, s=26, label="found")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(_PERCENT)
    return with_legend(figure)


def tradeoff(options: Tradeoff, threshold: float | None) -> Figure:
    figure, axes = new_axes("threshold (probability of the class)", "share")
    places, mark = log_odds(options.cuts), log_odds(np.array(threshold or 0.5))
    ends = tails(options.level)
    for name, colour in ("recall", BLUE), ("precision", ORANGE):
        middle, lower, upper = np.quantile(getattr(options, name), [0.5, *ends], axis=0)
        axes.fill_between(places, lower, upper, color=colour, alpha=0.15, lw=0)
        axes.plot(places, middle, c=colour, label=name)
    axes.plot(places, options.flagged, c=INK, lw=1, ls=":", label="flagged")
    if threshold:
        axes.axvline(float(mark), c=INK, lw=1, ls="--", label="in use")
    axes.set_xticks(log_odds(_THRESHOLDS), [f"{each:g}" for each in _THRESHOLDS])
    axes.set(xlim=(min(-7.2, mark - 0.5), max(7.2, mark + 0.5)), ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(_PERCENT)
    return with_legend(figure)


def funnel(total: PoolEstimate) -> Figure:
    figure, axes = new_axes("labels in all", "total")
    counts = np.linspace(total.n_labels, min(6 * total.n_labels, total.n_rows), 80)
    left = np.sqrt(
        np.maximum(1 / counts - 1 / total.n_rows, 0) / (1 / counts[0] - 1 / total.n_rows)
    )
    lower, upper = (total.value + (end - total.value) * left for end in (total.lower, total.upper))
    axes.locator_params("x", integer=True)
    axes.fill_between(counts, lower, upper, color=BLUE, alpha=0.15, lw=0, label="projected")
    axes.vlines(counts[0], total.lower, total.upper, color=BLUE)
    axes.scatter(counts[0], total.value, c=BLUE, zorder=3, label="now")
    return with_legend(figure)


def search_progress(
    batch: FloatArray, merits: FloatArray, counts: BoolArray, sign: int | None
) -> Figure:
    """Each measured row has a ``batch``, and ``counts`` if it qualifies. A class has no sign."""
    figure, axes = new_axes("batch", "measured" if sign else "rows in all")
    numbers = np.unique(batch)
    so_far = batch <= numbers[:, None]
    if sign is None:
        axes.plot(numbers, so_far.sum(axis=1), c=GREY, marker="o", label="labelled")
        axes.plot(numbers, (so_far & counts).sum(axis=1), c=BLUE, marker="o", label="found")
        axes.set_ylim(bottom=0)
    else:
        places = batch + np.random.default_rng(0).uniform(-0.2, 0.2, len(batch))
        for own, colour, name in (counts, BLUE, "label"), (~counts, GREY, "ruled out"):
            if own.any():
                axes.scatter(
                    places[own], sign * merits[own], 16, colour, alpha=0.7, lw=0, label=name
                )
        records = sign * np.where(so_far & counts, merits, -np.inf).max(axis=1)
        edges = np.c_[numbers - 0.5, numbers + 0.5].ravel()
        axes.plot(edges, np.repeat(records, 2), c=ORANGE, label="record")
    axes.set_xticks(numbers[:: len(numbers) // 10 + 1])
    return with_legend(figure)


def front(
    names: tuple[str, str], count: int, every: FloatArray, values: FloatArray, ends: FloatArray
) -> Figure:
    """Plot ``every`` measured row in two objectives, and the front, ``count`` of it measured."""
    figure, axes = new_axes(*names)
    axes.hlines(values[:, 1], *ends[:, 0].T, color=ORANGE, alpha=0.2, lw=1)
    axes.vlines(values[:, 0], *ends[:, 1].T, color=ORANGE, alpha=0.2, lw=1)
    axes.scatter(every[:, 0], every[:, 1], 14, GREY, lw=0, label="measured")
    axes.scatter(values[count:, 0], values[count:, 1], 8, ORANGE, lw=0, label="predicted")
    axes.scatter(values[:count, 0], values[:count, 1], 24, BLUE, label="front", zorder=3)
    return with_legend(figure)


def audit_bound(
    counts: FloatArray, bounds: list[float], estimate: float, materiality: float | None
) -> Figure:
    figure, axes = new_axes("rows in all", "total error")
    axes.plot(counts, bounds, c=BLUE, label="upper bound")
    axes.axhline(estimate, c=INK, lw=1, ls=":", label="estimate")
    if materiality:
        axes.axhline(materiality, c=ORANGE, lw=1, ls="--", label="materiality")
    return with_legend(figure)


def effect_curve(name: str, effect: Effect) -> Figure:
    if effect.values.dtype.kind not in "if":
        ends = np.c_[effect.mean, effect.lower, effect.upper]
        names = ["(blank)" if value is None else str(value) for value in effect.values]
        return named_intervals(names, ends, "mean prediction")
    figure, axes = new_axes(name, "mean prediction")
    axes.fill_between(effect.values, effect.lower, effect.upper, color=BLUE, alpha=0.15, lw=0)
    axes.plot(effect.values, effect.mean, c=BLUE, marker=".")
    return figure


def side_by_side(
    lines: list[tuple[str, PoolEstimate]], axis: str, mark: float | None = None
) -> Figure:
    names = [f"{name}{'*' * own.too_few_labels}" for name, own in lines]
    ends = np.array([(own.value, own.lower, own.upper) for _, own in lines])
    return named_intervals(names, ends, axis, mark)


def _dot_size(count: int) -> float:
    return float(np.clip(3000 / max(count, 1), 5, 26))


def new_axes(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    from matplotlib.figure import Figure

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
