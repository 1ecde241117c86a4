"""``fewlabels export`` and ``fewlabels import``: have the rows labelled in another tool."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from fewlabels._cli.options import Json, LabelDecimal, Overwrite
from fewlabels._cli.output import print_json, say, warn
from fewlabels._core.atomic import check_output, write_atomically
from fewlabels._core.errors import InputError, counted, listed, quoted
from fewlabels._core.shell import shell_word

_FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "label-studio"}


def export(
    study: Path,
    /,
    *,
    out: Path,
    format: Literal["jsonl", "label-studio"] | None = None,
    classes: Annotated[tuple[str, ...], Parameter(name="--class", show_default=False)] = (),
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
    """
    from fewlabels._study.exchange.json_lines import json_lines
    from fewlabels._study.exchange.label_studio import tasks_and_configuration
    from fewlabels._study.labelling.desk import Desk
    from fewlabels._study.study import Study

    if not (chosen := format or _FORMATS.get(out.suffix.lower())) or out.suffix.lower() == ".xml":
        raise InputError(
            f"{out} does not say which format to write. End it in .jsonl for JSON Lines or in "
            ".json for Label Studio, or give --format."
        )
    paths = [out] if chosen == "jsonl" else [out, out.with_suffix(".xml")]
    desk = Desk(Study._as_typed(study, decimal, None))
    for path in paths:
        desk.check_apart(path)
        check_output(path, overwrite, [])
    for target, names in _by_target(classes, desk.ledger.targets).items():
        desk.name_classes(target, [*desk.ledger.classes(target), *names])
    ledger = desk.ledger
    contents = [json_lines(ledger)] if chosen == "jsonl" else tasks_and_configuration(ledger)
    for path, content in zip(paths, contents, strict=True):
        write_atomically(path, content)

    notes = list(ledger.labels.notes)
    if len(paths) > 1 and (unknown := [t for t in ledger.targets if ledger.task(t) is None]):
        notes.append(f"A text field takes {listed(unknown)}. For choices, name each with --class.")
    warn(notes)
    if json:
        files = dict(zip(("tasks", "configuration"), paths, strict=False))
        print_json({"rows": len(ledger.waiting), "format": chosen, "files": files, "notes": notes})
        return
    say(f"Wrote {counted(len(ledger.waiting), 'row')} to {out}.")
    if chosen == "jsonl":
        say(f"Next: fill in {listed(ledger.targets)} on each line.")
    else:
        say(f"Next: make a Label Studio project with the configuration in {paths[1]},")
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
    from fewlabels._study.exchange.importing import import_results
    from fewlabels._study.labelling.desk import Desk
    from fewlabels._study.study import Study

    desk = Desk(Study._as_typed(study, decimal, None))
    imported = import_results(desk, file)
    ledger = desk.look()
    conflicts = [text for own in ledger.labels.conflicts.values() for text in own.values()]
    notes = [*imported.notes, *filter(None, [desk.problem]), *conflicts[:5]]
    warn(notes)
    counts = {name: getattr(imported, name) for name in ("labels", "failed", "unchanged")}
    if json:
        rest = {"pending": len(ledger.waiting), "conflicts": len(conflicts), "notes": notes}
        print_json(counts | {"cancelled": len(imported.rows["cancelled"])} | rest)
        return
    new = f"{counted(imported.labels, 'label')} and {counted(imported.failed, 'failure')}"
    same = f" Imported before: {imported.unchanged:,}." if imported.unchanged else ""
    say(f"Imported {new}.{same}")
    say(f"Still without a label: {counted(len(ledger.waiting), 'row')}.")
    step = f"settle {counted(len(conflicts), 'conflict')} with: fewlabels label"
    say(f"Next: {step if conflicts else 'fewlabels fit'} {shell_word(study)}")


def _by_target(options: tuple[str, ...], targets: list[str]) -> dict[str, list[str]]:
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
