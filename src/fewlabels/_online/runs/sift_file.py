"""Write the rows of a file that are worth labelling: the work of ``fewlabels sift``."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

from fewlabels._core.atomic import check_plain_text
from fewlabels._core.errors import InputError, counted
from fewlabels._online.kernels.querying.controller import SPENT, START
from fewlabels._online.learning.learner import Learner
from fewlabels._online.learning.query_strategy import QueryStrategy, learns_weighted
from fewlabels._online.learning.rows import Rows
from fewlabels._online.runs.output_files import growing_file
from fewlabels._online.streams.file_stream import FileStream
from fewlabels._online.streams.minibatch import QueriedRows

_TRIAL_ROWS = 2000


def sift_file(
    stream: FileStream, out: Path, rate: float, seed: int, weighted: bool | None
) -> dict[str, Any]:
    """Write the sheet, and return the counts and the notes."""
    counts = {"rows": 0, "labelled_rows": 0, "queries": 0}
    if stream.is_table:
        # Polars is imported here, so that text files do not wait for it.
        from fewlabels._tables.writing import format_of

        format_of(out)
    else:
        check_plain_text(out, "Vowpal Wabbit text", ".vw")
    with stream.batches() as (learner, batches), growing_file(out) as write:

        def queried() -> Iterator[QueriedRows]:
            strategy = None
            for batch in batches:
                unlabelled = batch.labels.pending
                rows = batch.rows.take(unlabelled)
                if len(rows):
                    strategy = strategy or _calibrated(learner, rows, rate, seed, not weighted)
                    _, probabilities, divisors, drawn = strategy.ask(learner, rows)
                    asked, probabilities = unlabelled[drawn], probabilities[drawn]
                    importances = batch.importances[asked]
                    if learns_weighted(learner, weighted):
                        importances = importances / divisors[drawn]
                    yield QueriedRows(batch.part, counts["rows"], asked, probabilities, importances)
                    counts["queries"] += len(asked)
                counts["rows"] += len(batch)
                counts["labelled_rows"] += len(batch) - len(rows)
            if not strategy:
                raise InputError(
                    f"{stream.name} has no row without a label. To see what choosing would have "
                    "saved on labelled rows, use learn --label-rate."
                )

        if learner.columns:
            from fewlabels._online.streams.query_sheet import sheet_pieces

            pieces = sheet_pieces(queried(), learner.columns, out)
        else:
            pieces = (each.part.query_lines(each.rows, each.importances) for each in queried())
        for piece in pieces:
            write(piece)
    if labelled := counts["labelled_rows"]:
        stream.notes.append(f"{stream.name}: passed over {counted(labelled, 'row')} with a label.")
    return counts | {"notes": stream.notes}


def _calibrated(
    learner: Learner, rows: Rows, rate: float, seed: int, may_balance: bool
) -> QueryStrategy:
    """Start where the first rows spend their share. Feedback alone is slow for a short file."""
    strategy, trial_rows = (
        QueryStrategy.start(learner, rate, seed, may_balance),
        rows.span(0, _TRIAL_ROWS),
    )
    for power in range(5, -5, -1):
        trial = deepcopy(strategy)
        # Balancing has quick feedback of its own.
        trial.balance.end()
        trial.ask(learner, trial_rows)
        is_over = trial.controller[SPENT] > rate * len(trial_rows)
        strategy.controller[START] += -(2.0**power) / 2 if is_over else 2.0**power / 2
    return strategy
