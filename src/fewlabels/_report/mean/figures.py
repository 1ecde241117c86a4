"""The plots of means and totals. Matplotlib is loaded only when one is drawn."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fewlabels._goals.mean.estimates import (
    PoolEstimate,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def intervals(lines: list[PoolEstimate], are_shares: bool) -> Figure:
    from fewlabels._report import plots

    drawn, axes = plots.new_axes("share" if are_shares else "mean", "line of the table")
    for is_thin, colour, label in (
        (False, plots.BLUE, "estimate"),
        (True, plots.ORANGE, "few labels"),
    ):
        own = [(at, each) for at, each in enumerate(lines, 1) if each.too_few_labels == is_thin]
        if own:
            places = [at for at, _ in own]
            values, lower, upper = np.transpose([(e.value, e.lower, e.upper) for _, e in own])
            axes.hlines(places, lower, upper, color=colour)
            axes.scatter(values, places, s=18, c=colour, label=label)
    axes.set(ylim=(len(lines) + 0.6, 0.4), yticks=range(1, len(lines) + 1, len(lines) // 15 + 1))
    return plots.with_legend(drawn)


def funnel(total: PoolEstimate) -> Figure:
    from fewlabels._report import plots

    drawn, axes = plots.new_axes("labels in all", "total")
    counts = np.linspace(total.n_labels, min(6 * total.n_labels, total.n_rows), 80)
    left = np.sqrt(
        np.maximum(1 / counts - 1 / total.n_rows, 0) / (1 / counts[0] - 1 / total.n_rows)
    )
    lower, upper = (total.value + (end - total.value) * left for end in (total.lower, total.upper))
    axes.locator_params("x", integer=True)
    axes.fill_between(counts, lower, upper, color=plots.BLUE, alpha=0.15, lw=0, label="projected")
    axes.vlines(counts[0], total.lower, total.upper, color=plots.BLUE)
    axes.scatter(counts[0], total.value, c=plots.BLUE, zorder=3, label="now")
    return plots.with_legend(drawn)
