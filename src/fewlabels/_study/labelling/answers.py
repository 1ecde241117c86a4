"""Read what people answer on the page or in another tool, as a sheet's cells would be read."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fewlabels._core.errors import InputError, quoted
from fewlabels._labels.given import GivenColumn
from fewlabels._labels.parser import LabelColumn, read_cells
from fewlabels._labels.targets import Class
from fewlabels._labels.typed import TypedColumn
from fewlabels._models.options import Options
from fewlabels._study.labelling.ledger import Ledger
from fewlabels._tables.source import Source

MAX_LABEL_LENGTH = 200

_PLAIN = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")


@dataclass(frozen=True, eq=False)
class _Answers(Source):
    places: Sequence[str] = ()

    def row(self, position: int) -> str:
        return self.places[position]

    def place(self, position: int, column: str) -> str:
        return f"{self.row(position)}, {quoted(column)}"


def read_answers(
    ledger: Ledger, target: str, answers: Sequence[tuple[str, Class]], as_classes: bool = False
) -> tuple[list[Class | None], bool]:
    """The labels, with None for a failure, and whether they are classes.

    Each answer is a place, for messages, and a value that is not blank.
    """
    record, known = ledger.state.record, ledger.classes(target)
    task = ledger.task(target) or ("classification" if as_classes else None)
    for place, value in answers:
        if len(str(value)) > MAX_LABEL_LENGTH or not str(value).strip():
            raise InputError(f"{place}: a label takes from 1 to {MAX_LABEL_LENGTH} characters.")

    if task == "regression" and record.dialect.decimal == ".":
        # These can be read in only one way, and the full reader would be most of a save's time.
        answers = [(p, float(v) if _PLAIN.fullmatch(str(v)) else v) for p, v in answers]
    # A class that is named exactly stays that class, even if it is called "failed".
    is_typed = np.array([isinstance(v, str) and v not in known for _, v in answers], dtype=bool)
    typed, exact = np.flatnonzero(is_typed), np.flatnonzero(~is_typed)
    values = [*(answers[at][1] for at in exact.tolist()), *known]
    origins = [*(answers[at][0] for at in exact.tolist()), *["The classes"] * len(known)]
    columns: list[LabelColumn] = [GivenColumn(np.arange(len(values)), values, origins.__getitem__)]
    if len(typed):
        places, texts = zip(*(answers[at] for at in typed.tolist()), strict=True)
        source = _Answers("The labels", pl.DataFrame({target: texts}), typed, places=places)
        marks = {record.dialect.decimal}
        columns.append(TypedColumn(source, target, typed, ledger.state.decimal, marks))
    try:
        cells = read_cells(columns, task, target)
    except InputError as error:
        # The rest of the advice is for a sheet.
        raise InputError(re.sub(", leave the cell empty .*", ".", str(error))) from None

    is_class = cells.labels.target.task == "classification"
    if not is_class:
        Options(record.scale, record.bounds).check(cells.labels.for_fit())
    at = np.empty(len(answers), dtype=np.int64)
    at[exact], at[typed] = np.arange(len(exact)), len(values) + np.arange(len(typed))
    return [cells.labels.as_typed(each) for each in at.tolist()], is_class


def read_classes(ledger: Ledger, target: str, names: Sequence[Class]) -> list[Class]:
    """The classes that these names mean, each once."""
    if ledger.task(target) == "regression":
        raise InputError(f"The labels for {quoted(target)} are numbers, so it takes no classes.")
    classes, _ = read_answers(ledger, target, [("Classes", name) for name in names], True)
    for name, read in zip(names, classes, strict=True):
        if read is None:
            raise InputError(
                f"{quoted(name)} cannot name a class, since it marks a row that failed. "
                "Choose another name."
            )
    return list(dict.fromkeys(name for name in classes if name is not None))
