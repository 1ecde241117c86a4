"""One target's results in plain words, for the terminal and the report alike."""

from __future__ import annotations

from dataclasses import dataclass
from math import floor, isfinite, isnan, log10

import numpy as np

from fewlabels._api.model import Model
from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import counted, listed
from fewlabels._models.accuracy import Estimate, LabelsNeeded
from fewlabels._study.labels import Labels
from fewlabels._study.pool import POOL_ROW, StudyPool

# More labels are worth suggesting while doubling them lowers the error by this share.
_WORTHWHILE = 0.03


def figure(value: float, digits: int = 3) -> str:
    """Round for reading.

    >>> figure(68123.4), figure(0.012345), figure(1.2e-11), figure(float("nan"))
    ('68,100', '0.0123', '1.2e-11', 'unknown')
    """
    if not isfinite(value):
        return "unknown"
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits}g}"
    decimals = digits - 1 - floor(log10(abs(value)))
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def with_interval(estimate: Estimate) -> str:
    bounds = f"{figure(estimate.lower)} to {figure(estimate.upper)}"
    return f"{figure(estimate.value)} (90% interval {bounds})"


@dataclass(frozen=True, eq=False)
class Findings:
    """A target's model, with what the study knows beside it."""

    target: str
    model: Model
    pool: StudyPool
    pending: IntArray
    failed: IntArray
    far: IntArray
    wanted: float | None
    needed: LabelsNeeded | None

    @classmethod
    def of(
        cls,
        target: str,
        model: Model,
        labels: Labels,
        far: IntArray,
        pool: StudyPool,
        wanted: float | None,
    ) -> Findings:
        needed = None if wanted is None else model.labels_needed(wanted)
        pending, failed = labels.pending(target), labels.failures(target)
        return cls(target, model, pool, pending, failed, far, wanted, needed)

    @property
    def is_judged(self) -> bool:
        """Whether there are labels to spare for estimating the error."""
        return not isnan(self.model.rmse.value)

    @property
    def unlabelled(self) -> int:
        return len(self.pool) - self.model.n_labels

    @property
    def spread(self) -> float:
        """The error of predicting the pool's mean for every row."""
        return self.model._fit.label_spread

    @property
    def progress(self) -> str:
        counts = [counted(self.model.n_labels, "label")]
        counts += [f"{len(self.pending):,} still empty"] if len(self.pending) else []
        counts += [f"{len(self.failed):,} failed"] if len(self.failed) else []
        return ", ".join(counts)

    @property
    def quality(self) -> str:
        if not self.is_judged:
            return "The error is unknown: the model passes through every label."
        error = self.model.rmse
        sentence = f"The typical error (RMSE) over the pool is {with_interval(error)}."
        if not self.spread:
            return f"{sentence} All the labels are the same."
        guess = f"Guessing the average would give {figure(self.spread)}"
        explained = 1 - (error.value / self.spread) ** 2
        if explained < 0.01:
            return f"{sentence} {guess}, so the model is no better than that."
        share = f"{explained:.0%}" if explained < 0.995 else "over 99%"
        return f"{sentence} {guess}, so the model explains {share} of the variation."

    @property
    def advice(self) -> tuple[str, str]:
        """Whether to label more: a short answer, and the reason."""
        model = self.model
        if not self.unlabelled:
            return "No.", "Every row has a label."
        if not self.is_judged:
            return "Yes.", f"Label {model.n_labels:,} more rows to learn how good the model is."
        if self.wanted is not None and self.needed is not None:
            return self._plan(self.wanted, self.needed)
        more = min(model.n_labels, self.unlabelled)
        now, doubled = model.rmse.value, model.projected_rmse(more).value
        gain = 1 - doubled / now if now > 1e-9 * self.spread else 0.0
        reason = (
            f"{counted(more, 'more label')} would bring the error to about {figure(doubled)} "
            f"({gain:.0%} lower), and labelling every row to about {figure(self._floor.value)}."
        )
        if len(self.pending):
            reason += f" Start with the {len(self.pending):,} that are still empty."
        if gain >= _WORTHWHILE or model._fit.missed:
            return "Yes, if the gain is worth the price.", reason
        return "Probably not.", f"{reason} Better columns would help more than more labels."

    @property
    def cautions(self) -> list[str]:
        model, fit = self.model, self.model._fit
        cautions = list(model.notes)
        for row in model.suspect_rows.tolist():
            index = int(np.flatnonzero(model._training.rows == row)[0])
            cautions.append(
                f"Suspect label at {self.pool.row_name(row)}: it is {fit.labels[index]:,.10g}, and "
                f"the other labels suggest {figure(fit.held_out[index])}. It is used as it "
                "stands. If it is wrong, correct it or type failed."
            )
        if len(self.far):
            cautions.append(far_caution(self.far))
        return cautions

    @property
    def _floor(self) -> Estimate:
        return self.model.projected_rmse(self.unlabelled)

    def _plan(self, wanted: float, needed: LabelsNeeded) -> tuple[str, str]:
        goal = f"An error of {wanted:g}"
        best = f"with every row labelled the error would be {with_interval(self._floor)}"
        if needed.fewest is None:
            return "No.", f"{goal} is out of reach for this model: {best}."
        if needed.count is None:
            return "Probably not.", (
                f"{goal} may be beyond this model: {best}. The labels needed range from "
                f"{needed.fewest:,} more to more than the pool holds, and more labels would "
                "narrow that."
            )
        most = "more than the pool holds" if needed.most is None else f"{needed.most:,}"
        if needed.most == 0:
            return "No.", f"{goal} is already reached."
        if needed.count == 0:
            return "Probably not.", f"{goal} seems reached. At worst, more labels needed: {most}."
        return "Yes.", (
            f"{goal} takes about {counted(needed.count, 'more label')} "
            f"(90% range: {needed.fewest:,} to {most})."
        )


def far_caution(far: IntArray) -> str:
    return (
        f"Far from anything labelled, so their predictions are guesses: {counted(len(far), 'row')} "
        f"({POOL_ROW} {listed((far + 1).tolist(), most=5)})."
    )
