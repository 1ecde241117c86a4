"""Size a batch, choose it within its constraints, and weight it with the rows in hand."""

from __future__ import annotations

from dataclasses import astuple, dataclass, replace
from math import ceil

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._features.basis import Features
from fewlabels._features.families.taylor import Series
from fewlabels._pools.pool import Pool
from fewlabels._pools.prepared import Excerpt, Plan, Prepared
from fewlabels._spectral_sampling.bss import MAX_DRAWS, expected_draws
from fewlabels._spectral_sampling.constraints import Constraints
from fewlabels._spectral_sampling.diagnostics import Diagnostics, diagnose
from fewlabels._spectral_sampling.methods import Request, Run, run_method
from fewlabels._spectral_sampling.picks import Allowance
from fewlabels._spectral_sampling.weighting import Weighting, sketch_size

# Tried in turn, when money is too short to buy one row for each direction.
_PRICE_POWERS = (0.5, 1.0, 2.0, 8.0)


@dataclass(frozen=True, eq=False)
class Design:
    """The rows that were to be labelled, with their weights.

    Attributes
    ----------
    weighting : Weighting, optional
        Weights the survivors anew. Without it, every row must have its label.
    failed : Excerpt, optional
        Further rows that were tried, and gave no label.
    """

    excerpt: Excerpt
    weights: FloatArray
    weighting: Weighting | None = None
    failed: Excerpt | None = None

    def weights_of(self, rows: IntArray) -> FloatArray:
        return self.weights[self.excerpt.rows.searchsorted(rows)]

    def narrowed(self, rows: IntArray) -> Design:
        """The design of just these ascending rows, which make up for the others."""
        if len(rows) == len(self.weights):
            return self
        assert self.weighting is not None
        excerpt, lost = (
            self.excerpt.at(rows),
            self.excerpt.at(np.setdiff1d(self.excerpt.rows, rows)),
        )
        weights, failed = self.weighting(rows, excerpt.table), lost.joined(self.failed or lost)
        return replace(self, excerpt=excerpt, weights=weights, failed=failed)


def design_batch(
    prepared: Prepared, plan: Plan, request: Request
) -> tuple[Design, int, Diagnostics]:
    """Return the design of the old rows and the new, the draws made, and its diagnostics."""
    constraints, runs = request.constraints, []
    if (pick := request.guidance.pick) and request.allowance:
        new = pick(constraints, request.allowance)
    else:
        runs = runs_within_allowance(prepared.pool, plan.basis, request)
        new = np.concatenate([run.sketch.rows[run.picks.indices] for run in runs])
    excerpt = prepared.excerpt(plan, np.union1d(constraints.labeled, new), request.seed)
    weighting = _weighting(prepared.pool, plan.basis, request, runs, len(excerpt.rows))

    # A method's own weights hold only if it ran once, and every row was open to it.
    if len(runs) == 1 and not len(constraints.closed):
        basis, sketch, picks = runs[0].basis, runs[0].sketch, runs[0].picks
        weights = weighting.raked(excerpt.rows, picks.weights[np.argsort(new)])
        conditions = picks.conditions
    else:
        basis, sketch = plan.basis, weighting.reference
        weights, conditions = weighting(excerpt.rows, excerpt.table), None

    vectors = basis.vectors(basis.encoder.encode(excerpt.table))
    diagnostics = diagnose(
        vectors, weights, basis.rho, sketch.largest_leverage, constraints.size.epsilon, conditions
    )
    diagnostics = replace(diagnostics, rank=plan.rank, regularized=plan.is_regularised)
    if isinstance(series := plan.features.expansion, Series):
        diagnostics = replace(diagnostics, degree=series.degree, remainder=series.remainder)
    draws = sum(run.picks.draws for run in runs) or len(new)
    return Design(excerpt, weights, weighting), draws, diagnostics


def _weighting(
    pool: Pool, basis: Features, request: Request, runs: list[Run], count: int
) -> Weighting:
    """The method's own sketch is most often the one needed, which saves a pass."""
    method, prices = request.method, request.constraints.unequal_prices
    size = min(sketch_size(method, basis.rank, count), len(pool))
    if runs and runs[0].is_usual and len(runs[0].sketch.rows) == size:
        return Weighting(basis, method, runs[0].sketch, prices)
    return Weighting.of(pool, basis, method, count, prices, request.seed)


def sized(prepared: Prepared, request: Request, notes: list[str]) -> tuple[Request, int | None]:
    """Give the request its allowance, and say for how many labels in all to plan."""
    budget, epsilon, max_cost = astuple(request.constraints.size)
    n_open = len(prepared.pool) - len(request.constraints.closed)
    if not n_open:
        raise InputError(
            "No row is left to choose: each is labelled, asked for or excluded. Fit the model."
        )
    if max_cost is not None:
        return _by_cost(prepared, request, max_cost)
    if epsilon is not None:
        budget = _budget_for(epsilon, prepared.plan(None).basis.rank, request, n_open, notes)
        return replace(request, allowance=None if budget is None else Allowance(budget)), None
    assert budget is not None
    if not 0 < budget <= n_open:
        reason = f"there are only {counted(n_open, 'row')} to choose from"
        raise InputError(
            f"A budget of {budget} is not possible: "
            f"{reason if budget > 0 else 'at least one row must be chosen'}. "
            f"Give a budget from 1 to {n_open}."
        )
    return replace(request, allowance=Allowance(budget)), int(budget) + len(
        request.constraints.labeled
    )


def runs_within_allowance(pool: Pool, basis: Features, request: Request) -> list[Run]:
    """Run the method and, with money, run it again on what is left until that buys no row."""
    allowance, constraints = request.allowance, request.constraints
    if allowance is None or allowance.prices is None or constraints.prices is None:
        return [run_method(pool, basis, request)]
    prices, n_open = allowance.prices, len(pool) - len(constraints.closed)
    least = min(max(basis.rank - len(constraints.labeled), 1), n_open)
    for power in _PRICE_POWERS if request.method == "balanced" else _PRICE_POWERS[:1]:
        run = run_method(pool, basis, request := replace(request, price_power=power))
        if len(run.picks.indices) >= least:
            break
    if not len(run.picks.indices):
        raise _too_little(constraints.prices)

    runs, left = [], allowance.total
    while len(rows := run.sketch.rows[run.picks.indices]):
        runs.append(run)
        left -= prices[rows].sum()
        # Free rows would never use the money up.
        unfit = np.flatnonzero((prices > left) | (prices == 0))
        constraints = constraints.after(rows).closing(unfit)
        if len(constraints.closed) == len(pool):
            break
        rest = replace(request, constraints=constraints, allowance=Allowance(left, prices))
        run = run_method(pool, basis, replace(rest, terms=None))
    return runs


def _budget_for(
    epsilon: float, rank: int, request: Request, n_open: int, notes: list[str]
) -> int | None:
    """The budget that an epsilon stands for, or None where ``bss`` stops by its own rule."""
    draws = expected_draws(rank, epsilon)
    if request.method == "bss" and not len(request.constraints.closed):
        if draws > MAX_DRAWS:
            raise InputError(
                f"An epsilon of {epsilon:g} needs about {draws:,.0f} draws, and the limit is "
                f"{MAX_DRAWS:,}. Give a larger epsilon, or a budget."
            )
        return None
    wanted = ceil(min(draws, 1e18)) - len(request.constraints.labeled)
    if wanted <= 0:
        raise InputError(
            f"An epsilon of {epsilon:g} asks for {ceil(draws):,} labels, and "
            f"{len(request.constraints.labeled):,} are in hand. Fit on those, or give a budget."
        )
    if wanted > n_open:
        notes.append(f"An epsilon of {epsilon:g} asks for {wanted:,} rows, so all were chosen.")
    return min(wanted, n_open)


def _by_cost(prepared: Prepared, request: Request, max_cost: float) -> tuple[Request, int]:
    prices, in_hand = request.constraints.prices, len(request.constraints.labeled)
    if prices is None:
        raise InputError("A maximum cost needs prices. Give costs (--cost), or a budget in rows.")
    exact, cap = in_whole_units(prices, max_cost)
    constraints = request.constraints.closing(np.flatnonzero(exact > cap))
    cheapest = np.sort(np.delete(exact, constraints.closed))
    if not len(cheapest):
        raise _too_little(np.delete(prices, request.constraints.closed))
    most = int(cheapest.cumsum().searchsorted(cap, side="right"))
    count = max(min(int(cap / cheapest.mean()), most), 1) if cheapest.any() else most
    # Where cheap rows could cover every direction, that beats a penalty.
    if in_hand + count < (rank := prepared.plan(in_hand + count).rank) <= in_hand + most:
        count = rank - in_hand
    request = replace(request, allowance=Allowance(cap, exact), constraints=constraints)
    return request, in_hand + count


def _too_little(prices: FloatArray) -> InputError:
    return InputError(
        "The maximum cost is too little to buy the first row chosen: a typical row costs "
        f"{np.median(prices):,.10g}. Allow more."
    )


def in_whole_units(prices: FloatArray, max_cost: float) -> tuple[FloatArray, float]:
    """Count money in millionths, so that twenty rows at 1.10 cost 22 and not a hair more."""
    units = np.round(prices * 1e6)
    if max_cost < 1e9 and (units / 1e6 == prices).all():
        cap = round(max_cost * 1e6)
        return units, cap if cap / 1e6 <= max_cost else cap - 1
    # Other sums depend on their order, and the cap must hold in any order.
    return prices, max_cost if not (prices % 1).any() else max_cost * (1 - 1e-12)


@dataclass(frozen=True, eq=False)
class OpenGroups:
    """The groups that a batch may take whole: those with any row still open.

    Attributes
    ----------
    numbers : ndarray of shape (n_rows,)
        Each row's group.
    sizes, prices : ndarray of shape (n_groups,)
        The open rows of each group, and what they cost together.
    """

    numbers: IntArray
    is_open: BoolArray
    sizes: IntArray
    prices: FloatArray | None
    notes: tuple[str, ...]

    @classmethod
    def of(cls, constraints: Constraints) -> OpenGroups:
        """A price that all of a group's rows share is the group's. Other prices add up."""
        numbers, prices, notes = constraints.groups, constraints.prices, tuple[str, ...]()
        assert numbers is not None
        is_open, count = np.ones(len(numbers), dtype=bool), numbers.max() + 1
        is_open[constraints.closed] = False
        sizes = np.bincount(own := numbers[is_open], minlength=count)
        if prices is not None:
            each, prices = prices[is_open], np.zeros(count)
            prices[own] = each
            note = "The rows of each group share a price, so it is taken as the whole group's."
            if (prices[own] != each).any():
                prices = np.bincount(own, each, count).astype(np.float64).round(9)
                note = "Prices differ within groups, so a group costs the sum of its rows' prices."
            notes = (note,)
        return cls(numbers, is_open, sizes, prices, notes)

    def rows_of(self, groups: IntArray) -> IntArray:
        return np.flatnonzero(self.is_open & np.isin(self.numbers, groups))

    def allowance(self, constraints: Constraints, method: str) -> Allowance:
        """What may be spent: in groups, or in money with a price for each group."""
        size, n_open = constraints.size, np.count_nonzero(self.sizes)
        if size.epsilon is not None or method not in ("balanced", "uniform"):
            given = "An epsilon" if size.epsilon else f"The method {quoted(method)}"
            raise InputError(
                f"{given} is for rows that are drawn one by one. With groups, give a budget or a "
                "maximum cost, and the method 'balanced' or 'uniform'."
            )
        if not n_open:
            raise InputError("No group is left to choose: all are labelled, asked for or excluded.")
        if size.budget is not None:
            if not 0 < size.budget <= n_open:
                raise InputError(
                    f"A budget of {size.budget} is not possible: it counts groups, and there "
                    f"{'is' if n_open == 1 else 'are'} {counted(n_open, 'group')} to choose from. "
                    f"Give a budget from 1 to {n_open}."
                )
            return Allowance(size.budget)
        if self.prices is None or size.max_cost is None:
            raise InputError("A maximum cost needs prices. Give costs (--cost), or a budget.")
        exact, cap = in_whole_units(self.prices, size.max_cost)
        if exact[self.sizes > 0].min() > cap:
            raise InputError(
                "The maximum cost is too little to buy a group: the cheapest costs "
                f"{self.prices[self.sizes > 0].min():,.10g}. {self.notes[0]} Allow more."
            )
        return Allowance(cap, exact)


def cost_of(rows: IntArray, constraints: Constraints) -> float | None:
    """What a batch costs, without the rounding that a sum leaves."""
    prices = constraints.prices
    if constraints.groups is not None:
        prices, rows = OpenGroups.of(constraints).prices, np.unique(constraints.groups[rows])
    return None if prices is None else float(f"{prices[rows].sum():.12g}")
