"""What ``fewlabels label`` hands to the server and to the process that fits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from fewlabels._storage.study_record import Record
from fewlabels._study.study import Study
from fewlabels._tables.source import DecimalMark

# By option, the words after each use of it: {"bounds": [["0", "100"]]}.
Given = dict[str, list[list[str]]]


@dataclass(frozen=True)
class Option:
    """An option of a command, from which the page makes a control.

    ``name`` is the flag without its dashes, and ``keyword`` the command's parameter. Each use takes
    ``n_words``, and the word ``unset`` takes back what the study remembers.
    """

    name: str
    keyword: str
    help: str
    group: str
    choices: list[str]
    default: str
    n_words: int
    is_switch: bool
    is_repeated: bool
    unset: str


class Commands(Protocol):
    """The commands ``select``, ``fit``, ``more`` and ``update``, which the page runs."""

    def options(self) -> dict[str, list[Option]]:
        """By command."""

    def remembered(self, record: Record) -> dict[str, Any]:
        """By option of ``fit``, the words of each use: in a list, or by target."""

    def parse(self, command: str, words: Sequence[str], given: Given) -> dict[str, Any]:
        """The command's keywords. ``words`` come before the options."""

    def run(self, command: str, words: Sequence[str], given: Given, **keywords: Any) -> Any:
        """What the command prints with ``--json``."""


@dataclass(frozen=True)
class PageSettings:
    """``fit_options`` are for the first fit, after which the study remembers them."""

    folder: Path
    commands: Commands
    images: Path | None = None
    second_opinion: float = 0.0
    decimal: DecimalMark | None = None
    fit_options: Given = field(default_factory=dict)

    def open(self) -> Study:
        return Study.open(self.folder, decimal=self.decimal)
