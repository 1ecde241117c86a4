"""Parquet as other tools write it."""

import datetime
import sys
from decimal import Decimal

import pandas as pd
import pytest

import fewlabels
from fewlabels import InputError
from fewlabels._tables import pieces

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


@pytest.mark.parametrize("zone", ["+05:30", "-03:30", "+02:00"])
def test_a_zone_that_is_an_offset_gives_the_right_instants(read, capfd, zone):
    times = pd.to_datetime([f"1970-01-02 12:00{zone}", f"1970-01-03 00:00{zone}"])
    days = [time.timestamp() / 86400 for time in times]
    assert read(pd.DataFrame({"at": times}).to_parquet())["at"] == pytest.approx(days)
    assert "panic" not in capfd.readouterr().err


def test_decimal256_is_read_across_row_groups_and_pieces(tmp_path, monkeypatch):
    values = [Decimal(number) / 4 if number % 7 else None for number in range(-1200, 1200)]
    table = pa.table(
        {
            "long": pa.array(values, pa.decimal256(76, 38)),
            "at": pa.array([datetime.datetime(2024, 1, 1)] * 2400, pa.timestamp("ms", "+05:45")),
            "key": pa.array([10**40 + row for row in range(2400)], pa.decimal256(50, 0)),
        }
    )
    pq.write_table(table, path := tmp_path / "t.parquet", row_group_size=500)
    monkeypatch.setattr(pieces, "PIECE_CELLS", 2100)

    taken = fewlabels.scan(path).take(range(2400))

    assert taken["long"].to_list() == values
    assert taken["key"][2399] == str(10**40 + 2399)
    assert len(fewlabels.select(fewlabels.scan(path, ignore="key"), 5)) == 5
    assert len(fewlabels.select(table.drop_columns("key"), 5)) == 5
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match=r"column 'long'.*decimal256.*pip install pyarrow"):
        fewlabels.scan(path)


@pytest.mark.parametrize(
    ("marker", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
@pytest.mark.parametrize("given", ["", "table", "table/year=2024"])
def test_a_table_with_a_log_is_refused_by_name(tmp_path, marker, kind, given):
    for name in marker, "year=2024/part-0.parquet":
        (tmp_path / "table" / name).parent.mkdir(parents=True)
        pq.write_table(pa.table({"x": [1, 2]}), tmp_path / "table" / name)
    with pytest.raises(InputError, match=f"{kind} table.*deleted"):
        fewlabels.scan(tmp_path / given)
