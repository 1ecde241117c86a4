"""Replay a selection on a table whose labels are all known, beside random rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._api.prepared import Prepared
from fewlabels._api.select import select_from
from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._core.progress import progress
from fewlabels._models.linear import LinearFit
from fewlabels._pools.pool import Pool
from fewlabels._selection.design import Method
from fewlabels._study.label_cells import pool_labels
from fewlabels._study.pool import StudyPool

MAX_ROWS = 50_000

_RANDOM_STEP = 2**0.5
_RANDOM_STEPS = 10
_RESAMPLES = 400

# A lead that could be smaller than this is not claimed.
_CLEAR_RATIO = 1.1


@dataclass(frozen=True, eq=False)
class Curve:
    """The RMSE over the table, of shape (n_budgets, n_seeds)."""

    budgets: IntArray
    errors: FloatArray

    @property
    def bands(self) -> FloatArray:
        """For each budget, the median and the range that holds nine runs in ten."""
        return np.quantile(self.errors, [0.5, 0.05, 0.95], axis=1).T


@dataclass(frozen=True, eq=False)
class Replay:
    """Both learning curves. The random one goes on past the budget, to find its match.

    Attributes
    ----------
    random_needs : tuple of float
        How many random rows match our median error, with a 90% interval. Infinite where
        none of the numbers tried does.
    """

    n_rows: int
    full_rmse: float
    ours: Curve
    random: Curve
    random_needs: tuple[float, float, float]
    notes: list[str]

    @property
    def budget(self) -> int:
        return int(self.ours.budgets[-1])

    @property
    def random_does_as_well(self) -> bool:
        return self.random_needs[1] <= _CLEAR_RATIO * self.budget


def replay(
    pool: StudyPool, budget: int, method: Method, seeds: int, seed: int, points: int = 5
) -> Replay:
    """Hide the labels, choose and fit ``seeds`` times at each of ``points`` budgets."""
    if seeds < 5:
        raise InputError(f"{counted(seeds, 'seed')} cannot give an interval. Give 5 or more.")
    prepared, labels = _labelled_part(pool, seed)
    features, n_rows = prepared.features, len(labels)
    vectors = features.vectors(features.encoder.encode(prepared.pool.take(np.arange(n_rows))))
    nothing = np.empty(0, dtype=np.int64)

    def error(rows: IntArray, weights: FloatArray) -> float:
        fit = LinearFit(vectors[rows], labels[rows], weights)
        return float(np.sqrt(np.mean((fit.predict(vectors) - labels) ** 2)))

    def chosen_error(count: int, run: int) -> float:
        size = count, None, None
        selection = select_from(prepared, size, method, nothing, nothing, None, seed + run)
        return error(selection.rows, selection.weights)

    chosen_error(budget, 0)  # An impossible budget is refused before any long work.
    budgets = np.unique(
        np.geomspace(budget, min(2 * features.rank, budget), points).round().astype(np.int64)
    )
    ours = []
    for count in budgets.tolist():
        progress(f"Replaying with {counted(count, 'label')}")
        ours.append([chosen_error(count, run) for run in range(seeds)])

    progress("Replaying with random rows")
    beyond = np.minimum(budget * _RANDOM_STEP ** np.arange(_RANDOM_STEPS + 1), n_rows)
    random_budgets = np.union1d(budgets, beyond.round().astype(np.int64))
    random = np.random.default_rng(seed)
    orders = [random.choice(n_rows, random_budgets[-1], replace=False) for _ in range(seeds)]
    theirs = [[error(order[:n], np.ones(n)) for order in orders] for n in random_budgets]

    full = error(np.arange(n_rows), np.ones(n_rows))
    curves = Curve(budgets, np.array(ours)), Curve(random_budgets, np.array(theirs))
    rounding = 1e-9 * labels.std() + 1e-13 * np.abs(labels).max()
    notes = pool.notes + [
        f"Column {quoted(column.name)} is {column.treatment}."
        for column in features.encoder.columns
        if column.role == "unused"
    ]
    return Replay(n_rows, full, *curves, _random_needs(*curves, full, rounding, random), notes)


def _labelled_part(pool: StudyPool, seed: int) -> tuple[Prepared, FloatArray]:
    source, target = pool.source, pool.roles.targets[0]
    labels, _ = pool_labels(source, source.column(target, "a replay needs the true labels"))
    rows = np.flatnonzero(~np.isnan(labels))
    if not len(rows):
        raise InputError(
            f"{source.name} has no labels in {quoted(target)}. Give a table that is labelled."
        )
    if blank := len(labels) - len(rows):
        source.notes.append(f"Left out {counted(blank, 'row')} without a label.")
    if len(rows) > MAX_ROWS:
        source.notes.append(f"Replayed on {MAX_ROWS:,} random rows of {len(rows):,}.")
        rows = np.sort(np.random.default_rng(seed).choice(rows, MAX_ROWS, replace=False))
    return Prepared.of(Pool.of(pool.table.take(rows)), source.name), labels[rows]


def _random_needs(
    ours: Curve, theirs: Curve, full: float, rounding: float, random: np.random.Generator
) -> tuple[float, float, float]:
    """Read the random curve at our error, and bootstrap the seeds for an interval."""

    def needs(our_runs: IntArray, their_runs: IntArray) -> float:
        goal = np.median(ours.errors[-1, our_runs]) + rounding
        curve = np.median(theirs.errors[:, their_runs], axis=1)
        if not (curve <= goal).any():
            return np.inf
        first = int(np.argmax(curve <= goal))
        around = [first, max(first - 1, 0)]
        # The excess over the full fit falls as a power of the labels.
        excess = np.log(np.maximum(np.append(curve[around], goal) - full, rounding + 1e-300))
        return float(np.exp(np.interp(excess[2], excess[:2], np.log(theirs.budgets[around]))))

    seeds = ours.errors.shape[1]
    resampled = [needs(*random.integers(seeds, size=(2, seeds))) for _ in range(_RESAMPLES)]
    lower, upper = np.quantile(resampled, [0.05, 0.95], method="nearest")
    return needs(np.arange(seeds), np.arange(seeds)), float(lower), float(upper)
