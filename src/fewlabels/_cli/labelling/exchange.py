"""``fewlabels export`` and ``fewlabels import``: have the rows labelled in another tool."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from fewlabels._cli.options import Json, LabelDecimal, Overwrite
from fewlabels._cli.output import print_json, say, warn
from fewlabels._core.errors import InputError, counted, listed, quoted
from fewlabels._core.shell import shell_word


def export(
    study: Path,
    /,
    *,
    out: Path,
    format: Literal["jsonl", "label-studio"] | None = None,
    classes: Annotated[tuple[str, ...], Parameter(name="--class", show_default=False)] = (),
    history: Annotated[bool, Parameter(show_default=False)] = False,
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
    from fewlabels._study.study import Study

    opened = Study(study, decimal=decimal)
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
    from fewlabels._study.study import Study

    opened = Study.open(study, decimal=decimal)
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
