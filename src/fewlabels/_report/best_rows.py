"""How a search stands: its best rows, their plots, and whether to go on."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import POOL_ROW, counted, listed, quoted
from fewlabels._core.files import BEST
from fewlabels._goals.goal import SIGNS
from fewlabels._goals.objectives import Criteria
from fewlabels._goals.ranking import Leaders, Standings, chance_of_any
from fewlabels._goals.search import unseen_class
from fewlabels._models.accuracy import Estimate
from fewlabels._report import plots
from fewlabels._report.answer import Answer, Details, FitRequest, Plot
from fewlabels._report.findings import Findings
from fewlabels._report.wording import chance_in_words, figure, shortened
from fewlabels._tables.writing import distinct_frame

# The advice is about this many further labels.
NEXT = 10
_WORTHWHILE, _PROMISING = 0.05, 0.3
# With fewer labels, a model that sees no better row has often just not looked.
EARLY = 30

SHOWN, LISTED = 5, 100
_MOST_COLUMNS = 6
# The columns of text share about this many characters of a line.
_TEXT_WIDTH = 72


def best_answer(findings: Findings, _request: FitRequest) -> Answer | None:
    aim, population = findings.aim, findings.model._population
    if aim.goal not in SIGNS or (aim.against and findings.target == aim.optimize):
        return None
    if aim.against or not (standings := population.standings) or not aim.sought(findings.target):
        return _bystander(findings)
    leaders = population.predictions(findings.model._posterior).leaders
    assert leaders is not None
    search, objective = _Search(findings, standings, leaders), standings.criteria.objective
    go_on, answer, reason = search.decision()
    so_far = len(search.measured) if aim.find else objective.sign * standings.record
    tracked = "The rows found" if aim.find else "The best label", Estimate(so_far, so_far, so_far)
    cautions = unjudged(standings.criteria, standings.judges) + findings.check_cautions
    return Answer(
        f"Which rows are {quoted(aim.find)}?" if aim.find else "Which rows are best?",
        *search.in_words(),
        {"best": search.summary() | {"go_on": go_on}},
        search.tables(),
        search.plots(),
        [*filter(None, [unseen_class(objective, findings.labels)]), *cautions],
        (answer, reason),
        "Searching" if aim.find else "Maximising" if aim.goal == "max" else "Minimising",
        tracked=tracked if np.isfinite(so_far) else None,
        files={BEST: search.frame()},
    )


def _bystander(findings: Findings) -> Answer:
    """Advice to improve this target's model would compete with the search's own."""
    aim = findings.aim
    bounds = f", among the rows that meet {listed(aim.require)}" if aim.require else ""
    return Answer(
        "What is its part in the search?",
        "It is traded off" if aim.sought(findings.target) else "It is not optimised",
        f"The search goes by {aim.in_words if aim.against else quoted(aim.optimize)}{bounds}.",
        {},
        advice=(f"Go by {quoted(aim.optimize)}.", "The advice for the search stands there."),
        title="Measuring",
    )


class _Search:
    """The best measured rows and the most promising others.

    Attributes
    ----------
    measured, labels : ndarray
        Best first. Of a class, only the rows that have it.
    rows, chances, predicted, intervals, meets : ndarray
        For the rows not yet measured, the likeliest first.
    """

    def __init__(self, findings: Findings, standings: Standings, leaders: Leaders) -> None:
        self.findings, self.standings = findings, standings
        self.find, self.sign = standings.criteria.objective.find, standings.criteria.objective.sign
        kept, at = standings.merits > 0 if self.find else slice(None), leaders.by_chance[:LISTED]
        self.measured, self.labels = standings.rows[kept], self.sign * standings.merits[kept]
        self.rows, self.chances = leaders.rows[at], leaders.chances[at]
        self.meets = leaders.meets[at]
        self.predicted, self.intervals = self.sign * leaders.merits[at], leaders.intervals[at]

    def in_words(self) -> tuple[str, str]:
        """The headline and the text."""
        pool, require = self.findings.pool, self.findings.aim.require
        among = f" that meets {listed(require)}" if require else ""
        if self.find:
            rows = counted(len(self.findings.labels.measured), "labelled row")
            also = f" and meet {listed(require)}" if require else ""
            headline = f"{counted(len(self.measured), 'row')} found"
            text = f"Of {rows}, {len(self.measured):,} are {quoted(self.find)}{also}."
        elif len(self.measured):
            extreme, row = "largest" if self.sign > 0 else "smallest", self.measured[0]
            headline = f"Best so far: {self._label(0)}"
            text = f"The {extreme} label{among} is {self._label(0)}, at {pool.row_name(row)}."
        else:
            headline = "No row qualifies yet"
            text = f"No row has been measured{among or ' exactly'}."
        if len(self.rows) and self.chances[0] > 0:
            text += (
                f" Of the rows not yet measured, {pool.row_name(self.rows[0])} is the "
                f"likeliest to {self._feat}: {chance_in_words(self.chances[0])}."
            )
        return headline, text

    def decision(self) -> tuple[bool, str, str]:
        """Whether to go on, and the answer and the reason in words."""
        chances, count = self.chances[:NEXT], len(self.findings.labels.measured)
        if not len(chances):
            return False, "No.", "No row is left that could be measured."
        if np.isnan(chances).any():
            return True, "Yes.", "The labels are too few to give the other rows a chance."
        bound = None if self.find else self.findings.model.bounds[self.sign > 0]
        if bound is not None and self.standings.record >= self.sign * bound:
            assumed = " If labels can pass it, give --bounds." * self.findings.are_bounds_assumed
            return False, "No.", f"The record is at the bound, so no row can beat it.{assumed}"
        rows = f"the {counted(len(chances), 'likeliest row')}"
        chance = float(chances.mean()) if self.find else self._chance_of_any
        reason = f"The chance that one of {rows} will {self._feat} is {chance_in_words(chance)}."
        if self.find:
            reason = f"Expect about {figure(chances.sum(), 2)} more among {rows}."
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

    def summary(self) -> dict[str, Any]:
        aim, is_number = self.findings.aim, not self.find
        return {
            "goal": aim.goal,
            "find": aim.find,
            "require": aim.require,
            "record": self.labels[0] if len(self.labels) and is_number else None,
            "found": None if is_number else len(self.measured),
            "measured": [
                {POOL_ROW: row + 1, "label": aim.find or self.labels[at]}
                for at, row in enumerate(self.measured[:LISTED].tolist())
            ],
            "unmeasured": [
                {
                    POOL_ROW: row + 1,
                    "chance": self.chances[at],
                    "prediction": self.predicted[at] if is_number else None,
                    "lower": self.intervals[at, 0],
                    "upper": self.intervals[at, 1],
                    "qualifies": self.meets[at],
                }
                for at, row in enumerate(self.rows.tolist())
            ],
            "chance_in_next_ten": self._chance_of_any if is_number else None,
        }

    def tables(self) -> list[Details]:
        known, others, target = self.measured[:SHOWN], self.rows[:SHOWN], self.findings.target
        labels = {target: [self._label(place) for place in range(len(known))]}
        columns = {"chance": list(map(chance_in_words, self.chances))}
        if not self.find:
            columns["predicted"] = list(map(figure, self.predicted))
            columns[self.findings.interval] = [" to ".join(map(figure, e)) for e in self.intervals]
        if self.standings.judges:
            columns["qualifies"] = list(map(chance_in_words, self.meets))
        # Both tables' cells are cut together, so that no row of one looks like a row of the other.
        cells = self.findings.pool.frame(np.append(known, others)).drop(target, strict=False)
        rotated = pl.concat([cells[len(known) :], cells[: len(known)]])
        title = "Found so far" if self.find else "The best measured"
        footnote = f"The chance is that the row will {self._feat}. {BEST} lists more, in full."
        tables = [
            Details(title, lines(known, labels, cells)),
            Details("The best not yet measured", lines(others, columns, rotated), footnote),
        ]
        return [table for table in tables if len(table.rows) > 1]

    def frame(self) -> pl.DataFrame:
        """Every row found, or the best measured, then the likeliest others. Cells are in full."""
        known, columns = self.measured[: None if self.find else LISTED], [("chance", self.chances)]
        if not self.find:
            columns.append(("value", np.append(self.labels[: len(known)], self.predicted)))
            columns += zip(("lower", "upper"), self.intervals.T, strict=True)
        if self.standings.judges:
            columns.append(("qualifies", self.meets))
        rows = np.append(known, self.rows)
        ranked = ranking(self.findings, rows, len(known), columns)
        return distinct_frame([*ranked, *self.findings.pool.frame(rows)])

    def plots(self) -> list[Plot]:
        rows, merits = self.standings.criteria.objective.merits(self.findings.labels)
        rows, merits = rows[np.isfinite(merits)], merits[np.isfinite(merits)]
        batch = np.zeros(len(rows))
        for number, own in reversed(list(enumerate(self.findings.batches, 1))):
            batch[np.isin(rows, own)] = number
        counts, sign = np.isin(rows, self.measured), None if self.find else self.sign
        draw = partial(plots.search_progress, batch, merits, counts, sign)
        caption = "The rows of the class so far." if self.find else "Each label, and the record."
        caption += " Batch 0 came from elsewhere." if 0 in batch else ""
        found = [Plot("The search so far", caption, draw)]
        ends = np.c_[self.predicted, self.intervals][: 3 * SHOWN]
        if sign and len(ends) and np.isfinite(ends).all():
            names = [f"{POOL_ROW} {row + 1}" for row in self.rows[: len(ends)]]
            record = sign * self.standings.record if np.isfinite(self.standings.record) else None
            caption = f"The likeliest rows not yet measured, with their {self.findings.interval}s."
            caption += "" if record is None else " The dotted line is the record."
            draw = partial(plots.named_intervals, names, ends, "predicted", record)
            found.append(Plot("Who could beat the record", caption, draw))
        return found

    @property
    def _feat(self) -> str:
        if self.find:
            return "have that class"
        return "beat the record" if len(self.measured) else "qualify"

    @cached_property
    def _chance_of_any(self) -> float:
        table = self.findings.pool.prepared.pool.take(self.rows[:NEXT])
        return chance_of_any(self.findings.model._posterior, table, self.chances[:NEXT])

    def _label(self, place: int) -> str:
        """A label as it was given. Replicates show their mean."""
        given, value = self.findings.labels.as_given(int(self.measured[place])), self.labels[place]
        if self.find or (len(given) == 1 and isinstance(given[0], str)):
            return str(given[0])
        return f"{value:,.10g}" if len(given) == 1 else f"{value:,.5g} (mean of {len(given)})"


def ranking(
    findings: Findings, rows: IntArray, n_measured: int, columns: list[tuple[str, FloatArray]]
) -> pl.DataFrame:
    """The first columns of best.csv. Measured rows come first, and a short column skips them."""
    status = np.where(np.isin(rows, findings.labels.pending), "pending", "not measured")
    status[:n_measured] = "measured"
    series = [pl.Series(POOL_ROW, rows + 1), pl.Series("status", status, pl.String)]
    for name, values in columns:
        skipped = np.full(len(rows) - len(values), np.nan)
        series.append(pl.Series(name, np.append(skipped, values), nan_to_null=True))
    return distinct_frame(series)


def lines(
    rows: IntArray, columns: dict[str, list[str]], cells: pl.DataFrame
) -> list[tuple[str, ...]]:
    """A table of these rows, with the first columns of ``cells``, which may have more rows."""
    cells = cells[:, :_MOST_COLUMNS]
    end = _TEXT_WIDTH // 2 // max(sum(not dtype.is_numeric() for dtype in cells.dtypes), 1)
    header = POOL_ROW, *columns, *_short(cells.columns, end)
    body = zip(rows + 1, *columns.values(), *(_short(own, end) for own in cells), strict=False)
    return [header, *(tuple(map(str, line)) for line in body)]


def is_best_file(path: Path) -> bool:
    """Whether an earlier fit wrote it. A user's own file may have the same name."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.search(rb"pool_row.status.chance", file.read(40)))


def _short(cells: Iterable[object], end: int) -> list[str]:
    texts = ["" if c is None else f"{c:.5g}" if isinstance(c, float) else str(c) for c in cells]
    return shortened(texts, end)


def unjudged(criteria: Criteria, judges: Collection[str]) -> list[str]:
    names = sorted({each.target for each in criteria.requirements} - {*judges})
    ending = "allow no model yet, so the chances leave that requirement out."
    return [f"The labels of {listed(names)} {ending}"] * bool(names)
