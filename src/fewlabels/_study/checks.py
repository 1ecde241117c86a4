"""Draw random rows for an independent check, and release them to the fits afterwards."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from msgspec import structs

from fewlabels._api.select_rows import select_from
from fewlabels._api.selection import Selection
from fewlabels._core.errors import InputError
from fewlabels._core.randomness import Stream, as_seed, generator
from fewlabels._goals.goal import Aim
from fewlabels._selection.methods import Request
from fewlabels._study.state import State


def draw_check(state: State, usual: Request, notes: list[str]) -> Selection:
    """A simple random sample of the rows that the ``usual`` batch could have been drawn from."""
    if usual.constraints.size.budget is None:
        raise InputError(
            "A check takes a number of rows, since a limit on spending would favour cheap rows "
            "and an epsilon describes a fit. Give a budget, such as 50."
        )
    # Under the study's own seed, the first rows to arrive are those that earlier batches refused.
    record, prepared = state.record, state.pool.prepared
    seed = as_seed(generator(record.seed + (len(record.batches) << 64), Stream.CHECK))
    if not prepared.family.orthonormalize:
        prepared = replace(prepared, family=replace(prepared.family, orthonormalize=True))  # type: ignore[type-var]
    constraints = replace(usual.constraints, labeled=np.empty(0, dtype=np.int64), replicates=False)
    selection = select_from(prepared, Request("uniform", constraints, seed), Aim())
    # Its own notes say how well the rows would serve a fit.
    return replace(selection, notes=tuple(notes))


def released(state: State) -> State:
    """The study with its checks as ordinary batches."""
    if not len(state.record.held_out):
        raise InputError(
            f"{state.folder} has no check to release. To draw one, run fewlabels more with --check."
        )
    batches = [structs.replace(b, check=b.check and "released") for b in state.record.batches]
    return state.changed(batches=batches, checked_fits=[])


def with_fit_noted(state: State, model: str) -> State:
    """Remember each different fit that a check judges, since the best of many looks too good."""
    if not len(state.record.held_out):
        return state
    record, labels = state.record, state.labels
    counts = [len(each.measured) for each in labels.targets.values()]
    fit = f"{model}, scale {record.scale}, bounds {record.bounds}, labels {counts}"
    if fit in record.checked_fits or not any(len(each.measured) for each in labels.checks.values()):
        return state
    return state.changed(checked_fits=[*record.checked_fits, fit])
