"""Replay a selection on a table whose labels are all known, beside random rows."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from fewlabels._api.select import select_from
from fewlabels._core.arrays import FloatArray, IntArray, evenly_spaced
from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._core.progress import advance, progress
from fewlabels._features.basis import Features
from fewlabels._goals.goal import Aim
from fewlabels._labels.labels import Labels, Task
from fewlabels._labels.parser import parse_labels
from fewlabels._labels.typed import TypedColumn
from fewlabels._models.fitting import fit_posterior
from fewlabels._models.kinds import Kind
from fewlabels._models.options import LEVEL, check_level, tails
from fewlabels._models.problem import Inputs
from fewlabels._pools.pool import Pool
from fewlabels._pools.prepared import Prepared
from fewlabels._report.wording import level_name
from fewlabels._spectral_sampling.constraints import Constraints, Size
from fewlabels._spectral_sampling.methods import Request
from fewlabels._spectral_sampling.weighting import Method
from fewlabels._study.pool.roles import filled_cells
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._tables.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEAST_BUDGET = 3
_BATCHES = 4
_POINTS = 5
_RANDOM_STEP = 2**0.5
_RANDOM_STEPS = 10
_RESAMPLES = 400

# Random rows do as well if they need no more than this many times the labels.
_CLEAR_RATIO = 1.1

MAX_ROWS = 50_000
# A flexible model takes long on more rows than these, to predict and to fit.
MOST_PREDICTED, MOST_FITTED = 5000, 2000


@dataclass(frozen=True, eq=False)
class ReplayCurve:
    """The RMSE or the error rate over the table, of shape (n_budgets, n_seeds)."""

    budgets: IntArray
    errors: FloatArray
    level: float = LEVEL

    @property
    def bands(self) -> FloatArray:
        """The median error at each budget, and the range that holds the ``level`` of runs."""
        return np.quantile(self.errors, [0.5, *tails(self.level)], axis=1).T


@dataclass(frozen=True, eq=False)
class Replay:
    """The learning curves of chosen and random rows. The latter goes on to find its match.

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
    level: float = LEVEL,
) -> Replay:
    """Hide the labels, choose and fit ``seeds`` times at each of five budgets.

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
    counts = np.geomspace(budget, least, _POINTS)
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
    ours: ReplayCurve,
    theirs: ReplayCurve,
    full: float,
    rounding: float,
    random: np.random.Generator,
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


@dataclass(frozen=True, eq=False)
class LabelledTable:
    """The labelled rows of a table, as a pool of their own."""

    prepared: Prepared
    table: Table
    labels: Labels
    kind: Kind
    _encoded: dict[Features, Inputs] = field(default_factory=dict)

    @classmethod
    def of(cls, pool: StudyPool, task: Task | None, kind: Kind, seed: int) -> LabelledTable:
        source, name = pool.source, pool.roles.targets[0]
        column = source.column(name, "a replay needs the true labels")
        filled = filled_cells(pool.cells, column)
        labels = parse_labels([TypedColumn(filled, column, filled.positions)], task, name)
        source.notes.extend(labels.notes)
        if not len(rows := labels.measured):
            raise InputError(
                f"{source.name} has no labels in {quoted(name)}. Give a table that is labelled."
            )
        if blank := len(pool) - len(rows):
            source.notes.append(f"Left out {counted(blank, 'row')} without a label.")
        if labels.sides.any():
            raise InputError(
                f"{source.name} has limits such as <0.1 in {quoted(name)}, and a replay needs the "
                "true labels. Give a table without those rows."
            )
        if len(rows) > (most := MOST_PREDICTED if kind.adapts else MAX_ROWS):
            source.notes.append(f"Replayed on {most:,} random rows of {len(rows):,}.")
            rows = np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))
        table, labels = (
            pool.table.take(rows),
            replace(labels.for_fit(rows), rows=np.arange(len(rows))),
        )
        prepared = Prepared.of(
            Pool.of(table), source.name, pool.family, encoders=pool.encoders, spectrum=pool.spectrum
        )
        source.notes.extend(prepared.notes(lambda at: pool.row_name(int(rows[at]))))
        return cls(prepared, table, labels, kind)

    @property
    def has_classes(self) -> bool:
        return self.labels.target.task == "classification"

    @property
    def is_batched(self) -> bool:
        """Whether earlier labels help to choose later rows."""
        return self.has_classes or self.kind.adapts

    def full_error(self, planned: int) -> float:
        """A flexible model would know its own rows by heart, so it is judged on held-out ones."""
        rows = self.labels.rows
        if not self.kind.adapts:
            return self.error(rows, np.ones(len(rows)), planned)
        own = self.labels.for_fit(rows[evenly_spaced(len(rows), MOST_FITTED)])
        excerpt = self.prepared.excerpt(self.prepared.plan(planned), own.rows, 0)
        fitted = fit_posterior(excerpt, own, np.ones(len(own)), self.kind)
        guesses = fitted.target.likeliest(fitted.held_out)
        return own.target.error(fitted.training.labels, guesses)

    def chosen_errors(self, budgets: list[int], method: Method, seed: int) -> list[float]:
        """One selection for each budget. In batches, each adds to the one before."""
        errors, held = [], np.empty(0, dtype=np.int64)
        for budget in budgets:
            request = Request(method, Constraints(Size(budget - len(held)), held, held), seed)
            targets = {"": self.labels.for_fit(held)} if len(held) else {}
            design = select_from(self.prepared, request, Aim(), targets)._design
            errors.append(self.error(design.excerpt.rows, design.weights, budget))
            held = design.excerpt.rows if self.is_batched else held
        return errors

    def error(self, rows: IntArray, weights: FloatArray, planned: int) -> float:
        """The fit on these rows, scored on all. It is sized for ``planned`` labels."""
        plan, own = self.prepared.plan(min(planned, len(rows))), self.labels.for_fit(rows)
        if self.has_classes and not np.ptp(own.values):
            return self.labels.error_of(np.array([own.target.label(0)], dtype=object))
        excerpt = self.prepared.excerpt(plan, own.rows, 0)
        fitted = fit_posterior(excerpt, own, weights[np.argsort(rows)], self.kind)
        if plan.features not in self._encoded:
            self._encoded[plan.features] = Inputs.of(plan.features, self.table)
        inputs = (
            fitted.inputs(self.table) if fitted.training.typos else self._encoded[plan.features]
        )
        return self.labels.error_of(fitted.target.likeliest(fitted.predict(inputs)))


def replay_curves(replay: Replay) -> Figure:
    from fewlabels._report.plots import BLUE, INK, ORANGE, new_axes, with_legend

    level = level_name(replay.ours.level)
    figure, axes = new_axes("labels", f"{replay.measure}: median, and {level} of runs")
    for curve, colour, label in (replay.random, ORANGE, "random"), (replay.ours, BLUE, "chosen"):
        median, lower, upper = curve.bands.T
        axes.fill_between(curve.budgets, lower, upper, color=colour, alpha=0.15, lw=0)
        axes.plot(curve.budgets, median, c=colour, marker="o", ms=3, label=label)
    axes.axhline(replay.full_error, c=INK, lw=1, ls=":", label="all labelled")
    axes.set_xscale("log")
    # A few wild random runs would otherwise flatten everything else.
    top = max(
        2 * replay.ours.bands[0, 2] - replay.full_error, 1.05 * replay.random.bands[:, 0].max()
    )
    if top > replay.full_error:
        axes.set_ylim(replay.full_error - (top - replay.full_error) / 20, top)
    return with_legend(figure)
