import json
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest

from tests.helpers import fill_in
from tests.web.serving import NUMBERS, TABLE, X, journal, labels_of, new_study


@pytest.fixture
def study(tmp_path):
    return new_study(tmp_path / "s", id="name")


def exported_lines(run):
    run("export s --out rows.jsonl --overwrite")
    return [json.loads(line) for line in Path("rows.jsonl").read_text("utf-8").splitlines()]


def write_lines(lines):
    Path("done.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


def annotation(user, *choices, control="y", kind="choices", **more):
    """With the fields of Label Studio's documented JSON export."""
    value = (
        {"text" if kind == "textarea" else kind: choices[0] if kind == "number" else choices}
        if choices
        else {}
    )
    result = {"id": "Dx_aB9", "from_name": control, "to_name": "fewlabels_row", "type": kind}
    return {
        "id": 1000 + user,
        "result": [result | {"value": value}] if choices else [],
        "was_cancelled": False,
        "ground_truth": False,
        "created_at": f"2021-03-09T22:1{user}:08.728353Z",
        "updated_at": f"2021-03-09T22:1{user}:08.728378Z",
        "lead_time": 4.288,
        "completed_by": user,
    } | more


def annotated(*annotations):
    """Write the export of a project that was made from tasks.json, and give its positions."""
    tasks = json.loads(Path("tasks.json").read_text("utf-8"))
    guess = [{"result": annotation(1, "never")["result"]}]
    done = [
        task | {"id": number, "annotations": own, "predictions": guess, "drafts": guess}
        for number, (task, own) in enumerate(zip(tasks, annotations, strict=False))
    ]
    Path("done.json").write_text(json.dumps(done))
    return [task["data"]["pool_row"] - 1 for task in tasks]


def test_json_lines_go_out_and_come_back(run, tmp_path):
    TABLE.write_csv("pool.csv", separator=";", decimal_comma=True)
    study = new_study(tmp_path / "s", table=tmp_path / "pool.csv", id="name")
    study.tell(study.pending[:1], [1.0])
    lines = exported_lines(run)
    rows = [line["pool_row"] - 1 for line in lines]
    assert sorted(rows) == study.pending.tolist()
    assert [(n["y"], n["name"], n["a"]) for n in lines] == [
        (None, f"S{r:02}", X[r, 0]) for r in rows
    ]

    for line, label in zip(
        lines, [1.234, "2,5", "<0.1", "failed", [1, 2], float("nan")], strict=False
    ):
        line["y"] = label
    lines[0] |= {
        "labelled_by": "ann",
        "labelled_at": "2025-01-02T03:00:00+01:00",
        "label_remark": "ok",
    }
    write_lines(lines)
    assert "Imported 4 labels and 1 failure." in run("import s done.jsonl").out
    assert [labels_of(study)[row] for row in rows[:5]] == [[1.234], [2.5], ["<0.1"], [], [1.0, 2.0]]
    assert study.pending.tolist() == sorted(rows[5:])
    (first,) = (line for line in journal(study) if line["row"] == rows[0])
    assert (first["who"], first["when"], first["remark"]) == ("ann", "2025-01-02T02:00:00Z", "ok")

    before = journal(study)
    assert json.loads(run("import s done.jsonl --json").out)["unchanged"] == 5
    assert journal(study) == before
    write_lines([lines[0] | {"y": 9}])
    assert "is replaced: 1 row" in run("import s done.jsonl").err
    assert labels_of(study)[rows[0]] == [9.0]


def test_label_studio_gets_a_configuration_that_matches_its_tasks(run, tmp_path):
    prose = [f"<b>Message</b> {n} & more words " * 4 for n in range(80)]
    table = TABLE.with_columns(pl.Series("a $text", prose), photo=pl.lit("my photos/1.png"))
    new_study(tmp_path / "s", table=table, target=["y", "a <kind>"])
    run("export s --out tasks.json --class", 'a <kind>=<"x">', "--class", "a <kind>=$5")
    view, tasks = ElementTree.parse("tasks.xml"), json.loads(Path("tasks.json").read_text("utf-8"))
    objects = {
        t.get("name"): t.get("value") for t in view.iter() if t.tag in ("Text", "Image", "Table")
    }
    controls = [tag for tag in view.iter() if tag.get("toName")]
    assert len(tasks) == 8
    assert all(value[1:] in task["data"] for value in objects.values() for task in tasks)
    assert [tag.tag for tag in controls] == ["TextArea", "Choices", "Choices", "TextArea"]
    assert {tag.get("toName") for tag in controls} <= objects.keys()
    assert [each.get("alias") or each.get("value") for each in controls[1]] == ['<"x">', "$5"]
    assert not any(
        "$" in tag.get("value", "") for tag in view.iter() if tag.tag in ("Header", "Choice")
    )
    data = tasks[0]["data"]
    assert data[view.find("Image").get("name")] == "/data/local-files/?d=my%20photos/1.png"
    assert data[view.find("Text").get("name")] == prose[data["pool_row"] - 1].strip()


def test_cancelled_and_several_annotations_of_classes(run, study, blank_plots):
    run("export s --out tasks.json --class 1 --class 2")
    rows = annotated(
        [annotation(1, "1"), annotation(2, "1")],
        [annotation(1, "1"), annotation(2, "2"), annotation(3, "2")],
        [annotation(1, "1"), annotation(2, "2")],
        [annotation(1, "1"), annotation(2, "1"), annotation(3, "2", ground_truth=True)],
        [annotation(1, "2", was_cancelled=True)],
        [
            annotation(1, was_cancelled=True),
            annotation(2, "1", completed_by={"email": "b@c.invalid"}),
        ],
        [annotation(1, "This row cannot be labelled", control="fewlabels_failed")],
        [],
    )
    notes = run("import s done.json").err
    expected = {rows[0]: [1], rows[1]: [2], rows[3]: [2], rows[5]: [1], rows[6]: []}
    assert labels_of(study) == expected
    for words, at in ("most of them", 1), ("no majority", 2), ("ground truth", 3), ("Cancelled", 4):
        (note,) = (line for line in notes.splitlines() if words in line)
        assert note.endswith(f"1 row (ID 'S{rows[at]:02}').")
    assert {line["who"] for line in journal(study)} >= {"Label Studio user 3", "b@c.invalid"}
    before = journal(study)
    run("import s done.json")
    assert journal(study) == before
    found = json.loads(run("fit s --model linear --json").out)["targets"]["y"]
    assert found["classes"] == [1, 2]
    assert (found["agreement"]["rows"], found["agreement"]["share"]) == (4, 0.5)


def test_several_numbers_are_replicates_and_the_short_export_is_read_too(run, study):
    assert "text field" in run("export s --out tasks.json").err
    rows = annotated([annotation(1, "1.5", kind="textarea"), annotation(2, 2.5, kind="number")])
    assert "replicates" in run("import s done.json").err
    data = json.loads(Path("tasks.json").read_text("utf-8"))[1]["data"]
    short = data | {"id": 7, "y": "<3", "annotator": 4, "annotation_id": 9, "lead_time": 1.0}
    Path("done.json").write_text(json.dumps([short]), "utf-16")
    run("import s done.json")
    assert labels_of(study) == {rows[0]: [1.5, 2.5], rows[1]: ["<3.0"]}


def test_a_conflict_is_reported_and_stays_settled(run, study, serve):
    line = exported_lines(run)[0]
    fill_in(study.folder / "batch-1.csv", NUMBERS)
    write_lines([line | {"y": 99}])
    outcome, row = run("import s done.jsonl"), line["pool_row"] - 1
    assert "two labels" in outcome.err
    assert "settle 1 conflict" in outcome.out
    client = serve(study.folder)
    cell = client.table()[row]
    client.save({row: NUMBERS[row]}, replaces=cell["ids"])
    run("import s done.jsonl")
    assert labels_of(study)[row] == [NUMBERS[row]]


def test_a_bad_file_is_refused_whole(run, refused, study, tmp_path):
    good, line = (each | {"y": 1} for each in exported_lines(run)[:2])
    unasked = min({*range(80)} - {*study.pending}) + 1
    for bad, cause in [
        (line | {"y": "12 kg"}, "not a number"),
        (line | {"y": {"a": 1}}, "is no label"),
        (line | {"pool_row": unasked}, "not a row that was asked for"),
        (line | {"pool_row": 1.5}, "not a row that was asked for"),
        (line | {"labelled_at": "Monday"}, "not a time"),
        ({"y": 1}, "has no pool_row"),
        ({"pool_row": line["pool_row"], "label": 1}, "no field for a label"),
        ({"data": line, "annotations": [annotation(1, "a", control="topic")]}, "name the control"),
        ({"data": line, "annotations": 3}, "not as Label Studio writes"),
        (line | {"label_remark": "\ud800"}, "cannot be read"),
        (line | {"y": float("inf")}, "infinite"),
        (7, "not a JSON object"),
    ]:
        write_lines([good, bad])
        message = refused("import s done.jsonl")
        assert cause in message
        assert "done.jsonl, line 2" in message
    for content in b"", b"pool_row,y\n1,2\n", b"\xff\x00", b"[{", b"[" * 100_000:
        Path("done.jsonl").write_bytes(content)
        assert "Give JSON Lines" in refused("import s done.jsonl")
    new_study(tmp_path / "other", 9)
    write_lines([good])
    assert "another study" in refused("import other done.jsonl")


def test_export_destroys_nothing(run, refused, study):
    Path("tasks.xml").write_text("mine")
    assert "already exists" in refused("export s --out tasks.json")
    assert "own files" in refused("export s --out s/labels.jsonl --overwrite")
    assert "own files" in refused("export s --out s/study.db --overwrite --format jsonl")
    assert "which format" in refused("export s --out rows.csv")
    fill_in(study.folder / "batch-1.csv", NUMBERS)
    run("status s")
    assert "waits for a label" in refused("export s --out rows.jsonl")


def test_fields_are_found_as_columns_are_and_one_that_is_not_is_named(run, refused):
    study = new_study("s", 3, ["y", "z"])
    run("export s --out rows.jsonl")
    first, second, third = map(json.loads, Path("rows.jsonl").read_text("utf-8").splitlines())
    ticket = first["fewlabels_ticket"]
    line = {"Pool_Row": f" {first['pool_row']}", "fewlabels_ticket": f"{ticket} ", "y": 1, "Z ": 2}
    Path("back.jsonl").write_text(json.dumps(line | {"fewlabels_ticket": "lost"}))
    assert "'lost' has been changed" in refused("import s back.jsonl")
    Path("back.jsonl").write_text(json.dumps(line))
    run("import s back.jsonl")

    def imported(user):
        tasks = []
        for data, values in (second, {"y": 3, "\uff3a": 4}), (third, {"y": 5, "zed": 6}):
            results = [{"from_name": name, "value": {"number": n}} for name, n in values.items()]
            tasks.append({"data": data, "annotations": [{"completed_by": user, "result": results}]})
        Path("back.json").write_text(json.dumps(tasks))
        return run("import s back.json --json")

    assert "'zed' belong to no target" in imported(7).err
    assert [json.loads(imported(user).out)["unchanged"] for user in ("7", 7.0)] == [3, 3]
    rows = [each["pool_row"] - 1 for each in (first, second, third)]
    assert labels_of(study) == dict(zip(rows, [[1], [3], [5]], strict=True))
    assert labels_of(study, "z") == {rows[0]: [2], rows[1]: [4]}
