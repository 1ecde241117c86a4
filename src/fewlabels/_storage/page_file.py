"""page.json: what the labelling page remembers. It holds no label, and may be deleted."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct, convert, field, json, to_builtins

from fewlabels._core.atomic import write_atomically
from fewlabels._core.errors import InputError
from fewlabels._labels.targets import Class
from fewlabels._storage.versions import migrated

PAGE = "page.json"


class Curve(Struct, frozen=True):
    """A ``measure`` at each fit so far: the number of labels, the value and its interval."""

    measure: str
    points: list[tuple[int, float, float, float]]


class PageFile(Struct, frozen=True):
    """By target, the classes in the order of their keys, and the curve."""

    classes: dict[str, list[Class]] = field(default_factory=dict)
    curves: dict[str, Curve] = field(default_factory=dict)


def read_page_file(folder: Path) -> PageFile:
    path = folder / PAGE
    try:
        return convert(migrated(json.decode(path.read_bytes()), [], str(path)), PageFile)
    except FileNotFoundError:
        return PageFile()
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). It holds no label, so delete it.") from None


def write_page_file(folder: Path, content: PageFile) -> None:
    write_atomically(folder / PAGE, json.encode({"format": 1, **to_builtins(content)}))
