"""Keep a study's pool as it was parsed, so that a text file or a workbook is parsed only once.

The cache is one zip file, which is used only if its key matches: a hash of the pool's bytes, of
the reading options and of the reader's own code. Whatever goes wrong with it, at any moment,
the pool's own file is read instead. The columns that a study hides are blank in it.
"""

from __future__ import annotations

import hashlib
import io
import json
import shutil
import threading
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import polars as pl

from fewlabels import _tables
from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import InputError
from fewlabels._core.files import CACHE_FOLDER, replacing
from fewlabels._core.passes import Part
from fewlabels._core.progress import advance, progress
from fewlabels._pools.inputs import pool_of_pieces
from fewlabels._pools.pool import Pool
from fewlabels._tables.ambiguity import decimal_mark
from fewlabels._tables.formats.bytestream import NPY, PARQUET, XLSX, opened
from fewlabels._tables.frames import only
from fewlabels._tables.pieces import Piece, Pieces
from fewlabels._tables.reader import open_table
from fewlabels._tables.source import Reading, Source
from fewlabels._tables.table import Kind, Table, unguarded
from fewlabels._tables.text import declared_codes

CACHE = Path(CACHE_FOLDER, "pool.zip")

# A smaller file is parsed as fast as a cache is read. Packed files hold about ten times as much.
LEAST_BYTES = 1_000_000
MOST_CELLS = 100_000_000
_CELL_BYTES = 24

# Parquet is the quicker to read, but takes long to write each column.
_MANY_COLUMNS = 100

# Up to this size, what has just been typed is held for the command's other passes.
_HELD_CELLS = 8_000_000

_NOT_IN_HEADER = {"frame", "lines", "positions", "files", "top", "reading", "defaults", "subjects"}


def open_pool(
    folder: Path, data: Any, reading: Reading, executor: Any = None, hidden: list[str] | None = None
) -> Pieces:
    """Open a pool as ``open_table`` does, from the cache if that lacks just ``hidden`` columns.

    A cluster may not see the study's folder, so it always reads the pool.
    """
    is_path = isinstance(data, str | PathLike)
    if executor is not None or reading.vectors or not is_path or not _is_slow_to_read(Path(data)):
        return open_table(data, reading, name="The pool", executor=executor)
    kept = PoolCache(folder / CACHE, Path(data), reading)
    return _Cached(**vars(kept.cells(hidden)), cache=kept)


def typed_pool(
    cells: Pieces, wanted: Mapping[str, Kind | None], order: list[str] | None = None
) -> Pool:
    """Type a pool as ``pool_of_pieces`` does, from the cache if that has these columns."""
    if not isinstance(cells, _Cached) or not cells.cache:
        return pool_of_pieces(cells, wanted, order)
    if (pool := cells.cache.typed(cells, wanted)) is not None:
        return replace(pool, blank=declared_codes(cells.head))
    pool = pool_of_pieces(cells, wanted)
    if cells.is_whole or len(cells) * len(wanted) > _HELD_CELLS:
        return pool
    return replace(pool, parts=[replace(part, load=cache(part.load)) for part in pool.parts])


def keep_pool(cells: Pieces, typed: Pool, hidden: list[str]) -> None:
    """Call it once the study's folder exists, with what ``open_pool`` gave and its features."""
    if isinstance(cells, _Cached) and cells.cache:
        cells.cache.keep(cells, typed, hidden)


def with_hidden(cells: Pieces) -> Pieces:
    """What ``open_pool`` gave, with the hidden columns filled in."""
    return cells.cache.parsed() if isinstance(cells, _Cached) and cells.cache else cells


@dataclass(frozen=True, eq=False)
class _Cached(Pieces):
    """The header of a pool's cache."""

    cache: PoolCache | None = None


class PoolCache:
    """The cache of one pool, as its file is at this moment."""

    def __init__(self, path: Path, pool: Path, reading: Reading) -> None:
        self._path, self._pool, self._reading = path, pool, reading
        self._key = self._key_now()
        self._zip: ZipFile | None = None
        self._has_served = False
        self._header: dict[str, Any] = {}
        self._parsed: tuple[Pieces, Pool] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        # An open file cannot travel to another process, and a table can do without its cache.
        return type(None), ()

    def parsed(self) -> Pieces:
        return open_table(self._pool, self._reading)

    def cells(self, hidden: list[str] | None) -> Pieces:
        # Damage can raise nearly anything. The file stays open, so deleting it does no harm.
        with suppress(Exception):
            self._zip = ZipFile(self._path)
            self._header = json.loads(self._zip.read("header"))
            if (self._header["key"], self._header["hidden"]) == (self._key, hidden):
                frame, lines = self._frame("head", None)
                stored = deepcopy(self._header["head"])
                stored["folder"] = self._pool.resolve().parent
                head = Source(frame=frame, lines=lines, reading=self._reading, **stored)
                if len(frame) == sum(counts := self._header["counts"]):
                    return Pieces.held(head)
                pieces = [Piece(n, partial(self._piece, at)) for at, n in enumerate(counts)]
                return Pieces(head, pieces)
        self._zip, cells = None, self.parsed()
        names = (each.name for each in fields(Source) if each.name not in _NOT_IN_HEADER)
        stored = {name: deepcopy(getattr(cells.head, name)) for name in names}
        self._header = {"key": self._key, "head": stored | {"folder": None}}
        return cells

    def typed(self, cells: Pieces, wanted: Mapping[str, Kind | None]) -> Pool | None:
        """The typed pool, or None unless these columns were kept with these kinds."""
        if not self._zip or not wanted or not wanted.items() <= self._header["kinds"].items():
            return None
        self._has_served, notes = True, self._header["notes"]
        cells.head.notes.extend(note for name in wanted for note in notes.get(name, ()))
        counts = self._header["counts"]
        loads = [partial(self._table, at, list(wanted)) for at in range(len(counts))]
        if cells.is_whole:
            return Pool.of(loads[0]())
        return Pool(list(map(Part, np.cumsum([0, *counts]).tolist(), counts, loads)))

    def keep(self, cells: Pieces, typed: Pool, hidden: list[str]) -> None:
        """Write the cache, unless it was just read, or the disk has little room or refuses."""
        n_cells = len(cells) * cells.head.frame.width
        if self._has_served or n_cells > MOST_CELLS:
            return
        with suppress(OSError, _Unfit):
            self._path.parent.mkdir(exist_ok=True)
            for old in self._path.parent.glob(f"*{CACHE.name}*"):
                old.unlink()
            if shutil.disk_usage(self._path.parent).free < 3 * _CELL_BYTES * n_cells:
                return
            progress("Keeping the parsed rows")
            self._path.with_name(".gitignore").write_text("*\n")
            with replacing(self._path) as file, ZipFile(file, "w") as archive:
                self._write(archive, cells, typed, hidden)
                if self._key_now() != self._key:
                    raise _Unfit

    def _write(self, archive: ZipFile, cells: Pieces, typed: Pool, hidden: list[str]) -> None:
        head, blank = cells.head, {*map(cells.head.find, hidden)}

        def shown(frame: pl.DataFrame) -> list[pl.Series]:
            return [own.clear(len(own)) if own.name in blank else own for own in frame]

        # A hidden column may be all that shows the decimal mark.
        if blank and decimal_mark(head) != decimal_mark(
            replace(head, frame=pl.DataFrame(shown(head.frame)), top=None)
        ):
            raise _Unfit
        columns = head.frame.columns
        archive.writestr("head", _packed([*shown(head.frame), pl.Series(head.lines)]))
        for at, (piece, part) in enumerate(zip(cells.pieces, typed.parts, strict=True)):
            if (table := part.load()).wide is not None:
                raise _Unfit
            if not cells.is_whole:
                frame, lines = piece.read(columns)
                archive.writestr(f"cells-{at}", _packed([*shown(frame), pl.Series(lines)]))
            archive.writestr(f"numbers-{at}", np.asarray(table.numbers, "<f8").tobytes("F"))
            archive.writestr(f"texts-{at}", _packed(list(table.texts.values())))
            advance(at + 1, len(cells.pieces))
        # A first reading may say more of a column than one whose kind is known.
        said, notes = {*map(unguarded, cells.head.subjects.values())}, {}
        for name in (name for name in table.kinds if unguarded(cells.head.column(name)) in said):
            alone = replace(cells, head=replace(cells.head, notes=[]))
            pool_of_pieces(alone, {name: table.kinds[name]})
            notes[name] = alone.head.notes
        header = {
            "columns": columns,
            "hidden": hidden,
            "counts": [piece.n_rows for piece in cells.pieces],
            "kinds": table.kinds,
            "precision": table.precision.tolist(),
            "notes": notes,
        }
        archive.writestr("header", json.dumps(self._header | header))

    def _frame(self, member: str, columns: list[str] | None) -> tuple[pl.DataFrame, IntArray]:
        assert self._zip
        places = {name: at for at, name in enumerate(self._header["columns"])}
        names = columns or list(places)
        *cells, lines = _unpacked(
            self._zip.read(member), [*map(places.__getitem__, names), len(places)]
        )
        return pl.DataFrame(dict(zip(names, cells, strict=True))), lines.to_numpy()

    def _piece(self, at: int, columns: list[str]) -> tuple[Any, IntArray | None]:
        try:
            return self._frame(f"cells-{at}", columns)
        except Exception:
            return self._parsed_again()[0].pieces[at].read(columns)

    def _table(self, at: int, names: list[str]) -> Table:
        try:
            assert self._zip
            kinds, precision = self._header["kinds"], np.array(self._header["precision"])
            numbers = np.frombuffer(self._zip.read(f"numbers-{at}"), "<f8")
            numbers = numbers.reshape(len(precision), self._header["counts"][at]).T
            words = [name for name, kind in kinds.items() if kind == "text"]
            texts = _unpacked(self._zip.read(f"texts-{at}"), list(range(len(words))))
            table = Table(
                kinds,
                numbers,
                precision,
                {n: t.alias(n) for n, t in zip(words, texts, strict=True)},
            )
        except Exception:
            table = self._parsed_again()[1].parts[at].load()
        return replace(only(table, names), folder=self._pool.resolve().parent)

    def _parsed_again(self) -> tuple[Pieces, Pool]:
        """Parse the pool's file after all, since damage may first show in the middle of a pass."""
        with self._lock:
            if self._parsed is None:
                with suppress(OSError):
                    self._path.unlink()
                cells = self.parsed()
                if self._key_now() != self._key:
                    raise InputError(f"{self._pool} has changed since it was opened. Start again.")
                self._parsed = cells, pool_of_pieces(cells, self._header["kinds"])
            return self._parsed

    def _key_now(self) -> str:
        """The size and the time of a file can stay the same when its content changes."""
        key = hashlib.sha256(repr((self._pool.name, self._reading, pl.__version__)).encode())
        for code in Path(__file__), *sorted(Path(_tables.__file__).parent.rglob("*.py")):
            key.update(code.read_bytes())
        with self._pool.open("rb") as file:
            return hashlib.file_digest(file, lambda: key).hexdigest()


class _Unfit(Exception):
    """What was being written must not become the cache."""


def _is_slow_to_read(path: Path) -> bool:
    if not path.is_file():
        return False
    with opened(path, allow_stdin=False) as stream:
        is_packed = stream.packed or stream.head.startswith(XLSX)
        is_large = path.stat().st_size * (10 if is_packed else 1) >= LEAST_BYTES
        return is_large and not stream.head.startswith((NPY, PARQUET))


def _packed(columns: list[pl.Series]) -> bytes:
    """Columns go by number, since polars takes a name such as * or ^a$ for a pattern."""
    frame = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
    if len(columns) > _MANY_COLUMNS:
        frame.write_ipc(content := io.BytesIO(), compression="lz4")
    else:
        frame.write_parquet(content := io.BytesIO(), compression="lz4", statistics=False)
    return content.getvalue()


def _unpacked(content: bytes, places: list[int]) -> list[pl.Series]:
    names = list(map(str, places))
    read = pl.read_parquet if content.startswith(PARQUET) else pl.read_ipc
    return read(content, columns=names)[names].get_columns() if names else []
