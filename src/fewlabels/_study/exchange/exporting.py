"""Write the rows that wait for a label, or the history of all labels, to a file."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from msgspec import json, structs

from fewlabels._core.errors import InputError, listed
from fewlabels._core.row_names import POOL_ROW
from fewlabels._storage.snapshot import Snapshot
from fewlabels._study.exchange.label_studio import tasks_and_configuration
from fewlabels._study.exchange.tasks import json_lines
from fewlabels._study.labelling.worklist import Worklist

_FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "label-studio"}


@dataclass(frozen=True)
class Exported:
    """How many lines or tasks were written, and the files by what they hold."""

    rows: int
    format: str
    files: dict[str, Path]
    notes: list[str]


def export_files(out: Path, format: str | None, history: bool) -> tuple[str, dict[str, Path]]:
    chosen = format or _FORMATS.get(out.suffix.lower(), "")
    if history and chosen != "jsonl":
        raise InputError(f"The history is JSON Lines, so it cannot be {out}. End it in .jsonl.")
    if chosen not in _FORMATS.values() or out.suffix.lower() == ".xml":
        raise InputError(
            f"{out} does not say which format to write. End it in .jsonl for JSON Lines or in "
            ".json for Label Studio, or give --format."
        )
    beside = {} if chosen == "jsonl" else {"configuration": out.with_suffix(".xml")}
    return chosen, {"history" if history else "tasks": out} | beside


def waiting_rows(worklist: Worklist, format: str) -> tuple[list[bytes], list[str]]:
    """The content of each file, and notes."""
    if format == "jsonl":
        return [json_lines(worklist)], worklist.labels.notes
    unknown = [target for target in worklist.targets if worklist.task(target) is None]
    hint = [f"A text field takes {listed(unknown)}. For choices, name each with --class."]
    files, notes = tasks_and_configuration(worklist)
    return files, worklist.labels.notes + hint * bool(unknown) + notes


def history_lines(stored: Snapshot) -> bytes:
    """Every entry, oldest first, with its row as it is today and whether the entry stands."""
    name, standing = stored.record.roles.id, {entry.id for entry in stored.standing}
    ids = [cells.get(name) for cells in stored.cells_at(stored.rows)] if name else None
    lines = []
    for entry in stored.entries:
        row = int(at) if (at := stored.positions[entry.key]) >= 0 else None
        names = {
            POOL_ROW: None if row is None else row + 1,
            "row": row,
            "row_id": ids and ids[entry.key],
        }
        lines.append(names | structs.asdict(entry) | {"stands": entry.id in standing})
    return json.Encoder().encode_lines(lines)
