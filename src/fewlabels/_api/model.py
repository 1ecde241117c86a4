"""A fitted model: predictions for any table, and how far to trust them."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral, Real
from operator import or_
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, warn_user
from fewlabels._features.families.mapped import Mapped
from fewlabels._goals.check import Check, CheckedRows, fitted_rows_in
from fewlabels._goals.comparisons import Beyond, Score, mean_scores, score_of
from fewlabels._goals.drivers import Drivers, Effect
from fewlabels._goals.population import Population
from fewlabels._goals.ranking import Standings
from fewlabels._goals.thresholds import (
    Confusion,
    Demand,
    ScoredPool,
    Threshold,
    class_index,
    measure_of,
    meeting,
)
from fewlabels._goals.totals import Estimates, cautions_of, pool_totals, shaped
from fewlabels._labels.given import given_column
from fewlabels._labels.labels import Class, Task, class_array
from fewlabels._labels.parser import parse_labels
from fewlabels._models.accuracy import Estimate, LabelsNeeded
from fewlabels._models.classification import Classification
from fewlabels._models.failures import FailurePattern
from fewlabels._models.least_squares import Coefficient
from fewlabels._models.options import Bounds, ScaleName, check_level
from fewlabels._models.posterior import Forecast, Posterior, forecast_pool
from fewlabels._models.regression import Regression
from fewlabels._pools.inputs import as_pool, mapped_pool
from fewlabels._pools.pool import Pool
from fewlabels._tables.table import Table

_TABLE = "The table"


class _OtherTask(InputError, AttributeError):
    """Lets ``hasattr`` tell a model of classes from one of numbers."""


class Model:
    """What ``fit`` returns. Tables given to it need the pool's columns, in any order.

    Attributes
    ----------
    n_labels : int
        How many labels it was fitted on.
    task : {"regression", "classification"}
    """

    def __init__(
        self, posterior: Posterior, mapping: Mapped | None, population: Population | None
    ) -> None:
        self._posterior, self._mapping, self._known_population = posterior, mapping, population
        self.n_labels = posterior.n_labels
        self.task: Task = posterior.target.task

    def __repr__(self) -> str:
        labels, error = counted(self.n_labels, "label"), self._posterior.stated_error
        return f"<Model ({self.description}) on {labels}, estimated {error}>"

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: part for name, part in vars(self).items() if name != "_drivers"}
        return kept | {"_known_population": self._without_pool()}

    @property
    def members(self) -> dict[str, float]:
        """The kinds of model that were chosen, each with its share of a prediction."""
        return self._posterior.members

    @property
    def description(self) -> str:
        """The model's ``members``, in words."""
        if len(members := self.members) == 1:
            return next(iter(members))
        return ", ".join(f"{share:.0%} {name}" for name, share in members.items())

    def predict(self, table: Any) -> NDArray[Any]:
        """Each row's label or class. An unseen category counts as average, with a warning."""
        return self._posterior.decided(self._forecast(table).values)

    def predict_interval(self, table: Any, level: float = 0.9) -> tuple[FloatArray, FloatArray]:
        """Return lower and upper bounds that hold this share of the pool's labels."""
        self._regression("interval")
        lower, upper = self._forecast(table, level=check_level(level)).intervals.T
        return lower, upper

    def predict_proba(self, table: Any) -> FloatArray:
        """Each row's probabilities, with one column for each of ``classes_``."""
        self._classification("probabilities")
        return self._forecast(table).values

    def threshold(
        self,
        label: Class | None = None,
        recall: float | None = None,
        precision: float | None = None,
    ) -> Threshold:
        """The probability of ``label`` from which to flag rows, for a recall or for a precision.

        The pool meets that demand in at least 90% of runs. The number also has ``recall`` and
        ``precision`` as estimates, and the share of the pool that is ``flagged``. Of two classes,
        ``label`` is by default the rarer.

        Raises
        ------
        InputError
            If the labels are too few to tell.
        """
        fitted = self._classification("threshold")
        demand = Demand(fitted.classes[class_index(fitted, label)], *measure_of(recall, precision))
        return meeting(demand, fitted, self._scored)[1]

    def check(self, table: Any, labels: ArrayLike) -> Check:
        """Measure the model on a table whose labels played no part in the fit.

        The labels are given as to ``fit``, and blank ones are skipped. The intervals take the
        rows for a random sample of those that the model is meant for.
        """
        check = check_on(self._posterior, self._pool(table), labels)
        for note in check.notes:
            warn_user(note)
        return check

    def best(self, n: int = 1, find: Class | None = None) -> IntArray:
        """Return the positions of the pool's ``n`` best rows, best first.

        Best is largest, or smallest under the goal "min". Labelled rows count as measured, and
        the others as predicted. Rows that failed are left out, and so are those that miss a
        study's requirements or are likely to, so fewer than ``n`` may remain.

        Parameters
        ----------
        find : class, optional
            For classes, the one whose rows are best. By default, the one that was searched for.

        Examples
        --------
        >>> import fewlabels
        >>> pool = np.arange(101.0).reshape(-1, 1)
        >>> selection = fewlabels.select(pool, budget=8, goal="min", random_state=0)
        >>> fewlabels.fit(selection, 5 - 2 * pool[selection.rows, 0]).best(3)
        array([100,  99,  98])
        """
        if isinstance(n, bool) or not isinstance(n, Integral) or n < 1:
            raise InputError(f"{n!r} is not a number of rows. Give a whole number from 1.")
        standings = self._population.standings
        if find is not None or standings is None:
            fitted = self._classification("class to find")
            standings = Standings.of_class(fitted, find, standings, self._population.pool)
        return self._population.best(self._posterior, standings, int(n))

    def mean(self, by: Any = None, level: float = 0.9) -> Any:
        """Estimate the mean label over the pool, or for classes each one's share.

        Labelled rows count as measured. The model predicts the others, and its errors on the
        labelled rows correct it, so the estimate stays right where the model is wrong. For
        ``Ranges``, the pool is their candidates.

        Parameters
        ----------
        by : str or array of shape (n_rows,), optional
            A column of the pool, or a value for each row, whose groups each get an estimate.
        level : float
            How often the interval should hold the truth.

        Returns
        -------
        estimate, or dict of those by class, by group, or by group and then by class
            Each has ``value``, ``lower``, ``upper``, ``margin``, ``n_rows``, ``n_labels``,
            ``too_few_labels``, ``notes`` and ``labels_needed(margin)``.

        Examples
        --------
        >>> import fewlabels
        >>> pool = np.arange(101.0).reshape(-1, 1)
        >>> selection = fewlabels.select(pool, budget=8, goal="mean", random_state=0)
        >>> round(fewlabels.fit(selection, 2 * pool[selection.rows, 0]).mean().value, 6)
        100.0
        """
        return shaped(self._totals(by, level), by is not None, is_mean=True)

    def total(self, by: Any = None, level: float = 0.9) -> Any:
        """Estimate the sum of the pool's labels, or for classes each one's count. See ``mean``."""
        return shaped(self._totals(by, level), by is not None, is_mean=False)

    def share(
        self,
        *,
        above: float | None = None,
        below: float | None = None,
        by: Any = None,
        level: float = 0.9,
    ) -> Any:
        """Estimate the share of the pool whose label lies beyond a limit. See ``mean``.

        Examples
        --------
        >>> import fewlabels
        >>> pool = np.arange(100.0).reshape(-1, 1)
        >>> selection = fewlabels.select(pool, budget=20, goal="mean", random_state=0)
        >>> round(fewlabels.fit(selection, pool[selection.rows, 0]).share(above=74.5).value, 2)
        0.25
        """
        self._regression("share beyond a limit")
        return self._mean_of(Beyond.of(above, below), by, level)

    def evaluate(self, column: str, by: Any = None, level: float = 0.9) -> Any:
        """Estimate how good a column of the pool is as a prediction of the label. See ``mean``.

        For classes that is its accuracy, and a blank is wrong. For numbers it is its mean
        squared error.
        """
        pool = self._population.live_pool(self._posterior)
        return self._mean_of(score_of(self._posterior, pool, column), by, level)

    def compare(self, first: str, second: str, by: Any = None, level: float = 0.9) -> Any:
        """Estimate the first column's accuracy or error less the second's, as ``evaluate`` does."""
        pool = self._population.live_pool(self._posterior)
        return self._mean_of(score_of(self._posterior, pool, first, second), by, level)

    def importance(self, level: float = 0.9) -> dict[str, Estimate]:
        """Each column's share of the labels' variance, interactions included, the largest first.

        Each has ``value``, ``lower`` and ``upper``. Columns that act together each count that
        part, so the shares may add up to over 1. Over ``Ranges`` they are total Sobol indices.
        """
        return self._drivers.importance(check_level(level))

    def effect(self, column: str, label: Class | None = None, level: float = 0.9) -> Effect:
        """The pool's mean prediction along one column: ``values``, ``mean``, ``lower``, ``upper``.

        For classes it is the probability of ``label``, which of two is by default the rarer.
        """
        is_numeric = label is None and self.task == "regression"
        output = 0 if is_numeric else class_index(self._classification("class"), label)
        return self._drivers.effect(column, output, check_level(level))

    def far_rows(self, table: Any) -> IntArray:
        """Return the positions of rows unlike any labelled one, where predictions are guesses."""
        return np.flatnonzero(self._forecast(table, values=False, far=True).far)

    def unsupported_rows(self, table: Any) -> IntArray:
        """Return the positions of rows in a region where measurements fail.

        Few labels or none come from there. There are no such rows while failures seem random.
        """
        pool, found = self._pool(table), [np.empty(0, dtype=np.int64)]
        if self._failures and len(pool):
            pool = pool.widened(self._posterior.width)
            found += pool.each(self._failures.unsupported_among)
        return np.concatenate(found)

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes as they were given, in sorted order."""
        return class_array(self._classification("classes").classes)

    @property
    def error_rate(self) -> Estimate:
        """The share of unlabelled rows misclassified: ``value``, ``lower`` and ``upper`` (90%)."""
        return self._classification("error rate").error_rate

    @property
    def precision(self) -> dict[Class, Estimate]:
        """Each class's share of right ones among the rows predicted as it. NaN if none is."""
        classes = self._classification("precision").classes
        return dict(zip(classes, self._confusion.precision, strict=True))

    @property
    def recall(self) -> dict[Class, Estimate]:
        """Each class's share of its rows in the pool that are predicted as it."""
        classes = self._classification("recall").classes
        return dict(zip(classes, self._confusion.recall, strict=True))

    @property
    def confusion(self) -> dict[Class, dict[Class, Estimate]]:
        """How many of the pool's rows there are, by true class and then by predicted class."""
        classes = self._classification("confusion table").classes
        rows = (dict(zip(classes, row, strict=True)) for row in self._confusion.counts)
        return dict(zip(classes, rows, strict=True))

    @property
    def rmse(self) -> Estimate:
        """The root mean squared error: ``value``, ``lower`` and ``upper`` (90%).

        It is over the pool for least squares, and over the unlabelled rows for other models.
        """
        return self._regression("RMSE").accuracy.rmse(len(self._posterior.training.labels))

    def projected_rmse(self, more: int) -> Estimate:
        """The error to expect after this many more labels, or all if the pool has fewer."""
        if not isinstance(more, Integral) or more < 0:
            raise InputError(f"{more!r} is not a number of labels. Give a whole number from 0.")
        accuracy = self._regression("RMSE").accuracy
        return accuracy.rmse(min(accuracy.n_labels + more, accuracy.pool_size))

    def labels_needed(self, rmse: float) -> LabelsNeeded:
        """How many more labels would bring the error down to ``rmse``, if any number would."""
        accuracy = self._regression("RMSE").accuracy
        if not isinstance(rmse, Real) or not 0 < rmse < 1e140:
            raise InputError(f"A wanted error of {rmse!r} cannot be used. Give a number above 0.")
        if np.isnan(accuracy.now):
            raise InputError(
                "The model passes through every label, so its error is unknown. "
                "Label some more rows, then ask again."
            )
        return accuracy.labels_needed(rmse)

    @property
    def coefficients(self) -> list[Coefficient]:
        """The straight-line fit's intercept and slopes, in the columns' units, with 95% intervals.

        They describe that fit whichever model predicts. There are none for classes, for
        curved families, or where the unknowns outnumber the labels.
        """
        return self._posterior.coefficients if isinstance(self._posterior, Regression) else []

    @property
    def suspect_rows(self) -> IntArray:
        """The pool positions of numeric labels that the others contradict.

        They count in the stated error, and pull the default model little.
        """
        return np.array([each.row for each in self._posterior.suspects], dtype=np.int64)

    @property
    def scale(self) -> ScaleName:
        """What most of the model works on: "linear", "sqrt" or "log"."""
        return self._regression("scale").scale

    @property
    def bounds(self) -> Bounds:
        """The lowest and the highest value that it predicts, each None where there is none."""
        return self._regression("bounds").bounds

    @property
    def measurement_noise(self) -> float | None:
        """The standard deviation among replicates, or None with too few. ``rmse`` includes it."""
        return self._regression("measurement noise").measurement_noise

    @property
    def notes(self) -> tuple[str, ...]:
        """What the fit had to work around."""
        return (*self._posterior.notes, *([self._failures.note] if self._failures else []))

    @property
    def _failures(self) -> FailurePattern | None:
        return self._known_population.failures if self._known_population else None

    @property
    def _population(self) -> Population:
        if self._known_population is None:
            raise InputError(
                "This model was stored by a release that kept nothing of its pool. Fit it again."
            )
        return self._known_population

    @cached_property
    def _scored(self) -> ScoredPool:
        return ScoredPool.of(self._posterior, self._population.predictions(self._posterior))

    @cached_property
    def _confusion(self) -> Confusion:
        return Confusion.of(self._scored, self._classification("confusion table").cutoff)

    @cached_property
    def _drivers(self) -> Drivers:
        self._population.live_pool(self._posterior)
        assert self._population.sample is not None
        return Drivers(self._posterior, self._population.sample)

    def _mean_of(self, score: Score, by: Any, level: float) -> Any:
        found = mean_scores(self._posterior, self._population, score, by, check_level(level))
        for note in cautions_of({None: {None: next(iter(found.values()))}}):
            warn_user(note, stacklevel=3)
        return found if by is not None else found[None]

    def _totals(self, by: Any, level: float) -> Estimates:
        found = pool_totals(self._posterior, self._population, by, check_level(level))
        for note in cautions_of(found):
            warn_user(note, stacklevel=3)
        return found

    def _without_pool(self) -> Population | None:
        return self._known_population and self._known_population.settled(self._posterior)

    def _regression(self, wanted: str) -> Regression:
        if not isinstance(self._posterior, Regression):
            raise _OtherTask(
                f"This model predicts classes, so it has no {wanted}. "
                "Use its probabilities (predict_proba) and its error_rate."
            )
        return self._posterior

    def _classification(self, wanted: str) -> Classification:
        if not isinstance(self._posterior, Classification):
            raise _OtherTask(
                f"This model predicts numbers, so it has no {wanted}. If its labels are codes "
                "for classes, fit with the task 'classification'."
            )
        return self._posterior

    def _pool(self, table: Any) -> Pool:
        """A typed table or a pool is taken to have been through the user's features already."""
        features = self._posterior.training.features
        if self._mapping and not isinstance(table, Table | Pool):
            pool, _ = mapped_pool(self._mapping, table, _TABLE, features.encoder)
        else:
            pool, _ = as_pool(table, _TABLE, features.encoder)
        return pool

    def _forecast(self, table: Any, **wanted: Any) -> Forecast:
        return forecast_pool(self._posterior, self._pool(table), **wanted)


def check_on(posterior: Posterior, pool: Pool, given: Any) -> Check:
    column = given_column(np.arange(len(pool)), given, "labels", "row of the table")
    labels = parse_labels([column], posterior.target.task).for_fit()
    if not len(labels):
        raise InputError("There is no label to check the model on. Give rows that were measured.")
    forecast = forecast_pool(posterior, pool, level=posterior.level)
    check = CheckedRows.of(posterior, labels, forecast, labels.rows).judged()

    # A few twins are usual in real tables. Many are the fit's own rows, given again.
    blocks = pool.widened(posterior.width)
    again: BoolArray = blocks.summarise(partial(fitted_rows_in, posterior, labels.rows), or_)
    notes = [*labels.notes, *check.notes]
    if again.sum() > min(len(again), len(labels.measured)) / 2:
        notes.append(
            f"The table repeats {again.sum():,} of the rows that the model was fitted on, and "
            "those make it look better than it is on new rows. Leave them out."
        )
    return replace(check, notes=tuple(notes))
