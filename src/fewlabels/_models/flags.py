"""Labels and cells that deserve a second look, and rows that no label is near."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.linalg import squared_distances
from fewlabels._features.basis import Features
from fewlabels._models.least_squares import LinearFit
from fewlabels._pools.misreadings import Outlier
from fewlabels._tables.table import Table

MOST_SUSPECTS = 5
_FALSE_ALARMS = 0.005
_LEAST_FREEDOM = 4


def suspect_labels(fit: LinearFit) -> list[int]:
    """Find labels that the others contradict, as indices, the worst first.

    The worst few are taken out in turn and each is judged against the fit without it, so
    one gross error can neither hide a second nor incriminate its neighbours.
    """
    kept = np.arange(len(fit.labels))
    removed: list[int] = []
    confirmed = 0
    rounding = 1e-9 * np.abs(fit.labels).max()
    while len(removed) < MOST_SUSPECTS and fit.freedom > _LEAST_FREEDOM:
        worst = int(np.abs(fit.noise).argmax())
        size = abs(fit.noise[worst])
        removed.append(int(kept[worst]))
        kept = np.delete(kept, worst)
        vectors, labels, shares = (
            np.delete(array, worst, axis=0) for array in (fit.vectors, fit.labels, fit.shares)
        )
        fit = LinearFit(vectors, labels, shares, fit.penalty)
        usual = np.sqrt(np.mean(fit.noise[fit.informative] ** 2))
        limit = suspicion_limit(fit.freedom, len(kept), len(removed))
        if size > max(limit * usual, rounding):
            confirmed = len(removed)
    return removed[:confirmed]


def outlying_scores(scores: FloatArray) -> list[int]:
    """The same for errors that are already scaled to one size."""
    sizes, confirmed = np.abs(scores), 0
    order = np.argsort(-sizes)
    for count in range(1, min(MOST_SUSPECTS, len(sizes) - _LEAST_FREEDOM - 1) + 1):
        rest = sizes[order[count:]]
        limit = suspicion_limit(len(rest), len(rest), count) * np.sqrt(np.mean(rest**2))
        confirmed = count if sizes[order[count - 1]] > limit else confirmed
    return list(order[:confirmed].tolist())


def suspicion_limit(freedom: float, n_others: int, n_suspects: int) -> float:
    """How many usual errors out a label must lie to be suspect.

    In usual errors. Taking out the worst shrinks those, so each further one needs more proof.
    """
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - _FALSE_ALARMS / (2 * n_others * 10 ** (n_suspects - 1))))


def far_distance(labelled: FloatArray, groups: IntArray | None = None) -> float:
    """Twice the distance within which nine labelled rows in ten have one of another group.

    Distances are in the pool's standard deviations, and less than one is never far.
    """
    some = np.unique(np.linspace(0, len(labelled) - 1, 500).astype(int))
    squares = squared_distances(labelled[some], labelled)
    groups = np.arange(len(labelled)) if groups is None else groups
    squares[groups[some, None] == groups] = np.inf
    return max(1.0, 2 * float(np.quantile(squares.min(axis=1), 0.9, method="lower")) ** 0.5)


def farther_than(distance: float, vectors: FloatArray, labelled: FloatArray) -> BoolArray:
    """Mark rows with no labelled row within the distance. Most are settled by the first few."""
    unsettled, step = np.arange(len(vectors)), -(-len(labelled) // 128)
    for first in range(step):
        nearest = squared_distances(vectors[unsettled], labelled[first::step]).min(axis=1)
        unsettled = unsettled[nearest > distance**2]
    return np.isin(np.arange(len(vectors)), unsettled)


def confirmed_typos(
    outliers: list[Outlier],
    features: Features,
    table: Table,
    labels: FloatArray,
    weights: FloatArray,
) -> list[Outlier]:
    """Keep the outliers whose labels look like those of ordinary rows.

    One such cell, taken at its word, would flatten its column's slope for every other row.
    """
    beyond = [outlier.cells_in(table) for outlier in outliers]
    ordinary = ~np.any(beyond, axis=0)
    if np.all(ordinary) or np.sum(ordinary) < features.rank:
        return []

    def vectors(rows: Table) -> FloatArray:
        return features.vectors(features.encoder.encode(rows))

    as_typed = vectors(table)
    fit = LinearFit(as_typed[ordinary], labels[ordinary], weights[ordinary])
    error_as_typed = np.abs(fit.predict(as_typed) - labels)
    typos = []
    for outlier, rows in zip(outliers, beyond, strict=True):
        error = np.abs(fit.predict(vectors(corrected(table, [outlier]))) - labels)
        if (error[rows] < error_as_typed[rows]).any():
            typos.append(outlier)
    return typos


def corrected(table: Table, typos: list[Outlier]) -> Table:
    """Put each column's typical value in place of its outlying cells."""
    if not typos:
        return table
    numbers = table.numbers.astype(np.float64)
    for typo in typos:
        numbers[typo.cells_in(table), table.numeric_names.index(typo.column)] = typo.typical
    return replace(table, numbers=numbers)
