"""Picture files, and a folder of them as a table of their paths."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from fewlabels._core.errors import InputError, counted, listed
from fewlabels._core.files import OLD_RECORD, STORE
from fewlabels._core.progress import advance
from fewlabels._tables.source import Reading, Source

PICTURE = "picture"
MAX_PICTURES = 500_000
MAX_PIXELS = 80_000_000

# SVG is left out, since it can hold a script.
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")
_SUFFIXES = (".jpg", ".tif", *(f".{name.lower()}" for name in _FORMATS))
# A JPEG can be decoded at a fraction of its size, and few networks see more pixels than this.
_ENOUGH = (512, 512)


def is_picture(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def names_pictures(cells: Iterable[Any]) -> bool:
    """Whether most of the filled cells end as a picture's file does."""
    filled = list(filter(None, cells))
    return 2 * sum(is_picture(str(cell)) for cell in filled) > len(filled)


def picture_path(cell: str, folder: Path | None) -> Path:
    """A relative path starts at the table's folder, or for a frame at the current one."""
    start, name = folder or Path.cwd(), cell.replace("\\", "/")
    # Cells are read with their accents composed, and a Mac's files often have them apart.
    return start / (name if os.path.lexists(start / name) else unicodedata.normalize("NFD", name))


def picture_folder(folder: Path, reading: Reading) -> Source | None:
    """A row for each picture below the folder. None if it has Parquet, or no picture."""
    import polars as pl

    from fewlabels._tables.formats.parquet import is_parquet

    folder, found, others = folder.resolve(), list[str](), list[str]()
    paths = sorted(folder.rglob("*"))
    studies = [p.relative_to(folder).parts[:-1] for p in paths if p.name in (STORE, OLD_RECORD)]
    for path in paths:
        steps = path.relative_to(folder).parts
        is_hidden = any(step.startswith((".", "__MACOSX")) for step in steps)
        if not (is_hidden or path.is_dir() or any(steps[: len(s)] == s for s in studies)):
            (found if is_picture(path.name) else others).append("/".join(steps))
    if not found or any(is_parquet(folder / name) for name in others):
        return None
    if len(found) > MAX_PICTURES:
        raise InputError(
            f"{folder} has {len(found):,} pictures, and the limit is {MAX_PICTURES:,}. Give fewer."
        )
    faults = dict.fromkeys(others, "its name is not that of a picture")
    for done, name in enumerate(found, 1):
        if name != name.encode(errors="replace").decode().strip() or "\\" in name:
            faults[name] = "its name cannot stand in a table"
        elif fault := read_picture(folder / name, decode=False):
            faults[name] = fault
        advance(done, len(found))
    notes = [f"{folder.name}: {note}" for note in left_out(faults.items(), "file")]
    if not (names := [name for name in found if name not in faults]):
        raise InputError(f"{' '.join(notes)} No picture is left. Give a folder with some.")
    frame, lines = pl.DataFrame({PICTURE: names}), np.arange(1, len(names) + 1)
    return Source(folder.name, frame, lines, None, reading, notes, folder=folder, is_listing=True)


def left_out(faults: Iterable[tuple[str, str]], noun: str) -> list[str]:
    """Name what cannot be read, in a sentence for each reason."""
    by_fault: dict[str, list[str]] = {}
    for name, fault in faults:
        by_fault.setdefault(fault, []).append(name)
    return [
        f"Left out {counted(len(names), noun)}, since {fault}: {listed(dict.fromkeys(names), 20)}."
        for fault, names in by_fault.items()
    ]


def read_picture(path: Path, decode: bool = True) -> Any:
    """The upright picture in RGB, or why there is none. One that is too large is never decoded."""
    from PIL import Image

    huge = f"the picture has over {MAX_PIXELS // 10**6} million pixels"
    try:
        if not path.is_file():
            return "there is no such file"
        Image.init()
        with Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN]) as picture:
            is_huge = picture.width * picture.height > MAX_PIXELS
            return huge if is_huge else decode and _upright(picture)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        return huge
    except Exception:  # Damage can raise nearly anything.
        return "the file cannot be read as a picture"


def _upright(picture: Any) -> Any:
    from PIL import Image, ImageOps

    picture.draft(None, _ENOUGH)
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith(("I", "F")):
        # Converting would clip these deeper greys at 255. Sensors seldom fill their whole range.
        values = np.nan_to_num(np.asarray(picture, np.float32))
        values = (values - values.min()) * 255 / (np.ptp(values) or 1)
        picture = Image.fromarray(values.round().astype(np.uint8))
    if picture.has_transparency_data:
        # A drawing is often black ink on nothing.
        paper = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(paper, picture.convert("RGBA"))
    return picture.convert("RGB")
