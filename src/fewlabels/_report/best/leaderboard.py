"""The best measured rows and the most promising others, as tables and as best.csv."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.row_names import POOL_ROW
from fewlabels._core.study_files import BEST
from fewlabels._goals.best.ranking import Leaders, Standings
from fewlabels._report.answer import Details
from fewlabels._report.findings import Findings
from fewlabels._report.wording import chance_in_words, figure, shortened
from fewlabels._tables.writing import distinct_frame

SHOWN, LISTED = 5, 100
_MOST_COLUMNS = 6
# The columns of text share about this many characters of a line.
_TEXT_WIDTH = 72


@dataclass(frozen=True, eq=False)
class Leaderboard:
    findings: Findings
    standings: Standings
    leaders: Leaders

    @cached_property
    def measured(self) -> IntArray:
        """Best first. Of a class, only the rows that have it."""
        return self.standings.rows[self.standings.merits > 0 if self._find else slice(None)]

    @property
    def tables(self) -> list[Details]:
        at, leaders, target = self._hopefuls[:SHOWN], self.leaders, self.findings.target
        shown = self.measured[:SHOWN]
        columns = {"chance": list(map(chance_in_words, leaders.chances[at]))}
        if not self._find:
            columns["predicted"] = list(map(figure, self._sign * leaders.merits[at]))
            columns[self.findings.interval] = [
                " to ".join(map(figure, e)) for e in leaders.intervals[at]
            ]
        if self.standings.judges:
            columns["qualifies"] = list(map(chance_in_words, leaders.meets[at]))
        footnote = f"The chance is that the row will {self._feat}. {BEST} lists more, in full."
        measured = {target: [self._label(index) for index in range(len(shown))]}
        tables = [
            Details(
                "Found so far" if self._find else "The best measured", self._lines(shown, measured)
            ),
            Details("The best not yet measured", self._lines(leaders.rows[at], columns), footnote),
        ]
        return [table for table in tables if len(table.rows) > 1]

    @property
    def frame(self) -> pl.DataFrame:
        """Every row found, or the best measured, then the likeliest others. Cells are in full."""
        known, at = self.measured[: None if self._find else LISTED], self._hopefuls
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
        return distinct_frame(
            [*(own.rename(name) for name, own in columns.items()), *self.findings.pool.frame(rows)]
        )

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
        return self.leaders.by_chance[:LISTED]

    def _label(self, place: int) -> str:
        """As it was given. Replicates show their mean."""
        given = self.findings.labels.as_given(int(self.standings.rows[place]))
        if self._find or (len(given) == 1 and isinstance(given[0], str)):
            return str(given[0])
        value = self._sign * self.standings.merits[place]
        return f"{value:,.10g}" if len(given) == 1 else f"{value:,.5g} (mean of {len(given)})"

    def _lines(self, rows: IntArray, columns: dict[str, list[str]]) -> list[tuple[str, ...]]:
        # Both tables' cells are cut together, so that no row of one looks like a row of the other.
        others = self.measured[:SHOWN], self.leaders.rows[self._hopefuls[:SHOWN]]
        cells = self.findings.pool.frame(np.concatenate([rows, *others]))
        return lines(rows, columns, cells.drop(self.findings.target, strict=False))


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
