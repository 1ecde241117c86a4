"""Rows as JSON Lines: one flat object for each, with null where its labels go."""

from __future__ import annotations

from typing import Any

from msgspec import json

from fewlabels._core.errors import InputError, listed
from fewlabels._labels.parser import POOL_ROW
from fewlabels._study.exchange.tasks import (
    TICKET,
    Annotation,
    as_time,
    as_values,
    pending_tasks,
    respelt,
    slot_of,
)
from fewlabels._study.labelling.ledger import Ledger
from fewlabels._study.labelling.rows import with_numbers
from fewlabels._tables.writing import distinct_names

_WHO, _WHEN, _REMARK = "labelled_by", "labelled_at", "label_remark"


def json_lines(ledger: Ledger) -> bytes:
    names, cells = pending_tasks(ledger)
    cells = with_numbers(ledger, cells)
    own = [*names[0], *ledger.targets, _WHO, _WHEN, _REMARK]
    cells.columns = distinct_names([*own, *cells.columns])[len(own) :]
    each = zip(names, ledger.waiting.values(), cells.iter_rows(named=True), strict=True)
    lines = [name | dict.fromkeys(targets) | row for name, targets, row in each]
    return json.Encoder().encode_lines(lines)


def line_annotation(ledger: Ledger, line: dict[str, Any], place: str) -> Annotation:
    line = respelt(line, [POOL_ROW, TICKET, *ledger.targets, _WHO, _WHEN, _REMARK])
    slot = slot_of(ledger, line, place)
    if not line.keys() & {*ledger.targets}:
        raise InputError(
            f"{place} has no field for a label. Give it under the target's name: "
            f"{listed(ledger.targets)}."
        )
    labels = {target: as_values(line.get(target)) for target in ledger.targets}
    who, remark = (str(line.get(name) or "").strip() for name in (_WHO, _REMARK))
    return Annotation(place, slot, labels, who, as_time(line.get(_WHEN), place), remark)
