"""Fit a model to a selection's labels."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewlabels._api.model import Model
from fewlabels._api.selection import Selection
from fewlabels._core.errors import InputError, warn_user
from fewlabels._features.families.mapped import Mapped
from fewlabels._goals.goal import fittable
from fewlabels._goals.objectives import Criteria, tasks_of, without_penalties
from fewlabels._goals.population import Origin, Population
from fewlabels._goals.ranking import Standings
from fewlabels._labels.given import declared_task, given_column
from fewlabels._labels.labels import Labels, Task, occurrences
from fewlabels._labels.parser import parse_labels
from fewlabels._models.failures import failure_pattern
from fewlabels._models.fitting import fit_posterior
from fewlabels._models.kinds import ONE_CLASS, Kind
from fewlabels._models.options import Bounds, Options, ScaleOption
from fewlabels._models.regression import Regression
from fewlabels._spectral_sampling.design import Design


def fit(
    selection: Selection,
    labels: ArrayLike,
    *,
    known_labels: ArrayLike | None = None,
    model: Any = "auto",
    task: Task | None = None,
    scale: ScaleOption = "auto",
    bounds: Bounds | None = None,
) -> Model:
    """Fit a model to a selection's labels, honouring its weights.

    The built-in models of classes count labels equally, and use the weights for the error rate.

    Parameters
    ----------
    selection : Selection
    labels : array of shape (n_chosen,)
        Numbers or classes, in the order of ``selection.rows``. NaN or None marks a failed
        measurement, and the other rows are then weighted to make up for it. Among numbers,
        "<0.1" and ">500" are limits, and a list in a row's place holds its replicates.
    known_labels : array of shape (n_labeled,), optional
        In the order of ``selection.labeled``.
    model : {"auto", "linear", "gp", "trees", "network", "online"} or scikit-learn estimator
        "auto" blends Gaussian processes, and for classes also lines and trees. "linear" is the
        selection's family fitted by weighted least squares, or logistic regression, with a
        ridge penalty where the labels are too few. An estimator is copied, and given the
        family's standardised terms.
    task : {"regression", "classification"}, optional
        By default the task given to ``select``. Without one, numbers mean regression, and text
        or booleans mean classes.
    scale : {"auto", "linear", "log"}
        The scale on which numbers are modelled. Predictions are means in the labels' own units
        whichever it is. With "auto", the default model and "gp" choose from the labels.
    bounds : pair of float or None, optional
        The lowest and the highest value that a label can have, such as (0, 100). Without them,
        the default model and "gp" take a floor of 0, or a ceiling of 1 or 100, from labels that
        show one. (None, None) lifts both.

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
    kind, options = Kind.of(model), Options.of(scale, bounds)
    known: ArrayLike = [] if known_labels is None else known_labels
    rows = np.concatenate([selection.labeled, selection.rows])
    before, now = np.split(occurrences(rows), [len(selection.labeled)])
    columns = [
        given_column(
            selection.labeled, known, "known_labels", "of selection.labeled", repeats=before
        ),
        given_column(selection.rows, labels, "labels", "of selection.rows", repeats=now),
    ]
    task = task or selection._task or kind.implied_task or declared_task(known, labels)
    # The public weights count, since a caller may have adjusted them.
    at = selection._design.excerpt.rows.searchsorted(rows)
    weights = np.bincount(at, np.concatenate([selection.labeled_weights, selection.weights]))
    design = replace(selection._design, weights=weights.astype(np.float64))
    aim, parsed = selection._aim, parse_labels(columns, task)
    if aim.sought():
        Criteria.of(aim, tasks_of({"": parsed}))
        parsed = without_penalties({"": parsed}, aim)[""]
    options = replace(options, sought=aim.sought())
    origin = Origin(aim, selection._pool, selection._drawn, sized_by=aim.sized_by)
    fitted = fit_design(design, parsed, kind, options, origin)
    for note in (*parsed.notes, *fitted.notes):
        warn_user(note)
    return fitted


def fit_design(
    design: Design, labels: Labels, kind: Kind, options: Options, origin: Origin
) -> Model:
    """The one way to a model, for ``fit`` and for studies."""
    standings = Standings.alone(origin.aim, labels, len(origin.pool) if origin.pool else np.inf)
    given, labels = labels, fittable(labels, origin.aim)
    if reason := labels.shortfall(design.excerpt.plan.rank):
        raise InputError(f"There are {reason}. Label more rows.")
    design = design.narrowed(labels.measured)
    family = design.excerpt.family
    if labels.target.task == "classification" and not np.ptp(labels.values):
        kind = ONE_CLASS
    posterior = fit_posterior(design.excerpt, labels, design.weights, kind, options)
    if isinstance(posterior, Regression):
        # To a total, a rare large value is a finding.
        findings = [each.row for each in posterior.outliers] if origin.aim.goal == "mean" else []
        posterior = replace(posterior, unflagged=(*origin.confirmed, *findings))
    if origin.aim.size:
        # Rows that are drawn by size are not meant to show a model everything.
        posterior = replace(posterior, notes=())
    population = Population.of(origin, design.excerpt, design.weights, given)
    population.standings = standings
    if design.failed:
        population.failures = failure_pattern(design.excerpt, design.failed)
    return Model(posterior, family if isinstance(family, Mapped) else None, population)
