"""The table of all labels, with those that need a look first."""

from __future__ import annotations

from typing import Any

from fewlabels._labels.targets import ClassTarget, NumberTarget
from fewlabels._report.glance import FitSummary
from fewlabels._study.labelling.leases import is_by
from fewlabels._study.labelling.worklist import Claim, Slot, Worklist
from fewlabels._tables.parsing.text import cell_text
from fewlabels._web.cards import Cards

PAGE_ROWS = 500

_Flags = dict[tuple[Slot, str], tuple[str, str]]


def label_table(
    worklist: Worklist,
    cards: Cards,
    glances: list[FitSummary],
    hidden: set[Slot],
    who: str,
    start: int,
    by_sheet: bool,
) -> dict[str, Any]:
    """``hidden`` has the slots in which this person may see no label but their own."""
    flags = {key: flag for key, flag in _flags(worklist, glances).items() if key[0] not in hidden}
    first = [] if by_sheet else [slot for slot, _ in flags]
    asked = [slot for batch in worklist.batches for slot in batch]
    in_order = dict.fromkeys([*asked, *map(Slot, worklist.labelled_rows.tolist())])
    places = {slot: place for place, slot in enumerate(in_order)}
    slots = list(dict.fromkeys([*first, *in_order]))
    shown = slots[start : start + PAGE_ROWS]
    cards.fetch(worklist, [slot.row for slot in shown if slot.row < len(worklist.state.pool)])
    rows = [
        {
            "pool_row": slot.row + 1,
            "repeat": slot.repeat,
            "key": worklist.key(slot),
            "place": places.get(slot),
            "name": cards.name(worklist, slot.row),
            "summary": cards.summary(worklist, slot.row),
            "pictures": cards.pictures(worklist, slot.row),
            "labels": [
                _cell(worklist, slot, target, flags, who if slot in hidden else None)
                for target in worklist.targets
            ],
        }
        for slot in shown
    ]
    return {"rows": rows, "start": start, "count": len(slots), "step": PAGE_ROWS}


def _flags(worklist: Worklist, glances: list[FitSummary]) -> _Flags:
    """Each flag's name and reason, the most pressing first."""
    flags: _Flags = {}
    for target, keys in worklist.labels.conflicts.items():
        flags |= {(Slot.of(key), target): ("conflict", "Choose the label to keep.") for key in keys}
    for each in glances:
        for row, reason in each.suspects.items():
            for slot in Slot(row), *(s for s in worklist.slots if s.row == row):
                flags.setdefault((slot, each.target), ("suspect", reason))
    for entry in (each for each in worklist.state.stored.standing if each.kind == "opinion"):
        slot, target = worklist.slot(entry), entry.target
        is_compared = worklist.used_classes(target)
        if is_compared and all(entry.label != c.label for c in worklist.claims(slot, target)):
            flags.setdefault((slot, target), ("disputed", ""))
    n_rows = len(worklist.state.pool)
    # A row that has left the pool is listed only for a conflict, which would stop every fit.
    return {
        key: flag for key, flag in flags.items() if key[0].row < n_rows or flag[0] == "conflict"
    }


def _cell(
    worklist: Worklist, slot: Slot, target: str, flags: _Flags, second: str | None
) -> dict[str, Any]:
    """A label typed over it replaces its claims. A ``second`` person sees only their own."""
    entries = [e for e in worklist.entries(slot, target) if second is None or is_by(e, second)]
    opinions = [Claim(cell, e) for e in entries if e.kind == "opinion" for cell in e.cells]
    claims = _claims(
        worklist, target, worklist.claims(slot, target) if second is None else opinions
    )
    flag, reason = flags.get((slot, target), ("", ""))
    # Sources that agree may differ in how many of the replicates they have.
    fullest = max(claims, key=lambda claim: len(claim["labels"]), default={"text": ""})
    return {
        "text": "" if flag == "conflict" else fullest["text"],
        "flag": flag,
        "reason": reason,
        "claims": claims,
        "opinions": _claims(worklist, target, opinions) if second is None else [],
        "remarks": list(dict.fromkeys(entry.remark for entry in entries if entry.remark)),
        "second": second is not None,
    }


def _claims(worklist: Worklist, target: str, claims: list[Claim]) -> list[dict[str, Any]]:
    """One for each entry, with its replicates together."""
    kind = ClassTarget if worklist.task(target) == "classification" else NumberTarget
    found = []
    for entry in {claim.entry.id: claim.entry for claim in claims}.values():
        labels = [c.label for c in claims if c.entry is entry and c.label is not None]
        found.append(
            {
                "id": entry.id,
                "labels": labels,
                "text": "; ".join(map(cell_text, labels)) or kind.failure_mark,
                "source": entry.file or entry.source,
                "who": entry.who,
                "when": entry.when,
                "remark": entry.remark,
            }
        )
    return found
