"""Change a study folder so that no crash, full disk or second command can damage it.

Replacing study.json is the one step that commits a change. A new sheet waits under a
hidden name until then, and whoever next takes the lock finishes moving it into place.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fewlabels._core.atomic import durable_rename, scratch_name, write_atomically
from fewlabels._core.errors import InputError
from fewlabels._core.locking import holding_lock
from fewlabels._core.progress import progress
from fewlabels._storage.study_file import RECORD, read_record, record_bytes
from fewlabels._storage.study_record import Record

_LOCK = ".lock"
_LOCK_SECONDS = 300


def check_unused(folder: Path) -> None:
    """Refuse a path that holds anything. An empty folder has nothing to lose."""
    if not folder.exists() and not folder.is_symlink():
        return
    if not folder.is_dir() or any(not _is_leftover(entry) for entry in folder.iterdir()):
        more = f", or add to it with: fewlabels more {folder}" if (folder / RECORD).exists() else ""
        raise InputError(
            f"{folder} already exists, and nothing in it was changed. "
            f"Give the study a new folder{more}" + ("" if more else ".")
        )


def create(folder: Path, record: Record, files: dict[str, bytes]) -> None:
    """Make the folder with its record and files, all at once."""
    if folder.is_dir():
        # Renaming onto the folder would strand any program that has it open.
        with _lock(folder):
            check_unused(folder)
            commit(folder, record, files)
        return
    scratch = scratch_name(folder)
    try:
        scratch.mkdir(parents=True)
        commit(scratch, record, files)
        scratch.rename(folder)
    except OSError as error:
        check_unused(folder)
        raise OSError(error.errno, error.strerror, str(folder)) from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def locked(folder: Path) -> Iterator[Record]:
    """Hold the study for one command, and give its current record."""
    read_record(folder)  # A folder that is no study must not get a lock file.
    with _lock(folder):
        record = read_record(folder)
        for name in [record.pool.path, *(batch.sheet for batch in record.batches)]:
            _reveal(folder / name)
        for entry in folder.iterdir():
            if _is_leftover(entry) and entry.name != _LOCK:
                entry.unlink(missing_ok=True)
        yield record


def commit(folder: Path, record: Record, new_files: dict[str, bytes]) -> None:
    """Store the record together with files that it is the first to mention."""
    for name, content in new_files.items():
        write_atomically(_waiting(folder / name), content)
    write_atomically(folder / RECORD, record_bytes(record))
    for name in new_files:
        _reveal(folder / name)


@contextmanager
def _lock(folder: Path) -> Iterator[None]:
    progress("Opening the study")
    with holding_lock(folder / _LOCK, folder, _LOCK_SECONDS):
        yield


def _waiting(path: Path) -> Path:
    return path.with_name(f".{path.name}.waiting.part")


def _reveal(path: Path) -> None:
    if _waiting(path).exists() and not path.exists():
        durable_rename(_waiting(path), path)


def _is_leftover(entry: Path) -> bool:
    ours = (".batch-", ".pool.", "..", ".study.", ".model.", ".predictions.", ".flags.", ".report.")
    return entry.name == _LOCK or (entry.name.startswith(ours) and entry.suffix == ".part")
