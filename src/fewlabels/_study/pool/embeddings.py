"""embeddings.npz: the vectors of a study's texts, pictures and molecules, each made only once."""

from __future__ import annotations

import zipfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from fewlabels._core.arrays import IntArray
from fewlabels._core.atomic import replacing
from fewlabels._core.study_files import EARLY_EMBEDDINGS, EMBEDDINGS, is_study
from fewlabels._features.encoding.column_encoders import column_encoder
from fewlabels._features.encoding.columns import Column
from fewlabels._pools.pool import Pool
from fewlabels._study.folder import make_folder
from fewlabels._tables.cells import only
from fewlabels._tables.table import Table

# The most work that is lost if the process is killed.
_SAVE_SECONDS = 10.0


def recall(folder: Path) -> dict[str, set[bytes]]:
    """Give the encoders the vectors that the study has. A lost or damaged file only costs time."""
    damage, found = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), {}
    with suppress(*damage), _file(folder).open("rb") as file:
        stored = np.lib.npyio.NpzFile(file, allow_pickle=False)
        for end in (name[7:] for name in stored if name.startswith("encoder")):
            keys, name = map(bytes, stored[f"keys{end}"]), str(stored[f"encoder{end}"])
            vectors = dict(zip(keys, stored[f"vectors{end}"], strict=True))
            column_encoder(name).known.update(vectors)
            found[name] = set(vectors)
    return found


def keep_embeddings(
    folder: Path, pool: Pool, columns: Sequence[Column], like: Path | None = None
) -> None:
    """Recall the study's vectors, and store any that it lacks, also if that is interrupted."""
    if not (names := {column.name: column.embedding for column in columns if column.embedding}):
        return
    had, due = recall(folder), monotonic() + _SAVE_SECONDS
    keys = {name: {*had.get(name, ())} for name in names.values()}

    def add(name: str, key: bytes) -> None:
        nonlocal due
        keys[name].add(key)
        if monotonic() > due:
            _write(folder, keys, like)
            due = monotonic() + _SAVE_SECONDS

    try:
        for block in pool.each(partial(_cells, list(names))):
            for column, name in names.items():
                found = column_encoder(name).learn(block, column, partial(add, name))
                keys[name].update(found.values())
    finally:
        if any(column_encoder(n).known.keys() & keys[n] - had.get(n, set()) for n in keys):
            _write(folder, keys, like)


def _write(folder: Path, keys: dict[str, set[bytes]], like: Path | None) -> None:
    """The arrays are ``encoder``, ``keys`` and ``vectors``, then ``encoder1`` and so on."""
    arrays: dict[str, Any] = {}
    for at, (name, own) in enumerate(keys.items()):
        known, end = column_encoder(name).known, at or ""
        ordered = sorted(own & known.keys())
        arrays[f"encoder{end}"], arrays[f"vectors{end}"] = name, [known[key] for key in ordered]
        arrays[f"keys{end}"] = np.frombuffer(b"".join(ordered), np.uint8).reshape(-1, 16)
    make_folder(folder, like)
    with replacing(_file(folder), like) as file:
        np.savez(file, **arrays)


def _file(folder: Path) -> Path:
    """Until the study exists, its vectors are hidden, and its folder counts as empty."""
    return folder / (EMBEDDINGS if is_study(folder) else EARLY_EMBEDDINGS)


def _cells(names: list[str], block: Table, _rows: IntArray) -> Table:
    return only(block, names)
