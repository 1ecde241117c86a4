"""Export waiting rows or the labels' history, and import another tool's results."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from json import detect_encoding, loads
from pathlib import Path
from typing import Any

from msgspec import json, structs

from fewlabels._core.errors import POOL_ROW, InputError, counted, listed, quoted
from fewlabels._labels.labels import Class
from fewlabels._storage.snapshot import Snapshot
from fewlabels._storage.study_record import IMPORT, Entry
from fewlabels._study.labelling.answers import read_answers
from fewlabels._study.labelling.label_studio import (
    flat_annotation,
    task_annotations,
    tasks_and_configuration,
)
from fewlabels._study.labelling.tasks import Annotation, json_lines, line_annotation
from fewlabels._study.labelling.worklist import Slot, Worklist

_FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "label-studio"}

MAX_BYTES = 200_000_000

_NOTES = {
    "cancelled": "Cancelled or skipped, so they got no label",
    "ground truth": "Annotations differ, and the one marked as ground truth is used",
    "majority": "Annotations differ, and the class that most of them give is used",
    "tie": "Annotations differ, with no majority, so they got no label",
    "replicates": "Annotations differ, and their numbers are kept as replicates",
    "corrected": "The label that was imported earlier from the same person is replaced",
}

# A person's annotation, with the labels read from it for one target.
_Vote = tuple[Annotation, list[Class | None]]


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


@dataclass
class Imported:
    """How many labels and failures are new, and the rows to which something else happened."""

    labels: int = 0
    failed: int = 0
    unchanged: int = 0
    rows: dict[str, set[int]] = field(default_factory=lambda: {name: set() for name in _NOTES})
    notes: list[str] = field(default_factory=list)


def imported_entries(worklist: Worklist, path: Path) -> tuple[list[Entry], Imported]:
    """What a file adds to the study. Importing it again adds nothing."""
    stored = worklist.state.stored
    imported = Imported()
    entries = list[Entry]()
    answered = set[Slot]()
    annotations = sorted(_annotations(worklist, path), key=lambda each: each.when)
    earlier: dict[tuple[int, int, str], list[Entry]] = {}
    for entry in (each for each in stored.current if each.source == IMPORT):
        earlier.setdefault(entry.slot, []).append(entry)

    def add(own: list[Entry], row: int) -> None:
        entries.extend(_new(earlier.get(own[0].slot, []), own, row, imported))

    for target in worklist.targets:
        votes, is_class = _votes(worklist, target, [a for a in annotations if not a.is_cancelled])
        for slot, own in votes.items():
            add(_entries(worklist, slot, target, own, is_class, imported), slot.row)
        answered |= votes.keys()
    for each in (each for each in annotations if each.slot not in answered):
        imported.rows["cancelled"] |= {each.slot.row} if each.is_cancelled else set()
        if each.remark:
            add([_entry(worklist, each, worklist.targets[0], None, kind="note")], each.slot.row)
    if unread := sorted({name for each in annotations for name in each.unread}):
        imported.notes.append(
            f"Results called {listed(unread)} belong to no target, and were not read. "
            "If they are labels, give their control the name that fewlabels export gave it."
        )
    for name, rows in (each for each in imported.rows.items() if each[1]):
        imported.notes.append(
            f"{_NOTES[name]}: {counted(len(rows), 'row')} ({stored.row_names(sorted(rows))})."
        )
    return entries, imported


def _annotations(worklist: Worklist, path: Path) -> Iterator[Annotation]:
    for place, item in _items(path):
        if not isinstance(item, dict):
            raise InputError(f"{place} is not a JSON object. Give each row's fields in braces.")
        if isinstance(item.get("data"), dict) and POOL_ROW not in item:
            yield from task_annotations(worklist, item, place)
        elif "annotation_id" in item and "fewlabels_row" in item:
            yield flat_annotation(worklist, item, place)
        else:
            yield line_annotation(worklist, item, place)


def _items(path: Path) -> list[tuple[str, Any]]:
    remedy = "Give JSON Lines, or a project that Label Studio exported as JSON."
    if not path.is_file():
        raise InputError(f"{path} is not a file. {remedy}")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB, the limit. Import it in parts.")
    content, place = path.read_bytes(), path.name
    try:
        text = content.decode(detect_encoding(content))
        if text.lstrip().startswith("["):
            items = [(f"{place}, task {n}", each) for n, each in enumerate(_decoded(text), 1)]
        else:
            items = []
            for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
                place = f"{path.name}, line {number}"
                items += [(place, _decoded(line))] if line.strip() else []
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place} cannot be read ({error}). {remedy}") from None
    if not items:
        raise InputError(f"{path.name} has no rows. {remedy}")
    return items


def _decoded(text: str) -> Any:
    """Python writes a frame's blanks as NaN, which strict JSON does not have."""
    value = loads(text, parse_constant=lambda name: None if name == "NaN" else name)
    json.encode(value)  # It refuses half a character, which the store could not hold.
    return value


def _votes(
    worklist: Worklist, target: str, annotations: list[Annotation]
) -> tuple[dict[Slot, list[_Vote]], bool]:
    answers = [(each.place, value) for each in annotations for value in each.labels.get(target, [])]
    for place, value in answers:
        if not isinstance(value, Class):
            raise InputError(f"{place}: {quoted(value)} is no label. Give a number or a class.")
    read, is_class = read_answers(
        worklist, target, [value for _, value in answers], lambda at: answers[at][0]
    )
    labels, votes = iter(read), dict[Slot, list[_Vote]]()
    for each in annotations:
        own = [next(labels) for _ in each.labels.get(target, [])]
        if is_class and len(set(own)) > 1:
            raise InputError(f"{each.place} has several classes for {quoted(target)}. Keep one.")
        if own or each.is_failed:
            measured: list[Class | None] = [label for label in own if label is not None]
            votes.setdefault(each.slot, []).append((each, measured or [None]))
    return votes, is_class


def _entries(
    worklist: Worklist,
    slot: Slot,
    target: str,
    votes: list[_Vote],
    is_class: bool,
    imported: Imported,
) -> list[Entry]:
    """The row's label, unless its annotations tie, and then each of several as an opinion."""
    measured = [vote for vote in votes if vote[1] != [None]] or votes
    trusted = [vote for vote in measured if vote[0].is_ground_truth] or measured
    ranking = Counter(tuple(labels) for _, labels in trusted).most_common(2)
    how, chosen = "ground truth", list(ranking[0][0])
    giver = next(each for each, labels in trusted if labels == chosen)
    if len(ranking) > 1 and not is_class:
        how, chosen = "replicates", [label for _, labels in trusted for label in labels]
    elif len(ranking) > 1:
        how = "majority" if 2 * ranking[0][1] > len(trusted) else "tie"
    if len({tuple(labels) for _, labels in measured}) > 1:
        imported.rows[how].add(slot.row)

    label = chosen[0] if len(chosen) == 1 or is_class else chosen
    entries = [] if how == "tie" else [_entry(worklist, giver, target, label, is_class=is_class)]
    for each, labels in votes if len(votes) > 1 else []:
        first = measured[0][1][0] if each.who != measured[0][0].who else None
        entries.append(_entry(worklist, each, target, labels[0], kind="opinion", first=first))
    return entries


def _entry(
    worklist: Worklist, annotation: Annotation, target: str, label: Any, **fields: Any
) -> Entry:
    fields |= {
        name: value for name in ("who", "when", "remark") if (value := getattr(annotation, name))
    }
    key, repeat = worklist.key(annotation.slot), annotation.slot.repeat
    return Entry(key=key, repeat=repeat, target=target, label=label, source=IMPORT, **fields)


def _new(earlier: list[Entry], entries: list[Entry], row: int, imported: Imported) -> list[Entry]:
    """One row's entries, in place of those imported from the same people, unless they are alike."""
    first, people = entries[0], {entry.who for entry in entries}
    earlier = [e for e in earlier if e.who in people and (first.kind != "note" or e.kind == "note")]
    said = [[(e.kind, e.label, e.who, e.remark) for e in own] for own in (earlier, entries)]
    is_label = first.kind == "label"
    if said[0] == said[1]:
        imported.unchanged += is_label
        return []
    if any(e.kind == "label" and (not is_label or e.label != first.label) for e in earlier):
        imported.rows["corrected"].add(row)
    imported.labels += is_label and first.label is not None
    imported.failed += is_label and first.label is None
    return [structs.replace(first, replaces=tuple(each.id for each in earlier)), *entries[1:]]
