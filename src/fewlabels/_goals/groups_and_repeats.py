"""Choose whole groups, or ask for a row again where that teaches more.

The rows of a group share an unknown offset, so a large group is worth far less than as many
scattered rows, and one that varies within itself is worth more than one that does not.

The goal proposes new rows as usual. They then compete with repeats for the same budget, so a
batch in which no repeat wins is the very batch that it would have been.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray, evenly_spaced
from fewlabels._core.errors import InputError
from fewlabels._core.progress import progress
from fewlabels._core.randomness import Stream, generator, row_uniforms
from fewlabels._goals.goal import SIGNS, Evidence
from fewlabels._goals.variance_reduction import (
    MOST_PICKS,
    VarianceGains,
    before_any_label,
    best_buys,
    estimands,
    steering,
)
from fewlabels._labels.labels import Labels, LabelStatus
from fewlabels._models.joint import Joint
from fewlabels._models.posterior import SAMPLE_ROWS, Posterior
from fewlabels._spectral_sampling.constraints import Constraints, Size
from fewlabels._spectral_sampling.design import OpenGroups, in_whole_units
from fewlabels._spectral_sampling.guidance import Guidance
from fewlabels._spectral_sampling.picks import Allowance
from fewlabels._tables.table import Table

# The variances of a group's offset and of a row's noise, where the columns explain 1.
_OFFSET, _NOISE = 0.3, 0.3
# Each group is judged by a few of its rows, of which one stands for no more than several.
_ROWS_IN_ALL, _MOST_ROWS, _MOST_STOOD_FOR = 4000, 24, 4

MOST_MEASUREMENTS = 10_000

# Part of what passes for noise belongs to the row, and measuring it again does not remove that.
_REPEAT_WORTH = 0.8


def whole_groups(
    evidence: Evidence,
    guidance: Guidance | None,
    constraints: Constraints,
    allowance: Allowance,
    avoided: IntArray,
) -> IntArray:
    """The chosen groups' rows. Without ``guidance`` the groups are random.

    ``avoided`` are the open rows that are likely to fail.
    """
    groups = OpenGroups.of(constraints)
    prices, money = allowance.prices_of(np.arange(len(groups.sizes))), allowance.total
    order = np.flatnonzero((groups.sizes > 0) & (prices <= money))
    is_risky = 2 * np.bincount(groups.numbers[avoided], minlength=len(prices)) > groups.sizes
    draws = row_uniforms(evidence.seed + len(constraints.closed), Stream.GROUP, order)
    order = order[np.lexsort([draws, is_risky[order]])]
    safe, chosen = order[~is_risky[order]], list[int]()
    if guidance and prices[safe].sum() > money:
        progress("Comparing the groups")
        count = min(int(money / prices[safe].mean()) + 1, MOST_PICKS)
        votes = _votes(guidance, constraints, groups, avoided, count)
        offered = safe[np.argsort(-votes[safe], kind="stable")][: max(MOST_PICKS, 3 * count)]
        inquiry = _inquiry(evidence, guidance, constraints, groups, avoided, offered)
        # Under a budget in groups, prices tip the balance as they do for rows.
        discounts = np.ones(len(offered))
        if allowance.prices is None and groups.prices is not None and groups.prices.any():
            discounts = (groups.prices[offered] + groups.prices.mean() / 100) ** -0.5

        def worth(gains: FloatArray, counts: IntArray) -> FloatArray:
            return np.where(counts, -1, (votes[offered] + gains / (gains.max() or 1.0)) * discounts)

        chosen = offered[best_buys([inquiry], prices[offered], money, MOST_PICKS, worth)].tolist()
        money -= prices[chosen].sum()
    # Money that only a risky group would take is better kept.
    rest = order if allowance.prices is None or not len(safe) else safe
    for group in rest[~np.isin(rest, chosen)].tolist():
        if prices[group] <= money:
            chosen.append(group)
            money -= prices[group]
    return groups.rows_of(np.array(chosen))


def _votes(
    guidance: Guidance, constraints: Constraints, groups: OpenGroups, avoided: IntArray, count: int
) -> IntArray:
    """A goal that hunts for particular rows names some, and each votes for its group."""
    rows, closed = np.empty(0, dtype=np.int64), np.union1d(constraints.closed, avoided)
    if guidance.pick:
        each = min(groups.sizes[groups.sizes > 0].mean(), 8)
        count = min(int(count * each), MOST_PICKS, len(groups.numbers) - len(closed))
        rows = guidance.pick(
            Constraints(Size(count), constraints.labeled, closed), Allowance(count)
        )
    return np.bincount(groups.numbers[rows], minlength=len(groups.sizes))


def _inquiry(
    evidence: Evidence,
    guidance: Guidance,
    constraints: Constraints,
    groups: OpenGroups,
    avoided: IntArray,
    offered: IntArray,
) -> VarianceGains:
    """About the ``offered`` groups, given the rows in hand."""
    in_hand = np.unique(groups.numbers[constraints.labeled])
    in_hand = in_hand[evenly_spaced(len(in_hand), MOST_PICKS)]
    rows = np.r_[np.setdiff1d(groups.rows_of(offered), avoided), constraints.labeled]
    units = np.full((2, len(groups.sizes)), -1)
    units[0, offered], units[1, in_hand] = np.split(
        np.arange(len(offered) + len(in_hand)), [len(offered)]
    )
    units = units[np.isin(rows, constraints.labeled) * 1, groups.numbers[rows]]
    rows, units = rows[units >= 0], units[units >= 0]

    sizes = np.bincount(units)
    most = min(max(_ROWS_IN_ALL // len(sizes), 2), _MOST_ROWS, sizes.max())
    order = np.lexsort([row_uniforms(evidence.seed, Stream.GROUP, rows), units])
    places = np.arange(len(rows)) - (sizes.cumsum() - sizes)[units[order]]
    kept, places = order[places < most], places[places < most]
    asked, mixture = estimands(evidence, 300, guidance.score)
    members = np.zeros((len(sizes), most), int)
    members[units[kept], places] = np.arange(len(kept))
    table = evidence.prepared.pool.take(rows[kept]).stacked_on(asked)
    joint = before_any_label(evidence, table, _NOISE)
    inquiry = VarianceGains(joint, mixture, members, _whitening(sizes, most))
    for unit in range(len(offered), len(sizes)):
        inquiry.observe(unit)
    return inquiry


def _whitening(sizes: IntArray, most: int) -> FloatArray:
    """Scales each group's mean and its rows' departures from it by their own noises."""
    counts = np.minimum(sizes, most)[:, None, None]
    noises = _NOISE / np.minimum(sizes[:, None, None] / counts, _MOST_STOOD_FOR)
    is_there = np.arange(most) < counts
    means = is_there * is_there.transpose(0, 2, 1) / counts
    departures = np.eye(most) * is_there - means
    return np.asarray(departures / np.sqrt(noises) + means / np.sqrt(noises + counts * _OFFSET))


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
    is_search, (asked, mixture) = aim.goal in SIGNS, estimands(evidence)
    table, found = own.stacked_on(own if is_search else asked), []
    targets = [name for name in evidence.targets if not is_search or aim.sought(name)]
    numbers = {name: evidence.targets[name] for name in targets if name in evidence.numeric}
    for name, posterior in steering(replace(evidence, targets=numbers)).items():
        if joint := posterior.joint(posterior.inputs(table)):
            made = posterior.training.rows[np.isin(posterior.training.rows, rows)]
            pending = before - np.bincount(rows.searchsorted(made), minlength=len(rows))
            wanted = _contenders(evidence, name, posterior, own, joint) if is_search else mixture
            found.append(VarianceGains(_given(joint, pending), wanted))
    # The prior knows nothing of why rows were aimed at a boundary or at the best.
    if found or (targets and (is_search or not numbers)):
        return found
    joint = before_any_label(evidence, own.stacked_on(asked), noise=0.5)
    return [VarianceGains(_given(joint, before), mixture)]


def _given(joint: Joint, counts: IntArray) -> Joint:
    """The joint distribution once the first rows have been measured so many times."""
    if len(at := np.flatnonzero(counts > 0)):
        joint.condition(at, np.diag(np.sqrt(counts[at] / joint.noises[at])))
    return joint


def _contenders(
    evidence: Evidence, target: str, posterior: Posterior, own: Table, joint: Joint
) -> FloatArray:
    """Weight each candidate of a search by its chance of being the best row."""
    count, random = len(own), generator(evidence.seed, Stream.GROUP)
    means = evidence.aim.sought(target) * posterior.predict(posterior.inputs(own))
    draws = means + joint.sample(np.arange(count), SAMPLE_ROWS, random)
    chances = (np.bincount(draws.argmax(axis=0), minlength=count) + 1 / count) / (SAMPLE_ROWS + 1)
    # Only the differences among them matter.
    return np.sqrt(chances)[:, None] * (np.eye(count) - chances)
