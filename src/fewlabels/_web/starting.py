"""Start a study from a table that the page uploads, or from a path on this machine."""

from __future__ import annotations

import re
from dataclasses import asdict
from difflib import get_close_matches
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import Struct, field

from fewlabels._core.errors import InputError, quoted
from fewlabels._features.column_encoders import Encoders
from fewlabels._features.families.family import Linear
from fewlabels._labels.labels import Class
from fewlabels._storage.study_record import Roles
from fewlabels._study.creation import GivenPool
from fewlabels._study.labelling.answers import check_classes, check_find
from fewlabels._study.pool.roles import filled_cells
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._tables.formats.pictures import PICTURE
from fewlabels._tables.source import Reading, folded
from fewlabels._tables.text import as_text
from fewlabels._web.refits import Given, PageSettings

MAX_UPLOAD_BYTES = 200_000_000

# Columns are given their parts beside a target, which the user has yet to name.
_SOME_TARGET = "\u2063"


class Start(Struct, frozen=True, forbid_unknown_fields=True):
    """The options of ``select`` and each target's classes, for a ``path`` or the tab's upload."""

    options: Given = field(default_factory=dict)
    classes: dict[str, list[str]] = field(default_factory=dict)
    path: str = ""
    tab: str = ""


class Uploads:
    """Each tab's latest file, until ``clear``."""

    def __init__(self) -> None:
        self._files: dict[str, tuple[TemporaryDirectory[str], Path]] = {}

    def put(self, tab: str, name: str, content: bytearray) -> None:
        folder = TemporaryDirectory(prefix="fewlabels-")
        safe = re.sub(r"[^\w .-]", "_", re.split(r"[/\\]", name)[-1])[-60:].strip(" .")
        (path := Path(folder.name, safe or "table")).write_bytes(content)
        if tab in self._files:
            self._files[tab][0].cleanup()
        self._files[tab] = folder, path

    def get(self, tab: str) -> Path:
        if tab not in self._files:
            raise InputError("No table has been uploaded. Choose one first.")
        return self._files[tab][1]

    def clear(self) -> None:
        while self._files:
            self._files.popitem()[1][0].cleanup()


def columns_as_read(settings: PageSettings, path: Path, start: Start) -> dict[str, Any]:
    """The columns come even with a ``problem`` in their cells, since a column's part settles it."""
    given, roles, molecules = _opened(settings, path, start)
    head, problem = given.cells.head, ""
    treatments, notes = {PICTURE: "embedded"} if head.is_listing else {}, head.notes
    try:
        pool = StudyPool.new(given.cells, roles, Linear(), encoders=Encoders(molecules=molecules))
        if not head.is_listing:
            treatments, notes = pool.treatments, pool.notes
    except InputError as error:
        problem, notes = str(error), []
    columns = [
        {
            "name": column.name,
            "examples": [
                text[:80] for text in as_text(column).drop_nulls().unique(maintain_order=True)[:3]
            ],
            "treatment": treatments.get(column.name, ""),
        }
        for column in head.frame.head(50)
    ]
    others = {folded(name): name for name in head.frame.columns if name not in roles.targets}
    near = {
        target: others[close]
        for target in roles.targets
        for close in get_close_matches(folded(target), others, 1, 0.8)
        if head.find(target) is None
    }
    return {
        "rows": len(given.cells),
        "columns": columns,
        "notes": [note for note in notes if not any(quoted(target) in note for target in near)],
        "problem": problem,
        "near": near,
        "is_pictures": head.is_listing,
    }


def begin(settings: PageSettings, path: Path, start: Start) -> None:
    """All that can be refused is, before the study exists."""
    given, roles, _ = _opened(settings, path, start)
    known: list[Class] = []
    for target in roles.targets:
        check_classes(names := start.classes.get(target, []))
        known += names
        if "find" in start.options and (column := given.cells.head.find(target)):
            known += as_text(filled_cells(given.cells, column).frame[column]).unique().sort()
    check_find(start.options.get("find", []), known)
    settings.commands.run("select", _words(settings, path), start.options, copy=not start.path)
    study = settings.open()
    by_name = {folded(target): names for target, names in start.classes.items() if names}
    study.remember(classes={t: by_name[folded(t)] for t in study.targets if folded(t) in by_name})


def _words(settings: PageSettings, path: Path) -> list[str]:
    return [str(path.absolute()), f"--study={settings.folder}"]


def _opened(
    settings: PageSettings, path: Path, start: Start
) -> tuple[GivenPool, Roles, tuple[str]]:
    options = {"target": [[_SOME_TARGET]]} | start.options
    own = settings.commands.parse("select", _words(settings, path), options).arguments
    roles = Roles(
        own["target"], own["id"], own["cost"], [*own["ignore"]], [*own["text"]], own["group"]
    )
    reading = Reading(**asdict(own["file"]), vectors=own["vectors"])
    given = GivenPool.of(settings.folder, path, reading, roles, None)
    return given, roles, own["choosing"].molecules
