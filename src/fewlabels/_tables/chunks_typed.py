"""Type a table's chunks alike: what earlier rows have settled holds for later ones."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import polars as pl

from fewlabels._tables.cells import as_text, decimal_mark
from fewlabels._tables.dates import read_dates
from fewlabels._tables.source import Reading, Source
from fewlabels._tables.table import Kind, Table
from fewlabels._tables.typed import typed_table


@dataclass
class ChunkTypes:
    """The columns to read, and what is known of them so far.

    Attributes
    ----------
    kinds
        None stands until the first chunk in which the column has a filled cell.
    habits
        The decimal mark and the order of dates, once some cell has shown them.
    """

    kinds: dict[str, Kind | None]
    habits: Reading = field(default_factory=Reading)

    def table(self, source: Source) -> Table:
        """Type the next chunk. Its notes are added to the source's, once for each column."""
        own = replace(source, frame=self._with_plain_numbers(source), notes=[], habits=self.habits)
        table = typed_table(own, self.kinds)
        for name, kind in table.kinds.items():
            if kind != "text" or table.texts[name].null_count() < len(table):
                self.kinds[name] = kind
        said = {_subject(note) for note in source.notes}
        source.notes.extend(note for note in own.notes if _subject(note) not in said)
        if not self.habits.decimal:
            self.habits = replace(self.habits, decimal=decimal_mark(source))
        if not self.habits.dates:
            self._learn_date_order(source)
        return table

    def _with_plain_numbers(self, source: Source) -> pl.DataFrame:
        """Once the decimal mark is known to be a point, one cast reads most columns."""
        frame = source.frame
        if self.habits.decimal != "." or source.reading.decimal == "," or source.separator == ";":
            return frame
        names = [source.column(name) for name, kind in self.kinds.items() if kind == "number"]
        cells = frame[names].select(pl.col(pl.String))
        numbers = cells.cast(pl.Float64, strict=False).fill_nan(None)
        pairs = zip(numbers, cells, strict=True)
        return frame.with_columns(new for new, old in pairs if new.null_count() == old.null_count())

    def _learn_date_order(self, source: Source) -> None:
        columns = (source.frame[source.column(n)] for n, k in self.kinds.items() if k == "date")
        shown = [read_dates(as_text(c)).orders for c in columns if c.dtype == pl.String]
        orders = {source.reading.dates} if source.reading.dates else set().union(*shown)
        if len(orders) == 1:
            self.habits = replace(self.habits, dates=orders.pop())


def _subject(note: str) -> str:
    """What a note is about, without the row or the counts that differ between chunks."""
    _, column, rest = note.partition(", column ")
    return rest.partition(": ")[0] if column else note
