"""The table of all labels, with those that need a look first."""

from __future__ import annotations

from typing import Any

from fewlabels._labels.targets import ClassTarget, NumberTarget
from fewlabels._report.glance import Glance
from fewlabels._storage.journal import Entry
from fewlabels._study.labelling.desk import SOURCE
from fewlabels._study.labelling.ledger import Claim, Ledger, Slot
from fewlabels._tables.parsing.text import cell_text
from fewlabels._web.cards import Cards

PAGE_ROWS = 500

_Flags = dict[tuple[Slot, str], tuple[str, str]]


def label_table(
    ledger: Ledger,
    cards: Cards,
    glances: list[Glance],
    hidden: set[Slot],
    who: str,
    start: int,
    by_sheet: bool,
) -> dict[str, Any]:
    """``hidden`` has the slots in which this person may see no label but their own."""
    flags = {key: flag for key, flag in _flags(ledger, glances).items() if key[0] not in hidden}
    first = [] if by_sheet else [slot for slot, _ in flags]
    asked = [slot for batch in ledger.batches for slot in batch]
    slots = list(dict.fromkeys([*first, *asked, *map(Slot, ledger.labelled_rows.tolist())]))
    shown = slots[start : start + PAGE_ROWS]
    cards.fetch(ledger, [slot.row for slot in shown if slot.row < len(ledger.state.pool)])
    rows = [
        {
            "pool_row": slot.row + 1,
            "repeat": slot.repeat,
            "edition": ledger.state.record.edition,
            "summary": cards.summary(ledger, slot.row),
            "pictures": cards.pictures(ledger, slot.row),
            "labels": [
                _blind(ledger, slot, target, who)
                if slot in hidden
                else _cell(ledger, slot, target, *flags.get((slot, target), ("", "")))
                for target in ledger.targets
            ],
        }
        for slot in shown
    ]
    return {"rows": rows, "start": start, "count": len(slots), "step": PAGE_ROWS}


def _flags(ledger: Ledger, glances: list[Glance]) -> _Flags:
    """Each flag's name and reason, the most pressing first."""
    flags: _Flags = {}
    for target, keys in ledger.labels.conflicts.items():
        flags |= {(Slot.of(key), target): ("conflict", "Choose the label to keep.") for key in keys}
    for each in glances:
        for row, reason in each.suspects.items():
            for slot in Slot(row), *(s for s in ledger.slots if s.row == row):
                flags.setdefault((slot, each.target), ("suspect", reason))
    for entry in ledger.labels.journal:
        slot, target = Slot(entry.row, entry.repeat), entry.target
        is_compared = entry.kind == "opinion" and ledger.used_classes(target)
        if is_compared and all(entry.label != c.label for c in ledger.claims(slot, target)):
            flags.setdefault((slot, target), ("disputed", ""))
    n_rows = len(ledger.state.pool)
    # A row that has left the pool is listed only for a conflict, which would stop every fit.
    return {
        key: flag for key, flag in flags.items() if key[0].row < n_rows or flag[0] == "conflict"
    }


def _cell(ledger: Ledger, slot: Slot, target: str, flag: str, reason: str) -> dict[str, Any]:
    claims, entries = ledger.claims(slot, target), ledger.entries(slot, target)
    measured = [claim for claim in claims if claim.label is not None]
    own = list({claim.entry.id: claim.entry for claim in claims if claim.entry}.values())
    # Labels that can come again, from a sheet or a second import, are set aside by their value.
    others = [c.label for c in claims if not (c.entry and c.entry.source == SOURCE)]
    earlier = [label for entry in own for label in entry.overrules]
    opinions = [entry for entry in entries if entry.kind == "opinion"]
    shown = [] if flag == "conflict" else [*dict.fromkeys(c.label for c in measured or claims)]
    return {
        "text": "; ".join(_text(ledger, target, label) for label in shown),
        "flag": flag,
        "reason": reason,
        "claims": [_claim(ledger, target, claim) for claim in claims],
        "opinions": [_claim(ledger, target, _as_claim(entry)) for entry in opinions],
        "remarks": list(dict.fromkeys(entry.remark for entry in entries if entry.remark)),
        "own_remark": next((entry.remark for entry in own if entry.remark), ""),
        "is_elsewhere": any(claim.entry is None for claim in claims),
        "replaces": [entry.id for entry in own],
        "overrules": [label for label in dict.fromkeys([*others, *earlier]) if label is not None],
    }


def _blind(ledger: Ledger, slot: Slot, target: str, who: str) -> dict[str, Any]:
    own = [e for e in ledger.entries(slot, target) if e.kind == "opinion" and e.who == who]
    return {
        "text": "; ".join(_text(ledger, target, entry.cells[0]) for entry in own),
        "flag": "",
        "reason": "",
        "claims": [_claim(ledger, target, _as_claim(entry)) for entry in own],
        "opinions": [],
        "remarks": [entry.remark for entry in own if entry.remark],
        "own_remark": next((entry.remark for entry in own), ""),
        "is_elsewhere": False,
        "replaces": [entry.id for entry in own],
        "overrules": [],
        "second": True,
    }


def _as_claim(entry: Entry) -> Claim:
    return Claim(entry.cells[0], entry.source, entry.who, entry.when)


def _claim(ledger: Ledger, target: str, claim: Claim) -> dict[str, Any]:
    fields = {name: getattr(claim, name) for name in ("label", "source", "who", "when")}
    return fields | {"text": _text(ledger, target, claim.label)}


def _text(ledger: Ledger, target: str, label: object) -> str:
    kind = ClassTarget if ledger.task(target) == "classification" else NumberTarget
    return kind.failure_mark if label is None else cell_text(label)
