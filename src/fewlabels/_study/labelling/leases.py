"""Lease rows to the people at work, so that no two get the same one unless that is wanted."""

from __future__ import annotations

import threading
from collections.abc import Collection, Sequence
from time import monotonic
from typing import NamedTuple

import numpy as np

from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._storage.study_record import PAGE, Entry
from fewlabels._study.labelling.worklist import Slot, Worklist
from fewlabels._tables.source import folded

# Browsers let a hidden tab call only once a minute.
_LEASE_SECONDS = 90.0


def is_by(entry: Entry, who: str) -> bool:
    """Names that differ only in case or spaces are one person's."""
    return folded(entry.who) == folded(who)


class Assignment(NamedTuple):
    """The targets to ask for, and whether somebody else has already labelled them."""

    targets: list[str]
    is_second: bool


class Leases:
    """``share`` of the rows that are labelled on the page go to a second person too."""

    def __init__(self, share: float = 0.0) -> None:
        self.share = share
        self._leases: dict[str, tuple[float, list[Slot]]] = {}
        self._lock = threading.Lock()

    def jobs(self, worklist: Worklist, who: str) -> dict[Slot, Assignment]:
        """All that this person could do, in order."""
        jobs = {slot: Assignment(targets, False) for slot, targets in worklist.waiting.items()}
        for slot, (people, targets) in self.awaiting_second(worklist).items():
            if folded(who) not in people:
                jobs[slot] = Assignment(targets, True)
        return {slot: jobs[slot] for slot in worklist.slots if slot in jobs}

    def lease(
        self,
        tab: str,
        free: Collection[Slot],
        held: Sequence[Slot],
        unsaved: Collection[Slot],
        most: int,
    ) -> list[Slot]:
        """The next of the ``free`` slots for one tab, which keeps those that it ``held``.

        Nobody else gets those whose labels it has yet to save.
        """
        with self._lock:
            now = monotonic()
            self._leases = {t: own for t, own in self._leases.items() if own[0] > now and t != tab}
            taken = {slot for _, slots in self._leases.values() for slot in slots}
            slots = [s for s in dict.fromkeys([*held, *free]) if s in free and s not in taken]
            # Near the end of a batch, others must still find work.
            slots = slots[: min(most, max(len(slots) // 3, 1 + (len(slots) > 2)))]
            self._leases[tab] = now + _LEASE_SECONDS, [*slots, *unsaved]
            return slots

    def awaiting_second(self, worklist: Worklist) -> dict[Slot, tuple[set[str], list[str]]]:
        """The chosen slots that have a first label and no second: whose, and for which targets."""
        rows = np.array([slot.row for slot in worklist.slots], dtype=np.int64)
        chosen = row_uniforms(worklist.state.record.seed, Stream.OPINION, rows) < self.share
        found: dict[Slot, tuple[set[str], list[str]]] = {}
        for slot in (slot for slot, own in zip(worklist.slots, chosen, strict=True) if own):
            for target in worklist.targets:
                entries = worklist.entries(slot, target)
                given = (e for e in entries if e.kind == "label" and e.label is not None)
                people = {folded(entry.who) for entry in given if entry.source == PAGE}
                if people and not any(entry.kind == "opinion" for entry in entries):
                    found.setdefault(slot, (set(), []))[0].update(people)
                    found[slot][1].append(target)
        return found

    def is_blinded(self, worklist: Worklist, who: str) -> bool:
        """Whether this person may yet be asked for a second opinion."""
        waiting = self.awaiting_second(worklist).values()
        return any(folded(who) not in people for people, _ in waiting)

    def hidden_from(self, worklist: Worklist, who: str) -> set[Slot]:
        """The slots whose first label this person must not see."""
        waiting = self.awaiting_second(worklist).items()
        own = (e for e in worklist.state.stored.standing if e.kind == "opinion" and is_by(e, who))
        hidden = {slot for slot, (people, _) in waiting if folded(who) not in people}
        return hidden | {worklist.slot(entry) for entry in own if entry.source == PAGE}
