"""The results for a target of classes, with precision, recall and any threshold."""

from __future__ import annotations

from dataclasses import asdict
from math import ceil, floor, isnan
from typing import Any

import numpy as np

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import counted, quoted
from fewlabels._goals.thresholds import NoThreshold, Tradeoff, meeting
from fewlabels._labels.labels import Class
from fewlabels._models.accuracy import Estimate
from fewlabels._models.classification import SURE
from fewlabels._report import plots
from fewlabels._report.answer import Answer, Details, FitRequest, Plot
from fewlabels._report.findings import Findings
from fewlabels._report.wording import percentage, with_interval

# With fewer labels of a class, or more of the pool unsure, another batch is worth suggesting.
_ENOUGH_LABELS = 10
_FEW_UNSURE = 0.01

_MOST_CLASSES_CROSSED, _MOST_PAIRS = 5, 10


class ClassFindings(Findings):
    """The findings for a target of classes."""

    @property
    def classes(self) -> list[str]:
        return [str(name) for name in self.model.classes_]

    @property
    def confusion(self) -> IntArray:
        """The labels of each class (down) by the class that the other labels predict (across)."""
        fitted, count = self.model._posterior, len(self.classes)
        pairs = fitted.training.labels.astype(np.int64) * count + fitted.held_out.argmax(axis=1)
        return np.bincount(pairs, minlength=count**2).reshape(count, count)

    @property
    def headline(self) -> str:
        return f"Wrong on about {percentage(self.model.error_rate.value)} of rows"

    @property
    def quality(self) -> str:
        error, shares = self.model.error_rate, self.model._classification("classes").prevalence
        guess = 1 - shares.max()
        verdict = ", so the model is no better than that" if error.value > 0.95 * guess else ""
        usual = quoted(self.classes[shares.argmax()])
        guessing = f" Always answering {usual} would miss about {percentage(guess)}{verdict}."
        has_threshold = self.model._classification("classes").cutoff
        return (
            f"{'Without the threshold, about' if has_threshold else 'About'} "
            f"{percentage(error.value)} of the unlabelled rows get the wrong class "
            f"({self.interval} {percentage(error.lower)} to {percentage(error.upper)})."
            f"{'' if self.is_searched else guessing}"
        )

    @property
    def advice_for_predictions(self) -> tuple[str, str]:
        reason = (
            f"The model is under {SURE:.0%} sure of {counted(self.unsure, 'unlabelled row')} "
            f"({percentage(self.unsure / self.unlabelled)})."
        )
        counts = self.confusion.sum(axis=1)
        if counts.min() < _ENOUGH_LABELS:
            rarest = quoted(self.classes[counts.argmin()])
            return "Yes.", f"{reason} It has only {counted(counts.min(), 'label')} of {rarest}."
        if self.unsure <= _FEW_UNSURE * self.unlabelled:
            return "Probably not.", reason
        return "Yes, if the gain is worth the price.", (
            f"{reason} More labels help while they lower the error rate from fit to fit."
        )

    @property
    def summary(self) -> dict[str, Any]:
        return super().summary | {
            "classes": self.model.classes_,
            "error_rate": self.model.error_rate,
            "confusion": self.confusion,
            "unsure": self.unsure,
        }


def classes_answer(findings: Findings, _request: FitRequest) -> Answer | None:
    model = findings.model
    if model.task != "classification":
        return None
    fitted = model._classification("classes")
    precision, recall, table = model.precision, model.recall, model.confusion
    index = fitted.cutoff[0] if fitted.cutoff else int(fitted.prevalence.argmin())
    name = fitted.classes[index]
    text = (
        f"The predictions find about {percentage(recall[name].value)} of the rows of {quoted(name)}"
    )
    if not isnan(precision[name].value):
        text += f". Of those predicted as it, about {percentage(precision[name].value)} are right"
    rows = [
        (str(each), with_interval(precision[each]), with_interval(recall[each])) for each in table
    ]
    measures = Details(
        f"Each class over the whole pool, with {findings.interval}s",
        [("", "precision", "recall"), *rows],
        "Precision is the share of a class's predictions that are right, and recall the share of "
        "its rows that are found.",
    )
    plot = Plot(
        f"What each threshold gives for {quoted(name)}",
        "A lower one finds more of the class, and flags more wrongly. "
        f"Bands are {findings.interval}s.",
        lambda: plots.tradeoff(
            Tradeoff.of(model._scored, index), fitted.cutoff and fitted.cutoff[1]
        ),
    )
    return Answer(
        "How well is each class found?",
        f"Finds about {percentage(recall[name].value)} of {quoted(name)}",
        f"{text}.",
        {
            "precision": precision,
            "recall": recall,
            "pool_confusion": [list(row.values()) for row in table.values()],
        },
        [measures, _confusion(table)],
        [plot],
        _cautions(findings),
        is_shown=findings.aim.goal == "predict" or bool(findings.demand),
    )


def threshold_answer(findings: Findings, _request: FitRequest) -> Answer | None:
    model, demand = findings.model, findings.demand
    if not demand or model.task != "classification":
        return None
    question = f"Which threshold gives {demand}?"
    summary: dict[str, Any] = {"class": demand.label, demand.measure + "_wanted": demand.share}
    try:
        _, threshold = meeting(demand, model._classification("threshold"), model._scored)
    except NoThreshold as reason:
        summary |= {"value": None, "reason": str(reason)}
        return Answer(
            question, "Too few labels to tell", str(reason), {"threshold": summary}, is_card=True
        )
    name = quoted(demand.label)
    text = (
        f"Call a row {name} where its probability is at least {threshold:.9g}, as predictions.csv "
        f"and predict now do. That flags {percentage(threshold.flagged)} of the pool. It leaves a "
        f"margin, so that the {demand.measure} is reached in nine studies out of ten."
    )
    summary |= {"value": float(threshold), "flagged": threshold.flagged}
    summary |= {each: asdict(getattr(threshold, each)) for each in ("recall", "precision")}
    return Answer(
        question, f"Flag {name} from {threshold:.9g}", text, {"threshold": summary}, is_card=True
    )


def _confusion(table: dict[Class, dict[Class, Estimate]]) -> Details:
    if len(table) <= _MOST_CLASSES_CROSSED:
        rows = [(str(true), *map(_rows, said.values())) for true, said in table.items()]
        title = "The pool's rows by true class (down) and predicted class (across)"
        return Details(title, [("", *map(str, table)), *rows])
    pairs = [(true, said) for true in table for said in table if true != said]
    pairs.sort(key=lambda pair: -table[pair[0]][pair[1]].value)
    rows = [(str(true), str(said), _rows(table[true][said])) for true, said in pairs[:_MOST_PAIRS]]
    return Details("The commonest mistakes in the pool", [("true", "predicted", "rows"), *rows])


def _rows(count: Estimate) -> str:
    return f"{count.value:,.0f} ({floor(count.lower):,} to {ceil(count.upper):,})"


def _cautions(findings: Findings) -> list[str]:
    scored, cautions = findings.model._scored, []
    if scored.n_unlabelled < len(scored.labels):
        cautions.append(
            "Most of the pool is labelled, and the model has seen those rows. Expect a lower "
            "precision and recall on new rows than on the pool."
        )
    population = findings.model._population
    if (
        scored.n_unlabelled
        and population.aim.goal == "predict"
        and population.not_drawn > len(scored.labels) / 10
    ):
        cautions.append(
            f"The study did not draw {counted(population.not_drawn, 'labelled row')} to mirror the "
            "pool. If those were picked for their class, precision and recall are off. A check "
            "(more --check) would show it."
        )
    return cautions
