"""The one path from weighted labels to a posterior."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._core.threads import cores
from fewlabels._labels.labels import ClassTarget, Labels
from fewlabels._models.calibrated import Calibrated
from fewlabels._models.classification import Classification
from fewlabels._models.flags import confirmed_typos, corrected
from fewlabels._models.gaussian_process.censoring import imputed
from fewlabels._models.kinds import Kind
from fewlabels._models.options import LEVEL, Options, clipped
from fewlabels._models.posterior import Posterior, TrainingSet
from fewlabels._models.problem import Inputs, Problem, is_remeasuring
from fewlabels._models.regression import LeastSquaresRegression, Regression
from fewlabels._pools.misreadings import Outlier
from fewlabels._pools.prepared import Excerpt

_ONE_GROUP = (
    "All the labels come from one group, so the stated error holds only within it, and may be far "
    "larger in others. Label more groups."
)


def fit_posterior(
    excerpt: Excerpt,
    labels: Labels,
    weights: FloatArray,
    kind: Kind,
    options: Options | None = None,
) -> Posterior:
    """Fit a posterior to the excerpt's rows, which all have a measured label and a weight."""
    if kind.task not in (None, labels.target.task):
        raise InputError(
            f"The model {quoted(kind.name)} is for {kind.task}, and these labels are "
            f"{labels.target.noun}. Give another model, or another task."
        )
    (options := options or Options()).check(labels)
    # Replicates split their row's weight, and count as further rows of the pool.
    at, extra = excerpt.rows.searchsorted(labels.rows), len(labels) - len(excerpt.rows)
    weights = (weights / np.bincount(at))[at]
    excerpt = replace(excerpt.at(labels.rows), pool_size=excerpt.pool_size + extra)
    weights = np.full(len(labels), weights.mean()) if is_remeasuring(excerpt) else weights
    if excerpt.groups is not None and not np.ptp(excerpt.groups):
        kind = replace(kind, notes=(*kind.notes, _ONE_GROUP))
    with cores():
        if isinstance(labels.target, ClassTarget):
            problem = replace(as_problem(excerpt, labels, weights), options=options)
            training = _training_set(problem, labels.values, weights, [], keeps_basis=False)
            found = Classification.of(training, labels.target, problem, kind.fit(problem, None))
            return replace(found, notes=kind.notes, level=options.level)
        return _regression(excerpt, labels, weights, kind, options)


def as_problem(excerpt: Excerpt, labels: Labels, weights: FloatArray) -> Problem:
    features, outputs = excerpt.plan.features, labels.target.outputs(labels.values)
    return Problem(Inputs.of(features, excerpt.table), outputs, weights / weights.sum(), excerpt)


def _regression(
    excerpt: Excerpt, labels: Labels, weights: FloatArray, kind: Kind, options: Options
) -> Regression:
    plan, values, alpha, typos = excerpt.plan, labels.values, None, []
    if (kind.alpha or len(labels) >= plan.rank) and not plan.features.encoder.projection:
        alpha = kind.alpha
        typos = confirmed_typos(excerpt.outliers, plan.features, excerpt.table, values, weights)
    problem = as_problem(replace(excerpt, table=corrected(excerpt.table, typos)), labels, weights)
    bounds = options.bounds_for(labels.inner_values, kind.adapts)
    problem = replace(problem, scales=options.scales_for(labels, kind.adapts), options=options)
    means, draws = (clipped(each, bounds) for each in imputed(problem, labels.sides))
    problem = replace(problem, targets=means[:, None], hidden=float(np.mean(labels.sides != 0)))
    training = _training_set(problem, draws, weights, typos, keeps_basis=alpha is not None)
    plain = LeastSquaresRegression(training, (), alpha, bounds, level=options.level)
    candidates = kind.fit(problem, plain.linear)
    fitted: Regression = Calibrated.of(plain, problem, candidates) if candidates else plain
    if not options.bounds and _points_through_zero(fitted, problem, labels):
        options = replace(options, bounds=(None, bounds[1]))
        return _regression(excerpt, labels, weights, kind, options)
    return replace(fitted, notes=(*kind.notes, *_notes(plain, fitted.accuracy.now, excerpt)))


def _points_through_zero(fitted: Regression, problem: Problem, labels: Labels) -> bool:
    """Whether the pool's labels would pass an assumed floor, of which those in hand show no sign.

    A real floor shows as labels of zero, or as a trend and errors that shrink toward it.
    """
    if fitted.bounds[0] is None or fitted.scale != "linear" or np.isnan(fitted.accuracy.now):
        return False
    if labels.sides.any() or not labels.values.all():
        return False
    return bool((fitted.forecast(problem.excerpt.sample, level=LEVEL).intervals[:, 0] <= 0).any())


def _training_set(
    problem: Problem,
    labels: FloatArray,
    weights: FloatArray,
    typos: list[Outlier],
    keeps_basis: bool,
) -> TrainingSet:
    excerpt, points, features = problem.excerpt, problem.inputs.points, problem.inputs.features
    if not keeps_basis:
        # Only least squares needs it, and for a wide pool it is large to store.
        features = replace(features, transform=np.empty((0, excerpt.plan.rank)))
    return TrainingSet(
        features, typos, excerpt.rows, points, labels, weights, excerpt.pool_size, problem.groups
    )


def _notes(plain: Regression, error: float, excerpt: Excerpt) -> list[str]:
    notes = [
        f"Column {quoted(typo.column)}: a label shows its outlying value to be a typo, so "
        f"values over {typo.reach:,.4g} from {typo.typical:,.4g} are replaced by that."
        for typo in plain.training.typos
    ]
    if plain.missed:
        notes.append(
            f"The labels say nothing about {counted(plain.missed, 'direction')} of the "
            "pool, such as a category that none has, and the error estimate leaves those "
            "rows out. Label more rows."
        )
    if plain.linear is None and not excerpt.plan.is_regularised:
        notes.append(
            f"The {len(excerpt.rows):,} labels are fewer than the model's {excerpt.plan.rank:,} "
            "unknowns, so the fit is regularised."
        )
    if np.isnan(error) and not np.ptp(plain.training.labels):
        notes.append("All the labels are the same, so the error is unknown. Label more rows.")
    elif np.isnan(error):
        notes.append(
            "The model passes through every label, so its error is unknown. Label more rows."
        )
    return notes
