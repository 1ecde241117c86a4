"""Tell a table's column names from the titles above them and the data below."""

from string import ascii_uppercase

import numpy as np
import polars as pl

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.errors import InputError
from fewlabels._tables.detection.grid import Grid
from fewlabels._tables.parsing.numbers import is_missing, read_numbers
from fewlabels._tables.parsing.times import read_times
from fewlabels._tables.source import folded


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
