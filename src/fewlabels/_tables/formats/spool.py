"""Split a large text file once. Later passes, in any order, read a scratch folder."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import InputError
from fewlabels._core.progress import advance
from fewlabels._tables.formats.bytestream import ByteStream
from fewlabels._tables.pieces import Piece, Pieces
from fewlabels._tables.source import Source

_LINE = "\0line"


class _Spool:
    """A folder of cells already split. It lasts as long as any piece that refers to it."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="fewlabels-"))
        self._sent: dict[str, dict[str, Any] | None] = {}
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def __getstate__(self) -> dict[str, Any]:
        # A worker must not be sent the futures of all the files with each one.
        return {"folder": self.folder, "_sent": {}}

    def deliver(self, name: str, client: Any) -> Any:
        """A future of a file's bytes, sent once, or None where the workers can read it."""
        if client.id not in self._sent:
            client.wait_for_workers(1)
            is_shared = all(client.run(os.access, self.folder / name, os.R_OK).values())
            self._sent[client.id] = None if is_shared else {}
        if (futures := self._sent[client.id]) is None:
            return None
        if name not in futures:
            # Scattered data can spill to the workers' disks. A task's stays with the scheduler.
            futures[name] = client.scatter((self.folder / name).read_bytes(), hash=False)
        return futures[name]


def spooled(chunks: Iterator[Source], stream: ByteStream, size: int) -> Pieces:
    """Keep the chunks of a stream, which takes ``size`` bytes on disk."""
    spool, pieces = _Spool(), []
    for number, chunk in enumerate(chunks):
        cells = chunk.frame.with_columns(pl.Series(_LINE, chunk.lines))
        try:
            cells.write_parquet(spool.folder / str(number), compression="lz4", statistics=False)
        except (OSError, pl.exceptions.PolarsError):
            raise InputError(
                f"The cells of {chunk.name} could not be kept in {spool.folder.parent}. Free "
                "as much space there as the text takes, or set TMPDIR to another folder."
            ) from None
        read = partial(_read, spool, number, chunk.emptied())
        pieces.append(Piece(cells.height, read, deliver=partial(spool.deliver, str(number))))
        advance((stream.packed or stream).file.tell(), size)
    return Pieces(chunk.emptied(), pieces).with_head()


def _read(
    spool: _Spool, number: int, shape: Source, columns: list[str], content: bytes | None = None
) -> tuple[pl.DataFrame, IntArray]:
    # By number, since polars takes a name such as * or ^a$ for a pattern.
    places = pl.nth([*map(shape.frame.get_column_index, columns), shape.frame.width])
    try:
        cells = (
            pl.scan_parquet(content or spool.folder / str(number), glob=False)
            .select(places)
            .collect()
        )
    except OSError:
        raise InputError(
            f"The cells of {shape.name} are kept in {spool.folder}, which cannot be read. On a "
            "cluster, let all the workers join first, or save the table as Parquet."
        ) from None
    return cells[columns], cells[_LINE].to_numpy()
