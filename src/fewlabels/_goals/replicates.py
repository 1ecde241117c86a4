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
from fewlabels._goals.goal import SIGNS, Evidence
from fewlabels._goals.inquiry import VarianceGains, Estimands, before_any_label, best_buys, steering
from fewlabels._labels.labels import Labels, LabelStatus
from fewlabels._models.joint import Joint
from fewlabels._models.posterior import SAMPLE_ROWS, Posterior
from fewlabels._selection.constraints import Constraints
from fewlabels._selection.picks import Allowance
from fewlabels._selection.sizing import in_whole_units
from fewlabels._tables.table import Table

MOST_MEASUREMENTS = 10_000

# Part of what passes for noise belongs to the row, and measuring it again does not remove that.
_REPEAT_WORTH = 0.8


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
    each = [own.rows[own.status != LabelStatus.FAILED] for own in targets.values()]
    ascending = map(np.sort, each or [constraints.labeled])
    counts = [own.searchsorted(rows, "right") - own.searchsorted(rows) for own in ascending]
    return np.repeat(rows, np.max(counts, axis=0))


def with_repeats(
    evidence: Evidence | None, allowance: Allowance, in_hand: IntArray, proposed: IntArray
) -> IntArray:
    """The batch, ascending, with a row once for each measurement.

    Without ``evidence`` to judge by, what the proposed rows leave is shared out evenly.
    """
    rows = np.union1d(in_hand, proposed)
    before = np.bincount(rows.searchsorted(in_hand), minlength=len(rows))
    counts, prices = np.zeros(len(rows), np.int64), allowance.prices_of(rows)
    steps = allowance.total / (prices.mean() or np.inf) if len(rows) else 0
    inquiries, money = [], allowance.total
    # Past this much work, a batch gets repeats only once the new rows have run out.
    if evidence and 0 < len(rows) <= SAMPLE_ROWS and steps + before.sum() <= 3 * SAMPLE_ROWS:
        progress("Weighing repeats against new rows")
        inquiries = _inquiries(evidence, rows, before)
    if not inquiries:
        counts[rows.searchsorted(proposed)] = 1
        money -= float(counts @ prices)

    def worth(gains: FloatArray, taken: IntArray) -> FloatArray:
        times = before + counts + taken
        gains = gains if inquiries else 1 / (1 + times)
        # A free row would be asked for without end.
        return np.where(times == 0, gains, np.where(prices > 0, gains * _REPEAT_WORTH, -1))

    chosen = best_buys(inquiries, prices, money, MOST_MEASUREMENTS - int(counts.sum()), worth)
    counts += np.bincount(chosen, minlength=len(rows))
    if not counts.any():
        raise InputError(
            "No row can be asked for: each has failed, is excluded or costs more than is allowed."
        )
    return np.repeat(rows, counts)


def _inquiries(evidence: Evidence, rows: IntArray, before: IntArray) -> list[VarianceGains]:
    """One for each target, given the ``before`` measurements of each row, made or pending."""
    own, aim = evidence.prepared.pool.take(rows), evidence.aim
    is_search, questions = aim.goal in SIGNS, Estimands.of(evidence)
    table = own.stacked_on(own if is_search else questions.table)
    targets = [name for name in evidence.targets if not is_search or aim.sought(name)]
    numbers, found = [name for name in targets if name in evidence.numeric], []
    for name, posterior in ((n, own) for n in numbers for own in steering(evidence, [n])):
        if joint := posterior.joint(posterior.inputs(table)):
            made = posterior.training.rows[np.isin(posterior.training.rows, rows)]
            pending = before - np.bincount(rows.searchsorted(made), minlength=len(rows))
            mixture = (
                _contenders(evidence, name, posterior, own, joint)
                if is_search
                else questions.mixture
            )
            found.append(VarianceGains(_given(joint, pending), mixture))
    # The prior knows nothing of why rows were aimed at a boundary or at the best.
    if found or (targets and (is_search or not numbers)):
        return found
    joint = before_any_label(evidence, own.stacked_on(questions.table), noise=0.5)
    return [VarianceGains(_given(joint, before), questions.mixture)]


def _given(joint: Joint, counts: IntArray) -> Joint:
    """With the first rows measured so many times."""
    if len(at := np.flatnonzero(counts > 0)):
        joint.condition(at, np.diag(np.sqrt(counts[at] / joint.noises[at])))
    return joint


def _contenders(
    evidence: Evidence, target: str, posterior: Posterior, own: Table, joint: Joint
) -> FloatArray:
    """In a search for the best row, each candidate counts by its chance of being the best."""
    count, random = len(own), generator(evidence.seed, Stream.GROUP)
    means = evidence.aim.sought(target) * posterior.predict(posterior.inputs(own))
    draws = means + joint.sample(np.arange(count), SAMPLE_ROWS, random)
    chances = (np.bincount(draws.argmax(axis=0), minlength=count) + 1 / count) / (SAMPLE_ROWS + 1)
    # Only the differences among them matter.
    return np.sqrt(chances)[:, None] * (np.eye(count) - chances)
