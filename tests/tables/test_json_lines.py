import gzip
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fewlabels
from fewlabels import InputError
from fewlabels._tables import reader
from tests.helpers import fill_in, lab_table, read_rows

TABLE, LABELS = lab_table()
TABLE = TABLE.astype({"made": str})
LINES = TABLE.to_json(orient="records", lines=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lines_read_as_the_same_table_in_csv(read, encoding):
    content = LINES.replace("\n", "\r\n\r\n").encode(encoding)
    assert read(content) == read(gzip.compress(content)) == read(TABLE.to_csv(index=False))


def test_keys_may_be_absent_nested_or_in_any_order(read):
    lines = [
        '{"a": 1, "size": {"w": 1.234}, "id": "007"}',
        '{"id": "8", "a": NaN, "late": true, "tags": ["x", "é"]}',
        '{"a": 2.5, "size": {"w": null}, "id": 12345678901234567890}',
    ]
    assert read("\n".join(lines)) == {
        "a": [1, None, 2.5],
        "size.w": [1.234, None, None],
        "id": ["007", "8", "12345678901234567890"],
        "late": [None, 1, None],
        "tags": [None, '["x", "é"]', None],
    }


def test_a_list_of_numbers_stays_one(tmp_path):
    (path := tmp_path / "t").write_text('{"v": [0, 1.5]}\n{"v": null}\n{"v": [2, null]}\n')
    assert reader.read_table(path).frame["v"].to_list() == [[0, 1.5], None, [2, None]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n\n{"a": 2\n', "line 3: .* is not one whole JSON object"),
        ('{"a": 1}\n7\n', "line 2"),
        ('{"a": "\\ud800"}', "line 1"),
        ('[{"a": 1}, {"a": 2}]', "line 1.*JSON Lines"),
        ('{\n "a": [1, 2]\n}', "line 1.*JSON Lines"),
        ('{"a": 1}\n{"a": 2}\n\n{"a": "12 kg"}', "row 4, column 'a': '12 kg'"),
        ("{}\n", "is empty"),
    ],
)
def test_a_bad_line_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_large_file_is_read_in_pieces_with_the_same_result(tmp_path, monkeypatch):
    (path := tmp_path / "t.jsonl").write_text(LINES + '{"temp": 20, "late": 1}\n')
    whole = fewlabels.select(fewlabels.scan(path, ignore="late"), 20, random_state=0)
    monkeypatch.setattr(reader, "WHOLE_BYTES", 0)
    monkeypatch.setattr(reader, "TEXT_BYTES", 3000)
    pieces = fewlabels.select(fewlabels.scan(path), 20, random_state=0)
    assert pieces.rows.tolist() == whole.rows.tolist()
    assert "left out 'late'" in " ".join(pieces.notes)


@pytest.mark.usefixtures("blank_plots")
def test_a_study_reads_and_writes_lines_and_refuses_other_endings(run, refused):
    Path("pool.jsonl").write_text(LINES)
    run("select pool.jsonl --target y --id sample --budget 30 --study s")
    fill_in("s/batch-1.csv", LABELS)
    run("fit s --model linear")
    run("predict s pool.jsonl --out o.jsonl")
    run("predict s pool.jsonl --out o.pq")

    lines = [json.loads(line) for line in Path("o.jsonl").read_text().splitlines()]
    expected = [float(row["prediction"]) for row in read_rows("s/predictions.csv")]
    np.testing.assert_allclose([line["prediction"] for line in lines], expected)
    assert [line["sample"] for line in lines] == TABLE["sample"].tolist()
    assert pl.read_parquet("o.pq").to_dicts() == lines
    for name in "o.json", "o.xls", "o.feather.gz":
        assert "not a format that fewlabels writes" in refused(f"predict s pool.jsonl --out {name}")
