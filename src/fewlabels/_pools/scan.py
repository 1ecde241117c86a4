"""A table on disk, as a pool or as rows to predict."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fewlabels._core.errors import InputError
from fewlabels._features.encoding.encoder import Encoder
from fewlabels._pools.pool import Pool
from fewlabels._tables.source import DateOrder, DecimalMark, reading_of
from fewlabels._tables.table import Kind

if TYPE_CHECKING:
    import polars as pl
    from numpy.typing import ArrayLike

    from fewlabels._tables.pieces import Pieces


class Scan:
    """What ``scan`` returns. ``len`` gives its rows."""

    def __init__(
        self,
        table: Pieces,
        wanted: dict[str, Kind | None],
        watched: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        self._table, self._wanted, self._watched = table, wanted, watched

    def __len__(self) -> int:
        return len(self._table)

    def __repr__(self) -> str:
        return f"<Scan of {self._table.head.name}: {len(self):,} rows, {len(self.columns)} columns>"

    @property
    def columns(self) -> list[str]:
        """All the columns' names, the ignored ones too."""
        return self._table.head.frame.columns

    def take(self, rows: ArrayLike) -> pl.DataFrame:
        """The rows at these 0-based positions, with every column as the file has it."""
        positions = np.asarray(rows)
        is_valid = (
            positions.dtype.kind in "iu" and ((positions >= 0) & (positions < len(self))).all()
        )
        if positions.ndim != 1 or (positions.size and not is_valid):
            raise InputError(
                f"rows must list whole-number positions from 0 to {len(self) - 1:,}, "
                "such as a selection's rows."
            )
        with self._watched():
            return self._table.take(positions.astype(np.int64)).frame

    def _pool(self, encoder: Encoder | None, executor: Any) -> tuple[Pool, list[str]]:
        head = self._table.head
        head = replace(head, frame=head.frame[list(self._wanted)], notes=list(head.notes))
        if encoder is not None:
            reading = replace(head.reading, blank=head.reading.blank + encoder.blank)
            head = replace(head, reading=reading)
        table = replace(self._table, head=head, executor=executor)
        with self._watched():
            if encoder is None:
                pool = pool_of_pieces(table, self._wanted)
            else:
                table = table.listed_as(encoder.kinds)
                pool = pool_of_pieces(table, encoder.kinds, [c.name for c in encoder.columns])
        return replace(pool, watched=self._watched), head.notes


def scan(
    path: str | PathLike[str],
    *,
    ignore: str | Sequence[str] = (),
    text: str | Sequence[str] = (),
    blank: Any = None,
    progress: bool = True,
    separator: str | None = None,
    decimal: DecimalMark | None = None,
    dates: DateOrder | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
    vectors: str | PathLike[str] | None = None,
) -> Scan:
    """Open a table of any size, to give to ``select`` or ``predict`` in place of a frame.

    It is read a part at a time, and gives the rows that it would give if it were in memory.

    Parameters
    ----------
    path
        A Parquet file, a folder of them, CSV, TSV or JSON Lines (gzipped or not), .npy or xlsx.
        A folder of pictures gives the column "picture", with their paths in order.
    ignore : str or list of str
        Columns that are not features, such as the target and IDs.
    text : str or list of str
        Columns to read as categories, whatever they hold.
    blank : value, list or dict by column, optional
        Codes that stand for a missing value, such as -999 or ``{"temp": -200}``.
    progress : bool, default=True
        Show a bar during long passes, where standard error is a terminal or a notebook.

    The other parameters mean what the options of ``fewlabels select`` mean.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     np.save(f"{folder}/pool.npy", np.arange(12.0).reshape(6, 2))
    ...     scan(f"{folder}/pool.npy").take([4]).rows()
    [(8.0, 9.0)]
    """
    from fewlabels._core.bar import bar_if_watched
    from fewlabels._tables.reader import open_table

    if not isinstance(path, str | PathLike):
        raise InputError(
            f"scan takes the path of a file or folder, not a {type(path).__name__}. "
            "Give a table that is in memory straight to select or predict."
        )
    reading = reading_of(separator, decimal, dates, encoding, header_row, sheet, vectors, blank)
    watched = bar_if_watched if progress else nullcontext
    with watched():
        table = open_table(Path(path).expanduser(), reading)

    def found(names: str | Sequence[str], purpose: str) -> list[str]:
        return [
            table.head.column(n, purpose) for n in ([names] if isinstance(names, str) else names)
        ]

    ignored, texts = found(ignore, "given to be ignored"), found(text, "given to be read as text")
    kept = [name for name in table.head.frame.columns if name not in ignored]
    if ignored and not kept:
        raise InputError(f"Every column of {table.head.name} is ignored. Keep one to choose by.")
    return Scan(table, {name: "text" if name in texts else None for name in kept}, watched)


def pool_of_pieces(
    table: Pieces, wanted: Mapping[str, Kind | None], order: list[str] | None = None
) -> Pool:
    """The arguments are those of ``as_table``. Notes are added to the head's."""
    from fewlabels._tables.inference.column_types import typed_table
    from fewlabels._tables.inference.piecewise import typed_parts
    from fewlabels._tables.matrices import named_as
    from fewlabels._tables.parsing.blanks import declared_codes

    source = named_as(table.head, order, table.has_names)
    if table.is_whole:
        pool = Pool.of(typed_table(source, wanted)).on(table.executor)
    else:
        pool = Pool(typed_parts(table, wanted, order), executor=table.executor)
    return replace(pool, blank=declared_codes(source))
