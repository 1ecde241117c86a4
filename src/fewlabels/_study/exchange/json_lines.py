"""Rows as JSON Lines: one flat object for each, with null where its labels go."""

from __future__ import annotations

from typing import Any

from msgspec import json

from fewlabels._core.errors import InputError, listed
from fewlabels._core.row_names import POOL_ROW
from fewlabels._study.exchange.tasks import (
    TICKET,
    Annotation,
    as_time,
    as_values,
    pending_tasks,
    respelt,
    slot_of,
)
from fewlabels._study.labelling.rows import with_numbers
from fewlabels._study.labelling.worklist import Worklist
from fewlabels._tables.writing import distinct_names

_WHO, _WHEN, _REMARK = "labelled_by", "labelled_at", "label_remark"


def json_lines(worklist: Worklist) -> bytes:
    names, cells = pending_tasks(worklist)
    cells = with_numbers(worklist, cells)
    own = [*names[0], *worklist.targets, _WHO, _WHEN, _REMARK]
    cells.columns = distinct_names([*own, *cells.columns])[len(own) :]
    each = zip(names, worklist.waiting.values(), cells.iter_rows(named=True), strict=True)
    lines = [name | dict.fromkeys(targets) | row for name, targets, row in each]
    return json.Encoder().encode_lines(lines)


def line_annotation(worklist: Worklist, line: dict[str, Any], place: str) -> Annotation:
    line = respelt(line, [POOL_ROW, TICKET, *worklist.targets, _WHO, _WHEN, _REMARK])
    slot = slot_of(worklist, line, place)
    if not line.keys() & {*worklist.targets}:
        raise InputError(
            f"{place} has no field for a label. Give it under the target's name: "
            f"{listed(worklist.targets)}."
        )
    labels = {target: as_values(line.get(target)) for target in worklist.targets}
    who, remark = (str(line.get(name) or "").strip() for name in (_WHO, _REMARK))
    return Annotation(place, slot, labels, who, as_time(line.get(_WHEN), place), remark)
