"""Writes that either happen whole or leave the disk as it was."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fewlabels._core.errors import InputError


def scratch_name(path: Path) -> Path:
    """A hidden name beside ``path``: a rename is atomic only within one file system."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of ``path`` only once it is safely on disk."""
    scratch = scratch_name(path)
    try:
        with scratch.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        durable_rename(scratch, path)
    except OSError as error:
        if error.filename not in (None, str(scratch)):
            raise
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


def check_output(path: Path, overwrite: bool, inputs: list[Path]) -> None:
    """Refuse, before any work, a place where writing would fail or destroy something."""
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
