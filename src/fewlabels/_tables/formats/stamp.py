"""A file that is read again at every pass, and must stay as it was."""

from __future__ import annotations

import secrets
import zlib
from dataclasses import dataclass
from pathlib import Path

from fewlabels._core.errors import InputError

_PROCESS = secrets.token_hex(8)
_SAMPLES, _SAMPLE_BYTES = 16, 4096


@dataclass(frozen=True)
class Stamp:
    """A worker's copy or mount has another modification time, so it goes by the ``digest``."""

    path: Path
    name: str
    size: int
    modified: int
    digest: int
    process: str

    @classmethod
    def of(cls, path: Path, name: str) -> Stamp:
        try:
            status = path.stat()
            digest = _digest(path, status.st_size)
        except OSError as error:
            raise InputError(
                f"{path} cannot be read: {error.strerror}. Keep it in place while it is in use. "
                "On a cluster, every worker needs it at that path."
            ) from None
        return cls(path.absolute(), name, status.st_size, status.st_mtime_ns, digest, _PROCESS)

    def check(self) -> None:
        now = Stamp.of(self.path, self.name)
        is_touched = self.process == _PROCESS and now.modified != self.modified
        if is_touched or (now.size, now.digest) != (self.size, self.digest):
            raise InputError(
                f"{self.name} has changed since it was opened. Let whatever writes it finish, "
                "then start again. On a cluster, every worker needs the same copy."
            )


def _digest(path: Path, size: int) -> int:
    """Of evenly spread bytes, the first and the last among them: all of a small file."""
    digest, reach = 0, max(size - _SAMPLE_BYTES, 0)
    with path.open("rb", buffering=0) as file:
        for sample in range(_SAMPLES):
            file.seek(reach * sample // (_SAMPLES - 1))
            digest = zlib.crc32(file.read(_SAMPLE_BYTES), digest)
    return digest


def damaged(name: str) -> InputError:
    return InputError(f"{name} is cut short or damaged. Copy or export it again.")
