"""The cells of a text file or a worksheet, before the table among them is found."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import InputError
from fewlabels._tables.source import MAX_CELL_LENGTH, check_width

HEAD_ROWS = 200
MAX_CELLS = 200_000_000

_SPLIT_ROWS = 20_000

# No cell holds this character, so it can part cells that hold any other.
NUL = "\0"


def check_size(name: str, n_rows: int, n_columns: int) -> None:
    check_width(name, n_columns)
    if n_rows * n_columns > MAX_CELLS:
        raise InputError(
            f"{name} spans {n_rows:,} rows and {n_columns:,} columns, and the limit is "
            f"{MAX_CELLS:,} cells. Delete stray cells beside the table, or save it as Parquet."
        )


def too_long(name: str, row: int, length: str) -> InputError:
    return InputError(
        f"{name}, row {row}: a cell has {length} characters, and the limit is "
        f"{MAX_CELL_LENGTH:,}. Shorten it, or close the quotation mark that it starts with."
    )


@dataclass(frozen=True, eq=False)
class Grid:
    """The non-empty rows of a file, as trimmed text cells with null for a blank.

    Attributes
    ----------
    rows : ndarray
        Each row's position in the file.
    widths : ndarray
        How many cells each row had, the blank ones too.
    """

    cells: pl.DataFrame
    rows: IntArray
    widths: IntArray

    @classmethod
    def of(cls, lines: pl.Series, separator: str, name: str, rows_before: int = 0) -> Grid:
        """Cut lines at every separator."""
        widths = lines.str.count_matches(separator, literal=True).to_numpy().astype(np.int64) + 1
        check_size(name, len(lines), width := int(widths.max(initial=1)))
        # Each step copies the cells, so they go through a few rows at a time.
        cells = pl.concat(
            lines.slice(start, _SPLIT_ROWS)
            .str.split_exact(separator, width - 1)
            .struct.unnest()
            .select(pl.all().str.strip_chars().replace("", None))
            for start in range(0, max(len(lines), 1), _SPLIT_ROWS)
        )
        longest = pl.max_horizontal(pl.all().str.len_chars()).fill_null(0)
        lengths = cells.select(longest).to_series()
        if (too_large := lengths > MAX_CELL_LENGTH).any():
            row = too_large.arg_true()[0]
            raise too_long(name, rows_before + row + 1, f"{lengths[row]:,}")
        every = cls(cells, rows_before + np.arange(cells.height), widths)
        return every if lengths.min() else every[np.flatnonzero(lengths.to_numpy())]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: IntArray | slice) -> Grid:
        return Grid(self.cells[chosen], self.rows[chosen], self.widths[chosen])

    def stacked_on(self, other: Grid) -> Grid:
        cells = pl.concat([self.cells, other.cells], how="diagonal", rechunk=True)
        return Grid(cells, np.r_[self.rows, other.rows], np.r_[self.widths, other.widths])
