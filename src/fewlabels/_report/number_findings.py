"""The results for a target of numbers, in plain words."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from functools import cached_property
from math import isnan
from typing import TYPE_CHECKING, Any

import numpy as np

from fewlabels._core.errors import counted
from fewlabels._models.accuracy import Estimate, LabelsNeeded
from fewlabels._models.least_squares import Coefficient, size_quantile
from fewlabels._models.options import spans_orders
from fewlabels._models.regression import Regression
from fewlabels._report import plots
from fewlabels._report.answer import Details
from fewlabels._report.findings import Findings
from fewlabels._report.wording import figure, in_sentence, level_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_COEFFICIENTS_SHOWN = 30

# More labels are worth suggesting while doubling them lowers the error by this share.
# A blend's forecast promises a few percent even on pure noise, so it must promise more.
_WORTHWHILE, _WORTHWHILE_FOR_BLENDS = 0.03, 0.06

_SCALES = {"sqrt": "the labels' square roots", "log": "the labels' logarithms"}

_EXTRAPOLATED = "That is an extrapolation, so ask again as labels come in."


def _explains(share: float) -> str:
    return f"explains {f'{max(share, 0):.0%}' if share < 0.995 else 'over 99%'} of the variation"


class NumberFindings(Findings):
    """The findings for a target of numbers."""

    @cached_property
    def needed(self) -> LabelsNeeded | None:
        """The labels that the wanted error takes."""
        return None if self.wanted is None else self.model.labels_needed(self.wanted)

    @property
    def is_judged(self) -> bool:
        """Whether there are labels to spare for estimating the error."""
        return not isnan(self.model.rmse.value)

    @property
    def is_blend(self) -> bool:
        """Anything but least squares, which alone has a formula for its learning curve."""
        return self.model._regression("RMSE").accuracy.rank is None

    @property
    def spread(self) -> float:
        """The error of predicting the pool's mean for every row."""
        training = self.model._posterior.training
        labels, shares = training.labels, training.shares
        return float(np.sqrt(shares @ (labels - shares @ labels) ** 2)) if np.ptp(labels) else 0.0

    @cached_property
    def factor(self) -> ErrorFactor | None:
        return error_factor(self.model._regression("RMSE"))

    @property
    def headline(self) -> str:
        if not self.is_judged or not self.spread:
            return "Not known yet"
        if self.factor:
            return f"Typically within {self.factor.shown()}"
        return f"Typically off by {figure(self.model.rmse.value)}"

    @property
    def choice(self) -> str:
        sentences, (low, high) = [super().choice], self.model.bounds
        if words := _SCALES.get(self.model.scale):
            sentences.append(f"It works on {words}, and predicts means in their own units.")
        if self.are_bounds_assumed:
            end = "is negative" if high is None else f"lies outside 0 to {high:g}"
            sentences.append(
                f"No label {end}, so no prediction {'is' if high is None else 'does'}. To allow "
                "that, give --bounds none none."
            )
        elif (low, high) != (None, None):
            ends = [
                f"{word} {end:,.10g}"
                for word, end in (("below", low), ("above", high))
                if end is not None
            ]
            sentences.append(f"No prediction is {' or '.join(ends)}.")
        return " ".join(sentences)

    @property
    def quality(self) -> str:
        if not self.spread:
            # The rule of three, in its exact form.
            count, value = self.model.n_labels, self.model._posterior.training.labels[0]
            return (
                f"All the labels are the same, {value:,.10g}, so they do not vary yet and the "
                f"error is not known. Up to {1 - 0.05 ** (1 / count):.1%} of the rows could still "
                "have another value (95% confidence)."
            )
        if not self.is_judged:
            return "The error is unknown: the model passes through every label."
        error, rows = self.model.rmse, "on unlabelled rows" if self.is_blend else "over the pool"
        rows = "in unlabelled groups" if self.n_groups else rows
        sentences = [f"The typical error (RMSE) {rows} is {in_sentence(error, self.level)}."]
        guess, explained = (
            f"Guessing the average would give {figure(self.spread)}",
            1 - (error.value / self.spread) ** 2,
        )
        if self.is_searched:
            sentences.append("The labels of a search cannot show how that compares with guessing.")
        elif self.factor:
            sentences[0] += f" {guess}. Both figures are ruled by the few largest labels."
            sentences.insert(
                0,
                "The labels span orders of magnitude. Half of the predictions are within "
                f"{self.factor.shown()} of the truth, and on a log scale the model "
                f"{_explains(self.factor.explained)}.",
            )
        elif explained < 0.01:
            sentences.append(f"{guess}, so the model is no better than that.")
        else:
            sentences.append(f"{guess}, so the model {_explains(explained)}.")
        if noise := self.model.measurement_noise:
            own = max(error.value**2 - noise**2, 0) ** 0.5
            sentences.append(
                f"Repeated measurements of one row scatter by {figure(noise)}, which no model can "
                f"predict. That leaves {figure(own)} as the model's own error."
            )
        return " ".join(sentences)

    @property
    def advice_for_predictions(self) -> tuple[str, str]:
        model = self.model
        if not self.spread:
            return "Yes, if rarer values matter.", "Twice the labels would halve that share."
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
        if self.factor:
            reason += f" and predictions to within {self.factor.shown(1 - gain)}"
        if self.is_blend:
            ends, level = model.projected_rmse(more), level_name(self.level)
            reason += f", with a {level} range of {figure(ends.lower)} to {figure(ends.upper)}."
        else:
            reason += f", and labelling every row to about {figure(self._floor.value)}."
        if len(self.labels.pending):
            reason += f" Start with the {len(self.labels.pending):,} that are still empty."
        least = _WORTHWHILE_FOR_BLENDS if self.is_blend else _WORTHWHILE
        is_missed = model._regression("RMSE").missed
        if gain >= least and now < 0.1 * self.spread and not self.factor and not is_missed:
            return "Only if you need a smaller error.", f"Under 1% is left to explain. {reason}"
        if gain >= least or is_missed:
            return "Yes, if the gain is worth the price.", reason
        return "Probably not.", f"{reason} Better columns would help more than more labels."

    @property
    def cautions(self) -> list[str]:
        suspects = [
            f"Suspect label at {self.pool.row_name(each.row)}: it is {each.label:,.10g}, and the "
            f"other labels suggest {figure(each.expected)}. It counts in the stated error. If it "
            f"is wrong, correct it or type failed. If not, give fit --confirm {each.row + 1}."
            for each in self.model._posterior.suspects
        ]
        if (self.labels.sides > 0).any():
            suspects.append(
                "No label says how far the values above a limit go. If some are far larger than "
                "the limit, the true error is larger than stated."
            )
        return [*suspects * self.rests_on_model, *super().cautions]

    @property
    def coefficients(self) -> list[Coefficient]:
        return [] if self.is_blend or self.goal_answer else self.model.coefficients

    @property
    def details(self) -> Details | None:
        terms = self.coefficients
        rows = [
            (
                term.name + ("" if term.separable else " (not separable)"),
                figure(term.value),
                f"{figure(term.lower)} to {figure(term.upper)}",
            )
            for term in terms[:_MOST_COEFFICIENTS_SHOWN]
        ]
        hidden = len(terms) - len(rows)
        title = "Coefficients, in each column's own units"
        footnote = f"and {hidden:,} more, which --json lists" if hidden else ""
        return Details(title, [("", "value", "95% interval"), *rows], footnote) if rows else None

    @property
    def summary(self) -> dict[str, Any]:
        model = self.model
        more = {min(model.n_labels * times, self.unlabelled) for times in (0, 1, 3, 7)}
        return super().summary | {
            "rmse": model.rmse,
            "learning_curve": [
                {"labels": model.n_labels + count, "rmse": model.projected_rmse(count)}
                for count in sorted(more | {self.unlabelled})
            ],
            "factor": self.factor and self.factor.value,
            "scale": model.scale,
            "bounds": model.bounds,
            "measurement_noise": model.measurement_noise,
            "limits": np.count_nonzero(self.labels.sides),
            "wanted_rmse": self.wanted,
            "labels_needed": self.needed,
            "coefficients": model.coefficients,
            "suspect_pool_rows": model.suspect_rows + 1,
        }

    def figures(self) -> dict[str, Figure]:
        model, training, figures = self.model, self.model._posterior.training, {}
        held_out = model._posterior.held_out[:, 0]
        if (shown := ~np.isnan(held_out)).any():
            suspect = np.isin(training.rows, model.suspect_rows)
            figures["fit"] = plots.predicted_against_measured(
                training.labels[shown], held_out[shown], suspect[shown], bool(self.factor)
            )
        if self.is_judged and self.unlabelled and self.spread and not self.goal_answer:
            planned = self.needed.count or 0 if self.needed else 0
            reach = min(max(4 * model.n_labels, 1.2 * planned), self.unlabelled)
            more = np.unique(np.linspace(0, reach, 60).astype(int)).tolist()
            figures["curve"] = plots.learning_curve(
                [model.n_labels + count for count in more],
                np.array([astuple(model.projected_rmse(count)) for count in more]),
                None if self.is_blend else self._floor.value,
                self.wanted,
            )
        return figures

    @property
    def _floor(self) -> Estimate:
        return self.model.projected_rmse(self.unlabelled)

    def _plan(self, wanted: float, needed: LabelsNeeded) -> tuple[str, str]:
        goal = f"An error of {wanted:,.10g}"
        best = f"with every row labelled the error would be {in_sentence(self._floor, self.level)}"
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
            f"({level_name(self.level)} range: {needed.fewest:,} to {most})."
        )


@dataclass(frozen=True)
class ErrorFactor:
    """Half of the predictions are within this ratio of the truth, one way or the other.

    ``explained`` is the share of the variance of the labels' logarithms that they account for.
    """

    value: float
    explained: float

    def shown(self, share: float = 1.0) -> str:
        """The factor in words, with this ``share`` of the error on the log scale left."""
        value = self.value**share
        return f"\N{MULTIPLICATION SIGN}{value:,.{2 if value < 3 else 1 if value < 10 else 0}f}"


def error_factor(fitted: Regression) -> ErrorFactor | None:
    training, held_out = fitted.training, fitted.held_out[:, 0]
    # A prediction that is not positive has no ratio, and a model that makes many has no factor.
    usable = (training.labels > 0) & (held_out > 0)
    if not spans_orders(training.labels) or usable.mean() < 0.9:
        return None
    logs, shares = np.log(training.labels[usable]), training.shares[usable]
    errors = logs - np.log(held_out[usable])
    unexplained = np.cov(errors, aweights=shares) / np.cov(logs, aweights=shares)
    typical = size_quantile(np.abs(errors), shares, 0.5, len(errors) - 1)
    return ErrorFactor(float(np.exp(typical)), float(1 - unexplained))
