"""``fewlabels status``: say where a study stands."""

from dataclasses import asdict
from pathlib import Path

from fewlabels._cli.options import Json, LabelDecimal
from fewlabels._cli.output import print_json, say, warn


def status(study: Path, /, *, decimal: LabelDecimal = None, json: Json = False) -> None:
    """Say what is labelled, pending and failed, what was spent, and what to do next.

    It fits nothing, and waits for no other command.

    Parameters
    ----------
    study
        The study's folder.
    """
    from fewlabels._study.study import Study

    found = Study(study, decimal=decimal).status
    warn(found.notes)
    if json:
        print_json(asdict(found))
    for line in [] if json else found.lines:
        say(line)
