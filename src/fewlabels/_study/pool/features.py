"""A study's features from elsewhere: cached embeddings, and the user's own code."""

from __future__ import annotations

import zipfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import polars as pl

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import InputError
from fewlabels._core.files import EARLY_EMBEDDINGS, EMBEDDINGS, is_study, replacing
from fewlabels._features.column_encoders import column_encoder
from fewlabels._features.columns import Column
from fewlabels._features.families.family import Family
from fewlabels._features.families.mapped import Mapped
from fewlabels._features.families.naming import as_family, family_name
from fewlabels._pools.pool import Pool
from fewlabels._storage.study_record import Record, RowsAs
from fewlabels._study.folder import make_folder
from fewlabels._tables.frames import only
from fewlabels._tables.source import Source
from fewlabels._tables.table import Table, is_vector, vector_of

# The most work that is lost if the process is killed.
_SAVE_SECONDS = 10.0

OWN_FEATURES = ("basis", "gradient")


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
    """Write the arrays ``encoder``, ``keys`` and ``vectors``, then ``encoder1`` and so on."""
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
    """The file of embeddings, hidden until the study exists so that the folder counts as empty."""
    return folder / (EMBEDDINGS if is_study(folder) else EARLY_EMBEDDINGS)


def _cells(names: list[str], block: Table, _rows: IntArray) -> Table:
    return only(block, names)


def study_family(folder: Path, record: Record, given: Any) -> Family:
    """The recorded family, or the user's own as given again."""
    kind = record.features.partition(":")[0]
    family = as_family(record.features if given is None and kind not in OWN_FEATURES else given)
    if family_name(family) == record.features:
        return family
    if kind not in OWN_FEATURES:
        raise InputError(f"{folder} keeps its features, {record.features}. Open it without any.")
    raise InputError(
        f"{folder} uses features of your own, which a folder cannot hold. From Python, pass the "
        f"same again: Study.open(folder, features={kind.title()}(...))."
    )


def form_of(data: Any) -> RowsAs:
    """Files, and frames of other libraries, are given as polars frames."""
    if type(data).__module__.startswith("pandas"):
        return "pandas"
    return "array" if isinstance(data, list | tuple) or hasattr(data, "ndim") else "polars"


def given_rows(source: Source, table: Table, form: RowsAs) -> Any:
    """The feature columns, with what a file had as text read into numbers."""
    columns = {}
    for name, kind in table.kinds.items():
        column = source.frame[source.column(name)].rename(name)
        if kind != "text" and is_vector(column.dtype):
            name = vector_of(name) or name
        elif kind == "text" and source.is_file:
            column = table.texts[name]
        elif kind != "text" and column.dtype == pl.String:
            column = pl.Series(name, table.numeric([name])[:, 0])
        columns[name] = column.rename(name)
    if form == "pandas":
        return import_module("pandas").DataFrame(
            {n: each.to_numpy() for n, each in columns.items()}
        )
    return pl.DataFrame(columns) if form == "polars" else pl.DataFrame(columns).to_numpy()


def given_columns(table: Table, family: Mapped) -> list[Column]:
    treatment = f"given to your own features ({type(family).__name__})"
    return [
        Column(name, kind, "words" if kind == "text" else "value", treatment)
        for name, kind in table.kinds.items()
    ]
