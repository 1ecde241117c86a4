"""Take a model through a file: the work of ``fewlabels learn``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from fewlabels._core.errors import InputError
from fewlabels._online.cautions import LabelWatch, rate_caution
from fewlabels._online.feed import Feed
from fewlabels._online.learner import Learner
from fewlabels._online.outputs import class_names, prediction_lines
from fewlabels._online.replay import Replay
from fewlabels._online.training import Training, learn_batch, report_rows

Figures = dict[str, Any]


def run_through(
    feed: Feed,
    *,
    passes: int = 1,
    replay: tuple[float, int, bool | None] | None = None,
    write: Callable[[bytes], object] | None = None,
    raw: bool = False,
    report: Callable[[Figures], None] | None = None,
) -> tuple[Learner, Figures]:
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
    with feed.batches() as (learner, batches):
        run = Replay(learner, *replay) if replay else Training(learner)
        watch = LabelWatch(learner)
        for batch, _ in batches:
            watch.see(batch)
            pauses, tags = report_rows(seen, len(batch)), batch.tags() if write else []
            for stretch in run.learn(batch, pauses):
                if write:
                    own = tags[stretch.start : stretch.stop]
                    write(prediction_lines(learner, stretch.scores, own, raw))
                if report and stretch.stop in pauses:
                    report({"rows": seen + stretch.stop} | run.figures())
            seen += len(batch)
    if not seen:
        raise InputError(f"{feed.name} has no rows. Give a file with at least one.")
    figures = {"rows": seen, "labelled_rows": watch.n_labels} | run.figures()
    figures.pop("recent_loss", None)
    notes = feed.notes + watch.notes(feed.name, "loss" in feed.choices)
    notes += rate_caution(learner, "--learning-rate ")

    for _ in range(passes - 1):
        with feed.batches() as (_, batches):
            for batch, _ in batches:
                list(learn_batch(learner, batch, [], validates=False))
    settings = learner.settings
    figures |= {"loss": settings.loss, "learning_rate": settings.rate, "passes": passes}
    classes = class_names(learner) if settings.has_classes else None
    kinds = learner.columns.types.kinds if learner.columns else None
    return learner, figures | {"classes": classes, "columns": kinds, "notes": notes}
