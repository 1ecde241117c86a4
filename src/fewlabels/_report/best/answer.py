"""How a search stands, and whether to search on."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property, partial
from typing import Any

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import counted, listed, quoted
from fewlabels._core.row_names import POOL_ROW
from fewlabels._core.study_files import BEST
from fewlabels._goals.best.criteria import Criteria
from fewlabels._goals.best.ranking import chance_of_any
from fewlabels._goals.best.search import unseen_class
from fewlabels._goals.goal import SIGNS
from fewlabels._report.answer import Answer, Plot, Tracked, FitRequest
from fewlabels._report.best import figures
from fewlabels._report.best.leaderboard import LISTED, SHOWN, Leaderboard
from fewlabels._report.findings import Findings
from fewlabels._report.wording import chance_in_words, figure

# The advice is about this many further labels.
NEXT = 10
_WORTHWHILE, _PROMISING = 0.05, 0.3
# With fewer labels, a model that sees no better row has often just not looked.
EARLY = 30


def best_answer(findings: Findings, _wishes: FitRequest) -> Answer | None:
    population = findings.model._population
    aim, standings = population.aim, population.standings
    if aim.goal not in SIGNS or (aim.against and findings.target == aim.optimize):
        return None
    if aim.against or not standings or not aim.sought(findings.target):
        return _bystander(findings)
    leaders = population.census(findings.model._posterior).leaders
    assert leaders is not None
    best = _Best(findings, standings, leaders)
    figure_now = (
        len(best.measured) if aim.find else standings.criteria.objective.sign * standings.record
    )
    name = "The rows found" if aim.find else "The best label"
    return Answer(
        f"Which rows are {quoted(aim.find)}?" if aim.find else "Which rows are best?",
        best.headline,
        best.text,
        {"best": best.summary},
        best.tables,
        best.plots,
        best.cautions,
        best.advice,
        "Searching" if aim.find else "Maximising" if aim.goal == "max" else "Minimising",
        tracked=Tracked(name, *[float(figure_now)] * 3) if np.isfinite(figure_now) else None,
        files={BEST: best.frame},
    )


def _bystander(findings: Findings) -> Answer:
    """Advice to improve this target's model would compete with the search's own."""
    aim = findings.model._population.aim
    bounds = f", among the rows that meet {listed(aim.require)}" if aim.require else ""
    return Answer(
        "What is its part in the search?",
        "It is traded off" if aim.sought(findings.target) else "It is not optimised",
        f"The search goes by {aim.in_words if aim.against else quoted(aim.optimize)}{bounds}.",
        {},
        advice=(f"Go by {quoted(aim.optimize)}.", "The advice for the search stands there."),
        title="Measuring",
    )


def unjudged(criteria: Criteria, judges: Collection[str]) -> list[str]:
    names = sorted({each.target for each in criteria.requirements} - {*judges})
    ending = "allow no model yet, so the chances leave that requirement out."
    return [f"The labels of {listed(names)} {ending}"] * bool(names)


class _Best(Leaderboard):
    """What the rows mean for the search."""

    @property
    def headline(self) -> str:
        if self._find:
            return f"{counted(len(self.measured), 'row')} found"
        return f"Best so far: {self._label(0)}" if len(self.measured) else "No row qualifies yet"

    @property
    def text(self) -> str:
        pool, aim = self.findings.pool, self.findings.model._population.aim
        among = f" that meets {listed(aim.require)}" if aim.require else ""
        if self._find:
            rows = counted(len(self.findings.labels.measured), "labelled row")
            also = f" and meet {listed(aim.require)}" if aim.require else ""
            first = f"Of {rows}, {len(self.measured):,} are {quoted(self._find)}{also}."
        elif len(self.measured):
            extreme, row = "largest" if self._sign > 0 else "smallest", self.measured[0]
            first = f"The {extreme} label{among} is {self._label(0)}, at {pool.row_name(row)}."
        else:
            first = f"No row has been measured{among or ' exactly'}."
        if not len(self._hopefuls) or not self.leaders.chances[at := self._hopefuls[0]] > 0:
            return first
        return (
            f"{first} Of the rows not yet measured, {pool.row_name(self.leaders.rows[at])} is the "
            f"likeliest to {self._feat}: {chance_in_words(self.leaders.chances[at])}."
        )

    @property
    def advice(self) -> tuple[str, str]:
        return self._decision[1:]

    @property
    def _decision(self) -> tuple[bool, str, str]:
        """Whether to go on, and the answer and the reason in words."""
        chances, count = self._next_chances, len(self.findings.labels.measured)
        if not len(chances):
            return False, "No.", "No row is left that could be measured."
        if np.isnan(chances).any():
            return True, "Yes.", "The labels are too few to give the other rows a chance."
        if self._is_at_bound:
            assumed = " If labels can pass it, give --bounds." * self.findings.are_bounds_assumed
            return False, "No.", f"The record is at the bound, so no row can beat it.{assumed}"
        rows, chance = f"the {counted(len(chances), 'likeliest row')}", self._chance_of_any
        if self._find:
            reason = f"Expect about {figure(chances.sum(), 2)} more among {rows}."
            chance = float(chances.mean())
        else:
            reason = (
                f"The chance that one of {rows} will {self._feat} is {chance_in_words(chance)}."
            )
        if pending := len(self.findings.labels.pending):
            reason += f" Start with the {pending:,} that are still empty."
        if chance >= _PROMISING:
            return True, "Yes.", reason
        if chance < _WORTHWHILE and (count < EARLY or not len(self.measured)):
            blind = f"{counted(count, 'label')} cannot rule out rows unlike any labelled one"
            return True, "Too early to stop.", f"{reason} But {blind}."
        if chance >= _WORTHWHILE:
            return True, "Yes, if the gain is worth the price.", reason
        reason += " Good rows unlike any labelled one would go unnoticed."
        return False, "Probably not.", reason

    @property
    def cautions(self) -> list[str]:
        findings, criteria = self.findings, self.standings.criteria
        notes = list(filter(None, [unseen_class(criteria.objective, findings.labels)]))
        notes += unjudged(criteria, self.standings.judges)
        if findings.check and len(findings.check.measured):
            notes.append("The check's rows count as not yet measured until fit --release-check.")
        return notes

    @cached_property
    def summary(self) -> dict[str, Any]:
        aim, leaders, at = self.findings.model._population.aim, self.leaders, self._hopefuls
        labels = self._sign * self.standings.merits
        values, is_number = self._sign * leaders.merits, not self._find
        return {
            "goal": aim.goal,
            "find": aim.find,
            "require": aim.require,
            "record": labels[0] if len(labels) and is_number else None,
            "found": None if is_number else len(self.measured),
            "measured": [
                {POOL_ROW: row + 1, "label": aim.find or labels[index]}
                for index, row in enumerate(self.measured[:LISTED].tolist())
            ],
            "unmeasured": [
                {
                    POOL_ROW: int(leaders.rows[index]) + 1,
                    "chance": leaders.chances[index],
                    "prediction": values[index] if is_number else None,
                    "lower": leaders.intervals[index, 0],
                    "upper": leaders.intervals[index, 1],
                    "qualifies": leaders.meets[index],
                }
                for index in at
            ],
            "chance_in_next_ten": self._chance_of_any if is_number else None,
            "go_on": self._decision[0],
        }

    @property
    def plots(self) -> list[Plot]:
        labels, objective = self.findings.labels, self.standings.criteria.objective
        rows, merits = objective.merits(labels)
        rows, merits = rows[np.isfinite(merits)], merits[np.isfinite(merits)]
        batch = np.zeros(len(rows))
        for number, own in reversed(list(enumerate(self.findings.batches, 1))):
            batch[np.isin(rows, own)] = number
        counts = np.isin(rows, self.measured)
        draw = partial(figures.progress, batch, merits, counts, None if self._find else self._sign)
        caption = "The rows of the class so far." if self._find else "Each label, and the record."
        plots = [
            Plot(
                "The search so far",
                f"{caption} Batch 0 came from elsewhere." if 0 in batch else caption,
                draw,
            )
        ]
        at = self._hopefuls[: 3 * SHOWN]
        if not self._find and len(at) and np.isfinite(ends := self.leaders.intervals[at]).all():
            values, record = (
                self._sign * self.leaders.merits[at],
                self._sign * self.standings.record,
            )
            draw = partial(figures.contenders, self.leaders.rows[at], values, ends, record)
            caption = f"The likeliest rows not yet measured, with their {self.findings.interval}s."
            plots.append(Plot("Who could beat the record", caption, draw))
        return plots

    @property
    def _next_chances(self) -> FloatArray:
        return self.leaders.chances[self._hopefuls[:NEXT]]

    @cached_property
    def _chance_of_any(self) -> float:
        table = self.findings.pool.prepared.pool.take(self.leaders.rows[self._hopefuls[:NEXT]])
        return chance_of_any(self.findings.model._posterior, table, self._next_chances)

    @property
    def _is_at_bound(self) -> bool:
        if self._find or (bound := self.findings.model.bounds[self._sign > 0]) is None:
            return False
        return self.standings.record >= self._sign * bound
