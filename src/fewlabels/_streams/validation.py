"""Score a model as it learns: on every label, on a test file, or on queried labels."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fewlabels._core.arrays import FloatArray, first_where
from fewlabels._core.randomness import Stream
from fewlabels._importance_updates import layout as at
from fewlabels._importance_updates.inputs import read_only
from fewlabels._importance_updates.learner import Learner, weighted_mean
from fewlabels._importance_updates.querying import (
    DIVISOR,
    PROBABILITY,
    QueryStrategy,
    ask_rows,
    learns_weighted,
)
from fewlabels._importance_updates.sgd import validate_rows
from fewlabels._streams.minibatch import HashedLearner, Minibatch

_FIRST_REPORT = 100


class Segment(NamedTuple):
    """Rows of a batch that were scored with the same classes. Use it before the next is made."""

    rows: slice
    scores: FloatArray


def report_rows(seen: int, count: int) -> list[int]:
    """Where in the next ``count`` rows the number seen reaches 100, 200, 400 and so on."""
    marks = (_FIRST_REPORT << power for power in range((seen + count).bit_length()))
    return [mark - seen for mark in marks if seen < mark <= seen + count]


def learn_batch(
    learner: Learner, batch: Minibatch, checkpoints: list[int], validates: bool = True
) -> Iterator[Segment]:
    """Learn in order. A segment also ends at each of the ``checkpoints``."""
    arrivals = {}
    for position, name in enumerate(batch.classes):
        if name in learner.classes:
            continue
        if (row := first_where(batch.is_trainable & (batch.labels.values == position))) is not None:
            arrivals[row] = name
    # The first two share an output, so naming them early changes no weight. Later ones get their
    # output at their first row, not at the start of whichever batch that is in.
    for row in sorted(arrivals)[: max(0, 2 - len(learner.classes))]:
        learner.add_classes([arrivals.pop(row)])
    start, codes = 0, batch.codes(learner)
    for stop in sorted({*arrivals, *checkpoints, len(batch)}):
        if stop > start:
            given = codes[start:stop], batch.importances[start:stop]
            scores = learner.learn(batch.rows.span(start, stop), *given, validates)
            yield Segment(slice(start, stop), scores)
        if stop in arrivals:
            learner.add_classes([arrivals[stop]])
            codes = batch.codes(learner)
        start = stop


class ProgressiveValidation:
    """One run's figures. The model's own tally also counts what it learned before."""

    def __init__(self, learner: Learner) -> None:
        self.learner, self.tally, self.earlier = learner, learner.tally, learner.tally.copy()
        self.reported = self.earlier

    def learn(self, batch: Minibatch, checkpoints: list[int]) -> Iterator[Segment]:
        return learn_batch(self.learner, batch, checkpoints)

    def figures(self) -> dict[str, Any]:
        tally, now = self.tally.copy(), self.tally - self.earlier
        recent, self.reported = tally - self.reported, tally
        figures = {
            "labels": int(now[at.LABELS]),
            "progressive_loss": weighted_mean(now[at.LOSS], now[at.MASS]),
            "recent_loss": weighted_mean(recent[at.LOSS], recent[at.MASS]),
        }
        if self.learner.settings.has_classes:
            figures["progressive_error"] = weighted_mean(now[at.MISTAKES], now[at.MASS])
        return figures


class HeldOutValidation(ProgressiveValidation):
    """The figures of a model that learns nothing. A class that it does not know is a mistake."""

    def __init__(self, learner: Learner) -> None:
        super().__init__(learner)
        self.tally, self.unknown = learner.tally.copy(), 0.0

    def learn(self, batch: Minibatch, checkpoints: list[int]) -> Iterator[Segment]:
        learner, is_labelled = self.learner, batch.is_trainable
        scores, codes = learner.scores(batch.rows), batch.codes(learner)
        for start, stop in pairwise(sorted({0, *checkpoints, len(batch)})):
            own, importances = read_only(codes[start:stop]), batch.importances[start:stop]
            given = scores[start:stop], own, read_only(importances)
            validate_rows(self.tally, learner.settings.packed, *given)
            self.unknown += importances[is_labelled[start:stop] & np.isnan(own)].sum()
            yield Segment(slice(start, stop), scores[start:stop])

    def figures(self) -> dict[str, Any]:
        figures, now = super().figures() | {"labels": 0}, self.tally - self.earlier
        if self.unknown:
            mistakes, mass = now[at.MISTAKES] + self.unknown, now[at.MASS] + self.unknown
            figures["progressive_error"] = weighted_mean(mistakes, mass)
        return figures


class ActiveReplay:
    """Runs ``StreamSampler``'s loop with no delay, beside a model that has random labels."""

    def __init__(
        self, learner: HashedLearner, rate: float, seed: int, weighted: bool | None
    ) -> None:
        self.learner, self.baseline = learner, deepcopy(learner)
        earlier = learner.replay
        goes_on = earlier and (earlier.rate, earlier.seed) == (rate, seed)
        self.strategy = (
            earlier if earlier and goes_on else QueryStrategy.start(learner, rate, seed, True)
        )
        if weighted:
            self.strategy.balance.end()
        learner.replay = self.strategy
        self.weighted = learns_weighted(learner, weighted)
        self.labels = self.random_labels = 0
        self.mass = self.error = self.random_error = self.estimate = 0.0

    def learn(self, batch: Minibatch, checkpoints: list[int]) -> Iterator[Segment]:
        answers, is_trainable, strategy = batch.answers(), batch.is_trainable, self.strategy
        uniforms = strategy.uniforms(len(batch))
        drawn = is_trainable & (strategy.uniforms(len(batch), Stream.ARRIVAL) < strategy.rate)
        random_errors = np.zeros(len(batch))
        shown = replace(batch, importances=batch.importances * drawn)
        for span, scores in learn_batch(self.baseline, shown, []):
            random_errors[span] = self.baseline.errors(self.baseline.guesses(scores), answers[span])

        shares = np.empty((2, len(batch)))
        probabilities = shares[PROBABILITY]
        for segment in self._ask_and_learn(batch, checkpoints, uniforms, shares):
            kept = is_trainable[segment.rows]
            rows = segment.rows.start + np.flatnonzero(kept)
            guesses = self.learner.guesses(segment.scores[kept])
            importances = batch.importances[rows]
            errors = importances * self.learner.errors(guesses, answers[rows])
            asked = uniforms[rows] < probabilities[rows]
            self.labels += int(asked.sum())
            self.random_labels += int(drawn[rows].sum())
            self.mass += importances.sum()
            self.error += errors.sum()
            self.estimate += (errors / probabilities[rows])[asked].sum()
            self.random_error += (importances * random_errors[rows]).sum()
            yield segment

    def _ask_and_learn(
        self, batch: Minibatch, checkpoints: list[int], uniforms: np.ndarray, shares: np.ndarray
    ) -> Iterator[Segment]:
        learner, answers, is_trainable = self.learner, batch.answers(), batch.is_trainable
        codes, scores = batch.codes(learner), np.empty((len(batch), len(learner.slots)))
        rows, strategy = batch.rows.arrays(), self.strategy.arrays()
        start = row = 0
        for checkpoint in sorted({*checkpoints, len(batch)}):
            while row < checkpoint:
                given = uniforms[:checkpoint], scores, shares
                row = ask_rows(learner.arrays(), rows, strategy, *given, row, True)
                last = row - 1
                if not (is_trainable[last] and uniforms[last] < shares[PROBABILITY, last]):
                    continue
                if np.isnan(codes[last]):
                    # Only a label that was asked for can reveal a class.
                    yield Segment(slice(start, row), scores[start:row])
                    learner.add_classes([answers[last]])
                    start, codes = row, batch.codes(learner)
                    scores = np.empty((len(batch), len(learner.slots)))
                divisor = shares[DIVISOR, last] if self.weighted else 1
                importance = batch.importances[last:row] / divisor
                learner.learn(batch.rows.span(last, row), codes[last:row], importance)
            if start < row:
                yield Segment(slice(start, row), scores[start:row])
                start = row

    def figures(self) -> dict[str, Any]:
        measure = "error" if self.learner.settings.has_classes else "loss"
        return {
            "labels": self.labels,
            f"progressive_{measure}": weighted_mean(self.error, self.mass),
            f"estimated_{measure}": weighted_mean(self.estimate, self.mass),
            "random_labels": self.random_labels,
            f"random_{measure}": weighted_mean(self.random_error, self.mass),
        }
