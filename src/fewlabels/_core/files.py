"""Write files whole or not at all, lock them, and keep outputs away from a study's own."""

from __future__ import annotations

import errno
import os
import re
import secrets
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fewlabels._core.errors import InputError, check_local

# The seconds after which a hidden file that has not grown counts as abandoned.
_LONGEST_PAUSE = 3600
# On Windows, a virus scanner or an indexer holds a new file for a moment.
_SCANNER_PAUSES = 0.01, 0.05, 0.2, 0.5, 1.0

STORE = "study.db"
MODEL = "model.npz"
PREDICTIONS = "predictions.csv"
FLAGS = "flags.csv"
REPORT = "report.html"
RUNS = "runs.csv"
BEST = "best.csv"
EMBEDDINGS = "embeddings.npz"
EARLY_EMBEDDINGS = ".embeddings.waiting.part"
RESULTS = (PREDICTIONS, REPORT, FLAGS, MODEL)
OLD_RESULTS = "before-update"
CACHE_FOLDER = ".cache"
# A study that has yet to be upgraded has this in place of its store.
OLD_RECORD = "study.json"
JOURNAL = "labels.jsonl"
OLD_PAGE = "page.json"
RECEIPT = "upgraded.txt"

_NAMES = (*RESULTS, RUNS, OLD_RESULTS, BEST, EMBEDDINGS)
_OLD_NAMES = (OLD_RECORD, JOURNAL, OLD_PAGE, RECEIPT)
_PATTERNS = re.compile(r"study\.db.*|batch-\d+\.\w+|pool(-\d+)?\.[\w.]+|\.(?!\.$).*")


class FileInUse(PermissionError):
    """Windows will not replace a file that a program has open."""


class Replacement:
    """Files that wait under hidden names, to take their places all together."""

    def __init__(self, like: Path | None) -> None:
        self._like = like
        # None stands for a file that is to go.
        self._staged: dict[Path, Path | None] = {}
        self._hidden: dict[Path, Path] = {}
        self._in_hand: Path | None = None

    def stage(self, path: Path) -> Path:
        """The name to write under, for a writer that takes a path."""
        scratch = self._staged[path] = self._scratch(path)
        return scratch

    @contextmanager
    def open(self, path: Path) -> Iterator[BinaryIO]:
        with new_file(self.stage(path), self._like) as file:
            yield file
            self._in_hand = path
            file.flush()
            os.fsync(file.fileno())

    def write(self, path: Path, content: bytes) -> None:
        with self.open(path) as file:
            file.write(content)

    def remove(self, path: Path) -> None:
        if path.exists():
            self._staged[path] = None

    def _scratch(self, path: Path) -> Path:
        scratch = scratch_name(path)
        self._hidden[scratch] = self._in_hand = path
        return scratch

    def _commit(self) -> None:
        """Put the files in place. Copies can undo all but the last, so the largest is last."""
        paths = sorted(self._staged, key=lambda path: path.stat().st_size if path.exists() else 0)
        copies = {path: self._scratch(path) for path in paths[:-1] if path.exists()}
        try:
            for path, copy in copies.items():
                shutil.copyfile(path, copy)
                with suppress(OSError):
                    shutil.copystat(path, copy)
            for path in paths:
                self._put(self._staged[path], path)
        except BaseException:
            done = [path for path in paths if not (self._staged[path] or path).exists()]
            for path in reversed(done) if paths[-1] not in done else ():
                self._put(copies.get(path), path)
            raise

    def _put(self, content: Path | None, path: Path) -> None:
        self._in_hand = path
        try:
            durable_rename(content, path) if content else path.unlink()
        except PermissionError as error:
            cause = (
                "a program has it open, such as Excel or a virus scanner. Close it, and try again"
            )
            raise FileInUse(error.errno, cause, str(path)) from error


@contextmanager
def replacing_together(mark: Path | None = None, like: Path | None = None) -> Iterator[Replacement]:
    """Replace all the files that the block writes or removes or, if anything fails, none.

    A kill cannot be undone. So the empty file ``mark`` comes first, and is the caller's to remove.
    ``like`` is as for ``new_file``.
    """
    files = Replacement(like)
    try:
        if mark:
            files.stage(mark).touch()
        yield files
        files._commit()
    except OSError as error:
        # A hidden name would mean nothing to the user.
        path = files._hidden.get(Path(error.filename)) if error.filename else files._in_hand
        if path is None:
            raise
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        for scratch in files._hidden:
            with suppress(OSError):
                scratch.unlink()


@contextmanager
def replacing(path: Path, like: Path | None = None) -> Iterator[BinaryIO]:
    """Open a file that takes the place of ``path`` only once it is safely on disk."""
    with replacing_together(like=like) as files, files.open(path) as file:
        yield file


def write_atomically(path: Path, content: bytes, like: Path | None = None) -> None:
    with replacing(path, like) as file:
        file.write(content)


def new_file(path: Path, like: Path | None = None) -> BinaryIO:
    """Create a file that is closed to whoever cannot read ``like``: by default, its study."""
    like = like or ((folder := study_of(path)) and folder / STORE) or None
    mode = 0o666 & (allowed_by(like, path.parent) if like and like.exists() else 0o777)
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))


def allowed_by(source: Path, folder: Path) -> int:
    """The permissions that a copy of ``source`` may have in ``folder``."""
    status = source.stat()
    if status.st_mode & stat.S_IROTH:
        return 0o777
    is_shared = status.st_mode & stat.S_IRGRP and status.st_gid == folder.stat().st_gid
    return 0o770 if is_shared else 0o700


def scratch_name(path: Path) -> Path:
    """A hidden name beside ``path``: a rename is atomic only within one file system.

    Whatever a killed process left under such a name is cleared away first.
    """
    check_local(path)
    pattern = re.compile(rf"\.{re.escape(path.name)}\.(?:(\d{{1,9}})-)?[0-9a-f]{{8}}\.part")
    with suppress(OSError), os.scandir(path.parent) as entries:
        for entry in entries:
            if (match := pattern.fullmatch(entry.name)) and not _is_at_work(match[1], entry):
                shutil.rmtree(entry) if entry.is_dir() else Path(entry).unlink()
    return path.with_name(f".{path.name}.{os.getpid()}-{secrets.token_hex(4)}.part")


def _is_at_work(process: str | None, entry: os.DirEntry[str]) -> bool:
    if process is None:
        return False
    if os.name == "nt":  # There, asking after a process would end it.
        return time.time() - entry.stat().st_mtime < _LONGEST_PAUSE
    try:
        os.kill(int(process), 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def durable_rename(source: Path, target: Path) -> None:
    """Rename, and have the new name survive a power cut where the system allows it."""
    for pause in *_SCANNER_PAUSES, None:
        try:
            source.replace(target)
            break
        except PermissionError:
            if pause is None:
                raise
            time.sleep(pause)
    # Windows and some network file systems cannot sync a folder.
    with suppress(OSError):
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def check_output(path: Path, overwrite: bool, inputs: list[Path]) -> None:
    """Refuse, before any work, a place where writing would fail or destroy something."""
    check_local(path)
    check_not_a_studys(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist. Create it, or write elsewhere.")
    if not path.exists():
        return
    if any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{path} holds your data and will not be replaced. Give another name.")
    if not path.is_file():
        raise InputError(f"{path} is not an ordinary file. Give the name of a file to write.")
    if not overwrite:
        raise InputError(f"{path} already exists. Give another name, or add --overwrite.")


def check_not_a_studys(path: Path) -> None:
    if study_of(path.absolute()) or study_of(path.resolve()):
        raise InputError(f"{path} is one of a study's own files. Give another name.")


def check_plain_text(path: Path, content: str = "Plain text", ending: str = ".txt") -> None:
    """Lines of text may have any name but one that promises another format."""
    if re.search(r"(?i)\.(xlsx?|ods|parquet|jsonl?|ndjson|np[yz]|feather|zip)(\.gz)?$", path.name):
        raise InputError(f"{content} cannot be written as {path.name}. End it in {ending}.")


class Busy(InputError):
    """Somebody else has held the lock for too long."""


@contextmanager
def holding_lock(lock_file: Path, subject: Path, seconds: float) -> Iterator[None]:
    """Wait for the lock. The system frees it if its holder dies, and the holder may delete it."""
    from filelock import FileLock, Timeout

    # A lock that is only a file would outlive a holder that was killed.
    lock = FileLock(lock_file, fallback_to_soft=False)
    try:
        while lock.acquire(timeout=seconds) and not lock_file.exists():
            lock.release()
    except Timeout:
        raise Busy(
            f"Another command is still working on {subject}. Wait for it to end, then try again."
        ) from None
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        raise InputError(
            f"{subject} is on a file system without locks, where two commands could spoil it. "
            "Keep it on a local disk, or have the folder mounted with locks (flock)."
        ) from None
    try:
        yield
    finally:
        lock.release()


def is_study(folder: Path) -> bool:
    return (folder / STORE).exists() or (folder / OLD_RECORD).exists()


def is_own_name(name: str) -> bool:
    """Whether a study has, or may come to have, a file or a folder of this name."""
    name = name.lower()
    return name in _NAMES or name in _OLD_NAMES or bool(_PATTERNS.fullmatch(name))


def study_of(path: Path) -> Path | None:
    """The folder of the study to which this file belongs, whether or not the file exists yet."""
    for own in path, path.parent:
        if is_own_name(own.name) and is_study(own.parent):
            return own.parent
    return None
