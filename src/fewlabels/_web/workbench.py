"""What the page can ask of an open study. Each answer is plain data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct, field

from fewlabels._core.errors import InputError
from fewlabels._features.encoding.column_encoders import method_of
from fewlabels._features.encoding.pretrained import Pictures
from fewlabels._goals.goal import SIGNS
from fewlabels._labels.targets import Class
from fewlabels._storage.study_record import Count
from fewlabels._study.labelling.answers import Answer
from fewlabels._study.labelling.leases import Leases
from fewlabels._study.labelling.worklist import Slot, Worklist
from fewlabels._web.cards import Cards, pool_folder
from fewlabels._web.refits import Refits
from fewlabels._web.settings import Settings
from fewlabels._web.table import label_table

Who = Annotated[str, Meta(min_length=1, max_length=100)]

_WITHHELD = "This may be about a row for your second opinion, so it is hidden until you give that."


class _Request(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Saving(_Request, frozen=True):
    who: Who
    labels: Annotated[list[Answer], Meta(max_length=10_000)]


class Wanting(_Request, frozen=True):
    """A tab's call for rows. ``held`` and ``skipped`` have pairs of a row's key and a repeat."""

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
        self._study = settings.open()
        self.cards = Cards(settings.images)
        self._leases = Leases(settings.second_opinion)
        self.refits = Refits(self._study, settings)

    def close(self) -> None:
        self.refits.close()
        self._study.close()

    def worklist(self) -> Worklist:
        worklist = self._study.worklist(tolerant=True)
        if any(method_of(c.embedding) is Pictures for c in worklist.state.record.schema):
            self.cards.images = self.cards.images or pool_folder(worklist)
        return worklist

    def study(self, who: str) -> dict[str, Any]:
        worklist, refits = self.worklist(), self.refits
        record, labels = worklist.state.record, worklist.labels
        is_blinded = self._leases.is_blinded(worklist, who)

        def discreet(texts: Sequence[str], names_rows: bool = True) -> Sequence[str]:
            """A text about a row may give its label away to the second person."""
            return [_WITHHELD] * len(texts) if is_blinded and names_rows else texts

        fits = [
            {
                "target": each.target,
                "n_labels": each.n_labels,
                "cards": [discreet(card, record.goal in SIGNS) for card in each.cards],
                "advice": discreet(each.advice, record.goal in SIGNS),
                "cautions": discreet(each.cautions),
                "curve": refits.curves[each.target],
                "forecast": each.forecast,
            }
            for each in refits.glances
        ]
        return {
            "name": worklist.state.folder.resolve().name,
            "mark": record.mark,
            "targets": [
                {
                    "name": target,
                    "task": worklist.task(target),
                    "classes": worklist.classes(target),
                    "used": worklist.used_classes(target),
                }
                for target in worklist.targets
            ],
            "progress": self._progress(worklist),
            "conflicts": sum(map(len, labels.conflicts.values())),
            "problem": worklist.problem,
            "notes": discreet(labels.notes),
            "fits": fits,
            "fit_problem": refits.problem,
            "is_fitting": refits.is_behind(worklist) and not any(labels.conflicts.values()),
        }

    def rows(self, wanting: Wanting) -> dict[str, Any]:
        worklist = self.worklist()
        stored = worklist.state.stored
        held, skipped = (
            [Slot(int(stored.rows[key]), n) for key, n in pairs if 0 <= key < len(stored.rows)]
            for pairs in (wanting.held, wanting.skipped)
        )
        jobs = self._leases.jobs(worklist, wanting.who)
        free = dict(jobs)
        for slot in skipped:
            free.pop(slot, None)
        slots = self._leases.lease(wanting.tab, free, held, wanting.most)
        self.cards.fetch(worklist, [slot.row for slot in jobs])
        guesses = {each.target: each.guesses for each in self.refits.glances if wanting.guesses}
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
        return {"rows": rows, "skipped": len(jobs) - len(free), "others": len(free) - len(slots)}

    def save(self, saving: Saving) -> dict[str, Any]:
        return {"saved": self._study.annotate(saving.labels, saving.who)}

    def table(self, listing: Listing) -> dict[str, Any]:
        worklist = self.worklist()
        hidden, glances = self._leases.hidden_from(worklist, listing.who), self.refits.glances
        return label_table(
            worklist, self.cards, glances, hidden, listing.who, listing.start, listing.by_sheet
        )

    def ask(self, asking: Asking) -> dict[str, Any]:
        if asking.after not in (None, len(self.worklist().batches)):
            raise InputError("Another batch has just been drawn. Draw again if you want more.")
        chosen = self._study.ask(asking.budget)
        return {"pool_rows": (chosen.rows + 1).tolist(), "notes": chosen.notes}

    def choose(self, choosing: Choosing) -> dict[str, Any]:
        self._study.remember(classes=choosing.classes)
        if choosing.pictures and not self.cards.images:
            self.cards.images = pool_folder(self.worklist())
        return {target: self.worklist().classes(target) for target in choosing.classes}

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
