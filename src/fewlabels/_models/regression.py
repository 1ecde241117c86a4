"""What all posteriors of numbers share, and weighted least squares as one."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import FloatArray
from fewlabels._labels.labels import NumberTarget
from fewlabels._models.accuracy import Accuracy, pure_error
from fewlabels._models.flags import corrected, suspect_labels
from fewlabels._models.least_squares import Coefficient, LinearFit, coefficients
from fewlabels._models.options import Bounds, ScaleName, clipped, is_usual_value
from fewlabels._models.posterior import Forecast, Marginals, Posterior, Suspect
from fewlabels._models.problem import Inputs, copies_among
from fewlabels._tables.table import Table


@dataclass(frozen=True, eq=False)
class Regression(Posterior):
    """A posterior of numbers.

    Attributes
    ----------
    alpha : float or None
        The penalty of the least-squares fit, or None where the labels allow none.
    bounds : pair of float or None
        No prediction or interval passes these.
    unflagged : tuple of int
        Rows whose labels are no suspects, whatever the others suggest.
    """

    alpha: float | None
    bounds: Bounds
    unflagged: tuple[int, ...] = field(default=(), kw_only=True)

    @property
    def scale(self) -> ScaleName:
        return "linear"

    @cached_property
    def measurement_noise(self) -> float | None:
        """The standard deviation among labels of one row, where enough rows have several."""
        return pure_error(self.training.labels, copies_among(self.training.points))

    @property
    def suspects(self) -> list[Suspect]:
        return [each for each in self.outliers if each.row not in self.unflagged]

    @cached_property
    def outliers(self) -> list[Suspect]:
        rows, labels, expected = self.training.rows, self.training.labels, self.held_out[:, 0]
        return [
            Suspect(int(rows[i]), float(labels[i]), float(expected[i])) for i in self._outliers()
        ]

    def predict(self, inputs: Inputs) -> FloatArray:
        return clipped(self._means(inputs), self.bounds)

    @abstractmethod
    def _means(self, inputs: Inputs) -> FloatArray:
        """Before the bounds apply."""

    @abstractmethod
    def _outliers(self) -> list[int]:
        """The indices of labels that the others contradict, the worst first."""

    @property
    def target(self) -> NumberTarget:
        return NumberTarget()

    @property
    @abstractmethod
    def accuracy(self) -> Accuracy:
        """The model's error, now and with more labels."""

    @property
    def stated_error(self) -> str:
        return f"RMSE {np.sqrt(self.accuracy.now):.4g}"

    @cached_property
    def linear(self) -> LinearFit | None:
        """The least-squares fit. It is not stored, since it is quickly redone from the rows."""
        if self.alpha is None:
            return None
        rows, features = self.training, self.training.features
        penalty = np.sqrt(self.alpha) * features.transform[1:] if self.alpha else None
        return LinearFit(features.vectors(rows.points), rows.labels, rows.weights, penalty)

    @property
    def missed(self) -> int:
        """How many of the pool's directions no labelled row has, where one was needed for each."""
        return self.linear.missed if self.linear else 0

    @cached_property
    def coefficients(self) -> list[Coefficient]:
        features = self.training.features
        if not self.linear or features.expansion:
            return []
        return coefficients(self.linear, features, self.training.groups)

    def columns(self, forecast: Forecast) -> dict[str, NDArray[Any]]:
        lower, upper = forecast.intervals.T
        return {"prediction": forecast.values[:, 0], "lower": lower, "upper": upper}

    def _around(
        self, table: Table, inputs: Inputs, half_width: Callable[[float], float]
    ) -> Marginals:
        """Symmetric noise, widened by the linear fit's variance and by blank cells."""
        means = self._means(inputs)

        def quantile(levels: FloatArray) -> FloatArray:
            widths = np.array([half_width(level) for level in np.abs(2 * levels - 1)])
            if self.linear:
                normal = np.abs([NormalDist().inv_cdf(level) for level in levels])
                blanks = self._of_blanks(table)
                widths = self.linear.half_widths(inputs.vectors, blanks, normal, widths)
            return clipped(means + np.copysign(widths, levels - 0.5), self.bounds)

        return Marginals(clipped(means, self.bounds), quantile)

    def _of_blanks(self, table: Table) -> FloatArray:
        """The variance that blank cells and unseen categories add to the linear fit."""
        table = corrected(table, self.training.typos)
        return self.training.features.encoder.imputation_variance(table, self._slopes)

    @cached_property
    def _slopes(self) -> FloatArray:
        """The linear fit's slope along each coordinate of a point, across the pool's middle."""
        assert self.linear is not None
        features = self.training.features
        if features.expansion is None:
            return features.transform[1:] @ self.linear.slopes
        steps = np.eye(self.training.points.shape[1]) / 2
        return (features.vectors(steps) - features.vectors(-steps)) @ self.linear.slopes

    def _places(self, inputs: Inputs) -> FloatArray:
        is_straight = self.linear is not None and self.training.features.expansion is None
        return inputs.vectors if is_straight else super()._places(inputs)


@dataclass(frozen=True, eq=False)
class LeastSquaresRegression(Regression):
    """The paper's estimator, whose errors have a formula."""

    @property
    def members(self) -> dict[str, float]:
        return {"linear": 1.0}

    @property
    def held_out(self) -> FloatArray:
        return self._fit.held_out[:, None]

    @property
    def held_out_marginals(self) -> Marginals:
        def quantile(levels: FloatArray) -> FloatArray:
            widths = [self._fit.half_width(level) for level in np.abs(2 * levels - 1)]
            return clipped(self.held_out + np.copysign(widths, levels - 0.5), self.bounds)

        return Marginals(self.held_out, quantile)

    @cached_property
    def accuracy(self) -> Accuracy:
        return Accuracy.of(self._fit, self.training.pool_size, self.level)

    def _outliers(self) -> list[int]:
        return [] if is_usual_value(self.training.labels).any() else suspect_labels(self._fit)

    def _means(self, inputs: Inputs) -> FloatArray:
        return self._fit.predict(inputs.vectors)[:, None]

    def marginals(self, table: Table, inputs: Inputs) -> Marginals:
        return self._around(table, inputs, self._fit.half_width)

    @property
    def _fit(self) -> LinearFit:
        assert self.linear is not None
        return self.linear
