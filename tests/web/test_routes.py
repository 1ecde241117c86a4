import json
import os
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPConnection
from itertools import groupby
from pathlib import Path

import polars as pl
import pytest

from fewlabels import InputError, Study, load
from fewlabels._cli import demo as digits
from fewlabels._study import folder
from fewlabels._study.labelling import worklist as leases
from fewlabels._web import server as app
from tests.helpers import failing_disk, fill_in, read_rows
from tests.web.serving import CLASSES, NUMBERS, TABLE, Client, given, journal, labels_of, new_study


@pytest.fixture
def study(tmp_path):
    return new_study(tmp_path / "s", id="name")


def positions(rows):
    return [row["pool_row"] - 1 for row in rows]


def test_every_route_refuses_a_request_that_is_not_the_pages_own(serve, study):
    client = serve(study.folder)
    routes = [
        (m, r.path)
        for r in app.Site.app(app.Site.__new__(app.Site), "", []).routes
        for m in r.methods
    ]
    assert len(routes) > 12
    body = {
        "who": "ann",
        "labels": [{"pool_row": int(study.pending[0]) + 1, "target": "y", "label": 1}],
    }
    for method, path in [*routes, ("GET", "/study.db")]:
        for wrong in [
            {"key": None},
            {"key": client.key[:-1] + "é"},
            {"headers": {"Host": f"example.invalid:{client.port}"}},
            {"headers": {"Origin": "http://example.invalid"}},
            {"headers": {"Origin": f"http://127.0.0.1:{client.port + 1}"}},
            {"headers": {"Origin": "null"}},
        ]:
            assert client.send(method, path, body, **wrong)[0] == 403, (path, wrong)
    assert not journal(study)
    own = {"Host": f"localhost:{client.port}", "Origin": f"http://localhost:{client.port}"}
    assert client.send("POST", "/api/labels", body, own)[0] == 200
    assert client.send("GET", "/study.db")[0] == 404
    assert client.host == "127.0.0.1"
    assert serve(study.folder).key != client.key


def test_only_pictures_that_the_pool_names_under_the_chosen_folder_are_served(serve, tmp_path):
    (images := tmp_path / "images").mkdir()
    for path in images / "a.png", images / "unnamed.png", images / "b.svg", tmp_path / "out.png":
        path.write_bytes(path.name.encode())
    (images / "link.png").symlink_to(tmp_path / "out.png")
    inside = ["a.png", "images/a.png", str(images / "a.png")]
    outside = ["../out.png", "out.png", str(tmp_path / "out.png"), "link.png", "b.svg", "no.png"]
    TABLE[:9].with_columns(photo=pl.Series(inside + outside)).write_csv(tmp_path / "pool.csv")
    study = new_study(tmp_path / "s", 9, table=tmp_path / "pool.csv")

    def fetched(client):
        replies = (client.send("GET", "/api/picture", row=n, column="photo") for n in range(-1, 11))
        return [content for status, _, content in replies if status != 404]

    assert fetched(serve(study.folder, images=images)) == [b"a.png"] * 3
    unchosen = serve(study.folder)
    assert fetched(unchosen) == []
    unchosen.call("PATCH", "study", {"pictures": ""})
    assert set(fetched(unchosen)) == {b"a.png", b"out.png"}


def test_what_is_typed_is_read_as_in_a_sheet(serve, study):
    client, rows = serve(study.folder), study.pending.tolist()
    client.save(dict(zip(rows, ["1,5", "< 0.1", "2e3", "failed", 7], strict=False)))
    expected = dict(zip(rows, [[1.5], ["<0.1"], [2000.0], [], [7.0]], strict=False))
    assert labels_of(study) == expected
    for text, cause in (
        ("12 kg", "a limit such as <0.1."),
        ("1,234", "could be"),
        ("n.d.", "how small"),
        ("inf", "infinite"),
        (" ", "characters"),
    ):
        assert cause in client.save({rows[5]: "3", rows[6]: text}, status=422)
    assert "not asked for" in client.save({min({*range(80)} - {*rows}): "3"}, status=422)
    assert "no target" in client.save({rows[5]: "3"}, target="z", status=422)
    assert "cannot be used" in client.call("POST", "labels", b"{", status=422)
    assert labels_of(study) == expected


@pytest.mark.parametrize(
    ("first", "second", "cause"), [(2, "unknown", "plain number"), ("red", 2, "so far are words")]
)
def test_the_first_label_settles_how_the_very_next_is_read(study, first, second, cause):
    one, other = study.pending[:2].tolist()
    study.annotate([{"pool_row": one + 1, "target": "y", "label": first}])
    with pytest.raises(InputError, match=cause):
        study.annotate([{"pool_row": other + 1, "target": "y", "label": second}])
    assert labels_of(study) == {one: [first]}


def test_classes_keep_their_keys_and_may_look_like_numbers(serve, study):
    client, rows = serve(study.folder), study.pending.tolist()
    client.classes("3", "1", "Spam")
    assert "cannot name a class" in client.classes("n/a", status=422)
    client.save({rows[0]: 3, rows[1]: "1"})
    assert json.dumps(list(labels_of(study).values())) == "[[3], [1]]"
    client.save({rows[2]: "spam ", rows[3]: "aardvark"})
    classes = serve(study.folder).call("GET", "study")["targets"][0]["classes"]
    assert classes == [3, 1, "Spam", "aardvark"]


def test_no_label_moves_a_class_to_another_key(serve, study):
    fill_in(study.folder / "batch-1.csv", [""] * 80, typed={0: "ham", 1: "spam"})
    client, rows = serve(study.folder), study.pending.tolist()
    for change in {rows[0]: "ham"}, {rows[1]: "eggs"}, {rows[2]: "bacon"}:
        client.save(change, id=str(change))
        client.call("GET", "study")
    client.save({rows[1]: None}, replaces=[str({rows[1]: "eggs"})])
    assert client.call("GET", "study")["targets"][0]["classes"] == ["ham", "spam", "eggs", "bacon"]
    assert "new keys" in client.classes(remove="eggs", status=422)
    assert client.classes("toast", remove="eggs") == ["ham", "spam", "toast", "bacon"]
    client.classes("tea")
    assert client.classes(remove="tea") == ["ham", "spam", "toast", "bacon"]


def test_a_label_is_saved_while_the_study_is_locked_and_counts_once(serve, study):
    client, row = serve(study.folder), study.pending[0]
    with folder.locked(study.folder):
        client.save({row: "5"}, id="once", remark="cloudy")
        client.save({row: "5"}, id="once", remark="cloudy")
        assert client.call("GET", "study")["progress"]["waiting"] == 7
    assert len(client.table()[row]["claims"]) == 1
    assert journal(study)[0].items() >= {"who": "ann", "remark": "cloudy", "source": "page"}.items()


def test_a_full_disk_is_reported_and_saves_nothing(serve, study):
    client, rows = serve(study.folder), study.pending
    client.save({rows[0]: "1"})
    with failing_disk():
        assert "No space left" in client.save({rows[1]: "2"}, status=507)
    assert labels_of(study) == {rows[0]: [1.0]}


def test_people_at_once_get_different_rows_and_cover_the_batch(serve, tmp_path):
    study = new_study(tmp_path / "s", 24)
    client, asked = serve(study.folder), study.pending.tolist()

    def work(who):
        while rows := positions(client.rows(who)):
            client.save({rows[0]: NUMBERS[rows[0]]}, who)

    with ThreadPoolExecutor(3) as people:
        list(people.map(work, ["ann", "bob", "cy"]))
    assert sorted(line["row"] for line in journal(study)) == asked


def test_rows_come_shuffled_and_return_from_a_tab_that_is_gone(serve, study, monkeypatch):
    client = serve(study.folder)
    first = positions(client.rows("ann"))
    assert first != study.pending.tolist()[: len(first)]
    assert not {*first} & {*positions(client.rows("bob"))}
    monkeypatch.setattr(leases, "monotonic", lambda: 1e12)
    assert positions(client.rows("cy")) == first


def test_a_conflict_with_a_sheet_is_shown_and_settled_without_rewriting_it(serve, study, refused):
    client, sheet, rows = serve(study.folder), study.folder / "batch-1.csv", study.pending.tolist()
    client.save({rows[3]: "99", rows[4]: NUMBERS[rows[4]]})
    fill_in(sheet, NUMBERS)
    typed = sheet.read_bytes()
    assert client.call("GET", "study")["conflicts"] == 1
    assert "fewlabels label s" in refused("fit s")
    row, cell = next(iter(client.table().items()))
    assert (row, cell["flag"]) == (rows[3], "conflict")
    claims = [(*claim["labels"], claim["source"]) for claim in cell["claims"]]
    assert claims == [(NUMBERS[row], "batch-1.csv"), (99, "page")]
    assert all(claim["who"] and claim["when"] for claim in cell["claims"])

    client.save({row: 99}, replaces=cell["ids"])
    assert labels_of(study)[row] == [99]
    assert sheet.read_bytes() == typed
    # A tab that has not seen that choice cannot undo it in silence.
    client.save({row: 5}, "bob", replaces=cell["ids"])
    assert client.call("GET", "study")["conflicts"] == 1


def test_the_table_lists_the_pools_own_labels_a_page_at_a_time(serve, tmp_path, monkeypatch):
    monkeypatch.setattr("fewlabels._web.cards.PAGE_ROWS", 6)
    known = pl.Series([1.5, 2.5, *[None] * 78])
    study = new_study(tmp_path / "s", 5, table=TABLE.with_columns(y=known))
    client = serve(study.folder)
    assert list(client.table()) == [*study.pending, 0]
    (last,) = client.call("GET", "labels", start=6)["rows"]
    assert (last["pool_row"], last["labels"][0]["text"]) == (2, "2.5")
    client.save({1: "25"}, replaces=[last["labels"][0]["claims"][0]["id"]])
    assert labels_of(study) == {0: [1.5], 1: [25.0]}


def test_the_demo_opens_the_page_on_pictures(serve, run, monkeypatch):
    opened = []
    monkeypatch.setattr(digits, "label", lambda folder, **options: opened.append(options))
    run("demo --page --budget 5 --study d")
    client = serve(Path("d"), images=opened[0]["images"])
    number, key = (client.rows()[0][name] for name in ("pool_row", "key"))
    picture = client.send("GET", "/api/picture", row=key, column="picture")[2]
    assert picture == Path(f"d/pictures/digit-{number}.png").read_bytes()
    assert client.call("GET", "study")["targets"][0]["classes"] == [1, 2, 3, 4]


def test_the_page_follows_python_and_outlasts_a_broken_sheet(serve, study):
    client, sheet, rows = serve(study.folder), study.folder / "batch-1.csv", study.pending.tolist()
    study.tell(rows[:2], [1.0, 2.0])
    study.ask(3)
    progress = client.call("GET", "study")["progress"]
    assert (progress["labelled"], progress["waiting"], progress["batches"]) == (2, 9, 2)
    assert client.table()[rows[0]]["claims"][0]["source"] == "Python"
    content = sheet.read_bytes()
    sheet.write_text("pool_row,z\n1,2\n")
    assert "batch-1.csv" in client.call("GET", "study")["problem"]
    client.save({rows[2]: "3"})
    sheet.write_bytes(content)
    assert client.call("GET", "study")["progress"]["labelled"] == 3


def test_a_second_person_is_blind_and_the_report_gives_the_agreement(serve, tmp_path):
    study = new_study(tmp_path / "s", 40)
    client, asked = serve(study.folder, fits=True, second_opinion=0.4), study.pending.tolist()
    client.save({row: CLASSES[row] for row in asked}, remark="secret")
    assert client.rows("ann") == []
    client.fitted()
    again = []
    while rows := client.rows("bob", guesses=True):
        row = rows[0]["pool_row"] - 1
        for seen in json.dumps(rows), json.dumps(client.table("bob")[row]):
            assert not any(word in seen for word in ("high", "low", "secret"))
        client.save({row: CLASSES[row] if again else "other"}, "bob", second=rows[0]["second"])
        again.append(row)
    # Sixteen are expected, and three standard deviations are nine.
    assert 7 <= len(again) == len({*again}) <= 25
    assert labels_of(study) == {row: [CLASSES[row]] for row in asked}
    assert client.table("bob")[again[0]]["text"] == "other"
    assert client.table("ann")[again[0]]["flag"] == "disputed"
    assert client.fitted()["conflicts"] == 0
    report = client.send("GET", "/report.html")[2].decode()
    assert f"Of {len(again)} rows that two people labelled, {1 - 1 / len(again):.0%} got" in report


def test_no_caution_gives_a_first_label_away(serve, tmp_path):
    study = new_study(tmp_path / "s", 20)
    client, rows = serve(study.folder, fits=True, second_opinion=1), study.pending.tolist()
    client.save({row: NUMBERS[row] for row in rows[1:]} | {rows[0]: 25.125})
    client.fitted()
    assert "25.125" in json.dumps(client.call("GET", "study", who="ann"))
    assert "25.125" not in json.dumps([client.call("GET", "study", who="bob"), client.table("bob")])


def test_the_loop_shows_fits_guesses_and_suspects_and_draws_batches(serve, tmp_path):
    study = new_study(tmp_path / "s", 30)
    client, rows = serve(study.folder, fits=True), study.pending.tolist()
    assert client.send("GET", "/report.html")[0] == 404
    client.save({row: NUMBERS[row] for row in rows[:10]})
    client.fitted()
    client.save({row: NUMBERS[row] for row in rows[10:26]} | {rows[26]: 14.0 + NUMBERS[rows[26]]})
    (fit,) = client.fitted()["fits"]
    assert [point[0] for point in fit["curve"]["points"]] == [10, 27]
    assert next(iter(client.table().items()))[0] == rows[26]
    assert client.send("GET", "/predictions.csv")[2].count(b"\n") == 81
    stored = load(study.folder / "model.npz").rmse
    assert fit["curve"]["points"][-1][1:] == pytest.approx(
        [stored.value, stored.lower, stored.upper]
    )

    assert client.rows()[0]["guesses"] == {}
    (row, *_) = client.rows(guesses=True)
    predicted = float(
        read_rows(study.folder / "predictions.csv")[row["pool_row"] - 1]["prediction"]
    )
    assert float(row["guesses"]["y"].split()[0]) == pytest.approx(predicted, rel=0.01)

    client.save({row: NUMBERS[row] for row in rows[27:]})
    checks = study.ask(4, check=True).rows
    client.fitted()
    assert [(row["is_check"], row["guesses"]) for row in client.rows(guesses=True)] == [
        (True, {})
    ] * 2
    assert client.run("more", budget=5, after=2)["said"][0] == "Drew 5 rows."
    assert "just been drawn" in client.run("more", 422, budget=5, after=2)
    assert len({*study.pending} - {*checks}) == 5


def test_the_curve_follows_the_goal(serve, tmp_path):
    study = new_study(tmp_path / "s", 20, goal="mean")
    client = serve(study.folder, fits=True)
    client.save({row: NUMBERS[row] for row in study.pending})
    (fit,) = client.fitted()["fits"]
    mean = load(study.folder / "model.npz").mean()
    assert fit["cards"][0]["headline"].startswith("Mean")
    assert fit["curve"]["points"] == [pytest.approx([20, mean.value, mean.lower, mean.upper])]


def test_a_search_that_starts_on_the_page_shows_its_best_row(serve, tmp_path):
    client = serve(tmp_path / "new", fits=True)
    client.call("PUT", "pool", TABLE.write_csv().encode(), name="pool.csv")
    client.call(
        "POST", "study", {"options": given(target=["y", "z"], budget=12, goal="min", optimize="y")}
    )
    rows = list(client.table())
    client.save({row: NUMBERS[row] for row in rows})
    client.save({row: -NUMBERS[row] for row in rows}, target="z")
    fit = client.fitted()["fits"][0]
    assert f"pool_row {min(rows, key=NUMBERS.__getitem__) + 1}" in fit["cards"][0]["text"]
    assert "RMSE" not in fit["curve"]["measure"]


def test_a_row_that_is_asked_for_again_takes_a_label_each_time(serve, tmp_path):
    study = Study.create(tmp_path / "s", TABLE[:4], "y", replicates=True, random_state=0)
    asked = [*study.ask(6).rows, *study.ask(3).rows]
    client, typed = serve(study.folder), {}
    while rows := client.rows():
        row, label = rows[0]["pool_row"] - 1, float(sum(map(len, typed.values())))
        client.save({row: label}, repeat=rows[0]["repeat"])
        typed.setdefault(row, []).append(label)
    assert {row: len(own) for row, own in typed.items()} == Counter(asked)
    assert labels_of(study) == typed
    assert len(client.call("GET", "labels")["rows"]) == 9


def test_a_groups_rows_come_together(serve, tmp_path):
    table = TABLE.with_columns(plate=pl.Series([f"P{n % 20}" for n in range(80)]))
    study = Study.create(tmp_path / "s", table, "y", group="plate", random_state=0)
    study.ask(5)
    client, plates = serve(study.folder), []
    while rows := positions(client.rows()):
        client.save({rows[0]: 1})
        plates.append(rows[0] % 20)
    assert [len(list(run)) for _, run in groupby(plates)] == [4] * 5


def test_a_label_follows_its_row_through_an_update(serve, study, run):
    client, rows = serve(study.folder), study.pending.tolist()
    run("export s --out rows.jsonl")
    lines = map(json.loads, Path("rows.jsonl").read_text().splitlines())
    exported = next(line for line in lines if line["pool_row"] == rows[2] + 1)
    Path("rows.jsonl").write_text(json.dumps(exported | {"y": 3}))
    client.save({rows[0]: 1})
    keys = {row["pool_row"] - 1: row["key"] for row in client.call("GET", "labels")["rows"]}
    study.update(TABLE.reverse())
    client.save({rows[1]: 2}, key=keys[rows[1]])
    client.save({79 - rows[3]: 4})
    run("import s rows.jsonl")
    assert labels_of(study) == {79 - row: [n] for n, row in enumerate(rows[:4], 1)}
    for row in client.rows():
        assert row["cells"][0] == ["name", f"S{80 - row['pool_row']:02}"]


def test_rows_go_by_their_ids_and_a_removed_one_is_not_counted_in_the_pool(serve, study):
    client, rows = serve(study.folder), study.pending.tolist()
    assert all(row["name"] == f"S{row['pool_row'] - 1:02}" for row in client.rows())
    client.save({rows[0]: 1, rows[1]: 2})
    study.update(TABLE[[row for row in range(len(TABLE)) if row != rows[0]]])
    assert client.call("GET", "study")["progress"]["labelled"] == 1
    names = {row["name"] for row in client.call("GET", "labels")["rows"]}
    assert names == {f"S{row:02}" for row in rows[1:]}


def test_an_upload_starts_a_study_that_keeps_its_table(serve, tmp_path, monkeypatch):
    client = serve(tmp_path / "new")
    assert "no study yet" in client.call("GET", "study", status=409)
    assert "No table" in client.call("POST", "pool", {}, 422)
    client.call("PUT", "pool", b"", name="empty.csv")
    assert "empty.csv" in client.call("POST", "pool", {}, 422)
    content = TABLE.write_csv(separator=";", decimal_comma=True).encode()
    client.call("PUT", "pool", content, name="../../study.CSV")
    columns = client.call("POST", "pool", {})["columns"]
    assert [each["treatment"][:8] for each in columns] == ["left out", "used as ", "used as "]
    assert "--goal" in client.call("POST", "study", {"options": given(target="y", goal="?")}, 422)
    for withheld in "scheduler", "study", "copy":
        start = {"options": given(target="y", **{withheld: "x"})}
        assert "no such setting" in client.call("POST", "study", start, 422)
    assert list(tmp_path.iterdir()) == []
    with monkeypatch.context() as patch:
        patch.setattr(app, "MAX_UPLOAD_BYTES", 1000)
        for body in b"a" * 1001, iter([b"a" * 1001]):
            assert "0.001 MB" in client.call("PUT", "pool", body, 413)

    client.call("POST", "study", {"options": given(target="y", budget=6, id="name")})
    client.call("PUT", "pool", b"", 409)
    client.stop()
    moved = (tmp_path / "new").rename(tmp_path / "moved")
    assert (moved / "pool.csv").read_bytes() == content
    assert len(Study.open(moved).pending) == 6


def test_the_command_refuses_what_it_cannot_serve(serve, study, refused):
    Path("other").mkdir()
    Path("other/mine.txt").touch()
    assert "already exists" in refused("label other --port 0")
    assert "in use" in refused(f"label s --port {serve(study.folder).port}")
    assert "no port" in refused("label s --port 70000")
    assert "not a folder" in refused("label s --images none")
    assert "no share" in refused("label s --second-opinion 10")


def test_a_killed_server_loses_no_label(study):
    command = [sys.executable, "-m", "fewlabels", "label", study.folder, "--port", "0"]
    rows = study.pending.tolist()
    with subprocess.Popen(
        [*command, "--no-browser", "--model", "linear", "--wanted-rmse", "50"],
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            client = Client(server.stdout.readline().split()[-1])
            client.save({row: NUMBERS[row] for row in rows[:7]})
            (fit,) = client.fitted()["fits"]
            assert fit["n_labels"] == 7
            assert fit["advice"] == ["No.", "An error of 50 is already reached."]
            client.save({rows[7]: NUMBERS[rows[7]]})
        finally:
            server.kill()
        # The process that fits has the same output, so this returns only once it has ended too.
        server.communicate(timeout=120)
    assert labels_of(study) == {row: [NUMBERS[row]] for row in rows}


@pytest.mark.parametrize("names", [("spam", "scam"), ("grade A", "grade B"), ("ham", "hma")])
def test_classes_that_are_one_letter_apart_are_saved(serve, study, names):
    client, rows = serve(study.folder), study.pending.tolist()
    typed = dict(zip(rows, [*names, *names, "other", names[1]], strict=False))
    for row, label in typed.items():
        client.save({row: label})
        client.call("GET", "study")
    assert labels_of(study) == {row: [label] for row, label in typed.items()}


def test_the_page_shows_no_ignored_column(serve, tmp_path):
    TABLE.with_columns(ssn=pl.lit("078-05-1120")).write_csv(tmp_path / "pool.csv")
    client = serve(new_study(tmp_path / "s", table=tmp_path / "pool.csv", ignore="ssn").folder)
    shown = json.dumps([client.rows(), client.call("GET", "labels")])
    assert ("S0" in shown, "078-05" in shown) == (True, False)


def test_a_name_is_one_person_in_any_case(serve, study):
    client, row = serve(study.folder, second_opinion=1), study.pending[0]
    client.save(dict.fromkeys(study.pending, 1), "ann")
    assert (client.rows("Ann "), client.table("ANN")[row]["text"]) == ([], "1")
    assert client.rows("bob")


def test_a_tunnel_may_forward_another_port(serve, study):
    own = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert serve(study.folder).send("GET", "/api/study", headers=own)[0] == 200


def test_the_table_can_be_read_again_with_a_code_for_blanks(serve, tmp_path):
    client = serve(tmp_path / "s")
    table = TABLE.with_columns(a=pl.Series([-999, *TABLE["a"][1:]], dtype=pl.Float64))
    client.call("PUT", "pool", table.write_csv().encode(), name="pool.csv")
    client.call("POST", "study", {"options": given(target="y", budget=5, id="name")})
    client.run("update", blank=-999)
    assert Study.open(tmp_path / "s").worklist().state.record.pool.reading.blank == ("-999",)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGINT to send.")
def test_a_cancelled_upload_and_two_interrupts_leave_nothing_behind(tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    command = [
        sys.executable,
        "-m",
        "fewlabels",
        "label",
        tmp_path / "s",
        "--port",
        "0",
        "--no-browser",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}, **pipes) as server:
        try:
            client = Client(server.stdout.readline().split()[-1])
            cancelled, unfinished = (HTTPConnection(client.host, client.port) for _ in range(2))
            for upload in cancelled, unfinished:
                upload.request("PUT", f"/api/pool?key={client.key}", b"a", {"Content-Length": "9"})
            cancelled.close()
            client.call("PUT", "pool", b"a\n1\n", name="pool.csv")
            assert list(scratch.iterdir())
            server.send_signal(signal.SIGINT)
            # The server has had the first signal once it takes no more calls.
            with suppress(ConnectionError):
                while True:
                    client.send("GET", "/api/none")
            server.send_signal(signal.SIGINT)
            assert server.communicate(timeout=120)[1] == ""
            unfinished.close()
        finally:
            server.kill()
    assert list(scratch.iterdir()) == []


def test_the_demo_says_where_its_labels_stay(run, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("matplotlib.image.imsave", lambda *_, **__: None)
    monkeypatch.setattr("webbrowser.open", lambda _: None)
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    said = run("demo --page --budget 5").out
    (store,) = tmp_path.glob("*/digits/study.db")
    assert f"The labels are in {store.parent}." in said


@pytest.mark.parametrize(
    ("name", "uses", "cleared", "left"),
    [
        ("optimize", [["y:max"], ["z:min"]], [["y:max"]], [["y"]]),
        ("compare", [["y", "z"]], [["", ""]], []),
        ("size", [["a"]], [[""]], []),
        ("level", [["0.95"]], [["0.9"]], [["0.9"]]),
    ],
)
def test_a_setting_shows_as_it_was_given_and_can_be_taken_back(
    serve, tmp_path, name, uses, cleared, left
):
    study = Study.create(tmp_path / "s", TABLE, ["y", "z"], budget=8)
    client = serve(study.folder, fits=True)
    for sent, shown in (uses, uses), (cleared, left):
        client.call("POST", "commands", {"command": "fit", "options": {name: sent}})
        assert client.call("GET", "study")["settings"][name] == shown
