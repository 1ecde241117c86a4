"""The files of formats 1 and 2: study.json, labels.jsonl, page.json and the hidden .known-*.

They know a row by its position. Each update began an edition of the pool, and study.json has the
positions of the last, with the removed rows numbered on from its end.
"""

from __future__ import annotations

import secrets
from contextlib import AbstractContextManager
from json import loads
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct, convert, field, json, msgpack

from fewlabels._core.errors import InputError
from fewlabels._core.files import JOURNAL, OLD_PAGE, OLD_RECORD
from fewlabels._labels.labels import Class, Task
from fewlabels._storage.parts import Document, migrated, naming_damage
from fewlabels._storage.snapshot import UNKNOWN
from fewlabels._storage.study_record import Amount, Count, Label, Name, SheetName, StoredDiagnostics
from fewlabels._tables.frames import Cell
from fewlabels._tables.table import Kind

PoolLabels = dict[str, dict[Count, str | bool]]


class OldBatch(Struct):
    """A batch in study.json. ``edition`` is its sheet's, once the pool has been updated."""

    sheet: SheetName
    rows: Annotated[list[Count], Meta(min_length=1)]
    weights: list[Annotated[float, Meta(gt=0, le=1e300)]]
    in_hand: Count
    cost: Amount | None
    planned: Annotated[int, Meta(ge=1)] | None
    goal: Literal["predict", "mean", "max", "min"] = "predict"
    check: Literal["held", "released"] | None = None
    diagnostics: StoredDiagnostics | None = None
    edition: Count | None = None
    corrected: list[Count] = []
    repeats: list[Annotated[int, Meta(ge=0, le=10**5)]] = []


class RemovedRow(Struct):
    """A removed row in study.json."""

    cells: dict[str, Cell]
    is_used: bool


class OldRecord(Struct):
    """The fields of study.json that today's settings do not have under the same name.

    Attributes
    ----------
    told, retold : dict
        By target and position, the labels from Python, and those for repeats.
    moved : list of dict
        For each earlier edition, the last position of the rows that had another then.
    carried : dict
        By target, labels that only an earlier edition had in its target column.
    """

    batches: list[OldBatch]
    told: dict[str, dict[Count, Label]]
    task: Task | None
    class_targets: list[str]
    scale: Literal["auto", "linear", "log"] = "auto"
    bounds: tuple[float | None, float | None] | None = None
    retold: dict[str, dict[Count, dict[Count, Label]]] = {}
    moved: list[dict[Count, Count]] = []
    added: list[Count] = []
    removed: list[RemovedRow] = []
    carried: PoolLabels = {}

    def named_rows(self, journal: list[OldEntry], pool_size: int) -> list[int]:
        """Every position that these files hold, ascending. A row's key is its index here."""
        rows = {self.last_position(entry.edition, entry.row) for entry in journal}
        rows |= {*range(pool_size, pool_size + len(self.removed))}
        rows.update(*self.told.values(), *self.retold.values(), *self.carried.values())
        return sorted(rows.union(*(batch.rows for batch in self.batches)))

    def last_position(self, edition: int, row: int) -> int:
        return self.moved[edition].get(row, row) if edition < len(self.moved) else row

    def as_printed(self, batch: OldBatch) -> list[int]:
        moved = {} if batch.edition is None else self.moved[batch.edition]
        then = {today: position for position, today in moved.items()}
        return [then.get(row, row) for row in batch.rows]


class OldEntry(Struct, kw_only=True, forbid_unknown_fields=True):
    """A line of labels.jsonl. It ``overrules`` other sources' labels by their values."""

    row: Count
    target: Name
    label: Label
    kind: Literal["label", "opinion", "note", "told"] = "label"
    is_class: bool = False
    remark: str = ""
    who: str = ""
    when: str = ""
    source: str
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    replaces: tuple[str, ...] = ()
    overrules: tuple[Class, ...] = ()
    first: Class | None = None
    repeat: Count = 0
    edition: Count = 0


class KnownRows(Struct):
    """.known-N.rows: the cells of the rows that were asked for or labelled, and pool labels."""

    digests: dict[str, str]
    rows: bytes
    kinds: dict[str, Kind]
    numbers: bytes
    precision: list[float]
    texts: dict[str, list[str | None]]
    labels: PoolLabels
    fitted: str

    def by_position(self) -> dict[int, dict[str, Cell]]:
        rows = np.frombuffer(self.rows, "<i8")
        numeric = [n for n, k in self.kinds.items() if k != "text"]
        numbers = np.frombuffer(self.numbers, "<f8").reshape(len(rows), len(numeric)).tolist()
        return {
            row: dict(zip(numeric, numbers[at], strict=True))
            | {n: own[at] for n, own in self.texts.items()}
            for at, row in enumerate(rows.tolist())
        }


class KnownHashes(Struct):
    """.known-N.keys"""

    digests: dict[str, str]
    cells: bytes
    ids: bytes


def reading_old(place: object) -> AbstractContextManager[None]:
    return naming_damage(
        f"{place} is damaged",
        "Correct that, restore the file from a backup, or copy the sheets' labels into the pool's "
        "target column and start a new study from them.",
    )


def read_record(folder: Path) -> tuple[OldRecord, Document]:
    """The fields that need converting, and all the others."""
    with reading_old(path := folder / OLD_RECORD):
        fields = migrated(loads(path.read_bytes()), [_to_version_2], str(path))
        reading = fields["pool"]["reading"]
        reading["rules"] = 1 if reading.pop("as_first_release", False) else 2
        others = {
            name: own for name, own in fields.items() if name not in OldRecord.__struct_fields__
        }
        return convert(fields, OldRecord, str_keys=True), others


def _to_version_2(fields: Document) -> Document:
    earlier, pool = 0, fields["pool"]
    for batch in fields["batches"]:
        count, planned = len(batch["rows"]), batch["planned"]
        in_hand = (
            planned - count
            if isinstance(planned, int) and not fields["roles"].get("cost")
            else earlier
        )
        batch["in_hand"] = 0 if batch.pop("standalone", False) else max(in_hand, 1)
        earlier += count
    if pool["path"] == "pool.parquet":
        # A frame's cells were typed without the options for files.
        pool |= {"reading": dict.fromkeys(pool["reading"]), "is_copy": True}
    pool["reading"]["as_first_release"] = True
    # Told text was always a class, though it may look like an amount.
    classes = [
        target
        for target, own in fields["told"].items()
        if any(isinstance(label, str) and any(map(str.isdigit, label)) for label in own.values())
    ]
    return fields | {"class_targets": classes}


def read_journal(folder: Path) -> list[OldEntry]:
    """Every entry, but for a last line that a crash left unfinished."""
    path, entries = folder / JOURNAL, []
    lines = path.read_bytes().split(b"\n") if path.exists() else []
    for number, line in enumerate(lines, 1):
        try:
            with reading_old(f"{path}, line {number},"):
                if number == 1 and line:
                    migrated(json.decode(line), [], str(path))
                elif line.strip():
                    entries.append(json.decode(line, type=OldEntry))
        except InputError:
            if number < len(lines):
                raise
    return entries


def read_page(folder: Path) -> Document:
    """The page's classes and curves."""
    with reading_old(path := folder / OLD_PAGE):
        return migrated(json.decode(path.read_bytes()), [], str(path)) if path.exists() else {}


def read_known(path: Path, kind: Any, digests: dict[str, str]) -> Any:
    """Read a hidden file. None if it is missing, damaged or of another pool."""
    try:
        found = msgpack.decode(path.read_bytes(), type=kind)
    except (FileNotFoundError, ValueError):
        return None
    return found if found.digests == digests else None


def key_of_ticket(folder: Path, edition: int, row: int) -> int:
    """The key of a row that was exported before the upgrade, from its position at the time."""
    if not (folder / OLD_RECORD).exists():
        raise InputError(
            f"The file was exported before the study was upgraded, and only {OLD_RECORD} and "
            f"{JOURNAL} say which rows it means. Put them back in {folder}."
        )
    old, fields = read_record(folder)
    rows = old.named_rows(read_journal(folder), fields["pool"]["fingerprint"]["n_rows"])
    row = old.last_position(edition, row)
    return rows.index(row) if row in rows and edition <= len(old.moved) else UNKNOWN
