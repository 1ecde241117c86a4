"""The results for a target of classes, in plain words."""

from __future__ import annotations

from typing import Any

import numpy as np

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import counted, quoted
from fewlabels._models.classification import SURE
from fewlabels._report.findings import Findings
from fewlabels._report.wording import percentage

# With fewer labels of a class, or more of the pool unsure, another batch is worth suggesting.
_ENOUGH_LABELS = 10
_FEW_UNSURE = 0.01


class ClassFindings(Findings):
    @property
    def uncertainty(self) -> str:
        return "probabilities"

    @property
    def classes(self) -> list[str]:
        return [str(name) for name in self.model.classes_]

    @property
    def confusion(self) -> IntArray:
        """The labels of each class (down) by the class that the other labels predict (across)."""
        fitted, count = self.model._posterior, len(self.classes)
        pairs = fitted.training.labels.astype(np.int64) * count + fitted.held_out.argmax(axis=1)
        return np.bincount(pairs, minlength=count**2).reshape(count, count)

    @property
    def headline(self) -> str:
        return f"Wrong on about {percentage(self.model.error_rate.value)} of rows"

    @property
    def quality(self) -> str:
        error, shares = self.model.error_rate, self.model._classification("classes").prevalence
        guess = 1 - shares.max()
        verdict = ", so the model is no better than that" if error.value > 0.95 * guess else ""
        usual = quoted(self.classes[shares.argmax()])
        guessing = f" Always answering {usual} would miss about {percentage(guess)}{verdict}."
        has_threshold = self.model._classification("classes").cutoff
        return (
            f"{'Without the threshold, about' if has_threshold else 'About'} "
            f"{percentage(error.value)} of the unlabelled rows get the wrong class "
            f"({self.interval} {percentage(error.lower)} to {percentage(error.upper)})."
            f"{'' if self.is_searched else guessing}"
        )

    @property
    def advice_for_predictions(self) -> tuple[str, str]:
        if not self.unlabelled:
            return "No.", "Every row has a label."
        reason = (
            f"The model is under {SURE:.0%} sure of {counted(self.unsure, 'unlabelled row')} "
            f"({percentage(self.unsure / self.unlabelled)})."
        )
        counts = self.confusion.sum(axis=1)
        if counts.min() < _ENOUGH_LABELS:
            rarest = quoted(self.classes[counts.argmin()])
            return "Yes.", f"{reason} It has only {counted(counts.min(), 'label')} of {rarest}."
        if self.unsure <= _FEW_UNSURE * self.unlabelled:
            return "Probably not.", reason
        return "Yes, if the gain is worth the price.", (
            f"{reason} More labels help while they lower the error rate from fit to fit."
        )

    @property
    def summary(self) -> dict[str, Any]:
        return super().summary | {
            "classes": self.model.classes_,
            "error_rate": self.model.error_rate,
            "confusion": self.confusion,
            "unsure": self.unsure,
        }
