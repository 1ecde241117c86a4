"""A study as one step sees it: its store, its pool and its labels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import InputError, quoted
from fewlabels._goals.goal import SIGNS
from fewlabels._goals.objectives import Criteria, tasks_of
from fewlabels._models.options import Options
from fewlabels._storage.snapshot import Snapshot
from fewlabels._storage.study_record import Record
from fewlabels._study.gathering import Gathered, gather
from fewlabels._study.inputs import import_inputs
from fewlabels._study.pool.study_pool import StudyPool


@dataclass(frozen=True, eq=False)
class State:
    """A study as one step sees it. Steps take one and give another, which ``Study`` commits.

    ``notes`` say what was seen of the sheets and the pool's labels when they were imported.
    """

    folder: Path
    stored: Snapshot
    pool: StudyPool
    notes: tuple[str, ...] = ()

    @property
    def record(self) -> Record:
        return self.stored.record

    @cached_property
    def gathered(self) -> Gathered:
        """The labels, of which some may conflict."""
        return gather(self.stored, self.notes)

    @property
    def labels(self) -> Gathered:
        return self.gathered.agreed(self.folder)

    @cached_property
    def criteria(self) -> Criteria | None:
        """The objectives and requirements, if the goal is a search."""
        if self.record.goal not in SIGNS:
            return None
        tasks = tasks_of(self.labels.targets, self.record.tasks)
        pool = self.pool.prepared.pool if self.record.require else None
        return Criteria.of(self.record.aim, tasks, pool)

    @property
    def ruled_out(self) -> IntArray:
        """The rows whose cells miss a requirement."""
        return self.criteria.ruled_out if self.criteria else np.empty(0, np.int64)

    def options(self) -> dict[str, Options]:
        """The scale and the bounds of each target of numbers, which its labels must obey."""
        found = {}
        for target, labels in self.labels.targets.items():
            if labels.target.task == "regression":
                found[target] = self.record.options(target)
                try:
                    found[target].check(labels.for_fit())
                except InputError as error:
                    raise InputError(f"Target {quoted(target)}: {error}") from None
        return found

    def holding(self, stored: Snapshot) -> State:
        return self if stored is self.stored else replace(self, stored=stored)

    def changed(self, **settings: Any) -> State:
        return self.holding(self.stored.with_settings(**settings))

    def with_inputs(self, keeps_cleared: bool = False) -> State:
        """The state with whatever has been typed in the sheets and the pool since it was read."""
        stored, notes = import_inputs(self.folder, self.stored, self.pool, keeps_cleared)
        is_same = stored is self.stored and self.notes == tuple(notes)
        return self if is_same else replace(self, stored=stored, notes=tuple(notes))
