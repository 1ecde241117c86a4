"""Aim each batch at the best rows. Until the labels show a way, rows are spread over the pool."""

from __future__ import annotations

from collections.abc import Mapping

from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._core.progress import progress
from fewlabels._goals.best.criteria import SIGNS, Criteria, Criterion, tasks_of
from fewlabels._goals.goal import Aim, Evidence
from fewlabels._labels.labels import Labels
from fewlabels._labels.targets import ClassTarget, Task
from fewlabels._selection.balanced.guidance import Guidance


class Search:
    mirrors_pool = False

    def guidance(self, evidence: Evidence) -> Guidance:
        if not (targets := evidence.targets):
            return Guidance()
        # The models bring much of SciPy, which a first batch need not wait for.
        from fewlabels._goals.best.confidence_bound import ConfidenceBound
        from fewlabels._goals.best.surrogate import LEAST_LABELS, Surrogate

        criteria = Criteria.of(evidence.aim, tasks_of(targets))
        progress("Finding the most promising rows")
        every = [criteria.objective, *criteria.requirements]
        objective, *others = (Surrogate.of(each, evidence) for each in every)
        notes = [note for each in every if (note := unseen_class(each, targets[each.target]))]
        if not objective and not any(others):
            notes.append(
                f"A search needs {LEAST_LABELS} labels that are not all equally good, so these "
                "rows are spread over the whole pool."
            )
            return Guidance(notes=tuple(notes))
        merits = criteria.standings(targets)[1]
        pick = ConfidenceBound(evidence, objective, list(filter(None, others)), merits)
        return Guidance(pick=pick, notes=tuple(notes))


def check_search(
    aim: Aim, given: Mapping[str, object], tasks: Mapping[str, Task | None], method: str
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
        Criteria.of(aim, tasks)


def unseen_class(criterion: Criterion, labels: Labels) -> str | None:
    """It may be rare, or misspelt."""
    target = labels.for_fit().target
    if not isinstance(target, ClassTarget) or criterion.index_in(target) is not None:
        return None
    seen = f", only {listed(target.classes)}. Check the spelling" if target.classes else ""
    return f"No label says {quoted(criterion.find)} yet{seen}."
