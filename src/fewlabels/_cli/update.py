"""``fewlabels update`` and ``status``: follow a changed pool, and say where a study stands."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Literal

import fewlabels
from fewlabels._cli.options import (
    AS_FOUND,
    FileOptions,
    Ignore,
    Json,
    LabelDecimal,
    Scheduler,
    Show,
    Text,
    Vectors,
)
from fewlabels._cli.output import print_json, say, warn
from fewlabels._core.errors import shell_word
from fewlabels._core.files import OLD_RESULTS


def update(
    study: Path,
    pool: Path,
    /,
    *,
    id: str | None = None,
    ignore: Ignore = (),
    show: Show = (),
    text: Text = (),
    removed: Literal["use", "ignore"] | None = None,
    changed: Literal["corrected", "new"] | None = None,
    guess: bool = False,
    append: bool = False,
    scheduler: Scheduler = None,
    vectors: Vectors = None,
    json: Json = False,
    file: FileOptions = AS_FOUND,
) -> None:
    """Go on with a pool that has gained, lost, reordered or corrected rows, or gained columns.

    Rows are matched by ID, or else by their cells. No label is lost, and no sheet is changed.

    Parameters
    ----------
    study
        The study's folder.
    pool
        The table as it is now. It may be the same file as before, or a TOML file of ranges.
    id
        The column that names each row from now on. Give "" for none.
    removed
        Whether fits use the labels of removed rows, as they do at first. The study remembers it.
    changed
        Without IDs, what a row is that differs from a removed one in a cell: corrected, so that
        the label follows it, or new.
    guess
        Do not refuse an ambiguous match: go by the ID, or by the order of the rows.
    append
        The table has only new rows, perhaps with labels. The study goes on with its own copy of
        the old rows and the new, and changes neither file.
    """
    from fewlabels._core.passes import connected

    with connected(scheduler) as executor:
        changes = fewlabels.Study.open(study, executor=executor).update(
            pool,
            id=id,
            ignore=ignore,
            show=show,
            text=text,
            removed=removed,
            changed=changed,
            guess=guess,
            append=append,
            vectors=vectors,
            **asdict(file),
        )
    warn(changes.notes)
    if json:
        print_json(asdict(changes))
        return
    say(changes.headline)
    for line in changes.details:
        say(line, indent=2)
    if changes.is_changed:
        say("The sheets keep their old pool_row numbers. Go on filling them in as they are.")
        if (study / OLD_RESULTS).exists():
            say(f"Earlier results no longer hold, and are in {study / OLD_RESULTS}.")
        say(f"To label more: fewlabels more {shell_word(study)} --budget N")
        say(f"To fit again: fewlabels fit {shell_word(study)}")


def status(study: Path, /, *, decimal: LabelDecimal = None, json: Json = False) -> None:
    """Say what is labelled, pending and failed, what was spent, and what to do next.

    It fits nothing, and waits for no other command.

    Parameters
    ----------
    study
        The study's folder.
    """
    found = fewlabels.Study(study, decimal=decimal).status
    warn(found.notes)
    if json:
        print_json(asdict(found))
    for line in [] if json else found.lines:
        say(line)
