"""What the page can ask of an open study. Each answer is plain data."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct, field

from fewlabels._core.errors import InputError, counted
from fewlabels._core.files import JOURNAL, RESULTS, RUNS
from fewlabels._features.column_encoders import method_of
from fewlabels._features.pretrained import Pictures
from fewlabels._goals.goal import SIGNS
from fewlabels._labels.labels import Class
from fewlabels._report.summary import WITHHELD
from fewlabels._storage.study_record import Count
from fewlabels._study.folder import pool_path
from fewlabels._study.labelling.answers import Submission, changed_classes, check_find, class_keys
from fewlabels._study.labelling.worklist import Leases, Slot, Worklist
from fewlabels._web.cards import MOST_COLUMNS, Cards, label_table
from fewlabels._web.refits import Given, PageSettings, Refits

Who = Annotated[str, Meta(min_length=1, max_length=100)]


class _Request(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of the page's requests."""


class SaveRequest(_Request, frozen=True):
    """A request to save labels."""

    who: Who
    labels: Annotated[list[Submission], Meta(max_length=10_000)]


class RowsRequest(_Request, frozen=True):
    """A tab's call for rows. The lists have pairs of a row's key and a repeat."""

    who: Who
    tab: Annotated[str, Meta(max_length=64)]
    held: list[tuple[int, int]] = field(default_factory=list)
    skipped: list[tuple[int, int]] = field(default_factory=list)
    unsaved: list[tuple[int, int]] = field(default_factory=list)
    guesses: bool = False
    most: Annotated[int, Meta(ge=0, le=50)] = 6


class TableRequest(_Request, frozen=True):
    """A request for a page of the table of labels."""

    who: str = ""
    start: Count = 0
    by_sheet: bool = False


class CommandRequest(_Request, frozen=True):
    """A request to run a command. ``after`` is the batches seen, so that two clicks draw one.

    ``path`` is the table for an update, by default the study's own.
    """

    command: Literal["fit", "more", "update"]
    options: Given = field(default_factory=dict)
    after: Count | None = None
    path: str = ""


class ChoiceRequest(_Request, frozen=True):
    """Classes to add or remove, where doing both renames one, or the folder of the pictures.

    An empty name for that folder means the pool's own.
    """

    target: str = ""
    add: list[Class] = field(default_factory=list)
    remove: Class | None = None
    pictures: str | None = None


class StudyApi:
    """What the page can ask of an open study. Each answer is plain data."""

    def __init__(self, settings: PageSettings) -> None:
        self._study, self._commands = settings.open(), settings.commands
        self._choosing, self._drawing = threading.Lock(), threading.Lock()
        self.cards = Cards(settings.images)
        self._leases = Leases(settings.second_opinion)
        self.refits = Refits(self._study, settings)

    def close(self) -> None:
        self.refits.close()
        self._study.close()

    def worklist(self) -> Worklist:
        worklist = self._study.worklist(tolerant=True)
        if any(method_of(c.embedding) is Pictures for c in worklist.state.record.schema):
            self.cards.images = self.cards.images or worklist.pool_folder
        return worklist

    def study(self, who: str) -> dict[str, Any]:
        worklist, refits = self.worklist(), self.refits
        record, labels = worklist.state.record, worklist.labels
        is_blinded, is_search = self._leases.is_blinded(worklist, who), record.goal in SIGNS

        def discreet(texts: Sequence[str], names_rows: bool = True) -> Sequence[str]:
            """A text about a row may give its label away to the second person."""
            return [WITHHELD] * len(texts) if is_blinded and names_rows else texts

        fits = [
            {
                "target": each.target,
                "n_labels": each.n_labels,
                "cards": [card.blinded(is_search) if is_blinded else card for card in each.cards],
                "advice": discreet(each.advice, is_search),
                "cautions": discreet(each.cautions),
                "slips": discreet(each.slips),
                "curve": refits.curves[each.target],
                "interval": each.interval,
                "forecast": each.forecast,
            }
            for each in refits.summaries
        ]
        return {
            "mark": record.mark,
            "version": [worklist.state.stored.token, refits.count],
            "targets": self._targets(worklist),
            "settings": self._commands.remembered(record),
            "columns": [column.name for column in record.schema[:MOST_COLUMNS]],
            "outputs": self.outputs(worklist),
            "progress": self._progress(worklist),
            "conflicts": sum(map(len, labels.conflicts.values())),
            "problem": worklist.problem,
            "notes": discreet(labels.notes),
            "fits": fits,
            "fit_problem": refits.problem,
            "is_fitting": refits.is_behind(worklist) and not any(labels.conflicts.values()),
        }

    def rows(self, wanting: RowsRequest) -> dict[str, Any]:
        worklist = self.worklist()
        stored = worklist.state.stored
        held, skipped, unsaved = (
            [Slot(int(stored.rows[key]), n) for key, n in pairs if 0 <= key < len(stored.rows)]
            for pairs in (wanting.held, wanting.skipped, wanting.unsaved)
        )
        jobs = self._leases.jobs(worklist, wanting.who)
        free = dict(jobs)
        for slot in *skipped, *unsaved:
            free.pop(slot, None)
        slots = self._leases.lease(wanting.tab, free, held, unsaved, wanting.most)
        self.cards.fetch(worklist, [slot.row for slot in jobs])
        guesses = {each.target: each.guesses for each in self.refits.summaries if wanting.guesses}
        checks = {*stored.asked_in([batch.is_check for batch in stored.batches]).tolist()}
        rows = []
        for slot in slots:
            job = jobs[slot]
            is_blind = job.is_second or slot.row in checks
            entries = [e for target in job.targets for e in worklist.entries(slot, target)]
            rows.append(
                {
                    "pool_row": slot.row + 1,
                    "repeat": slot.repeat,
                    "key": worklist.key(slot),
                    "targets": job.targets,
                    "second": job.is_second,
                    "is_check": slot.row in checks,
                    "guesses": {} if is_blind else {t: g.get(slot.row) for t, g in guesses.items()},
                    "remarks": [e.remark for e in entries if e.remark and not job.is_second],
                    **self.cards.card(worklist, slot.row),
                }
            )
        return {
            "rows": rows,
            "skipped": len(jobs.keys() & skipped),
            "others": len(free) - len(slots),
        }

    def save(self, saving: SaveRequest) -> dict[str, Any]:
        return {"saved": self._study.annotate(saving.labels, saving.who)}

    def table(self, listing: TableRequest) -> dict[str, Any]:
        worklist = self.worklist()
        hidden, summaries = self._leases.hidden_from(worklist, listing.who), self.refits.summaries
        return label_table(
            worklist, self.cards, summaries, hidden, listing.who, listing.start, listing.by_sheet
        )

    def run(self, running: CommandRequest) -> dict[str, Any]:
        """Run a command. The reply has what it said."""
        worklist, words = self.worklist(), [str(self._study.folder)]
        classes = [name for target in worklist.targets for name in worklist.classes(target)]
        check_find(running.options.get("find", []), classes)
        if running.command == "fit":
            self.refits.configure(running.options)
            return {"said": ["Saved."]}
        if running.command == "update":
            record, path = worklist.state.record, Path(running.path).expanduser().absolute()
            words.append(str(path if running.path else pool_path(self._study.folder, record)))
            changes = self._commands.run("update", words, running.options)
            return {"said": ["The table was read again.", *changes["notes"]]}
        with self._drawing:
            if running.after not in (None, len(self.worklist().batches)):
                raise InputError("Another batch has just been drawn. Draw again if you want more.")
            batch = self._commands.run("more", words, running.options)
        return {"said": [f"Drew {counted(len(batch['pool_rows']), 'row')}.", *batch["notes"]]}

    def choose(self, choosing: ChoiceRequest) -> dict[str, Any]:
        if choosing.pictures is not None:
            folder = Path(choosing.pictures or self.worklist().pool_folder).expanduser()
            if not folder.is_dir():
                raise InputError(f"{folder} is not a folder. Give the one that has the pictures.")
            self.cards.images = folder.resolve()
        if choosing.target:
            with self._choosing:
                classes = changed_classes(
                    self.worklist(), choosing.target, choosing.add, choosing.remove
                )
                self._study.remember(classes={choosing.target: classes})
        return {"targets": self._targets(self.worklist())}

    def outputs(self, worklist: Worklist) -> list[str]:
        """The files to download. The history of the labels is written when it is asked for."""
        tables = [name for each in self.refits.summaries for name in each.files]
        sheets = [batch.sheet for batch in worklist.state.stored.batches]
        names = dict.fromkeys([*RESULTS, *tables, RUNS, *sheets])
        return [*(name for name in names if (self._study.folder / name).is_file()), JOURNAL]

    def _targets(self, worklist: Worklist) -> list[dict[str, Any]]:
        return [
            {
                "name": target,
                "task": worklist.task(target),
                "classes": (classes := worklist.classes(target)),
                "keys": [*class_keys(classes).values()],
                "used": worklist.used_classes(target),
            }
            for target in worklist.targets
        ]

    def _progress(self, worklist: Worklist) -> dict[str, int]:
        """The bar spans the batches from the first that is unfinished."""
        batches, targets = worklist.batches, worklist.labels.everything.values()
        first = min((worklist.slots[slot] for slot in worklist.waiting), default=len(batches))
        size = sum(len(batch) for batch in batches[max(first, 1) - 1 :])
        measured = worklist.labels.measured
        failed = np.setdiff1d(np.concatenate([own.failed for own in targets]), measured)
        return {
            "first_batch": first,
            "batches": len(batches),
            "size": size,
            "waiting": len(worklist.waiting),
            "awaiting_second": len(self._leases.awaiting_second(worklist)),
            "labelled": int(np.count_nonzero(measured < len(worklist.state.pool))),
            "failed": len(failed),
            "pool": len(worklist.state.pool),
            "unasked": worklist.labels.n_open,
            "last_size": len(batches[-1]) if batches else 0,
        }
