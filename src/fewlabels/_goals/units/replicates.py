"""Ask for a row again where that teaches more than the new row that it would displace.

The goal proposes new rows as usual. They then compete with repeats for the same budget, so a
batch in which no repeat wins is the very batch that it would have been.
"""

from __future__ import annotations

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError
from fewlabels._core.progress import progress
from fewlabels._core.randomness import Stream, generator
from fewlabels._goals.goal import Evidence
from fewlabels._goals.goals import goal_of
from fewlabels._goals.steering import steering_predictors
from fewlabels._goals.units.greedy import Belief, best_buy
from fewlabels._goals.units.questions import Prior, Questions
from fewlabels._labels.labels import Labels, Status
from fewlabels._models.linear.span import inverse_root
from fewlabels._models.predictors.predictor import Predictor
from fewlabels._selection.constraints import Constraints
from fewlabels._selection.picks import Allowance
from fewlabels._selection.sizing import in_whole_units
from fewlabels._tables.table import Table

MOST_MEASUREMENTS = 10_000

# Before labels show it, the noise's variance, where the columns explain 1.
_NOISE = 0.5
# Part of what passes for noise belongs to the row, and measuring it again does not remove that.
_REPEAT_WORTH = 0.8
# Past these, a batch gets repeats only once the new rows have run out.
_MOST_CANDIDATES, _MOST_WORK = 1000, 4e9
_TARGETS, _DRAWS = 600, 500


def allowance_with_repeats(constraints: Constraints) -> Allowance:
    budget, max_cost = constraints.size.budget, constraints.size.max_cost
    if budget is not None:
        if not 0 < budget <= MOST_MEASUREMENTS:
            raise InputError(
                f"A budget of {budget} is not possible with replicates. "
                f"Give a budget from 1 to {MOST_MEASUREMENTS:,}."
            )
        return Allowance(budget)
    if max_cost is None or constraints.prices is None:
        raise InputError(
            "With replicates, give a budget, or prices (--cost) and a maximum cost. "
            "An epsilon counts distinct rows."
        )
    exact, cap = in_whole_units(constraints.prices, max_cost)
    return Allowance(cap, exact)


def repeatable(constraints: Constraints, targets: dict[str, Labels]) -> IntArray:
    """The rows that may be measured again, each once for every label that it has or awaits."""
    rows = np.setdiff1d(constraints.labeled, constraints.excluded)
    each = [own.rows[own.status != Status.FAILED] for own in targets.values()]
    ascending = map(np.sort, each or [constraints.labeled])
    counts = [own.searchsorted(rows, "right") - own.searchsorted(rows) for own in ascending]
    return np.repeat(rows, np.max(counts, axis=0))


def with_repeats(
    evidence: Evidence | None,
    allowance: Allowance,
    in_hand: IntArray,
    proposed: IntArray,
    avoided: IntArray,
) -> IntArray:
    """The batch, ascending, with a row once for each measurement.

    Without ``evidence`` to judge by, what the proposed rows leave is shared out evenly.
    """
    rows = np.union1d(in_hand, proposed)
    before = np.bincount(rows.searchsorted(in_hand), minlength=len(rows))
    counts, prices = np.zeros(len(rows), np.int64), allowance.prices_of(rows)
    steps = allowance.total / (prices.mean() or np.inf) if len(rows) else 0
    work = (steps + before.sum()) * len(rows) * (len(rows) + _TARGETS)
    beliefs, money = [], allowance.total
    if evidence and 0 < len(rows) <= _MOST_CANDIDATES and work <= _MOST_WORK:
        progress("Weighing repeats against new rows")
        beliefs = _beliefs(evidence, rows, before, avoided)
    if not beliefs:
        counts[rows.searchsorted(proposed)] = 1
        money -= float(counts @ prices)
    while len(rows) and counts.sum() < MOST_MEASUREMENTS:
        times = before + counts
        gains = np.sum([each.gains for each in beliefs], axis=0) if beliefs else 1 / (1 + times)
        # A free row would be asked for without end.
        gains = np.where(times == 0, gains, np.where(prices > 0, gains * _REPEAT_WORTH, -1))
        if (best := best_buy(gains, prices, money)) is None:
            break
        counts[best] += 1
        money -= prices[best]
        for belief in beliefs:
            belief.observe(best)
    if not counts.any():
        raise InputError(
            "No row can be asked for: each has failed, is excluded or costs more than is allowed."
        )
    return np.repeat(rows, counts)


def _beliefs(
    evidence: Evidence, rows: IntArray, before: IntArray, avoided: IntArray
) -> list[Belief]:
    """One for each target, given the ``before`` measurements of each row, made or pending."""
    own = evidence.prepared.pool.take(rows)
    questions = Questions.of(evidence, avoided, _TARGETS, None)
    table, beliefs = own.stacked_on(questions.table), []
    is_search, chosen = not goal_of(evidence.aim).mirrors_pool, evidence.aim.optimize
    targets = [
        own for name, own in evidence.targets.items() if not is_search or chosen in (None, name)
    ]
    numbers = [each for each in targets if each.target.task == "regression"]
    for predictor in steering_predictors(evidence, numbers):
        if joint := predictor.joint(predictor.inputs(table)):
            mixture = np.hstack([np.zeros((len(questions.mixture), len(rows))), questions.mixture])
            if is_search:
                mixture = _contenders(evidence, predictor, own, joint.covariance)
            made = predictor.training.rows[np.isin(predictor.training.rows, rows)]
            pending = before - np.bincount(rows.searchsorted(made), minlength=len(rows))
            beliefs.append(_belief(joint.covariance, joint.noises[: len(rows)], mixture, pending))
    # The prior knows nothing of why rows were aimed at a boundary or at the best.
    if beliefs or (targets and (is_search or not numbers)):
        return beliefs
    mixture = np.hstack([np.zeros((len(questions.mixture), len(rows))), questions.mixture])
    return [_belief(Prior(evidence)(table, table), np.full(len(rows), _NOISE), mixture, before)]


def _belief(
    covariance: FloatArray, noises: FloatArray, mixture: FloatArray, pending: IntArray
) -> Belief:
    """The candidates are the covariance's first rows. Its questions have variance 1 in all."""
    count, asked = len(noises), covariance @ mixture.T
    among, sizes = covariance[:count, :count], np.sqrt(noises + 1e-9 * covariance.max())[:, None]
    across = asked[:count] / np.sqrt(max(float(np.vdot(mixture.T, asked)), 1e-300))
    belief = Belief((among @ inverse_root(among) / sizes)[:, None], (across / sizes)[:, None])
    for row in np.repeat(np.arange(count), np.maximum(pending, 0)).tolist():
        belief.observe(row)
    return belief


def _contenders(
    evidence: Evidence, predictor: Predictor, own: Table, covariance: FloatArray
) -> FloatArray:
    """In a search for the best row, each candidate counts by its chance of being the best."""
    count, sign = len(own), -1 if evidence.aim.goal == "min" else 1
    among, means = covariance[:count, :count], sign * predictor.predict(predictor.inputs(own))
    root = among @ inverse_root(among)
    draws = means + root @ generator(evidence.seed, Stream.GROUP).normal(
        size=(root.shape[1], _DRAWS)
    )
    chances = (np.bincount(draws.argmax(axis=0), minlength=count) + 1 / count) / (_DRAWS + 1)
    # Only the differences among them matter.
    mixture = np.sqrt(chances)[:, None] * (np.eye(count) - chances)
    return np.hstack([mixture, np.zeros((count, len(covariance) - count))])
