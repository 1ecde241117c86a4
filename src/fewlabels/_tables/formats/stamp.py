"""A file that is read again at every pass, and must stay as it was."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from fewlabels._core.errors import InputError


@dataclass(frozen=True)
class Stamp:
    path: Path
    name: str
    size: int
    modified: int

    @classmethod
    def of(cls, path: Path, name: str) -> Stamp:
        try:
            status = path.stat()
        except OSError as error:
            raise InputError(
                f"{path} cannot be read: {error.strerror}. Keep it in place while it is in use. "
                "On a cluster, every worker needs it at that path."
            ) from None
        return cls(path.absolute(), name, status.st_size, status.st_mtime_ns)

    def check(self) -> None:
        if Stamp.of(self.path, self.name) != self:
            raise InputError(
                f"{self.name} has changed since it was opened. Let whatever writes it finish, "
                "then start again."
            )


def damaged(name: str) -> InputError:
    return InputError(f"{name} is cut short or damaged. Copy or export it again.")
