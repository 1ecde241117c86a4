"""A study on features that are the user's code, which its folder cannot hold."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import Any

import polars as pl

from fewlabels._core.errors import InputError
from fewlabels._features.encoding.columns import Column
from fewlabels._features.families.family import Family
from fewlabels._features.families.mapped import Mapped
from fewlabels._features.families.naming import as_family, family_name
from fewlabels._storage.study_record import Record, RowsAs
from fewlabels._tables.source import Source
from fewlabels._tables.table import Table, is_vector, vector_of

OWN_FEATURES = ("basis", "gradient")


def study_family(folder: Path, record: Record, given: Any) -> Family:
    """The recorded family, or the user's own as given again."""
    kind = record.features.partition(":")[0]
    family = as_family(record.features if given is None and kind not in OWN_FEATURES else given)
    if family_name(family) == record.features:
        return family
    if kind not in OWN_FEATURES:
        raise InputError(f"{folder} keeps its features, {record.features}. Open it without any.")
    raise InputError(
        f"{folder} uses features of your own, which a folder cannot hold. From Python, pass the "
        f"same again: Study.open(folder, features={kind.title()}(...))."
    )


def form_of(data: Any) -> RowsAs:
    """Files, and frames of other libraries, are given as polars frames."""
    if type(data).__module__.startswith("pandas"):
        return "pandas"
    return "array" if isinstance(data, list | tuple) or hasattr(data, "ndim") else "polars"


def given_rows(source: Source, table: Table, form: RowsAs) -> Any:
    """The feature columns, with what a file had as text read into numbers."""
    columns = {}
    for name, kind in table.kinds.items():
        column = source.frame[source.column(name)].rename(name)
        if kind != "text" and is_vector(column.dtype):
            name = vector_of(name) or name
        elif kind == "text" and source.is_file:
            column = table.texts[name]
        elif kind != "text" and column.dtype == pl.String:
            column = pl.Series(name, table.numeric([name])[:, 0])
        columns[name] = column.rename(name)
    if form == "pandas":
        return import_module("pandas").DataFrame(
            {n: each.to_numpy() for n, each in columns.items()}
        )
    return pl.DataFrame(columns) if form == "polars" else pl.DataFrame(columns).to_numpy()


def given_columns(table: Table, family: Mapped) -> list[Column]:
    treatment = f"given to your own features ({type(family).__name__})"
    return [
        Column(name, kind, "words" if kind == "text" else "value", treatment)
        for name, kind in table.kinds.items()
    ]
