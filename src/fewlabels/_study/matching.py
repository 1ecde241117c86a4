"""Match a returned sheet's rows to the pool's, however it was sorted or saved."""

import numpy as np
import polars as pl

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import InputError, quoted
from fewlabels._study.pool import POOL_ROW, WEIGHT, StudyPool
from fewlabels._tables.cells import as_text
from fewlabels._tables.numbers import read_numbers
from fewlabels._tables.source import Source

UNMATCHED = -1

_WITNESS_COLUMNS = 8
_MOST_INQUIRIES = 50


def find_column(sheet: Source, name: str) -> str | None:
    """Find a column, also behind the apostrophe that kept its name from being a formula."""
    return sheet.find(name) or sheet.find(f"'{name}")


def match_rows(sheet: Source, pool: StudyPool, asked: IntArray) -> IntArray:
    """The pool position of each of the sheet's rows, or UNMATCHED."""
    by_id = _by_id(sheet, pool, asked)
    name = sheet.find(POOL_ROW)
    if name is None:
        if by_id is None:
            raise InputError(
                f"{sheet.name} has lost its {POOL_ROW} column, which ties labels to the pool. "
                "Put it back."
            )
        return by_id

    cells = as_text(sheet.frame[name])
    numbers = read_numbers(cells)
    # Of 1.234 and 1234, only one is a row's number.
    point = numbers.values(".")
    positions = np.where(point % 1 == 0, point, numbers.values(",")) - 1
    known = np.isin(positions, asked)
    if (strange := ~known & ~np.isnan(positions)).any():
        row = int(strange.argmax())
        raise InputError(
            f"{sheet.place(row, name)}: {quoted(cells[row])} is not a row that was asked for. "
            "Restore the number. Labels for other rows belong in the pool's target column."
        )
    matched = np.where(known, positions, UNMATCHED).astype(np.int64)

    for other in by_id, _by_values(sheet, pool, matched, asked):
        if other is not None and (torn := known & (other != UNMATCHED) & (other != matched)).any():
            row = int(torn.argmax())
            raise InputError(
                f"{sheet.name}, {sheet.row(row)}: {POOL_ROW} is {matched[row] + 1}, but the other "
                f"cells are those of {POOL_ROW} {other[row] + 1}. Some columns were probably "
                "sorted without the rest. Undo that, and sort whole rows only."
            )
    return matched if by_id is None else np.where(known, matched, by_id)


def _by_id(sheet: Source, pool: StudyPool, asked: IntArray) -> IntArray | None:
    if pool.ids is None:
        return None
    own = pool.ids.name
    name = find_column(sheet, f"{own} (pool)" if own.casefold() in (POOL_ROW, WEIGHT) else own)
    if name is None:
        return None
    positions: dict[str, int] = {}
    for position, key in zip(asked.tolist(), _id_keys(pool.ids[asked]), strict=True):
        positions[key] = UNMATCHED if key in positions else position
    keys = _id_keys(as_text(sheet.frame[name]))
    return np.array([positions.get(key, UNMATCHED) for key in keys], dtype=np.int64)


def _id_keys(ids: pl.Series) -> list[str]:
    """What is left of IDs after a spreadsheet program has taken 007 for 7 and 1E5 for 100000.

    It keeps 15 digits at best, so IDs that agree in their first 14 are not told apart.
    """
    ids = ids.fill_null("").str.strip_prefix("'")
    numbers = read_numbers(ids).values(".").tolist()
    return [
        text.casefold() if np.isnan(number) else f"{number:.13e}"
        for text, number in zip(ids, numbers, strict=True)
    ]


def _by_values(sheet: Source, pool: StudyPool, matched: IntArray, asked: IntArray) -> IntArray:
    """For rows whose numbers are not their own, the asked row whose numbers they are."""
    found = np.full(len(matched), UNMATCHED)
    used = pool.prepared.features.encoder.used
    names = [c.name for c in used if c.kind == "number" and c.name in sheet.frame.columns]
    names = [name for name in names if name not in (POOL_ROW, WEIGHT)][:_WITNESS_COLUMNS]
    if len(names) < 2:
        return found
    readings = [read_numbers(as_text(sheet.frame[name])) for name in names]
    point, comma = (np.array([each.values(mark) for each in readings]).T for mark in (".", ","))

    def agree(rows: int | slice, positions: IntArray) -> np.ndarray:
        theirs = pool.table.take(positions).numeric(names)
        close = [np.isclose(v[rows], theirs, 1e-9, 0, equal_nan=True) for v in (point, comma)]
        return np.asarray((close[0] | close[1]).all(axis=1))

    foreign = (matched != UNMATCHED) & ~agree(slice(None), np.maximum(matched, 0))
    others = []
    for row in np.flatnonzero(foreign)[:_MOST_INQUIRIES].tolist():
        others += [(row, owner) for owner in asked[agree(row, asked)][:1]]
    # One lookalike can come from rounding on saving. A sort displaces rows in pairs at least.
    displaced = set(matched[foreign].tolist())
    for row, owner in others:
        if owner in displaced:
            found[row] = owner
    return found
