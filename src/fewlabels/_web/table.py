"""The table of all labels, with those that need a look first."""

from __future__ import annotations

from typing import Any

from fewlabels._labels.targets import ClassTarget, NumberTarget
from fewlabels._report.glance import Glance
from fewlabels._storage.study_record import PAGE
from fewlabels._study.labelling.worklist import Claim, Slot, Worklist
from fewlabels._tables.parsing.text import cell_text
from fewlabels._web.cards import Cards

PAGE_ROWS = 500

_Flags = dict[tuple[Slot, str], tuple[str, str]]


def label_table(
    worklist: Worklist,
    cards: Cards,
    glances: list[Glance],
    hidden: set[Slot],
    who: str,
    start: int,
    by_sheet: bool,
) -> dict[str, Any]:
    """``hidden`` has the slots in which this person may see no label but their own."""
    flags = {key: flag for key, flag in _flags(worklist, glances).items() if key[0] not in hidden}
    first = [] if by_sheet else [slot for slot, _ in flags]
    asked = [slot for batch in worklist.batches for slot in batch]
    slots = list(dict.fromkeys([*first, *asked, *map(Slot, worklist.labelled_rows.tolist())]))
    shown = slots[start : start + PAGE_ROWS]
    cards.fetch(worklist, [slot.row for slot in shown if slot.row < len(worklist.state.pool)])
    rows = [
        {
            "pool_row": slot.row + 1,
            "repeat": slot.repeat,
            "key": worklist.key(slot),
            "name": cards.name(worklist, slot.row),
            "summary": cards.summary(worklist, slot.row),
            "pictures": cards.pictures(worklist, slot.row),
            "labels": [
                _blind(worklist, slot, target, who)
                if slot in hidden
                else _cell(worklist, slot, target, *flags.get((slot, target), ("", "")))
                for target in worklist.targets
            ],
        }
        for slot in shown
    ]
    return {"rows": rows, "start": start, "count": len(slots), "step": PAGE_ROWS}


def _flags(worklist: Worklist, glances: list[Glance]) -> _Flags:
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


def _cell(worklist: Worklist, slot: Slot, target: str, flag: str, reason: str) -> dict[str, Any]:
    claims, entries = worklist.claims(slot, target), worklist.entries(slot, target)
    measured = [claim for claim in claims if claim.label is not None]
    own = [claim.entry for claim in claims]
    opinions = [entry for entry in entries if entry.kind == "opinion"]
    shown = [] if flag == "conflict" else [*dict.fromkeys(c.label for c in measured or claims)]
    return {
        "text": "; ".join(_text(worklist, target, label) for label in shown),
        "flag": flag,
        "reason": reason,
        "claims": [_claim(worklist, target, claim) for claim in claims],
        "opinions": [_claim(worklist, target, Claim(entry.cells[0], entry)) for entry in opinions],
        "remarks": list(dict.fromkeys(entry.remark for entry in entries if entry.remark)),
        "own_remark": next((entry.remark for entry in own if entry.remark), ""),
        "is_elsewhere": all(entry.source != PAGE for entry in own) and bool(own),
        "replaces": list(dict.fromkeys(entry.id for entry in own)),
    }


def _blind(worklist: Worklist, slot: Slot, target: str, who: str) -> dict[str, Any]:
    own = [e for e in worklist.entries(slot, target) if e.kind == "opinion" and e.who == who]
    return {
        "text": "; ".join(_text(worklist, target, entry.cells[0]) for entry in own),
        "flag": "",
        "reason": "",
        "claims": [_claim(worklist, target, Claim(entry.cells[0], entry)) for entry in own],
        "opinions": [],
        "remarks": [entry.remark for entry in own if entry.remark],
        "own_remark": next((entry.remark for entry in own), ""),
        "is_elsewhere": False,
        "replaces": [entry.id for entry in own],
        "second": True,
    }


def _claim(worklist: Worklist, target: str, claim: Claim) -> dict[str, Any]:
    entry, text = claim.entry, _text(worklist, target, claim.label)
    source = entry.file or entry.source
    return {
        "label": claim.label,
        "text": text,
        "source": source,
        "who": entry.who,
        "when": entry.when,
    }


def _text(worklist: Worklist, target: str, label: object) -> str:
    kind = ClassTarget if worklist.task(target) == "classification" else NumberTarget
    return kind.failure_mark if label is None else cell_text(label)
