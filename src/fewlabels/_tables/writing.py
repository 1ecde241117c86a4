"""Write tables that open correctly in a spreadsheet program, with text staying text."""

from __future__ import annotations

import gzip
import io
import tempfile
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import polars as pl

from fewlabels._core.errors import InputError, quoted
from fewlabels._tables.ambiguity import decimal_mark
from fewlabels._tables.formats.delimited import SEPARATORS
from fewlabels._tables.formats.workbook import LABEL_SHEET
from fewlabels._tables.numbers import read_numbers
from fewlabels._tables.source import DecimalMark, Source
from fewlabels._tables.table import guarded, unguarded
from fewlabels._tables.text import across

_XLSX_ROWS = 1_048_575
_XLSX_CELL_LENGTH = 32_767

_FORMATS = {
    **dict.fromkeys(("", ".csv", ".txt"), "csv"),
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    ".xlsx": "xlsx",
}

# Higher levels take several times as long, and gain little on digits.
_GZIP_LEVEL = 1


@dataclass(frozen=True)
class Dialect:
    """The separator and the decimal mark to write with."""

    separator: str = ","
    decimal: DecimalMark = "."

    @classmethod
    def of(cls, source: Source) -> Dialect:
        """The dialect that the user's own program wrote."""
        if source.separator is None:
            return cls()
        usual: DecimalMark = "," if source.separator == ";" else "."
        # A spreadsheet program would not find any other separator by itself.
        separator = source.separator if source.separator in SEPARATORS else ","
        return cls(separator, decimal_mark(source) or usual)


def format_of(path: Path) -> str:
    """The format that a name's ending asks for, under any gzip. Other endings are refused.

    >>> format_of(Path("out.NDJSON.gz"))
    'jsonl'
    """
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    if ending not in _FORMATS:
        raise InputError(
            f"{path} ends in {ending}, which is not a format that fewlabels writes. End the name "
            "in .csv, .tsv, .xlsx, .parquet or, for JSON Lines, .jsonl."
        )
    return _FORMATS[ending]


def file_bytes(frame: pl.DataFrame, path: Path, dialect: Dialect) -> bytes:
    write_frames([frame], buffer := io.BytesIO(), path, dialect)
    return buffer.getvalue()


def write_frames(
    frames: Iterable[pl.DataFrame], file: IO[bytes], path: Path, dialect: Dialect
) -> None:
    """Write a table's rows as they come, in the format that ``path`` names."""
    kind = format_of(path)
    if path.suffix.lower() == ".gz":
        with gzip.GzipFile(path.name, "wb", _GZIP_LEVEL, file) as packed:
            write_frames(frames, cast(IO[bytes], packed), path.with_suffix(""), dialect)
    elif kind == "xlsx":
        file.write(xlsx_bytes(pl.concat(frames)))
    elif kind == "parquet":
        _write_parquet(frames, file)
    elif kind == "jsonl":
        for frame in frames:
            file.write(frame.write_ndjson().encode())
    else:
        dialect = Dialect("\t", dialect.decimal) if kind == "tsv" else dialect
        for number, frame in enumerate(frames):
            file.write(csv_bytes(frame, dialect, header=not number))


def check_room(path: Path, n_rows: int) -> None:
    if format_of(path) == "xlsx" and n_rows > _XLSX_ROWS:
        raise InputError(f"A worksheet holds {_XLSX_ROWS:,} rows, not {n_rows:,}. Use CSV.")


def _write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Polars cannot add to a Parquet file, but it can join files without holding them."""
    with tempfile.TemporaryDirectory(prefix="fewlabels-") as folder:
        paths = []
        for number, frame in enumerate(frames):
            paths.append(Path(folder, str(number)))
            frame.write_parquet(paths[-1], compression="uncompressed", statistics=False)
        pl.scan_parquet(paths, glob=False, hive_partitioning=False).sink_parquet(file)


def csv_bytes(frame: pl.DataFrame, dialect: Dialect, header: bool = True) -> bytes:
    """UTF-8 with a byte order mark, without which Excel assumes a local encoding."""
    columns = [
        column.fill_nan(None).cast(pl.String).str.replace(".", dialect.decimal, literal=True)
        if column.dtype.is_float()
        else column
        for column in map(guarded, across(defused, frame.get_columns()))
    ]
    names = distinct_names(defused(pl.Series(frame.columns)))
    pl.DataFrame(dict(zip(names, columns, strict=True))).write_csv(
        buffer := io.BytesIO(),
        separator=dialect.separator,
        include_bom=header,
        include_header=header,
    )
    return buffer.getvalue()


def defused(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet program would run as a formula.

    >>> defused(pl.Series(["=1+1", "-2,5", "@x", "-"])).to_list()
    ["'=1+1", '-2,5', "'@x", '-']
    """
    risky = cells.str.contains(r"^\s*(?:[=@]|[+-].*[^+-])|^\s*[+-](?s:.*)\n").fill_null(False)
    if not risky.any():
        return cells
    return (
        ("'" + cells)
        .zip_with(risky & ~pl.Series(read_numbers(cells).readable), cells)
        .rename(cells.name)
    )


def distinct_names(names: Iterable[str]) -> list[str]:
    """Keep the first use of each name, and mark later ones as the pool's own columns.

    >>> distinct_names(["prediction", "Prediction"])
    ['prediction', 'Prediction (pool)']
    """
    taken: dict[str, str] = {}
    for name in map(unguarded, names):
        while name.casefold() in taken:
            name += " (pool)"
        taken[name.casefold()] = name
    return list(taken.values())


def distinct_frame(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """These columns, under their ``distinct_names``."""
    return pl.DataFrame(dict(zip(distinct_names(c.name for c in columns), columns, strict=True)))


def xlsx_bytes(frame: pl.DataFrame, to_fill: Collection[str] = ()) -> bytes:
    """A workbook with a frozen header, and the columns in ``to_fill`` marked in yellow."""
    import xlsxwriter

    check_room(Path("sheet.xlsx"), frame.height)
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet(LABEL_SHEET if to_fill else "predictions")
        bold = workbook.add_format({"bold": True, "bottom": 1})
        marked_bold = workbook.add_format({"bold": True, "border": 1, "bg_color": "#FFD966"})
        marked = workbook.add_format(
            {"border": 1, "border_color": "#D9D9D9", "bg_color": "#FFF2CC"}
        )
        text = workbook.add_format({"num_format": "@"})
        for index, column in enumerate(frame):
            is_marked = column.name in to_fill
            sheet.set_column(index, index, min(max(len(column.name) + 4, 12), 40))
            sheet.write_string(0, index, column.name, marked_bold if is_marked else bold)
            for row, cell in enumerate(column, 1):
                if isinstance(cell, str):
                    _check_length(cell, column.name)
                    sheet.write_string(row, index, cell, marked if is_marked else text)
                elif cell is not None and abs(cell) < float("inf"):
                    sheet.write_number(row, index, cell, marked if is_marked else None)
                elif is_marked:
                    sheet.write_blank(row, index, None, marked)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, frame.height, frame.width - 1)
    return buffer.getvalue()


def _check_length(cell: str, column: str) -> None:
    if len(cell) > _XLSX_CELL_LENGTH:
        raise InputError(
            f"Column {quoted(column)} has a cell of {len(cell):,} characters, and xlsx holds "
            f"{_XLSX_CELL_LENGTH:,}. Shorten it, or use CSV."
        )
