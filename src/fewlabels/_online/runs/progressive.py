"""Learn from every label of a file, with the same result wherever its batches are cut."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fewlabels._core.arrays import FloatArray, first_where
from fewlabels._online.kernels import layout as at
from fewlabels._online.kernels.sparse_sgd import validate_rows
from fewlabels._online.learning.learner import Learner, weighted_mean
from fewlabels._online.learning.rows import read_only
from fewlabels._online.streams.minibatch import Minibatch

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
