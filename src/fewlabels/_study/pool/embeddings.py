"""embeddings.npz: the vectors of a study's texts, so that each is embedded only once."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from fewlabels._core.arrays import IntArray
from fewlabels._core.atomic import write_atomically
from fewlabels._core.study_files import EMBEDDINGS
from fewlabels._features.encoding.columns import Column
from fewlabels._features.encoding.sentences import sentence_encoder, text_keys
from fewlabels._pools.pool import Pool
from fewlabels._tables.table import Table


def recall(folder: Path, name: str | None) -> set[bytes]:
    """Give the encoder the vectors that the study has. A lost or damaged file only costs time."""
    damage = OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile
    if name:
        with suppress(*damage), (folder / EMBEDDINGS).open("rb") as file:
            stored = np.lib.npyio.NpzFile(file, allow_pickle=False)
            if str(stored["encoder"]) == name:
                vectors = dict(zip(map(bytes, stored["keys"]), stored["vectors"], strict=True))
                sentence_encoder(name).known.update(vectors)
                return set(vectors)
    return set()


def keep_embeddings(folder: Path, pool: Pool, columns: Sequence[Column]) -> None:
    """Recall the study's vectors, and store those of any text that it lacks."""
    if not (names := {column.name: column.embedding for column in columns if column.embedding}):
        return
    name = next(iter(names.values()))
    encoder, had = sentence_encoder(name), recall(folder, name)
    keys = set(had)
    for cells in (each for block in pool.each(partial(_texts, list(names))) for each in block):
        if not had.issuperset(own := text_keys(cells.fill_null("").to_list())):
            encoder.encode(cells)
            keys.update(own)
    if keys == had:
        return
    ordered = sorted(keys & encoder.known.keys())
    np.savez(
        file := io.BytesIO(),
        encoder=name,
        keys=np.frombuffer(b"".join(ordered), np.uint8).reshape(len(ordered), -1),
        vectors=np.array([encoder.known[key] for key in ordered]),
    )
    write_atomically(folder / EMBEDDINGS, file.getvalue())


def _texts(names: list[str], block: Table, _rows: IntArray) -> list[pl.Series]:
    return [block.texts[name] for name in names]
