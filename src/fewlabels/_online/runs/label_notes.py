"""What the user should hear about a run that went through."""

from collections import Counter
from typing import Any

import numpy as np

from fewlabels._core.errors import counted, listed
from fewlabels._online.streams.hashed_learner import HashedLearner
from fewlabels._online.streams.minibatch import Minibatch

# Fewer labels than this say too little for a note about them.
_ENOUGH_LABELS = 50


class LabelCounts:
    """Look over a file's labels as they go by."""

    def __init__(self, learner: HashedLearner) -> None:
        self.learner, self.earlier = learner, list(learner.classes)
        self.counts: Counter[Any] = Counter()
        self.n_labels = self.n_failed = self.changes = 0

    def see(self, batch: Minibatch) -> None:
        labels = batch.labels.values[batch.is_trainable]
        self.n_labels += len(labels)
        self.n_failed += len(batch.labels.failed)
        self.changes += int(np.count_nonzero(labels[1:] != labels[:-1]))
        # Amounts are counted only until it is clear that they are not two classes.
        if batch.classes or len(self.counts) <= 2:
            for value, count in zip(*np.unique(labels, return_counts=True), strict=True):
                self.counts[batch.classes[int(value)] if batch.classes else value] += int(count)

    def test_notes(self, name: str) -> list[str]:
        new = [self.learner.spellings.get(n, n) for n in self.counts if n not in self.earlier]
        if not (new and self.learner.settings.has_classes):
            return []
        return [
            f"{name} has the class {listed(new)}, which the model has not learned. Those rows "
            "count as mistakes, and are left out of the loss."
        ]

    def notes(self, name: str, is_loss_stated: bool) -> list[str]:
        if not self.n_labels:
            return [f"No row of {name} has a label and a positive importance: nothing was learned."]
        notes, is_long = [], self.n_labels >= _ENOUGH_LABELS
        if not self.learner.settings.has_classes:
            if self.n_failed:
                notes.append(f"{name}: passed over {counted(self.n_failed, 'failed measurement')}.")
            if is_long and len(self.counts) == 2 and not is_loss_stated:
                notes.append(
                    "The labels take two values. If they are classes, add --loss logistic."
                )
            return notes
        by_chance = self.n_labels - sum(n * n for n in self.counts.values()) / self.n_labels
        if self.changes < by_chance / 10 and by_chance > 20:
            notes.append(
                f"{name} seems to be sorted by class. The model leans to the last class, and the "
                "progressive error flatters it. Shuffle the rows."
            )
        if len(self.learner.classes) == 1:
            notes.append("Every label is of one class, so the model can predict no other.")
        new = [name for name in self.counts if name not in self.earlier]
        odd = [name for name in new if len(self.earlier) > 1 or (is_long and self.counts[name] < 3)]
        if odd:
            shown = listed(self.learner.spellings.get(name, name) for name in odd)
            notes.append(f"{name} has the new or rare class {shown}. Check that it is no typo.")
        return notes
