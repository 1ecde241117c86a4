"""Turn a typed table into standardised numbers, and impute its blanks.

A blank filled with its column's mean breaks the correlations that other rows obey, so
its row looks unusual and attracts a label. Its expected value given the row does not.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray, Wide
from fewlabels._core.errors import InputError, quoted
from fewlabels._core.linalg import triangular_factor
from fewlabels._features.column_encoders import Scaling, column_encoder
from fewlabels._features.columns import USUAL_EXTENT, Column, derivative
from fewlabels._features.wide_block import DIRECTIONS, Projection, Vocabulary
from fewlabels._tables.table import Kind, Table

if TYPE_CHECKING:
    import polars as pl

# More features than this are not factored exactly, and join the wide block.
MAX_PLAIN_WIDTH = 2000

# Beside other columns, a wide block counts as this many.
_WIDE_VARIANCE = 4.0

_AVERAGE = -1

_ROUNDS = 8
_ROWS_PER_COLUMN = 3
_CHUNK_CELLS = 2_000_000

# Small enough that exactly collinear columns stay so, to within the rank's tolerance.
_RIDGE = 1e-13


@dataclass(frozen=True, eq=False)
class Encoder:
    """A pool's columns with their parts decided. An encoded row is called a point.

    A point holds the plain features, then the leading directions of the wide block: words,
    vectors, sparse columns, and the plain features themselves where they are too many.
    """

    columns: tuple[Column, ...]
    imputer: Imputer
    vocabularies: dict[str, Vocabulary] = field(default_factory=dict)
    projection: Projection | None = None
    scalings: dict[str, Scaling] = field(default_factory=dict)

    @classmethod
    def learn(cls, columns: tuple[Column, ...], sample: Table) -> Encoder:
        values = [column for column in columns if column.role == "value"]
        words = {
            c.name: Vocabulary.learn(sample.texts[c.name]) for c in columns if c.role == "words"
        }
        encoded = [c for c in columns if c.embedding and c.role != "words"]
        scalings = {c.name: Scaling.learn(c, _vectors(sample, c)) for c in encoded}
        encoder = cls(columns, Imputer.learn(_standardised(sample, values)), words, None, scalings)
        has_vectors = any(column.role in ("vector", "spectrum") for column in columns)
        if words or scalings or has_vectors or sample.wide is not None or encoder.is_folded:
            variance = _WIDE_VARIANCE if encoder.plain_width else DIRECTIONS
            return replace(encoder, projection=Projection.learn(encoder.wide(sample), variance))
        return encoder

    @cached_property
    def used(self) -> list[Column]:
        """The columns that the model uses, in the order of their features: values first."""
        used = [column for column in self.columns if column.role != "unused"]
        return sorted(used, key=lambda column: column.role != "value")

    @cached_property
    def _inputs(self) -> list[Column]:
        """The used columns, then the properties that encoders give for their cells."""
        return [*self.used, *(c for own in self.scalings.values() for _, c in own.properties)]

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each used column's features lie in a point."""
        ends = zip(self._inputs, np.cumsum([c.width for c in self._inputs]).tolist(), strict=True)
        return {column.name: slice(end - column.width, end) for column, end in ends}

    @cached_property
    def is_folded(self) -> bool:
        return sum(column.width for column in self._inputs) > MAX_PLAIN_WIDTH

    @cached_property
    def plain_width(self) -> int:
        return 0 if self.is_folded else sum(column.width for column in self._inputs)

    @property
    def width(self) -> int:
        return self.plain_width + (self.projection.width if self.projection else 0)

    @property
    def is_from_ranges(self) -> bool:
        return any(column.spacing for column in self.columns)

    @property
    def kinds(self) -> dict[str, Kind]:
        return {column.name: column.kind for column in self.used}

    @property
    def blank(self) -> tuple[str, ...]:
        """The codes for a missing value, so that new rows are read as the pool's were."""
        return tuple(f"{column.name}={code}" for column in self.used for code in column.blank)

    @property
    def rounding(self) -> FloatArray:
        return self._for_points([c.rounding for c in self._inputs for _ in range(c.width)], 0.0)

    @cached_property
    def sizes(self) -> FloatArray:
        """How large each feature counts in a penalty or a distance.

        Standardising blows up a rare category or a count that is nearly always 0. This undoes it.
        """
        return self._for_points(self._plain_sizes, 1.0)

    @property
    def origin(self) -> FloatArray:
        """The point of a row of zeros, with each category at its commonest level."""
        zeros = [
            _by_level(c)[0] if c.role == "category" else [-c.center / c.scale] * c.width
            for c in self._inputs
        ]
        return self._for_points(np.concatenate(zeros), 0.0)

    def encode(self, table: Table) -> FloatArray:
        """Return the points, of shape (n_rows, width), with no blanks left."""
        if self.projection is None:
            return self._plain(table)
        projected = self.projection(self.wide(table))
        return np.hstack([self._plain(table), projected]) if self.plain_width else projected

    def wide(self, table: Table) -> Wide:
        """The whole wide block, where there is one."""
        if table.wide is not None:
            return table.wide.astype(np.float64, copy=False)
        blocks = [words.encode(table.texts[name]) for name, words in self.vocabularies.items()]
        for column in (column for column in self.used if column.embedding):
            # Stored models may have vectors beside words, and those are not scaled.
            vectors, scaling = _vectors(table, column), self.scalings.get(column.name)
            blocks.append(scaling.wide(vectors) if scaling else vectors)
        if entries := [column for column in self.used if column.role == "vector"]:
            blocks.append(np.nan_to_num(_standardised(table, entries), copy=False))
        if spectrum := [column for column in self.used if column.role == "spectrum"]:
            blocks.append(derivative(_standardised(table, spectrum)))
        if self.is_folded:
            blocks.append(
                self._plain(table) * (self._plain_sizes / np.linalg.norm(self._plain_sizes))
            )
        if not self.vocabularies:
            return np.hstack(blocks) if len(blocks) > 1 else blocks[0]
        from scipy.sparse import csr_array, hstack

        return hstack([csr_array(block) for block in blocks], format="csr")

    def _plain(self, table: Table) -> FloatArray:
        values = [column for column in self.used if column.role == "value"]
        blocks = [self.imputer.impute(_standardised(table, values))]
        for column in self.used[len(values) :]:
            if column.role == "category":
                blocks.append(_by_level(column)[_codes(table.texts[column.name], column.levels)])
            elif column.role == "presence":
                filled = ~np.isnan(table.numeric([column.name]))
                blocks.append((filled - column.center) / column.scale)
        for column in self.columns:
            if (scaling := self.scalings.get(column.name)) and scaling.properties:
                blocks += scaling.plain(_vectors(table, column))
        return np.hstack(blocks) if len(blocks) > 1 else blocks[0]

    @cached_property
    def _plain_sizes(self) -> FloatArray:
        extents = [
            np.ptp(_by_level(c), axis=0) if c.role == "category" else [c.extent] * c.width
            for c in self._inputs
        ]
        return np.minimum(USUAL_EXTENT / np.concatenate(extents), 1.0)

    def _for_points(self, plain: ArrayLike, projected: float) -> FloatArray:
        return np.append(
            np.asarray(plain)[: self.plain_width], [projected] * (self.width - self.plain_width)
        )

    def imputation_variance(self, table: Table, slopes: FloatArray) -> FloatArray:
        """The variance that blanks and unseen categories leave in ``point @ slopes``."""
        values = [column for column in self.used if column.role == "value"]
        variances = self.imputer.variance(_standardised(table, values), slopes[: len(values)])
        for column in self.used:
            if column.role == "category":
                effects = _by_level(column) @ slopes[self.spans[column.name]]
                averaged = _codes(table.texts[column.name], column.levels) == _AVERAGE
                variances[averaged] += effects[:-1] ** 2 @ column.shares
        return variances

    def unseen(self, table: Table) -> dict[str, list[str]]:
        """The categories, by column, that the pool never had."""
        found = {
            column.name: sorted(set(table.texts[column.name].unique()) - {None, *column.levels})
            for column in self.used
            if column.role == "category" and None not in column.levels
        }
        return {name: values for name, values in found.items() if values}


def _vectors(table: Table, column: Column) -> FloatArray:
    return column_encoder(column.embedding).encode(table, column.name)


def _standardised(table: Table, columns: list[Column]) -> FloatArray:
    centers = np.array([column.center for column in columns])
    values: FloatArray = table.numeric([column.name for column in columns]) - centers
    for index, column in enumerate(columns):
        if column.spacing == "log":
            values[:, index] = _logarithms(table, column.name) - column.center
    values /= np.array([column.scale for column in columns])
    return values


def _logarithms(table: Table, name: str) -> FloatArray:
    cells = table.numeric([name])[:, 0].astype(np.float64)
    if (cells <= 0).any():
        raise InputError(
            f"Column {quoted(name)} is modelled on a log scale, and {np.nanmin(cells):g} has no "
            "logarithm. Give values above 0."
        )
    return np.log(cells)


def _by_level(column: Column) -> FloatArray:
    """Each level's standardised indicators, and last those of the average."""
    shares = np.array(column.shares[1:])
    by_level = (np.eye(len(column.levels))[:, 1:] - shares) / np.sqrt(shares * (1 - shares))
    return np.vstack([by_level, np.zeros_like(shares)])


def _codes(cells: pl.Series, levels: tuple[str | None, ...]) -> IntArray:
    if not len(cells):
        return np.empty(0, dtype=np.int64)
    codes = {level: code for code, level in enumerate(levels)}
    otherwise = codes.pop(None, _AVERAGE)
    codes.setdefault("", _AVERAGE)
    return cells.fill_null("").replace_strict(codes, default=otherwise).to_numpy()


@dataclass(frozen=True, eq=False)
class Imputer:
    """Conditional means under a normal model of the standardised columns.

    Parameters
    ----------
    mean : ndarray of shape (n_columns,)
    covariance : ndarray of shape (n_columns, n_columns), or None
        None where the rows are too few to show how the columns go together.
    """

    mean: FloatArray
    covariance: FloatArray | None

    @classmethod
    def learn(cls, sample: FloatArray) -> Imputer:
        """Fit the model to rows that may have blanks, by alternately filling and refitting."""
        width = sample.shape[1]
        blank = np.isnan(sample)
        enough = _ROWS_PER_COLUMN * width + 5
        # A column seen in too few rows would be predicted from chance correlations.
        known = np.flatnonzero((~blank).sum(axis=0) >= enough)
        if not len(known):
            return cls(np.zeros(width), None)
        mean, covariance = np.zeros(width), np.eye(width)
        sample, blank = sample[:, known], blank[:, known]
        complete = sample[~blank.any(axis=1)]
        if len(complete) >= enough:
            model = cls._of(complete)
        else:
            model = cls._of(np.where(blank, 0.0, sample))
            for _ in range(_ROUNDS):
                model = cls._of(model.impute(sample))
        mean[known] = model.mean
        covariance[np.ix_(known, known)] = model.covariance
        return cls(mean, covariance)

    @classmethod
    def _of(cls, rows: FloatArray) -> Imputer:
        centred = rows - rows.mean(axis=0)
        return cls(rows.mean(axis=0), centred.T @ centred / len(rows))

    def impute(self, values: FloatArray) -> FloatArray:
        """Return the values with every NaN replaced."""
        blank = np.isnan(values)
        if not blank.any():
            return values
        if self.covariance is None:
            return np.where(blank, self.mean, values)
        root = self._root
        values = values.copy()
        for rows, columns in _equally_blank(blank):
            known = np.where(blank[rows], 0.0, values[rows] - self.mean)
            basis, triangle = np.linalg.qr(root[columns].transpose(0, 2, 1))
            pull = np.einsum("rji,rj->ri", basis, known @ root)
            shifts = np.linalg.solve(triangle, pull[..., None])[..., 0]
            values[rows[:, None], columns] = self.mean[columns] - shifts
        return values

    def variance(self, values: FloatArray, slopes: FloatArray) -> FloatArray:
        """The variance that each row's blanks leave in ``row @ slopes``."""
        if self.covariance is None:
            return np.isnan(values) @ slopes**2
        variances = np.zeros(len(values))
        for rows, columns in _equally_blank(np.isnan(values)):
            triangle = triangular_factor(self._root[columns].transpose(0, 2, 1))
            spread = np.linalg.solve(triangle.transpose(0, 2, 1), slopes[columns][..., None])
            variances[rows] = (spread**2).sum(axis=(1, 2))
        return variances

    @cached_property
    def _root(self) -> FloatArray:
        """A square root of the precision matrix, whose own condition would be too poor."""
        assert self.covariance is not None
        sizes, directions = np.linalg.eigh(self.covariance)
        return directions / np.sqrt(np.maximum(sizes, 0) + _RIDGE)


def _equally_blank(blank: BoolArray) -> Iterator[tuple[IntArray, IntArray]]:
    """Group rows by their number of blanks, so that each group is one batched solve."""
    counts = blank.sum(axis=1)
    for count in np.unique(counts[counts > 0]):
        rows = np.flatnonzero(counts == count)
        step = max(1, _CHUNK_CELLS // (count * blank.shape[1]))
        for start in range(0, len(rows), step):
            chunk = rows[start : start + step]
            yield chunk, np.nonzero(blank[chunk])[1].reshape(len(chunk), count)
