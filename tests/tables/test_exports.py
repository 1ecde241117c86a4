"""Files as ledgers, plate readers and labelling tools write them."""

import io
import json
import re
import shlex
import uuid
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from matplotlib.figure import Figure

from fewlabels import InputError, Ranges, Study
from fewlabels._tables.formats.bytestream import opened
from fewlabels._tables.reader import read_chunks
from fewlabels._tables.source import Reading
from tests.helpers import fill_in, labels_of, read_rows

AMOUNTS = np.random.default_rng(0).lognormal(6, 1, (5, 120)).round(2)
ACCOUNTS = ["Rent", "Travel", "Supplies", "Freight", "Repairs"]


def ledger(total, is_above=False, size=8):
    lines = ["account,kind,amount"]
    for name, amounts in zip(ACCOUNTS, AMOUNTS[:, :size], strict=True):
        own = [f'{name},Bill,"{amount:,.2f}"' for amount in amounts]
        own.insert(0 if is_above else size, f'{total.format(name)},"{amounts.sum():,.2f}"')
        lines += own
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("total", "is_above"),
    [("Total {},", False), ("{},Subtotal", False), (",", False), ("{},", True)],
)
def test_rows_that_sum_their_neighbours_are_left_out_and_named(read, total, is_above):
    assert read(ledger(total, is_above))["amount"] == AMOUNTS[:, :8].ravel().tolist()
    assert (
        f"skipped totals, footnotes or repeated column names in rows {10 - 8 * is_above},"
        in read.notes
    )


def test_totals_of_totals_go_too_and_a_stream_loses_the_same_rows(tmp_path):
    lines = ledger("Total {},", size=120).split("\n")
    lines.insert(243, f"Total Fixed,,{AMOUNTS[:2].sum():.2f}")
    (path := tmp_path / "t.csv").write_text("\n".join(lines))
    with opened(path) as stream:
        chunks = [*read_chunks(stream, Reading(), block_bytes=500)]
    assert len(chunks) > 1
    assert sum(len(chunk.frame) for chunk in chunks) == 600


def test_a_name_alone_or_a_small_sum_makes_no_total(read):
    kinds = ["Partial hip", "Partial knee", "Total hip"] * 9
    lines = [
        f"{kind},{1 + ('Total' in kind) * (at == 2)},{60 + at}" for at, kind in enumerate(kinds)
    ]
    assert read("\n".join(["operation,nights,age", *lines]))["operation"] == kinds


def test_an_earlier_formats_study_keeps_its_rows(read):
    assert len(read(ledger("Total {},"), rules=2)["amount"]) == 45


@pytest.mark.parametrize("names", [["OD"] * 12, [f"cycle {n}" for n in range(12)]])
def test_a_row_of_times_under_the_names_is_no_well(read, names):
    curves = (0.1 + np.random.default_rng(0).random((20, 12)).cumsum(axis=1) / 10).round(3)
    lines = [["Well", "Content", *names], ["", "Time", *range(0, 120, 10)]]
    lines += [[f"A{n}", "drug", *curve] for n, curve in enumerate(curves)]
    columns = read("\n".join(",".join(map(str, line)) for line in lines))
    assert [*columns.values()][2:] == curves.T.tolist()
    assert ("OD 110" in columns) == (names[0] == "OD")


def test_notes_of_one_kind_are_counted(run):
    cells = np.random.default_rng(0).random((50, 30))
    cells[7] = 1e6
    pl.DataFrame(cells * np.arange(1, 31)).write_csv("pool.csv")
    notes = run("select pool.csv --target y --budget 40 --study s").err
    assert notes.count("Possible typo") == 3
    assert "27 more notes like this" in notes


@pytest.mark.parametrize(("height", "width"), [(8, 12), (16, 24)])
def test_a_plates_layout_is_refused_as_one(read, height, width):
    lines = [",".join(["Signal", *map(str, range(1, width + 1))])]
    lines += [",".join([chr(65 + n), *["0.5"] * width]) for n in range(height)]
    with pytest.raises(
        InputError, match=f"row 2: this is the layout of a plate of {height * width}"
    ):
        read(content := "\n".join(["Run 7", *lines]))
    assert len(read(content, header_row=2)["Signal"]) == height


def workbook(*results):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "y"])
        for row, result in enumerate(results, 1):
            sheet.write_number(row, 0, row)
            sheet.write_formula(row, 1, f"=A{row + 1}-1", None, result)
    return content.getvalue()


def test_formulas_count_only_once_they_are_calculated(read):
    assert read(workbook(0, 1, 2))["y"] == [0, 1, 2]
    with pytest.raises(InputError, match="row 2: the formula '=A2-1' was never calculated"):
        read(workbook(0, 0, 0))


def test_a_workbook_may_have_backslashes_and_cells_without_places(read):
    old, content = zipfile.ZipFile(io.BytesIO(workbook(5, "#DIV/0!", 7))), io.BytesIO()
    with zipfile.ZipFile(content, "w") as new:
        for name in old.namelist():
            new.writestr(name.replace("/", "\\"), re.sub(rb' r="[A-Z]*\d+"', b"", old.read(name)))
    assert read(content.getvalue()) == {"x": [1, 2, 3], "y": [5, None, 7]}
    assert "'#DIV/0!' taken as blank" in read.notes


@pytest.mark.parametrize("kind", ["pdf", "jpeg"])
def test_a_document_or_a_photograph_is_named_as_no_table(read, kind):
    Figure().savefig(content := io.BytesIO(), format=kind)
    with pytest.raises(InputError, match=f"is no table: .*/{kind}"):
        read(content.getvalue())


def test_a_json_string_is_text_unless_all_are_decimals(read):
    lines = [
        {"answer": a, "zip": str(10115 + n), "price": f"{n}.50"}
        for n, a in enumerate([*map(str, range(20)), "x+1"])
    ]
    columns = read("\n".join(map(json.dumps, lines)))
    assert [own[-1] for own in columns.values()] == ["x+1", "10135", 20.5]


@pytest.mark.parametrize("name", ["pool.jsonl", "pool.parquet", "pool.csv"])
def test_a_list_of_one_class_is_that_class_and_an_empty_one_no_label(run, refused, name):
    def write(labels):
        frame = pl.DataFrame({"x": range(len(labels)), "y": labels})
        if name.endswith("csv"):
            frame.with_columns(y=pl.Series(map(str, labels))).write_csv(name)
        else:
            (frame.write_ndjson if name.endswith("jsonl") else frame.write_parquet)(name)

    write(labels := [["keep"], ["drop"], [], []] * 6)
    assert "12 labelled" in run(f"select {name} --target y --budget 2 --study s").out
    assert labels_of("s") == {row: own[0] for row, own in enumerate(labels) if own}
    write([*labels, ["keep", "drop"]])
    assert "is several classes" in refused(f"select {name} --target y --budget 2 --study t")


@pytest.mark.parametrize("known", [[], [3.5, 4]])
def test_pending_is_no_label_yet(run, known):
    cells = [*map(str, known), *["PENDING"] * 10, "tbd"]
    pl.DataFrame({"x": range(len(cells)), "y": cells}).write_csv("pool.csv")
    run("select pool.csv --target y --budget 11 --study s")
    assert labels_of("s") == dict(enumerate(known))


def test_uuids_are_written_as_such(run):
    ids = [uuid.uuid5(uuid.NAMESPACE_OID, str(n)) for n in range(9)]
    pl.DataFrame({"id": [each.bytes for each in ids], "x": range(9)}).write_parquet("pool.parquet")
    run("select pool.parquet --target y --id id --budget 9 --study s")
    assert [row["id"] for row in read_rows("s/batch-1.csv")] == [*map(str, ids)]


def test_a_few_short_messages_are_text(run):
    pairs = [(verb, when) for verb in ("call me", "pay", "see you") for when in range(10)]
    pl.DataFrame({"message": [f"{verb} at {when}" for verb, when in pairs]}).write_csv("pool.csv")
    assert "used as free text" in run("select pool.csv --target y --budget 9 --study s").out


def test_a_range_may_be_tiny(tmp_path, no_report):
    study = Study.create(tmp_path / "s", Ranges({"a": (1e-170, 1e-169)}), "y", random_state=0)
    model = study.run(lambda row: row["a"] * 1e170, 12)
    assert model.predict({"a": 5e-170}) == pytest.approx([5], rel=1e-3)


def test_the_suggested_command_works_for_a_study_named_like_an_option(run, no_report):
    pl.DataFrame({"x": range(20)}).write_csv("pool.csv")
    said = run("select pool.csv --target y --budget 9 --study=-e2").out
    fill_in("-e2/batch-1.csv", np.arange(20.0))
    run("", *shlex.split(re.search("run: fewlabels (.*)", said)[1]))
    assert Path("-e2/predictions.csv").exists()


def test_numbers_after_an_equals_sign_get_a_note_with_the_form_to_use(run):
    lines = [f"{n} |f dose=0.5 user={n} size={n}.25 emb=[0.{n},-1]\n" for n in range(9)]
    Path("rows.vw").write_text("0 |f a\n" + "".join(lines))
    notes = re.findall("line 2: '(.*)' is read as one word.*as in '(.*)'", run("learn rows.vw").err)
    assert notes == [("size=0.25", "size:0.25"), ("emb=[0.0,-1]", "emb0:0.0 emb1:-1")]


@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize(
    "odd", [None, "1,2", "1,2,3,4", ",,", '1,"a\nb",3', " 7 , é ,", "1,2\n1,2,3,4"]
)
def test_the_quick_reader_agrees_with_the_careful_one(read, monkeypatch, quote, odd):
    def outcome():
        try:
            return read("\n".join(lines)), read.notes
        except InputError as error:
            return str(error)

    lines = [
        "a,b,c",
        *(f"{n},{quote}w{n % 3}{',' * len(quote)}{quote},{n / 8}" for n in range(300)),
    ]
    lines[250:250] = [odd] if odd else []
    quick = outcome()
    monkeypatch.setattr("fewlabels._tables.formats.delimited._regular_cells", lambda *_: None)
    assert quick == outcome()
