"""Notice columns that may be misread, and cells that may be mistyped."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.errors import counted, listed, quoted
from fewlabels._features.column_encoders import column_encoder, looks_like_smiles
from fewlabels._features.columns import Column
from fewlabels._pools.moments import EXTREMES, Moments
from fewlabels._pools.pool import Pool
from fewlabels._pools.profile import Profile
from fewlabels._tables.formats.pictures import left_out
from fewlabels._tables.table import Table

_CODE_NAME = re.compile(
    r"(?:^| )(?:\w*codes?|zip\d?|postal|plz|postleitzahl|cep|fips|geoid|naics|sku|id|cd)(?: |$)"
)
_AMOUNT_NAME = re.compile(r"\b(?:n|num|count|lines|size|length|time|per|ms|ppm|ppb|mg|mm)\b")
_NINES = re.compile(r"-?9{2,}[0-9]?(?:\.9+)?|-?8{3,}|-?7{3,}")

# A code lies this many times the other values' spread beyond them: less, if it is spelt like one.
_FAR, _FAR_FOR_NINES = 4.0, 0.5

# With fewer different values, the far one may be a level of the design, such as the top dose.
_LEAST_VALUES = 10

# Heavy tails thin out gradually. Only a gap this wide, with few cells past it, is suspect.
_GAP = 200
_MOST_CELLS = EXTREMES - 1
_LEAST_ROWS = 20


def misreadings(columns: Sequence[Column], profile: Profile) -> list[str]:
    """Notes on the used ``columns``: codes for a blank, codes used as amounts, and errors."""
    sample, notes, code_like = profile.sample, [], []
    numbers = {
        c.name for c in columns if c.kind == "number" and c.role == "value" and not c.spacing
    }
    codes: dict[float, list[str]] = {}
    # Most columns of measurements have no extreme that repeats.
    ends = profile.moments.lows[0], profile.moments.highs[0]
    repeats = np.max([np.count_nonzero(sample.numbers == end, axis=0) for end in ends], axis=0)
    for name, values, count in zip(sample.numeric_names, sample.numbers.T, repeats, strict=True):
        if name in numbers:
            for code in _missing_codes(values) if count > 1 else ():
                codes.setdefault(code, []).append(name)
            if _is_named_as_code(name) and not np.nan_to_num(values % 1).any():
                code_like += [name] if len(np.unique(values)) > 2 else []
    for code, names in codes.items():
        notes.append(
            f"{_columns(names)}: the value {code:.7g} repeats far from all the others, and is used "
            f"as a number. If it means that there is no value, start again with --blank "
            f"{code:.7g}, or empty those cells."
        )
    if code_like:
        notes.append(
            f"{_columns(code_like)}: named like a code, but the whole numbers are used as amounts. "
            f"If they name places or kinds, start again with --text {quoted(code_like[0])}, or "
            "give a frame's column a categorical type."
        )
    return notes + [note for column in columns for note in _error_notes(column, profile)]


def unreadable(pool: Pool, columns: Sequence[Column]) -> tuple[IntArray, list[str]]:
    """The rows with a picture or a molecule that cannot be read, and notes that name the cells."""
    rows, notes = [], []
    for column in (column for column in columns if column.embedding):
        found = pool.summarise(partial(_faults, column), operator.add)
        rows += [row for row, _, _ in found]
        named = left_out([(cell, fault) for _, cell, fault in found], "row")
        notes += [f"Column {quoted(column.name)}: {n} Correct or empty such cells." for n in named]
    return np.unique(np.array(rows, np.int64)), notes


def _faults(column: Column, block: Table, rows: IntArray) -> list[tuple[int, str, str]]:
    encoder = column_encoder(column.embedding)
    keys = encoder.learn(block, column.name)
    cells = zip(rows, block.texts[column.name], strict=True)
    return [(row, cell, fault) for row, cell in cells if (fault := encoder.faults.get(keys[cell]))]


def smiles_notes(columns: Sequence[Column], sample: Table) -> list[str]:
    """Offer the option for SMILES that are left out, wholly or as rare categories."""
    lost = (c for c in columns if not c.embedding and (c.role == "unused" or None in c.levels))
    return [
        f"Column {quoted(c.name)} looks like SMILES, but its molecules' structures are not used. "
        f"To use them, start again with --molecules {quoted(c.name)} (molecules= in Python)."
        for c in lost
        if c.kind == "text" and looks_like_smiles(sample.texts[c.name])
    ]


def _columns(names: list[str]) -> str:
    return f"Column{'s' * (len(names) > 1)} {listed(names)}"


def _is_named_as_code(name: str) -> bool:
    """Whether a column's name suggests codes, and not amounts.

    >>> [_is_named_as_code(n) for n in ("ZipCode", "store_id", "acid", "lines of code")]
    [True, True, False, False]
    """
    words = " ".join(re.findall(r"[^\W_]+", re.sub("([a-z])([A-Z])", r"\1 \2", name).lower()))
    return bool(_CODE_NAME.search(words)) and not _AMOUNT_NAME.search(words)


def _missing_codes(values: NDArray[Any]) -> list[float]:
    """The extremes that repeat, and lie beyond a wide gap. There may be several: -999, -888."""
    distinct, counts = np.unique(values[~np.isnan(values)].astype(np.float64), return_counts=True)
    found = []
    for side in (1, -1) if len(distinct) > _LEAST_VALUES else ():
        ordered, repeats = distinct[::side], counts[::side]
        spread = np.ptp(np.quantile(distinct[2:-2], [0.1, 0.9]))
        for last in 1, 0:
            code, gap = ordered[last], abs(ordered[last + 1] - ordered[last])
            is_nines = bool(_NINES.fullmatch(f"{code:.7g}"))
            # Among amounts that are never negative, it need only stand clear of their steps.
            is_sign = code < 0 <= ordered[last + 1] and gap > _FAR * np.median(np.diff(distinct))
            is_far = gap > (_FAR_FOR_NINES if is_nines else _FAR) * spread
            if (
                (repeats[: last + 1] > 1).all()
                and (is_nines or not code % 1)
                and (is_far or is_sign)
            ):
                found += ordered[: last + 1].tolist()
                break
    return found


def _error_notes(column: Column, profile: Profile) -> list[str]:
    if not (counts := profile.counts.get(column.name)):
        return []
    from fewlabels._tables.numbers import SPREADSHEET_ERRORS

    errors = {text: n for text, n in counts.items() if text.lower() in SPREADSHEET_ERRORS}
    if not errors:
        return []
    return [
        f"Column {quoted(column.name)}: the spreadsheet error {listed(errors, most=3)}, in "
        f"{counted(sum(errors.values()), 'cell')}, is used as a category. Correct the formula, or "
        f"start again with --blank {quoted(min(errors))}."
    ]


@dataclass(frozen=True)
class Outlier:
    """The cells of one column that are farther than ``reach`` from its ``typical`` value."""

    column: str
    typical: float
    reach: float
    rows: tuple[int, ...]

    def cells_in(self, table: Table) -> BoolArray:
        """Mark the rows of any table that have such a cell."""
        return np.abs(table.numeric([self.column])[:, 0] - self.typical) > self.reach


def find_outliers(pool: Pool, sample: Table, moments: Moments) -> list[Outlier]:
    """Screen the columns by their extremes, and make a pass only if some are suspect."""
    suspects = {}
    ends = zip(moments.lows.T, moments.highs.T, strict=True)
    for name, values, (lows, highs) in zip(
        sample.numeric_names, sample.numbers.T, ends, strict=True
    ):
        values = np.sort(values[~np.isnan(values)].astype(np.float64))
        if len(values) < _LEAST_ROWS:
            continue
        low, typical, high = values[[len(values) // 4, len(values) // 2, -len(values) // 4]]
        usual = max(typical - values[_MOST_CELLS], values[-1 - _MOST_CELLS] - typical)
        if len(lows) > _MOST_CELLS:
            usual = np.nanmax([usual, typical - lows[_MOST_CELLS], highs[_MOST_CELLS] - typical])
        if low < high and highs[0] - lows[0] >= _GAP * usual:
            suspects[name] = typical
    if not suspects:
        return []

    outliers = []
    distances, rows = map(np.vstack, zip(*pool.each(partial(_farthest, suspects)), strict=True))
    for (name, typical), own, positions in zip(suspects.items(), distances.T, rows.T, strict=True):
        order = np.argsort(-own)[:EXTREMES]
        if len(gaps := np.flatnonzero(own[order[:-1]] > _GAP * own[order[1:]])):
            count = gaps[-1] + 1
            reach, found = own[order[count]] * np.sqrt(_GAP), positions[order[:count]]
            outliers.append(Outlier(name, typical, reach, tuple(sorted(found.tolist()))))
    return outliers


def _farthest(
    typical: dict[str, float], block: Table, rows: IntArray
) -> tuple[FloatArray, IntArray]:
    """For each column, the distances of a block's farthest cells, and their positions."""
    distances = np.nan_to_num(np.abs(block.numeric([*typical]) - np.array([*typical.values()])))
    some = np.argpartition(-distances, min(_MOST_CELLS, len(rows) - 1), axis=0)[:EXTREMES]
    return np.take_along_axis(distances, some, axis=0), rows[some]
