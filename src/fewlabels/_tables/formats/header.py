"""Find the header in a grid of cells, and name the columns from its one or two rows."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from string import ascii_uppercase

import numpy as np
import polars as pl

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.errors import InputError, listed
from fewlabels._tables.dates import read_times
from fewlabels._tables.numbers import MISSING_WORDS, is_missing, read_numbers
from fewlabels._tables.source import MAX_CELL_LENGTH, check_width, folded, other_names, told_apart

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


def find_header(head: pl.DataFrame, rows: IntArray, name: str, landmark: str | None) -> int:
    """Return the header's index among the first non-empty rows, whose positions are ``rows``.

    It is the row with the ``landmark``, a name that the table is known to have, or else the
    fullest row above the first one with numbers where the table has numbers.
    """
    for index, cells in enumerate(head.iter_rows() if landmark else ()):
        if any(folded(cell) == landmark for cell in cells if cell):
            return index
    filled, informative, values = kinds_of_cells(head)
    is_number = ~np.isnan(values)

    usual = filled[len(rows) // 2 :].mean(axis=0) >= 0.5
    substantial = filled[:, usual].sum(axis=1) >= max(usual.sum() / 2, min(usual.sum(), 2))
    numeric = is_number[1:].sum(axis=0) > informative[1:].sum(axis=0) / 2
    if numeric.any():
        is_data = is_number[:, numeric].sum(axis=1) > informative[:, numeric].sum(axis=1) / 2
        first_data = int(np.argmax(np.append(is_data & substantial, True)))
    else:
        # The first column is passed over throughout: as a row index it often has no name.
        complete = filled[:, 1:][:, usual[1:]].all(axis=1) & substantial
        first_data = int(complete.argmax()) + 1

    # An unnamed index leaves a two-column header with a single name.
    substantial[:first_data] |= ~filled[:first_data, 0] & filled[:first_data, 1:].all(axis=1)
    candidates = np.flatnonzero(substantial[:first_data]).tolist()
    # Settings above a table can hold numbers too, but the header is fuller than any of them.
    counts = filled.sum(axis=1)
    fullest_yet = counts > np.maximum.accumulate(np.append(0, counts[:-1]))
    all_words = (informative & ~is_number)[:, numeric].all(axis=1) & numeric.any()
    candidates += np.flatnonzero(fullest_yet & all_words & substantial).tolist()
    if candidates:
        return max(candidates, key=lambda index: _merit(head.row(index), int(rows[index]), index))
    if first_data < len(rows) and _is_axis(values[first_data, numeric]):
        return first_data
    raise InputError(
        f"{name} has no header: row {rows[min(first_data, len(rows) - 1)] + 1} looks like data, "
        "and no row above it names the columns. Add a row of column names, or say which row "
        "holds them with --header-row."
    )


def holds_units(head: pl.DataFrame, rules: int) -> bool:
    """Whether the first row has words such as kg, or dashes, above the columns of numbers."""
    if rules > 2 and holds_axis(head):
        return True
    _, informative, values = kinds_of_cells(head)
    is_number = ~np.isnan(values)
    if rules > 1 and not is_number[0].any():
        times = read_times(pl.concat(head.get_columns(), rechunk=True))
        is_number |= ~np.isnan(times.reshape(head.width, head.height).T)
    numeric = is_number[1:].sum(axis=0) > informative[1:].sum(axis=0) / 2
    if numeric.sum() < 2 or is_number[0, numeric].any():
        return False
    said = [(column[0], column[1:]) for column in head[:, np.flatnonzero(informative[0]).tolist()]]
    if any(cell[0] in "<>" or cell in below for cell, below in said):
        return False
    return bool(
        informative[0, numeric].sum() >= 2
        or (not informative[0, ~numeric].any() and (~numeric).any())
    )


def holds_axis(head: pl.DataFrame) -> bool:
    """Whether the first row has the times or wavelengths of the readings below it.

    Those rise or fall all along the row, are far from most columns' readings, and name no sample.
    """
    filled, _, values = kinds_of_cells(head)
    numeric = np.isfinite(values[0]) & (np.isfinite(values[1:]).sum(axis=0) >= 2)
    if not _is_axis(axis := values[0, numeric]):
        return False
    readings = np.where(np.isfinite(values[1:, numeric]), values[1:, numeric], np.nan)
    low, high = np.nanquantile(readings, [0.1, 0.9], axis=0)
    is_far = np.maximum(low - axis, axis - high) > 2 * (high - low)
    is_unnamed = (~filled[0] & filled[1:].all(axis=0)).any()
    return bool(is_far.mean() > 0.5 and (is_unnamed or np.ptp(np.diff(axis)) == 0))


def refuse_plates(head: Grid, name: str) -> None:
    """A plate's layout has the columns 1, 2, 3 and so on over the rows A, B, C and so on."""
    for corner, letters in enumerate(head.cells[:, :3]):
        for top in (letters.slice(1) == "A").arg_true():
            titles = [cell.lstrip("0") for cell in head.cells.row(top)[corner + 1 :] if cell]
            for height, width in (32, 48), (16, 24), (8, 12), (6, 8), (4, 6):
                is_lettered = letters.slice(top + 1, min(height, 26)).to_list() == [
                    *ascii_uppercase[:height]
                ]
                if is_lettered and titles[:width] == [str(n + 1) for n in range(width)]:
                    raise InputError(
                        f"{name}, row {head.rows[top] + 1}: this is the layout of a plate of "
                        f"{height * width:,} wells, and not a table. Export a list with a row for "
                        "each well and a column for each quantity. If each letter does name one "
                        f"thing to label, give --header-row {head.rows[top] + 1}."
                    )


def kinds_of_cells(head: pl.DataFrame) -> tuple[BoolArray, BoolArray, FloatArray]:
    """Which cells are filled, which say more than "missing", and their values as numbers."""
    flat = pl.concat(head.get_columns(), rechunk=True)
    shape, numbers = (head.width, head.height), read_numbers(flat)
    values = numbers.values("," if numbers.shown == {","} else ".")
    informative = ~np.isnan(values)
    informative[~informative] = ~is_missing(flat.filter(~informative))
    return (
        flat.is_not_null().to_numpy().reshape(shape).T,
        informative.reshape(shape).T,
        values.reshape(shape).T,
    )


def _merit(cells: tuple[str | None, ...], row: int, index: int) -> tuple[int, ...]:
    """Prefer more names, then no repeated name, then a later paragraph, then its first row."""
    names = [cell for cell in cells if cell]
    return len(set(cells[1:]) - {None}), len(set(names)) - len(names), row - index, -index


def _is_axis(values: FloatArray) -> bool:
    """Whether numbers run as wavelengths, years or column numbers do."""
    values = values[~np.isnan(values)]
    steps = np.diff(values)
    if len(steps) >= 10:
        return bool((steps > 0).all() or (steps < 0).all())
    if len(steps) >= 2:
        return bool(steps[0] >= 1 and (steps == steps[0]).all() and values[0] % 1 == 0)
    return values.tolist() == [0, 1]


@dataclass(frozen=True, eq=False)
class Header:
    """The header's ``rows``, each column's name or "", and ``Source.other_names``."""

    rows: Grid
    names: list[str]
    other_names: dict[str, list[str]]


def read_header(grid: Grid, index: int, rules: int, table: str, notes: list[str]) -> Header:
    """The header that includes the grid's row at ``index``."""
    rows, titles = grid[index : index + 1], _titles(grid, index)
    joined = titles
    for top in (index - 1, index) if rules > 1 else ():
        if 0 <= top < len(grid) - 2 and (
            both := _joined(grid[top : top + HEAD_ROWS], top < index, rules)
        ):
            rows, joined = grid[top : top + 2], both
            examples = [name for name, one in zip(both, titles, strict=True) if name != one]
            notes.append(
                f"{table}: rows {listed((rows.rows + 1).tolist())} together name the columns, "
                f"as in {listed(examples[:2])}."
            )
            break
    names = told_apart(joined, table, notes)
    others = other_names(joined, names)
    # Stored models may know the columns by the one row alone, so its names win.
    for own in *(_titles(rows, at) for at in range(len(rows))), _or_unnamed(titles):
        others |= other_names(own, names)
    return Header(rows, names, others)


def unnamed(place: int) -> str:
    return f"unnamed column {place + 1}"


def _or_unnamed(titles: list[str]) -> list[str]:
    return [title or unnamed(place) for place, title in enumerate(titles)]


def _titles(grid: Grid, index: int) -> list[str]:
    return [cell or "" for cell in grid.cells.row(index)]


def _joined(head: Grid, lower_is_header: bool, rules: int) -> list[str] | None:
    """Names from the first two rows, if they tell more columns apart than either row alone."""
    upper, lower = _titles(head, 0), _titles(head, 1)
    counts, names, group = Counter(lower), [], ""
    has_gaps = any(above and not below for above, below in zip(upper, lower, strict=True))
    for above, below in zip(upper, lower, strict=True):
        below = "" if above and below.lower() in (*MISSING_WORDS, above.lower()) else below
        # A group's name stands over its first column, and reaches to the next name or gap.
        group = (above or group) if below else ""
        # Without gaps, only a name that repeats shows that its column is still in the group.
        names.append(
            f"{group if has_gaps or counts[below] > 1 else above} {below}".strip() or above
        )
    distinct, above_alone, below_alone = (len(set(each) - {""}) for each in (names, upper, lower))
    is_title = above_alone < 2 and bool(upper[0])
    if distinct <= max(above_alone, below_alone) or is_title or head.rows[1] > head.rows[0] + 1:
        return None
    is_header = lower_is_header or (rules > 2 and holds_axis(head.cells[1:]))
    return names if is_header or _holds_names(head[1:], upper) else None


def _holds_names(body: Grid, upper: list[str]) -> bool:
    """Whether the first row names the parts of the groups above it, and is not data."""
    filled, informative, values = kinds_of_cells(body.cells)
    is_number = ~np.isnan(values)
    numeric = is_number[1:].sum(axis=0) > informative[1:].sum(axis=0) / 2
    words = np.flatnonzero(informative[0] & ~is_number[0]).tolist()
    columns = (body.cells.to_series(place) for place in words)
    if any(column[0][0] in "<>" or column[0] in column[1:] for column in columns):
        return False
    if numeric[words].sum() >= 2 and not is_number[0, numeric].any():
        return True
    # Otherwise it must fill just the groups, and any numbers must count: 1, 2, 3 or 2023, 2024.
    pairs = zip(upper, ["", *upper], strict=False)
    continues = np.array([not title or title == before for title, before in pairs]) & filled[0]
    in_group = continues | np.append(continues[1:], False)
    first = np.where(np.isfinite(values[0]), values[0], np.nan)
    steps = np.diff(first)[continues[1:]]
    counts_up = (steps[~np.isnan(steps)] == 1).all() and not np.nan_to_num(first % 1).any()
    has_gap = filled[1:, ~in_group].all(axis=0).any()
    return bool((filled[0] == in_group).all() and has_gap and counts_up)
