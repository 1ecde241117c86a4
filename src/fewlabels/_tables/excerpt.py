"""Some of a large table's rows, which still know where they came from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fewlabels._core.arrays import IntArray
from fewlabels._tables.source import Source


@dataclass(frozen=True, eq=False, kw_only=True)
class Excerpt(Source):
    """A source whose messages name places in the whole table.

    Attributes
    ----------
    positions : ndarray
        Each row's position in the whole table.
    files : ndarray of str, optional
        For a folder, each row's file.
    """

    positions: IntArray
    files: NDArray[Any] | None = None

    @classmethod
    def of(cls, source: Source, offset: int = 0, file: str | None = None) -> Excerpt:
        count = source.frame.height
        return cls(
            *(source.name, source.frame, source.lines, source.separator),
            *(source.reading, source.notes, source.habits),
            positions=np.arange(offset, offset + count),
            files=None if file is None else np.broadcast_to(np.array(file, dtype=object), count),
        )

    def row(self, position: int) -> str:
        if self.lines is None:
            return f"position {self.positions[position]}"
        return super().row(position) + ("" if self.files is None else f" of {self.files[position]}")

    def take(self, rows: IntArray) -> Excerpt:
        return replace(
            self,
            frame=self.frame[rows],
            lines=None if self.lines is None else self.lines[rows],
            positions=self.positions[rows],
            files=None if self.files is None else self.files[rows],
        )

    def stacked_on(self, other: Excerpt) -> Excerpt:
        if not len(other.positions) or not len(self.positions):
            return self if len(self.positions) else other
        return replace(
            self,
            frame=pl.concat([self.frame, other.frame], how="vertical_relaxed"),
            lines=None if self.lines is None else np.r_[self.lines, other.lines],
            positions=np.r_[self.positions, other.positions],
            files=None if self.files is None else np.r_[self.files, other.files],
        )
