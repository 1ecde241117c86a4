"""Fit a study, and write the model, predictions, flags and report into its folder."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fewlabels._api.fit import fit_design
from fewlabels._api.model import Model
from fewlabels._api.save_load import storable
from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import POOL_ROW, InputError, counted, listed, quoted
from fewlabels._core.files import BEST, FLAGS, MODEL, PREDICTIONS, REPORT, replacing_together
from fewlabels._core.progress import progress
from fewlabels._goals.comparisons import is_binary, paired_differences
from fewlabels._goals.difference_estimator import LEAST_DRAWN
from fewlabels._goals.goal import fittable
from fewlabels._goals.objectives import without_penalties
from fewlabels._goals.ranking import Standings
from fewlabels._goals.thresholds import Demand
from fewlabels._labels.labels import Labels
from fewlabels._models.kinds import Kind
from fewlabels._models.options import LEVEL, Options
from fewlabels._report.agreement import agreement
from fewlabels._report.answer import Answer, FitRequest
from fewlabels._report.answers import FINDINGS, answers_for
from fewlabels._report.best_rows import is_best_file
from fewlabels._report.comparisons import paired_answer
from fewlabels._report.findings import Findings
from fewlabels._report.trade_offs import trade_off_answer
from fewlabels._storage.model_file import write_model
from fewlabels._storage.study_record import StoredDemand, as_stored
from fewlabels._study.batches import design_behind, origin_of, searched_rows, unsampled_notes
from fewlabels._study.folder import FITTING, command, shown
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.predictions import demanded, with_threshold, write_predictions
from fewlabels._study.session import Session
from fewlabels._study.settings import by_target, with_request
from fewlabels._study.state import State
from fewlabels._study.updates.drift import fit_with_drift
from fewlabels._tables.writing import csv_bytes, distinct_names


class TooFewLabels(InputError):
    """No target can be fitted yet. The settings were accepted, and hold for the first fit."""


@dataclass(frozen=True, eq=False)
class Results:
    """A fit's findings and notes, for every target."""

    findings: list[Findings]
    pool_notes: list[str]
    label_notes: list[str]
    demands: dict[str, Demand]

    @property
    def notes(self) -> list[str]:
        return [*self.pool_notes, *self.label_notes]

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """The answers' own files, by name."""
        answers = (answer for each in self.findings for answer in each.answers)
        return {name: table for answer in answers for name, table in answer.files.items()}

    @property
    def models(self) -> dict[str, Model]:
        return {each.target: each.model for each in self.findings}


def fit_study(session: Session, state: State, request: FitRequest, model: Any = None) -> Results:
    """End a step by replacing the results, and committing what they were fitted to."""
    kind, record = Kind.of(state.record.model if model is None else model), state.record
    settled = with_request(state.changed(model=model) if isinstance(model, str) else state, request)
    state = _with_fit_noted(settled, kind.name)
    # An estimator's task holds only for its own fit.
    tasks = by_target(kind.implied_task, record.roles.targets, "task") | record.tasks
    implied = state
    if tasks != record.tasks:
        implied = state.changed(tasks=tasks).with_inputs()
        implied = replace(implied, notes=tuple(dict.fromkeys(state.notes + implied.notes)))
    try:
        results = _write_results(implied, kind, request)
    except TooFewLabels:
        if settled.record != session.store.read().record:
            session.commit(settled)
        raise
    demands = as_stored(results.demands, dict[str, StoredDemand])
    state = state.changed(stored_demands=demands, fitted=state.labels.digest)
    session.commit(state)
    (state.folder / FITTING).unlink(missing_ok=True)
    return results


def _write_results(state: State, kind: Kind, given: FitRequest) -> Results:
    """Fit and write the results. ``given`` is this fit's own request, without earlier ones."""
    # Matplotlib takes a while to import, and only the report needs it.
    from fewlabels._report.page import report_html

    record, pool, folder = state.record, state.pool, state.folder
    criteria, targets = state.criteria, without_penalties(state.labels.targets, record.aim)
    models, drifts, left_out = _fitted(state, targets, kind)
    posteriors = {target: model._posterior for target, model in models.items()}
    for each in criteria.objectives if criteria else ():
        if criteria and each.target in models:
            judges = {
                c.target: posteriors[c.target] for c in criteria.requirements if c.target in models
            }
            standings = Standings.of(replace(criteria, objective=each), targets, len(pool), judges)
            models[each.target]._population.standings = standings
    left_out += unsampled_notes(state)
    wanted = {
        t: own
        for t, own in record.wanted_rmse.items()
        if t in models and _can_plan(t, models[t], own, given)
    }
    request = replace(
        FitRequest(wanted, record.wanted_margin, record.wanted_total_margin, given.threshold),
        above=record.above,
        below=record.below,
        materiality=record.materiality if record.size else {},
        confidence=record.level or FitRequest.confidence,
    )
    paired = _paired(state, models, left_out)
    demands = demanded(record, request.threshold, models)
    models = {t: with_threshold(model, demands.get(t)) for t, model in models.items()}
    if kind.is_foreign:
        left_out.append(
            f"A {kind.name} cannot be stored without pickling, so the study now has no {MODEL}. "
            "Use the model that fit returned, or fit a built-in one."
        )
    # The last fit's files stay until everything that replaces them is ready.
    with (
        replacing_together(folder / FITTING) as staged,
        staged.open(path := folder / PREDICTIONS) as file,
    ):
        enumerators = {t: m._population.enumerator(m._posterior) for t, m in models.items()}
        predicted = write_predictions(
            models,
            record.roles,
            pool.present,
            pool.ids,
            file,
            path,
            record.dialect,
            enumerators,
            pool.frame if record.ranges else None,
        )
        for target, predictions in predicted.pool_predictions.items():
            models[target]._population.taken = predictions
        stored, findings = state.stored, []
        for target, model in models.items():
            is_unstated = record.options(target) == Options()
            own = FINDINGS[model.task](
                target,
                model,
                pool,
                targets[target],
                predicted.far[target],
                predicted.unsure[target],
                wanted.get(target),
                is_unstated and any(end is not None for end in getattr(model, "bounds", ())),
                check=state.labels.checks[target],
                checked_fits=len(record.checked_fits),
                demand=demands.get(target),
                batches=[stored.asked[stored.span(batch)] for batch in stored.batches],
                searched=searched_rows(stored),
                records=stored.batches,
                targets=record.roles.targets,
            )
            if target in request.materiality and not own.audit:
                raise InputError(
                    f"A verdict needs {LEAST_DRAWN} labelled rows that were drawn by "
                    f"{quoted(record.size)} from the pool as it is now. Draw them with "
                    f"{command('more', shown(folder))} --budget N, or give --materiality none."
                )
            more = [drifts[target]]
            more += [paired_answer(own, paired)] if paired and target in record.compare else []
            if criteria and criteria.against and target == criteria.objective.target:
                more.append(trade_off_answer(own, criteria, targets, posteriors))
            answers = answers_for(own, request, more) + agreement(own, stored.standing)
            findings.append(replace(own, answers=answers))
        results = Results(
            findings, [*pool.notes, *_tilt(state)], [*state.labels.notes, *left_out], demands
        )
        progress("Drawing the report")
        files = {
            FLAGS: csv_bytes(_flags(pool, findings, predicted.unsupported), record.dialect),
            REPORT: report_html(pool, stored, findings, results.notes).encode(),
        }
        files |= {name: csv_bytes(table, record.dialect) for name, table in results.tables.items()}
        if BEST not in files and is_best_file(folder / BEST):
            staged.remove(folder / BEST)
        if kind.is_foreign:
            # An older model would no longer match the predictions and the report.
            staged.remove(folder / MODEL)
        else:
            content = storable(models if len(targets) > 1 else next(iter(models.values())))
            write_model(content, staged.stage(folder / MODEL))
        for name, content in files.items():
            staged.write(folder / name, content)
    return results


def _can_plan(target: str, model: Model, rmse: float, given: FitRequest) -> bool:
    """Refuse a wanted error before predicting, which takes long. An earlier one stops no fit."""
    try:
        if model.task != "regression":
            raise InputError(
                f"The target {quoted(target)} has classes, so it has no RMSE. "
                "Leave out --wanted-rmse."
            )
        model.labels_needed(rmse)
    except InputError:
        if target in given.rmse:
            raise
        return False
    return True


def _with_fit_noted(state: State, model: str) -> State:
    """Remember each different fit that a check judges, since the best of many looks too good."""
    record, labels = state.record, state.labels
    counts = [len(each.measured) for each in labels.targets.values()]
    fit = f"{model}, scales {record.scales}, bounds {record.bounds}, labels {counts}"
    if fit in record.checked_fits or not any(len(each.measured) for each in labels.checks.values()):
        return state
    return state.changed(checked_fits=[*record.checked_fits, fit])


def _fitted(
    state: State, targets: dict[str, Labels], kind: Kind
) -> tuple[dict[str, Model], dict[str, Answer | None], list[str]]:
    """Fit the targets that have enough labels, and say why any other is left out."""
    record, models, reasons = state.record, {}, list[str]()
    stated, drifts = state.options(), {}
    for target, labels in targets.items():
        reasons += labels.notes[len(state.labels.targets[target].notes) :]
        if reason := fittable(labels, record.aim).shortfall(state.pool.prepared.features.rank):
            reasons.append(f"The target {quoted(target)} has {reason}. {_remedy(state, target)}")
        else:
            fit = partial(_fit, state, kind, stated.get(target, Options()), target)
            models[target], drifts[target] = fit_with_drift(state, labels, fit)
    if not models:
        raise TooFewLabels(" ".join([reasons[0], *state.labels.notes]))
    return models, drifts, reasons


def _fit(state: State, kind: Kind, options: Options, target: str, labels: Labels) -> Model:
    record = state.record
    options = replace(options, sought=record.aim.sought(target), level=record.level or LEVEL)
    progress(f"Fitting {counted(len(labels.measured), 'label')}")
    design, origin = design_behind(state, labels), origin_of(state, target, labels)
    return fit_design(design, labels, kind, options, origin)


def _paired(state: State, models: dict[str, Model], notes: list[str]) -> list[Model]:
    """The models of two compared targets, and one of their differences."""
    names, targets = state.record.compare, state.labels.targets
    if not names or names[0] not in targets:
        return []
    gaps = paired_differences(targets, names)
    reason = gaps.for_fit().shortfall(state.pool.prepared.features.rank)
    if reason or not {*names} <= {*models}:
        notes.append(f"{listed(names)} cannot be compared yet. Label more rows with both.")
        return []
    options = Options(
        bounds=(-1.0, 1.0) if all(is_binary(targets[n]) for n in names) else (None, None)
    )
    return [*(models[name] for name in names), _fit(state, Kind.of("auto"), options, "", gaps)]


def _tilt(state: State) -> list[str]:
    record = state.record
    added = len(state.pool) - record.ranges.candidates if record.ranges else 0
    if added <= 0 or record.goal != "mean":
        return []
    return [
        f"The pool has {counted(added, 'row')} beyond its even candidates, such as a search adds "
        "near its best ones. They pull the mean their way, and its interval does not allow for it."
    ]


def _remedy(state: State, target: str) -> str:
    stored, folder = state.stored, shown(state.folder)
    numbers = stored.asks["batch"][np.isin(stored.asked, state.labels.targets[target].pending)]
    if sheets := [str(folder / stored.batches[n - 1].sheet) for n in np.unique(numbers)]:
        return f"Fill in the empty cells of that column in {' and '.join(sheets)}, and save."
    more = f"Ask for more rows with: {command('more', folder)} --budget N"
    held = "A check's labels count only after fit --release-check. "
    return held + more if len(state.labels.checks[target].measured) else more


def _flags(
    pool: StudyPool, findings: list[Findings], unsupported: dict[str, IntArray]
) -> pl.DataFrame:
    groups = [(np.array(o.rows), o.column, "possible typo") for o in pool.prepared.outliers]
    for each in findings:
        groups.append((each.model.suspect_rows, each.target, "suspect label"))
        groups.append((each.far, each.target, "far from labelled rows"))
    groups += [(rows, target, "unsupported") for target, rows in unsupported.items()]
    frame = pl.concat(
        pl.DataFrame({POOL_ROW: rows + 1}, {POOL_ROW: pl.Int64}).with_columns(
            column=pl.lit(column), flag=pl.lit(flag)
        )
        for rows, column, flag in groups
    )
    frame = frame.filter(pl.col(POOL_ROW) <= len(pool))
    if pool.ids:
        name = distinct_names([*frame.columns, pool.ids.name])[-1]
        frame.insert_column(1, pool.ids.at(frame[POOL_ROW].to_numpy() - 1).rename(name))
    return frame
