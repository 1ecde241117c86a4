"""Choose rows from a stream at a label rate, and estimate the error from those labelled."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray
from fewlabels._core.errors import InputError
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._online.kernels.layout import ROWS
from fewlabels._online.kernels.querying import controller as querying
from fewlabels._online.learning.balance import Balance
from fewlabels._online.learning.learner import Learner
from fewlabels._online.learning.rows import Rows, WritableState
from fewlabels._online.learning.window import EXACT_FEATURES

_FIRST_C0 = 1e-4

# The sums behind the error estimate. Weights are importance / probability.
N_SUMS = 6
QUERIES, LABELS, MASS, ASKED_WEIGHT, TOLD_WEIGHT, TOLD_ERROR = range(N_SUMS)


def checked_rate(rate: Any) -> float:
    if not isinstance(rate, Real) or not 1e-9 <= float(rate) <= 1:
        raise InputError(
            f"A label rate of {rate!r} cannot be used. Give the share of rows to label, above 0 "
            "and up to 1, such as 0.1 for one in ten."
        )
    return float(rate)


class Draws(NamedTuple):
    """Some rows' scores, their chances, what weighting divides them by, and which were drawn."""

    scores: FloatArray
    probabilities: FloatArray
    divisors: FloatArray
    drawn: BoolArray


@dataclass(eq=False)
class QueryStrategy(WritableState):
    """The state of ``kernels.querying``, whose draws are keyed by the row's place in the stream."""

    seed: int
    controller: FloatArray
    places: np.ndarray
    norms: FloatArray
    factor: FloatArray
    sums: FloatArray
    balance: Balance

    @classmethod
    def start(cls, learner: Learner, rate: float, seed: int, may_balance: bool) -> QueryStrategy:
        """Balancing serves least squares, and cannot be had with importances of 1 / P."""
        has_classes = learner.settings.has_classes
        controller = np.zeros(querying.N_CONTROLLER)
        controller[querying.LABEL_RATE] = rate
        controller[querying.ROWS_BEFORE] = learner.tally[ROWS]
        controller[querying.START] = math.log(_FIRST_C0) if has_classes else 0.0
        width = 0 if has_classes else learner.n_features + 1
        exact = min(width, EXACT_FEATURES)
        # Two more rows give the kernel room to work in.
        factor = np.zeros((exact + 2, exact))
        places = np.zeros(width, np.int64)
        window = learner.window
        balance = Balance(0, seed)
        if may_balance and rate < 1 and window and window.is_open:
            balance = Balance(exact, seed, window.n_labels)
        return cls(seed, controller, places, np.zeros(width), factor, np.zeros(N_SUMS), balance)

    @property
    def rate(self) -> float:
        return float(self.controller[querying.LABEL_RATE])

    @property
    def n_rows(self) -> int:
        return int(self.controller[querying.ROWS])

    @property
    def n_exact(self) -> int:
        return int(self.controller[querying.N_EXACT])

    @property
    def error(self) -> float:
        """Horvitz and Thompson's estimate. Labels still out count as those that came did."""
        mass, asked, told, error = self.sums[MASS:].tolist()
        return error / mass * (asked / told) if told else math.nan

    def uniforms(self, count: int, stream: Stream = Stream.ACCEPT) -> FloatArray:
        return row_uniforms(self.seed, stream, self.n_rows + np.arange(count))

    def ask(self, learner: Learner, rows: Rows) -> Draws:
        """Go through the rows with the model as it is."""
        uniforms = self.uniforms(len(rows))
        scores, shares = np.empty((len(rows), len(learner.slots))), np.empty((2, len(rows)))
        given = learner.arrays(), rows.arrays(), self.arrays()
        querying.ask_rows(*given, uniforms, scores, shares, 0, False)
        probabilities, divisors = shares
        return Draws(scores, probabilities, divisors, uniforms < probabilities)

    def arrays(self) -> querying.StrategyArrays:
        return self.controller, (self.places, self.norms, self.factor), self.balance.arrays()

    def record_queries(self, mass: float, weights: FloatArray) -> None:
        self.sums[[QUERIES, MASS, ASKED_WEIGHT]] += len(weights), mass, weights.sum()

    def record_labels(self, weights: FloatArray, errors: FloatArray) -> None:
        added = len(weights), float(weights.sum()), float(weights @ errors)
        self.sums[[LABELS, TOLD_WEIGHT, TOLD_ERROR]] += added


def learns_weighted(learner: Learner, weighted: bool | None) -> bool:
    """Classes learn better unweighted. Amounts need weights, to aim at the whole stream."""
    return not learner.settings.has_classes if weighted is None else weighted
