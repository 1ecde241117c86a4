"""Find a study's pool on disk, and tell whether its files have changed."""

from __future__ import annotations

import hashlib
from pathlib import Path

from fewlabels._core.errors import InputError
from fewlabels._storage.study_record import Record
from fewlabels._study.folder import command
from fewlabels._tables.source import Reading


def pool_places(folder: Path, record: Record) -> tuple[Path, Path]:
    """The study may have moved with its pool, or without it."""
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
