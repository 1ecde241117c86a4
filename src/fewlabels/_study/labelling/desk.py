"""Follow a study while others change it, and save labels without waiting for its lock."""

from __future__ import annotations

import errno
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._labels.labels import PER_REPEAT
from fewlabels._labels.parser import POOL_ROW
from fewlabels._labels.targets import Class
from fewlabels._storage.journal import JOURNAL, Entry
from fewlabels._storage.page_file import PAGE, read_page_file, write_page_file
from fewlabels._storage.study_file import RECORD, read_record
from fewlabels._storage.study_record import Count
from fewlabels._study.gathering import joined, read_sources
from fewlabels._study.journalled import journal_of, note_down
from fewlabels._study.labelling.answers import read_answers, read_classes
from fewlabels._study.labelling.ledger import Ledger, Slot
from fewlabels._study.pool.location import pool_path
from fewlabels._study.state import State
from fewlabels._study.study import Study

SOURCE = "page"


class Change(Struct, frozen=True, forbid_unknown_fields=True):
    """What a person says of one row and target.

    Attributes
    ----------
    label : number, text or boolean, optional
        Without one, and unless the row ``failed``, only the remark and ``replaces`` count.
    second : bool
        Whether the row was handed out for a second opinion.
    id : str, optional
        Sending the same id again saves nothing new.
    replaces, overrules : tuple
        What the person saw and set aside, as in ``Entry``. Anything else becomes a conflict.
    """

    pool_row: Annotated[int, Meta(ge=1, le=PER_REPEAT)]
    target: str
    label: Class | None = None
    failed: bool = False
    remark: Annotated[str, Meta(max_length=10_000)] = ""
    second: bool = False
    id: Annotated[str, Meta(max_length=64)] = ""
    replaces: tuple[str, ...] = ()
    overrules: tuple[Class, ...] = ()
    repeat: Annotated[int, Meta(ge=0, le=100_000)] = 0
    edition: Count | None = None


class Desk:
    """Any thread may call it. ``problem`` says why ``ledger`` is behind the folder, if it is."""

    def __init__(self, study: Study) -> None:
        self.study, self.problem = study, ""
        self._looking, self._saving, self._noting = (threading.Lock() for _ in range(3))
        # Taking the lock once finishes whatever a killed command left half done.
        with study._held() as state:
            self._stamps = self._stamps_now(state)
            self._sources = read_sources(state.folder, state.record, state.pool, state.decimal)
            self.ledger = self._ledger(state, None)

    def look(self) -> Ledger:
        """Catch up with the folder. Sheets and the pool are read only if they have changed."""
        with self._looking:
            try:
                state = self.ledger.state
                if (stamps := self._stamps_now(state)) != self._stamps:
                    is_stale = stamps[0] != self._stamps[0] or self.problem
                    self._stamps = stamps
                    if is_stale:
                        state = self.study._state(read_record(state.folder))
                        folder, record = state.folder, state.record
                        self._sources = read_sources(folder, record, state.pool, state.decimal)
                    self.ledger, self.problem = self._ledger(state, self.ledger), ""
            except (InputError, OSError) as error:
                self.problem = str(error)
            return self.ledger

    def save(self, changes: Sequence[Change], who: str) -> list[Entry]:
        """Return once all are on disk. After an error, none is."""
        ledger = self.ledger
        slots = [self._slot(ledger, change) for change in changes]
        labels: dict[int, tuple[Class | None, bool]] = {}
        for target in ledger.targets:
            answers = {
                at: (f"{POOL_ROW} {slots[at].row + 1}", change.label)
                for at, change in enumerate(changes)
                if change.target == target and change.label is not None and not change.failed
            }
            if answers:
                read, is_class = read_answers(ledger, target, list(answers.values()))
                labels |= {at: (label, is_class) for at, label in zip(answers, read, strict=True)}
        entries = [
            _entry(ledger, slots[at], change, who, *labels.get(at, (None, False)))
            for at, change in enumerate(changes)
        ]
        try:
            with self._saving:
                note_down(ledger.state.folder, ledger.state.record, entries)
        except InputError as error:  # The labels are fine, and may be sent again.
            raise OSError(errno.EBUSY, str(error), JOURNAL) from None
        return entries

    def name_classes(self, target: str, names: Sequence[Class]) -> None:
        """List these classes for labelling. Those that labels use are listed in any case."""
        ledger = self.look()
        _check_target(ledger, target)
        self.remember("classes", {target: read_classes(ledger, target, names)})
        self.look()

    def remember(self, field: str, by_target: dict[str, Any]) -> None:
        with self._noting:
            page = read_page_file(self.study.folder)
            changed = structs.replace(page, **{field: getattr(page, field) | by_target})
            write_page_file(self.study.folder, changed)

    def check_apart(self, path: Path) -> None:
        """Refuse to write where the study keeps its own files, or will."""
        folder, path = self.study.folder.resolve(), path.resolve()
        is_own = path.name.lower() in (RECORD, JOURNAL, PAGE) or "batch-" in path.name.lower()
        pool = pool_path(folder, self.ledger.state.record).resolve()
        if path == pool or (path.parent == folder and is_own):
            raise InputError(f"{path} is one of the study's own files. Give another name.")

    def _ledger(self, state: State, before: Ledger | None) -> Ledger:
        labels = joined(self._sources, state.record, journal_of(state.folder, state.record))
        listed = read_page_file(state.folder).classes
        shown = {
            target: before.classes(target)
            for target in state.record.roles.targets
            if before and before.listed.get(target) == listed.get(target)
        }
        return Ledger(state, labels, listed, shown)

    @staticmethod
    def _stamps_now(state: State) -> tuple[object, object]:
        """Of the files that are slow to read, and of those that are quick."""
        folder = state.folder
        slow = [folder / RECORD, *sorted(folder.glob("[Bb]atch-*"))]
        try:
            slow.append(pool_path(folder, state.record))
        except InputError:
            slow.clear()
        return _stamp(slow), _stamp([folder / JOURNAL, folder / PAGE])

    @staticmethod
    def _slot(ledger: Ledger, change: Change) -> Slot:
        _check_target(ledger, change.target)
        record = ledger.state.record
        edition = record.edition if change.edition is None else change.edition
        slot = Slot(record.position_today(edition, change.pool_row - 1), change.repeat)
        if not ledger.takes(slot):
            raise InputError(
                f"{POOL_ROW} {change.pool_row} was not asked for. "
                "Labels for other rows belong in the pool's target column."
            )
        return slot


def _entry(
    ledger: Ledger, slot: Slot, change: Change, who: str, label: Class | None, is_class: bool
) -> Entry:
    is_note = change.label is None and not change.failed
    firsts = [claim.label for claim in ledger.claims(slot, change.target)] if change.second else []
    entry = Entry(
        row=slot.row,
        repeat=slot.repeat,
        target=change.target,
        label=label,
        kind="note" if is_note else "opinion" if change.second else "label",
        is_class=is_class,
        remark=change.remark.strip(),
        who=who,
        source=SOURCE,
        replaces=change.replaces,
        overrules=() if is_note else change.overrules,
        first=next(iter(firsts), None),
    )
    return structs.replace(entry, id=change.id) if change.id else entry


def _check_target(ledger: Ledger, target: str) -> None:
    if target not in ledger.targets:
        raise InputError(f"{quoted(target)} is no target. The study has {listed(ledger.targets)}.")


def _stamp(paths: list[Path]) -> list[object]:
    statuses = ((path, path.stat()) for path in paths if path.exists())
    return [(path, status.st_mtime_ns, status.st_size) for path, status in statuses]
