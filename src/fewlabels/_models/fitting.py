"""The one path from weighted labels to a predictor."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._core.row_names import row_names
from fewlabels._core.threads import cores
from fewlabels._labels.labels import Labels
from fewlabels._labels.targets import ClassTarget
from fewlabels._models.blend import Blend
from fewlabels._models.gaussian_process.censoring import imputed
from fewlabels._models.kinds import Kind
from fewlabels._models.options import Options, clipped
from fewlabels._models.predictors.classification import Classification
from fewlabels._models.predictors.judging import judged_blend
from fewlabels._models.predictors.predictor import Predictor, Suspect, TrainingSet
from fewlabels._models.predictors.regression import LeastSquaresRegression, Regression
from fewlabels._models.predictors.typos import confirmed_typos, corrected
from fewlabels._models.problem import Inputs, Problem, is_remeasuring
from fewlabels._models.slips import are_slips, possible_slips
from fewlabels._models.uncertainty.error_rate import best_sharpness, error_rate, sharpened
from fewlabels._pools.excerpt import Excerpt
from fewlabels._pools.passes.outliers import Outlier

_NO_OPTIONS = Options()
_ONE_GROUP = (
    "All the labels come from one group, so the stated error holds only within it, and may be far "
    "larger in others. Label more groups."
)


def fit_predictor(
    excerpt: Excerpt,
    labels: Labels,
    weights: FloatArray,
    kind: Kind,
    options: Options = _NO_OPTIONS,
) -> Predictor:
    """``labels`` are those of the excerpt's rows, and all are measured. Each row has a weight."""
    if kind.task not in (None, labels.target.task):
        raise InputError(
            f"The model {quoted(kind.name)} is for {kind.task}, and these labels are "
            f"{labels.target.noun}. Give another model, or another task."
        )
    options.check(labels)
    # Replicates split their row's weight, and count as further rows of the pool.
    at, extra = excerpt.rows.searchsorted(labels.rows), len(labels) - len(excerpt.rows)
    weights = (weights / np.bincount(at))[at]
    excerpt = replace(excerpt.at(labels.rows), pool_size=excerpt.pool_size + extra)
    weights = np.full(len(labels), weights.mean()) if is_remeasuring(excerpt) else weights
    if excerpt.groups is not None and not np.ptp(excerpt.groups):
        kind = replace(kind, notes=(*kind.notes, _ONE_GROUP))
    with cores():
        if isinstance(labels.target, ClassTarget):
            return _classification(excerpt, labels, labels.target, weights, kind)
        return _without_slips(excerpt, labels, weights, kind, options)


def as_problem(excerpt: Excerpt, labels: Labels, weights: FloatArray) -> Problem:
    features, outputs = excerpt.plan.features, labels.target.outputs(labels.values)
    return Problem(Inputs.of(features, excerpt.table), outputs, weights / weights.sum(), excerpt)


def _classification(
    excerpt: Excerpt, labels: Labels, target: ClassTarget, weights: FloatArray, kind: Kind
) -> Classification:
    problem = as_problem(excerpt, labels, weights)
    blend = Blend.of(problem, kind.fit(problem, None), problem.weights)
    sharpness, pool = best_sharpness(problem, blend.held_out), blend.predict(problem.sample)
    return Classification(
        _training_set(problem, labels.values, weights, [], keeps_basis=False),
        kind.notes,
        blend,
        target.classes,
        sharpened(pool, sharpness).mean(axis=0),
        sharpness,
        error_rate(problem, blend, pool, sharpness),
    )


def _without_slips(
    excerpt: Excerpt, labels: Labels, weights: FloatArray, kind: Kind, options: Options
) -> Regression:
    def without(indices: IntArray) -> Regression:
        kept = np.delete(np.arange(len(labels)), indices)
        own = labels.take(kept)
        return _regression(excerpt.at(own.rows), own, weights[kept], kind, options)

    fitted = _regression(excerpt, labels, weights, kind, options)
    if not kind.adapts:
        return fitted
    # A label far better than expected is just what a search is after.
    is_eligible = options.sought * (labels.values - fitted.held_out[:, 0]) <= 0
    is_eligible &= _may_be_slips(excerpt, labels)
    doubted = possible_slips(labels.values, fitted.held_out[:, 0], is_eligible)
    if not len(doubted):
        return fitted
    clean, rows, values = without(doubted), labels.rows[doubted], labels.values[doubted]
    forecast = clean.forecast(excerpt.at(rows).table, level=0.9)
    expected = forecast.values[:, 0]
    slipped = are_slips(
        values, expected, forecast.intervals, clean.training.labels, clean.held_out[:, 0]
    )
    if not slipped.any():
        return fitted
    found = zip(*(each[slipped].tolist() for each in (rows, values, expected)), strict=True)
    slips = tuple(Suspect(row, label, guess, is_used=False) for row, label, guess in found)
    clean = clean if slipped.all() else without(doubted[slipped])
    notes = [
        f"The label {slip.label:,.10g} of {row_names(slip.row)} looks like a slip in its decimal "
        f"point or its sign, since the others suggest {slip.expected:,.4g}. It is left out. "
        "Check it."
        for slip in slips
    ]
    return replace(clean, slips=slips, notes=(*clean.notes, *notes))


def _may_be_slips(excerpt: Excerpt, labels: Labels) -> BoolArray:
    """Not a limit, nor a label that a replicate confirms, nor one that a blank cell may explain."""
    values, rows = labels.values, labels.rows
    eligible = labels.sides == 0
    for index in np.flatnonzero(np.bincount(at := rows.searchsorted(rows))[at] > 1):
        alike = np.abs(values[rows == rows[index]] - values[index]) <= abs(values[index]) / 2
        eligible[index] &= alike.sum() == 1
    is_huge = np.abs(values) > 5 * np.sort(np.abs(values))[-min(len(values), 2)]
    return eligible & (is_huge | (values < 0) | ~np.isnan(excerpt.table.numbers).any(axis=1))


def _regression(
    excerpt: Excerpt, labels: Labels, weights: FloatArray, kind: Kind, options: Options
) -> Regression:
    plan, values, alpha, typos = excerpt.plan, labels.values, None, []
    if (kind.alpha or len(labels) >= plan.rank) and not plan.features.encoder.projection:
        alpha = kind.alpha
        typos = confirmed_typos(excerpt.outliers, plan.features, excerpt.table, values, weights)
    problem = as_problem(replace(excerpt, table=corrected(excerpt.table, typos)), labels, weights)
    bounds = options.bounds_for(labels.inner_values, kind.adapts)
    problem = replace(problem, scales=options.scales_for(values, bounds[0], kind.adapts))
    filled = imputed(problem, labels.sides)
    problem = replace(problem, targets=clipped(filled.means, bounds)[:, None])

    training = _training_set(
        problem, clipped(filled.draws, bounds), weights, typos, keeps_basis=alpha is not None
    )
    plain = LeastSquaresRegression(training, (), alpha, bounds, ())
    candidates = kind.fit(problem, plain.linear)
    fitted: Regression = judged_blend(plain, problem, candidates) if candidates else plain
    return replace(fitted, notes=(*kind.notes, *_notes(plain, fitted.accuracy.now, excerpt)))


def _training_set(
    problem: Problem,
    labels: FloatArray,
    weights: FloatArray,
    typos: list[Outlier],
    keeps_basis: bool,
) -> TrainingSet:
    plan, points = problem.excerpt.plan, problem.inputs.points
    features = plan.features
    if not keeps_basis:
        # Only least squares needs it, and for a wide pool it is large to store.
        features = replace(features, transform=np.empty((0, plan.rank)))
    return TrainingSet(
        features,
        typos,
        problem.excerpt.rows,
        points,
        labels,
        weights,
        problem.pool_size,
        problem.groups,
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
            "unknowns, so the fit is regularised, and has no coefficients to show."
        )
    if np.isnan(error):
        notes.append(
            "The model passes through every label, so its error is unknown. Label more rows."
        )
    return notes
