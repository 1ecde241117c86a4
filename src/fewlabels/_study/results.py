"""Fit a study, and write the model, predictions, flags and report into its folder."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from fewlabels._api.kinds import Kind
from fewlabels._api.labels import Task
from fewlabels._api.model import Model
from fewlabels._api.storage import save
from fewlabels._core.atomic import write_atomically
from fewlabels._core.errors import InputError, quoted
from fewlabels._core.progress import progress
from fewlabels._study.campaign import Campaign
from fewlabels._study.class_findings import ClassFindings
from fewlabels._study.findings import Findings
from fewlabels._study.labels import Labels
from fewlabels._study.number_findings import NumberFindings
from fewlabels._study.pool import POOL_ROW, StudyPool
from fewlabels._study.predictions import Predictions, predictions
from fewlabels._tables.writing import csv_bytes, distinct_names

MODEL = "model.npz"
PREDICTIONS = "predictions.csv"
FLAGS = "flags.csv"
REPORT = "report.html"


@dataclass(frozen=True, eq=False)
class Results:
    findings: list[Findings]
    pool_notes: list[str]
    label_notes: list[str]

    @property
    def notes(self) -> list[str]:
        return [*self.pool_notes, *self.label_notes]

    @property
    def models(self) -> dict[str, Model]:
        return {each.target: each.model for each in self.findings}


def fit_study(
    campaign: Campaign, kind: Kind, task: Task | None, wanted: dict[str, float]
) -> Results:
    """Fit the targets. ``wanted`` gives, by target, an error to plan for."""
    # Matplotlib takes a while to import, and only the report needs it.
    from fewlabels._study.report import report_html

    before = campaign.record.task
    campaign.set_task(task)
    record, pool, folder = campaign.record, campaign.pool, campaign.folder
    targets = record.roles.targets
    labels = campaign.labels()
    models, left_out = campaign.fit(labels, kind)
    predicted = predictions(models, record.roles, pool.prepared.pool, pool.ids)
    findings = [
        _findings(target, model, labels, predicted, pool, wanted.get(target))
        for target, model in models.items()
    ]
    if kind.is_foreign:
        left_out.append(
            f"A {kind.name} cannot be stored without pickling, so the study now has no {MODEL}. "
            "Use the model that fit returned, or fit a built-in one."
        )
    results = Results(findings, pool.notes, [*labels.notes, *left_out])
    progress("Drawing the report")
    files = {
        PREDICTIONS: csv_bytes(predicted.frame, record.dialect),
        FLAGS: csv_bytes(_flags(campaign, findings), record.dialect),
        REPORT: report_html(pool, record, findings, results.notes).encode(),
    }
    if record.task != before:
        campaign.save(record, {})
    if kind.is_foreign:
        # An older model would no longer match the predictions and the report.
        (folder / MODEL).unlink(missing_ok=True)
    else:
        save(models if len(targets) > 1 else models[targets[0]], folder / MODEL)
    for name, content in files.items():
        write_atomically(folder / name, content)
    return results


def _findings(
    target: str,
    model: Model,
    labels: Labels,
    predicted: Predictions,
    pool: StudyPool,
    wanted: float | None,
) -> Findings:
    known = target, model, pool, labels.pending(target), labels.failures(target)
    if model.task == "regression":
        needed = None if wanted is None else model.labels_needed(wanted)
        return NumberFindings(*known, predicted.far[target], wanted, needed)
    if wanted is not None:
        raise InputError(
            f"The target {quoted(target)} has classes, so it has no RMSE. Leave out --wanted-rmse."
        )
    unsure = np.setdiff1d(predicted.unsure[target], model._training.rows)
    return ClassFindings(*known, predicted.far[target], len(unsure))


def _flags(campaign: Campaign, findings: list[Findings]) -> pl.DataFrame:
    pool = campaign.pool
    flags = [(row, o.column, "possible typo") for o in pool.prepared.outliers for row in o.rows]
    for each in findings:
        flags += [(row, each.target, "suspect label") for row in each.model.suspect_rows.tolist()]
        flags += [(row, each.target, "far from labelled rows") for row in each.far.tolist()]
    schema = {POOL_ROW: pl.Int64, "column": pl.String, "flag": pl.String}
    frame = pl.DataFrame(flags, schema=schema, orient="row")
    if pool.ids is not None:
        name = distinct_names([*schema, pool.ids.name])[-1]
        frame.insert_column(1, pool.ids.gather(frame[POOL_ROW]).rename(name))
    return frame.with_columns(pl.col(POOL_ROW) + 1)
