"""Decide what is done with each column of a pool."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import hypot
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, counted, listed, quoted
from fewlabels._features.wide_block import is_prose
from fewlabels._tables.formats.pictures import names_pictures
from fewlabels._tables.source import find_name
from fewlabels._tables.table import Kind, Table, vector_of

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

ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uid|key|serial|barcode)|id[\W_].*|index|idx|no\.?|nr\.?|#"
    r"|unnamed(: | column )\d+"
    r"|(row|record|sample|case)[\W_]?(number|num|no\.?|nr\.?|id))"
    r"|.*[a-z](Id|ID)"
)

# The names under which pandas and Dask save a frame's unnamed index in Parquet.
SAVED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_INDEX = "it is the index of the frame that was saved"

_LEAST_POINTS = 10
# A slope is taken over this share of the spectrum on each side, and over two points at least.
_REACH = 0.015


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
    if counts_rows and ID_NAME.fullmatch(name):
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
    """Each column's treatment, with a vector's entries as the one column that they came from."""
    return {vector_of(column.name) or column.name: column.treatment for column in columns}


def spelling_notes(column: Column, n_rows: int) -> list[str]:
    """Point out categories that may be slips of the keyboard."""
    named = {
        level: share for level, share in zip(column.levels, column.shares, strict=True) if level
    }
    if notes := twin_notes(column.name, named):
        return notes
    if single := [level for level, share in named.items() if share * n_rows < 1.5]:
        return [
            f"Column {quoted(column.name)}: a category of one row takes a label of its own. "
            f"Check the spelling of {listed(single, most=5)}."
        ]
    return []


def twin_notes(name: str, texts: Iterable[str]) -> list[str]:
    """Point out two values that differ only in case, spacing, letter width or a final full stop."""
    seen: dict[str, str] = {}
    for text in sorted(texts):
        key = "".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")
        if seen.setdefault(key, text) != text:
            return [
                f"Column {quoted(name)}: {listed([seen[key], text])} are kept as different "
                "categories. If they mean the same, spell them alike."
            ]
    return []


def with_spectrum(columns: tuple[Column, ...], sample: Table, given: Any) -> tuple[Column, ...]:
    """Mark a spectrum. ``given`` names a vector column, or is FIRST:LAST for a run of columns."""
    chosen = _chosen(columns, str(given))
    if len(chosen) < _LEAST_POINTS or any(column.kind != "number" for column in chosen):
        raise InputError(
            f"The spectrum {quoted(given)} cannot be used. Name a column of vectors, or the first "
            f"and the last of {_LEAST_POINTS} or more adjacent columns of numbers, as FIRST:LAST."
        )
    values = sample.numeric([column.name for column in chosen])
    means = np.nansum(values, axis=0) / np.maximum(np.isfinite(values).sum(axis=0), 1)
    scale = float(np.linalg.norm(derivative(values - means).std(axis=0))) or 1.0
    treatment = f"used as a spectrum of {len(chosen):,} points, by its first derivative"
    own = {
        column.name: replace(column, role="spectrum", treatment=treatment, center=mean, scale=scale)
        for column, mean in zip(chosen, means.tolist(), strict=True)
    }
    return tuple(own.get(column.name, column) for column in columns)


def derivative(spectra: FloatArray) -> FloatArray:
    """The Savitzky-Golay derivative, but for the ends. A blank is read off its neighbours.

    >>> derivative(np.array([[0.0, 1, 4, 9, 16, 25], [0, 2, np.nan, 6, 8, 10]]))
    array([[4., 6.],
           [2., 2.]])
    """
    spectra, places = spectra.copy(), np.arange(spectra.shape[1])
    for row in np.flatnonzero(np.isnan(spectra).any(axis=1)):
        known = np.flatnonzero(~np.isnan(spectra[row]))
        spectra[row] = np.interp(places, known, spectra[row, known]) if len(known) else 0.0
    reach = max(int(_REACH * len(places)), 2)
    steps = np.arange(-reach, reach + 1.0)
    return sliding_window_view(spectra, len(steps), axis=1) @ steps / (steps @ steps)


def _chosen(columns: tuple[Column, ...], given: str) -> tuple[Column, ...]:
    places = {column.name: place for place, column in enumerate(columns)}
    # A name may hold a colon itself.
    for at in (at for at, sign in enumerate(given) if sign == ":"):
        first, last = (find_name(name, places) for name in (given[:at], given[at + 1 :]))
        if first and last:
            return columns[places[first] : places[last] + 1]
    vector = find_name(given, filter(None, map(vector_of, places)))
    return tuple(column for column in columns if vector and vector_of(column.name) == vector)
