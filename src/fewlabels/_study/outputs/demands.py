"""Remember the recall or the precision that a study's classes must reach, and apply it."""

from __future__ import annotations

import re
from dataclasses import replace

from fewlabels._api.model import Model
from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._goals.classes.demand import Demand, GivenDemand
from fewlabels._goals.classes.thresholds import NoThreshold, class_index, meeting
from fewlabels._labels.targets import Class
from fewlabels._models.classification import Classification
from fewlabels._storage.study_record import Record
from fewlabels._tables.source import find_name


def demanded(record: Record, wanted: GivenDemand | None, models: dict[str, Model]) -> dict[str, Demand]:
    """The study's demands by target, with the new one. It keeps the class, unless it names one."""
    demands = record.demands
    if wanted is None:
        return demands
    if not wanted.share and wanted.label is None:
        return {}
    target, label = _target_and_class(wanted.label, models)
    earlier = demands.pop(target, None)
    if wanted.share:
        model = models[target]._classification("threshold")
        index = class_index(model, earlier.label if label is None and earlier else label)
        demands[target] = Demand(model.classes[index], wanted.measure, wanted.share)
    return demands


def with_threshold(model: Model, demand: Demand | None) -> Model:
    """The model that predicts by the threshold, if there is one. The findings say why not."""
    if not demand or not isinstance(fitted := model._posterior, Classification):
        return model
    try:
        index, threshold = meeting(demand, fitted, model._scored)
        fitted = replace(fitted, cutoff=(index, float(threshold)))
    except NoThreshold:
        fitted = replace(fitted, notes=(*fitted.notes, _unmet(demand)))
    return Model(fitted, model._mapping, model._population)


def threshold_notes(record: Record, models: dict[str, Model]) -> list[str]:
    """How each target with a demand is predicted."""
    return [
        f"A row is predicted as {quoted(demand.label)} from a probability of "
        f"{fitted.cutoff[1]:.9g}. That was set for {demand} on the pool."
        if fitted.cutoff
        else _unmet(demand)
        for target, demand in record.demands.items()
        if target in models and isinstance(fitted := models[target]._posterior, Classification)
    ]


def _unmet(demand: Demand) -> str:
    return f"No threshold could be set for {demand}, so each row gets its likeliest class."


def _target_and_class(label: Class | None, models: dict[str, Model]) -> tuple[str, Class | None]:
    targets = [target for target, model in models.items() if model.task == "classification"]
    if not targets:
        raise InputError(
            "A recall or a precision needs a target of classes, and only numbers were fitted. If "
            "they are codes for classes, fit with the task 'classification'."
        )
    for sign in re.finditer("=", label) if isinstance(label, str) else ():
        if target := find_name(sign.string[: sign.start()], targets):
            return target, sign.string[sign.end() :] or None
    if len(targets) > 1:
        raise InputError(
            f"The targets {listed(targets)} all have classes. Name the class as TARGET=CLASS, "
            f"such as {quoted(f'{targets[0]}={models[targets[0]].classes_[0]}')}."
        )
    return targets[0], label
