"""Take a model through a file: the work of ``fewlabels learn``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from fewlabels._core.errors import InputError
from fewlabels._online.runs.active_replay import ActiveReplay
from fewlabels._online.runs.label_notes import LabelCounts
from fewlabels._online.runs.output_files import prediction_lines
from fewlabels._online.runs.progressive import (
    HeldOutValidation,
    ProgressiveValidation,
    learn_batch,
    report_rows,
)
from fewlabels._online.streams.file_stream import FileStream
from fewlabels._online.streams.hashed_learner import HashedLearner

Figures = dict[str, Any]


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
