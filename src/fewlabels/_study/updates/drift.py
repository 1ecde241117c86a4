"""Test whether the labels of rows that updates brought contradict the others, and allow for it.

If nothing has changed, held-out errors are alike in earlier and later rows. So the two sets are
compared by rank, at each update. After a change, the model is to describe the later rows.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fewlabels._api.model import Model
from fewlabels._core.arrays import BoolArray, IntArray
from fewlabels._core.errors import InputError
from fewlabels._goals.check import CheckSample
from fewlabels._labels.labels import Labels
from fewlabels._models.accuracy import Estimate
from fewlabels._models.calibrated import Calibrated
from fewlabels._models.classification import Classification
from fewlabels._report.answer import Answer, Plot
from fewlabels._report.wording import figure, in_sentence, percentage
from fewlabels._study.state import State

Fit = Callable[[Labels], Model]

LEAST_LABELS = 5
# The share of fits that raise an alarm though nothing has changed.
_FALSE_ALARMS = 0.01
# A smaller difference, as a share of ranks or of labels, would cost an interval little coverage.
_SLIGHT = 0.1


@dataclass(frozen=True, eq=False)
class _Judged:
    """A model with the ``labels`` that it was given."""

    state: State
    labels: Labels
    model: Model

    @property
    def arrivals(self) -> IntArray:
        return self.state.stored.arrivals(self.model._posterior.training.rows)

    def sample(self, at: BoolArray) -> CheckSample:
        own, level = self.model._posterior.training, self.model._posterior.level
        return CheckSample.of(own.rows[at], None if own.groups is None else own.groups[at], level)

    def errors(self, predicted: Any = None) -> Any:
        """Label less prediction, or whether the likeliest class is wrong. By default held out."""
        own = self.model._posterior
        said, true = own.held_out if predicted is None else predicted, own.training.labels
        return true - said[:, 0] if said.shape[1] == 1 else 1.0 * (said.argmax(1) != true)

    def error(self, at: BoolArray, predicted: Any = None) -> Estimate:
        errors = self.errors(predicted)
        sample = self.sample(at := at & np.isfinite(errors))
        if self.model.task == "classification" or not at.any():
            return sample.share(errors[at] > 0)
        return sample.root_mean_square(errors[at])

    def change(self) -> int:
        """The update from which the errors differ most surely, or 0."""
        from scipy.stats import hypergeom, mannwhitneyu

        posterior, scores = self.model._posterior, self.errors()
        if isinstance(posterior, Classification):
            # Randomised ranks are uniform under right probabilities, however hard the rows are.
            chances, at = posterior.held_out, posterior.training.labels.astype(np.int64)[:, None]
            own = np.take_along_axis(chances, at, 1)
            within = own[:, 0] * np.random.default_rng(0).random(len(own))
            scores = (chances * (np.arange(chances.shape[1]) < at)).sum(axis=1) + within
            sizes = (chances * (chances > own)).sum(axis=1) + within
        else:
            if isinstance(posterior, Calibrated):
                widths = np.ptp(posterior.held_out_marginals.interval(0.8), axis=1)
                scores = scores / np.maximum(widths, np.median(widths) / 10 or 1.0)
            sizes = np.abs(scores)
        # Replicates, and rows that were labelled as a group, count as one.
        units, every = (
            self.sample(known := np.isfinite(scores)).units,
            (scores, sizes, self.arrivals),
        )
        scores, sizes, arrivals = (np.bincount(units, x[known]) / np.bincount(units) for x in every)
        found = {}
        for update in np.unique(self.arrivals).tolist():
            if min(count := (new := arrivals >= update).sum(), len(new) - count) >= LEAST_LABELS:
                pairs, is_worst = count * (len(new) - count), sizes > np.quantile(sizes, 0.9)
                shift = mannwhitneyu(scores[new], scores[~new])
                spread = mannwhitneyu(sizes[new], sizes[~new], alternative="greater")
                # A change in one kind of row shows only among the largest errors.
                tail = hypergeom.sf(is_worst[new].sum() - 1, len(new), is_worst.sum(), count)
                effects = [abs(each.statistic / pairs - 0.5) for each in (shift, spread)]
                matters = np.r_[effects, is_worst[new].mean() - is_worst[~new].mean()] > _SLIGHT
                found[update] = np.where(matters, [shift.pvalue, spread.pvalue, tail], 1).min()
        best = min(found, key=found.__getitem__, default=0)
        return best if best and found[best] < _FALSE_ALARMS / (3 * len(found)) else 0

    def adapted(self, update: int, fit: Fit) -> tuple[_Judged, str, Estimate | None]:
        """The fit that suits the later rows best, how it differs, and the earlier labels' miss."""
        labels, new, training = self.labels, self.arrivals >= update, self.model._posterior.training
        is_later, missed = self.state.stored.arrivals(labels.rows) >= update, None
        # A fit to few labels may look good by luck, so it must win by two standard errors.
        choices = [(labels.only(is_later), "set aside", 1 + (2 / new.sum()) ** 0.5)]
        with suppress(InputError):
            earlier = fit(labels.only(~is_later))._posterior
            said = earlier.predict(
                earlier.inputs(self.state.pool.prepared.pool.take(training.rows))
            )
            if earlier.target == self.model._posterior.target:
                missed = self.error(new, said)
            if self.model.task == "regression":
                said, true = said[new, 0], training.labels[new]
                factor = float(np.median(true / said)) if (said * true > 0).all() else 1.0
                shift = float(np.mean(true - said))
                values, how = labels.values + shift, f"moved by {figure(shift)}"
                if np.abs(true - factor * said).sum() < np.abs(true - said - shift).sum():
                    values, how = labels.values * factor, f"multiplied by {figure(factor)}"
                values = np.where(is_later, labels.values, values)
                choices.append((replace(labels, values=values), how, 1))
        best, done, least = self, "", self.error(new).value
        # A mean and a search must go by the labels as they were measured.
        for own, how, handicap in choices if self.state.record.goal == "predict" else []:
            with suppress(InputError):
                other = _Judged(self.state, own, fit(own))
                error = handicap * other.error(other.arrivals >= update).value
                if error < least and own.target == labels.target:
                    best, done, least = other, f"those before update {update} are {how}", error
        return best, done, missed

    def recalibrate(self, new: BoolArray, note: str) -> None:
        """Give the model the intervals and the stated error that these labels' errors show."""
        own, error = self.model._posterior, self.error(new)
        if isinstance(own, Calibrated) and error.value:
            rows = own._surroundings.of_labelled(own.errors.scale(own.held_out[:, 0]))
            scores = (own.errors.scale(own.training.labels) - rows.centers) / own.errors.sizes(rows)
            # The level of the earlier labels was itself fitted to these.
            scores, heights = scores[new] * (1 + 1 / new.sum()), own.errors.heights[new]
            shares = self.sample(new).weights
            errors = replace(own.errors, scores=scores, shares=shares, heights=heights)
            factors = (error.lower / error.value) ** 2, (error.upper / error.value) ** 2
            curve = replace(own.curve, now=error.value**2, factors=factors)
            own = replace(own, errors=errors, curve=curve)
        elif isinstance(own, Classification):
            own = replace(own, error_rate=error)
        self.model._posterior = replace(own, notes=(*own.notes, note))


def fit_with_drift(state: State, labels: Labels, fit: Fit) -> tuple[Model, Answer | None]:
    """Fit, and test for drift once both earlier and later rows have enough labels."""
    now = first = _Judged(state, labels, fit(labels))
    arrivals = np.sort(first.arrivals)
    if (since := arrivals[-LEAST_LABELS:][0]) <= arrivals[:LEAST_LABELS][-1]:
        return first.model, None
    changes, deeds, missed = list[int](), list[str](), None
    while (update := now.change()) and update not in changes:
        now, done, error = now.adapted(update, fit)
        missed = error if update > max(changes, default=0) else missed
        changes, deeds = [*changes, update], [*deeds, *filter(None, [done])]
    new = now.arrivals >= (since := max(changes, default=int(since)))
    error, is_number = now.error(new), now.model.task == "regression"
    name, shown = ("error (RMSE)", figure) if is_number else ("error rate", percentage)
    stated = partial(in_sentence, level=first.model._posterior.level, shown=shown)
    rows = f"{new.sum():,} labels on the rows of update {since} or later"
    text = f"Nothing in the {rows} shows a change."
    if changes:
        text = f"The {rows} contradict the earlier labels."
        done = f" So {', and '.join(deeds)}, and all predictions are for the new conditions."
        now.recalibrate(new, text + done * bool(deeds))
        before = (
            missed and f" A model of the earlier labels has an {name} of {stated(missed)} there."
        )
        text = f"No. {text}{before or ''}"
    summary: dict[str, Any] = {
        "contradicted": bool(changes),
        "since_update": since,
        "labels": int(new.sum()),
    }
    summary |= {"error": asdict(error), "error_of_earlier_model": missed and asdict(missed)}
    caption = "Each label beside what the others predict, before any change is allowed for."
    return now.model, Answer(
        "Is it still right?",
        "The new rows contradict it" if changes else "No change is seen",
        f"{text} This fit's {name} on the new rows is {stated(error)}.",
        {"new_rows": summary | {"adjustments": deeds}},
        plots=[Plot("Errors by update", caption, partial(_plot, first, since))],
        is_card=True,
    )


def _plot(fit: _Judged, since: int) -> Any:
    from fewlabels._report import plots

    name = "label less prediction" if fit.model.task == "regression" else "misclassified"
    drawn, axes = plots.new_axes("update that brought the row", name)
    arrivals, errors = fit.arrivals, fit.errors()
    places = arrivals + np.random.default_rng(0).uniform(-0.3, 0.3, len(arrivals))
    colours, updates = np.where(arrivals < since, plots.GREY, plots.BLUE), np.unique(arrivals)
    axes.scatter(places, errors, 12, colours, lw=0)
    means = [errors[arrivals == each].mean() for each in updates]
    axes.plot(updates, means, "o-", c=plots.ORANGE, label="mean")
    axes.locator_params("x", integer=True)
    return plots.with_legend(drawn)
