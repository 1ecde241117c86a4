"""A numeric target's results in plain words."""

from __future__ import annotations

from dataclasses import dataclass
from math import isnan

import numpy as np

from fewlabels._core.errors import counted
from fewlabels._models.accuracy import Estimate, LabelsNeeded
from fewlabels._study.findings import Findings, figure

# More labels are worth suggesting while doubling them lowers the error by this share.
_WORTHWHILE = 0.03

_EXTRAPOLATED = "That extrapolates how the error has fallen so far, so ask again as labels come in."


def with_interval(estimate: Estimate) -> str:
    bounds = f"{figure(estimate.lower)} to {figure(estimate.upper)}"
    return f"{figure(estimate.value)} (90% interval {bounds})"


@dataclass(frozen=True, eq=False)
class NumberFindings(Findings):
    """``wanted`` is an error to plan for, and ``needed`` the labels that it takes."""

    wanted: float | None
    needed: LabelsNeeded | None

    @property
    def is_judged(self) -> bool:
        """Whether there are labels to spare for estimating the error."""
        return not isnan(self.model.rmse.value)

    @property
    def is_blend(self) -> bool:
        """Anything but least squares, which alone has a formula for its learning curve."""
        return self.model._training.blend is not None

    @property
    def spread(self) -> float:
        """The error of predicting the pool's mean for every row."""
        labels, shares = self.model._training.labels, self.model._training.shares
        return float(np.sqrt(shares @ (labels - shares @ labels) ** 2)) if np.ptp(labels) else 0.0

    @property
    def headline(self) -> str:
        value = self.model.rmse.value
        return f"Typically off by {figure(value)}" if self.is_judged else "Not known yet"

    @property
    def coefficients_title(self) -> str:
        return "Coefficients of the plain linear fit" if self.is_blend else "Coefficients"

    @property
    def quality(self) -> str:
        if not self.is_judged:
            return "The error is unknown: the model passes through every label."
        error = self.model.rmse
        rows = "on unlabelled rows" if self.is_blend else "over the pool"
        sentence = f"The typical error (RMSE) {rows} is {with_interval(error)}."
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
        model = self.model
        if not self.unlabelled:
            return "No.", "Every row has a label."
        if not self.is_judged:
            return "Yes.", f"Label {model.n_labels:,} more rows to learn how good the model is."
        if self.wanted is not None and self.needed is not None:
            answer, reason = self._plan(self.wanted, self.needed)
            is_guess = self.is_blend and self.needed.count != 0
            return answer, f"{reason} {_EXTRAPOLATED}" if is_guess else reason
        more = min(model.n_labels, self.unlabelled)
        now, doubled = model.rmse.value, model.projected_rmse(more).value
        gain = 1 - doubled / now if now > 1e-9 * self.spread else 0.0
        reason = (
            f"{counted(more, 'more label')} would bring the error to about {figure(doubled)} "
            f"({gain:.0%} lower)"
        )
        if self.is_blend:
            reason += ", going by how it has fallen so far."
        else:
            reason += f", and labelling every row to about {figure(self._floor.value)}."
        if len(self.pending):
            reason += f" Start with the {len(self.pending):,} that are still empty."
        if gain >= _WORTHWHILE or model._training.missed:
            return "Yes, if the gain is worth the price.", reason
        return "Probably not.", f"{reason} Better columns would help more than more labels."

    @property
    def cautions(self) -> list[str]:
        training = self.model._training
        suspects = [
            f"Suspect label at {self.pool.row_name(training.rows[index])}: it is "
            f"{training.labels[index]:,.10g}, and the other labels suggest "
            f"{figure(training.held_out[index, 0])}. It is used as it stands. If it is wrong, "
            "correct it or type failed."
            for index in training.suspects
        ]
        return [*suspects, *super().cautions]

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
