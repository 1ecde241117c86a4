"""study.json: everything that a study knows, but for the labels typed into its sheets.

The fields of these records are the format. No other class reaches the file.
"""

from __future__ import annotations

from dataclasses import fields
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct, field
from msgspec.structs import asdict

from fewlabels._core.arrays import IntArray
from fewlabels._features.encoding.columns import Column
from fewlabels._goals.classes.demand import Demand
from fewlabels._goals.goal import Aim
from fewlabels._labels.labels import measurement_keys
from fewlabels._labels.targets import Class, Task
from fewlabels._storage.row_numbers import Row, rows_in
from fewlabels._tables.source import Reading
from fewlabels._tables.writing import Dialect

ScaleOption = Literal["auto", "linear", "log"]
RowsAs = Literal["array", "pandas", "polars"]
Mark = Literal[".", ","]
Count = Annotated[int, Meta(ge=0)]
Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]
Amount = Annotated[float, Meta(ge=0, le=1e300)]
Name = Annotated[str, Meta(min_length=1, pattern=r"^[^\x00]*$")]


class _Stored(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Roles(_Stored, frozen=True):
    """The columns that are not features, and those to read as categories whatever they hold.

    The rows that share a value of ``group`` are labelled together.
    """

    targets: Annotated[list[Name], Meta(min_length=1)]
    id: str | None = None
    cost: str | None = None
    ignore: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    group: str | None = None


class StoredReading(_Stored, frozen=True):
    separator: str | None
    decimal: Mark | None
    dates: Literal["dmy", "mdy"] | None
    encoding: str | None
    header_row: int | None
    sheet: str | None
    blank: tuple[Name, ...] = ()
    vectors: Name | None = None
    as_first_release: bool = False


class StoredDialect(_Stored, frozen=True):
    separator: Literal[",", ";", "\t", "|"]
    decimal: Mark


class StoredColumn(_Stored, frozen=True):
    name: str
    kind: Literal["number", "boolean", "date", "text"]
    role: Literal["value", "category", "presence", "words", "vector", "spectrum", "wide", "unused"]
    treatment: str
    center: Finite
    scale: Annotated[float, Meta(gt=0, le=1e300)]
    rounding: Amount
    levels: tuple[str | None, ...]
    shares: tuple[Annotated[float, Meta(ge=0, le=1)], ...]
    extent: Amount
    spacing: Literal["linear", "log"] | None = None
    embedding: Name | None = None
    blank: tuple[Name, ...] = ()


class StoredRanges(_Stored, frozen=True):
    """The arguments of the ``Ranges`` that the pool's candidates were drawn from."""

    inputs: dict[str, dict[str, Any]]
    candidates: Count
    seed: Count


class Fingerprint(_Stored, frozen=True):
    """Digests of each column as it stands and in any order, and of each block of rows.

    The ``rough`` digest of a column of numbers hardly moves when they lose their last digits.
    """

    n_rows: Annotated[int, Meta(ge=1)]
    columns: dict[str, str]
    sorted_columns: dict[str, str]
    blocks: list[str]
    rough: dict[str, Count] = field(default_factory=dict)


class PoolFile(_Stored, frozen=True):
    """Where the pool is, from the study folder and from the root, and how to read it."""

    path: Name
    absolute_path: Name
    stored_reading: StoredReading = field(name="reading")
    fingerprint: Fingerprint
    is_copy: bool = False

    @property
    def reading(self) -> Reading:
        return Reading(**asdict(self.stored_reading))


class StoredDiagnostics(_Stored, frozen=True):
    """A selection's ``Diagnostics``, with the spectrum's two ends, and None for infinite gain."""

    rank: Count
    directions: Annotated[int, Meta(ge=1)]
    regularized: bool
    rho: Amount
    K: Amount
    pool_size_needed: Count
    spectrum: tuple[Amount, Amount]
    noise_gain: Amount | None
    norm_preserving: bool | None
    noise_controlling: bool | None
    bound: Amount | None
    degree: Count | None
    remainder: Amount | None


class Batch(_Stored, frozen=True):
    """Rows that were asked for together, as 0-based positions.

    Attributes
    ----------
    in_hand : int
        How many other rows had a label or awaited one. With none, the weights hold alone.
    planned : int or None
        The labels in all that the features were sized for. None where an epsilon set the size.
    check : {"held", "released"} or None
        Marks random rows that were drawn to judge the model. No fit uses them while they are held.
    diagnostics : StoredDiagnostics or None
        Only for rows that were meant to mirror the pool.
    edition : int or None
        Once the pool has been updated, the edition that the sheet and the weights were made for.
    corrected : list of int
        The rows whose cells the pool has changed since the sheet was written.
    repeats : list of int
        For each of the rows, how often it had been asked for before. Empty if none had been.
    """

    sheet: Annotated[str, Meta(pattern=r"^batch-\d+\.(csv|xlsx|tsv|txt)$")]
    rows: Annotated[list[Row], Meta(min_length=1)]
    weights: list[Annotated[float, Meta(gt=0, le=1e300)]]
    in_hand: Count
    cost: Amount | None
    planned: Annotated[int, Meta(ge=1)] | None
    goal: str = "predict"
    check: Literal["held", "released"] | None = None
    diagnostics: StoredDiagnostics | None = None
    edition: Count | None = None
    corrected: list[Row] = field(default_factory=list)
    repeats: list[Count] = field(default_factory=list)

    @property
    def keys(self) -> IntArray:
        return measurement_keys(np.array(self.rows), np.array(self.repeats or 0))


class RemovedRow(_Stored, frozen=True):
    """A row that has left the pool, with its typed cells, and whether fits still use its label."""

    cells: dict[str, Finite | str | None]
    is_used: bool


class StoredDemand(_Stored, frozen=True):
    label: Class
    measure: Literal["recall", "precision"]
    share: Annotated[float, Meta(gt=0, lt=1)]


class Record(_Stored, frozen=True):
    """The content of study.json.

    Attributes
    ----------
    features : str
        As ``--features`` spells them, or "basis" or "gradient" for the user's own.
    rows_as : {"array", "pandas", "polars"}
        The form in which the user's own features are given the pool.
    task : str or None
        None leaves it to the labels, but for the ``class_targets``, which Python gave as classes.
    told : dict
        By target, labels given from Python, keyed by position. None marks a failure, and a
        list holds replicates.
    retold : dict
        The same for rows that were asked for again, by position and then by repeat.
    checked_fits : list of str
        The different fits that the held checks have judged.
    moved : list of dict
        For each earlier edition of the pool, today's position of the rows that had another then.
    added : list of int
        How many rows each update brought.
    removed : list of RemovedRow
        Their positions follow the pool's last. Those that fits use come first.
    carried : dict
        By target, labels that only an earlier edition of the pool had in its target column.
    """

    pool: PoolFile
    roles: Roles
    schema: Annotated[list[StoredColumn], Meta(min_length=1)]
    goal: str
    method: Literal["balanced", "bss", "leverage", "uniform"]
    seed: Count
    stored_dialect: StoredDialect = field(name="dialect")
    xlsx: bool
    features: str
    rows_as: RowsAs
    task: Task | None
    class_targets: list[str]
    batches: list[Batch]
    told: dict[str, dict[Row, Class | list[Class] | None]]
    scale: ScaleOption = "auto"
    bounds: tuple[Finite | None, Finite | None] | None = None
    by: Name | None = None
    sheet_encoding: Name | None = None
    find: Name | None = None
    optimize: Name | None = None
    require: tuple[Name, ...] = ()
    checked_fits: list[str] = field(default_factory=list)
    stored_demands: dict[str, StoredDemand] = field(default_factory=dict, name="demands")
    moved: list[dict[Count, Row]] = field(default_factory=list)
    added: list[Count] = field(default_factory=list)
    removed: list[RemovedRow] = field(default_factory=list)
    carried: dict[str, dict[Row, str | bool]] = field(default_factory=dict)
    uses_removed: bool = True
    ranges: StoredRanges | None = None
    replicates: bool = False
    retold: dict[str, dict[Row, dict[Count, Class | list[Class] | None]]] = field(
        default_factory=dict
    )

    @property
    def aim(self) -> Aim:
        return Aim(**{each.name: getattr(self, each.name) for each in fields(Aim)})

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(Column(**asdict(column)) for column in self.schema)

    @property
    def demands(self) -> dict[str, Demand]:
        """By target, what its threshold must reach."""
        return {target: Demand(**asdict(each)) for target, each in self.stored_demands.items()}

    @property
    def embedding(self) -> str | None:
        """The sentence encoder of its text, if it has one."""
        return next((column.embedding for column in self.schema if column.embedding), None)

    @property
    def spectrum(self) -> str | None:
        """As ``--spectrum`` names it."""
        names = [column.name for column in self.schema if column.role == "spectrum"]
        return f"{names[0]}:{names[-1]}" if names else None

    @property
    def dialect(self) -> Dialect:
        return Dialect(**asdict(self.stored_dialect))

    @property
    def asked(self) -> IntArray:
        """The positions of all the batches, ascending."""
        return np.sort(np.array([row for batch in self.batches for row in batch.rows], np.int64))

    @property
    def asked_keys(self) -> IntArray:
        """The same as ``measurement_keys``, which tell a row's repeats apart."""
        return np.sort(np.concatenate([np.empty(0, np.int64), *(b.keys for b in self.batches)]))

    @property
    def held_out(self) -> IntArray:
        """The positions of the checks that have not been released, ascending."""
        rows = [row for batch in self.batches if batch.check == "held" for row in batch.rows]
        return np.sort(np.array(rows, np.int64))

    @property
    def named_rows(self) -> IntArray:
        """Every position that the record holds, ascending."""
        return np.array(sorted(rows_in(self)), np.int64)

    @property
    def edition(self) -> int:
        """How often the pool has been updated."""
        return len(self.moved)

    @property
    def removed_rows(self) -> IntArray:
        return self.pool.fingerprint.n_rows + np.arange(len(self.removed))

    @property
    def set_aside(self) -> IntArray:
        """The positions of the removed rows whose labels no fit uses."""
        return self.removed_rows[[not each.is_used for each in self.removed]]

    def position_today(self, edition: int, position: int) -> int:
        """Where a row that the study knew in some edition of the pool is now."""
        return self.moved[edition].get(position, position) if edition < self.edition else position

    def as_printed(self, batch: Batch) -> list[int]:
        """The positions that a batch's rows had when its sheet was written."""
        moved = {} if batch.edition is None else self.moved[batch.edition]
        then = {today: position for position, today in moved.items()}
        return [then.get(row, row) for row in batch.rows]

    def task_of(self, target: str) -> Task | None:
        return self.task or ("classification" if target in self.class_targets else None)
