"""Draw a replay's two learning curves."""

from matplotlib.figure import Figure

from fewlabels._replay.curves import Replay
from fewlabels._report.plots import BLUE, INK, ORANGE, new_axes, with_legend
from fewlabels._report.wording import level_name


def replay_curves(replay: Replay) -> Figure:
    level = level_name(replay.ours.level)
    figure, axes = new_axes("labels", f"{replay.measure}: median, and {level} of runs")
    for curve, colour, label in (replay.random, ORANGE, "random"), (replay.ours, BLUE, "chosen"):
        median, lower, upper = curve.bands.T
        axes.fill_between(curve.budgets, lower, upper, color=colour, alpha=0.15, lw=0)
        axes.plot(curve.budgets, median, c=colour, marker="o", ms=3, label=label)
    axes.axhline(replay.full_error, c=INK, lw=1, ls=":", label="all labelled")
    axes.set_xscale("log")
    # A few wild random runs would otherwise flatten everything else.
    top = max(
        2 * replay.ours.bands[0, 2] - replay.full_error, 1.05 * replay.random.bands[:, 0].max()
    )
    if top > replay.full_error:
        axes.set_ylim(replay.full_error - (top - replay.full_error) / 20, top)
    return with_legend(figure)
