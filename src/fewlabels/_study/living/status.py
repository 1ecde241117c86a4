"""Say where a study stands, without a fit, without the lock, and mostly without the pool."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from fewlabels._core.errors import InputError, counted, listed
from fewlabels._core.shell import shell_word
from fewlabels._features.families.family import Linear
from fewlabels._goals.fittable import can_fit
from fewlabels._labels.labels import Labels
from fewlabels._storage.journal import JOURNAL
from fewlabels._storage.known_rows import KnownRows, read_known
from fewlabels._storage.study_file import RECORD
from fewlabels._storage.study_record import Record
from fewlabels._study import folder as store
from fewlabels._study.gathering import Gathered, gather_labels, sheet_paths
from fewlabels._study.living.recovering import reopened
from fewlabels._study.living.remembering import Remembered, fit_digest
from fewlabels._study.pool.location import pool_path, pool_places, pool_stamp, update_command
from fewlabels._study.repeats import pending_keys
from fewlabels._study.sheets.matching import LabelledPool
from fewlabels._tables.source import DecimalMark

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


def study_status(folder: Path, decimal: DecimalMark | None = None) -> Status:
    """The pool is opened only if its files are not as the study last saw them."""
    record = store.settled_record(folder)
    known = read_known(folder, record)
    pool: LabelledPool = Remembered(record, known)
    state: Literal["same", "changed", "missing"] = "same"
    notes = []
    try:
        stamp = pool_stamp(pool_path(folder, record), folder, record.pool.reading)
        if not known or known.stamp != stamp:
            pool = reopened(folder, record, Linear(), None)
    except InputError as error:
        is_there = any(map(Path.exists, pool_places(folder, record)))
        state, notes = "changed" if is_there else "missing", [str(error)]
    labels, n_rows = gather_labels(folder, record, pool, decimal), record.pool.fingerprint.n_rows
    targets = {name: Counts.of(own, n_rows) for name, own in labels.everything.items()}
    pending = pending_keys(labels.everything.values())
    counts = {b.sheet: len(np.intersect1d(b.keys, pending)) for b in record.batches}
    waiting = {sheet: count for sheet, count in counts.items() if count}
    costs = [batch.cost for batch in record.batches if batch.cost is not None]
    results = freshness(folder, record, known, labels)
    stopped = store.stopped_fit_notes(folder)
    results = "outdated" if results == "current" and (stopped or state == "changed") else results
    return Status(
        state,
        n_rows,
        record.goal,
        len(record.batches),
        len(np.unique(record.asked)),
        targets,
        waiting,
        float(f"{sum(costs):.12g}") if costs or record.roles.cost else None,
        results,
        _next_step(folder, record, state, labels, waiting, results),
        [*notes, *stopped, *labels.notes],
    )


def is_outdated(folder: Path, record: Record) -> bool:
    """Whether the results are behind the labels. The pool is taken to be as it last was."""
    known = read_known(folder, record)
    labels = gather_labels(folder, record, Remembered(record, known), None)
    return freshness(folder, record, known, labels) == "outdated"


def freshness(folder: Path, record: Record, known: KnownRows | None, labels: Gathered) -> Freshness:
    written = [folder / name for name in store.RESULTS if (folder / name).exists()]
    if not written:
        return "outdated" if (folder / store.OLD_RESULTS).exists() else "none"
    if known and known.fitted:
        return "current" if known.fitted == fit_digest(record, labels) else "outdated"
    # The first release noted nothing of a fit, so the files' times must do.
    settled = np.concatenate([own.rows[own.status > 0] for own in labels.everything.values()])
    begun = [batch for batch in record.batches if np.isin(batch.rows, settled).any()]
    sources = [path for batch in begun for path in sheet_paths(folder, batch)]
    sources += [folder / JOURNAL, *([folder / RECORD] if record.told else [])]
    fitted = max(path.stat().st_mtime_ns for path in written)
    is_newer = any(path.stat().st_mtime_ns > fitted for path in sources if path.exists())
    return "outdated" if is_newer else "current"


def _next_step(
    folder: Path,
    record: Record,
    pool: str,
    labels: Gathered,
    waiting: dict[str, int],
    results: Freshness,
) -> str:
    study = shell_word(folder)
    if pool == "missing":
        return f"say where the pool is now, with: fewlabels update {study} POOL"
    if pool == "changed":
        return (
            f"take in the changed pool, with: {update_command(folder, pool_path(folder, record))}"
        )
    rank = 1 + sum(column.width for column in record.columns)
    if waiting:
        rows, sheets = counted(sum(waiting.values()), "row"), listed(folder / s for s in waiting)
        return f"fill in {rows} of {sheets}, then run: fewlabels fit {study}"
    if results != "current" and can_fit(labels.targets.values(), record.aim, rank):
        return f"fit the labels, with: fewlabels fit {study}"
    more = f"fewlabels more {study} --budget N"
    if results != "current":
        return f"choose rows to label, with: {more}"
    closed, n_rows = labels.for_next_batch(record.asked)[1], record.pool.fingerprint.n_rows
    is_done = np.count_nonzero(closed < n_rows) == n_rows and not record.replicates
    return f"read {folder / store.REPORT}." + ("" if is_done else f" To label more: {more}")
