"""runs.csv: each run's values beside what it gave. It is made from the store, and never read."""

from __future__ import annotations

import numpy as np
import polars as pl

from fewlabels._core.atomic import write_atomically
from fewlabels._core.row_names import POOL_ROW
from fewlabels._core.study_files import RUNS
from fewlabels._storage.study_record import Entry
from fewlabels._study.running.recorder import entries_of_runs
from fewlabels._study.state import State
from fewlabels._tables.parsing.text import as_text, cell_text
from fewlabels._tables.writing import csv_bytes, distinct_frame


def write_runs(state: State) -> None:
    """Oldest first, with a line for each measurement of a row that is still in the pool."""
    pool, targets = state.pool, state.record.roles.targets
    runs: dict[tuple[int, int], list[Entry]] = {}
    for entry in entries_of_runs(state):
        if (row := int(state.stored.positions[entry.key])) >= 0:
            runs.setdefault((row, entry.repeat), []).append(entry)
    if not runs:
        return
    rows, own = np.array([row for row, _ in runs]), set(map(pool.source.find, targets))
    columns = [pl.Series(POOL_ROW, rows + 1)]
    columns += [_labels(target, list(runs.values())) for target in targets]
    columns += [as_text(cells) for cells in pool.readable(rows) if cells.name not in own]
    remarks = (dict.fromkeys(entry.remark for entry in run) for run in runs.values())
    columns.append(
        pl.Series("failure", [" ".join(each).strip() or None for each in remarks], pl.String)
    )
    write_atomically(state.folder / RUNS, csv_bytes(distinct_frame(columns), state.record.dialect))


def _labels(target: str, runs: list[list[Entry]]) -> pl.Series:
    labels = [next((each.label for each in run if each.target == target), None) for run in runs]
    if all(label is None or type(label) is float for label in labels):
        return pl.Series(target, labels, pl.Float64)
    return pl.Series(
        target, [None if each is None else cell_text(each) for each in labels], pl.String
    )
