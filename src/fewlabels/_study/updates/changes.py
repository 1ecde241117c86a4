"""What an update changed, in numbers and in words."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fewlabels._core.errors import POOL_ROW, InputError, Naming, counted, listed, quoted
from fewlabels._storage.study_record import ROUNDED
from fewlabels._study.pool.row_hashes import agreeing
from fewlabels._study.sheets import shown
from fewlabels._study.updates.pairing import Pairing
from fewlabels._tables.frames import table_of

_MOST_SHOWN = 8


@dataclass(frozen=True)
class Correction:
    """A cell that differs, in a row that was asked for or has a label."""

    pool_row: int
    column: str
    before: str
    after: str
    id: str | None = None


@dataclass(frozen=True)
class Changes:
    """What ``Study.update`` found. Printed, it is what ``fewlabels update`` says.

    Attributes
    ----------
    added, removed, corrected : int
        Counts of rows. Unless ``is_exact``, only the rows that were asked for or have a label
        were compared, and ``added`` is what makes up the new size.
    columns_gained : dict
        What is done with each new column.
    labels_kept, labels_set_aside : int
        How many of all the removed rows have a label, and how many of those no fit uses.
    labels_returned : int
        Removed rows that are back in the pool, with their labels.
    labels_carried : int
        Labels that the old pool had in its target column, and the new one leaves blank.
    is_changed : bool
        Whether positions, weights and results from before no longer hold.
    """

    rows_before: int
    rows: int
    added: int = 0
    removed: int = 0
    corrected: int = 0
    reordered: bool = False
    is_exact: bool = True
    columns_gained: dict[str, str] = field(default_factory=dict)
    columns_lost: list[str] = field(default_factory=list)
    corrections: list[Correction] = field(default_factory=list)
    labels_kept: int = 0
    labels_set_aside: int = 0
    labels_returned: int = 0
    labels_carried: int = 0
    is_changed: bool = False
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return "\n".join([self.headline, *(f"  {line}" for line in self.details)])

    @property
    def headline(self) -> str:
        counts = {"added": self.added, "removed": self.removed, "corrected": self.corrected}
        parts = [f"{count:,} {what}" for what, count in counts.items() if count]
        parts += ["reordered"] * self.reordered
        size = counted(self.rows, "row")
        if not parts:
            return f"The pool has the same {size} as before."
        had = f", and had {self.rows_before:,}" if self.rows != self.rows_before else ""
        return f"The pool has {size}{had}: {', '.join(parts)}."

    @property
    def details(self) -> list[str]:
        lines = [f"New column {quoted(n)}: {done}." for n, done in self.columns_gained.items()]
        lines += [f"No longer used: {listed(self.columns_lost)}."] * bool(self.columns_lost)
        lines += [
            f"{f'ID {quoted(each.id)}' if each.id else f'{POOL_ROW} {each.pool_row}'}, column "
            f"{quoted(each.column)}: {each.before} is now {each.after}."
            for each in self.corrections[:_MOST_SHOWN]
        ]
        if (more := len(self.corrections) - _MOST_SHOWN) > 0:
            lines.append(f"Rows that were asked for or labelled differ in {more:,} more cells.")
        if self.labels_kept:
            used = self.labels_kept - self.labels_set_aside
            lines.append(
                f"The study keeps the labels of {counted(self.labels_kept, 'removed row')}, and "
                f"fits use {used:,} of them. A row that comes back gets its label again."
            )
        if self.labels_returned:
            lines.append(f"Back with a label from before: {counted(self.labels_returned, 'row')}.")
        if self.labels_carried:
            lines.append(
                f"The study keeps {counted(self.labels_carried, 'label')} that the old pool had "
                "and the new one lacks. To drop one, type failed in its cell of the pool."
            )
        if not self.is_exact:
            lines.append("Only the rows that were asked for or labelled could be compared.")
        return lines


def counts_of(pairing: Pairing) -> Changes:
    old, n_new, whole = pairing.old, len(pairing.pool), pairing.whole
    found = {row: place for row, place in sorted(pairing.places.items()) if row < old.n_rows}
    corrected = len(pairing.differing.keys() & found.keys())
    if whole is None:
        gone = sum(row < old.n_rows for row in old.cells) - len(found)
        removed, places = max(gone, old.n_rows - n_new), np.array([*found.values()])
        is_exact = bool(old.unchanged.all())
    else:
        whole = np.where(np.isin(whole, [*found.values()]), -1, whole)
        whole[[*found]] = [*found.values()]
        kept, is_exact = np.flatnonzero(whole >= 0), True
        is_changed = old.hashes[kept] != pairing.new_hashes.hashes[whole[kept]]
        corrected = len({*kept[is_changed], *pairing.differing} & {*kept})
        removed, places = old.n_rows - len(kept), whole[kept]
    reordered = bool((np.diff(places) < 0).any())
    added = n_new - old.n_rows + removed
    return Changes(old.n_rows, n_new, added, removed, corrected, reordered, is_exact)


def check_settled(pairing: Pairing, old_names: Naming) -> None:
    """Refuse a pairing that is in doubt, and name the rows."""
    pool, name = pairing.pool, pairing.pool.source.name

    def moved(row: int, places: list[int]) -> str:
        return f"the cells of {old_names([row])} are now those of {pool.row_names(places)}"

    def cases(doubts: dict[int, list[int]], describe: Callable[..., str] = moved) -> str:
        some = [describe(row, places) for row, places in list(doubts.items())[:_MOST_SHOWN]]
        more = len(doubts) - _MOST_SHOWN
        return "; ".join(some + [f"and so for {counted(more, 'more row')}"] * (more > 0))

    def nearly(row: int, places: list[int]) -> str:
        names = pairing.columns_of(row)
        old = table_of([pairing.old.cells[row]], {each: pool.kinds[each] for each in names})
        new = pool.table.take(np.array(places[:1]))
        column = names[int(agreeing(old, new, names, ROUNDED)[0].argmin())]
        return (
            f"{old_names([row])} had {shown(old, column, 0)} in {quoted(column)}, where the new "
            f"{pool.row_names(places[:1])} has {shown(new, column, 0)}"
        )

    if pairing.strangers:
        problem = (
            f"its IDs seem to name other rows than before: {cases(pairing.strangers)}. If the "
            'rows were numbered anew, give --id "" to match them by their cells. If the IDs are '
            "right, give --guess."
        )
    elif pairing.twins:
        problem = (
            f"the match is ambiguous, since identical rows cannot be told apart: "
            f"{cases(pairing.twins)}. If a column that the pool had before names each row, give "
            "it with --id. If it does not matter which of them has a label, give --guess."
        )
    elif pairing.unplaced:
        problem = (
            f"the match is ambiguous for {old_names(pairing.unplaced)}, since the study has no "
            "copy of their cells. Put the old pool back, give the new one another name, and update "
            "to that. Or give --guess, which goes by the order of the rows and sets aside the "
            "labels that it cannot place."
        )
    elif pairing.lookalikes:
        problem = (
            "some rows that were asked for or labelled are gone, and new ones differ from them in "
            f"one cell: {cases(pairing.lookalikes, nearly)}. If those cells were "
            "wrong before, give --changed corrected, and the labels follow. If the new rows are "
            "other conditions, give --changed new, and the labels stay with the old cells."
        )
    else:
        return
    raise InputError(f"{name} cannot be taken in, so the study is as it was: {problem}")
