"""``fewlabels label``, ``export`` and ``import``: label rows in a browser or another tool."""

from __future__ import annotations

import sys
import threading
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import fewlabels
from fewlabels._cli.options import Json, LabelDecimal, ModelName, Overwrite, numbers_by_target
from fewlabels._cli.output import print_json, say, warn
from fewlabels._core.errors import InputError, counted, listed, quoted, shell_word
from fewlabels._core.files import is_study
from fewlabels._core.progress import clear_progress, logger


def label(
    study: Path,
    /,
    *,
    port: int | None = None,
    no_browser: bool = False,
    images: Path | None = None,
    second_opinion: float = 0.0,
    model: ModelName | None = None,
    wanted_rmse: list[str] | None = None,
    wanted_margin: list[str] | None = None,
    wanted_total_margin: list[str] | None = None,
    host: str = "127.0.0.1",
    decimal: LabelDecimal = None,
    json: Json = False,
) -> None:
    """Open a page on which to label row after row, and watch the answer improve.

    Parameters
    ----------
    study
        The study's folder. In a new or empty one, the page starts from a table or pictures.
    port
        8742 by default, or a free one if that is taken. 0 always takes a free one.
    no_browser
        Only print the address.
    images
        The folder from which to show the pictures that the pool names.
    second_opinion
        The share of the rows that a second person labels too, such as 0.1.
    model
        The model to refit, as for fewlabels fit.
    wanted_rmse
        An error to reach, as for fewlabels fit. The page then says how many more labels it takes.
    wanted_margin
        The same for the mean, or a class's share.
    wanted_total_margin
        The same for the total, or a class's count.
    host
        The address to listen on. With 0.0.0.0, other machines can reach the page, unencrypted.
    """
    if not 0 <= second_opinion <= 1:
        raise InputError(
            f"--second-opinion {second_opinion:g} is no share. Give 0 to 1, such as 0.1."
        )
    if images and not images.is_dir():
        raise InputError(f"--images {images} is not a folder. Give the one that has the pictures.")
    import webbrowser

    from fewlabels._cli.page_commands import PageCommands
    from fewlabels._web.refits import PageSettings
    from fewlabels._web.server import Server

    wanted = {
        "wanted-rmse": wanted_rmse,
        "wanted-margin": wanted_margin,
        "wanted-total-margin": wanted_total_margin,
    }
    # A word that is no number is refused now, and not at the first fit.
    numbers_by_target((), **wanted)
    for_fit = {"model": [model] if model else None, **wanted}
    given = {name: [[word] for word in words] for name, words in for_fit.items() if words}
    settings = PageSettings(study, PageCommands(), images, second_opinion, decimal, given)
    server = Server(settings, host, port)
    if not server.is_local:
        warn(["Anyone on this network who has the address can read and change the study."])
    if json:
        print_json({"url": server.address, "study": study})
    else:
        say(f"Label at {server.address}")
        say("Every label is saved as you give it. Press Ctrl-C to stop.")
    sys.stdout.flush()
    if not no_browser:
        # A text browser would not return, and so would keep the server from starting.
        threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
    # From here on, progress and notes belong on the page.
    logger.disabled = True
    clear_progress()
    try:
        with warnings.catch_warnings(action="ignore"):
            server.run()
    finally:
        logger.disabled = False
    if is_study(study) and not json:
        pictures = f" --images {shell_word(images)}" if images else ""
        say(f"The labels are in {study}. To go on: fewlabels label {shell_word(study)}{pictures}")


def export(
    study: Path,
    /,
    *,
    out: Path,
    format: Literal["jsonl", "label-studio"] | None = None,
    classes: Annotated[tuple[str, ...], Parameter(name="--class")] = (),
    history: bool = False,
    overwrite: Overwrite = False,
    decimal: LabelDecimal = None,
    json: Json = False,
) -> None:
    """Write the rows that wait for a label, as JSON Lines or as Label Studio tasks.

    Parameters
    ----------
    study
        The study's folder.
    out
        A name that ends in .jsonl for JSON Lines, or in .json for Label Studio, whose labelling
        configuration is written beside it as .xml.
    format
        For a name with another ending.
    classes
        A class to offer beside those that have labels. May be repeated. With several targets,
        write TARGET=CLASS. The study remembers them.
    history
        Instead, write every label and correction as JSON Lines, with who gave it and when.
    """
    opened = fewlabels.Study(study, decimal=decimal)
    named = _by_target(classes, opened.targets)
    done = opened.export(out, format=format, classes=named, history=history, overwrite=overwrite)
    warn(done.notes)
    if json:
        print_json(asdict(done))
        return
    say(f"Wrote {counted(done.rows, 'line' if history else 'row')} to {out}.")
    if history:
        return
    if done.format == "jsonl":
        say(f"Next: fill in {listed(opened.targets)} on each line.")
    else:
        configuration = done.files["configuration"]
        say(f"Next: make a Label Studio project with the configuration in {configuration},")
        say("import the rows there, label them, and export the project as JSON.")
    say(f"Then run: fewlabels import {shell_word(study)} FILE")


def import_(
    study: Path, file: Path, /, *, decimal: LabelDecimal = None, json: Json = False
) -> None:
    """Read labels from JSON Lines or from a Label Studio export.

    Parameters
    ----------
    study
        The study's folder.
    file
        The exported lines with their labels filled in, or Label Studio's JSON or JSON-MIN.
    """
    opened = fewlabels.Study.open(study, decimal=decimal)
    imported, worklist = opened.import_labels(file), opened.worklist(tolerant=True)
    conflicts = [text for own in worklist.labels.conflicts.values() for text in own.values()]
    notes = [*imported.notes, *filter(None, [worklist.problem]), *conflicts[:5]]
    warn(notes)
    counts = {name: getattr(imported, name) for name in ("labels", "failed", "unchanged")}
    if json:
        rest = {"pending": len(worklist.waiting), "conflicts": len(conflicts), "notes": notes}
        print_json(counts | {"cancelled": len(imported.rows["cancelled"])} | rest)
        return
    new = f"{counted(imported.labels, 'label')} and {counted(imported.failed, 'failure')}"
    same = f" Imported before: {imported.unchanged:,}." if imported.unchanged else ""
    say(f"Imported {new}.{same}")
    say(f"Still without a label: {counted(len(worklist.waiting), 'row')}.")
    step = f"settle {counted(len(conflicts), 'conflict')} with: fewlabels label"
    say(f"Next: {step if conflicts else 'fewlabels fit'} {shell_word(study)}")


def _by_target(options: tuple[str, ...], targets: tuple[str, ...]) -> dict[str, list[str]]:
    from fewlabels._tables.source import find_name

    names: dict[str, list[str]] = {}
    for option in options:
        given, _, name = option.partition("=") if len(targets) > 1 else (targets[0], "", option)
        if (target := find_name(given, targets)) is None:
            raise InputError(
                f"--class {quoted(option)} names no target. Write TARGET=CLASS, with one of "
                f"{listed(targets)}."
            )
        names.setdefault(target, []).append(name)
    return names
