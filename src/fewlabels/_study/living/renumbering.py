"""Give a record the positions of a new pool, and keep the rows that have left it."""

from __future__ import annotations

from collections.abc import Container

import numpy as np
from msgspec import structs

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import InputError
from fewlabels._features.encoding.columns import Column
from fewlabels._features.families.mapped import Mapped
from fewlabels._pools.passes.profile import with_profile
from fewlabels._storage.known_rows import PoolLabels
from fewlabels._storage.row_numbers import renumbered
from fewlabels._storage.study_record import Record, RemovedRow
from fewlabels._study.living.pairing import Pairing
from fewlabels._tables.cells import Cell, holds, row_cells
from fewlabels._tables.table import Table

MAX_REMOVED_CELLS = 2_000_000

# A page that is still open may correct a label of the pool's own column, so up to this many
# of those rows are followed too.
_MOST_FOLLOWED = 20_000


def moved_to(
    record: Record,
    pairing: Pairing,
    changed: Container[int],
    before: PoolLabels,
    after: PoolLabels,
    named: IntArray,
) -> tuple[Record, dict[int, int]]:
    """The record's next edition, and each known row's position in it.

    ``before`` and ``after`` are the labels in the old and the new pool's own columns.
    """
    old, pool, places = pairing.old, pairing.pool, pairing.places
    gone = [row for row in sorted(old.cells) if row not in places]
    if sum(len(old.cells[row]) for row in gone) > MAX_REMOVED_CELLS:
        raise InputError(
            f"{pool.source.name} lacks {len(gone):,} rows that have labels, and a study keeps "
            f"{MAX_REMOVED_CELLS:,} cells of removed rows. Leave them in the pool."
        )
    sample, columns = with_profile(pool.table, None).profile.sample, pool.columns
    may_use = record.uses_removed and not isinstance(pool.family, Mapped)
    fits = {row: all(_fits(old.cells[row], c, sample) for c in columns) for row in gone if may_use}
    gone.sort(key=lambda row: not fits.get(row))
    move = places | {row: len(pool) + index for index, row in enumerate(gone)}

    # A row that has not moved before had today's position in every edition.
    followed = move if len(move) <= _MOST_FOLLOWED else named.tolist()
    moving = [row for row in followed if move[row] != row]
    moved = [
        {row: row for row in sorted({*moving} - {*own.values()})} | own
        for own in [*record.moved, {}]
    ]
    batches = [
        structs.replace(
            batch,
            edition=record.edition if batch.edition is None else batch.edition,
            corrected=[r for r in batch.rows if r in changed or r in batch.corrected],
        )
        for batch in record.batches
    ]
    carried = {
        target: {
            row: label
            for row, label in (record.carried.get(target, {}) | before.get(target, {})).items()
            if move[row] not in after.get(target, {})
        }
        for target in record.roles.targets
    }
    record = structs.replace(
        record,
        moved=moved,
        batches=batches,
        carried={target: own for target, own in carried.items() if own},
        removed=[RemovedRow(old.cells[row], fits.get(row, False)) for row in gone],
    )
    return renumbered(record, move.__getitem__), move


def _fits(cells: dict[str, Cell], column: Column, sample: Table) -> bool:
    """Whether a removed row is of a kind that the pool still has, as far as this column goes.

    Otherwise its label would be fitted to guessed cells, or sway the fit from far outside.
    """
    name, cell = column.name, cells.get(column.name)
    if column.role == "unused":
        is_constant = column.treatment.endswith("it is constant") and cell is not None
        return not is_constant or row_cells(sample, 0)[name] in (cell, None)
    if not holds(cells, name, column.kind):
        return False
    if column.role == "category":
        return cell is None or cell in column.levels or None in column.levels
    if column.role != "value" or not isinstance(cell, int | float):
        return True
    if column.spacing == "log":
        cell = float(np.log(cell)) if cell > 0 else np.inf
    return abs(cell - column.center) <= 2 * column.extent * column.scale
