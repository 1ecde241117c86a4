import csv
import datetime
import gzip
import io
import zipfile

import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewlabels import InputError
from fewlabels._tables.formats import bytestream, workbook
from fewlabels._tables.reader import read_chunks
from fewlabels._tables.source import Reading


def xlsx(*sheets):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"tab {number}") if number else book.active
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


WORDS = st.text("abcé€ ,;|\t\"\n<='", max_size=8).map(lambda text: f"w{text}z")
ROWS = st.lists(
    st.tuples(st.integers(-(10**9), 10**9), st.floats(-1e9, 1e9), st.none() | WORDS), max_size=12
)


@settings(max_examples=50)
@given(
    rows=ROWS,
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(
        ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
    ),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    above=st.sampled_from(["", "sep", "title", "padded title"]),
    gaps=st.booleans(),
    packed=st.booleans(),
)
def test_what_is_written_in_any_dialect_reads_back_equal(
    read, rows, separator, decimal, encoding, line_end, quoting, above, gaps, packed
):
    # One plain row shows the decimal mark. Without any, 1.234 is rightly refused.
    rows = [(1, 0.5, "word"), *rows]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\n", quoting=quoting)
    if above == "sep":
        text.write(f"sep={separator}\n")
    elif above:
        writer.writerows([["Run 7"] + [""] * 2 * (above == "padded title"), []])
    writer.writerow(["count", "size (µm)", "note"])
    for count, size, note in rows:
        writer.writerow([count, repr(size).replace(".", decimal), note])
        writer.writerows([["", "", ""]] * (gaps and count % 2))
    content = text.getvalue().replace("\n", line_end).encode(encoding)

    columns = read(gzip.compress(content) if packed else content)

    assert list(columns) == ["count", "size (µm)", "note"]
    assert list(zip(*columns.values(), strict=True)) == rows


@settings(max_examples=10)
@given(rows=ROWS)
def test_workbooks_and_parquet_read_back_equal(read, rows):
    rows = [(1, 1.234, "word"), *((a, float(f"{b:.15g}"), c) for a, b, c in rows)]
    names = ["count", "size", "note"]
    pl.DataFrame(rows, schema=names, orient="row").write_parquet(parquet := io.BytesIO())
    for content in xlsx([["Title"], [], names, *rows]), parquet.getvalue():
        assert list(zip(*read(content).values(), strict=True)) == rows


@settings(max_examples=100)
@given(st.binary(max_size=60) | st.text('a1,;."\n\r\t -e%\0', max_size=60).map(str.encode))
def test_any_bytes_give_a_table_or_a_plain_error(read, content):
    try:
        lengths = {len(cells) for cells in read(content).values()}
    except InputError as error:
        message = str(error)
        assert message.startswith("t.csv")
    else:
        assert len(lengths) == 1


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "2,000", "7"], [1234.5, 2000, 7]),
        (["1.234,5", "2.000", "7"], [1234.5, 2000, 7]),
        (["1\u00a0234,5", "1'000", "\u22123"], [1234.5, 1000, -3]),
        (["1,234,567", "12,34,567", "1,000"], [1234567, 1234567, 1000]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["$1.50", "(2.25)", "3 €", "4-"], [1.5, -2.25, 3, -4]),
        (["12%", "0.5 %", "0"], [0.12, 0.005, 0]),
        (["1,2E-11", "+3", " 4 "], [1.2e-11, 3, 4]),
        (["1", "n/a", "NaN", "#DIV/0!", "-", "2"], [1, None, None, None, None, 2]),
        (["TRUE", "false", "NA"], [1, 0, None]),
        (["007", "1E5", "12"], ["007", "1E5", "12"]),
        (["SEPT2", "MARCH1", "DEC1"], ["SEPT2", "MARCH1", "DEC1"]),
        (["None", "NA", "some"], ["None", "NA", "some"]),
        (["1", "2", "3+", "3+"], ["1", "2", "3+", "3+"]),
        (["e\u0301", "\u00e9"], ["é", "é"]),
        (
            ["1970-01-02", "1970/01/03 12:00", "4 Jan 1970", "Jan 5, 1970", "06-Jan-70"],
            [1, 2.5, 3, 4, 5],
        ),
        (["1970-01-02T06:00:00+06:00", "1970-01-02 00:00-0600", "1970-01-02T00:00Z"], [1, 1.25, 1]),
        (["1/13/1970 12:00 AM", "1/2/1970 6:00 PM"], [12, 1.75]),
        (["13/01/1970", "01/02/1970"], [12, 31]),
        (["01.02.1970"], [31]),
    ],
)
def test_cells_are_read_as_people_mean_them(read, cells, expected):
    assert read("n;x\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells)))["x"] == expected


@pytest.mark.parametrize(
    ("content", "option", "settled", "expected"),
    [
        ('n,x\n1,"1,234"\n2,950\n', "--decimal", {"decimal": "."}, [1234, 950]),
        ("n;x\n1;1,234\n2;950\n", "--decimal", {"decimal": ","}, [1.234, 950]),
        ("n;x\n1;1.234\n2;950\n", "--decimal", {"decimal": ","}, [1234, 950]),
        ("n,x\n1,01/02/1970\n", "--dates", {"dates": "mdy"}, [1]),
    ],
)
def test_an_ambiguous_cell_names_its_column_and_the_option(
    read, content, option, settled, expected
):
    with pytest.raises(InputError, match=f"t.csv, row 2, column 'x'.*{option}"):
        read(content)
    assert read(content, **settled)["x"] == expected


def test_other_columns_settle_the_decimal_mark(read):
    assert read("a;x\n0,5;1,234\n")["x"] == [1.234]
    assert read('a,x\n0.5,"1,234"\n')["x"] == [1234]
    assert "read '1,234' as 1234" in read.notes
    with pytest.raises(InputError, match="--decimal"):
        read("protocol;density\n1.2;1,238\n")
    assert read("a,x\n1,1.234\n")["x"] == [1.234]


BODY = "a,b,c\n1,2.5,u\n3,4.5,v\n5,6.5,u\n"


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Results, March\n\n" + BODY, "skipped 1 row above"),
        ("Operator:,Lab 2\nRows:,3\n\n" + BODY, "skipped 2 rows above"),
        ("Inputs,Inputs,Other\n" + BODY, "took row 2"),
        (BODY.replace("c\n", "c\nkg,m,\n"), "row 2, which seems to hold units"),
        ("Operator,Jane,\nTemperature,25,\n\n" + BODY, "took row 4"),
        (BODY + "Total (n=3),13.5,\n", "row 5"),
        (BODY + "Mean,4.5,\nSD,2,\n", "rows 5 and 6"),
        (BODY + "\n9,13.5,\n", "row 6"),
        (BODY + "\nSource: our lab\n", "row 6"),
        (BODY.replace("v\n", "v\na,b,c\n"), "row 4"),
        (BODY.replace("\n", ",,\n"), ""),
        (BODY.replace(",", " , "), ""),
    ],
)
def test_what_surrounds_a_table_is_skipped_and_noted(read, content, note):
    assert read(content) == {"a": [1, 3, 5], "b": [2.5, 4.5, 6.5], "c": ["u", "v", "u"]}
    assert note in read.notes
    assert bool(note) == bool(read.notes)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x\n1,5\n2\n", {"x": [1.5, 2]}),
        ("x\n1.5\n2\n", {"x": [1.5, 2]}),
        (",x\n0,1.5\n1,2\n", {"unnamed column 1": [0, 1], "x": [1.5, 2]}),
        ("400,402,404\n0.1,0.2,0.3\n", {"400": [0.1], "402": [0.2], "404": [0.3]}),
        ("a,b\nu,v\nw,x\n", {"a": ["u", "w"], "b": ["v", "x"]}),
        (
            "a,b,c\nu,NA,\nv,1,2\nw,3,4\n",
            {"a": ["u", "v", "w"], "b": [None, 1, 3], "c": [None, 2, 4]},
        ),
        ("a,b\nu,1\nv,2\nw,\n", {"a": ["u", "v", "w"], "b": [1, 2, None]}),
        ("state,n\nNY,1\nSD,2\n", {"state": ["NY", "SD"], "n": [1, 2]}),
        ("a,b\n1,1\n2,5\n3,0\n\n2,2\n", {"a": [1, 2, 3, 2], "b": [1, 5, 0, 2]}),
        ('a,b\n5" pipe,1\n', {"a": ['5" pipe'], "b": [1]}),
    ],
)
def test_odd_but_clear_tables_lose_nothing(read, content, expected):
    assert read(content) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (",,\n\n", "is empty"),
        ("1.5,7,u\n2.5,3,v\n", "no header.*--header-row"),
        (BODY + "7,8,5,v\n", "row 5: it has 4 cells, and the header has 3"),
        (BODY + "7,8", "row 5: it has 2 cells"),
        (BODY + '7,8,"open\n9,1,u\n', "row 5: a quotation mark"),
        (BODY + '7,8,"\n' + "1,2,u\n" * 5 + '7,8,"\n', "row 5: quotation marks join 7 lines"),
        (BODY + "7,<0.1,u\n", "row 5, column 'b': '<0.1' is not a number.*--text"),
        (BODY + "7,1e999,u\n", "row 5, column 'b'.*infinite"),
        ("x\n12%\n13\n", "no percent sign"),
        ("x\n2024-01-31\n2024-02-31\n", "row 3.*not a date"),
        (b"a,b\n\x81\x8d,1\n", "line 2.*--encoding"),
        (b"\x89PNG\r\n\x1a\n" + bytes(99), "is no table"),
        (b"a\0\n\0" + np.arange(-9, 40, dtype="<i2").tobytes(), "is no table"),
        (b"\xd0\xcf\x11\xe0" + bytes(99), "old or password-protected"),
        (b"PK\x03\x04 cut", "cannot be read as a workbook"),
        (b"PAR1\x15 cut", "cut short"),
        (gzip.compress(BODY.encode(), mtime=0)[:-9], "cut short"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_place_and_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("word", ["°C", "±½‰", "Ø", "w€|<='é€z", "£5 “a”"])
def test_units_and_signs_need_not_look_like_prose(read, encoding, word):
    assert read(f"n,x\n1,{word}\n".encode(encoding)) == {"n": [1], "x": [word]}
    assert ("Windows-1252" in read.notes) == (encoding == "cp1252")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("shift", range(4))
def test_a_character_may_lie_across_the_end_of_the_first_block(tmp_path, encoding, shift):
    cells = ["a" * (2041 + shift) + "😀", "😀" * 9]
    (path := tmp_path / "t.csv").write_bytes("n,x\n1,{}\n2,{}\n".format(*cells).encode(encoding))
    with bytestream.opened(path) as stream:
        (chunk,) = read_chunks(stream, Reading(), block_bytes=2050)
    assert chunk.frame["x"].to_list() == cells


def test_utf_16_needs_no_plain_letter(read):
    assert read("µ\ré\ré\r".encode("utf-16-be")) == {"µ": ["é", "é"]}


def test_options_override_what_would_be_guessed(read):
    assert read("1.5,7\n2.5,3\n", header_row=1) == {"1.5": [2.5], "7": [3]}
    assert read("a:b\n1:2\n", separator=":") == {"a": [1], "b": [2]}
    assert read("a\nŁódź\n".encode("cp1250"), encoding="cp1250") == {"a": ["Łódź"]}


def test_workbook_cells_keep_their_own_values(read):
    rows = [
        ["x", "day"],
        [1.2e-11, datetime.datetime(1970, 1, 2, 12)],
        ["3,5", None],
        [1.234, None],
    ]
    assert read(xlsx(rows)) == {"x": [1.2e-11, 3.5, 1.234], "day": [1.5, None, None]}


def test_workbook_errors_and_uncalculated_formulas_are_not_silent_blanks(read):
    assert read(xlsx([["n", "x"], [1, 5], [2, "#DIV/0!"]]))["x"] == [5, None]
    assert "'#DIV/0!' taken as blank" in read.notes
    with pytest.raises(InputError, match="row 4: the formula '=A2<1' was never"):
        read(xlsx([["n", "x"], [1, 5], [2, 6], [3, "=A2<1"], [4, 7]]))


def test_workbook_numbers_among_categories_keep_their_spelling(read):
    rows = [["n", "dose"], [1, 1.125], [2, "high"], [3, "high"]]
    assert read(xlsx(rows))["dose"] == ["1.125", "high", "high"]


def test_a_late_text_cell_in_a_workbook_is_not_dropped(read):
    rows = [["n", "x"], *([n, n / 7] for n in range(1399)), [0, "12 kg"]]
    with pytest.raises(InputError, match="row 1401, column 'x': '12 kg'"):
        read(xlsx(rows))


def test_the_one_worksheet_with_a_table_is_found_and_two_need_a_choice(read):
    first, second = [["a", "b"], [1, 2]], [["c", "d"], [3, 4]]
    assert read(xlsx([["Read me"], ["first"]], second)) == {"c": [3], "d": [4]}
    with pytest.raises(InputError, match=r"'Sheet' and 'tab 1'.*--sheet"):
        read(xlsx(first, second))
    assert read(xlsx(first, second), sheet="tab 1") == {"c": [3], "d": [4]}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: ",".join(f"c{n}" for n in range(10_001)),
            "10,001 columns, and the limit is 10,000",
        ),
        (lambda: "a,b\n1," + "x" * 100_001, "row 2: a cell has 100,001 characters"),
        (lambda: 'a,b\n1,"' + "x" * 200_000, "row 2: a cell has over 100,000"),
        (lambda: "a,b\n" + "," * 9000 + "\n" * 30_000, "limit is 200,000,000 cells"),
    ],
)
def test_limits_are_stated(read, make, message):
    with pytest.raises(InputError, match=message):
        read(make())


def test_a_stray_far_cell_is_refused_before_its_rectangle_is_built(read):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["ZZ1000000"] = "a", 1
    book.save(content := io.BytesIO())
    with pytest.raises(InputError, match="1,000,000 rows and 702 columns"):
        read(content.getvalue())


def test_packed_files_are_refused_by_their_unpacked_size(read, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 10**6)
    monkeypatch.setattr(bytestream, "MAX_FILE_BYTES", 10**6)
    content = io.BytesIO(xlsx([["a"], [1]]))
    with zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/filler.xml", " " * 2 * 10**6)
    for packed in content.getvalue(), gzip.compress(b"1\n" * 10**6):
        with pytest.raises(InputError, match="limit"):
            read(packed)
