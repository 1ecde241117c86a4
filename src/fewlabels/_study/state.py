"""A study as it stands at one moment."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import structs

from fewlabels._storage.study_record import Record
from fewlabels._study.gathering import Gathered, gather_labels
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._tables.source import DecimalMark


@dataclass(frozen=True, eq=False)
class State:
    """Steps take one and give another, and only ``Study`` stores the result."""

    folder: Path
    record: Record
    pool: StudyPool
    decimal: DecimalMark | None = None
    # The pool's files as they were before they were read, if that is known.
    stamp: str = ""

    @cached_property
    def labels(self) -> Gathered:
        return gather_labels(self.folder, self.record, self.pool, self.decimal)

    def changed(self, **fields: Any) -> State:
        return replace(self, record=structs.replace(self.record, **fields))
