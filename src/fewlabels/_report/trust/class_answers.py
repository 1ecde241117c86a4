"""Each class's precision and recall over the pool, and the threshold that a demand sets."""

from __future__ import annotations

from dataclasses import asdict
from math import ceil, floor, isnan
from typing import Any

from fewlabels._core.errors import counted, quoted
from fewlabels._goals.classes.thresholds import NoThreshold, Tradeoff, meeting
from fewlabels._labels.targets import Class
from fewlabels._models.accuracy import Estimate
from fewlabels._report.answer import Answer, Details, Plot, FitRequest
from fewlabels._report.findings import Findings
from fewlabels._report.trust import figures
from fewlabels._report.wording import percentage, with_interval

_MOST_CLASSES_CROSSED, _MOST_PAIRS = 5, 10


def classes_answer(findings: Findings, _wishes: FitRequest) -> Answer | None:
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
        lambda: figures.tradeoff(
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
        is_shown=model._population.aim.goal == "predict" or bool(findings.demand),
    )


def threshold_answer(findings: Findings, _wishes: FitRequest) -> Answer | None:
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
