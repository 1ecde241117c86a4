"""The sheet of a table's chosen rows, which ``learn`` takes back once it is filled in."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from fewlabels._core.row_names import POOL_ROW
from fewlabels._online.streams.feature_hashing import Columns
from fewlabels._online.streams.minibatch import QueriedRows
from fewlabels._online.streams.table_schema import IMPORTANCE, PROBABILITY
from fewlabels._tables.parsing.dates import MICROSECONDS_PER_DAY
from fewlabels._tables.parsing.numbers import padded
from fewlabels._tables.parsing.text import as_text
from fewlabels._tables.source import Source
from fewlabels._tables.table import guarded
from fewlabels._tables.writing import Dialect, distinct_names, file_bytes, format_of, xlsx_bytes


def sheet_pieces(parts: Iterator[QueriedRows], columns: Columns, out: Path) -> Iterator[bytes]:
    """The file's bytes, before any gzip. Only xlsx and Parquet hold all chosen rows at once."""
    path = out.with_suffix("") if out.suffix.lower() == ".gz" else out
    kind = format_of(path)
    if kind == "jsonl":
        yield from (file_bytes(_frame(part, columns, None), path, Dialect()) for part in parts)
        return
    if kind in ("xlsx", "parquet"):
        frame = pl.concat([_frame(part, columns, None) for part in parts], how="vertical_relaxed")
        if kind == "xlsx":
            yield xlsx_bytes(frame, [columns.target])
        else:
            yield file_bytes(frame, path, Dialect())
        return
    dialect = None
    for part in parts:
        is_first, dialect = not dialect, dialect or Dialect.of(part.part)
        frame = _frame(part, columns, dialect)
        header = b"" if is_first else file_bytes(frame.clear(), path, dialect)
        yield file_bytes(frame, path, dialect)[len(header) :]


def _frame(queried: QueriedRows, columns: Columns, dialect: Dialect | None) -> pl.DataFrame:
    """Numbers and dates are written so that a short sheet cannot be read in another way."""
    source: Source = queried.part
    table = columns.types.table(source).take(queried.rows)
    settled = {source.find(n): n for n, kind in table.kinds.items() if kind in ("number", "date")}
    tag = columns.id and source.find(columns.id)
    own = [
        pl.Series(POOL_ROW, queried.before + queried.rows + 1),
        pl.Series(columns.target, [None] * len(table), pl.String),
        _numbers(pl.Series(PROBABILITY, queried.probabilities).round_sig_figs(8), dialect),
        _numbers(pl.Series(IMPORTANCE, queried.importances).round_sig_figs(8), dialect),
    ]
    for column in source.frame[queried.rows]:
        if name := settled.get(column.name):
            values = guarded(pl.Series(column.name, table.numeric([name])[:, 0], nan_to_null=True))
            own.append(_dates(values) if table.kinds[name] == "date" else _numbers(values, dialect))
        elif column.name != source.find(columns.target):
            own.append(as_text(column))
    named = dict(zip(distinct_names(column.name for column in own), own, strict=True))
    order = dict.fromkeys([POOL_ROW, tag if tag in named else POOL_ROW, *named])
    return pl.DataFrame({name: named[name] for name in order})


def _numbers(values: pl.Series, dialect: Dialect | None) -> pl.Series:
    if dialect is None:
        return values
    texts = [text and padded(text).replace(".", dialect.decimal) for text in as_text(values)]
    return pl.Series(values.name, texts, pl.String)


def _dates(days: pl.Series) -> pl.Series:
    return as_text((days * MICROSECONDS_PER_DAY).round().cast(pl.Int64).cast(pl.Datetime("us")))
