"""Whatever one late cell decides for a whole file, it decides for a streamed one."""

import numpy as np
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from fewlabels import InputError
from fewlabels._pools.inputs import as_pool, scan
from fewlabels._tables import reader
from fewlabels._tables.column_types import typed_table
from fewlabels._tables.reader import read_table
from fewlabels._tables.source import Reading

ROWS = 2400
BODIES = {
    "whole": lambda row: str(row % 97),
    "few": lambda row: str(row % 3),
    "like thousands": lambda row: f"{row % 89 + 1}.{row % 1000:03}",
    "with commas": lambda row: f"{row % 89 + 1},{row % 1000:03}",
    "shares": lambda row: f"{row % 50}%",
    "truths": lambda row: ["true", "False"][row % 2],
    "unclear dates": lambda row: f"{row % 12 + 1:02}/{row % 11 + 1:02}/2024",
    "blank": lambda row: "",
}
STRAYS = [
    "1,5",
    "1.5",
    "2,345",
    "007",
    "NA",
    "n/a",
    "3+",
    "5%",
    "1",
    "inf",
    "25/01/2024",
    "01/25/2024",
]


def outcome(read):
    try:
        table, notes = read()
    except InputError as error:
        return str(error)
    texts = {name: cells.to_list() for name, cells in table.texts.items()}
    return table.kinds, np.nan_to_num(table.numbers, nan=-9).tolist(), texts, notes


@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    body=st.sampled_from(list(BODIES)),
    strays=st.dictionaries(st.integers(30, ROWS - 30), st.sampled_from(STRAYS), max_size=3),
    separator=st.sampled_from(";\t"),
    other=st.sampled_from(["1", "1,25", "1.25"]),
)
@example("like thousands", {2300: "1,5"}, ";", "1")
@example("with commas", {}, "\t", "1.25")
@example("whole", {2300: "007"}, ";", "1")
@example("whole", {40: "NA", 2300: "n/a", 2301: "NA"}, ";", "1")
@example("few", {40: "3+", 2300: "3+"}, ";", "1")
@example("few", {2300: "3+"}, ";", "1")
@example("truths", {2300: "1"}, ";", "1")
@example("unclear dates", {2300: "01/25/2024"}, ";", "1")
@example("blank", {2300: "1,5"}, ";", "1")
def test_streamed_cells_notes_and_errors_are_the_whole_files(
    tmp_path, monkeypatch, body, strays, separator, other
):
    monkeypatch.setattr(reader, "WHOLE_BYTES", 0)
    monkeypatch.setattr(reader, "TEXT_BYTES", 4000 + 500 * len(BODIES[body](9)))
    lines = [("a", "b"), *((other, strays.get(row, BODIES[body](row))) for row in range(ROWS))]
    (path := tmp_path / "pool.csv").write_text("".join(f"{a}{separator}{b}\n" for a, b in lines))

    def whole():
        source = read_table(path, Reading())
        return typed_table(source, dict.fromkeys(source.frame.columns)), source.notes

    def streamed():
        pool, notes = as_pool(scan(path), "pool")
        assert len(pool.parts) > 1
        return pool.take(np.arange(len(pool))), notes

    assert outcome(streamed) == outcome(whole)
