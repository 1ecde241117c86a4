"""Fit a model to a selection's labels."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewlabels._api.arguments import as_numbers
from fewlabels._api.model import Model, Training
from fewlabels._api.selection import Chosen, Selection
from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._features.basis import Features
from fewlabels._models.typos import confirmed_typos, corrected


def fit(
    selection: Selection,
    labels: ArrayLike,
    *,
    known_labels: ArrayLike | None = None,
    model: Any = "linear",
) -> Model:
    """Fit the selection's features to its labels, honouring its weights.

    Parameters
    ----------
    selection : Selection
    labels : array of shape (n_chosen,)
        In the order of ``selection.rows``. NaN marks a failed measurement.
    known_labels : array of shape (n_labeled,), optional
        In the order of ``selection.labeled``.
    model : "linear", "auto" or WeightedRegressor
        "auto" leaves the choice among the built-in models, of which there is one, to us.
        Pass ``WeightedRegressor(alpha)`` for a ridge penalty on the standardised columns.

    Raises
    ------
    InputError
        If the labels cannot be used, or are fewer than the pool's rank.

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
    alpha = ridge_of(model)
    new = as_numbers(labels, "labels", len(selection.rows), "of selection.rows")
    known = as_numbers(
        [] if known_labels is None else known_labels,
        "known_labels",
        len(selection.labeled),
        "of selection.labeled",
    )
    values = np.concatenate([known, new])
    rows = np.concatenate([selection.labeled, selection.rows])
    weights = np.concatenate([selection.labeled_weights, selection.weights])
    measured = np.flatnonzero(~np.isnan(values))
    chosen = replace(selection._chosen, table=selection._chosen.table.take(measured))
    fitted = fit_rows(chosen, rows[measured], values[measured], weights[measured], alpha)
    for note in fitted.notes:
        warnings.warn(note, stacklevel=2)
    return fitted


def fit_rows(
    chosen: Chosen, rows: IntArray, labels: FloatArray, weights: FloatArray, alpha: float
) -> Model:
    """Fit to measured rows, whose cells ``chosen`` holds in the same order."""
    features = chosen.plan.features
    least = labels_for_a_fit(features, alpha)
    if len(labels) < least:
        raise InputError(
            f"With {counted(len(labels), 'label')} a fit is not possible: it needs at least "
            f"{least}. Label more rows."
        )
    typos = confirmed_typos(chosen.outliers, features, chosen.table, labels, weights)
    points = features.encoder.encode(corrected(chosen.table, typos))
    return Model(Training(features, typos, rows, points, labels, weights, alpha, chosen.pool_size))


def labels_for_a_fit(features: Features, alpha: float) -> int:
    return 2 if alpha else features.rank


def ridge_of(model: Any) -> float:
    """Check the choice of model, and return its ridge penalty."""
    if isinstance(model, str):
        if model in ("auto", "linear"):
            return 0.0
    else:
        # Importing scikit-learn takes a second, which the plain fit need not spend.
        from fewlabels._models.regressor import WeightedRegressor, checked_alpha

        if isinstance(model, WeightedRegressor) and model.fit_intercept:
            return checked_alpha(model.alpha)
    raise InputError(
        f"The model {quoted(model)} cannot be used. "
        "Give 'linear' or, from Python, a WeightedRegressor with an intercept."
    )
