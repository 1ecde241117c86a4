"""The plots of means and totals. Matplotlib is loaded only when one is drawn."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fewlabels._goals.mean.estimates import PoolEstimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def intervals(
    lines: list[tuple[str, PoolEstimate]], axis: str, mark: float | None = None
) -> Figure:
    from fewlabels._report import plots

    names = [f"{name}{'*' * own.too_few_labels}" for name, own in lines]
    ends = np.array([(own.value, own.lower, own.upper) for _, own in lines])
    return plots.named_intervals(names, ends, axis, mark)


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
