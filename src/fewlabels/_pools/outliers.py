"""Find cells so far from the rest of their column that they may be typing errors."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._pools.pool import Pool
from fewlabels._tables.table import Table

# Heavy tails thin out gradually. Only a gap this wide, with few cells past it, is suspect.
_GAP = 200
_MOST_CELLS = 3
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


def find_outliers(pool: Pool, sample: Table, spans: FloatArray) -> list[Outlier]:
    """Screen the columns by their ranges (``spans``), and make a pass only for suspects."""
    outliers = []
    for name, values, span in zip(sample.numeric_names, sample.numbers.T, spans, strict=True):
        values = np.sort(values[~np.isnan(values)].astype(np.float64))
        if len(values) < _LEAST_ROWS:
            continue
        low, typical, high = values[[len(values) // 4, len(values) // 2, -len(values) // 4]]
        usual = max(typical - values[_MOST_CELLS], values[-1 - _MOST_CELLS] - typical)
        if low == high or span < _GAP * usual:
            continue
        distances, rows = pool.summarise(partial(_block_farthest, name, typical), _merge)
        gaps = np.flatnonzero(distances[:-1] > _GAP * distances[1:])
        if len(gaps):
            count = gaps[-1] + 1
            reach = distances[count] * np.sqrt(_GAP)
            outliers.append(Outlier(name, typical, reach, tuple(sorted(rows[:count].tolist()))))
    return outliers


def _block_farthest(
    name: str, typical: float, block: Table, rows: IntArray
) -> tuple[FloatArray, IntArray]:
    return _farthest(np.nan_to_num(np.abs(block.numeric([name])[:, 0] - typical)), rows)


def _merge(*pair: tuple[FloatArray, IntArray]) -> tuple[FloatArray, IntArray]:
    distances, rows = map(np.concatenate, zip(*pair, strict=True))
    return _farthest(distances, rows)


def _farthest(distances: FloatArray, rows: IntArray) -> tuple[FloatArray, IntArray]:
    order = np.argsort(-distances)[: _MOST_CELLS + 1]
    return distances[order], rows[order]
