"""A study's folder: its lock, the way to its pool, and the files that come with a commit.

A new file waits under a hidden name until the commit, which records the renames that are due.
If the command is killed before it has made them, whoever next takes the lock does.
"""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from fewlabels._core.errors import InputError, check_local, shell_word
from fewlabels._core.files import (
    EARLY_EMBEDDINGS,
    EMBEDDINGS,
    STORE,
    allowed_by,
    durable_rename,
    holding_lock,
    is_own_name,
    is_study,
    new_file,
)
from fewlabels._core.progress import progress
from fewlabels._storage.snapshot import Snapshot
from fewlabels._storage.store import Store
from fewlabels._storage.study_record import Record
from fewlabels._tables.source import Reading

# A fit replaces several files, so this mark is there from before the first until it commits.
FITTING = ".fitting"
_LOCK = ".lock"
_LOCK_SECONDS = 300
_WAITING = ".{}.waiting.part"
_NOT_CONTENT = (".ds_store", ".localized", "thumbs.db", "desktop.ini", ".directory", ".gitkeep")


def shown(path: Path) -> Path:
    """A path as it would be typed here."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def command(name: str, *paths: Path) -> str:
    return " ".join(["fewlabels", name, *(shell_word(shown(path)) for path in paths)])


def check_unused(folder: Path) -> None:
    """Refuse a path that holds anything. An empty folder has nothing to lose."""
    check_local(folder)
    if not folder.exists() and not folder.is_symlink():
        return
    if not folder.is_dir() or not all(map(_is_nothing, folder.iterdir())):
        more = f", or add to it with: {command('more', folder)}" if is_study(folder) else "."
        raise InputError(
            f"{shown(folder)} already exists, and nothing in it was changed. "
            f"Give the study a new folder{more}"
        )


@contextmanager
def locked(folder: Path, may_wait: bool = True) -> Iterator[None]:
    """Steps that choose, fit or give rows their keys take turns. Appending a label needs none."""
    if may_wait:
        progress("Opening the study")
    with holding_lock(folder / _LOCK, shown(folder), _LOCK_SECONDS * may_wait):
        yield


def make_folder(folder: Path, like: Path | None) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.mkdir(allowed_by(like, folder.parent) if like else 0o777, exist_ok=True)


def create(folder: Path, snapshot: Snapshot, files: Mapping[str, bytes], like: Path | None) -> None:
    """Make a study, as readable as the file ``like``. If that fails, its folder is as it was."""
    is_new = not folder.exists()
    make_folder(folder, like)
    try:
        with holding_lock(folder / _LOCK, shown(folder), _LOCK_SECONDS):
            check_unused(folder)
            with _waiting(folder, files, like) as renames:
                if (folder / EARLY_EMBEDDINGS).exists():
                    renames[EARLY_EMBEDDINGS] = EMBEDDINGS
                build_store(folder, snapshot.with_settings(renames=renames), like)
            finish(Store(folder / STORE))
    except BaseException:
        if is_new and all(entry.name == _LOCK for entry in folder.iterdir()):
            shutil.rmtree(folder, ignore_errors=True)
        raise


def build_store(folder: Path, snapshot: Snapshot, like: Path | None) -> None:
    """Write a whole store under another name, and rename it into place. Hold the lock."""
    with _waiting(folder, {STORE: b""}, like) as (name,):
        Path(folder / f"{name}-journal").unlink(missing_ok=True)
        Store.create(folder / name, snapshot)
        durable_rename(folder / name, folder / STORE)


def commit(store: Store, snapshot: Snapshot, files: Mapping[str, bytes]) -> None:
    """Commit a step together with the files that it is the first to mention. Hold the lock."""
    with _waiting(store.path.parent, files, None) as renames:
        renames |= {n: own for n, own in snapshot.record.renames.items() if not n.startswith(".")}
        store.commit(snapshot.with_settings(renames=renames) if renames else snapshot)
    if renames:
        finish(store)


def finish(store: Store) -> Snapshot:
    """Make the renames that are due, and give the snapshot for a next step. Hold the lock."""
    snapshot, folder = store.read(), store.path.parent
    for source, target in (renames := snapshot.record.renames).items():
        if target is None:
            (folder / source).unlink(missing_ok=True)
        elif (folder / source).exists():
            (folder / target).parent.mkdir(exist_ok=True)
            durable_rename(folder / source, folder / target)
    # A visible name may be used again, so it must not stay on the list. A hidden one never is.
    if any(not source.startswith(".") for source in renames):
        store.commit(snapshot.with_settings(renames={}))
        return store.read()
    return snapshot


def restrict(folder: Path, pool: Path) -> None:
    """Close the study's files to those who can no longer read its pool."""
    allowed, store = allowed_by(pool, folder), folder / STORE
    if store.exists() and store.stat().st_mode & 0o077 & ~allowed:
        for path in (each for each in folder.iterdir() if is_own_name(each.name)):
            with suppress(OSError):  # Only its owner may change a file's permissions.
                path.chmod(path.stat().st_mode & allowed)


def stopped_fit_notes(folder: Path) -> list[str]:
    """Say if the results may be a mixture. A fit that is still at work is waited for."""
    if (folder / FITTING).exists():
        with locked(folder):
            if (folder / FITTING).exists():
                return [
                    "The last fit was stopped while it stored its results, so some of them may be "
                    "from the fit before. No label is lost. To make them agree, run fit again."
                ]
    return []


@contextmanager
def _waiting(
    folder: Path, files: Mapping[str, bytes], like: Path | None
) -> Iterator[dict[str, str | None]]:
    """Put the files on disk under hidden names, and give their renames."""
    paths = {name: folder / _WAITING.format(name) for name in files}
    try:
        for name, path in paths.items():
            path.unlink(missing_ok=True)
            try:
                with new_file(path, like) as file:
                    file.write(files[name])
                    file.flush()
                    os.fsync(file.fileno())
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(folder / name)) from error
        yield {path.name: name for name, path in paths.items()}
    except BaseException:
        # Ctrl-C may come just after the commit, which then needs its files.
        with suppress(OSError, InputError):
            due = Store(folder / STORE).read().record.renames if (folder / STORE).exists() else {}
            for path in (path for path in paths.values() if path.name not in due):
                path.unlink(missing_ok=True)
        raise


def _is_nothing(entry: Path) -> bool:
    """File managers put files of their own in any folder that they show."""
    name = entry.name.lower()
    is_leftover = name.startswith(".") and ".waiting.part" in name
    return name in (*_NOT_CONTENT, _LOCK) or name.startswith("._") or is_leftover


def pool_places(folder: Path, record: Record) -> tuple[Path, Path]:
    """The two places to look for the pool, since the study may have moved with it or without."""
    return folder.resolve() / record.pool.path, Path(record.pool.absolute_path)


def pool_path(folder: Path, record: Record) -> Path:
    for path in pool_places(folder, record):
        if path.exists():
            return path
    raise InputError(
        f"The study's pool is no longer at {record.pool.absolute_path}. Put it back, or give "
        f"its new place with: {command('update', folder)} POOL"
    )


def pool_stamp(pool: Path, study: Path, reading: Reading) -> str:
    """What any change to the pool's files would show in."""
    beside = [pool.parent / Path(reading.vectors).name] if reading.vectors else []
    pool, study, digest = pool.resolve(), study.resolve(), hashlib.sha256()
    inside = (path for path in pool.rglob("*") if study not in path.parents and path.is_file())
    for path in [*(sorted(inside) if pool.is_dir() else [pool]), *filter(Path.exists, beside)]:
        status = path.stat()
        digest.update(repr((path, status.st_mtime_ns, status.st_ctime_ns, status.st_size)).encode())
    return digest.hexdigest()[:32]
