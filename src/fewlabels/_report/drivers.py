"""What drives the predictions, in words, a table and plots."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial

import numpy as np

from fewlabels._core.errors import listed, quoted
from fewlabels._features.columns import treatments
from fewlabels._models.classification import Classification
from fewlabels._report import plots
from fewlabels._report.answer import Answer, Details, FitRequest, Plot
from fewlabels._report.findings import Findings
from fewlabels._report.wording import in_sentence, percentage

_MOST_LINES, _MOST_CURVES = 12, 3


def drivers_answer(findings: Findings, _request: FitRequest) -> Answer | None:
    model, fitted, aim = findings.model, findings.model._posterior, findings.aim
    used = treatments(c for c in fitted.training.features.encoder.columns if c.role != "unused")
    # A lone column leaves nothing to rank.
    is_lone = len(used) == 1 and not model._drivers.has_curve(*used)
    if aim.goal == "mean" or is_lone or not np.ptp(fitted.training.labels):
        return None
    shares = model.importance(findings.level)
    # Under half a percent would be printed as none.
    clear = [name for name, share in shares.items() if share.lower >= 0.005]
    text = "No column has an effect that these labels establish."
    if clear:
        first = in_sentence(shares[clear[0]], findings.level, percentage)
        text = f"{quoted(clear[0])} has a part in {first} of the variation."
        text += f" Next come {listed(clear[1:], most=4)}." if len(clear) > 2 else ""
        text += f" The only other clear one is {quoted(clear[1])}." if len(clear) == 2 else ""
    rows = [
        (name, percentage(share.value), f"{percentage(share.lower)} to {percentage(share.upper)}")
        for name, share in shares.items()
    ]
    footnote = "Columns that act together each count that part."
    if not findings.is_over_ranges:
        footnote += (
            " Those that say the same split it. They predict the label, and need not cause it."
        )
    if len(rows) > _MOST_LINES:
        footnote += f" There are {len(rows) - _MOST_LINES:,} more, which --json lists."
    header = "", "share of the variation", findings.interval

    label, what = None, "prediction"
    if isinstance(fitted, Classification):
        label = fitted.classes[fitted.prevalence.argmin()]
        what = f"probability of {quoted(label)}"
    named = [name for name in clear if model._drivers.has_curve(name)][:_MOST_CURVES]
    effects = {name: model.effect(name, label, findings.level) for name in named}
    caption = f"The mean {what}, were every row to have that value, with its {findings.interval}."
    return Answer(
        "What drives it?",
        f"Mostly {quoted(clear[0])}" if clear else "Not established",
        text,
        {"importance": shares, "effects": {name: asdict(each) for name, each in effects.items()}},
        [Details("Each column's importance", [header, *rows[:_MOST_LINES]], footnote)],
        [
            Plot(f"The effect of {n}", caption, partial(plots.effect_curve, n, own))
            for n, own in effects.items()
        ],
    )
