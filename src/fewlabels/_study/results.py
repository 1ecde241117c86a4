"""Fit a study, and write the model, predictions, flags and report into its folder."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from fewlabels._api.kinds import Kind
from fewlabels._api.labels import Task
from fewlabels._api.model import Model
from fewlabels._api.storage import save
from fewlabels._core.atomic import replacing, write_atomically
from fewlabels._core.errors import InputError, quoted
from fewlabels._core.progress import progress
from fewlabels._models.accuracy import LabelsNeeded
from fewlabels._study.campaign import Campaign
from fewlabels._study.class_findings import ClassFindings
from fewlabels._study.findings import Findings
from fewlabels._study.labels import Labels
from fewlabels._study.number_findings import NumberFindings
from fewlabels._study.pool import POOL_ROW, StudyPool
from fewlabels._study.predictions import Predictions, write_predictions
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
    for target, model in models.items():
        if target in wanted and model.task != "regression":
            raise InputError(
                f"The target {quoted(target)} has classes, so it has no RMSE. "
                "Leave out --wanted-rmse."
            )
    needed = {t: model.labels_needed(wanted[t]) for t, model in models.items() if t in wanted}
    if kind.is_foreign:
        left_out.append(
            f"A {kind.name} cannot be stored without pickling, so the study now has no {MODEL}. "
            "Use the model that fit returned, or fit a built-in one."
        )
    # The last fit's files stay until everything that replaces them is ready.
    with replacing(path := folder / PREDICTIONS) as file:
        predicted = write_predictions(
            models, record.roles, pool.prepared.pool, pool.ids, file, path, record.dialect
        )
        findings = [
            _findings(
                target, model, labels, predicted, pool, wanted.get(target), needed.get(target)
            )
            for target, model in models.items()
        ]
        results = Results(findings, pool.notes, [*labels.notes, *left_out])
        progress("Drawing the report")
        files = {
            FLAGS: csv_bytes(_flags(pool, findings), record.dialect),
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
    needed: LabelsNeeded | None,
) -> Findings:
    known = target, model, pool, labels.pending(target), labels.failures(target)
    if model.task == "regression":
        return NumberFindings(*known, predicted.far[target], wanted, needed)
    return ClassFindings(*known, predicted.far[target], predicted.unsure[target])


def _flags(pool: StudyPool, findings: list[Findings]) -> pl.DataFrame:
    groups = [(np.array(o.rows), o.column, "possible typo") for o in pool.prepared.outliers]
    for each in findings:
        groups.append((each.model.suspect_rows, each.target, "suspect label"))
        groups.append((each.far, each.target, "far from labelled rows"))
    frame = pl.concat(
        pl.DataFrame({POOL_ROW: rows + 1}, {POOL_ROW: pl.Int64}).with_columns(
            column=pl.lit(column), flag=pl.lit(flag)
        )
        for rows, column, flag in groups
    )
    if pool.ids:
        name = distinct_names([*frame.columns, pool.ids.name])[-1]
        frame.insert_column(1, pool.ids.at(frame[POOL_ROW].to_numpy() - 1).rename(name))
    return frame
