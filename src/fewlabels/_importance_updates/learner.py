"""A linear model in the course of learning. Estimators and commands both drive this."""

from __future__ import annotations

import math
import mmap
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import LARGEST_VALUE, FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, listed, warn_user
from fewlabels._importance_updates import layout as at
from fewlabels._importance_updates.inputs import (
    LearnerSettings,
    Rows,
    WritableState,
    check_values,
    read_only,
)
from fewlabels._importance_updates.least_squares import Window, learn_amounts
from fewlabels._importance_updates.sgd import (
    learn_dense_rows,
    learn_rows,
    replace_by_losses,
    shrunk_weights,
)
from fewlabels._importance_updates.updates import EXTREME_SPIKE, SPIKE
from fewlabels._labels.labels import ordered_classes

# Each takes 40 bytes.
MAX_WEIGHTS = 50_000_000


class Learner(WritableState):
    """The weights, and all else that it takes to go on exactly where learning stopped.

    Attributes
    ----------
    classes : list
        In sorted order. Two share one output, and more have one each against the rest.
    is_self_tuning : bool
        Whether the adaptive rule has never been given a rate. No model of format 1 is.
    is_met : ndarray of shape (n_features + 1,)
        With several outputs, the features that may have slots filled.
    window : Window, optional
        What a self-tuning model of amounts keeps besides its weights.
    """

    def __init__(self, settings: LearnerSettings, n_features: int, may_tune: bool = True) -> None:
        _check_size(1, n_features)
        self.settings, self.n_features = settings, n_features
        is_default = settings.rule == "adaptive" and settings.learning_rate is None
        self.is_self_tuning = may_tune and is_default
        has_window = self.is_self_tuning and not settings.has_classes
        self.window = Window(settings, n_features) if has_window else None
        self.slots = np.zeros((1, n_features + 1, at.N_SLOTS))
        self.totals = np.zeros((1, at.N_TOTALS))
        self.tally = np.zeros(at.N_TALLIES)
        self.classes: list[Any] = []
        self.classes_are_fixed = False
        self.is_met = np.zeros(n_features + 1, bool)

    def adjust(self, settings: LearnerSettings) -> None:
        """Go on with another rate or decay. Giving a rate ends self-tuning for good."""
        self.settings = settings
        if self.is_self_tuning and settings.learning_rate:
            if self.window:
                self.window.hand_over(self.slots[0], self.totals[0])
            self.is_self_tuning, self.window = False, None

    def arrays(self) -> at.ModelArrays:
        return self.slots, self.totals, self.settings.packed

    def used(self) -> IntArray:
        """The features that have any slot filled. Among many classes, a look at all is slow."""
        if len(self.slots) == 1:
            return np.flatnonzero(self.slots.any(axis=(0, 2)))
        met = np.append(np.flatnonzero(self.is_met[:-1]), self.n_features)
        return met[self.slots[:, met].any(axis=(0, 2))]

    def learn(
        self, rows: Rows, codes: FloatArray, importances: FloatArray, validates: bool = True
    ) -> FloatArray:
        """Learn each row in turn, and return its scores from just before. NaN: no label."""
        tally = self.tally if validates else np.zeros(at.N_TALLIES)
        overflows = tally[at.OVERFLOWS]
        scores = np.empty((len(rows), len(self.slots)))
        settings = self.settings
        given = rows.arrays(), read_only(codes), read_only(importances), tally, scores
        is_dense = not len(rows.features) and rows.longest == self.n_features
        if len(self.slots) > 1:
            own = rows.features[rows.starts[0] : rows.starts[-1]]
            self.is_met[own if len(rows.features) else slice(rows.longest)] = True
        if is_dense and settings.is_bare:
            weights = self.weights()
            squares = learn_dense_rows((weights, self.totals, settings.packed), *given)
            if not rows.is_checked and not squares <= LARGEST_VALUE**2:
                check_values(rows)
            self.slots[:, :, at.WEIGHT] = weights
        elif self.window:
            learn_amounts(self.arrays(), *given, self.window.arrays())
        else:
            learn_rows(self.arrays(), *given, SPIKE if self.is_self_tuning else EXTREME_SPIKE)
        if lost := int(tally[at.OVERFLOWS] - overflows):
            message = f"Skipped {counted(lost, 'step')} too large to compute. Rescale the data."
            warn_user(message)
        return scores

    def scores(self, rows: Rows) -> FloatArray:
        nothing = np.zeros(len(rows))
        return self.learn(rows, nothing, nothing, validates=False)

    def predictions(self, scores: FloatArray) -> NDArray[Any]:
        """Numbers, or classes as objects. Before any class is known they are None."""
        if self.settings.has_classes:
            return np.array(self.classes or [None], dtype=object)[self.predicted_positions(scores)]
        with np.errstate(over="ignore"):
            return np.exp(scores[:, 0]) if self.settings.loss == "poisson" else scores[:, 0]

    def predicted_positions(self, scores: FloatArray) -> NDArray[np.intp]:
        if len(self.classes) > 2:
            return scores.argmax(axis=1)
        return ((scores[:, 0] > 0) & (len(self.classes) == 2)).astype(np.intp)

    def guesses(self, scores: FloatArray) -> NDArray[Any]:
        """What ``errors`` needs to know of the scores, whatever classes come later."""
        return self.predictions(scores) if self.settings.has_classes else scores[:, 0]

    def errors(self, guesses: NDArray[Any], labels: NDArray[Any]) -> FloatArray:
        """Each row's loss or, for classes, 1 for a mistake."""
        if self.settings.has_classes:
            return (guesses != labels).astype(np.float64)
        losses = np.array(guesses, dtype=np.float64)
        replace_by_losses(losses, read_only(labels), self.settings.packed)
        return losses

    def weights(self) -> FloatArray:
        """The weights, of shape (n_outputs, n_features + 1), with the intercept last."""
        weights = self.slots[:, :, at.WEIGHT].copy()
        if self.settings.l1 or self.settings.l2:
            for slots, totals, own in zip(self.slots, self.totals, weights, strict=True):
                shrunk_weights(slots, totals[at.CLOCK], self.settings.packed, own)
        return weights

    def intercepts(self) -> FloatArray:
        return self.slots[:, -1, at.WEIGHT].copy()

    def mean(self, tally: int) -> float:
        """A tally for each unit of importance."""
        return weighted_mean(self.tally[tally], self.tally[at.MASS])

    def codes(self, classes: Iterable[Any]) -> FloatArray:
        """The kernels' labels for these classes, with NaN for one that is not known."""
        if len(self.classes) > 2:
            known = {name: float(code) for code, name in enumerate(self.classes)}
        elif len(self.classes) == 2:
            known = {self.classes[0]: -1.0, self.classes[1]: 1.0}
        else:
            # A lone class takes the side that it has among 0 and 1, or -1 and 1.
            known = {name: -1.0 if name in (0, -1) else 1.0 for name in self.classes}
        return np.array([known.get(name, math.nan) for name in classes])

    def check_classes(self, classes: Iterable[Any]) -> list[Any]:
        """Return all the classes that there would be with these, or refuse them."""
        new = set(classes).difference(self.classes)
        if new and self.classes_are_fixed:
            raise InputError(
                f"The model's classes are {listed(self.classes)}, without {listed(new)}. "
                "Correct the label, or start a model that has this class."
            )
        remedy = "learn with the squared loss; if not, merge the rare ones"
        merged = ordered_classes([*self.classes, *new], remedy)
        _check_size(len(merged) if len(merged) > 2 else 1, self.n_features)
        return merged

    def add_classes(self, classes: Iterable[Any]) -> None:
        """A new class starts from zero weights. The others keep what they have learned."""
        earlier, merged = self.classes, self.check_classes(classes)
        if len(merged) == len(earlier):
            return
        signs = self.codes(earlier) if len(earlier) <= 2 else np.ones(len(earlier))
        self.classes = merged
        if len(merged) <= 2:
            if earlier and self.codes(earlier)[0] != signs[0]:
                self.slots[:, :, at.WEIGHT] *= -1
            return
        slots, used = _untouched((len(merged), *self.slots.shape[1:])), self.used()
        totals = np.zeros((len(merged), at.N_TOTALS))
        for index, (name, sign) in enumerate(zip(earlier, signs, strict=True)):
            # Every loss is symmetric, so one output held both classes, with opposite signs.
            old, new = index if len(earlier) > 2 else 0, merged.index(name)
            slots[new, used], totals[new] = self.slots[old, used], self.totals[old]
            slots[new, used, at.WEIGHT] *= sign
        self.slots, self.totals, self.is_met[used] = slots, totals, True


def _untouched(shape: tuple[int, ...]) -> FloatArray:
    """Zeros that take memory only where written. NumPy's take 2 MB around each hashed weight."""
    pages = mmap.mmap(-1, 8 * math.prod(shape), access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):
        pages.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(pages).reshape(shape)


def weighted_mean(total: float, mass: float) -> float:
    return float(total) / float(mass) if mass > 0 else math.nan


def _check_size(n_outputs: int, n_features: int) -> None:
    if n_outputs * n_features > MAX_WEIGHTS:
        raise InputError(
            f"The model would have {n_outputs * n_features:,} weights, and the limit is "
            f"{MAX_WEIGHTS:,}. Use fewer features or classes, or fewer --bits."
        )
