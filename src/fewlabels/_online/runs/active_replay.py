"""Replay a labelled file as if labels had to be asked for, beside asking at random."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from fewlabels._core.randomness import Stream
from fewlabels._online.kernels.querying.controller import DIVISOR, PROBABILITY, ask_rows
from fewlabels._online.learning.learner import weighted_mean
from fewlabels._online.learning.query_strategy import QueryStrategy, learns_weighted
from fewlabels._online.runs.progressive import Segment, learn_batch
from fewlabels._online.streams.hashed_learner import HashedLearner
from fewlabels._online.streams.minibatch import Minibatch


class ActiveReplay:
    """``StreamSampler``'s loop with no delay. Both models are judged on every labelled row."""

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
