"""Notice a changed pool, and say what changed. Values count, not how the file spells them."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from fewlabels._core.errors import listed
from fewlabels._tables.source import Source
from fewlabels._tables.table import Table

_BLOCKS = 200


@dataclass(frozen=True)
class Fingerprint:
    """Digests of each column as it stands and sorted, and of each block of rows."""

    n_rows: int
    columns: dict[str, str]
    sorted_columns: dict[str, str]
    blocks: list[str]

    @classmethod
    def of(cls, table: Table, ids: dict[str, pl.Series]) -> Fingerprint:
        numbers = {name: table.numeric([name])[:, 0] for name in table.numeric_names}
        columns: dict[str, np.ndarray | pl.Series] = {**numbers, **table.texts, **ids}
        bounds = _bounds(len(table))
        blocks = [hashlib.sha256() for _ in bounds]
        digests, sorted_digests = {}, {}
        for name, cells in sorted(columns.items()):
            whole = hashlib.sha256()
            for block, (start, end) in zip(blocks, bounds, strict=True):
                content = _content(cells[start:end])
                whole.update(content)
                block.update(content)
            digests[name] = whole.hexdigest()[:16]
            ordered = np.sort(cells) if isinstance(cells, np.ndarray) else cells.sort()
            sorted_digests[name] = hashlib.sha256(_content(ordered)).hexdigest()[:16]
        return cls(len(table), digests, sorted_digests, [b.hexdigest()[:8] for b in blocks])

    def change_to(self, now: Fingerprint, source: Source) -> str | None:
        """Describe how the same number of rows differ, or return None if they do not."""
        changed = [name for name, digest in self.columns.items() if now.columns[name] != digest]
        if not changed:
            return None
        if self.sorted_columns == now.sorted_columns:
            return "its rows are in another order"
        blocks = zip(_bounds(self.n_rows), self.blocks, now.blocks, strict=True)
        start, end = next((span for span, a, b in blocks if a != b), (0, self.n_rows))
        where = source.row(start) + (f" to {source.row(end - 1)}" if end - start > 1 else "")
        return f"the values of {listed(changed)} differ, first in {where}"


def _bounds(n_rows: int) -> list[tuple[int, int]]:
    count = min(n_rows, _BLOCKS)
    return list(pairwise(n_rows * index // count for index in range(count + 1)))


def _content(cells: np.ndarray | pl.Series) -> bytes:
    if isinstance(cells, np.ndarray):
        # Zero has two spellings in binary and NaN has many. No table holds infinity.
        return np.where(np.isnan(cells), np.inf, cells + 0.0).astype("<f8").tobytes()
    return str((cells.fill_null("") + "\0").str.join("").item()).encode()
