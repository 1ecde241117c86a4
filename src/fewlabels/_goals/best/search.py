"""Aim each batch at the best rows. Until the labels show a way, rows are spread over the pool."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._goals.best.confidence_bound import ConfidenceBound, UpperBoundGain
from fewlabels._goals.best.criteria import Criteria, Criterion, tasks_of
from fewlabels._goals.best.front import ParetoFront, HypervolumeGain
from fewlabels._goals.goal import SIGNS, Aim, Evidence
from fewlabels._goals.inquiry import steering_posterior
from fewlabels._labels.labels import Labels
from fewlabels._labels.targets import ClassTarget, NumberTarget, Task
from fewlabels._models.calibrated import Calibrated
from fewlabels._models.options import Options
from fewlabels._models.posterior import Posterior
from fewlabels._pools.pool import Pool
from fewlabels._selection.balanced.guidance import Guidance

_LEAST_LABELS = 5


def for_the_best(evidence: Evidence) -> Guidance:
    if not (targets := evidence.targets):
        return Guidance()
    criteria = Criteria.of(evidence.aim, tasks_of(targets), evidence.prepared.pool)

    def posterior(labels: Labels, options: Options | None) -> Posterior | None:
        is_enough = len(labels.measured) >= _LEAST_LABELS
        return steering_posterior(evidence, labels, options) if is_enough else None

    models: dict[Criterion, tuple[Calibrated, int]] = {}
    for each in criteria.objectives:
        # Only a process can say what a pick teaches, so the class to find counts as 1 among zeros.
        values = each.numbers(labels := targets[each.target].for_fit())
        # Labels that are all negative are turned over, so that they too get curved scales.
        stated = evidence.options.get(each.target, Options())
        flip = 1 if (values > 0).any() or stated != Options() else -1
        numbers = replace(
            labels, values=flip * values, sides=flip * labels.sides, target=NumberTarget()
        )
        if model := posterior(numbers, replace(stated, sought=flip * each.sign)):
            assert isinstance(model, Calibrated)
            models[each] = model, flip * each.sign
    objective: UpperBoundGain | HypervolumeGain | None = None
    if models:
        # An objective whose labels are too few, or all alike, cannot steer yet.
        first, *against = models
        known = replace(criteria, objective=first, against=tuple(against))
        merits, signed = known.outcomes(targets)[1], [*models.values()]
        if against:
            every = [sign * model.training.labels for model, sign in signed]
            objective = HypervolumeGain(signed, ParetoFront.of(merits, every))
        else:
            objective = UpperBoundGain.of(*signed[0], merits[:, 0], first.find)
    bounded = dict.fromkeys(each.target for each in criteria.requirements)
    judges = {
        target: own
        for target in bounded
        if (own := posterior(targets[target].for_fit(), evidence.options.get(target)))
    }
    named = [criteria.objective, *criteria.requirements]
    notes = [note for each in named if (note := unseen_class(each, targets[each.target]))]
    if objective or judges:
        pick = ConfidenceBound(evidence, criteria, objective, judges)
        return Guidance(pick=pick, notes=tuple(notes))
    notes.append(
        f"A search needs {_LEAST_LABELS} labels that are not all equally good, so these rows are "
        "spread over the whole pool."
    )
    return Guidance(notes=tuple(notes))


def check_search(
    aim: Aim,
    given: Mapping[str, object],
    tasks: Mapping[str, Task | None],
    method: str,
    pool: Pool | None = None,
) -> None:
    """Refuse a search that cannot apply, and any of its options that is ``given`` without one."""
    if aim.goal not in SIGNS:
        if stray := [name for name in ("find", "optimize", "require") if given.get(name)]:
            raise InputError(
                f"--{stray[0]} ({stray[0]}= in Python) is for finding the best rows, and the goal "
                f"is {quoted(aim.goal)}. Give the goal 'max' or 'min' too."
            )
    elif method != "balanced":
        raise InputError(
            f"The method {quoted(method)} does not look at the labels, so it cannot search for "
            f"the best rows. The goal {quoted(aim.goal)} needs the default method, 'balanced'."
        )
    else:
        Criteria.of(aim, tasks, pool)


def unseen_class(criterion: Criterion, labels: Labels) -> str | None:
    """It may be rare, or misspelt."""
    target = labels.for_fit().target
    if not isinstance(target, ClassTarget) or criterion.index_in(target) is not None:
        return None
    seen = f", only {listed(target.classes)}. Check the spelling" if target.classes else ""
    return f"No label says {quoted(criterion.find)} yet{seen}."
