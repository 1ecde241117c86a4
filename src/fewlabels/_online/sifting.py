"""Write the rows of a file that are worth labelling: the work of ``fewlabels sift``."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, counted
from fewlabels._online.chooser import Chooser, learns_weighted
from fewlabels._online.feed import Feed
from fewlabels._online.kernels import parsing
from fewlabels._online.kernels.asking import SPENT, START
from fewlabels._online.learner import Learner
from fewlabels._online.outputs import growing_file
from fewlabels._online.rows import Rows
from fewlabels._online.vw_text import Parsed

_TRIAL_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Chosen:
    """Some ``rows`` of a ``part`` of the file, which has ``before`` rows ahead of it."""

    part: Any
    before: int
    rows: IntArray
    probabilities: FloatArray
    importances: FloatArray


def sift_file(
    feed: Feed, out: Path, rate: float, seed: int, weighted: bool | None
) -> dict[str, Any]:
    """Write the sheet, and return the counts and the notes."""
    counts = {"rows": 0, "labelled_rows": 0, "queries": 0}
    if not feed.is_table and out.suffix.lower() in (".xlsx", ".parquet"):
        raise InputError(f"Vowpal Wabbit text cannot be written as {out.name}. End it in .vw.")
    with feed.batches() as (learner, batches), growing_file(out) as write:

        def chosen() -> Iterator[Chosen]:
            chooser = None
            for batch, part in batches:
                unlabelled = np.flatnonzero(np.isnan(batch.labels))
                rows = batch.rows.take(unlabelled)
                if len(rows):
                    chooser = chooser or _calibrated(learner, rows, rate, seed)
                    _, probabilities, drawn = chooser.ask(learner, rows)
                    asked, probabilities = unlabelled[drawn], probabilities[drawn]
                    divisors = probabilities if learns_weighted(learner, weighted) else 1
                    importances = batch.importances[asked] / divisors
                    yield Chosen(part, counts["rows"], asked, probabilities, importances)
                    counts["queries"] += len(asked)
                counts["rows"] += len(batch)
                counts["labelled_rows"] += len(batch) - len(rows)
            if not chooser:
                raise InputError(
                    f"{feed.name} has no row without a label. To see what choosing would have "
                    "saved on labelled rows, use learn --label-rate."
                )

        if learner.columns:
            from fewlabels._online.sheets import sheet_pieces

            pieces = sheet_pieces(chosen(), learner.columns, out)
        else:
            pieces = map(_lines, chosen())
        for piece in pieces:
            write(piece)
    if labelled := counts["labelled_rows"]:
        feed.notes.append(f"{feed.name}: passed over {counted(labelled, 'row')} with a label.")
    return counts | {"notes": feed.notes}


def _calibrated(learner: Learner, rows: Rows, rate: float, seed: int) -> Chooser:
    """Start where the first rows spend their share. Steering alone is slow for a short file."""
    chooser, trial_rows = Chooser.start(learner, rate, seed), rows.span(0, _TRIAL_ROWS)
    for power in range(5, -5, -1):
        trial = deepcopy(chooser)
        trial.ask(learner, trial_rows)
        is_over = trial.steering[SPENT] > rate * len(trial_rows)
        chooser.steering[START] += -(2.0**power) / 2 if is_over else 2.0**power / 2
    return chooser


def _lines(chosen: Chosen) -> bytes:
    """The lines with a question mark for the label. A row with no tag gets its line number."""
    parsed: Parsed = chosen.part
    tags = parsed.texts(parsing.TAG_START, parsing.TAG_END, chosen.rows)
    features = parsed.texts(parsing.FIRST_BAR, parsing.LINE_END, chosen.rows)
    lines = []
    for index, row in enumerate(chosen.rows):
        offset = f" {float(parsed.rows.offsets[row])!r}" if parsed.rows.offsets[row] else ""
        tag = tags[index] or f"line{parsed.block.first_line + parsed.marks[parsing.LINE, row]}"
        lines.append(f"? {chosen.importances[index]:.8g}{offset} '{tag}{features[index]}\n")
    return "".join(lines).encode()
