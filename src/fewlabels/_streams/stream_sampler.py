"""Ask for the labels worth having as rows go by, and learn them whenever they come."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, quoted
from fewlabels._core.randomness import RandomState, as_seed
from fewlabels._importance_updates.inputs import Rows, check_length
from fewlabels._importance_updates.learner import Learner
from fewlabels._importance_updates.querying import (
    LABELS,
    QUERIES,
    QueryStrategy,
    checked_rate,
    learns_weighted,
)
from fewlabels._labels.parser import is_failure
from fewlabels._streams.estimators import OnlineEstimator, all_or_nothing


@dataclass(frozen=True, eq=False)
class Queries:
    """The rows of one ``ask`` that should be labelled. It keeps a copy of their features.

    Attributes
    ----------
    rows : ndarray of shape (n_queries,)
        Positions in the rows given to ``ask``.
    probabilities : ndarray of shape (n_queries,)
        The chance that each had of being asked for.
    importances : ndarray of shape (n_queries,)
        The importance that ``tell`` learns each with.
    """

    rows: IntArray
    probabilities: FloatArray
    importances: FloatArray
    _features: Rows = field(repr=False)
    _guesses: NDArray[Any] = field(repr=False)
    _told: dict[int, Any] = field(repr=False)
    _origin: tuple[int, int] = field(repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def weights(self) -> FloatArray:
        """How many rows of the stream each stands for: 1 / probability."""
        return 1 / self.probabilities


class StreamSampler:
    """Choose which rows of a stream to label, and teach them to an online model.

    A classifier asks where little importance would flip its prediction (Beygelzimer, Hsu,
    Langford and Zhang, 2010). The default regressor asks for the rows that keep its fit closest to
    that of the whole stream and, like any other, by leverage once labels are many. Every row has
    some chance.

    Parameters
    ----------
    online_model : OnlineClassifier or OnlineRegressor
        Fitted or not. It learns in place, and is kept as ``model``.
    label_rate : float, default=0.1
        The share of rows to ask for.
    random_state : int, optional
    weighted : bool, optional
        Whether to learn each label with importance 1 / probability, or 1. By default classifiers
        take 1, and regressors 1 / probability, or 1 / ``label_rate`` while they balance their rows.
        The error estimate uses 1 / probability either way.

    Examples
    --------
    >>> from fewlabels import OnlineClassifier
    >>> X = np.random.default_rng(0).normal(size=(3000, 2))
    >>> sampler = StreamSampler(OnlineClassifier(), label_rate=0.1, random_state=0)
    >>> for rows in np.split(X, 300):
    ...     queries = sampler.ask(rows)
    ...     sampler.tell(queries, rows[queries.rows].sum(axis=1) > 0)
    >>> sampler.n_labels < 350, sampler.model.score(X, X.sum(axis=1) > 0) > 0.95
    (True, True)
    """

    def __init__(
        self,
        online_model: OnlineEstimator,
        label_rate: float = 0.1,
        random_state: RandomState = None,
        *,
        weighted: bool | None = None,
    ) -> None:
        if not isinstance(online_model, OnlineEstimator):
            raise InputError(
                f"A {type(online_model).__name__} cannot choose labels from a stream. "
                "Give an OnlineClassifier() or an OnlineRegressor()."
            )
        self.model = online_model
        self._rate, self._seed = checked_rate(label_rate), as_seed(random_state)
        self._weighted = None if weighted is None else bool(weighted)
        self._strategy: QueryStrategy | None = None

    @property
    def n_rows(self) -> int:
        """The rows seen."""
        return self._strategy.n_rows if self._strategy else 0

    @property
    def n_queries(self) -> int:
        """The rows asked for."""
        return int(self._strategy.sums[QUERIES]) if self._strategy else 0

    @property
    def n_labels(self) -> int:
        """The labels that have come."""
        return int(self._strategy.sums[LABELS]) if self._strategy else 0

    @property
    def error(self) -> float:
        """The share of mistakes, or the mean loss, over all rows seen, labelled or not.

        It judges each row's prediction at the time of asking, and is unbiased once every query
        is answered. Before any label it is NaN.
        """
        return self._strategy.error if self._strategy else math.nan

    def ask(self, X: ArrayLike) -> Queries:
        """Look at the next rows of the stream, and say which to label."""
        with all_or_nothing(self.model):
            rows = self.model._rows_to_learn(X)
            learner = self._checked_learner()
        self._strategy = self._strategy or QueryStrategy.start(
            learner, self._rate, self._seed, not self._weighted
        )
        scores, probabilities, divisors, drawn = self._strategy.ask(learner, rows)
        chosen = np.flatnonzero(drawn)
        self._strategy.record_queries(len(rows), 1 / probabilities[chosen])
        guesses, origin = learner.guesses(scores[chosen]), (self._seed, learner.n_features)
        is_weighted = learns_weighted(learner, self._weighted)
        importances = 1 / divisors[chosen] if is_weighted else np.ones(len(chosen))
        features = rows.take(chosen)
        return Queries(chosen, probabilities[chosen], importances, features, guesses, {}, origin)

    def tell(self, queries: Queries, labels: ArrayLike) -> None:
        """Learn labels, given in the order of ``queries.rows``, however late they are.

        None or NaN marks a label that has not come. Tell the same queries again when it has:
        the labels already told are not learned twice. Among numbers, "failed" counts as None.
        """
        strategy = self._strategy
        origin = getattr(queries, "_origin", None)
        if not strategy or origin != (self._seed, self._checked_learner().n_features):
            raise InputError("These are not this sampler's queries. Give what its ask returned.")
        learner = self.model._learner
        given = np.asarray(labels, dtype=object)
        check_length("labels", given, len(queries))
        new = _new_labels(given, queries._told, learner.settings.has_classes)
        if not len(new):
            return
        codes = self.model._codes(given[new], lambda index: f"labels, position {new[index]}")
        learner.learn(queries._features.take(new), codes, queries.importances[new])
        errors = learner.errors(queries._guesses[new], given[new])
        strategy.record_labels(queries.weights[new], errors)
        queries._told.update(zip(new.tolist(), given[new], strict=True))

    def _checked_learner(self) -> Learner:
        learner = self.model._learner
        if self._strategy and len(self._strategy.places) not in (0, learner.n_features + 1):
            raise InputError("The model was refitted on other features. Start a new sampler.")
        return learner


def _new_labels(labels: NDArray[Any], told: dict[int, Any], has_classes: bool) -> IntArray:
    new = []
    for position, label in enumerate(labels):
        if label is None or type(label).__name__ == "NAType" or label != label:
            continue
        if not has_classes and is_failure(label):
            continue
        if position not in told:
            new.append(position)
        elif told[position] != label:
            raise InputError(
                f"labels, position {position}: {quoted(told[position])} was already learned, and "
                f"cannot be changed to {quoted(label)}. Give it as it was, or as None."
            )
    return np.array(new, dtype=np.int64)
