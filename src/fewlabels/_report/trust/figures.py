"""The plots of a check and of thresholds. Matplotlib is loaded only when one is drawn."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fewlabels._goals.check.verdict import CheckedRows
from fewlabels._goals.classes.thresholds import Tradeoff
from fewlabels._models.calibration_curves import log_odds
from fewlabels._models.options import tails

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BARS = 300
_SURENESS = [0.6, 0.7, 0.8, 0.9, 0.97]
_THRESHOLDS = np.array([0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999])


def checked(trial: CheckedRows) -> Figure:
    from fewlabels._report.plots import BLUE, GREY, ORANGE, new_axes, with_legend

    figure, axes = new_axes("measured", "predicted")
    measured, predicted = trial.labels.values, trial.values[:, 0]
    ends = [measured.min(), measured.max()]
    axes.plot(ends, ends, c=GREY, lw=1, label="perfect")
    for own, colour, name in (
        (trial.is_inside, BLUE, "inside"),
        (~trial.is_inside, ORANGE, "missed"),
    ):
        if len(measured) <= _MOST_BARS:
            axes.vlines(measured[own], *trial.intervals[own].T, color=colour, alpha=0.35, lw=1)
        axes.scatter(measured[own], predicted[own], s=12, c=colour, lw=0, label=name)
    if min(measured.min(), predicted.min()) > max(ends[1] / 1e9, 0) and ends[1] > 100 * ends[0]:
        axes.set(xscale="log", yscale="log")
    return with_legend(figure)


def reliability(trial: CheckedRows) -> Figure:
    from matplotlib.ticker import PercentFormatter

    from fewlabels._report.plots import BLUE, GREY, new_axes, with_legend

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
        axis.set_major_formatter(PercentFormatter(1, 0))
    return with_legend(figure)


def tradeoff(options: Tradeoff, threshold: float | None) -> Figure:
    from matplotlib.ticker import PercentFormatter

    from fewlabels._report.plots import BLUE, INK, ORANGE, new_axes, with_legend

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
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    return with_legend(figure)
