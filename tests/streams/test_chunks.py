"""Reading in chunks gives what reading the whole file gives."""

import gzip
import io
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from fewlabels import InputError
from fewlabels._tables.column_types import ColumnTypes
from fewlabels._tables.formats.bytestream import MAX_LINE_BYTES, opened
from fewlabels._tables.reader import read_chunks, read_table
from fewlabels._tables.source import Reading
from fewlabels._tables.writing import xlsx_bytes

N_ROWS = 1500
ROWS = [f"r{i},{i * 0.25},{i % 7},{'café' if i > 1200 else 'tea'}" for i in range(N_ROWS)]
CLEAN = "\n".join(["id,mass,count,drink", *ROWS, ""])
FRAME = pl.read_csv(CLEAN.encode())


def parquet(frame):
    frame.write_parquet(buffer := io.BytesIO(), row_group_size=400)
    return buffer.getvalue()


SAVED = {
    "clean": CLEAN.encode(),
    "no last line end": CLEAN.strip().encode(),
    "crlf and mark": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252 only near the end": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons": ("sep=;\n" + CLEAN.replace(",", ";").replace(".", ",")).encode(),
    "titles and totals": f"Our drinks\n\n{CLEAN}Total,1,2,\n\nMeasured in May\n".encode(),
    "bare totals": f"{CLEAN},{FRAME['mass'].sum()},{FRAME['count'].sum()},\n".encode(),
    "totals, then empty rows": (f"{CLEAN}Total,1,2,\n" + ",,,\n" * 3000).encode(),
    "joined files": (CLEAN + "\n" + CLEAN).encode(),
    "cells of many lines": CLEAN.replace("tea", '"green\n\n""tea"""').encode(),
    "late quotation marks": CLEAN.replace("café", '"a, b"').encode(),
    "unnamed index": CLEAN.removeprefix("id").encode(),
    "header only": b"id,mass\n",
    "parquet": parquet(FRAME),
    "gzipped parquet": gzip.compress(parquet(FRAME)),
    "xlsx": xlsx_bytes(FRAME),
}


def chunks_of(path, block_bytes=4099):
    with opened(path) as stream:
        return list(read_chunks(stream, Reading(), block_bytes=block_bytes))


@pytest.mark.parametrize("form", SAVED)
def test_chunks_join_up_to_the_whole_file(form, tmp_path):
    (path := tmp_path / "table").write_bytes(SAVED[form])

    chunks, whole = chunks_of(path), read_table(path, Reading())

    assert len(chunks) > 1 or form == "header only"
    assert pl.concat(chunk.frame for chunk in chunks).equals(whole.frame)
    assert_array_equal(np.concatenate([chunk.lines for chunk in chunks]), whole.lines)
    assert (chunks[-1].notes, chunks[-1].separator) == (whole.notes, whole.separator)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("r1400,", "").encode(),
        CLEAN.replace("r1400,", "r,1400,").encode(),
        CLEAN.replace("r1400,", '"r1400,').encode(),
        CLEAN.replace("r1400,", "r" * 100_001 + ",").encode(),
        CLEAN.encode("cp1252").replace(b"r1400", b"\x81"),
        gzip.compress(CLEAN.encode())[:-200],
        parquet(FRAME)[:-20],
        b"",
    ],
    ids=["short", "long", "open quote", "huge cell", "no text", "cut gzip", "cut parquet", "empty"],
)
def test_a_late_fault_gets_the_whole_file_readers_message(content, tmp_path):
    (path := tmp_path / "table").write_bytes(content)
    with pytest.raises(InputError) as whole:
        read_table(path, Reading())
    with pytest.raises(InputError) as chunked:
        chunks_of(path)
    assert str(chunked.value) == str(whole.value)


def test_standard_input_may_be_gzipped(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAVED["gzip"])))
    assert sum(chunk.frame.height for chunk in chunks_of(Path("-"))) == N_ROWS


def test_a_line_over_the_limit_is_refused(tmp_path):
    (path := tmp_path / "table").write_bytes(b"a,b\n1,2\n" + b"1" * (MAX_LINE_BYTES + 1) + b"\n")
    with pytest.raises(InputError, match="line 3: it is longer than 16,000,000 bytes"):
        chunks_of(path, 4_000_000)


def test_early_chunks_settle_doubts_in_later_ones(tmp_path):
    rows = ["0,5;25/01/1970;"] * 900 + ["1,250;01/02/1970;"] * 1500 + ["1,250;01/02/1970;7"] * 20
    (path := tmp_path / "table").write_text("\n".join(["mass;day;late", *rows]))
    types = ColumnTypes(dict.fromkeys(["mass", "day", "late"]))

    tables = [types.table(chunk) for chunk in chunks_of(path)]

    assert types.kinds == {"mass": "number", "day": "date", "late": "number"}
    assert tables[-1].numbers[-1].tolist() == [1.25, 31, 7]
