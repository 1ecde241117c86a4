"""Bayesian optimisation: choose each batch by upper confidence bounds.

A row's hope is its predicted merit plus some standard deviations. Their number varies from pick to
pick, so a batch holds safe bets and long shots. Each pick, and each pending row, lowers the
deviations around it, which sends the next pick elsewhere (Desautels and others, 2014).

A row's worth is its hope beyond the good rows in hand, times its chance of meeting the
requirements, over its price. With neither of those, the order is that of the hopes. In a
trade-off, the hypervolume that a row is expected to add takes the place of its hope.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from fewlabels._core.arrays import GOLDEN, BoolArray, FloatArray, IntArray, evenly_spaced
from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._core.threads import cores
from fewlabels._goals.goal import SIGNS, Aim, Evidence
from fewlabels._goals.objectives import Criteria, Criterion, tasks_of
from fewlabels._goals.pareto_front import Gain, HypervolumeGain, ParetoFront
from fewlabels._goals.variance_reduction import MOST_PICKS, steering_posterior
from fewlabels._labels.labels import ClassTarget, Labels, NumberTarget, Task
from fewlabels._models.calibrated import Calibrated
from fewlabels._models.options import Options
from fewlabels._models.posterior import SAMPLE_ROWS, Posterior
from fewlabels._models.problem import copies_among
from fewlabels._pools.pool import Pool
from fewlabels._spectral_sampling.constraints import Constraints
from fewlabels._spectral_sampling.guidance import Guidance
from fewlabels._spectral_sampling.picks import Allowance
from fewlabels._tables.table import Table

_LEAST_LABELS = 5


def for_the_best(evidence: Evidence) -> Guidance:
    if not (targets := evidence.targets):
        return Guidance()
    criteria = Criteria.of(evidence.aim, tasks_of(targets), evidence.prepared.pool)

    def posterior(labels: Labels, options: Options | None) -> Posterior | None:
        is_enough = len(labels.measured) >= _LEAST_LABELS
        return steering_posterior(evidence, labels, options) if is_enough else None

    models: dict[Criterion, tuple[Calibrated, int]] = {}
    for each in criteria.objectives:
        # Only a process can say what a pick teaches, so the class to find counts as 1 among zeros.
        values = each.numbers(labels := targets[each.target].for_fit())
        # Labels that are all negative are turned over, so that they too get curved scales.
        stated = evidence.options.get(each.target, Options())
        flip = 1 if (values > 0).any() or stated != Options() else -1
        numbers = replace(
            labels, values=flip * values, sides=flip * labels.sides, target=NumberTarget()
        )
        if model := posterior(numbers, replace(stated, sought=flip * each.sign)):
            assert isinstance(model, Calibrated)
            models[each] = model, flip * each.sign
    objective: UpperBoundGain | HypervolumeGain | None = None
    if models:
        # An objective whose labels are too few, or all alike, cannot steer yet.
        first, *against = models
        known = replace(criteria, objective=first, against=tuple(against))
        merits, signed = known.outcomes(targets)[1], [*models.values()]
        if against:
            every = [sign * model.training.labels for model, sign in signed]
            objective = HypervolumeGain(signed, ParetoFront.of(merits, every))
        else:
            objective = UpperBoundGain(*signed[0], merits[:, 0], first.find)
    bounded = dict.fromkeys(each.target for each in criteria.requirements)
    judges = {
        target: own
        for target in bounded
        if (own := posterior(targets[target].for_fit(), evidence.options.get(target)))
    }
    named = [criteria.objective, *criteria.requirements]
    notes = [note for each in named if (note := unseen_class(each, targets[each.target]))]
    if objective or judges:
        pick = partial(_confidence_bound, evidence, Acquisition(criteria, objective, judges))
        return Guidance(pick=pick, notes=tuple(notes))
    notes.append(
        f"A search needs {_LEAST_LABELS} labels that are not all equally good, so these rows are "
        "spread over the whole pool."
    )
    return Guidance(notes=tuple(notes))


def check_search(
    aim: Aim,
    given: Mapping[str, object],
    tasks: Mapping[str, Task | None],
    method: str,
    pool: Pool | None = None,
) -> None:
    """Refuse a search that cannot apply, and any of its options that is ``given`` without one."""
    if aim.goal not in SIGNS:
        if stray := [name for name in ("find", "optimize", "require") if given.get(name)]:
            raise InputError(
                f"--{stray[0]} ({stray[0]}= in Python) is for finding the best rows, and the goal "
                f"is {quoted(aim.goal)}. Give the goal 'max' or 'min' too."
            )
    elif method != "balanced":
        raise InputError(
            f"The method {quoted(method)} does not look at the labels, so it cannot search for "
            f"the best rows. The goal {quoted(aim.goal)} needs the default method, 'balanced'."
        )
    else:
        Criteria.of(aim, tasks, pool)


def unseen_class(criterion: Criterion, labels: Labels) -> str | None:
    """A note if no label has the class to find, which may be rare or misspelt."""
    target = labels.for_fit().target
    if not isinstance(target, ClassTarget) or criterion.index_in(target) is not None:
        return None
    seen = f", only {listed(target.classes)}. Check the spelling" if target.classes else ""
    return f"No label says {quoted(criterion.find)} yet{seen}."


class UpperBoundGain:
    """How far a row's upper bound lies beyond the good rows in hand, on the model's scale.

    Attributes
    ----------
    models : list
        The one objective's posterior, with the sign that takes its labels to merits.
    good, error : float
        The merit past which a hope counts, and a typical held-out miss.
    boldest : float
        The most deviations in a hope.
    """

    def __init__(self, model: Calibrated, sign: int, merits: FloatArray, find: str | None) -> None:
        self.models = [(model, sign)]
        values = (scale := model.main_scale)(model.training.labels)
        # Until a row meets the requirements, any that does is good.
        good = np.quantile(sign * scale(sign * merits), 0.75) if len(merits) else min(sign * values)
        error = np.sqrt(np.mean((scale(model.held_out[:, 0]) - values) ** 2))
        self.good, self.error = float(good), max(error, 1e-6 * values.std())
        # Every row of a class is a find, so long shots pay less there.
        self.boldest = 1 if find else 3

    def gain(self, table: Table) -> Gain:
        ((model, sign),) = self.models
        merits = sign * model.main_scale(model.predict(model.inputs(table))[:, 0])

        def gain(deviations: Any, boldness: float, others: FloatArray, _: Any) -> FloatArray:
            beyond = boldness * self.boldest * deviations[0] if deviations else 1.5 * self.error
            return others + _log_softplus(2 * (merits + beyond - self.good) / self.error)

        return gain


@dataclass(frozen=True, eq=False)
class Acquisition:
    """The logarithm of what labelling a row is worth.

    There is no ``objective`` while only the requirements can be predicted, by their ``judges``.
    """

    criteria: Criteria
    objective: UpperBoundGain | HypervolumeGain | None
    judges: dict[str, Posterior]
    log_prices: FloatArray | None = None

    def of(self, table: Table, rows: IntArray) -> Callable[..., FloatArray]:
        """The rows' values, as a function of a ``Gain``'s arguments and the judges' variances."""
        from scipy.special import log_ndtr, ndtri

        chances = [self.criteria.chances_of_meeting({t: j}, table) for t, j in self.judges.items()]
        scores = [ndtri(np.clip(each, 1e-12, 1 - 1e-12)) for each in chances]
        cheapness = np.zeros(len(rows)) if self.log_prices is None else -self.log_prices[rows]
        gain, qualifies = self.objective and self.objective.gain(table), np.prod(chances, 0) > 0.5

        def worth(
            deviations: Any, boldness: float, surer: Any, allowed: Any, due: Any
        ) -> FloatArray:
            found = cheapness + sum(log_ndtr(z * own) for z, own in zip(scores, surer, strict=True))
            found = np.where(allowed, found, -np.inf)
            return gain(deviations, boldness, found, due & qualifies) if gain else found

        return worth

    def roughly(self, table: Table, rows: IntArray) -> FloatArray:
        """The rows' values, as if every row were equally uncertain."""
        return self.of(table, rows)(None, 1, [1] * len(self.judges), True, False)


def _confidence_bound(
    evidence: Evidence, worth: Acquisition, constraints: Constraints, allowance: Allowance
) -> IntArray:
    """Choose a batch one row at a time, conditioning the posteriors on each."""
    prepared, n_labelled = evidence.prepared, len(constraints.labeled)
    if (prices := constraints.unequal_prices) is not None:
        # Money that is saved buys further rows only under a maximum cost.
        power = 0.5 if allowance.prices is None else 1.0
        worth = replace(worth, log_prices=power * np.log(prices + prices.mean() / 100))
    pool = prepared.pool.without(constraints.closed).widened(len(prepared.features.sizes))
    seed = evidence.seed + n_labelled
    screen = Screen(worth.roughly, max(3 * SAMPLE_ROWS, _most_rows(constraints, allowance)), seed)
    found = pool.summarise(screen, screen.merge)
    # Pending rows will soon be known, and failed ones never, so neither is worth exploring.
    labels = [evidence.targets[each.target] for each in worth.criteria.objectives]
    failed = reduce(np.union1d, (each.failed for each in labels))
    measured = reduce(np.intersect1d, (each.measured for each in labels))
    tried = np.setdiff1d(np.union1d(constraints.labeled, failed), measured)
    # A random order, since ties go to the first.
    order = np.argsort(row_uniforms(seed, Stream.TIE, found.rows))
    rows, table = found.rows[order], found.cells.take(order)
    if len(tried):
        tried = tried[evenly_spaced(len(tried), MOST_PICKS)]
        rows, table = np.append(rows, tried), table.stacked_on(prepared.pool.take(tried))
    with cores():
        return _greedy(worth, table, rows, len(order), np.isin(rows, failed), allowance, n_labelled)


def _greedy(
    worth: Acquisition,
    table: Table,
    rows: IntArray,
    n_open: int,
    has_failed: BoolArray,
    allowance: Allowance,
    n_labelled: int,
) -> IntArray:
    """The first ``n_open`` rows may be chosen. The others have been already."""
    models = [model for model, _ in worth.objective.models] if worth.objective else []
    posteriors, with_hope = [*models, *worth.judges.values()], worth.of(table, rows)
    points = posteriors[0].inputs(table).points
    joints = [p.joint(p.inputs(table), on_scale=True) for p in posteriors]
    before = [each.variances + each.noises if each else np.ones(1) for each in joints]
    prices, twins = allowance.prices_of(rows), copies_among(points)
    money, is_open = allowance.total, np.arange(len(rows)) < n_open
    is_fresh, is_due = np.ones(len(rows), dtype=bool), np.zeros(len(rows), dtype=bool)

    def believe(indices: IntArray) -> None:
        is_fresh[np.isin(twins, twins[indices])], is_due[indices] = False, ~has_failed[indices]
        for joint in filter(None, joints if len(indices) else []):
            joint.condition(indices)

    def scores(boldness: float, allowed: BoolArray) -> FloatArray:
        pairs = zip(joints[len(models) :], before[len(models) :], strict=True)
        surer = [np.sqrt(own / (j.variances + j.noises)) if j else 1 for j, own in pairs]
        deviations = [np.sqrt(j.variances) if j else 0 for j in joints[: len(models)]]
        return with_hope(deviations, boldness, surer, allowed, is_due)

    believe(np.arange(n_open, len(rows)))
    chosen: list[int] = []
    while len(chosen) < MOST_PICKS and (is_open := is_open & (prices <= money)).any():
        # A row that no column tells from a chosen one waits for a later batch, if it can.
        allowed = is_open & is_fresh if (is_open & is_fresh).any() else is_open
        among = scores((n_labelled + len(chosen)) * GOLDEN % 1, allowed)
        # The first of those that rounding could put in either order.
        chosen.append(best := int(np.argmax(among >= among.max() - 1e-6)))
        money, is_open[best] = money - prices[best], False
        believe(np.array([best]))
    rest = np.lexsort([-scores(0.5, is_open), ~is_fresh])
    for index in rest[is_open[rest]].tolist():
        if prices[index] <= money:
            chosen.append(index)
            money -= prices[index]
    return rows[chosen]


def _most_rows(constraints: Constraints, allowance: Allowance) -> int:
    if allowance.prices is None:
        return int(allowance.total)
    cheapest = np.sort(np.delete(allowance.prices, constraints.closed))
    return int(cheapest.cumsum().searchsorted(allowance.total, side="right"))


def _log_softplus(values: FloatArray) -> FloatArray:
    """log(log(1 + exp(x))), which is x itself far below zero."""
    return np.where(values < -30, values, np.log(np.logaddexp(0, np.maximum(values, -30))))


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """Ascending positions, with their scores and cells."""

    rows: IntArray
    scores: FloatArray
    cells: Table


@dataclass(frozen=True, eq=False)
class Screen:
    """Finds the most promising rows of a pool of any size, the same ones however it is split.

    In a dense pool the best-scoring rows all lie on one peak. So rows are dealt at random into
    tiers, each an eighth of the size of the one before, and every tier keeps its ``size`` best.
    """

    score: Callable[[Table, IntArray], FloatArray]
    size: int
    seed: int

    def __call__(self, block: Table, rows: IntArray) -> ScoredRows:
        return self._kept(rows, self.score(block, rows), block)

    def merge(self, first: ScoredRows, second: ScoredRows) -> ScoredRows:
        rows, scores = np.append(first.rows, second.rows), np.append(first.scores, second.scores)
        return self._kept(rows, scores, first.cells.stacked_on(second.cells))

    def _kept(self, rows: IntArray, scores: FloatArray, cells: Table) -> ScoredRows:
        keys = row_uniforms(self.seed, Stream.TIER, rows)
        tiers = np.floor(-np.log(keys) / np.log(8))
        order = np.lexsort([keys, -scores, tiers])
        places = np.arange(len(rows)) - tiers[order].searchsorted(tiers[order])
        kept = np.sort(order[places < self.size])
        return ScoredRows(rows[kept], scores[kept], cells.take(kept))
