"""The best rows measured, the most promising others, and whether to search on."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import counted, listed, quoted
from fewlabels._goals.best.chances import chance_of_any
from fewlabels._goals.best.criteria import SIGNS, sought
from fewlabels._goals.best.ranking import Leaders, Standings
from fewlabels._goals.best.search import unseen_class
from fewlabels._labels.parser import POOL_ROW
from fewlabels._report.answer import Answer, Details, Plot, Tracked, Wishes
from fewlabels._report.best import figures
from fewlabels._report.findings import Findings
from fewlabels._report.wording import figure
from fewlabels._tables.writing import distinct_names

BEST = "best.csv"

_SHOWN, _LISTED = 5, 100
_MOST_COLUMNS, _CELL_END = 6, 6
# The advice is about this many further labels.
_NEXT = 10
_WORTHWHILE, _PROMISING = 0.05, 0.3
# With fewer labels, a model that sees no better row has often just not looked.
_EARLY = 30


def best_answer(findings: Findings, _wishes: Wishes) -> Answer | None:
    population = findings.model._population
    aim, standings = population.aim, population.standings
    if aim.goal not in SIGNS:
        return None
    if not standings or not sought(aim, findings.target):
        return _bystander(findings)
    leaders = population.census(findings.model._predictor).leaders
    assert leaders is not None
    best = _Best(findings, standings, leaders)
    figure_now = (
        len(best.measured) if aim.find else standings.criteria.objective.sign * standings.record
    )
    name = "rows found" if aim.find else "best label"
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


def is_best_file(path: Path) -> bool:
    """Whether an earlier fit wrote it. A user's own file may have the same name."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.search(rb"pool_row.status.chance", file.read(40)))


def _bystander(findings: Findings) -> Answer:
    """Advice to improve this target's model would compete with the search's own."""
    aim = findings.model._population.aim
    bounds = f", among the rows that meet {listed(aim.require)}" if aim.require else ""
    return Answer(
        "What is its part in the search?",
        "It is not optimised",
        f"The search goes by {quoted(aim.optimize)}{bounds}.",
        {},
        advice=(f"Go by {quoted(aim.optimize)}.", "The next batch is chosen for that target."),
        title="Measuring",
    )


@dataclass(frozen=True, eq=False)
class _Best:
    findings: Findings
    standings: Standings
    leaders: Leaders

    @cached_property
    def measured(self) -> IntArray:
        """Best first. Of a class, only the rows that have it."""
        return self.standings.rows[self.standings.merits > 0 if self._find else slice(None)]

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
            f"likeliest to {self._feat}: {_percent(self.leaders.chances[at])}."
        )

    @property
    def advice(self) -> tuple[str, str]:
        chances, count = self._next_chances, len(self.findings.labels.measured)
        if not len(chances):
            return "No.", "No row is left that could be measured."
        if np.isnan(chances).any():
            return "Yes.", "The labels are too few to give the other rows a chance."
        if self._is_at_bound:
            return "No.", "The record is at the bound, so no row can beat it."
        rows, chance = f"the {counted(len(chances), 'likeliest row')}", chance_of_any(chances)
        if self._find:
            reason = f"Expect about {figure(chances.sum(), 2)} more among {rows}."
            chance = float(chances.mean())
        else:
            reason = f"The chance that one of {rows} will {self._feat} is {_percent(chance)}."
        if pending := len(self.findings.labels.pending):
            reason += f" Start with the {pending:,} that are still empty."
        if chance >= _PROMISING:
            return "Yes.", reason
        if count < _EARLY or not len(self.measured):
            return "Yes.", f"{reason} But {counted(count, 'label')} cannot rule out better rows."
        if chance >= _WORTHWHILE:
            return "Yes, if the gain is worth the price.", reason
        return "Probably not.", f"{reason} Good rows unlike any labelled one would go unnoticed."

    @property
    def cautions(self) -> list[str]:
        findings, criteria = self.findings, self.standings.criteria
        notes = list(filter(None, [unseen_class(criteria.objective, findings.labels)]))
        if unjudged := {each.target for each in criteria.requirements} - {*self.standings.judges}:
            notes.append(
                f"The labels of {listed(sorted(unjudged))} allow no model yet, so the chances "
                "leave that requirement out."
            )
        if findings.check and len(findings.check.measured):
            notes.append("The check's rows count as not yet measured until fit --release-check.")
        return notes

    @property
    def tables(self) -> list[Details]:
        at, leaders, target = self._hopefuls[:_SHOWN], self.leaders, self.findings.target
        shown = self.measured[:_SHOWN]
        columns = {"chance": list(map(_percent, leaders.chances[at]))}
        if not self._find:
            columns["predicted"] = list(map(figure, self._sign * leaders.merits[at]))
            columns["90% interval"] = [" to ".join(map(figure, e)) for e in leaders.intervals[at]]
        if self.standings.judges:
            columns["qualifies"] = list(map(_percent, leaders.meets[at]))
        footnote = f"The chance is that the row will {self._feat}. {BEST} lists more, in full."
        measured = {target: [self._label(index) for index in range(len(shown))]}
        tables = [
            Details(
                "Found so far" if self._find else "The best measured", self._lines(shown, measured)
            ),
            Details("The best not yet measured", self._lines(leaders.rows[at], columns), footnote),
        ]
        return [table for table in tables if len(table.rows) > 1]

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
                for index, row in enumerate(self.measured[:_LISTED].tolist())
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
            "chance_in_next_ten": chance_of_any(self._next_chances) if is_number else None,
            "go_on": self.advice[0].startswith("Yes"),
        }

    @property
    def frame(self) -> pl.DataFrame:
        """Every row found, or the best measured, then the likeliest others. Cells are in full."""
        known, at = self.measured[: None if self._find else _LISTED], self._hopefuls
        rows, leaders = np.append(known, self.leaders.rows[at]), self.leaders

        def unmeasured(values: FloatArray) -> pl.Series:
            return pl.Series(np.append(np.full(len(known), np.nan), values[at]), nan_to_null=True)

        is_pending = np.isin(rows[len(known) :], self.findings.labels.pending).tolist()
        columns = {
            POOL_ROW: pl.Series(rows + 1),
            "status": pl.Series(
                ["measured"] * len(known)
                + ["pending" if p else "not measured" for p in is_pending],
                dtype=pl.String,
            ),
            "chance": unmeasured(leaders.chances),
        }
        if not self._find:
            merits = np.append(self.standings.merits[: len(known)], leaders.merits[at])
            columns["value"] = pl.Series(self._sign * merits)
            columns |= dict(
                zip(("lower", "upper"), map(unmeasured, leaders.intervals.T), strict=True)
            )
        if self.standings.judges:
            columns["qualifies"] = unmeasured(leaders.meets)
        cells = self.findings.pool.frame(rows)
        names = distinct_names([*columns, *cells.columns])
        return pl.DataFrame(dict(zip(names, [*columns.values(), *cells], strict=True)))

    @property
    def plots(self) -> list[Plot]:
        labels, objective = self.findings.labels, self.standings.criteria.objective
        rows, merits = objective.merits(labels)
        rows, merits = rows[np.isfinite(merits)], merits[np.isfinite(merits)]
        batch = np.zeros(len(rows))
        for number, own in reversed(list(enumerate(self.findings.batches, 1))):
            batch[np.isin(rows, own.rows)] = number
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
        at = self._hopefuls[: 3 * _SHOWN]
        if not self._find and len(at) and np.isfinite(ends := self.leaders.intervals[at]).all():
            values, record = (
                self._sign * self.leaders.merits[at],
                self._sign * self.standings.record,
            )
            draw = partial(figures.contenders, self.leaders.rows[at], values, ends, record)
            caption = "The likeliest rows not yet measured, with their 90% intervals."
            plots.append(Plot("Who could beat the record", caption, draw))
        return plots

    @property
    def _find(self) -> str | None:
        return self.standings.criteria.objective.find

    @property
    def _sign(self) -> int:
        return self.standings.criteria.objective.sign

    @property
    def _feat(self) -> str:
        if self._find:
            return "have that class"
        return "beat the record" if len(self.measured) else "qualify"

    @cached_property
    def _hopefuls(self) -> IntArray:
        return self.leaders.by_chance[:_LISTED]

    @property
    def _next_chances(self) -> FloatArray:
        return self.leaders.chances[self._hopefuls[:_NEXT]]

    @property
    def _is_at_bound(self) -> bool:
        if self._find or (bound := self.findings.model.bounds[self._sign > 0]) is None:
            return False
        is_given = self._sign > 0 or not self.findings.is_floor_assumed
        return is_given and self.standings.record >= self._sign * bound

    def _label(self, place: int) -> str:
        """As it was given. Replicates show their mean."""
        given = self.findings.labels.as_given(int(self.standings.rows[place]))
        if self._find or (len(given) == 1 and isinstance(given[0], str)):
            return str(given[0])
        value = self._sign * self.standings.merits[place]
        return f"{value:,.10g}" if len(given) == 1 else f"{value:,.5g} (mean of {len(given)})"

    def _lines(self, rows: IntArray, columns: dict[str, list[str]]) -> list[tuple[str, ...]]:
        cells = self.findings.pool.frame(rows)
        cells = cells.drop(self.findings.target, strict=False)[:, :_MOST_COLUMNS]
        header = POOL_ROW, *columns, *map(_short, cells.columns)
        body = zip(rows + 1, *columns.values(), *(map(_short, c) for c in cells), strict=True)
        return [header, *(tuple(map(str, line)) for line in body)]


def _short(cell: object) -> str:
    text = "" if cell is None else f"{cell:.5g}" if isinstance(cell, float) else str(cell)
    # Long names often differ only at their ends.
    return text if len(text) <= 2 * _CELL_END + 3 else f"{text[:_CELL_END]}...{text[-_CELL_END:]}"


def _percent(chance: float) -> str:
    if np.isnan(chance):
        return "unknown"
    return "under 1%" if 0 < chance < 0.01 else "over 99%" if chance > 0.99 else f"{chance:.0%}"
