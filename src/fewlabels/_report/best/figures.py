"""A search's plots."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def progress(batch: FloatArray, merits: FloatArray, counts: BoolArray, sign: int | None) -> Figure:
    """Each measured row has a ``batch``, and ``counts`` if it qualifies. A class has no sign."""
    from fewlabels._report import plots

    figure, axes = plots.new_axes("batch", "measured" if sign else "rows in all")
    numbers = np.unique(batch)
    so_far = batch <= numbers[:, None]
    if sign is None:
        axes.plot(numbers, so_far.sum(axis=1), c=plots.GREY, marker="o", label="labelled")
        axes.plot(numbers, (so_far & counts).sum(axis=1), c=plots.BLUE, marker="o", label="found")
        axes.set_ylim(bottom=0)
    else:
        places = batch + np.random.default_rng(0).uniform(-0.2, 0.2, len(batch))
        for own, colour, name in (counts, plots.BLUE, "label"), (~counts, plots.GREY, "ruled out"):
            if own.any():
                axes.scatter(
                    places[own], sign * merits[own], 16, colour, alpha=0.7, lw=0, label=name
                )
        records = sign * np.where(so_far & counts, merits, -np.inf).max(axis=1)
        edges = np.c_[numbers - 0.5, numbers + 0.5].ravel()
        axes.plot(edges, np.repeat(records, 2), c=plots.ORANGE, label="record")
    axes.set_xticks(numbers[:: len(numbers) // 10 + 1])
    return plots.with_legend(figure)


def contenders(rows: IntArray, values: FloatArray, intervals: FloatArray, record: float) -> Figure:
    from fewlabels._report import plots

    figure, axes = plots.new_axes("predicted", "pool_row")
    places = -np.arange(len(rows))
    axes.hlines(places, *intervals.T, color=plots.BLUE, alpha=0.5)
    axes.scatter(values, places, 16, plots.BLUE, label="prediction")
    if np.isfinite(record):
        axes.axvline(record, c=plots.ORANGE, label="record")
    axes.set_yticks(places, [str(row + 1) for row in rows])
    return plots.with_legend(figure)


def front(
    names: tuple[str, str], count: int, every: FloatArray, values: FloatArray, ends: FloatArray
) -> Figure:
    """In two objectives: ``every`` measured row, and the front, whose first ``count`` are too."""
    from fewlabels._report import plots

    figure, axes = plots.new_axes(*names)
    axes.hlines(values[:, 1], *ends[:, 0].T, color=plots.ORANGE, alpha=0.2, lw=1)
    axes.vlines(values[:, 0], *ends[:, 1].T, color=plots.ORANGE, alpha=0.2, lw=1)
    axes.scatter(every[:, 0], every[:, 1], 14, plots.GREY, lw=0, label="measured")
    axes.scatter(values[count:, 0], values[count:, 1], 8, plots.ORANGE, lw=0, label="predicted")
    axes.scatter(values[:count, 0], values[:count, 1], 24, plots.BLUE, label="front", zorder=3)
    return plots.with_legend(figure)
