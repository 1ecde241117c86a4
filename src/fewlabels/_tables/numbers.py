"""Parse numbers as people and spreadsheet programs write them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray
from fewlabels._tables.source import DecimalMark

if TYPE_CHECKING:
    import polars as pl

Notation = TypeVar("Notation", bound=str)


@dataclass(frozen=True, eq=False)
class Parses(Generic[Notation]):
    """The values ``under`` each decimal mark, or each order of dates. NaN is where that fails."""

    under: dict[Notation, FloatArray]

    @property
    def readable(self) -> BoolArray:
        first, second = self.under.values()
        return ~(np.isnan(first) & np.isnan(second))

    @property
    def ambiguous(self) -> BoolArray:
        """Cells such as 1,234 and 01/02/2024, which the two notations read differently."""
        first, second = self.under.values()
        return (first < second) | (first > second)

    @property
    def shown(self) -> set[Notation]:
        """The notations that some cell can only be read in."""
        return {notation for notation in self.under if self.only(notation).any()}

    def only(self, notation: Notation) -> BoolArray:
        """The cells that the other notation cannot read, and this one can."""
        return ~np.isnan(self.under[notation]) & np.isnan(self._other(notation))

    def values(self, notation: Notation) -> FloatArray:
        """Every readable cell's value, with ``notation`` settling the ambiguous ones."""
        preferred = self.under[notation]
        return np.where(np.isnan(preferred), self._other(notation), preferred)

    def _other(self, notation: Notation) -> FloatArray:
        return next(values for other, values in self.under.items() if other != notation)


SPREADSHEET_ERRORS = (
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!", "#spill!", "#calc!"),
    *("#field!", "#blocked!", "#connect!", "#busy!", "#unknown!", "#getting_data", "#error!"),
    *("#nv", "#wert!", "#zahl!", "#bezug!", "#überlauf!", "#valeur!", "#nom?", "#¡valor!"),
)

# Blanks among numbers and dates only: among other text, "None" and "NA" are categories.
MISSING_WORDS = (
    *("na", "n/a", "n.a.", "nan", "nat", "null", "none", "missing", "<na>", "\\n", "?", "."),
    *("-", "--", "\u2013", "\u2014"),
    *SPREADSHEET_ERRORS,
)

_CURRENCY = r"(?:[$€£¥₹]|R\$|USD|EUR|GBP|CHF)"
_FULL_WIDTH = {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.,+-%"}
_LIKE_THOUSANDS = r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}"
_MARKS: tuple[DecimalMark, ...] = (".", ",")
_SPACERS = " '\u2019"


Numbers = Parses[DecimalMark]


def is_missing(cells: pl.Series) -> BoolArray:
    """Find blank cells and the usual ways of saying so."""
    return cells.str.to_lowercase().is_in(MISSING_WORDS).fill_null(True).to_numpy()


def read_numbers(cells: pl.Series) -> Numbers:
    """Read trimmed text cells.

    >>> import polars as pl
    >>> numbers = read_numbers(pl.Series(["3,5", "1,234", "(2 000)", "12%", "12 kg"]))
    >>> numbers.values(",").tolist()
    [3.5, 1.234, -2000.0, 0.12, nan]
    >>> numbers.ambiguous.tolist()
    [False, True, False, False, False]
    """
    under = {mark: np.full(len(cells), np.nan) for mark in _MARKS}
    at = np.arange(len(cells))
    # Most cells need only a cast. The other mark could explain only those like 1.234.
    for mark, other in _MARKS, _MARKS[::-1]:
        plain = cast_numbers(cells, mark)
        values, is_done = plain.to_numpy(), plain.null_count() == cells.null_count()
        has_mark = cells.str.contains(mark, literal=True).fill_null(False).to_numpy()
        pattern = f"^{_LIKE_THOUSANDS}$".replace(r"\.", f"[{mark}]")
        # A pattern is slow, so it sees only the cells whose values could fit it.
        grouped = has_mark & (abs(values) >= 1) & (np.round(values.clip(-1e3, 1e3), 3) == values)
        if grouped.any():
            grouped[grouped] = cells.filter(grouped).str.contains(pattern).to_numpy()
        otherwise = np.where(has_mark, np.nan, values)
        otherwise[grouped] = np.round(values[grouped] * 1000)
        under[mark][at], under[other][at] = values, otherwise
        if is_done:
            return Parses(under)
        is_left = plain.is_null() & cells.is_not_null()
        cells, at = cells.filter(is_left), at[is_left.to_numpy()]
    under["."][at], under[","][at] = _dressed(cells)
    return Parses(under)


def cast_numbers(cells: pl.Series, mark: DecimalMark) -> pl.Series:
    """Cast cells that have only digits, this decimal mark, a sign and an exponent. Else null."""
    swapped = cells.str.replace_many({",": ".", ".": ","}) if mark == "," else cells
    return swapped.cast(float, strict=False)


def _dressed(cells: pl.Series) -> tuple[FloatArray, FloatArray]:
    """Numbers with currencies, brackets, percent signs or groups: by a point, and by a comma."""
    cells = (
        cells.str.replace_many(_FULL_WIDTH)
        .str.replace_all("[\u2212\u2013]", "-")
        .str.replace_all(r"\s+", " ")
        .str.strip_prefix("'")
        .str.replace(rf"^([(+-]?){_CURRENCY} ?", "${1}")
        .str.replace(rf" ?{_CURRENCY}(\)?)$", "${1}")
        .str.replace(r"^\(([^)]*)\)$", "-${1}")
        .str.replace(r"^([0-9][0-9.,]*)-$", "-${1}")
    )
    percent = cells.str.ends_with("%").fill_null(False).to_numpy()
    cells = cells.str.replace(" ?%$", "")
    divisor = np.where(percent, 100.0, 1.0)
    return _read(cells, ".", ",") / divisor, _read(cells, ",", ".") / divisor


def padded(number: str) -> str:
    """Make a known decimal such as 1.234 unmistakable among cells typed with a decimal comma."""
    return (
        number + "0" if number[-4:-3] == "." and re.fullmatch(_LIKE_THOUSANDS, number) else number
    )


def unpadded(cells: pl.Series) -> pl.Series:
    """Undo ``padded``, for numbers that turn out to name categories."""
    return cells.str.replace(f"^({_LIKE_THOUSANDS})0$", "${1}")


def _read(cells: pl.Series, mark: str, other: str) -> FloatArray:
    groups = f"[{other}{_SPACERS}]"
    thousands = f"[1-9][0-9]{{0,2}}(?:{groups}[0-9]{{3}})+"
    lakhs = "[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else thousands
    grouped = f"(?:{thousands}|{lakhs})(?:[{mark}][0-9]*)?"
    plain = f"(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[+-]?[0-9]+)?"
    fits = cells.str.contains(f"(?i)^[+-]?(?:{plain}|{grouped}|inf|infinity)$").fill_null(False)
    digits = cells.str.replace_all(groups, "").str.replace(mark, ".", literal=True)
    return np.where(fits.to_numpy(), digits.cast(float, strict=False).to_numpy(), np.nan)
