"""Studies of pictures and of molecules that start on the page."""

import io

import numpy as np
import polars as pl
from PIL import Image
from playwright.sync_api import expect

from fewlabels import Study
from tests.helpers import draw_pictures
from tests.web.browsing import button, enter
from tests.web.serving import TABLE, given


def test_the_page_starts_from_a_folder_and_shows_its_pictures(serve, visit, tmp_path):
    draw_pictures(tmp_path / "photos", 5)
    (tmp_path / "photos/bad.png").write_text("no picture")
    page = visit(serve(tmp_path / "s"))
    page.get_by_label("a folder of pictures").fill(str(tmp_path / "photos"))
    page.keyboard.press("Enter")
    expect(page.locator("#notes")).to_contain_text("'bad.png'")
    page.get_by_label("Target: a new name").fill("kind")
    page.get_by_role("button", name="Start labelling").click()
    expect(page.locator("#row img")).to_have_js_property("naturalWidth", 64, timeout=120_000)
    assert len(Study.open(tmp_path / "s").pending) == 5


def test_a_shared_page_starts_only_from_the_folder_that_it_was_given(serve, tmp_path):
    for name in "photos", "private":
        draw_pictures(tmp_path / name, 2)
    client = serve(tmp_path / "s", second_opinion=0.1, images=tmp_path / "photos")
    for route in "pool", "study":
        for path, options in ("private", {}), ("photos", given(encoder=tmp_path)):
            start = {"options": given(target="y") | options, "path": str(tmp_path / path)}
            assert "A shared page" in client.call("POST", route, start, 422)
    assert client.call("POST", "pool", {"path": str(tmp_path / "photos")})["rows"] == 2
    assert "A shared page" in client.call("PATCH", "study", {"pictures": str(tmp_path)}, 422)
    update = {"command": "update", "path": str(tmp_path / "private")}
    assert "A shared page" in client.call("POST", "commands", update, 422)


def test_a_tiff_is_shown_as_a_png(serve, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(4, 5, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.tif")
    Study.create(tmp_path / "s", pl.DataFrame({"x": [1, 2], "scan": "a.tif"}), "y", budget=2)
    reply = serve(tmp_path / "s", images=tmp_path).send("GET", "/api/picture", row=0, column="scan")
    assert np.array_equal(Image.open(io.BytesIO(reply[2]), formats=["PNG"]), pixels)


def test_an_uploaded_column_may_be_molecules(serve, tmp_path):
    client = serve(tmp_path / "s")
    client.call("PUT", "pool", b"smiles\nCCO\nCCN\nC1CC\nc1ccccc1\n", name="pool.csv")
    start = {"options": given(target="y", budget=3, molecules="smiles")}
    assert "RDKit" in client.call("POST", "pool", start)["columns"][0]["treatment"]
    client.call("POST", "study", start)
    assert Study.open(tmp_path / "s").pending.tolist() == [0, 1, 3]


def choose(page, path):
    page.locator("#file").set_input_files(path)


def start(page, folder):
    button(page, "Start labelling").click()
    expect(page.locator("#row h2")).to_be_visible()
    return Study.open(folder).worklist()


def test_the_form_settles_odd_cells_and_keeps_what_was_typed(serve, visit, tmp_path):
    odd = TABLE.with_columns(
        area=pl.Series(["12 m2", *map(str, range(79))]),
        **{"yield": pl.Series(["<100", "failed", *map(str, range(101, 111)), *[None] * 68])},
    )
    odd[:30].write_csv(path := tmp_path / "pool.csv")
    page = visit(serve(tmp_path / "s"))
    page.get_by_label("Rows in the batch").fill("50")
    choose(page, path)
    expect(page.locator("#columns-refusal")).to_contain_text("'12 m2'")
    assert "--" not in page.locator("#start").text_content()
    page.get_by_label("The part of the column name").select_option("id")
    page.locator("#columns-refusal").get_by_role("button", name="Blank code").click()
    enter(page, "12 m2")
    odd.write_csv(path)
    choose(page, path)
    expect(page.locator("#file-size")).to_contain_text("80 rows")
    page.get_by_label("Target:").fill("yeild")
    button(page, "Start labelling").click()
    expect(page.locator("[data-option~=target] > .refusal")).to_contain_text("is a new target")
    button(page, "Use yield").click()
    expect(page.locator("#columns-refusal")).to_be_hidden()
    worklist = start(page, tmp_path / "s")
    assert (worklist.targets, worklist.state.record.roles.id) == (["yield"], "name")
    assert (len(worklist.waiting), len(worklist.labels.measured)) == (50, 11)


def test_each_tab_starts_from_its_own_file_and_classes_are_queried(serve, visit, tmp_path):
    client = serve(tmp_path / "s")
    page, other = visit(client), visit(client)
    for tab, size in (page, 60), (other, 70):
        TABLE[:size].write_csv(tmp_path / "pool.csv")
        choose(tab, tmp_path / "pool.csv")
        expect(tab.locator("#file-size")).to_contain_text(f"{size} rows")
        tab.get_by_label("Target:").fill("y")
    page.get_by_label("Kind of labels").select_option("classification")
    page.get_by_label("Goal").select_option("max")
    for classes, wanted, option, said in [
        ("spam, ham, n/a", "spam", "target", "'n/a' cannot name a class"),
        ("spam, ham", "", "find", "needs the class to find"),
        ("spam, ham", "spma", "find", "none of the classes"),
    ]:
        page.get_by_label("Classes, with").fill(classes)
        page.get_by_label("Class to find").fill(wanted)
        button(page, "Start labelling").click()
        expect(page.locator(f"[data-option~={option}] > .refusal")).to_contain_text(said)
    page.get_by_label("Class to find").fill("spam")
    worklist = start(page, tmp_path / "s")
    assert (len(worklist.state.pool), worklist.classes("y")) == (60, ["spam", "ham"])
    button(other, "Start labelling").click()
    expect(other.locator("#start")).to_contain_text("A study has meanwhile been started")


def test_a_study_starts_from_typed_ranges(serve, visit, tmp_path):
    page = visit(serve(tmp_path / "s"))
    page.get_by_text("Or ranges of inputs").click()
    page.get_by_label("A line for each input").fill('temp = [20, 90]\nbase = ["K", "Cs"]')
    page.get_by_label("Target:").fill("y")
    page.get_by_label("Rows in the batch").fill("4")
    worklist = start(page, tmp_path / "s")
    assert ([*worklist.state.record.ranges.inputs], len(worklist.waiting)) == (["temp", "base"], 4)
