"""What the page can ask of an open study. Each answer is plain data."""

from __future__ import annotations

import re
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct, field

from fewlabels._core.errors import InputError
from fewlabels._labels.parser import POOL_ROW
from fewlabels._labels.targets import Class
from fewlabels._selection.constraints import Size
from fewlabels._storage.study_record import Count
from fewlabels._study.labelling.desk import Change, Desk
from fewlabels._study.labelling.handout import Handout
from fewlabels._study.labelling.ledger import Ledger, Slot
from fewlabels._web.cards import Cards, pool_folder
from fewlabels._web.refits import Refits
from fewlabels._web.settings import Settings
from fewlabels._web.table import label_table

Who = Annotated[str, Meta(min_length=1, max_length=100)]

_WITHHELD = "This is about a row for your second opinion, so it is hidden."


class _Request(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Saving(_Request, frozen=True):
    who: Who
    labels: Annotated[list[Change], Meta(max_length=10_000)]


class Wanting(_Request, frozen=True):
    """A tab's call for rows. ``held`` and ``skipped`` have pairs of a pool_row and a repeat."""

    who: Who
    tab: Annotated[str, Meta(max_length=64)]
    held: list[tuple[int, int]] = field(default_factory=list)
    skipped: list[tuple[int, int]] = field(default_factory=list)
    guesses: bool = False
    most: Annotated[int, Meta(ge=0, le=50)] = 6


class Listing(_Request, frozen=True):
    who: str = ""
    start: Count = 0
    by_sheet: bool = False


class Asking(_Request, frozen=True):
    """``after`` is how many batches the user saw, so that two clicks draw only one."""

    budget: Annotated[int, Meta(ge=1, le=10**9)]
    after: Count | None = None


class Choosing(_Request, frozen=True):
    """Classes by target, and whether pictures may come from the pool's own folder."""

    classes: dict[str, list[Class]] = field(default_factory=dict)
    pictures: bool = False


class Workbench:
    def __init__(self, settings: Settings) -> None:
        self.desk = Desk(settings.open())
        self.cards = Cards(settings.images)
        self._handout = Handout(settings.second_opinion)
        self.refits = Refits(self.desk, settings)

    def study(self, who: str) -> dict[str, Any]:
        ledger, refits = self.desk.look(), self.refits
        record, labels = ledger.state.record, ledger.labels
        hidden = {str(slot.row + 1) for slot in self._handout.hidden_from(ledger, who)}

        def discreet(*texts: str) -> list[str]:
            """A text that names a row may give its label away to the second person."""
            named = (re.findall(rf"{POOL_ROW} (\d+)", text) for text in texts)
            return [_WITHHELD if hidden & {*n} else t for t, n in zip(texts, named, strict=True)]

        fits = [
            {
                "target": each.target,
                "n_labels": each.n_labels,
                "cards": [discreet(*card) for card in each.cards],
                "advice": discreet(*each.advice),
                "cautions": discreet(*each.cautions),
                "curve": refits.curves[each.target],
                "forecast": each.forecast,
            }
            for each in refits.glances
        ]
        return {
            "name": ledger.state.folder.resolve().name,
            "mark": ledger.mark,
            "edition": record.edition,
            "targets": [
                {
                    "name": target,
                    "task": ledger.task(target),
                    "classes": ledger.classes(target),
                    "used": ledger.used_classes(target),
                }
                for target in ledger.targets
            ],
            "progress": self._progress(ledger),
            "conflicts": sum(map(len, labels.conflicts.values())),
            "problem": self.desk.problem,
            "notes": discreet(*labels.notes),
            "fits": fits,
            "fit_problem": refits.problem,
            "is_fitting": refits.is_behind(ledger) and not any(labels.conflicts.values()),
        }

    def rows(self, wanting: Wanting) -> dict[str, Any]:
        ledger = self.desk.look()
        held, skipped = (
            [Slot(row - 1, repeat) for row, repeat in pairs]
            for pairs in (wanting.held, wanting.skipped)
        )
        jobs = self._handout.jobs(ledger, wanting.who)
        free = dict(jobs)
        for slot in skipped:
            free.pop(slot, None)
        slots = self._handout.lease(wanting.tab, free, held, wanting.most)
        self.cards.fetch(ledger, [slot.row for slot in jobs])
        guesses = {each.target: each.guesses for each in self.refits.glances if wanting.guesses}
        checks = {row for b in ledger.state.record.batches if b.check for row in b.rows}
        rows = []
        for slot in slots:
            job = jobs[slot]
            is_blind = job.is_second or slot.row in checks
            entries = [e for target in job.targets for e in ledger.entries(slot, target)]
            rows.append(
                {
                    "pool_row": slot.row + 1,
                    "repeat": slot.repeat,
                    "edition": ledger.state.record.edition,
                    "targets": job.targets,
                    "second": job.is_second,
                    "is_check": slot.row in checks,
                    "guesses": {} if is_blind else {t: g.get(slot.row) for t, g in guesses.items()},
                    "remarks": [e.remark for e in entries if e.remark and not job.is_second],
                    **self.cards.card(ledger, slot.row),
                }
            )
        return {"rows": rows, "skipped": len(jobs) - len(free), "others": len(free) - len(slots)}

    def save(self, saving: Saving) -> dict[str, Any]:
        entries = self.desk.save(saving.labels, saving.who)
        return {"saved": [{"id": each.id, "label": each.label} for each in entries]}

    def table(self, listing: Listing) -> dict[str, Any]:
        ledger = self.desk.look()
        hidden, glances = self._handout.hidden_from(ledger, listing.who), self.refits.glances
        return label_table(
            ledger, self.cards, glances, hidden, listing.who, listing.start, listing.by_sheet
        )

    def ask(self, asking: Asking) -> dict[str, Any]:
        if asking.after not in (None, len(self.desk.look().state.record.batches)):
            raise InputError("Another batch has just been drawn. Draw again if you want more.")
        new = self.desk.study._ask(Size(asking.budget))
        return {"pool_rows": [row + 1 for row in new.batch.rows], "notes": new.selection.notes}

    def choose(self, choosing: Choosing) -> dict[str, Any]:
        for target, names in choosing.classes.items():
            self.desk.name_classes(target, names)
        if choosing.pictures and not self.cards.images:
            self.cards.images = pool_folder(self.desk.ledger)
        return {target: self.desk.ledger.classes(target) for target in choosing.classes}

    def _progress(self, ledger: Ledger) -> dict[str, int]:
        """The bar spans the batches from the first that is unfinished."""
        batches, targets = ledger.batches, ledger.labels.everything.values()
        first = min((ledger.slots[slot] for slot in ledger.waiting), default=len(batches))
        size = sum(len(batch) for batch in batches[max(first, 1) - 1 :])
        measured = np.unique(np.concatenate([own.measured for own in targets]))
        failed = np.setdiff1d(np.concatenate([own.failed for own in targets]), measured)
        _, closed = ledger.labels.for_next_batch(ledger.state.record.asked)
        pool = len(ledger.state.pool)
        return {
            "first_batch": first,
            "batches": len(batches),
            "size": size,
            "waiting": len(ledger.waiting),
            "awaiting_second": len(self._handout.awaiting_second(ledger)),
            "labelled": len(measured),
            "failed": len(failed),
            "pool": pool,
            "unasked": pool - int(np.count_nonzero(closed < pool)),
            "last_size": len(batches[-1]) if batches else 0,
        }
