"""Tell classes from numbers, and read classes as people type them."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from fewlabels._api.labels import Class, are_amounts, distinct_classes
from fewlabels._core.arrays import BoolArray, FloatArray
from fewlabels._core.errors import listed, quoted
from fewlabels._study.label_cells import FAILED
from fewlabels._tables.parsing.numbers import MISSING_WORDS, is_missing, read_numbers
from fewlabels._tables.parsing.text import as_text

# Beside such a class, "failed" is the other outcome and not a failed measurement.
_SUCCESS = re.compile(r"pass(ed)?|succe\w+|ok|okay|good|surviv\w+|working|intact|approved")
_WHOLE = re.compile(r"(0|-?[1-9]\d{0,14})([.,]0{1,2})?")

# Among numbers these say "no value", but they also name classes: none or mild, - or +.
_ALSO_CLASSES = ("none", "missing", "-", "--", "\u2013", "\u2014")
_NO_LABEL = set(MISSING_WORDS) - set(_ALSO_CLASSES)

# Shorter names, such as the genotypes AA and Aa, may differ by case alone.
_LEAST_FOLDED = 3
_SHORT_WORDS = ("y", "n", "no", "ok", "ja", "si", "on", "off", "non")


def typed_cells(column: pl.Series) -> Counter[Class]:
    """How often each filled cell occurs: as text, or as a boolean where the file has types."""
    cells = column if column.dtype == pl.Boolean else as_text(column)
    return Counter(dict(cells.drop_nulls().rename("cell").value_counts().iter_rows()))


def are_classes(cells: Counter[Class], told: list[Class]) -> bool:
    """Words are. A number among them is not, and nor are amounts such as 12 kg."""
    if any(not isinstance(label, str | bool) for label in told):
        return False
    texts = pl.Series([cell for cell in cells if isinstance(cell, str)], dtype=pl.String)
    texts = texts.filter(~is_missing(texts) & ~texts.str.to_lowercase().is_in(FAILED).to_numpy())
    if read_numbers(texts).readable.any():
        return False
    if not len(texts):
        return bool(told) or any(isinstance(cell, bool) for cell in cells)
    return not are_amounts({text: cells[text] for text in texts})


@dataclass(frozen=True, eq=False)
class ClassNames:
    """A target's classes, and the place among them of every spelling. The rest are no labels."""

    classes: tuple[Class, ...]
    places: dict[Class, int]
    notes: list[str]

    @classmethod
    def of(cls, target: str, cells: Counter[Class], told: list[Class]) -> ClassNames:
        """A class is named as Python gave it, or else by its commonest spelling."""
        keys = {_key(label) for label in [*cells, *told]} - _NO_LABEL
        others = keys - {"failed"}
        if len(others) != 1 and not any(_SUCCESS.fullmatch(key) for key in others):
            keys = others
        names = {_key(label): label for label in told}
        spellings: dict[str, list[Class]] = {}
        for cell in sorted(cells, key=lambda cell: (-cells[cell], str(cell))):
            if _key(cell) in keys or _key(cell) in names:
                names.setdefault(_key(cell), _name(cell))
                spellings.setdefault(_key(cell), []).append(cell)
        # Python's own labels are exact, so those that differ stay apart.
        classes = distinct_classes([*names.values(), *told])
        places = {cell: classes.index(names[key]) for key in spellings for cell in spellings[key]}

        notes = [
            f"{listed(alike)} are read as one class, {quoted(names[key])}."
            for key, alike in spellings.items()
            if len(alike) > 1 and not _WHOLE.fullmatch(key)
        ]
        if "failed" in spellings:
            notes.append("'failed' is read as a class. For a failed measurement, type n/a.")
        elif any(_key(cell) == "failed" for cell in cells):
            notes.append("'failed' is read as a failed measurement. For a class, type fail.")
        if doubtful := [names[key] for key in spellings if key in _ALSO_CLASSES]:
            notes.append(f"{quoted(doubtful[0])} is read as a class. For no label, clear the cell.")
        if rare := [own[0] for own in spellings.values() if sum(map(cells.__getitem__, own)) == 1]:
            notes += [f"Only one label says {listed(rare)}. Check the spelling."] * (len(keys) > 2)
        return cls(classes, places, [f"Target {quoted(target)}: {note}" for note in notes])

    def read(self, column: pl.Series, is_sheet: bool) -> tuple[FloatArray, BoolArray]:
        """Each cell's place, and the failures. In a pool, NA is how programs export a blank."""
        cells = column if column.dtype == pl.Boolean else as_text(column)
        own = {cell: float(self.places[cell]) for cell in cells.unique() if cell in self.places}
        values = np.full(len(cells), np.nan)
        if own:
            values = cells.replace_strict(own, default=None, return_dtype=pl.Float64).to_numpy()
        marked = cells.is_not_null() if is_sheet else as_text(cells).str.to_lowercase() == "failed"
        return values, marked.fill_null(False).to_numpy() & np.isnan(values)


def _name(cell: Class) -> Class:
    """Whole numbers are numbers. A sheet's own apostrophe before a formula's sign goes."""
    if not isinstance(cell, str):
        return cell
    if whole := _WHOLE.fullmatch(cell):
        return int(whole[1])
    return unicodedata.normalize("NFC", re.sub(r"^'(?=[=@+-])", "", cell))


def _key(label: Class) -> str:
    text = " ".join(str(_name(label if isinstance(label, bool) else str(label))).split())
    folded = unicodedata.normalize("NFKC", text).casefold()
    folded = folded if folded in _NO_LABEL else folded.removesuffix(".")
    is_word = sum(map(str.isalpha, text)) >= _LEAST_FOLDED and len(set(folded)) > 2
    return folded if is_word or folded in (*_SHORT_WORDS, *_NO_LABEL) else text
