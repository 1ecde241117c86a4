"""A fitted model: predictions for any table, and how far to trust them."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, listed, quoted
from fewlabels._features.basis import Features
from fewlabels._models.accuracy import Accuracy, Estimate, LabelsNeeded
from fewlabels._models.coefficients import Coefficient, coefficients
from fewlabels._models.flags import far_distance, farther_than, suspect_labels
from fewlabels._models.linear import LinearFit
from fewlabels._models.typos import corrected
from fewlabels._pools.outliers import Outlier
from fewlabels._tables.inputs import as_table
from fewlabels._tables.table import Table

_BLOCK_ROWS = 32_768


@dataclass(frozen=True, eq=False)
class Training:
    """All that determines a linear model, and so all that is stored of one."""

    features: Features
    typos: list[Outlier]
    rows: IntArray
    points: FloatArray
    labels: FloatArray
    weights: FloatArray
    alpha: float
    pool_size: int


class Model:
    """What ``fit`` returns. Tables given to it need the pool's columns, in any order.

    Attributes
    ----------
    n_labels : int
        How many labels it was fitted on.
    """

    def __init__(self, training: Training) -> None:
        self._training = training
        self._features = features = training.features
        penalty = np.sqrt(training.alpha) * features.transform[1:] if training.alpha else None
        vectors = features.vectors(training.points)
        self._fit = LinearFit(vectors, training.labels, training.weights, penalty)
        self._accuracy = Accuracy.of(self._fit, training.pool_size)
        self.n_labels = len(training.labels)

    def __repr__(self) -> str:
        return f"<Model on {counted(self.n_labels, 'label')}, estimated RMSE {self.rmse.value:.4g}>"

    def predict(self, table: Any) -> FloatArray:
        """Predict each row's label. An unseen category counts as average, with a warning."""
        blocks = self._blocks(self._read(table))
        return np.concatenate([self._fit.predict(vectors) for _, vectors in blocks])

    def predict_interval(self, table: Any, level: float = 0.9) -> tuple[FloatArray, FloatArray]:
        """Return lower and upper bounds that hold this share of the pool's labels."""
        if not isinstance(level, Real) or not 0 < level < 1:
            raise InputError(f"A level of {level!r} cannot be used. Give a share, such as 0.9.")
        slopes = self._features.transform[1:] @ self._fit.slopes
        bounds = []
        for block, vectors in self._blocks(self._read(table)):
            doubt = self._features.encoder.doubt(block, slopes)
            widths = self._fit.half_widths(vectors, doubt, level)
            bounds.append(self._fit.predict(vectors) + np.outer([-1, 1], widths))
        lower, upper = np.hstack(bounds)
        return lower, upper

    def far_rows(self, table: Any) -> IntArray:
        """Return the positions of rows unlike any labelled one, where predictions are guesses."""
        rows, _ = self._typed(table)
        distance, labelled = far_distance(self._fit.vectors), self._fit.vectors
        far = np.concatenate([farther_than(distance, v, labelled) for _, v in self._blocks(rows)])
        for name, values in self._features.encoder.unseen(rows).items():
            far |= rows.texts[name].is_in(values).fill_null(False).to_numpy()
        return np.flatnonzero(far)

    @property
    def rmse(self) -> Estimate:
        """The root mean squared error over the pool: ``value``, ``lower`` and ``upper`` (90%)."""
        return self._accuracy.rmse(self.n_labels)

    def projected_rmse(self, more: int) -> Estimate:
        """The error to expect after this many more labels, or all if the pool has fewer."""
        if not isinstance(more, Integral) or more < 0:
            raise InputError(f"{more!r} is not a number of labels. Give a whole number from 0.")
        return self._accuracy.rmse(min(self.n_labels + more, self._training.pool_size))

    def labels_needed(self, rmse: float) -> LabelsNeeded:
        """How many more labels would bring the error down to ``rmse``, if any number would."""
        if not isinstance(rmse, Real) or not 0 < rmse < 1e140:
            raise InputError(f"A wanted error of {rmse!r} cannot be used. Give a number above 0.")
        if np.isnan(self._accuracy.now):
            raise InputError(
                "The model passes through every label, so its error is unknown. "
                "Label some more rows, then ask again."
            )
        return self._accuracy.labels_needed(rmse)

    @cached_property
    def coefficients(self) -> list[Coefficient]:
        """The intercept, then each column's effect in its own units, with 95% intervals."""
        return coefficients(self._fit, self._features)

    @cached_property
    def suspect_rows(self) -> IntArray:
        """The pool positions of labels that the others contradict. They are still used."""
        return self._training.rows[suspect_labels(self._fit)]

    @property
    def notes(self) -> tuple[str, ...]:
        """What the fit had to work around."""
        notes = [
            f"Column {quoted(typo.column)}: a label shows its outlying value to be a typo, so "
            f"values over {typo.reach:,.4g} from {typo.typical:,.4g} are replaced by that."
            for typo in self._training.typos
        ]
        if self._fit.missed:
            notes.append(
                f"The labels say nothing about {counted(self._fit.missed, 'direction')} of the "
                "pool, such as a category that none has, and the error estimate leaves those "
                "rows out. Label more rows."
            )
        if np.isnan(self._accuracy.now):
            notes.append(
                "The model passes through every label, so its error is unknown. Label more rows."
            )
        return tuple(notes)

    def _typed(self, table: Any) -> tuple[Table, list[str]]:
        encoder = self._features.encoder
        order = [column.name for column in encoder.columns]
        rows, notes = as_table(table, "The table", encoder.kinds, order)
        return corrected(rows, self._training.typos), notes

    def _read(self, table: Any) -> Table:
        rows, _ = self._typed(table)
        for name, values in self._features.encoder.unseen(rows).items():
            warnings.warn(
                f"Column {quoted(name)} has {listed(values, most=5)}, which the pool did not. "
                "Those rows get the average over the known categories.",
                stacklevel=3,
            )
        return rows

    def _blocks(self, rows: Table) -> Iterator[tuple[Table, FloatArray]]:
        """The rows a block at a time, with their basis functions' values."""
        for start in range(0, max(len(rows), 1), _BLOCK_ROWS):
            block = rows.take(slice(start, start + _BLOCK_ROWS))
            yield block, self._features.vectors(self._features.encoder.encode(block))
