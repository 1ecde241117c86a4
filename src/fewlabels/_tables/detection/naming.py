"""Name the columns from one header row, or from a row of groups and the row below it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from fewlabels._core.errors import listed
from fewlabels._tables.detection.grid import HEAD_ROWS, Grid
from fewlabels._tables.detection.header import holds_axis, kinds_of_cells
from fewlabels._tables.names import other_names, told_apart
from fewlabels._tables.parsing.numbers import MISSING_WORDS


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
