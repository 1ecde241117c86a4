"""Any scikit-learn estimator as a member, judged by cross-validation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray, Wide
from fewlabels._core.errors import InputError
from fewlabels._models.problem import Candidate, Inputs, Problem
from fewlabels._models.scikit_learn.sample_weights import fit_weighted

# The family's terms; those and the wide block; the points; the points about the table's zero.
View = Literal["terms", "everything", "points", "uncentred"]


@dataclass(frozen=True, eq=False)
class Wrapped:
    """A fitted estimator. Its classes, if any, are places among ``n_outputs``."""

    estimator: Any
    view: View
    n_outputs: int
    columns: IntArray
    level: float
    spread: float

    def predict(self, inputs: Inputs) -> FloatArray:
        if not len(inputs):
            return np.empty((0, self.n_outputs))
        matrix = _matrix(inputs, self.view, self.columns)
        if self.n_outputs == 1:
            values = np.asarray(self.estimator.predict(matrix), dtype=np.float64)
            return self.level + self.spread * values.reshape(len(inputs), 1)
        if not hasattr(self.estimator, "predict_proba"):
            return np.eye(self.n_outputs)[self.estimator.predict(matrix)]
        chances = np.zeros((len(inputs), self.n_outputs))
        chances[:, self.estimator.classes_] = self.estimator.predict_proba(matrix)
        return chances


def wrapped(
    problem: Problem, name: str, estimator: Any, view: View, standardise: bool = False
) -> Candidate:
    """Fit copies of the estimator, with the weights scaled to a mean of 1.

    ``standardise`` gives it numeric labels of mean 0 and variance 1.
    """
    from sklearn.base import clone

    inputs, targets = problem.inputs, problem.targets
    labels = targets.argmax(axis=1) if problem.has_classes else targets[:, 0]
    level, spread = 0.0, 1.0
    if standardise and not problem.has_classes:
        level, spread = float(labels.mean()), float(labels.std()) or 1.0
        labels = (labels - level) / spread
    columns = np.empty(0, dtype=np.int64)
    if view == "everything" and inputs.wide is not None:
        columns = np.flatnonzero(abs(inputs.wide).sum(axis=0))

    def fitted(rows: IntArray) -> Wrapped:
        # A pool's order may follow its labels, which would mislead a learner that goes row by row.
        rows = np.random.default_rng(problem.seed).permutation(rows)
        weights = problem.shares[rows] / problem.shares[rows].mean()
        copy = clone(estimator)
        fit_weighted(copy, _matrix(inputs.take(rows), view, columns), labels[rows], weights)
        return Wrapped(copy, view, targets.shape[1], columns, level, spread)

    def refit(fold: BoolArray) -> FloatArray:
        if len(np.unique(labels[~fold])) == 1:
            return targets[~fold][:1].repeat(fold.sum(), axis=0)
        return fitted(np.flatnonzero(~fold)).predict(inputs.take(np.flatnonzero(fold)))

    try:
        member, held_out = fitted(np.arange(len(problem))), np.empty(targets.shape)
        for fold in problem.splits(10 if len(problem) < 100 else 5):
            held_out[fold] = refit(fold)
    except ValueError as error:
        raise InputError(
            f"{name} could not be fitted to the labels, or to the parts of them that judge it: "
            f"{error} It is given the encoded features as a numeric matrix without column names."
        ) from error
    return Candidate(name, member, held_out)


def _matrix(inputs: Inputs, view: View, columns: IntArray) -> Wide:
    if view == "points":
        return inputs.points
    if view == "uncentred":
        return inputs.points - inputs.features.encoder.origin
    terms = inputs.features.terms(inputs.points)
    if not len(columns):
        return terms
    if isinstance(inputs.wide, np.ndarray):
        return np.hstack([terms, inputs.wide[:, columns]])
    from scipy.sparse import csr_array, hstack

    return hstack([csr_array(terms), inputs.wide[:, columns]], format="csr")
