"""All that is stored of a fitted model, and what follows from it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewlabels._api.labels import Class
from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._features.basis import Features
from fewlabels._models.accuracy import Accuracy, Estimate
from fewlabels._models.blend import Blend
from fewlabels._models.flags import far_distance, farther_than, suspect_labels
from fewlabels._models.held_out import HeldOut
from fewlabels._models.linear import LinearFit
from fewlabels._models.mistakes import sharpened
from fewlabels._models.problem import Inputs
from fewlabels._models.typos import corrected
from fewlabels._pools.outliers import Outlier
from fewlabels._tables.table import Table


@dataclass(frozen=True, eq=False)
class Classification:
    """The classes in order, with estimates over the pool of their shares and of the error.

    Attributes
    ----------
    sharpness : float
        The power that calibrates the blend's probabilities.
    """

    classes: tuple[Class, ...]
    prevalence: FloatArray
    sharpness: float
    error_rate: Estimate


@dataclass(frozen=True, eq=False)
class Forecast:
    """What a model says of some rows. What was not asked for is empty.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_outputs)
        One column of predictions, or the classes' probabilities.
    unseen : dict
        The categories, by column, that the pool never had.
    """

    values: FloatArray
    half_widths: FloatArray
    far: BoolArray
    unseen: dict[str, list[str]]

    @classmethod
    def joined(cls, blocks: list[Forecast]) -> Forecast:
        names = dict.fromkeys(name for block in blocks for name in block.unseen)
        return cls(
            np.vstack([block.values for block in blocks]),
            np.concatenate([block.half_widths for block in blocks]),
            np.concatenate([block.far for block in blocks]),
            {n: sorted({v for block in blocks for v in block.unseen.get(n, [])}) for n in names},
        )


@dataclass(frozen=True, eq=False)
class Training:
    """The labelled rows, and what was fitted to them.

    Attributes
    ----------
    labels : ndarray of shape (n_labels,)
        Numbers, or places among the classes.
    alpha : float or None
        The penalty of the least-squares fit, which is redone from the rows when needed.
        None where there is none: for classes, and for more unknowns than labels.
    blend : Blend or None
        What predicts, unless that is the least-squares fit.
    """

    features: Features
    typos: list[Outlier]
    rows: IntArray
    points: FloatArray
    labels: FloatArray
    weights: FloatArray
    pool_size: int
    alpha: float | None
    blend: Blend | None = None
    classification: Classification | None = None
    notes: tuple[str, ...] = ()

    @cached_property
    def linear(self) -> LinearFit | None:
        if self.alpha is None:
            return None
        penalty = np.sqrt(self.alpha) * self.features.transform[1:] if self.alpha else None
        return LinearFit(self.features.vectors(self.points), self.labels, self.weights, penalty)

    @property
    def shares(self) -> FloatArray:
        return self.weights / self.weights.sum()

    @property
    def missed(self) -> int:
        """How many of the pool's directions no labelled row has, where one was needed for each."""
        return self.linear.missed if self.linear else 0

    @cached_property
    def judge(self) -> LinearFit | HeldOut:
        """Where a model of numbers takes its error bars from."""
        if self.blend is None:
            assert self.linear is not None
            return self.linear
        predicted, strain = self.blend.held_out[:, 0], self.blend.strain
        return HeldOut(self.labels, predicted, self.shares, strain, self.pool_size, self.linear)

    @cached_property
    def accuracy(self) -> Accuracy:
        judge = self.judge
        return judge.accuracy if isinstance(judge, HeldOut) else Accuracy.of(judge, self.pool_size)

    @cached_property
    def held_out(self) -> FloatArray:
        """Each label as the others predict it, of shape (n_labels, n_outputs). NaN: they cannot."""
        if self.blend and self.classification:
            return sharpened(self.blend.held_out, self.classification.sharpness)
        return self.judge.held_out[:, None]

    @cached_property
    def suspects(self) -> list[int]:
        """The indices of labels that the others contradict. No class is ever that surprising."""
        if self.classification:
            return []
        judge = self.judge
        return judge.suspects() if isinstance(judge, HeldOut) else suspect_labels(judge)

    def forecast(
        self, table: Table, *, values: bool = True, level: float | None = None, far: bool = False
    ) -> Forecast:
        """Predictions, the intervals that hold this ``level`` of labels, and the far rows."""
        table = corrected(table, self.typos)
        inputs, unseen = Inputs.of(self.features, table), self.features.encoder.unseen(table)
        return Forecast(
            self._values(inputs) if values else np.empty((0, 1)),
            self._half_widths(table, inputs, level) if level else np.empty(0),
            self._far(table, inputs, unseen) if far else np.empty(0, dtype=bool),
            unseen,
        )

    def _values(self, inputs: Inputs) -> FloatArray:
        if self.blend is None:
            assert self.linear is not None
            return self.linear.predict(inputs.vectors)[:, None]
        values = self.blend.predict(inputs)
        return sharpened(values, self.classification.sharpness) if self.classification else values

    def _half_widths(self, table: Table, inputs: Inputs, level: float) -> FloatArray:
        noise = self.judge.half_width(level)
        if self.linear is None:
            return np.full(len(inputs), noise)
        doubt = self.features.encoder.doubt(table, self._slopes)
        return self.linear.half_widths(inputs.vectors, doubt, level, noise)

    @cached_property
    def _slopes(self) -> FloatArray:
        """The linear fit's slope along each coordinate of a point, across the pool's middle."""
        assert self.linear is not None
        if self.features.expansion is None:
            return self.features.transform[1:] @ self.linear.slopes
        steps = np.eye(self.points.shape[1]) / 2
        return (self.features.vectors(steps) - self.features.vectors(-steps)) @ self.linear.slopes

    def _far(self, table: Table, inputs: Inputs, unseen: dict[str, list[str]]) -> BoolArray:
        labelled, distance = self._reach
        far = farther_than(distance, self._places(inputs), labelled)
        for name, values in unseen.items():
            far |= table.texts[name].is_in(values).fill_null(False).to_numpy()
        return far

    @cached_property
    def _reach(self) -> tuple[FloatArray, float]:
        labelled = self._places(Inputs(self.features, self.points))
        return labelled, far_distance(labelled)

    def _places(self, inputs: Inputs) -> FloatArray:
        is_straight = self.linear is not None and self.features.expansion is None
        return inputs.vectors if is_straight else inputs.points * self.features.encoder.sizes
