"""Say where a study stands, from its labels alone."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from fewlabels._core.errors import InputError, counted, listed, shell_word
from fewlabels._core.files import OLD_RESULTS, REPORT, RESULTS
from fewlabels._goals.goal import can_fit
from fewlabels._labels.labels import Labels
from fewlabels._study.folder import command, pool_path, pool_places, shown, stopped_fit_notes
from fewlabels._study.gathering import Gathered

Freshness = Literal["none", "current", "outdated"]


@dataclass(frozen=True)
class Counts:
    """A target's rows. ``removed`` is how many of the labelled ones have left the pool."""

    labels: int
    pending: int
    failed: int
    removed: int

    @classmethod
    def of(cls, labels: Labels, n_rows: int) -> Counts:
        removed = int(np.count_nonzero(labels.measured >= n_rows))
        return cls(len(labels.measured), len(labels.pending), len(labels.failed), removed)


@dataclass(frozen=True)
class Status:
    """Where a study stands. Printed, it is what ``fewlabels status`` says.

    Attributes
    ----------
    pool : {"same", "changed", "missing"}
    asked : int
        The rows of all the batches.
    waiting : dict
        For each sheet that is not complete, how many of its rows await a label.
    spent : float or None
        The price of all the batches, where rows have prices.
    results : {"none", "current", "outdated"}
        Whether the last fit had the labels, the goal and the pool that the study has now.
    """

    pool: Literal["same", "changed", "missing"]
    pool_size: int
    goal: str
    batches: int
    asked: int
    targets: dict[str, Counts]
    waiting: dict[str, int]
    spent: float | None
    results: Freshness
    next_step: str
    notes: list[str]

    def __repr__(self) -> str:
        return "\n".join(self.lines)

    @property
    def lines(self) -> list[str]:
        batches = f"{self.batches:,} batch{'' if self.batches == 1 else 'es'}"
        price = "" if self.spent is None else f", which cost {self.spent:,.10g}"
        lines = [
            f"Asked for {self.asked:,} of {counted(self.pool_size, 'row')} in {batches}{price}. "
            f"The goal is {self.goal}."
        ]
        for name, own in self.targets.items():
            gone = f" ({own.removed:,} no longer in the pool)" if own.removed else ""
            lines.append(
                f"{name}: {own.labels:,} labelled{gone}, {own.pending:,} pending, "
                f"{own.failed:,} failed."
            )
        results = {
            "none": "There are no results yet.",
            "current": "The results are up to date.",
            "outdated": "The results are out of date.",
        }
        return [*lines, results[self.results], f"Next: {self.next_step}"]


def study_status(folder: Path, labels: Gathered, problem: InputError | None) -> Status:
    """Say where a study stands. ``problem`` is why the pool cannot be used, if it cannot."""
    stored, record = labels.stored, labels.stored.record
    pool: Literal["same", "changed", "missing"] = "same"
    if problem:
        pool = "changed" if any(map(Path.exists, pool_places(folder, record))) else "missing"
    numbers = stored.asks["batch"][np.isin(stored.asked_slots, labels.pending)]
    waiting = {stored.batches[n - 1].sheet: count for n, count in Counter(numbers.tolist()).items()}
    costs = [batch.cost for batch in stored.batches if batch.cost is not None]
    results, stopped = freshness(folder, labels), stopped_fit_notes(folder)
    results = "outdated" if results == "current" and (stopped or pool == "changed") else results
    return Status(
        pool,
        record.n_rows,
        record.aim.in_words,
        len(stored.batches),
        len(np.unique(stored.asked)),
        {name: Counts.of(own, record.n_rows) for name, own in labels.everything.items()},
        waiting,
        float(f"{sum(costs):.12g}") if costs or record.roles.cost else None,
        results,
        _next_step(shown(folder), pool, labels, waiting, results),
        [*([str(problem)] if problem else []), *stopped, *labels.notes],
    )


def freshness(folder: Path, labels: Gathered) -> Freshness:
    if not any((folder / name).exists() for name in RESULTS):
        return "outdated" if (folder / OLD_RESULTS).exists() else "none"
    return "current" if labels.stored.record.fitted == labels.digest else "outdated"


def _next_step(
    folder: Path, pool: str, labels: Gathered, waiting: dict[str, int], results: Freshness
) -> str:
    study, record = shell_word(folder), labels.stored.record
    if pool == "missing":
        return f"say where the pool is now, with: fewlabels update {study} POOL"
    if pool == "changed":
        update = command("update", folder, pool_path(folder, record).resolve())
        return f"take in the changed pool, with: {update}"
    rank = 1 + sum(column.width for column in record.columns)
    if waiting:
        rows, sheets = counted(sum(waiting.values()), "row"), listed(folder / s for s in waiting)
        return f"fill in {rows} of {sheets}, then run: fewlabels fit {study}"
    if results != "current" and can_fit(labels.targets.values(), record.aim, rank):
        return f"fit the labels, with: fewlabels fit {study}"
    more = f"fewlabels more {study} --budget N"
    if results != "current":
        return f"choose rows to label, with: {more}"
    is_done = not labels.n_open and not record.replicates
    return f"read {folder / REPORT}." + ("" if is_done else f" To label more: {more}")
