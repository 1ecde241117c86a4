"""Replay a labelled file as if labels had to be asked for, beside asking at random."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from fewlabels._core.randomness import Stream
from fewlabels._online.batches import Batch
from fewlabels._online.chooser import Chooser, learns_weighted
from fewlabels._online.learner import Learner
from fewlabels._online.training import Stretch, learn_batch, share


class Replay:
    """``StreamSampler``'s loop with no delay. Both models are judged on every labelled row."""

    def __init__(self, learner: Learner, rate: float, seed: int, weighted: bool | None) -> None:
        self.learner, self.rival = learner, deepcopy(learner)
        earlier = learner.replay
        goes_on = earlier and (earlier.rate, earlier.seed) == (rate, seed)
        self.chooser = earlier if earlier and goes_on else Chooser.start(learner, rate, seed)
        learner.replay = self.chooser
        self.weighted = learns_weighted(learner, weighted)
        self.labels = self.random_labels = 0
        self.mass = self.error = self.random_error = self.estimate = 0.0

    def learn(self, batch: Batch, pauses: list[int]) -> Iterator[Stretch]:
        answers, teaches = batch.answers(), batch.teaches
        uniforms = self.chooser.uniforms(len(batch))
        drawn = teaches & (self.chooser.uniforms(len(batch), Stream.ARRIVAL) < self.chooser.rate)
        random_errors = np.zeros(len(batch))
        shown = replace(batch, labels=np.where(drawn, batch.labels, np.nan))
        for stretch in learn_batch(self.rival, shown, []):
            guesses = self.rival.guesses(stretch.scores)
            stretch.of(random_errors)[:] = self.rival.errors(guesses, stretch.of(answers))

        probabilities = np.empty(len(batch))
        for stretch in self._ask_and_learn(batch, pauses, uniforms, probabilities):
            rows = stretch.start + np.flatnonzero(stretch.of(teaches))
            guesses = self.learner.guesses(stretch.scores[rows - stretch.start])
            importances = batch.importances[rows]
            errors = importances * self.learner.errors(guesses, answers[rows])
            asked = uniforms[rows] < probabilities[rows]
            self.labels += int(asked.sum())
            self.random_labels += int(drawn[rows].sum())
            self.mass += importances.sum()
            self.error += errors.sum()
            self.estimate += (errors / probabilities[rows])[asked].sum()
            self.random_error += (importances * random_errors[rows]).sum()
            yield stretch

    def _ask_and_learn(
        self, batch: Batch, pauses: list[int], uniforms: np.ndarray, probabilities: np.ndarray
    ) -> Iterator[Stretch]:
        learner, answers, teaches = self.learner, batch.answers(), batch.teaches
        codes, scores = batch.codes(learner), np.empty((len(batch), len(learner.slots)))
        start = row = 0
        for pause in sorted({*pauses, len(batch)}):
            while row < pause:
                given = uniforms[:pause], scores, probabilities
                row = self.chooser.advance(learner, batch.rows, *given, row, stops=True)
                last = row - 1
                if not (teaches[last] and uniforms[last] < probabilities[last]):
                    continue
                if np.isnan(codes[last]):
                    # Only a label that was asked for can reveal a class.
                    yield Stretch(start, row, scores[start:row])
                    learner.add_classes([answers[last]])
                    start, codes = row, batch.codes(learner)
                    scores = np.empty((len(batch), len(learner.slots)))
                importance = batch.importances[last:row] / (
                    probabilities[last] if self.weighted else 1
                )
                learner.learn(batch.rows.span(last, row), codes[last:row], importance)
            if start < row:
                yield Stretch(start, row, scores[start:row])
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
