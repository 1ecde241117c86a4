"""Choose whole groups: those whose rows, taken together, tell the goal the most.

The rows of a group share an unknown offset, so a large group is worth far less than as many
scattered rows, and one that varies within itself is worth more than one that does not.
"""

from __future__ import annotations

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray, evenly_spaced
from fewlabels._core.progress import progress
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._goals.goal import Evidence
from fewlabels._goals.inquiry import MOST_PICKS, VarianceGains, Estimands, before_any_label, best_buys
from fewlabels._selection.balanced.guidance import Guidance
from fewlabels._selection.constraints import Constraints, Size
from fewlabels._selection.groups import OpenGroups
from fewlabels._selection.picks import Allowance

# The variances of a group's offset and of a row's noise, where the columns explain 1.
_OFFSET, _NOISE = 0.3, 0.3
# Each group is judged by a few of its rows, of which one stands for no more than several.
_ROWS_IN_ALL, _MOST_ROWS, _MOST_STOOD_FOR = 4000, 24, 4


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
    questions, members = (
        Estimands.of(evidence, 300, guidance.score),
        np.zeros((len(sizes), most), int),
    )
    members[units[kept], places] = np.arange(len(kept))
    table = evidence.prepared.pool.take(rows[kept]).stacked_on(questions.table)
    joint = before_any_label(evidence, table, _NOISE)
    inquiry = VarianceGains(joint, questions.mixture, members, _whitening(sizes, most))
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
