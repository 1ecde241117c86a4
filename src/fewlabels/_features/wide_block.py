"""Features too wide to factor: TF-IDF of hashed words, and principal components."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray, Sparse, Wide

if TYPE_CHECKING:
    import polars as pl

DIRECTIONS = 64

_ANCHORS = 1500
_FAINT = 1e-10

BUCKETS = 2**20

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w--\p{Han}--\p{Hiragana}--\p{Katakana}]+"
_SPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}]|\p{L}{2}\S*\s"

_LEAST_FILLED = 0.5
_LEAST_WORDS = 4
_LEAST_SHARED_WORDS = 20


def dense(matrix: Wide) -> FloatArray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def inner_products(first: Wide, second: Wide) -> FloatArray:
    """The inner product of each pair of rows. Filled columns are multiplied as dense ones."""
    if isinstance(second, np.ndarray):
        return dense(first @ second.T)
    columns, counts = np.unique(second.indices, return_counts=True)
    filled, rest = (columns[(2 * counts > second.shape[0]) == side] for side in (True, False))
    products = dense(first[:, rest] @ second[:, rest].T)
    return products + dense(first[:, filled]) @ dense(second[:, filled]).T


def wide_distances(first: Wide, second: Wide) -> FloatArray:
    """The squared distance between each pair of rows."""
    ours, theirs = (np.ravel((each * each).sum(axis=1)) for each in (first, second))
    return np.maximum(ours[:, None] + theirs - 2 * inner_products(first, second), 0)


def occupied(matrix: Wide) -> IntArray:
    """The columns that may hold anything but zeros."""
    if isinstance(matrix, np.ndarray):
        return np.arange(matrix.shape[1])
    return np.unique(matrix.indices).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Projection:
    """Principal components, kept as mixtures of sampled rows, which may be sparse.

    Attributes
    ----------
    anchors : matrix of shape (n_anchors, n_wide)
    mixtures : ndarray of shape (n_anchors, width)
    rank : int
        The block's rank, as far as the sample shows it.
    gain : float
        The factor that gives the whole block the variance that the components have.
    """

    anchors: Wide
    mixtures: FloatArray
    center: FloatArray
    rank: int
    gain: float

    @classmethod
    def learn(cls, sample: Wide, variance: float) -> Projection:
        """The components' variances keep their proportions, and add up to ``variance``."""
        if isinstance(sample, np.ndarray) and sample.shape[1] <= min(len(sample), _ANCHORS):
            return cls._of_columns(sample, variance)
        count = min(sample.shape[0], _ANCHORS)
        anchors = sample[np.linspace(0, sample.shape[0] - 1, count).astype(int)]
        inner = inner_products(anchors, anchors)
        centred = inner - inner.mean(axis=0)
        centred -= centred.mean(axis=1, keepdims=True)
        sizes, mixtures = np.linalg.eigh(centred)
        present = np.flatnonzero(sizes > _FAINT * inner.trace())
        kept, rank = present[::-1][:DIRECTIONS], len(present)
        mixtures = mixtures[:, kept] / np.sqrt(sizes[kept] * sizes[kept].sum() / count / variance)
        gain = float(np.sqrt(variance * count / centred.trace())) if len(kept) else 0.0
        if isinstance(anchors, np.ndarray):
            # Dense rows take more room than the directions themselves.
            directions = mixtures.T @ anchors
            return cls(directions, np.eye(len(kept)), directions @ anchors.mean(axis=0), rank, gain)
        return cls(anchors, mixtures, inner.mean(axis=0) @ mixtures, rank, gain)

    @classmethod
    def _of_columns(cls, sample: FloatArray, variance: float) -> Projection:
        """The same from the covariance, which is then the smaller matrix."""
        mean = sample.mean(axis=0)
        centred = sample - mean
        sizes, axes = np.linalg.eigh(centred.T @ centred / len(sample))
        present = np.flatnonzero(sizes > _FAINT * (sizes.sum() + mean @ mean))
        kept = present[::-1][:DIRECTIONS]
        scale, gain = np.sqrt(variance / np.maximum([sizes[kept].sum(), sizes.sum()], 1e-300))
        directions = axes[:, kept].T * scale
        return cls(directions, np.eye(len(kept)), directions @ mean, len(present), float(gain))

    @property
    def width(self) -> int:
        return len(self.center)

    def __call__(self, rows: Wide) -> FloatArray:
        columns, directions = self._directions
        return (
            rows if len(columns) == rows.shape[1] else rows[:, columns]
        ) @ directions - self.center

    @cached_property
    def _directions(self) -> tuple[IntArray, FloatArray]:
        columns = occupied(self.anchors)
        return columns, self.anchors[:, columns].T @ self.mixtures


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
    """Document frequencies: in how many of ``n_rows`` texts each bucket of words occurs."""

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
