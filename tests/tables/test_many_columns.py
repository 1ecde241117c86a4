"""Columns that are read many at a time give what they give one by one."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewlabels import InputError
from fewlabels._tables import column_types
from fewlabels._tables import text as batching
from fewlabels._tables.dates import read_dates
from fewlabels._tables.numbers import _dressed, read_numbers
from fewlabels._tables.source import Reading, Source

CELLS = [
    *("1", "-20", "007", "1.5", "1.234", "-12.500", "0.123", "1e3", "+.5", "1,5", "1,234", "5,"),
    *("1,234.5", "1.234,5", "1,234,567", "$3", "12%", "nan", "NA", "inf", "x", None),
]
COLUMN = st.lists(st.sampled_from(CELLS), min_size=1, max_size=2).map(lambda some: (some * 4)[:4])


def test_a_cast_reads_what_the_patterns_read():
    cells = pl.Series(CELLS)
    np.testing.assert_equal(tuple(read_numbers(cells).under.values()), _dressed(cells))


def test_repeated_dates_are_read_as_they_are_alone():
    some = ["2024-02-01", None, "01/02/2024", "13/02/2024", "soon"]
    for order, days in read_dates(pl.Series(some * 500)).under.items():
        np.testing.assert_equal(days, np.tile(read_dates(pl.Series(some)).under[order], 500))


@settings(max_examples=120)
@given(
    st.lists(COLUMN, min_size=1, max_size=3),
    st.sampled_from(",;"),
    st.sampled_from([None, None, ".", ","]),
    st.sampled_from([None, None, ".", ","]),
    st.sampled_from([None, "number"]),
)
def test_values_notes_and_errors_are_the_same(columns, separator, decimal, default, kind):
    def outcome():
        frame = pl.DataFrame([pl.Series(f"c{i}", c, pl.String) for i, c in enumerate(columns)])
        reading, defaults = Reading(decimal=decimal), Reading(decimal=default)
        source = Source("t", frame, np.arange(4) + 2, separator, reading, defaults=defaults)
        try:
            table = column_types.typed_table(source, dict.fromkeys(frame.columns, kind))
        except InputError as error:
            return str(error)
        return table.kinds, table.numbers, source.notes

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batching, "_BATCH_CELLS", 8)
        together = outcome()
        patch.setattr(column_types, "clear_numbers", lambda *_: {})
        np.testing.assert_equal(together, outcome())


@pytest.mark.parametrize("cell", ["0.25", "1.250", "0,25"])
def test_no_column_of_a_spectrum_is_examined_by_itself(cell, monkeypatch):
    monkeypatch.delattr(column_types, "read_values")
    frame = pl.DataFrame({f"nm{number}": [cell, None, "3"] for number in range(300)})
    table = column_types.typed_table(Source("t", frame), dict.fromkeys(frame.columns))
    np.testing.assert_equal(table.numbers.T, [[float(cell.replace(",", ".")), np.nan, 3]] * 300)
