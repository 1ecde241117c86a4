"""The features that -q and --ngram add to each row of Vowpal Wabbit text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import LARGEST_VALUE, IntArray
from fewlabels._core.errors import InputError, quoted
from fewlabels._labels.stream_parser import Place
from fewlabels._online.kernels.text.crossing import cross_rows
from fewlabels._online.kernels.text.repeats import Positions
from fewlabels._online.kernels.text.vw_parser import GROUP_SHIFT, N_GROUPS
from fewlabels._online.learning.rows import Buffers, Rows

MOST_FEATURES = 1_000_000
LONGEST_GRAM = 10

# Crossed rows are made this many features at a time, which stay in the processor's cache.
_BATCH = 1 << 19
_ANY = ":"


@dataclass(frozen=True)
class Crosses:
    """Pairs of namespaces to multiply, by their first letters, and the longest n-gram."""

    pairs: tuple[str, ...] = ()
    ngram: int = 1

    def __post_init__(self) -> None:
        for pair in self.pairs:
            if len(pair) != 2 or not pair.isascii():
                raise InputError(
                    f"-q cannot be {quoted(pair)}. Give the first letters of two namespaces, in "
                    "ASCII, such as -q ab. A colon stands for every namespace."
                )
        if not 1 <= self.ngram <= LONGEST_GRAM:
            raise InputError(f"--ngram cannot be {self.ngram}. Give from 1 to {LONGEST_GRAM}.")

    def __bool__(self) -> bool:
        return bool(self.pairs) or self.ngram > 1

    def __str__(self) -> str:
        flags = [f"-q {pair}" for pair in self.pairs] + [f"--ngram {self.ngram}"] * (self.ngram > 1)
        return " ".join(flags) or "neither -q nor --ngram"

    def matrix(self) -> IntArray:
        """1 for two groups that are multiplied. A pair that is named both ways counts once."""
        matrix = np.zeros((N_GROUPS, N_GROUPS), np.int64)
        for pair in self.pairs:
            first, second = (slice(None) if sign == _ANY else ord(sign) for sign in pair)
            matrix[first, second] = 1
        return matrix - np.tril(matrix & matrix.T, -1)

    def absent(self, letters: Iterable[str], rows: Rows) -> set[str]:
        """Those of the letters that begin no namespace with a feature in these parsed rows."""
        groups = rows.features >> GROUP_SHIFT
        return {sign for sign in letters if sign != _ANY and not (groups == ord(sign)).any()}

    def crossed(
        self, rows: Rows, matrix: IntArray, seen: Positions, buffers: Buffers, place: Place
    ) -> Iterator[tuple[slice, Rows]]:
        """Yield consecutive spans of the parsed rows, each with all its features."""
        done, room, groups = 0, _BATCH, np.zeros((3, N_GROUPS), np.int64)
        while done < len(rows):
            ends = np.empty(len(rows) - done + 1, np.int64)
            features, values = buffers.take(room)
            parsed = rows.starts[done:], rows.features, rows.values
            crossed = ends, features, values
            count, size = cross_rows(parsed, matrix, self.ngram, seen, groups, crossed)
            if size < 0:
                raise InputError(
                    f"{place(done + count)}: a product of two values is over {LARGEST_VALUE:g}. "
                    "Scale the values down."
                )
            if size > MOST_FEATURES:
                raise InputError(
                    f"{place(done + count)}: with {self} this row has {size:,} features, and the "
                    f"limit is {MOST_FEATURES:,}. Multiply fewer or smaller namespaces."
                )
            if count:
                span, end = slice(done, done + count), ends[count]
                own = ends[: count + 1], features[:end], values[:end], rows.offsets[span]
                yield span, Rows.sparse(*own)
            done, room = done + count, max(_BATCH, size)
