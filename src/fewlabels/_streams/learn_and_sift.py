"""Take a model through a file: the work of ``fewlabels learn`` and ``sift``."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any
from zlib import compressobj

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, counted, listed
from fewlabels._core.files import check_plain_text, replacing
from fewlabels._importance_updates.inputs import Rows
from fewlabels._importance_updates.learner import Learner
from fewlabels._importance_updates.querying import SPENT, START, QueryStrategy, learns_weighted
from fewlabels._streams.file_stream import FileStream
from fewlabels._streams.minibatch import HashedLearner, Minibatch, QueriedRows
from fewlabels._streams.validation import (
    ActiveReplay,
    HeldOutValidation,
    ProgressiveValidation,
    learn_batch,
    report_rows,
)

Figures = dict[str, Any]

# Fewer labels than this say too little for a note about them.
_ENOUGH_LABELS = 50

_GZIP = 31

_TRIAL_ROWS = 2000


def learn_file(
    stream: FileStream,
    *,
    passes: int = 1,
    replay: tuple[float, int, bool | None] | None = None,
    write: Callable[[bytes], object] | None = None,
    raw: bool = False,
    test_only: bool = False,
    report: Callable[[Figures], None] | None = None,
) -> tuple[HashedLearner, Figures]:
    """Learn, and return the model and the figures of the first pass.

    Parameters
    ----------
    replay
        A label rate, a seed and whether to learn with weights, to learn only chosen labels.
    write
        Takes the lines of predictions, which with ``raw`` are scores.
    report
        Takes the figures each time that the number of rows has doubled.
    """
    seen = 0
    with stream.batches() as (learner, batches):
        validation = HeldOutValidation if test_only else ProgressiveValidation
        run = ActiveReplay(learner, *replay) if replay else validation(learner)
        counts = LabelCounts(learner)
        for batch in batches:
            counts.see(batch)
            checkpoints, tags = report_rows(seen, len(batch)), batch.tags() if write else []
            for rows, scores in run.learn(batch, checkpoints):
                if write:
                    write(prediction_lines(learner, scores, tags[rows], raw))
                if report and rows.stop in checkpoints:
                    report({"rows": seen + rows.stop} | run.figures())
            seen += len(batch)
    if not seen:
        raise InputError(f"{stream.name} has no rows. Give a file with at least one.")
    figures = {"rows": seen, "labelled_rows": counts.n_labels} | run.figures()
    figures.pop("recent_loss", None)
    notes = stream.notes + (
        counts.test_notes(stream.name)
        if test_only
        else counts.notes(stream.name, "loss" in stream.choices)
    )

    for _ in range(passes - 1):
        with stream.batches() as (_, batches):
            for batch in batches:
                list(learn_batch(learner, batch, [], validates=False))
    settings = learner.settings
    figures |= {"loss": settings.loss, "learning_rate": settings.rate, "passes": passes}
    classes = learner.class_names() if settings.has_classes else None
    kinds = learner.columns.types.kinds if learner.columns else None
    return learner, figures | {"classes": classes, "columns": kinds, "notes": notes}


class LabelCounts:
    """Look over a file's labels as they go by."""

    def __init__(self, learner: HashedLearner) -> None:
        self.learner, self.earlier = learner, list(learner.classes)
        self.counts: Counter[Any] = Counter()
        self.n_labels = self.n_failed = self.changes = 0

    def see(self, batch: Minibatch) -> None:
        labels = batch.labels.values[batch.is_trainable]
        self.n_labels += len(labels)
        self.n_failed += len(batch.labels.failed)
        self.changes += int(np.count_nonzero(labels[1:] != labels[:-1]))
        # Amounts are counted only until it is clear that they are not two classes.
        if batch.classes or len(self.counts) <= 2:
            for value, count in zip(*np.unique(labels, return_counts=True), strict=True):
                self.counts[batch.classes[int(value)] if batch.classes else value] += int(count)

    def test_notes(self, name: str) -> list[str]:
        new = [self.learner.spellings.get(n, n) for n in self.counts if n not in self.earlier]
        if not (new and self.learner.settings.has_classes):
            return []
        return [
            f"{name} has the class {listed(new)}, which the model has not learned. Those rows "
            "count as mistakes, and are left out of the loss."
        ]

    def notes(self, name: str, is_loss_stated: bool) -> list[str]:
        if not self.n_labels:
            return [f"No row of {name} has a label and a positive importance: nothing was learned."]
        notes, is_long = [], self.n_labels >= _ENOUGH_LABELS
        if not self.learner.settings.has_classes:
            if self.n_failed:
                notes.append(f"{name}: passed over {counted(self.n_failed, 'failed measurement')}.")
            if is_long and len(self.counts) == 2 and not is_loss_stated:
                notes.append(
                    "The labels take two values. If they are classes, add --loss logistic."
                )
            return notes
        by_chance = self.n_labels - sum(n * n for n in self.counts.values()) / self.n_labels
        if self.changes < by_chance / 10 and by_chance > 20:
            notes.append(
                f"{name} seems to be sorted by class. The model leans to the last class, and the "
                "progressive error flatters it. Shuffle the rows."
            )
        if len(self.learner.classes) == 1:
            notes.append("Every label is of one class, so the model can predict no other.")
        new = [name for name in self.counts if name not in self.earlier]
        odd = [name for name in new if len(self.earlier) > 1 or (is_long and self.counts[name] < 3)]
        if odd:
            shown = listed(self.learner.spellings.get(name, name) for name in odd)
            notes.append(f"{name} has the new or rare class {shown}. Check that it is no typo.")
        return notes


@contextmanager
def growing_file(path: Path) -> Iterator[Callable[[bytes], object]]:
    """Give a function that appends. On any failure, what was at ``path`` stays."""
    packer = compressobj(wbits=_GZIP) if path.suffix.lower() == ".gz" else None
    with replacing(path) as file:
        yield lambda data: file.write(packer.compress(data) if packer else data)
        file.write(packer.flush() if packer else b"")


def prediction_lines(
    learner: HashedLearner, scores: FloatArray, tags: Sequence[str], raw: bool
) -> bytes:
    """A line for each row: its prediction, or its ``raw`` scores, and then any tag."""
    if raw:
        shown = [",".join(map(repr, row)) for row in scores.tolist()]
    elif learner.settings.has_classes:
        names = [_one_line(name) for name in learner.class_names()] or ["?"]
        shown = [names[position] for position in learner.predicted_positions(scores).tolist()]
    else:
        shown = list(map(repr, learner.predictions(scores).tolist()))
    pairs = zip(shown, tags, strict=True)
    return "".join(f"{a} {_one_line(tag)}\n" if tag else f"{a}\n" for a, tag in pairs).encode()


def readable_model(learner: HashedLearner) -> Iterator[bytes]:
    """The settings, and then a line ``hash:weight`` for each weight that is not zero."""
    names = {}
    if learner.columns:
        from fewlabels._streams.feature_hashing import column_places

        kinds = learner.columns.types.kinds
        places = column_places(kinds, learner.n_features)
        names = {own: f" {_one_line(name)}" for name, _, own in places if kinds[name] != "text"}
    bits, options = learner.n_features.bit_length() - 1, learner.crosses or ""
    yield f"bits:{bits}\noptions: --loss {learner.settings.loss} {options}".rstrip().encode()
    outputs, classes = learner.weights(), learner.class_names()
    for output, weights in enumerate(outputs):
        lines = [""]
        if classes:
            # One output's score is for the class that has the label 1.
            own = output if len(outputs) > 1 else len(classes) - 1
            sign = "" if len(outputs) > 1 or learner.codes(learner.classes)[own] > 0 else "not "
            lines.append(f"class: {sign}{_one_line(classes[own])}")
        used = weights[:-1].nonzero()[0]
        pairs = zip(used.tolist(), weights[used].tolist(), strict=True)
        lines.append(f"constant:{float(weights[-1])!r}")
        lines += (f"{place}:{weight!r}{names.get(place, '')}" for place, weight in pairs)
        yield "\n".join(lines).encode()
    yield b"\n"


def _one_line(text: str) -> str:
    return " ".join(text.split())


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
            from fewlabels._streams.tables import sheet_pieces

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
