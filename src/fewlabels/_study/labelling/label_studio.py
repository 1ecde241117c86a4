"""Label Studio's tasks and labelling configuration, and its JSON and JSON-MIN exports.

The formats are those of https://labelstud.io/guide/task_format and https://labelstud.io/tags.
"""

from __future__ import annotations

import os
import re
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

import polars as pl
from msgspec import Struct, ValidationError, convert, field, json

from fewlabels._core.errors import InputError, listed, quoted, shell_word
from fewlabels._study.labelling.tasks import (
    Annotation,
    as_time,
    as_values,
    pending_tasks,
    records,
    respelt,
    slot_of,
)
from fewlabels._study.labelling.worklist import Slot, Worklist, long_columns
from fewlabels._tables.formats.pictures import is_picture
from fewlabels._tables.pieces import loaded
from fewlabels._tables.text import as_text

_FAILED, _REMARK = "fewlabels_failed", "fewlabels_remark"
_TABLE = "fewlabels_columns"
# JSON-MIN puts a task's data, its labels and these side by side.
_RESERVED = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time")


class _Result(Struct):
    """One control's result, as Label Studio exports it."""

    from_name: str = ""
    value: dict[str, Any] = field(default_factory=dict)


class _Annotation(Struct):
    """One annotation, as Label Studio exports it."""

    result: list[_Result] | None = None
    was_cancelled: bool | None = None
    skipped: bool | None = None
    ground_truth: bool | None = None
    completed_by: int | float | str | dict[str, Any] | None = None
    created_at: Any = None
    updated_at: Any = None


def tasks_and_configuration(worklist: Worklist) -> tuple[list[bytes], list[str]]:
    """The two files, and a note on how to serve any pictures."""
    names, cells = pending_tasks(worklist)
    cells = pl.DataFrame([as_text(column) for column in cells])
    view, shown = ElementTree.Element("View"), dict[str, str]()
    pictures = [c.name for c in cells if c.count() and all(map(is_picture, c.drop_nulls()))]
    for column in dict.fromkeys([*pictures, *long_columns(worklist, cells)]):
        tag = "Image" if column in pictures else "Text"
        shown[column] = name = f"fewlabels_{tag.lower()}_{len(shown) + 1}"
        _add(view, "Header", value=_literal(column))
        _add(view, tag, name=name, value=f"${name}")
    # Every control must point at a tag that can be labelled, and a table is not one.
    _add(view, "Text", name="fewlabels_row", value="$fewlabels_row")
    if len(shown) < cells.width:
        _add(view, "Table", name=_TABLE, value=f"${_TABLE}")
    _add_controls(view, worklist)

    start = worklist.pool_folder
    storage = _storage(worklist, pictures, start)
    url = partial(_url, start, storage)
    tasks = []
    for name_fields, row in zip(names, records(cells.fill_null(""), len(names)), strict=True):
        data = name_fields | {"fewlabels_row": f"Row {name_fields['pool_row']}"}
        data |= {name: url(row[c]) if c in pictures else row[c] for c, name in shown.items()}
        tasks.append({"data": data | {_TABLE: {c: v for c, v in row.items() if c not in shown}}})
    ElementTree.indent(view)
    files = [json.format(json.encode(tasks), indent=1), ElementTree.tostring(view, "utf-8") + b"\n"]
    if not storage:
        return files, []
    return files, [
        "To show the pictures, start Label Studio with "
        "LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and "
        f"LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={shell_word(storage.parent)}. In the project, "
        f"add {storage} as a source storage of local files, and do not sync it."
    ]


def task_annotations(worklist: Worklist, task: dict[str, Any], place: str) -> list[Annotation]:
    """The annotations in a task of a JSON export. Predictions and drafts are nobody's answer."""
    slot = slot_of(worklist, task["data"], place)
    try:
        given = convert(task.get("annotations") or task.get("completions") or [], list[_Annotation])
    except ValidationError as error:
        raise InputError(
            f"{place}: its annotations are not as Label Studio writes them ({error}). Export the "
            "project as JSON again."
        ) from None
    return [_annotation(worklist, each, slot, place) for each in given or [_Annotation()]]


def flat_annotation(worklist: Worklist, item: dict[str, Any], place: str) -> Annotation:
    """The annotation in an item of a JSON-MIN export, which leaves out the cancelled ones."""
    names = [*_control_names(worklist).values(), _FAILED, _REMARK]
    own = respelt({key: item[key] for key in item if key not in _RESERVED}, names)
    given = _Annotation(
        [_Result(name, own[name]) for name in names if name in own],
        completed_by=item.get("annotator"),
        created_at=item.get("created_at"),
        updated_at=item.get("updated_at"),
    )
    return _annotation(worklist, given, slot_of(worklist, item, place), place)


def _annotation(worklist: Worklist, given: _Annotation, slot: Slot, place: str) -> Annotation:
    controls, values = _control_names(worklist), dict[str, list[Any]]()
    for result in given.result or []:
        values.setdefault(result.from_name, []).extend(_values(result.value))
    names = [*controls.values(), _FAILED, _REMARK]
    values = respelt(values, names)
    unread = tuple(name for name in values if name not in names)
    if unread and not values.keys() & {*controls.values(), _FAILED}:
        raise InputError(
            f"{place} has a result called {quoted(min(unread))}, and none for the study's target. "
            f"In the labelling configuration, name the control {listed(controls.values())}."
        )
    return Annotation(
        place,
        slot,
        {target: values.get(name, []) for target, name in controls.items()},
        _person(given.completed_by),
        as_time(given.updated_at or given.created_at, place),
        " ".join(map(str, values.get(_REMARK, []))),
        is_failed=bool(values.get(_FAILED)),
        is_cancelled=bool(given.was_cancelled or given.skipped),
        is_ground_truth=bool(given.ground_truth),
        unread=unread,
    )


def _add_controls(view: ElementTree.Element, worklist: Worklist) -> None:
    row = {"toName": "fewlabels_row"}
    # Unlike a Number tag, a text field takes limits such as <0.1.
    text = row | {"maxSubmissions": "1", "editable": "true"}
    for target, name in _control_names(worklist).items():
        _add(view, "Header", value=_literal(target))
        if not (classes := worklist.classes(target)):
            _add(view, "TextArea", name=name, **text)
            continue
        choices = _add(view, "Choices", name=name, choice="single", showInline="true", **row)
        for each in map(str, classes):
            alias = {} if _literal(each) == each else {"alias": each}
            _add(choices, "Choice", value=_literal(each), **alias)
    _add(_add(view, "Choices", name=_FAILED, **row), "Choice", value="This row cannot be labelled")
    _add(view, "TextArea", name=_REMARK, placeholder="Remark", **text)


def _control_names(worklist: Worklist) -> dict[str, str]:
    return {
        target: target
        if re.fullmatch(r"(?!fewlabels_)\w+", target, re.ASCII) and target not in _RESERVED
        else f"fewlabels_target_{number}"
        for number, target in enumerate(worklist.targets, 1)
    }


def _values(value: Any) -> list[Any]:
    if isinstance(value, list):
        return [each for item in value for each in _values(item)]
    if not isinstance(value, dict):
        return as_values(value)
    kinds = [kind for kind in ("choices", "text", "number", "rating") if kind in value]
    return as_values(value[kinds[0]]) if kinds else [value]


def _person(user: Any) -> str:
    user = user.get("email") or user.get("id") if isinstance(user, dict) else user
    number = re.fullmatch(r"(\d+)(\.0)?", str(user))
    return f"Label Studio user {number[1]}" if number else str(user or "")


def _local(start: Path, cell: str | None) -> Path | None:
    if not cell or re.match(r"https?://", cell):
        return None
    return Path(os.path.normpath(start / cell.replace("\\", "/")))


def _storage(worklist: Worklist, columns: list[str], start: Path) -> Path | None:
    """The folder of all the pool's pictures, so that every batch has the same.

    Label Studio serves only a storage that lies below its document root.
    """
    parts = worklist.state.pool.cells.parts(columns, lambda part: part.frame) if columns else ()
    cells = (cell for part in map(loaded, parts) for own in part for cell in as_text(own))
    folders = {path.parent for cell in cells if (path := _local(start, cell))}
    return Path(os.path.commonpath([*folders])) if folders else None


def _url(start: Path, storage: Path | None, cell: str) -> str:
    if not storage or not (path := _local(start, cell)):
        return cell
    return f"/data/local-files/?d={quote(path.relative_to(storage.parent).as_posix())}"


def _literal(text: str) -> str:
    """Text for a configuration, without dollar signs, which start variables, or control codes."""
    return re.sub(r"[\x00-\x1f]", " ", text).replace("$", "\uff04")


def _add(parent: ElementTree.Element, tag: str, **attributes: str) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, attributes)
