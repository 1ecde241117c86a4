"""Let commands that change the same file take turns."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fewlabels._core.errors import InputError


class Busy(InputError):
    """Somebody else has held the lock for too long."""


@contextmanager
def holding_lock(lock_file: Path, subject: Path, seconds: float) -> Iterator[None]:
    """Wait for the lock. The system frees it if its holder dies, and the holder may delete it."""
    from filelock import FileLock, Timeout

    lock = FileLock(lock_file)
    try:
        while lock.acquire(timeout=seconds) and not lock_file.exists():
            lock.release()
    except Timeout:
        raise Busy(
            f"Another command is still working on {subject}. Wait for it to end, then try again."
        ) from None
    try:
        yield
    finally:
        lock.release()
