"""The one path from weighted labels to a predictor."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._core.threads import cores
from fewlabels._labels.labels import Labels
from fewlabels._labels.targets import ClassTarget
from fewlabels._models.classification import Classification
from fewlabels._models.kinds import Kind
from fewlabels._models.predictor import Predictor, TrainingSet
from fewlabels._models.problem import Inputs, Problem
from fewlabels._models.regression import (
    BlendRegression,
    LeastSquaresRegression,
    Regression,
    linear_fit,
)
from fewlabels._models.typos import confirmed_typos, corrected
from fewlabels._models.uncertainty.error_rate import best_sharpness, error_rate, sharpened
from fewlabels._pools.excerpt import Excerpt
from fewlabels._pools.outliers import Outlier


def fit_predictor(excerpt: Excerpt, labels: Labels, weights: FloatArray, kind: Kind) -> Predictor:
    """``labels`` are those of the excerpt's rows, and all are measured."""
    if kind.task not in (None, labels.target.task):
        raise InputError(
            f"The model {quoted(kind.name)} is for {kind.task}, and these labels are "
            f"{labels.target.noun}. Give another model, or another task."
        )
    with cores():
        if isinstance(labels.target, ClassTarget):
            return _classification(excerpt, labels, labels.target, weights, kind)
        return _regression(excerpt, labels, weights, kind)


def as_problem(excerpt: Excerpt, labels: Labels, weights: FloatArray) -> Problem:
    features, outputs = excerpt.plan.features, labels.target.outputs(labels.values)
    return Problem(Inputs.of(features, excerpt.table), outputs, weights / weights.sum(), excerpt)


def _classification(
    excerpt: Excerpt, labels: Labels, target: ClassTarget, weights: FloatArray, kind: Kind
) -> Classification:
    problem = as_problem(excerpt, labels, weights)
    blend = kind.fit(problem, None)
    assert blend is not None
    sharpness, pool = best_sharpness(problem, blend.held_out), blend.predict(problem.sample)
    return Classification(
        _training_set(problem, labels, weights, [], keeps_basis=False),
        kind.notes,
        blend,
        target.classes,
        sharpened(pool, sharpness).mean(axis=0),
        sharpness,
        error_rate(problem, blend, pool, sharpness),
    )


def _regression(excerpt: Excerpt, labels: Labels, weights: FloatArray, kind: Kind) -> Regression:
    plan, alpha, typos = excerpt.plan, None, []
    if (kind.alpha or len(labels) >= plan.rank) and not plan.features.encoder.projection:
        alpha = kind.alpha
        typos = confirmed_typos(
            excerpt.outliers, plan.features, excerpt.table, labels.values, weights
        )
    problem = as_problem(replace(excerpt, table=corrected(excerpt.table, typos)), labels, weights)
    training = _training_set(problem, labels, weights, typos, keeps_basis=alpha is not None)
    blend = kind.fit(problem, linear_fit(training, alpha))
    fitted: Regression = LeastSquaresRegression(training, (), alpha)
    if blend:
        fitted = BlendRegression(training, (), alpha, blend)
    return replace(fitted, notes=(*kind.notes, *_notes(fitted, excerpt)))


def _training_set(
    problem: Problem, labels: Labels, weights: FloatArray, typos: list[Outlier], keeps_basis: bool
) -> TrainingSet:
    plan, points = problem.excerpt.plan, problem.inputs.points
    features = plan.features
    if not keeps_basis:
        # Only least squares needs it, and for a wide pool it is large to store.
        features = replace(features, transform=np.empty((0, plan.rank)))
    return TrainingSet(
        features, typos, labels.rows, points, labels.values, weights, problem.pool_size
    )


def _notes(fitted: Regression, excerpt: Excerpt) -> list[str]:
    notes = [
        f"Column {quoted(typo.column)}: a label shows its outlying value to be a typo, so "
        f"values over {typo.reach:,.4g} from {typo.typical:,.4g} are replaced by that."
        for typo in fitted.training.typos
    ]
    if fitted.missed:
        notes.append(
            f"The labels say nothing about {counted(fitted.missed, 'direction')} of the "
            "pool, such as a category that none has, and the error estimate leaves those "
            "rows out. Label more rows."
        )
    if fitted.linear is None and not excerpt.plan.is_regularised:
        notes.append(
            f"The {len(excerpt.rows):,} labels are fewer than the model's {excerpt.plan.rank:,} "
            "unknowns, so the fit is regularised, and has no coefficients to show."
        )
    if np.isnan(fitted.accuracy.now):
        notes.append(
            "The model passes through every label, so its error is unknown. Label more rows."
        )
    return notes
