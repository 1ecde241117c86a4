"""Change a study folder so that no crash, full disk or second command can damage it.

Replacing study.json is the one step that commits a change. A new sheet waits under a
hidden name until then, and whoever next takes the lock finishes moving it into place.
In the same way, a mark says that the files of the pool's last edition are still to be put away.
A fit replaces several files, so another mark is there from before the first until all are stored.
"""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fewlabels._core.atomic import durable_rename, scratch_name, write_atomically
from fewlabels._core.errors import InputError, check_local
from fewlabels._core.locking import holding_lock
from fewlabels._core.progress import progress
from fewlabels._storage.known_rows import KNOWN
from fewlabels._storage.study_file import RECORD, read_record, record_bytes
from fewlabels._storage.study_record import Record

MODEL = "model.npz"
PREDICTIONS = "predictions.csv"
FLAGS = "flags.csv"
REPORT = "report.html"
RESULTS = (PREDICTIONS, REPORT, FLAGS, MODEL)
OLD_RESULTS = "before-update"
FITTING = ".fitting"

_LOCK = ".lock"
# It starts the mark of an edition in which every row keeps its position.
_APPENDED = b"+"
_LOCK_SECONDS = 300
_NOT_CONTENT = (".ds_store", ".localized", "thumbs.db", "desktop.ini", ".directory", ".gitkeep")


def check_unused(folder: Path) -> None:
    """Refuse a path that holds anything. An empty folder has nothing to lose."""
    check_local(folder)
    if not folder.exists() and not folder.is_symlink():
        return
    if not folder.is_dir() or not all(map(_is_nothing, folder.iterdir())):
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
        _put_away(folder, record)
        for entry in folder.iterdir():
            if _is_leftover(entry) and not entry.name.startswith((_LOCK, _own(record))):
                entry.unlink(missing_ok=True)
        yield record


def settled_record(folder: Path) -> Record:
    """The record, for reading only. It waits for the lock only if a change is half done."""
    record = read_record(folder)
    if _mark(folder, record).exists() or any(folder.glob(".*.waiting.part")):
        with locked(folder) as record:
            pass
    return record


def stopped_fit_notes(folder: Path) -> list[str]:
    """Say if the results may be a mixture. A fit that is still at work is waited for."""
    if (folder / FITTING).exists():
        with _lock(folder):
            if (folder / FITTING).exists():
                return [
                    "The last fit was stopped while it stored its results, so some of them may be "
                    "from the fit before. No label is lost. To make them agree, run fit again."
                ]
    return []


def superseding(old: Record, new: Record, has_copy: bool) -> dict[str, bytes]:
    """The mark to commit with a new edition. It names any copy of the pool that is replaced."""
    return {_mark(Path(), new).name: old.pool.path.encode() * (has_copy and old.pool.is_copy)}


def keeping_results(new: Record, files: dict[str, bytes]) -> dict[str, bytes]:
    """The files of an edition that only adds rows at the end, so that the results still hold."""
    name = _mark(Path(), new).name
    return files | {name: _APPENDED + files[name]}


def commit(folder: Path, record: Record, new_files: dict[str, bytes]) -> None:
    """Store the record together with files that it is the first to mention."""
    keep(folder, new_files)
    write_atomically(folder / RECORD, record_bytes(record))
    for name in new_files:
        _reveal(folder / name)
    _put_away(folder, record)


def keep(folder: Path, files: dict[str, bytes]) -> None:
    """Write files for a record. What it knows of its pool does no harm if the record fails."""
    for name, content in files.items():
        path = folder / name
        write_atomically(path if name.startswith(KNOWN) else _waiting(path), content)


def _put_away(folder: Path, record: Record) -> None:
    """Results from before an update name rows by positions that no longer hold."""
    if not (mark := _mark(folder, record)).exists():
        return
    # The report's code is slow to import, and few commands get here.
    from fewlabels._report.best.leaderboard import BEST, is_best_file

    said, results = mark.read_bytes(), [*RESULTS, *[BEST] * is_best_file(folder / BEST)]
    for name in [] if said.startswith(_APPENDED) else results:
        if (folder / name).exists() and name != record.pool.path:
            (folder / OLD_RESULTS).mkdir(exist_ok=True)
            durable_rename(folder / name, folder / OLD_RESULTS / name)
    copy = said.removeprefix(_APPENDED).decode(errors="replace")
    if re.fullmatch(r"pool(-\d+)?\.parquet", copy):
        (folder / copy).unlink(missing_ok=True)
    for path in [*folder.glob(f"{KNOWN}{record.edition - 1}.*"), mark]:
        path.unlink(missing_ok=True)


def _own(record: Record) -> str:
    return f"{KNOWN}{record.edition}."


def _mark(folder: Path, record: Record) -> Path:
    return folder / f"{_own(record)}new"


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


def _is_nothing(entry: Path) -> bool:
    """File managers put files of their own in any folder that they show."""
    name = entry.name.lower()
    return name in _NOT_CONTENT or name.startswith("._") or _is_leftover(entry)


def _is_leftover(entry: Path) -> bool:
    ours = (".batch-", ".pool", "..", ".study.", ".model.", ".predictions.", ".flags.", ".report.")
    is_scratch = entry.name.startswith(ours) and entry.suffix == ".part"
    return is_scratch or entry.name == _LOCK or entry.name.startswith(KNOWN)
