"""The goals by name. Each steers the next batch, which also avoids likely failures."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._core.progress import progress
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._goals.goal import Aim, Evidence
from fewlabels._goals.search import for_the_best
from fewlabels._goals.variance_reduction import for_a_mean, for_predictions
from fewlabels._labels.labels import Labels
from fewlabels._models.failures import LEAST_FAILURES, FailurePattern, failure_pattern
from fewlabels._pools.prepared import Plan, Prepared
from fewlabels._spectral_sampling.constraints import Constraints
from fewlabels._spectral_sampling.guidance import Guidance
from fewlabels._spectral_sampling.methods import Request
from fewlabels._tables.table import Table

Goal = Callable[[Evidence], Guidance]
GOALS: dict[str, Goal] = {
    "predict": for_predictions,
    "mean": for_a_mean,
    "max": for_the_best,
    "min": for_the_best,
}

# A row is risky once its chance is this far from the usual rate toward certain failure.
_RISKY = 0.3
# Between these rates of failure in the region, from none to all of its rows are passed over.
_BEARABLE, _HOPELESS = 0.3, 0.8
# More excluded rows than this for each labelled one were never all tried.
_MOST_EXCLUDED = 4
_LEAST_SAMPLE = 20

_NO_ROWS = np.empty(0, dtype=np.int64)


def goal_of(aim: Aim) -> Goal:
    if not isinstance(aim.goal, str) or aim.goal not in GOALS:
        raise InputError(f"There is no goal {quoted(aim.goal)}. The goals are {listed(GOALS)}.")
    return GOALS[aim.goal]


@dataclass(frozen=True, eq=False)
class Failures:
    """The rows that failed, and their pattern.

    Attributes
    ----------
    presumed : ndarray
        Excluded rows that are taken for failures. A later fit has no other record of them.
    """

    pattern: FailurePattern | None = None
    presumed: IntArray = field(default_factory=_NO_ROWS.copy)
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        prepared: Prepared,
        plan: Plan,
        constraints: Constraints,
        targets: Mapping[str, Labels],
        seed: int,
    ) -> Failures:
        """Find the rows that gave no label for any target, and have none still to come."""
        measured, failed, blank = constraints.labeled, _NO_ROWS, _NO_ROWS
        if targets:
            measured = reduce(np.union1d, (each.measured for each in targets.values()))
            failed = reduce(np.intersect1d, (each.lost for each in targets.values()))

        def pattern_of(rows: IntArray) -> FailurePattern | None:
            if len(rows) < LEAST_FAILURES:
                return None
            progress("Finding where measurements fail")
            excerpts = (prepared.excerpt(plan, np.sort(each), seed) for each in (measured, rows))
            return failure_pattern(*excerpts)

        presumed = np.setdiff1d(constraints.excluded, constraints.labeled)
        if len(failed) or len(presumed) > _MOST_EXCLUDED * len(measured):
            presumed = _NO_ROWS
        if pattern := pattern_of(np.union1d(failed, presumed)):
            # Whoever excludes most of a region has not tried it row by row.
            if 2 * len(presumed) > pattern.share * len(prepared.pool):
                return cls()
            taken = " The excluded rows were taken for failures." if len(presumed) else ""
            as_far = "" if prepared.groups is None else ", as far as whole groups allow"
            note = (
                f"Failures gather {pattern.where}. This batch keeps away from there{as_far}.{taken}"
            )
            return cls(pattern, presumed, (note,))
        if "" in targets and len(measured):
            # The blanks at the end are a batch that is under way.
            is_filled = np.isin(constraints.labeled, measured)
            last = len(is_filled) - int(is_filled[::-1].argmax())
            blank = np.setdiff1d(constraints.labeled[:last], np.union1d(measured, failed))
        if not (pattern := pattern_of(blank)):
            return cls(None, presumed)
        note = (
            f"Blanks in known_labels gather {pattern.where}. A blank means that the label is still "
            "to come. If those rows failed, move them from labeled to exclude, and the batch will "
            "keep away from there."
        )
        return cls(None, presumed, (note,))

    def avoided(self, prepared: Prepared, request: Request) -> tuple[Prepared, Request]:
        """Close the risky rows that the budget can spare, and drop them from the pool's sample.

        A goal that still had to predict them would crowd its batch along the region's edge.
        """
        constraints, allowance = request.constraints, request.allowance
        if self.pattern is None or allowance is None:
            return prepared, request
        count = int(allowance.total) if allowance.prices is None else 1
        # Keyed by the labels in hand too, so that no row of a passable region is left out for good.
        risky = partial(_risky, self.pattern, request.seed + len(constraints.labeled))
        pool, sample = prepared.pool.widened(len(prepared.features.sizes)), prepared.sample
        rows, chances = map(np.concatenate, zip(*pool.each(risky), strict=True))
        is_open = ~np.isin(rows, constraints.closed)
        spare = max(len(pool) - len(constraints.closed) - count, 0)
        avoided = rows[is_open][np.argsort(-chances[is_open], kind="stable")[:spare]]
        kept = np.delete(places := np.arange(len(sample)), risky(sample, places)[0])
        if len(kept) >= min(_LEAST_SAMPLE, len(sample) / 4):
            prepared = replace(prepared, sample=sample.take(kept))
        return prepared, replace(request, constraints=constraints.closing(avoided))


def _risky(
    pattern: FailurePattern, seed: int, block: Table, rows: IntArray
) -> tuple[IntArray, FloatArray]:
    usual, chances = pattern.usual, pattern.chance(block)
    share = (pattern.worst - _BEARABLE) / (_HOPELESS - _BEARABLE)
    is_risky = chances > usual + _RISKY * (1 - usual)
    is_risky &= row_uniforms(seed, Stream.AVOID, rows) < share
    return rows[is_risky], chances[is_risky]
