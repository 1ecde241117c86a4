"""Let commands that change the same file take turns."""

import errno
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
