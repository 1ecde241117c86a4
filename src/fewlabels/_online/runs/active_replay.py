"""Replay a labelled file as if labels had to be asked for, beside asking at random."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from fewlabels._core.randomness import Stream
from fewlabels._online.kernels.querying import ask_rows
from fewlabels._online.learning.query_strategy import QueryStrategy, learns_weighted
from fewlabels._online.runs.progressive import Segment, learn_batch, share
from fewlabels._online.streams.hashed_learner import HashedLearner
from fewlabels._online.streams.minibatch import Batch


class Replay:
    """``StreamSampler``'s loop with no delay. Both models are judged on every labelled row."""

    def __init__(
        self, learner: HashedLearner, rate: float, seed: int, weighted: bool | None
    ) -> None:
        self.learner, self.baseline = learner, deepcopy(learner)
        earlier = learner.replay
        goes_on = earlier and (earlier.rate, earlier.seed) == (rate, seed)
        self.strategy = earlier if earlier and goes_on else QueryStrategy.start(learner, rate, seed)
        learner.replay = self.strategy
        self.weighted = learns_weighted(learner, weighted)
        self.labels = self.random_labels = 0
        self.mass = self.error = self.random_error = self.estimate = 0.0

    def learn(self, batch: Batch, checkpoints: list[int]) -> Iterator[Segment]:
        answers, is_trainable = batch.answers(), batch.is_trainable
        uniforms = self.strategy.uniforms(len(batch))
        drawn = is_trainable & (
            self.strategy.uniforms(len(batch), Stream.ARRIVAL) < self.strategy.rate
        )
        random_errors = np.zeros(len(batch))
        shown = replace(batch, labels=np.where(drawn, batch.labels, np.nan))
        for segment in learn_batch(self.baseline, shown, []):
            guesses = self.baseline.guesses(segment.scores)
            segment.of(random_errors)[:] = self.baseline.errors(guesses, segment.of(answers))

        probabilities = np.empty(len(batch))
        for segment in self._ask_and_learn(batch, checkpoints, uniforms, probabilities):
            rows = segment.start + np.flatnonzero(segment.of(is_trainable))
            guesses = self.learner.guesses(segment.scores[rows - segment.start])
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
        self, batch: Batch, checkpoints: list[int], uniforms: np.ndarray, probabilities: np.ndarray
    ) -> Iterator[Segment]:
        learner, answers, is_trainable = self.learner, batch.answers(), batch.is_trainable
        codes, scores = batch.codes(learner), np.empty((len(batch), len(learner.slots)))
        rows, strategy = batch.rows.arrays(), self.strategy.arrays()
        start = row = 0
        for checkpoint in sorted({*checkpoints, len(batch)}):
            while row < checkpoint:
                given = uniforms[:checkpoint], scores, probabilities
                row = ask_rows(learner.arrays(), rows, strategy, *given, row, True)
                last = row - 1
                if not (is_trainable[last] and uniforms[last] < probabilities[last]):
                    continue
                if np.isnan(codes[last]):
                    # Only a label that was asked for can reveal a class.
                    yield Segment(start, row, scores[start:row])
                    learner.add_classes([answers[last]])
                    start, codes = row, batch.codes(learner)
                    scores = np.empty((len(batch), len(learner.slots)))
                importance = batch.importances[last:row] / (
                    probabilities[last] if self.weighted else 1
                )
                learner.learn(batch.rows.span(last, row), codes[last:row], importance)
            if start < row:
                yield Segment(start, row, scores[start:row])
                start = row

    def figures(self) -> dict[str, Any]:
        measure = "error" if self.learner.settings.has_classes else "loss"
        return {
            "labels": self.labels,
            f"progressive_{measure}": share(self.error, self.mass),
            f"estimated_{measure}": share(self.estimate, self.mass),
            "random_labels": self.random_labels,
            f"random_{measure}": share(self.random_error, self.mass),
        }
