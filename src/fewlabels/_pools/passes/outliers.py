"""Find cells so far from the rest of their column that they may be typing errors."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._pools.passes.moments import EXTREMES, Moments
from fewlabels._pools.pool import Pool
from fewlabels._tables.table import Table

# Heavy tails thin out gradually. Only a gap this wide, with few cells past it, is suspect.
_GAP = 200
_MOST_CELLS = EXTREMES - 1
_LEAST_ROWS = 20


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


# By column: the distances of its farthest cells, descending, and their positions.
_Farthest = dict[str, tuple[FloatArray, IntArray]]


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
    for name, (distances, rows) in pool.summarise(partial(_in_block, suspects), _merge).items():
        gaps = np.flatnonzero(distances[:-1] > _GAP * distances[1:])
        if len(gaps):
            count = gaps[-1] + 1
            reach, found = distances[count] * np.sqrt(_GAP), sorted(rows[:count].tolist())
            outliers.append(Outlier(name, suspects[name], reach, tuple(found)))
    return outliers


def _in_block(typical: dict[str, float], block: Table, rows: IntArray) -> _Farthest:
    return {
        name: _farthest(np.nan_to_num(np.abs(block.numeric([name])[:, 0] - value)), rows)
        for name, value in typical.items()
    }


def _merge(first: _Farthest, second: _Farthest) -> _Farthest:
    return {
        name: _farthest(np.r_[distances, second[name][0]], np.r_[rows, second[name][1]])
        for name, (distances, rows) in first.items()
    }


def _farthest(distances: FloatArray, rows: IntArray) -> tuple[FloatArray, IntArray]:
    some = np.argpartition(-distances, min(_MOST_CELLS, len(rows) - 1))[: _MOST_CELLS + 1]
    order = some[np.argsort(-distances[some])]
    return distances[order], rows[order]
