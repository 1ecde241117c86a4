"""Bring a stored document up to the newest version of its format."""

from collections.abc import Callable, Sequence
from typing import Any

from fewlabels._core.errors import InputError

Document = dict[str, Any]


def migrated(document: Any, steps: Sequence[Callable[[Document], Document]], name: str) -> Document:
    """The first step leads from version 1 to 2, and so on. Damage raises ValueError."""
    version = document.pop("format", None) if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError("Expected a whole number from 1 - at `$.format`")
    check_not_newer(version, len(steps) + 1, name)
    for step in steps[version - 1 :]:
        document = step(document)
    return document


def check_not_newer(version: int, newest: int, name: str) -> None:
    if version > newest:
        raise InputError(
            f"{name} has format {version}, and this version of fewlabels reads up to {newest}. "
            "Upgrade fewlabels."
        )
