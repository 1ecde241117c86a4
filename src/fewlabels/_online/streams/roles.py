"""What the user says of a table's columns. Text files read this too, so it needs no polars."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StreamRoles:
    target: str | None = None
    importance: str | None = None
    id: str | None = None
    ignore: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
