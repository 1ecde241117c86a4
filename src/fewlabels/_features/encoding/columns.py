"""What is done with each column of a pool, and why."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from math import hypot
from typing import TYPE_CHECKING, Literal

from fewlabels._core.errors import counted, listed, quoted
from fewlabels._features.encoding.tfidf import is_prose
from fewlabels._tables.formats.pictures import names_pictures
from fewlabels._tables.table import Kind, vector_of

if TYPE_CHECKING:
    import polars as pl

Role = Literal[
    "value", "category", "presence", "words", "encoded", "vector", "spectrum", "wide", "unused"
]
Spacing = Literal["linear", "log"]

# A feature whose range is more standard deviations than this owes its variance to a few rows.
USUAL_EXTENT = 12.0

# Counting stops here, which bounds memory on columns of IDs.
MAX_DISTINCT_TEXTS = 10_000

# Each category costs labels, so a column with many keeps only its common ones.
_MANY_CATEGORIES = 30
_COMMON_SHARE = 0.005

# Rarer blanks are accidents. As a category of their own they would attract labels.
_MEANINGFUL_BLANK_SHARE = 0.2

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uid|key|serial|barcode)|id[\W_].*|index|idx|no\.?|nr\.?|#"
    r"|unnamed(: | column )\d+"
    r"|(row|record|sample|case)[\W_]?(number|num|no\.?|nr\.?|id))"
    r"|.*[a-z](Id|ID)"
)

# The names under which pandas and Dask save a frame's unnamed index in Parquet.
SAVED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_INDEX = "it is the index of the frame that was saved"


@dataclass(frozen=True)
class Column:
    """One column's part in the model.

    A value is centred and scaled. A category becomes one indicator for each of
    ``levels`` but the first, which is the commonest. Presence is whether a cell is filled.
    Words, encoded cells, vectors, spectra and a table's wide matrix belong to the wide block.

    Attributes
    ----------
    levels : tuple
        The categories. The empty text stands for blank, and None for all the rare ones.
    shares : tuple of float
        Each level's share of the pool.
    rounding : float
        The storage error of a value, in units of ``scale``.
    extent : float
        A value's range, in units of ``scale``, or a wide matrix's number of columns.
    spacing : {"linear", "log"}, optional
        Given for an input of ``Ranges``. With "log", the value is the cell's logarithm.
    blank : tuple of str
        The codes that were declared to stand for a missing value.
    embedding : str, optional
        The name of the encoder of its cells. Its vectors join any words or categories.
    """

    name: str
    kind: Kind
    role: Role
    treatment: str
    center: float = 0.0
    scale: float = 1.0
    rounding: float = 0.0
    levels: tuple[str | None, ...] = ()
    shares: tuple[float, ...] = ()
    extent: float = 1.0
    spacing: Spacing | None = None
    blank: tuple[str, ...] = ()
    embedding: str | None = None

    @property
    def width(self) -> int:
        """How many features the column becomes, outside the wide block."""
        if self.role == "category":
            return len(self.levels) - 1
        return int(self.role in ("value", "presence"))


@dataclass(frozen=True)
class NumberSummary:
    """A numeric column over the whole pool, blanks aside."""

    filled: int
    mean: float
    deviation: float
    low: float
    high: float
    precision: float
    distinct_whole_numbers: bool


def unused(name: str, kind: Kind, reason: str) -> Column:
    return Column(name, kind, "unused", f"left out: {reason}")


def plan_numeric(name: str, kind: Kind, summary: NumberSummary, n_rows: int) -> Column:
    """Decide the part of a number, boolean or date column."""
    if SAVED_INDEX.fullmatch(name):
        return unused(name, kind, _INDEX)
    blanks = n_rows - summary.filled
    if not summary.filled:
        return unused(name, kind, "every cell is blank")
    size = max(abs(summary.low), abs(summary.high))
    if summary.high - summary.low <= 1e-15 * size:
        if blanks < _MEANINGFUL_BLANK_SHARE * n_rows:
            return unused(name, kind, "it is constant")
        share = summary.filled / n_rows
        treatment = "used as filled or blank, since the filled cells are all the same"
        scale = (share * (1 - share)) ** 0.5
        return Column(name, kind, "presence", treatment, share, scale, extent=1 / scale)

    # Values alone cannot tell an ID from a dose or a year, so the name must agree.
    counts_rows = kind == "number" and summary.distinct_whole_numbers
    if counts_rows and _ID_NAME.fullmatch(name):
        return unused(name, kind, "it looks like an ID (by its name, and no number repeats)")
    treatment = {"number": "a number", "boolean": "yes or no", "date": "a date, in days"}[kind]
    treatment = f"used as {treatment}"
    if counts_rows and summary.high - summary.low == n_rows - 1 and n_rows >= 10:
        treatment += "; it counts the rows, so leave it out if it is an ID"
    if blanks:
        treatment += f"; {counted(blanks, 'blank')} estimated from the other numbers in the row"
    scale = summary.deviation or summary.high - summary.low
    rounding, extent = summary.precision * size / scale, (summary.high - summary.low) / scale
    return Column(name, kind, "value", treatment, summary.mean, scale, rounding, extent=extent)


def plan_vector(entries: dict[str, NumberSummary], n_rows: int) -> list[Column]:
    """The entries share one scale, which gives the whole vector a variance of 1."""
    treatment = f"used as a vector of {len(entries):,} numbers that share a unit"
    if blanks := n_rows - min(each.filled for each in entries.values()):
        treatment += f"; {counted(blanks, 'blank')} given the average"
    filled = {name: each for name, each in entries.items() if each.filled}
    if not (scale := hypot(*(each.deviation for each in filled.values() if each.low < each.high))):
        return [unused(name, "number", "it is constant") for name in entries]
    return [
        Column(name, "number", "vector", treatment, each.mean if each.filled else 0.0, scale)
        for name, each in entries.items()
    ]


def plan_wide(n_columns: int) -> Column:
    treatment = f"used as {n_columns:,} numbers that share a unit"
    return Column("(all columns)", "number", "wide", treatment, extent=n_columns)


def as_words(name: str) -> Column:
    return Column(name, "text", "words", "used as free text, hashed into words")


def plan_text(name: str, counts: dict[str, int] | None, n_rows: int, sample: pl.Series) -> Column:
    """Decide the part of a text column from its values' counts (None: too many to count)."""
    if SAVED_INDEX.fullmatch(name):
        return unused(name, "text", _INDEX)
    if (is_varied := _is_varied(counts, n_rows)) and is_prose(sample):
        return as_words(name)
    if (is_varied or sample.is_unique().all()) and names_pictures(sample):
        return unused(name, "text", "it names pictures, which need --embed (embed=True)")
    if counts is None:
        reason = f"it looks like an ID (over {MAX_DISTINCT_TEXTS:,} different values)"
        return unused(name, "text", reason)
    filled = sum(counts.values())
    if not filled:
        return unused(name, "text", "every cell is blank")
    if len(counts) > 0.9 * filled:
        return unused(name, "text", "it looks like an ID or a remark (its values hardly repeat)")
    if filled < n_rows / 2 and all("\n" in text for text in counts):
        return unused(name, "text", "it looks like remarks (a few cells, each of several lines)")

    least = _COMMON_SHARE * n_rows if len(counts) > _MANY_CATEGORIES else 0
    kept: dict[str | None, int] = {text: n for text, n in sorted(counts.items()) if n >= least}
    if not kept:
        reason = f"none of its {len(counts):,} values covers {_COMMON_SHARE:.1%} of the rows"
        return unused(name, "text", reason)
    remarks = []
    if rare := len(counts) - len(kept):
        remarks.append(f"{counted(rare, 'rare value')} merged into one")
        kept[None] = filled - sum(kept.values())
    blanks = n_rows - filled
    if blanks >= _MEANINGFUL_BLANK_SHARE * n_rows:
        remarks.append("blank is one of them")
        kept[""] = blanks
    elif blanks:
        remarks.append(f"{counted(blanks, 'blank')} given the average over them")
    if len(kept) == 1:
        return unused(name, "text", "it is constant")

    levels = tuple(sorted(kept, key=lambda level: -kept[level]))
    total = sum(kept.values())
    shares = tuple(kept[level] / total for level in levels)
    treatment = "; ".join([f"used as {len(levels)} categories", *remarks])
    return Column(name, "text", "category", treatment, levels=levels, shares=shares)


def _is_varied(counts: dict[str, int] | None, n_rows: int) -> bool:
    """Whether categories would describe few of the rows."""
    if counts is None:
        return True
    common = sum(n for n in counts.values() if n >= max(_COMMON_SHARE * n_rows, 2))
    return len(counts) > _MANY_CATEGORIES and common < sum(counts.values()) / 2


def treatments(columns: Iterable[Column]) -> dict[str, str]:
    """By name, with a vector's entries as the one column that they came from."""
    return {vector_of(column.name) or column.name: column.treatment for column in columns}


def spelling_notes(column: Column, n_rows: int) -> list[str]:
    """Point out categories that may be slips of the keyboard."""
    named = {
        level: share for level, share in zip(column.levels, column.shares, strict=True) if level
    }
    if twins := _near_twins(named):
        return [
            f"Column {quoted(column.name)}: {listed(twins)} are kept as different categories. "
            "If they mean the same, spell them alike."
        ]
    if single := [level for level, share in named.items() if share * n_rows < 1.5]:
        return [
            f"Column {quoted(column.name)}: a category of one row takes a label of its own. "
            f"Check the spelling of {listed(single, most=5)}."
        ]
    return []


def _near_twins(texts: Iterable[str]) -> list[str]:
    """Two values that differ only in case, spacing, letter width or a final full stop."""
    seen: dict[str, str] = {}
    for text in sorted(texts):
        key = "".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")
        if seen.setdefault(key, text) != text:
            return [seen[key], text]
    return []


def as_copy(column: Column, original: Column) -> Column:
    return unused(column.name, column.kind, f"it is a copy of {quoted(original.name)}")
