"""The records in a study's store. Their fields are the format, and no other class reaches it."""

from __future__ import annotations

import getpass
import secrets
from collections.abc import Sequence
from dataclasses import fields
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct, convert, field
from msgspec.structs import asdict

from fewlabels._features.columns import Column
from fewlabels._goals.goal import Aim
from fewlabels._goals.thresholds import Demand
from fewlabels._labels.labels import Class, Task
from fewlabels._models.options import Options
from fewlabels._tables.source import Reading
from fewlabels._tables.writing import Dialect

RowsAs = Literal["array", "pandas", "polars"]
Mark = Literal[".", ","]
Count = Annotated[int, Meta(ge=0)]
Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]
Amount = Annotated[float, Meta(ge=0, le=1e300)]
Name = Annotated[str, Meta(min_length=1, pattern=r"^[^\x00]*$")]
FileName = Annotated[str, Meta(pattern=r"^(before-update/)?\.?\w[\w. -]*$")]
SheetName = Annotated[str, Meta(pattern=r"^batch-\d+\.(csv|xlsx|tsv|txt)$")]
Label = Class | list[Class] | None
Stored = TypeVar("Stored")

# The sources of labels, beside the sheets, which go by their names without the ending.
PAGE, IMPORT, RUN, PYTHON, POOL = "page", "import", "run", "Python", "pool"
# The relative difference up to which a stored cell is the pool's, in full and in single precision.
EXACT, ROUNDED = 1e-13, 1e-6


def as_stored(value: Any, kind: type[Stored]) -> Stored:
    """The record that has an object's attributes."""
    return convert(value, kind, from_attributes=True)


def user_name() -> str:
    """The user's name on this system, or the empty text."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return ""


def timestamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(UTC)).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class _Stored(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of the store's records."""


class Roles(_Stored, frozen=True):
    """The columns that are not features, and those to read as categories whatever they hold.

    The rows that share a value of ``group`` are labelled together. ``show`` has the ignored
    columns that people may see all the same.
    """

    targets: Annotated[list[Name], Meta(min_length=1)]
    id: str | None = None
    cost: str | None = None
    ignore: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    group: str | None = None
    show: list[str] = field(default_factory=list)

    def hidden(self, by: str | None = None) -> list[str]:
        """The ignored columns that must stay in the pool's own file."""
        named = {*self.show, *self.targets, self.id, self.cost, self.group, by}
        return [name for name in self.ignore if name not in named]


class StoredReading(_Stored, frozen=True):
    """A ``Reading``, as stored."""

    separator: str | None
    decimal: Mark | None
    dates: Literal["dmy", "mdy"] | None
    encoding: str | None
    header_row: int | None
    sheet: str | None
    blank: tuple[Name, ...] = ()
    vectors: Name | None = None
    rules: Literal[1, 2, 3] = 3


class StoredDialect(_Stored, frozen=True):
    """A ``Dialect``, as stored."""

    separator: Literal[",", ";", "\t", "|"]
    decimal: Mark


class StoredColumn(_Stored, frozen=True):
    """A ``Column``, as stored."""

    name: str
    kind: Literal["number", "boolean", "date", "text"]
    role: Literal[
        "value", "category", "presence", "words", "encoded", "vector", "spectrum", "wide", "unused"
    ]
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
    constraints: list[str] = []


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
    """Where the pool is, from the study folder and from the root, and how to read it.

    With ``is_padded``, text that looks like a number loses its last zeros, as in a workbook.
    A copy has the ``folder`` at which the original's paths of pictures start.
    """

    path: Name
    absolute_path: Name
    stored_reading: StoredReading = field(name="reading")
    fingerprint: Fingerprint
    is_copy: bool = False
    is_padded: bool = False
    folder: Name | None = None

    @property
    def reading(self) -> Reading:
        return Reading(**asdict(self.stored_reading))


class StoredDemand(_Stored, frozen=True):
    """A ``Demand``, as stored."""

    label: Class
    measure: Literal["recall", "precision"]
    share: Annotated[float, Meta(gt=0, lt=1)]


class Curve(_Stored, frozen=True):
    """A ``measure`` at each fit so far: the number of labels, the value and its interval."""

    measure: str
    points: list[tuple[int, float, float, float]]


class Record(_Stored, frozen=True, kw_only=True):
    """A study's settings, each a row of the table ``settings``. The dicts are by target.

    Attributes
    ----------
    mark : str
        Tells this study from others, wherever its folder is.
    features, rows_as : str
        As ``--features`` spells them, or "basis" or "gradient" for the user's own, which are
        given the pool in that form.
    confirmed : dict
        The keys and values of labels that the user has checked.
    tolerance : float
        ``EXACT`` or ``ROUNDED``, for the cells of the stored rows.
    released, outdated : int
        The number of batches when checks were last released, and when the pool last changed.
    rows_added : int
        How many rows all the updates have brought.
    arrivals, removed_arrivals : list of pairs
        The number of the update that brought some rows, after the position at which their run
        starts, or after a removed row's key.
    checked_fits : list of str
        The different fits that the held checks have judged.
    fitted : str
        A digest of the labels and the goal behind the results.
    renames : dict
        The files that the last step had still to move when it committed, or with None to delete.
    """

    pool: PoolFile
    roles: Roles
    schema: Annotated[list[StoredColumn], Meta(min_length=1)]
    method: Literal["balanced", "bss", "leverage", "uniform"]
    seed: Count
    stored_dialect: StoredDialect = field(name="dialect")
    xlsx: bool
    features: str
    rows_as: RowsAs
    mark: str = field(default_factory=lambda: secrets.token_hex(4))
    ranges: StoredRanges | None = None
    goal: Literal["predict", "mean", "max", "min"] = "predict"
    by: Name | None = None
    find: Name | None = None
    optimize: Name | None = None
    against: tuple[tuple[Name, Literal["max", "min"]], ...] = ()
    require: tuple[Name, ...] = ()
    size: Name | None = None
    compare: tuple[Name, ...] = ()
    sized_by: tuple[Name, ...] = ()
    replicates: bool = False
    uses_removed: bool = True
    sheet_decimal: Mark | None = None
    sheet_encoding: Name | None = None
    model: str = "auto"
    tasks: dict[str, Task] = {}
    scales: dict[str, Literal["auto", "linear", "log"]] = {}
    bounds: dict[str, tuple[Finite | None, Finite | None]] = {}
    wanted_rmse: dict[str, Amount] = {}
    wanted_margin: dict[str, Amount] = {}
    wanted_total_margin: dict[str, Amount] = {}
    above: dict[str, Finite] = {}
    below: dict[str, Finite] = {}
    materiality: dict[str, Amount] = {}
    level: Annotated[float, Meta(gt=0, lt=1)] | None = None
    stored_demands: dict[str, StoredDemand] = field(default_factory=dict, name="demands")
    confirmed: dict[str, list[tuple[Count, Finite]]] = {}
    classes: dict[str, list[Class]] = {}
    curves: dict[str, Curve] = {}
    tolerance: Amount = EXACT
    released: Count = 0
    outdated: Count = 0
    rows_added: Count = 0
    arrivals: list[tuple[Count, Count]] = []
    removed_arrivals: list[tuple[Count, Count]] = []
    checked_fits: list[str] = []
    fitted: str = ""
    renames: dict[FileName, FileName | None] = {}

    @property
    def n_rows(self) -> int:
        return self.pool.fingerprint.n_rows

    @property
    def aim(self) -> Aim:
        return Aim(**{each.name: getattr(self, each.name) for each in fields(Aim)})

    def options(self, target: str) -> Options:
        return Options(self.scales.get(target, "auto"), self.bounds.get(target))

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(Column(**asdict(column)) for column in self.schema)

    @property
    def hidden(self) -> list[str]:
        return self.roles.hidden(self.by)

    @property
    def demands(self) -> dict[str, Demand]:
        """What each target's threshold must reach."""
        return {target: Demand(**asdict(each)) for target, each in self.stored_demands.items()}

    @property
    def spectrum(self) -> str | None:
        """The spectrum's columns, as ``--spectrum`` names them."""
        names = [column.name for column in self.schema if column.role == "spectrum"]
        return f"{names[0]}:{names[-1]}" if names else None

    @property
    def dialect(self) -> Dialect:
        return Dialect(**asdict(self.stored_dialect))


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


class Batch(_Stored, frozen=True, array_like=True):
    """How some rows were drawn together. The rows themselves are in the table ``asks``.

    Attributes
    ----------
    is_check : bool
        Marks random rows that judge the model. No fit uses them until they are released.
    in_hand : int
        How many other rows had a label or awaited one. With none, the weights hold alone.
    planned : int or None
        The labels in all that the features were sized for. None where an epsilon set the size.
    diagnostics : StoredDiagnostics or None
        Only for rows that were meant to mirror the pool.
    rows_added, sized_by
        The record's, at the time.
    """

    number: Count
    sheet: SheetName
    goal: Literal["predict", "mean", "max", "min"]
    is_check: bool
    in_hand: Count
    planned: Count | None
    cost: Amount | None
    diagnostics: StoredDiagnostics | None
    rows_added: Count
    seed: str = ""
    drawn_at: str = ""
    version: str = ""
    sized_by: tuple[Name, ...] = ()

    @property
    def source(self) -> str:
        """The batch's name, as the labels of its sheet give it."""
        return f"batch-{self.number}"


class Entry(_Stored, frozen=True, kw_only=True, array_like=True):
    """What one source said of one row and target. An entry is never changed or deleted.

    Attributes
    ----------
    key, repeat : int
        The row, and how often it had been asked for before.
    label : number, text, boolean, list or None
        None marks a failure, and a list holds replicates. A file's classes are as typed.
    kind : str
        Only a "label" is fitted. An "opinion" is another person's, to set beside the ``first``.
        A "note" has no label, and serves for its remark or for what it replaces.
    is_class : bool
        Whether the label was given as a class, though it may look like a number.
    file : str
        The sheet or the pool that it was read from.
    replaces : tuple of str
        The ids of earlier entries. Its own source's are gone for good, and another source's are
        overruled for as long as this one stands.
    """

    id: str = field(default_factory=lambda: secrets.token_hex(6))
    key: Count
    repeat: Count = 0
    target: Name
    label: Label
    kind: Literal["label", "opinion", "note"] = "label"
    is_class: bool = False
    source: str
    file: str = ""
    who: str = field(default_factory=user_name)
    when: str = field(default_factory=timestamp)
    remark: str = ""
    replaces: tuple[str, ...] = ()
    first: Class | None = None

    @property
    def cells(self) -> Sequence[Class | None]:
        return self.label if isinstance(self.label, list) else [self.label]

    @property
    def slot(self) -> tuple[int, int, str]:
        return self.key, self.repeat, self.target

    def withdrawn(self, *copies: str, **fields: Any) -> Entry:
        """The entry by which its source takes it back: a failure, unless it is of another kind."""
        fields |= {"source": self.source, "file": self.file, "replaces": (self.id, *copies)}
        return Entry(key=self.key, repeat=self.repeat, target=self.target, label=None, **fields)


class Input(_Stored, frozen=True, array_like=True):
    """A batch's sheet, or the pool's column of labels, as it was when it was last imported.

    Attributes
    ----------
    stamp, digest : str
        Of the files' sizes and times, and of their content.
    reading : str
        Stands for the settings that its labels were read by. Empty if it had none.
    kept : tuple of str
        The ids of its entries that the file no longer has. They give way to any other label.
    """

    stamp: str = ""
    digest: str = ""
    reading: str = ""
    notes: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()
