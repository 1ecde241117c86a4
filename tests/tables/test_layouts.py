"""Merged cells, headers of two rows, repeated names, spaces, and damage that must be named."""

import datetime
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

import fewlabels
from fewlabels import InputError
from fewlabels._tables import reader
from fewlabels._tables.reader import read_table

ROWS = "S1,63.8,7.03,north\nS2,82.8,7.19,south\nS3,74.3,7.38,north\n"
CLEAN = "id,temp,ph,site\n" + ROWS


def workbook(rows, *merges):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merges:
        book.active.merge_cells(cells)
    book.save(content := io.BytesIO())
    return content.getvalue()


def test_a_merged_cell_holds_for_all_that_it_covers(read):
    rows = [
        ["Trial 7"],
        ["site", "run", None, "n"],
        [None, "a", "b"],
        ["north", 1, 2, 5],
        [None, 3, None, 6],
        [],
        [None, 7, 8, 7],
        ["south", None, 9, 8],
        [],
        ["Measured in May"],
    ]
    merges = "A1:D1", "A2:A3", "B2:C2", "D2:D3", "A4:A7", "B5:C5", "A10:D10"
    assert read(workbook(rows, *merges)) == {
        "site": ["north", "north", "north", "south"],
        "run a": [1, 3, 7, None],
        "run b": [2, 3, 8, 9],
        "n": [5, 6, 7, 8],
    }


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("id,run 1,,site\n,temp,ph,\n", ["id", "run 1 temp", "run 1 ph", "site"]),
        ("Title\nid,run,run,site\n,temp,ph,\n", ["id", "run temp", "run ph", "site"]),
        ("id,run,,site\n,temp,ph,\n,C,pH,\n", ["id", "run temp", "run ph", "site"]),
        (",in,out,\nid,temp,temp,site\n", ["id", "in temp", "out temp", "site"]),
        ("id,temp,temp,site\n-,C,F,-\n", ["id", "temp C", "temp F", "site"]),
        ("id,yield,,site\n,2023,2024,\n", ["id", "yield 2023", "yield 2024", "site"]),
        # One row is enough for these.
        ("id,temp,ph,site\n,C,pH,\n", ["id", "temp", "ph", "site"]),
        (",inputs,,\nid,temp,ph,site\n", ["id", "temp", "ph", "site"]),
        ("Title,,,\n,temp,ph,site\n", ["unnamed column 1", "temp", "ph", "site"]),
    ],
)
def test_two_header_rows_give_names_with_both_parts(read, header, names):
    assert read(header + ROWS) == dict(zip(names, read(CLEAN).values(), strict=True))


def test_a_first_row_with_gaps_is_not_taken_for_names(read):
    assert read("id,x,,site\n,5.5,7,\n" + ROWS)["x"] == [5.5, 63.8, 82.8, 74.3]


def test_the_names_of_one_row_still_find_their_columns(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "id,run 1,,run 2,\n,temp,ph,temp,mass\n" + "S,1,2,3,4\n" * 3
    )
    find = read_table(path).find
    assert [find(name) for name in ("run 1", "ph", "mass")] == [
        *("run 1 temp", "run 1 ph", "run 2 mass")
    ]
    with pytest.raises(InputError, match="'run 1 temp' and 'run 2 temp'"):
        find("temp")
    path.write_text("id,run 1,,site\n,temp,ph,\n" + ROWS)
    assert read_table(path).find("unnamed column 3") == "run 1 ph"


def test_repeated_names_are_numbered_in_files_and_frames(read):
    assert read("a,a (1),a\n1,2,3\n") == {"a (1) (1)": [1], "a (1)": [2], "a (2)": [3]}
    assert "columns 1 and 3 are each called 'a'" in read.notes
    pool = np.random.default_rng(0).normal(size=(40, 2))
    chosen = fewlabels.select(pd.DataFrame(pool, columns=["a", "a"]), 8, random_state=0)
    assert chosen.rows.tolist() == fewlabels.select(pool, 8, random_state=0).rows.tolist()
    assert "'a (1)' and 'a (2)'" in chosen.notes[0]


@pytest.mark.parametrize("inside", ";\t|")
@pytest.mark.parametrize("n_lines", [8, 300])
def test_a_cell_of_many_lines_does_not_choose_the_separator(read, inside, n_lines):
    cell = "\n".join([inside.join("abcdefgh")] * n_lines)
    content = "note,id,temp,ph,site\n" + "".join(f'"{cell}",{row}\n' for row in ROWS.split())
    assert read(content) == {"note": [cell] * 3, **read(CLEAN)}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", " "),
        "  " + CLEAN.replace(",", "    ").replace("\n", " \n  "),
        CLEAN.replace(",", " ").replace(".", ","),
        CLEAN.replace(",", " ").replace("north", '"north"'),
        "# exported\n" + CLEAN.replace(",", " "),
    ],
)
def test_spaces_separate_cells(read, content):
    assert read(content) == read(CLEAN)


@pytest.mark.parametrize(
    "content",
    [
        "full name\nAda Byron\nAlan Turing\nEmmy Noether\n",
        "dose\n1 mg\n2 mg\n3 mg\n4 mg\n5 mg\n",
    ],
)
def test_one_column_of_phrases_is_not_split(read, content):
    name, *cells = content.splitlines()
    assert read(content) == {name: cells}


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["09:30", "9:30:15", "23:59:59.5", "n/a"], [34200, 34215, 86399.5, None]),
        (["12:00 AM", "12:30 pm", "1:00:00 PM"], [0, 45000, 46800]),
        (["26:00:00", "-0:30:00", "2 days, 1:00:00"], [93600, -1800, 176400]),
        (["0 days 02:00:00", "-1 days +23:00:00", "P1DT1H30M"], [7200, -3600, 91800]),
        (["1:10", "1:20", "1:40"], ["1:10", "1:20", "1:40"]),
        (["50:50", "70:30"], ["50:50", "70:30"]),
    ],
)
def test_times_and_durations_are_seconds_and_ratios_are_not(read, cells, seconds):
    assert read("n;x\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells)))["x"] == seconds


def test_a_row_of_units_is_found_above_times_too(read):
    assert read("t,x\nhh:mm,kg\n0:01,5\n0:02,6\n0:03,7\n") == {"t": [60, 120, 180], "x": [5, 6, 7]}


def test_a_workbooks_times_are_seconds(read):
    held = [datetime.timedelta(hours=hours) for hours in (2, 26)]
    rows = [["start", "held"], [datetime.time(6, 1), held[0]], [datetime.time(0, 0, 5), held[1]]]
    assert read(workbook(rows)) == {"start": [21660, 5], "held": [7200, 93600]}


LOTS = [f"{lot}B" if lot % 5 == 0 else str(lot) for lot in range(100, 115)]
MINUTES = [f"{hour}:15" for hour in range(30)]


@pytest.fixture(params=["whole", "in pieces"])
def scanned(request, tmp_path, monkeypatch):
    """Give a column's cells, many times over, and get what ``select`` makes of them."""
    if request.param == "in pieces":
        monkeypatch.setattr(reader, "WHOLE_BYTES", 0)
        monkeypatch.setattr(reader, "TEXT_BYTES", 12_000)

    def scanned(cells, last=None):
        cells = cells * (2100 // len(cells)) + [last or cells[0]]
        lines = (f"{number}.5,{cell}\n" for number, cell in enumerate(cells))
        (path := tmp_path / "t.csv").write_text("n,x\n" + "".join(lines))
        chosen = fewlabels.select(fewlabels.scan(path), 40, method="uniform", random_state=0)
        return chosen.columns["x"], " ".join(chosen.notes)

    return scanned


def test_repeating_codes_are_categories_and_a_slip_is_not(scanned):
    treatment, notes = scanned(LOTS)
    assert treatment == "used as 15 categories"
    assert "column 'x': read as categories, since it has '100B'" in notes
    with pytest.raises(InputError, match="'1O2' is not a number"):
        scanned(LOTS[1:5] + [str(lot) for lot in range(20)], "1O2")
    with pytest.raises(InputError, match="'<5' is not a number"):
        scanned(["<5", *map(str, range(5, 25))])


def test_times_and_numbers_do_not_mix(scanned):
    assert scanned(MINUTES)[0] == "used as a number"
    with pytest.raises(InputError, match="row 2102, column 'x': '1' is not a time"):
        scanned(MINUTES, "1")
    with pytest.raises(InputError, match="row 2102, column 'x': '2:30' is not a number"):
        scanned([str(number) for number in range(30)], "2:30")


def test_one_message_lists_every_bad_cell_up_to_a_screenful(read, scanned):
    rows = [[f"{number}.5", f"{number}.25"] for number in range(30)]
    rows[20][0], rows[3][0], rows[9][1] = "55 C", "warm", "7.1.2"
    with pytest.raises(InputError) as caught:
        read("a,b\n" + "\n".join(map(",".join, rows)))
    assert [line.split(" is not")[0] for line in str(caught.value).splitlines()[1:-1]] == [
        *("  row 5, column 'a': 'warm'", "  row 11, column 'b': '7.1.2'"),
        "  row 22, column 'a': '55 C'",
    ]
    with pytest.raises(InputError, match="There are more") as caught:
        scanned(["warm", *(f"{number}.5" for number in range(40))])
    assert str(caught.value).count("'warm'") == 20
    with pytest.raises(InputError, match=r"row 5: it has 2 cells.*\n.*row 6: it has 5 cells"):
        read(CLEAN + "S4,1\nS5,1,2,3,4\n" + ROWS)


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (CLEAN.replace("82.8", "82\0.8"), "NUL bytes, the first in line 3"),
        (CLEAN.replace("\n", "\r") + "\0\0", "NUL bytes, the first in line 5"),
        (CLEAN.replace("south", "south,"), "more separators in row 3 than"),
    ],
)
def test_damage_that_can_be_passed_over_is_named(read, content, note):
    assert read(CLEAN) == read(content)
    assert note in read.notes


def test_a_stray_separator_that_shifts_cells_into_an_empty_column_is_named(read):
    read("a,b,y\n1,2,\n3,,4,\n5,6,\n7,8,\n")
    assert "more separators in row 3 than" in read.notes


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!"])
def test_newer_spreadsheet_errors_are_noted_blanks(read, error):
    book = openpyxl.load_workbook(io.BytesIO(workbook([["n", "x"], [1, 5], [2, error], [3, 6]])))
    book.active["B3"].data_type = "e"
    book.save(content := io.BytesIO())
    for file in content.getvalue(), f"n,x\n1,5\n2,{error}\n3,6\n":
        assert read(file)["x"] == [5, None, 6]
        assert f"'{error}' taken as blank" in read.notes


def test_declared_codes_are_blank_however_they_are_written(read):
    content = "a;b;c\n-200;-200,0;nd\n1,5;9999;x\n9999;2;-200\n"
    assert read(content, blank=("-200", "B=9999", "nd")) == {
        "a": [None, 1.5, 9999],
        "b": [None, None, 2],
        "c": [None, "x", None],
    }
    with pytest.raises(InputError, match=r"no column 'd' \(given with --blank\)"):
        read(content, blank=("d=1",))


@pytest.mark.parametrize("url", ["s3://bucket/pool.csv", "https://example.org/pool.parquet"])
def test_a_url_is_refused_as_one(refused, url):
    assert f"{url} is a URL" in refused(f"select {url} --target y --budget 5 --study s")
    with pytest.raises(InputError, match="is a URL"):
        fewlabels.scan(url)


def test_a_column_without_a_name_is_kept_only_if_the_first_chunk_fills_it(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "WHOLE_BYTES", 0)
    monkeypatch.setattr(reader, "TEXT_BYTES", 3000)
    (path := tmp_path / "t.csv").write_text("a,,b,\n1,7,2,\n" + "3,,4,\n" * 3000 + "5,,6,8\n" * 900)

    table = reader.open_table(path)

    assert table.head.frame.columns == ["a", "unnamed column 2", "b"]
    assert table.take(np.array([0, 3900])).frame.rows() == [("1", "7", "2"), ("5", None, "6")]
    (note,) = table.head.notes
    assert "left out 'unnamed column 4'" in note
