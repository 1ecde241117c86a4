"""Start a study from a table that the page uploads, or from a folder of pictures."""

from __future__ import annotations

import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from fewlabels._features.encoding.column_encoders import Encoders
from fewlabels._features.families.family import Linear
from fewlabels._labels.targets import Task
from fewlabels._storage.study_record import Roles
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.study import Study
from fewlabels._tables.formats.pictures import PICTURE
from fewlabels._tables.parsing.text import as_text
from fewlabels._tables.reader import open_table
from fewlabels._tables.source import Reading

MAX_UPLOAD_BYTES = 200_000_000

# Columns are given their parts beside a target, which the user has yet to name.
_SOME_TARGET = "\u2063"


class Start(Struct, frozen=True, forbid_unknown_fields=True):
    """As ``fewlabels select`` takes them."""

    targets: list[str] = field(default_factory=list)
    budget: Annotated[int, Meta(ge=1, le=10**9)] = 1
    goal: str = "predict"
    find: str | None = None
    task: Task | None = None
    id: str | None = None
    ignore: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    molecules: list[str] = field(default_factory=list)
    pictures: str = ""
    reading: Reading = field(default_factory=Reading)

    def roles(self, targets: list[str]) -> Roles:
        return Roles(targets, self.id, None, self.ignore, self.text)


def upload_name(name: str) -> str:
    """A name that is safe in any folder.

    >>> upload_name("../a b.csv"), upload_name("..")
    ('a b.csv', 'table')
    """
    return re.sub(r"[^\w .-]", "_", re.split(r"[/\\]", name)[-1])[-60:].strip(" .") or "table"


def columns_as_read(path: Path, start: Start) -> dict[str, Any]:
    cells = open_table(path, start.reading)
    roles = start.roles(start.targets or [_SOME_TARGET])
    pool = StudyPool.new(cells, roles, Linear(), encoders=Encoders(molecules=(*start.molecules,)))
    top, treatments, notes = pool.source.frame.head(50), {PICTURE: "embedded"}, pool.source.notes
    if not pool.source.is_listing:
        treatments, notes = pool.treatments, pool.notes
    columns = [
        {
            "name": column.name,
            "examples": [
                text[:80] for text in as_text(column).drop_nulls().unique(maintain_order=True)[:3]
            ],
            "treatment": treatments.get(column.name, ""),
        }
        for column in top
    ]
    return {"name": pool.source.name, "rows": len(pool), "columns": columns, "notes": notes}


def begin(folder: Path, path: Path, start: Start) -> None:
    is_search = len(start.targets) > 1 and start.goal in ("max", "min")
    options = {
        name: getattr(start, name)
        for name in ("id", "ignore", "text", "molecules", "goal", "find", "task", "budget")
    }
    options |= {
        name: own for name, own in asdict(start.reading).items() if own and name != "plain_layout"
    }
    options |= {"embed" if start.pictures else "copy": True}
    optimize = start.targets[0] if is_search else None
    Study.create(folder, path, start.targets, optimize=optimize, random_state=0, **options)
