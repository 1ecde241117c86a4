"""The progress table and the summary of ``fewlabels learn``."""

import math
import sys
from typing import Any

from fewlabels._cli.output import say, table, warn
from fewlabels._core.errors import counted, listed

_TITLES = {
    "rows": "rows",
    "labels": "labels",
    "progressive_loss": "mean loss",
    "recent_loss": "since last",
    "progressive_error": "mistakes",
    "random_loss": "if random",
    "random_error": "if random",
}
_KINDS = {
    "number": "Numbers",
    "boolean": "Yes or no",
    "date": "Dates",
    "text": "Categories and words",
    None: "Empty",
}


class ProgressTable:
    """Prints a line at a time to standard error, so that a long run can be watched."""

    def __init__(self) -> None:
        self.has_begun = False

    def add(self, figures: dict[str, Any]) -> None:
        names = [name for name in _TITLES if name in figures]
        lines = [[_shown(name, figures[name]) for name in names]]
        if not self.has_begun:
            # Saying nothing ends the spinner.
            warn([])
            lines.insert(0, [_TITLES[name] for name in names])
            self.has_begun = True
        for cells in lines:
            print(*(f"{cell:>12}" for cell in cells), file=sys.stderr, flush=True)


def show_summary(summary: dict[str, Any]) -> None:
    def shown(name: str) -> str:
        return _shown(name, summary[name])

    passes = f", in {summary['passes']} passes" if summary["passes"] > 1 else ""
    learned = f"learned from {summary['labels']:,} with the {summary['loss']} loss{passes}"
    done = "predicted without learning" if summary["test_only"] else learned
    say(f"Read {counted(summary['rows'], 'row')}, and {done}.")
    for kind, title in _KINDS.items():
        if names := [name for name, own in (summary["columns"] or {}).items() if own == kind]:
            say(f"{title}: {listed(names)}")
    if summary["classes"]:
        say(f"Classes: {listed(summary['classes'], most=12)}")
    measure = "loss" if summary["classes"] is None else "error"
    if summary["labelled_rows"] and summary["label_rate"]:
        say("Judged on every labelled row, by predictions made before learning it:")
        rows = [("", "labels", "share", _TITLES[f"progressive_{measure}"])]
        for way, count, error in (
            ("chosen", "labels", "progressive"),
            ("random", "random_labels", "random"),
        ):
            share = f"{summary[count] / summary['labelled_rows']:.1%}"
            rows.append((way, shown(count), share, shown(f"{error}_{measure}")))
        table(rows)
        say(f"The chosen labels alone put their figure at {shown(f'estimated_{measure}')}.")
    elif summary["labelled_rows"]:
        mistakes = f", mistakes {shown('progressive_error')}" if measure == "error" else ""
        when = "On the labelled rows" if summary["test_only"] else "Before learning each row"
        say(f"{when}: mean loss {shown('progressive_loss')}{mistakes}")
    if summary["predictions"]:
        say(f"Wrote the predictions to {summary['predictions']}")
    if summary["readable_model"]:
        say(f"Wrote the weights to {summary['readable_model']}")
    if summary["model"]:
        say(f"Saved the model to {summary['model']}")


def _shown(name: str, value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if math.isnan(value):
        return "-"
    return f"{value:.2%}" if name.endswith("error") else f"{value:.6g}"
