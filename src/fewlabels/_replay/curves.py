"""Replay a selection on a table whose labels are all known, beside random rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._core.progress import advance, progress
from fewlabels._labels.targets import Task
from fewlabels._models.kinds import Kind
from fewlabels._models.options import LEVEL, check_level, tails
from fewlabels._replay.trial import LabelledTable
from fewlabels._selection.weighting import Method
from fewlabels._study.pool.study_pool import StudyPool

_LEAST_BUDGET = 3
_BATCHES = 4
_RANDOM_STEP = 2**0.5
_RANDOM_STEPS = 10
_RESAMPLES = 400

# Random rows do as well if they need no more than this many times the labels.
_CLEAR_RATIO = 1.1


@dataclass(frozen=True, eq=False)
class ReplayCurve:
    """The RMSE or the error rate over the table, of shape (n_budgets, n_seeds)."""

    budgets: IntArray
    errors: FloatArray
    level: float = LEVEL

    @property
    def bands(self) -> FloatArray:
        """For each budget, the median and the range that holds the ``level`` of runs."""
        return np.quantile(self.errors, [0.5, *tails(self.level)], axis=1).T


@dataclass(frozen=True, eq=False)
class Replay:
    """Both learning curves. The random one goes on past the budget, to find its match.

    Attributes
    ----------
    random_needs : tuple of float
        How many random rows match our median error, with an interval. Infinite where
        none of the numbers tried does.
    """

    n_rows: int
    has_classes: bool
    full_error: float
    ours: ReplayCurve
    random: ReplayCurve
    random_needs: tuple[float, float, float]
    notes: list[str]

    @property
    def measure(self) -> str:
        return "error rate" if self.has_classes else "error (RMSE)"

    @property
    def budget(self) -> int:
        return int(self.ours.budgets[-1])

    @property
    def saves_labels(self) -> bool:
        """Whether random rows need more labels even at the low end of the interval."""
        return self.random_needs[1] > self.budget + 0.5

    @property
    def random_does_as_well(self) -> bool:
        return not self.saves_labels and self.random_needs[0] <= _CLEAR_RATIO * self.budget


def replay(
    pool: StudyPool,
    budget: int,
    method: Method,
    seeds: int,
    seed: int,
    kind: Kind,
    task: Task | None = None,
    points: int = 5,
    level: float = LEVEL,
) -> Replay:
    """Hide the labels, choose and fit ``seeds`` times at each of ``points`` budgets.

    For the default model and for classes, rows are labelled in four batches, and
    the budgets are those along the way.
    """
    if seeds < 5:
        raise InputError(f"{counted(seeds, 'seed')} cannot give an interval. Give 5 or more.")
    check_level(level)
    trial = LabelledTable.of(pool, task, kind, seed)
    prepared, n_rows = trial.prepared, len(trial.labels.values)
    if not _LEAST_BUDGET <= budget <= n_rows:
        raise InputError(
            f"A budget of {budget} is not possible on {counted(n_rows, 'labelled row')}. "
            f"Give a budget from {_LEAST_BUDGET} to {max(n_rows, _LEAST_BUDGET)}."
        )
    rank = prepared.plan(budget).rank
    least = min(2 * rank, budget) if rank <= budget else budget / 4
    counts = np.geomspace(budget, least, points)
    if trial.is_batched:
        counts = np.linspace(0, budget, _BATCHES + 1)[1:]
    budgets = np.unique(np.maximum(counts.round().astype(np.int64), _LEAST_BUDGET))
    ours = []
    progress("Replaying with chosen rows")
    for run in range(seeds):
        advance(run, seeds)
        ours.append(trial.chosen_errors(budgets.tolist(), method, seed + run))

    progress("Replaying with random rows")
    beyond = np.minimum(budget * _RANDOM_STEP ** np.arange(_RANDOM_STEPS + 1), n_rows)
    random_budgets = np.union1d(budgets, beyond.round().astype(np.int64))
    random = np.random.default_rng(seed)
    orders = [random.choice(n_rows, random_budgets[-1], replace=False) for _ in range(seeds)]
    theirs: list[list[float]] = []
    for step, count in enumerate(random_budgets.tolist()):
        advance(step, len(random_budgets))
        theirs.append([trial.error(order[:count], np.ones(count), budget) for order in orders])
        # Once most random runs have caught up, more rows would say nothing new.
        if count > budget and np.quantile(theirs[-1], 0.75) < np.quantile(ours, 0.25, axis=0)[-1]:
            break

    full = trial.full_error(budget)
    curves = (
        ReplayCurve(budgets, np.array(ours).T, level),
        ReplayCurve(random_budgets[: len(theirs)], np.array(theirs), level),
    )
    labels = trial.labels.values
    rounding = 1e-9 * labels.std() + 1e-13 * np.abs(labels).max()
    notes = pool.source.notes + [
        f"Column {quoted(column.name)} is {column.treatment}."
        for column in prepared.features.encoder.columns
        if column.role == "unused"
    ]
    needs = _random_needs(*curves, full, rounding, random)
    return Replay(n_rows, trial.has_classes, full, *curves, needs, notes)


def _random_needs(
    ours: ReplayCurve, theirs: ReplayCurve, full: float, rounding: float, random: np.random.Generator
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
    lower, upper = np.quantile(resampled, tails(ours.level), method="nearest")
    return needs(np.arange(seeds), np.arange(seeds)), float(lower), float(upper)
