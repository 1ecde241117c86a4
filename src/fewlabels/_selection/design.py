"""Choose a batch within its constraints, and weight it together with the rows in hand."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._features.basis import Features
from fewlabels._features.families.taylor import Series
from fewlabels._pools.excerpt import Excerpt
from fewlabels._pools.plan import Plan
from fewlabels._pools.pool import Pool
from fewlabels._pools.prepared import Prepared
from fewlabels._selection.diagnostics import Diagnostics, diagnose
from fewlabels._selection.methods import Request, Run
from fewlabels._selection.sizing import runs_within_allowance
from fewlabels._selection.weighting import Weighting, sketch_size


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
