"""Writes that either happen whole or leave the disk as it was."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def scratch_name(path: Path) -> Path:
    """A hidden name beside ``path``: a rename is atomic only within one file system."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of ``path`` only once it is safely on disk."""
    scratch = scratch_name(path)
    try:
        with scratch.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        durable_rename(scratch, path)
    except OSError as error:
        # The scratch name would mean nothing to the user.
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def durable_rename(source: Path, target: Path) -> None:
    """Rename, and have the new name survive a power cut where the system allows it."""
    source.replace(target)
    # Windows and some network file systems cannot sync a folder.
    with suppress(OSError):
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
