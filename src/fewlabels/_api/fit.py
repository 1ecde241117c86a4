"""Fit a model to a selection's labels."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewlabels._api.kinds import Kind
from fewlabels._api.labels import Target, Task, as_target
from fewlabels._api.model import Model
from fewlabels._api.selection import Chosen, Selection
from fewlabels._api.training import Classification, Training
from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, listed, quoted
from fewlabels._core.threads import cores
from fewlabels._features.mapped import Mapped
from fewlabels._models.problem import Inputs, Problem
from fewlabels._models.typos import confirmed_typos, corrected

_LEAST_LABELS = 3


def fit(
    selection: Selection,
    labels: ArrayLike,
    *,
    known_labels: ArrayLike | None = None,
    model: Any = "auto",
    task: Task | None = None,
) -> Model:
    """Fit a model to a selection's labels, honouring its weights.

    The built-in models of classes count labels equally, and use the weights for the error rate.

    Parameters
    ----------
    selection : Selection
    labels : array of shape (n_chosen,)
        Numbers or classes, in the order of ``selection.rows``. NaN or None marks a failed
        measurement.
    known_labels : array of shape (n_labeled,), optional
        In the order of ``selection.labeled``.
    model : {"auto", "linear", "gp", "trees", "network", "online"} or scikit-learn estimator
        "auto" blends "linear", "gp" and "trees" by weighted cross-validation. "linear" is the
        selection's family fitted by weighted least squares, or logistic regression, with a
        ridge penalty where the labels are too few. An estimator is copied, and given the
        family's standardised terms.
    task : {"regression", "classification"}, optional
        By default the task given to ``select``. Without one, numbers mean regression, and text
        or booleans mean classes.

    Raises
    ------
    InputError
        If the labels or the model cannot be used.

    Examples
    --------
    >>> from fewlabels import select
    >>> pool = np.linspace(0, 1, 101).reshape(-1, 1)
    >>> selection = select(pool, budget=5, random_state=0)
    >>> model = fit(selection, 3 + 2 * pool[selection.rows, 0])
    >>> model.predict([[10.0]]).round(6)
    array([23.])
    """
    if not isinstance(selection, Selection):
        raise InputError("fit takes what select returned, then the labels of its rows.")
    kind = Kind.of(model)
    known: ArrayLike = [] if known_labels is None else known_labels
    target = as_target(
        task or selection._task or ("classification" if kind.task == "classification" else None),
        (known, "known_labels", len(selection.labeled), "of selection.labeled"),
        (labels, "labels", len(selection.rows), "of selection.rows"),
    )
    rows = np.concatenate([selection.labeled, selection.rows])
    weights = np.concatenate([selection.labeled_weights, selection.weights])
    measured = np.flatnonzero(~np.isnan(target.values))
    chosen = replace(selection._chosen, table=selection._chosen.table.take(measured))
    fitted = fit_rows(chosen, rows[measured], target.at(measured), weights[measured], kind)
    for note in fitted.notes:
        warnings.warn(note, stacklevel=2)
    return fitted


def fit_rows(
    chosen: Chosen, rows: IntArray, target: Target, weights: FloatArray, kind: Kind
) -> Model:
    """Fit to measured rows, whose cells ``chosen`` holds in the same order."""
    if reason := shortfall(target, chosen.plan.rank):
        raise InputError(f"There are {reason}. Label more rows.")
    if kind.task == ("regression" if target.classes else "classification"):
        raise InputError(
            f"The model {quoted(kind.name)} is for {kind.task}, and these labels are "
            f"{'classes' if target.classes else 'numbers'}. Give another model, or another task."
        )
    plan, labels = chosen.plan, target.values
    features, typos = plan.features, []
    has_room = kind.alpha or len(labels) >= plan.rank
    alpha = kind.alpha if has_room and not (target.classes or features.encoder.projection) else None
    if alpha is None:
        # Only least squares needs the basis, which for a wide pool is large to store.
        features = replace(features, transform=np.empty((0, plan.rank)))
    else:
        typos = confirmed_typos(chosen.outliers, features, chosen.table, labels, weights)
    problem = as_problem(replace(chosen, table=corrected(chosen.table, typos)), target, weights)
    points = problem.inputs.points
    training = Training(features, typos, rows, points, labels, weights, chosen.pool_size, alpha)
    with cores():
        training = replace(training, blend=kind.fitted(problem, training.linear, chosen.family))
        if target.classes:
            training = replace(training, classification=_judged(problem, training, target))
    mapping = chosen.family if isinstance(chosen.family, Mapped) else None
    return Model(replace(training, notes=(*kind.notes, *_notes(training, chosen))), mapping)


def as_problem(chosen: Chosen, target: Target, weights: FloatArray) -> Problem:
    features, shares = chosen.plan.features, weights / weights.sum()
    inputs, sample = Inputs.of(features, chosen.table), Inputs.of(features, chosen.sample)
    return Problem(inputs, target.outputs, shares, sample, chosen.pool_size, chosen.seed)


def shortfall(target: Target, rank: int) -> str | None:
    """Why these labels, none of them blank, are too few for a fit."""
    count, least = len(target.values), _LEAST_LABELS if target.classes else min(_LEAST_LABELS, rank)
    if count < least:
        so_far = counted(count, "label") if count else "no labels"
        return f"{so_far} so far, and a fit needs at least {least}"
    if target.classes and len(target.classes) < 2:
        return f"{count:,} labels so far, all {listed(target.classes)}, and a fit needs two classes"
    return None


def _judged(problem: Problem, training: Training, target: Target) -> Classification:
    from fewlabels._models.mistakes import best_sharpness, error_rate, sharpened

    assert training.blend is not None
    assert target.classes is not None
    sharpness = best_sharpness(problem, training.blend.held_out)
    pool = training.blend.predict(problem.sample)
    error = error_rate(problem, training.blend, pool, sharpness)
    return Classification(target.classes, sharpened(pool, sharpness).mean(axis=0), sharpness, error)


def _notes(training: Training, chosen: Chosen) -> list[str]:
    notes = [
        f"Column {quoted(typo.column)}: a label shows its outlying value to be a typo, so "
        f"values over {typo.reach:,.4g} from {typo.typical:,.4g} are replaced by that."
        for typo in training.typos
    ]
    if training.classification:
        return notes
    if training.missed:
        notes.append(
            f"The labels say nothing about {counted(training.missed, 'direction')} of the "
            "pool, such as a category that none has, and the error estimate leaves those "
            "rows out. Label more rows."
        )
    if training.linear is None and not chosen.plan.is_regularised:
        notes.append(
            f"The {len(training.labels):,} labels are fewer than the model's {chosen.plan.rank:,} "
            "unknowns, so the fit is regularised, and has no coefficients to show."
        )
    if np.isnan(training.accuracy.now):
        notes.append(
            "The model passes through every label, so its error is unknown. Label more rows."
        )
    return notes
