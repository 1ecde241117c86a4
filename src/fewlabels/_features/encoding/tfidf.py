"""Free text as hashed words, weighted by how rare they are."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray, Sparse

if TYPE_CHECKING:
    import polars as pl

BUCKETS = 2**20

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w--\p{Han}--\p{Hiragana}--\p{Katakana}]+"
_SPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}]|\p{L}{2}\S*\s"

_LEAST_FILLED = 0.5
_LEAST_WORDS = 4
_LEAST_SHARED_WORDS = 20


def is_prose(
    cells: pl.Series, words: int = _LEAST_WORDS, shared: int = _LEAST_SHARED_WORDS
) -> bool:
    """Whether most rows have so many ``words``, and so many others are ``shared`` among rows."""
    filled = cells.drop_nulls()
    if len(filled) < _LEAST_FILLED * len(cells) or not len(filled):
        return False
    if np.median(filled.str.count_matches(_SPACED).to_numpy()) < words - 1:
        return False
    _, rows_with = np.unique(_counts(filled).indices, return_counts=True)
    return bool(np.count_nonzero((rows_with > 1) & (rows_with < len(filled))) >= shared)


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """In how many of ``n_rows`` sampled texts each bucket of words occurs."""

    buckets: IntArray
    rows_with: IntArray
    n_rows: int

    @classmethod
    def learn(cls, cells: pl.Series) -> Vocabulary:
        buckets, rows_with = np.unique(_counts(cells).indices, return_counts=True)
        return cls(buckets.astype(np.int64), rows_with, len(cells))

    def encode(self, cells: pl.Series) -> Sparse:
        """TF-IDF rows of unit length, of shape (n_rows, BUCKETS). A blank has no words."""
        counts = _counts(cells)
        rows_with: FloatArray = np.zeros(BUCKETS)
        rows_with[self.buckets] = self.rows_with
        rarity = 1 + np.log((1 + self.n_rows) / (1 + rows_with[counts.indices]))
        counts.data = (1 + np.log(counts.data)) * rarity
        counts.data /= np.repeat(np.sqrt(counts.power(2).sum(axis=1)), np.diff(counts.indptr))
        return counts


def _counts(cells: pl.Series) -> Sparse:
    import polars as pl
    from scipy.sparse import csr_array

    texts = cells.fill_null("").str.normalize("NFKC").str.to_lowercase().str.extract_all(_WORD)
    lengths = texts.list.len().to_numpy().astype(np.int64)
    words = texts.filter(lengths > 0).explode().drop_nulls()
    distinct = words.unique()
    # Stored models need a hash that no library's upgrade changes.
    hashes = [zlib.crc32(word.encode()) % BUCKETS for word in distinct]
    buckets = np.empty(0, dtype=np.int64)
    if hashes:
        buckets = words.replace_strict(distinct, pl.Series(hashes)).to_numpy()
    rows = np.repeat(np.arange(len(cells)), lengths)
    return csr_array((np.ones(len(rows)), (rows, buckets)), shape=(len(cells), BUCKETS))
