"""The steps of a study: begin it, ask for a batch, take labels, fit."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fewlabels._api.arguments import check_prices, check_size_arguments
from fewlabels._api.fit import fit_rows, shortfall
from fewlabels._api.kinds import Kind
from fewlabels._api.labels import Class, Target, Task, check_task
from fewlabels._api.model import Model
from fewlabels._api.select import check_method, select_from
from fewlabels._api.selection import Selection
from fewlabels._api.sizing import Size
from fewlabels._core.arrays import IntArray
from fewlabels._core.cluster import check_executor
from fewlabels._core.errors import InputError, counted, listed, quoted
from fewlabels._core.progress import progress
from fewlabels._features.naming import as_family, family_name
from fewlabels._pools.scan import Scan
from fewlabels._selection.design import Method, reweigh
from fewlabels._study import folder as store
from fewlabels._study.gathering import gather_labels
from fewlabels._study.labels import Labels
from fewlabels._study.own_features import form_of, study_family
from fewlabels._study.pool import StudyPool
from fewlabels._study.record import Batch, PoolFile, Record, Roles
from fewlabels._study.sheets import SHEET_SUFFIXES, sheet_bytes
from fewlabels._tables.matrices import is_dask
from fewlabels._tables.reader import open_table
from fewlabels._tables.source import DecimalMark, Reading
from fewlabels._tables.writing import Dialect

_OWN_POOL = "pool.parquet"


@dataclass(eq=False)
class Campaign:
    """A study in memory. Whoever changes a stored one must hold its folder's lock.

    Attributes
    ----------
    unsaved : dict, optional
        The files of a study whose folder is still to be made.
    """

    folder: Path
    record: Record
    pool: StudyPool
    decimal: DecimalMark | None = None
    unsaved: dict[str, bytes] | None = None

    @classmethod
    def begin(
        cls,
        folder: Path,
        data: Any,
        roles: Roles,
        reading: Reading,
        *,
        method: Method,
        seed: int,
        xlsx: bool,
        features: Any = None,
        task: Task | None = None,
        executor: Any = None,
    ) -> Campaign:
        """Read and check a pool, from a path or from memory. Nothing is written yet."""
        family = as_family(features)
        check_method(method, family)
        check_task(task)
        check_executor(executor)
        store.check_unused(folder)
        files = {}
        if isinstance(data, str | os.PathLike):
            path = Path(data).resolve()
            cells = open_table(Path(data), reading)
        elif isinstance(data, Scan) or is_dask(data):
            raise InputError(
                "A study reads its pool again at every step, so it cannot keep a scan or a Dask "
                "collection. Give the path of the file, or of a folder of Parquet files."
            )
        else:
            path = folder.resolve() / _OWN_POOL
            cells = open_table(data, reading, name="The pool")
            cells.head.frame.write_parquet(content := io.BytesIO())
            files[_OWN_POOL] = content.getvalue()
        pool = StudyPool.new(replace(cells, executor=executor), roles, family, form_of(data))
        record = Record(
            pool=PoolFile(_relative(path, folder), str(path), reading, pool.fingerprint),
            roles=pool.roles,
            schema=pool.columns,
            method=method,
            seed=seed,
            dialect=Dialect.of(pool.source),
            xlsx=xlsx,
            features=family_name(family),
            rows_as=pool.rows_as,
            task=task,
        )
        return cls(folder, record, pool, unsaved=files)

    def set_task(self, task: Task | None) -> None:
        """Read the labels for another task. The next save makes that last."""
        check_task(task)
        self.record = replace(self.record, task=task or self.record.task)

    def labels(self) -> Labels:
        return gather_labels(self.folder, self.record, self.pool, self.decimal)

    def save(self, record: Record, new_files: dict[str, bytes]) -> None:
        if self.unsaved is None:
            store.commit(self.folder, record, new_files)
        else:
            store.create(self.folder, record, self.unsaved | new_files)
        self.record, self.unsaved = record, None

    def ask(self, size: Size, labels: Labels) -> Selection:
        """Choose the next batch, and store it with its sheet."""
        check_size_arguments(*size)
        record, pool = self.record, self.pool
        labeled, closed = labels.for_next_batch()
        if not record.batches and len(closed) == len(pool):
            raise InputError(
                f"Every row of {pool.source.name} already has {listed(record.roles.targets)}, so "
                "there is nothing to ask for. To try the method on it, use fewlabels replay."
            )
        if (prices := pool.prices()) is not None:
            column = f"column {quoted(record.roles.cost)}"
            prices = check_prices(
                prices, closed, lambda row: f"{pool.source.name}, {pool.cells.row(row)}, {column}"
            )
        notes = [*pool.notes, *labels.notes]
        progress("Choosing rows")
        known = [labels.of(target) for target in record.roles.targets] if len(labeled) else []
        selection = select_from(
            pool.prepared, size, record.method, labeled, closed, prices, record.seed, notes, known
        )
        batch = Batch(
            sheet=self._next_sheet(),
            rows=selection.rows.tolist(),
            weights=selection.weights.tolist(),
            standalone=not len(labeled),
            cost=None if prices is None else float(f"{prices[selection.rows].sum():.12g}"),
            planned=selection._chosen.plan.count,
        )
        sheet = sheet_bytes(pool, record, batch, labels)
        self.save(replace(record, batches=[*record.batches, batch]), {batch.sheet: sheet})
        return selection

    def tell(self, rows: IntArray, values: dict[str, list[Class | None]]) -> None:
        """Store labels, unless a sheet or the pool contradicts them. None marks a failure."""
        told = {target: dict(labels) for target, labels in self.record.told.items()}
        withdrawn = []
        for target, labels in values.items():
            held = told.setdefault(target, {})
            for row, label in zip(rows.tolist(), labels, strict=True):
                if label is None and held.get(row) is not None:
                    withdrawn.append(f"{held[row]!r} ({quoted(target)}, position {row})")
                held[row] = label
        record = replace(self.record, told=told)
        gather_labels(self.folder, record, self.pool, self.decimal)
        if withdrawn:
            warnings.warn(
                f"Now marked as failed, and before: {', '.join(withdrawn)}.", stacklevel=3
            )
        self.save(record, {})

    def fit(self, labels: Labels, kind: Kind) -> tuple[dict[str, Model], list[str]]:
        """Fit the targets that have enough labels, and say why any other is left out."""
        targets, rank = self.record.roles.targets, self.pool.prepared.features.rank
        short = {target: shortfall(labels.of(target)[1], rank) for target in targets}
        reasons = [self._too_few(target, why, labels) for target, why in short.items() if why]
        if all(short.values()):
            raise InputError(" ".join([reasons[0], *labels.notes]))
        ready = [target for target in targets if not short[target]]
        return {target: self._fit(*labels.of(target), kind) for target in ready}, reasons

    def _fit(self, rows: IntArray, target: Target, kind: Kind) -> Model:
        """Fit one target, with features and weights for the rows that have it now."""
        prepared, record = self.pool.prepared, self.record
        progress(f"Fitting {counted(len(rows), 'label')}")
        first = record.batches[0] if record.batches else None
        if first and first.standalone and rows.tolist() == first.rows:
            plan, weights = prepared.plan(first.planned), np.array(first.weights)
        else:
            plan = prepared.plan(len(rows))
            is_priced = record.roles.cost is not None
            weights = reweigh(
                prepared.pool, plan.basis, rows, record.method, record.seed, is_priced
            )
        return fit_rows(prepared.chosen(plan, rows, record.seed), rows, target, weights, kind)

    def _too_few(self, target: str, reason: str, labels: Labels) -> str:
        pending = set(labels.pending(target).tolist())
        sheets = [str(self.folder / b.sheet) for b in self.record.batches if pending & {*b.rows}]
        remedy = (
            f"Fill in the empty cells of that column in {' and '.join(sheets)}, and save."
            if sheets
            else f"Ask for more rows with: fewlabels more {self.folder} --budget N"
        )
        return f"The target {quoted(target)} has {reason}. {remedy}"

    def _next_sheet(self) -> str:
        stem = f"batch-{len(self.record.batches) + 1}"
        for suffix in SHEET_SUFFIXES:
            if (path := self.folder / f"{stem}{suffix}").exists():
                raise InputError(
                    f"{path} already exists, but the study did not write it. "
                    "Move it out of the folder, then try again."
                )
        return stem + (".xlsx" if self.record.xlsx else ".csv")


@contextmanager
def opened(folder: Path, decimal: DecimalMark | None, executor: Any) -> Iterator[Campaign]:
    """Hold a stored study for one command."""
    with store.locked(folder) as record:
        family = study_family(folder, record, None)
        yield Campaign(folder, record, StudyPool.reopen(folder, record, family, executor), decimal)


def _relative(path: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path, folder.resolve())).as_posix()
    except ValueError:  # On Windows, no relative path leads to another drive.
        return path.as_posix()
