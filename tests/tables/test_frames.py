"""A frame is read as a file with the same cells is."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fewlabels import InputError, Study
from fewlabels._pools.inputs import pool_of_pieces
from fewlabels._tables import pieces, reader
from fewlabels._tables.reader import open_table
from fewlabels._tables.source import Reading
from tests.helpers import in_format_1

CELLS = ["1", "1.234", "1.2340", "1,234", "0,5", "007", "NA", "high", " true", "01/02/2024", None]


def typed(data, reading):
    table = open_table(data, reading)
    try:
        pool = pool_of_pieces(table, dict.fromkeys(table.head.frame.columns))
        rows = pool.take(np.arange(len(pool)))
    except InputError:
        return "refused"
    texts = {name: cells.to_list() for name, cells in rows.texts.items()}
    return rows.kinds, np.nan_to_num(rows.numbers, nan=-9).tolist(), texts


@settings(max_examples=40)
@given(
    cells=st.lists(st.sampled_from(CELLS), min_size=1, max_size=4),
    decimal=st.sampled_from([None, ".", ","]),
    dates=st.sampled_from([None, "dmy", "mdy"]),
    name=st.sampled_from(["x", "*"]),
)
@example(["1.2340", "high"], None, None, "x")
@example(["1.234"], ".", None, "*")
def test_a_frame_saved_as_parquet_gives_the_same_table(
    tmp_path_factory, cells, decimal, dates, name
):
    # Kinds are guessed from a sample, so no sort of cell may make up just half of the column.
    cells = [cell for power, cell in enumerate(cells) for _ in range(3**power)]
    # More rows than a head holds, so that small pieces are surveyed.
    column = pl.Series(cells * (2100 // len(cells)), dtype=pl.String)
    frame = pl.DataFrame({"n": np.arange(len(column)) / 4, "other": column}).rename({"other": name})
    frame.write_parquet(path := tmp_path_factory.getbasetemp() / "frame.parquet")
    reading = Reading(decimal=decimal, dates=dates)

    expected = typed(frame, reading)

    assert typed(path, reading) == expected
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "PIECE_CELLS", 3000)
        assert typed(path, reading) == expected


def test_a_frames_text_follows_the_stated_reading():
    frame = pl.DataFrame({"mass": ["1,234", "950"], "day": ["01/02/1970", "02/01/1970"]})

    assert typed(frame, Reading()) == "refused"
    assert typed(frame, Reading(decimal=",", dates="dmy"))[1] == [[1.234, 31], [950, 1]]
    assert typed(frame, Reading(decimal=".", dates="mdy"))[1] == [[1234, 1], [950, 31]]


def test_a_study_whose_parquet_text_was_read_as_the_first_release_did_opens(tmp_path, monkeypatch):
    frame = pl.DataFrame({"n": np.arange(30) / 4, "dose": ["1.2340", "low", "high"] * 10})
    frame.write_parquet(path := tmp_path / "pool.parquet")
    read = reader._whole_if_small

    def padded(table):
        return read(replace(table, head=replace(table.head, is_padded=True)))

    with monkeypatch.context() as patch:
        patch.setattr(reader, "_whole_if_small", padded)
        in_format_1(Study.create(tmp_path / "new", path, "y", budget=6), tmp_path / "study")
    assert '"1.234"' in (tmp_path / "study" / "study.json").read_text()

    assert len(Study.open(tmp_path / "study").ask(3)) == 3
    frame.with_columns(pl.col("dose").reverse()).write_parquet(path)
    with pytest.raises(InputError, match="has changed since the study began"):
        Study.open(tmp_path / "study").ask(3)
