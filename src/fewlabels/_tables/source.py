"""A table as it came, before its columns are typed, and the rules for column names."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import InputError, listed, quoted, unknown_column
from fewlabels._tables.table import MAX_COLUMNS, is_vector, unguarded, vector_of

if TYPE_CHECKING:
    import polars as pl

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]

MAX_CELL_LENGTH = 100_000

# This many of a table's first rows are looked at for its decimal mark.
EVIDENCE_ROWS = 2000


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What the user says about a file. Whatever is left unset is worked out from it.

    Parameters
    ----------
    separator
        The character between cells, or "tab" or "space".
    decimal
        The decimal mark, which settles numbers such as 1,234.
    dates
        Day or month first, which settles dates such as 01/02/2024.
    encoding
        The text encoding, such as cp1250 or shift_jis.
    header_row
        The number of the row that holds the column names, from 1.
    sheet
        The worksheet to read from a workbook.
    blank
        Codes for a missing value, each as VALUE or COLUMN=VALUE.
    vectors
        A .npy file beside the table, with a row of numbers for each of its rows.
    rules
        A study goes on reading its pool as it did in the format in which it was begun. Format 2
        knew no subtotals, plates, UUIDs or rows of times under the header. Nor did format 1 look
        for merged cells, a second header row, spaces as separators or a log of deleted files.
    """

    separator: str | None = None
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    blank: tuple[str, ...] = ()
    vectors: str | None = None
    rules: int = 3

    def __post_init__(self) -> None:
        for name, allowed in ("decimal", get_args(DecimalMark)), ("dates", get_args(DateOrder)):
            if (value := getattr(self, name)) not in (None, *allowed):
                raise InputError(f"{name} cannot be {quoted(value)}. It takes {listed(allowed)}.")
        for option in self.blank:
            if not option.rpartition("=")[2].strip():
                raise InputError(
                    f"--blank {quoted(option)} names no value. Give one such as -999, or temp=-999."
                )


def reading_of(*options: Any) -> Reading:
    """A reading from the keywords that ``scan`` and ``Study`` share, in their order there."""
    *plain, vectors, blank = options
    names = "separator", "decimal", "dates", "encoding", "header_row", "sheet"
    beside = None if vectors is None else str(vectors)
    return Reading(
        **dict(zip(names, plain, strict=True)), vectors=beside, blank=blank_options(blank)
    )


def blank_options(codes: Any) -> tuple[str, ...]:
    """Spell Python's ``blank=`` as the options of a command.

    >>> blank_options(-999), blank_options({"temp": [-200, "nd"]})
    (('-999',), ('temp=-200', 'temp=nd'))
    """
    if isinstance(codes, Mapping):
        return tuple(f"{name}={code}" for name, own in codes.items() for code in blank_options(own))
    return () if codes is None else tuple(map(str, [codes] if np.ndim(codes) == 0 else codes))


@dataclass(frozen=True, eq=False)
class Source:
    """Some or all of a table's rows, with cells as typed or as the user's frame held them.

    Attributes
    ----------
    name : str
        What messages call the table.
    lines : ndarray, optional
        For a file, each row's number as a spreadsheet program shows it.
    separator : str, optional
        The separator of a text file.
    notes : list of str
        What reading did that the user should know of.
    subjects : dict
        For each note that is about one column, that column.
    defaults : Reading
        How a related file was read, for when nothing in this one settles a doubt.
    top : DataFrame, optional
        The table's first rows with all its columns, where ``frame`` has only some cells.
    is_padded : bool
        Whether numbers were written as text with ``padded``, as a workbook's are.
    positions : ndarray
        Each row's position in the whole table. By default these rows are the first.
    files : ndarray of str, optional
        For a folder, each row's file.
    other_names : dict
        By folded name, the columns that it stood over before they were joined or numbered.
    folder : Path, optional
        Where the relative paths in its cells start: for a file, at its own folder.
    is_listing : bool
        Whether it is the list of a folder's pictures.
    """

    name: str
    frame: pl.DataFrame
    lines: IntArray | None = None
    separator: str | None = None
    reading: Reading = field(default_factory=Reading)
    notes: list[str] = field(default_factory=list)
    defaults: Reading = field(default_factory=Reading)
    top: pl.DataFrame | None = None
    is_padded: bool = False
    positions: IntArray = field(default_factory=lambda: np.arange(0))
    files: NDArray[Any] | None = None
    other_names: dict[str, list[str]] = field(default_factory=dict)
    subjects: dict[str, str] = field(default_factory=dict)
    folder: Path | None = None
    is_listing: bool = False

    def __post_init__(self) -> None:
        if not len(self.positions):
            object.__setattr__(self, "positions", np.arange(self.frame.height))

    @property
    def is_file(self) -> bool:
        return self.lines is not None

    def find(self, name: str) -> str | None:
        """The column of this name or, failing that, the only one that is spelt alike."""
        alike = self._by_folded_name.get(folded(name), [])
        if not alike and (vector := vector_of(name)) and (found := self.find(vector)):
            return found if is_vector(self.frame[found].dtype) else None
        if not alike and (had := self.other_names.get(folded(name))):
            if len(had) > 1:
                raise InputError(
                    f"{self.name} has several columns called {quoted(name)}. Say which is meant, "
                    f"by one of the names {listed(had)}, or give each a name of its own."
                )
            return had[0] if had[0] in self.frame else None
        return find_name(name, alike)

    def column(self, name: str, purpose: str = "which the model uses") -> str:
        found = self.find(name)
        if found is None:
            raise unknown_column(vector_of(name) or name, self.frame.columns, self.name, purpose)
        return found

    def note(self, column: str, *notes: str) -> None:
        self.notes.extend(notes)
        self.subjects.update(dict.fromkeys(notes, column))

    def checked(self) -> Source:
        """The source itself, unless ``blank`` names a column that it lacks."""
        for name in filter(None, (option.rpartition("=")[0] for option in self.reading.blank)):
            self.column(name, "given with --blank")
        return self

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.frame.columns:
            names.setdefault(folded(name), []).append(name)
        return names

    def row(self, position: int) -> str:
        if self.lines is None:
            return f"position {self.positions[position]}"
        file = "" if self.files is None else f" of {self.files[position]}"
        return f"row {self.lines[position]}{file}"

    def origin(self, position: int) -> str:
        return f"{self.name}, {self.row(position)}"

    def place(self, position: int, column: str) -> str:
        return f"{self.origin(position)}, column {quoted(unguarded(column))}"

    def emptied(self) -> Source:
        """The table without any of its rows. An empty slice would keep their memory in use."""
        return replace(self.take(np.arange(0)), frame=self.frame.clear(), top=None)

    def take(self, rows: IntArray | slice) -> Source:
        return replace(
            self,
            frame=self.frame[rows],
            lines=None if self.lines is None else self.lines[rows],
            positions=self.positions[rows],
            files=None if self.files is None else self.files[rows],
        )

    def stacked_on(self, other: Source) -> Source:
        """These rows, then another source's with the same columns."""
        import polars as pl

        if not len(other.positions) or not len(self.positions):
            return self if len(self.positions) else other
        return replace(
            self,
            frame=pl.concat([self.frame, other.frame], how="vertical_relaxed"),
            lines=None if self.lines is None else np.r_[self.lines, other.lines],
            positions=np.r_[self.positions, other.positions],
            files=None if self.files is None else np.r_[self.files, other.files],
        )


@lru_cache(maxsize=MAX_COLUMNS)
def folded(name: str) -> str:
    """A column's name without what saving it again may change."""
    # A program that ignores a byte order mark reads UTF-8 as Windows-1252, and saves that.
    with suppress(UnicodeError):
        name = name.encode("cp1252").decode("utf-8-sig")
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_name(name: str, names: Iterable[str]) -> str | None:
    """Case and spacing matter only where they tell two names apart.

    >>> find_name("Dry  mass ", ["dry mass"]), find_name("ph", ["pH", "PH"])
    ('dry mass', None)
    """
    alike = {each for each in names if folded(each) == folded(name)}
    return name if name in alike else alike.pop() if len(alike) == 1 else None


def check_width(name: str, count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{name} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Keep the columns "
            "that matter, and check that each thing to be labelled has a row, not a column."
        )


def told_apart(titles: Sequence[str], table: str, notes: list[str]) -> list[str]:
    """Number the titles that repeat, and note it. Empty ones stay empty.

    >>> told_apart(["a", "b", "a"], "The table", [])
    ['a (1)', 'b', 'a (2)']
    """
    places = defaultdict(list)
    for place, title in enumerate(titles):
        places[title].append(place)
    names, taken = list(titles), set(titles)
    repeated = {title: own for title, own in places.items() if title and len(own) > 1}
    for own in repeated.values():
        for number, place in enumerate(own, 1):
            while names[place] in taken:
                names[place] += f" ({number})"
            taken.add(names[place])
    if repeated:
        first, *others = repeated
        notes.append(
            f"{table}: columns {listed(place + 1 for place in repeated[first])} are each called "
            f"{quoted(first)}, so they are numbered: {listed(names[at] for at in repeated[first])}."
            + (f" So are those called {listed(others)}." if others else "")
        )
    return names


def other_names(titles: Sequence[str], names: Sequence[str]) -> dict[str, list[str]]:
    """The columns that had each folded title before they were given ``names``."""
    found = defaultdict(list)
    for title, name in zip(titles, names, strict=True):
        if title and name and title != name:
            found[folded(title)].append(name)
    return dict(found)
