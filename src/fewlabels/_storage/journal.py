"""labels.jsonl: labels with who gave them and when, one to a line. It only ever grows.

The first line holds the format's version, and the fields of ``Entry`` are the format. The file
has a lock of its own, so a label can be saved while a fit holds the study.
"""

from __future__ import annotations

import getpass
import os
import secrets
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from io import FileIO
from pathlib import Path
from typing import Literal

from msgspec import DecodeError, Struct, field, json

from fewlabels._core.atomic import write_atomically
from fewlabels._core.errors import InputError
from fewlabels._core.locking import holding_lock
from fewlabels._labels.targets import Class
from fewlabels._storage.study_record import Count, Name
from fewlabels._storage.versions import migrated

JOURNAL = "labels.jsonl"

_HEADER = b'{"format":1}\n'
_LOCK_SECONDS = 20


def user_name() -> str:
    """Empty where the system has no name for the user."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return ""


def timestamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(UTC)).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What somebody said of one row and target.

    Attributes
    ----------
    row : int
        The position, in the ``edition`` of the pool.
    repeat : int
        How often the row had been asked for before.
    kind : str
        Only a "label" is fitted. An "opinion" is another person's, to set beside the ``first``.
        A "note" has no label, and serves for its remark or for what it replaces. "told" says
        who gave a label that is kept in study.json.
    label : number, text, boolean, list or None
        As for ``Study.tell``: None marks a failure, and a list holds replicates.
    is_class : bool
        Whether the label was given as a class, though it may look like a number.
    replaces : tuple of str
        The ids of earlier entries, which no longer count.
    overrules : tuple
        Labels that the pool, a sheet or Python has for the row, and that no longer count.
    """

    row: Count
    target: Name
    label: Class | list[Class] | None
    kind: Literal["label", "opinion", "note", "told"] = "label"
    is_class: bool = False
    remark: str = ""
    who: str = field(default_factory=user_name)
    when: str = field(default_factory=timestamp)
    source: str
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    replaces: tuple[str, ...] = ()
    overrules: tuple[Class, ...] = ()
    first: Class | None = None
    repeat: Count = 0
    edition: Count = 0

    @property
    def cells(self) -> Sequence[Class | None]:
        return self.label if isinstance(self.label, list) else [self.label]


_DECODER = json.Decoder(Entry)


def standing(entries: Sequence[Entry]) -> list[Entry]:
    """Those in force, oldest first. An entry that was sent twice counts once."""
    replaced = {each for entry in entries for each in entry.replaces}
    return list({entry.id: entry for entry in entries if entry.id not in replaced}.values())


def read_journal(folder: Path) -> list[Entry]:
    """Every entry, but for a last line that a crash left unfinished."""
    path = folder / JOURNAL
    try:
        *lines, last = path.read_bytes().split(b"\n")
    except FileNotFoundError:
        return []
    entries = []
    for number, line in enumerate([*lines, last] if _is_whole(last) else lines, 1):
        try:
            if number == 1:
                migrated(json.decode(line), [], str(path))
            elif line.strip():
                entries.append(_DECODER.decode(line))
        except InputError:
            raise
        except ValueError as error:
            raise InputError(
                f"{path}, line {number}, is damaged ({error}). Correct that line, or restore the "
                "file from a backup. The other lines are whole."
            ) from None
    return entries


def append(folder: Path, entries: Sequence[Entry]) -> None:
    """Return once the entries are on disk. After an OSError, none of them is."""
    if not entries:
        return
    path, content = folder / JOURNAL, json.Encoder().encode_lines(entries)
    with holding_lock(folder / ".labels.lock", path, _LOCK_SECONDS):
        if not path.exists() or not path.stat().st_size:
            write_atomically(path, _HEADER + content)
            return
        with FileIO(path, "r+") as file:
            end = _mended_end(file)
            try:
                while content:
                    content = content[file.write(content) :]
                os.fsync(file.fileno())
            except OSError as error:
                with suppress(OSError):
                    file.truncate(end)
                raise OSError(error.errno, error.strerror, str(path)) from error


def _mended_end(file: FileIO) -> int:
    """Go to the end, having closed a last line that is whole or dropped one that is not."""
    file.seek(-1, os.SEEK_END)
    if file.read(1) != b"\n":
        file.seek(0)
        if _is_whole(last := file.readall().rpartition(b"\n")[2]):
            file.write(b"\n")
        else:
            file.truncate(file.seek(-len(last), os.SEEK_END))
    return file.tell()


def _is_whole(line: bytes) -> bool:
    try:
        return isinstance(json.decode(line), dict)
    except (DecodeError, UnicodeError):
        return False
