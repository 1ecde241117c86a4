"""Describe the commands' options to the page, and run the commands for it."""

import io
import json
import re
import threading
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from inspect import BoundArguments
from typing import Any, Literal, get_args, get_origin

from cyclopts import App, Argument, CycloptsError

from fewlabels._cli.fit import fit
from fewlabels._cli.options import EVERY_OPTION, shown_default
from fewlabels._cli.select import more, select
from fewlabels._cli.update import update
from fewlabels._core.errors import InputError, quoted
from fewlabels._storage.study_record import Record
from fewlabels._tables.text import cell_text
from fewlabels._web.refits import Given, Option

_COMMANDS = {command.__name__: command for command in (select, fit, more, update)}
# These say where a command runs, reads and prints, which the page decides.
_WITHHELD = {"study", "ranges", "scheduler", "json", "verbose"}
# Any other option is taken back by an empty word or, if it is by target, by "none".
_UNSET = {"recall": "0", "precision": "0", "level": "0.9"}
# These may have a target before them, so their annotations list no choices.
_CHOICES = {"task": ["regression", "classification"], "scale": ["auto", "linear", "log"]}
# The options of fit that the study remembers under another name.
_REMEMBERED_AS = {
    "task": "tasks",
    "scale": "scales",
    "decimal": "sheet_decimal",
    "encoding": "sheet_encoding",
}
# A sentence of help on how to spell something, which a control makes needless.
_SPELLING = re.compile(r'TARGET=(?!CLASS)|""|[Ww]rite none|word none|[Rr]epeat(ed| it)|remembers')

_printing = threading.Lock()
_app = App(default_parameter=EVERY_OPTION, help_flags=[], version_flags=[])
for _command in _COMMANDS.values():
    _app.command(_command, help_flags=[], version_flags=[])


class PageCommands:
    """The ``Commands`` of the page's settings."""

    def options(self) -> dict[str, list[Option]]:
        return {command: [*_options(command).values()] for command in _COMMANDS}

    def remembered(self, record: Record) -> dict[str, Any]:
        return {name: _remembered(record, option) for name, option in _options("fit").items()}

    def parse(self, command: str, words: Sequence[str], given: Given) -> BoundArguments:
        words = [command, *words]
        for name, uses in given.items():
            option = _options(command).get(name)
            if not option or any(len(use) != option.n_words for use in uses):
                raise InputError(f"The page has no such setting as this {quoted(name)}.")
            # After an equals sign, no text can pass for a flag.
            words += [word for first, *rest in uses for word in (f"--{name}={first}", *rest)]
        try:
            bound = _app.parse_args(words, print_error=False, exit_on_error=False)[1]
        except CycloptsError as error:
            raise InputError(" ".join(str(error).split())) from None
        bound.apply_defaults()
        return bound

    def run(self, command: str, words: Sequence[str], given: Given, **keywords: Any) -> Any:
        bound = self.parse(command, words, given)
        keywords = bound.kwargs | keywords
        keywords["json"] = True
        with _printing, redirect_stdout(io.StringIO()) as printed, redirect_stderr(io.StringIO()):
            _COMMANDS[command](*bound.args, **keywords)
        return json.loads(printed.getvalue())


@cache
def _options(command: str) -> dict[str, Option]:
    found = _app[command].assemble_argument_collection(
        default_parameter=EVERY_OPTION, parse_docstring=True
    )
    flags = (_option(a) for a in found if a.show and not a.children and a.name.startswith("--"))
    return {option.name: option for option in flags if option.name not in _WITHHELD}


def _option(argument: Argument) -> Option:
    name, default = argument.name.removeprefix("--"), argument.field_info.default
    n_words, is_repeated = argument.token_count()
    sentences = re.split(r"(?<=\.)\s+(?=[A-Z])", " ".join((argument.parameter.help or "").split()))
    groups: Any = argument.parameter.group
    return Option(
        name=name,
        keyword=argument.field_info.name,
        help=" ".join(each for each in sentences if not _SPELLING.search(each)),
        group=groups[0].name,
        choices=_CHOICES.get(name) or _choices(argument.hint),
        default=shown_default(default) or "",
        n_words=max(n_words, 1),
        is_switch=argument.hint in (bool, bool | None),
        is_repeated=is_repeated,
        unset=_UNSET.get(name, ""),
    )


def _remembered(record: Record, option: Option) -> list[list[str]] | dict[str, list[str]]:
    """The words of each use of an option, by target if it is so remembered."""

    def words(value: Any) -> list[str]:
        parts = value if isinstance(value, tuple) else [value]
        return ["" if part is None else cell_text(part) for part in parts]

    value = getattr(record, _REMEMBERED_AS.get(option.keyword, option.keyword), None)
    for target, demand in record.demands.items():
        label = f"{target}={demand.label}" if record.roles.targets[1:] else demand.label
        value = {demand.measure: demand.share, "label": label}.get(option.keyword, value)
    if option.name == "optimize" and record.against:
        value = tuple(f"{name}:{goal}" for name, goal in [(value, record.goal), *record.against])
    if isinstance(value, dict):
        return {target: words(value.get(target)) for target in record.roles.targets}
    uses = value if option.is_repeated and isinstance(value, tuple) else [value]
    return [words(use) for use in uses if use not in (None, ())]


def _choices(hint: Any) -> list[str]:
    parts = get_args(hint)
    return [*parts] if get_origin(hint) is Literal else [c for own in parts for c in _choices(own)]
