"""Every view shows the study as it is now, and the settings change it."""

import re

import numpy as np
import polars as pl
from matplotlib.image import imsave
from playwright.sync_api import expect

from fewlabels import Study
from tests.helpers import fill_in
from tests.web.browsing import button, cell, paste, settle, shown
from tests.web.serving import NUMBERS, TABLE, labels_of, new_study

REGIONS = TABLE.with_columns(region=pl.Series(["north", "south"] * 40))
_OUT_OF_SIGHT = """[...document.querySelectorAll("td, img, .choice")].filter((each) => {
    const box = each.getBoundingClientRect();
    return box.right > innerWidth || (each.closest("#work") && box.bottom > innerHeight);
}).length"""


def correct(page, row, text):
    cell(page, row).fill(str(text))
    page.keyboard.press("Enter")
    settle(page)


def test_a_slip_stands_beside_the_headline_and_the_open_table_follows(serve, visit, tmp_path):
    study = new_study(tmp_path / "s", 24)
    client, rows = serve(study.folder, fits=True), study.pending.tolist()
    slip = rows[9]
    client.save({row: NUMBERS[row] for row in rows} | {slip: 10 * NUMBERS[slip]})
    page = visit(client)
    expect(page.locator(".headline + .slip")).to_contain_text(f"pool_row {slip + 1} is")
    button(page, "Check").click()
    expect(page.locator("#labels tr").first).to_contain_text("suspect")
    correct(page, slip, NUMBERS[slip])
    expect(page.locator(".tag.suspect, .slip")).to_have_count(0)
    study.ask(3)
    expect(page.locator("#labels tr")).to_have_count(27)
    paste(cell(page, slip), "1\n2\n")
    expect(page.get_by_role("dialog")).to_contain_text("not be in the order of the sheets")
    button(page, "Cancel").click()

    correct(page, slip, 99)
    page.locator("#labels tr").first.get_by_text("It is right").click()
    expect(page.locator(".tag.suspect, .slip")).to_have_count(0)
    assert [value for _, value in study.worklist().state.record.confirmed["y"]] == [99]


def test_a_sheets_typo_stops_no_correction_and_its_label_can_be_kept(serve, visit, tmp_path):
    study = new_study(tmp_path / "s", 4)
    client, rows, sheet = serve(study.folder), study.pending.tolist(), study.folder / "batch-1.csv"
    page = visit(client)
    button(page, "All labels").click()
    fill_in(sheet, [""] * 80, typed={0: "1.5", 1: "2.x"})
    expect(page.locator("#problem")).to_contain_text("2.x")
    for value in 7, 8:
        correct(page, rows[2], value)
    expect(page.locator("#labels tr").nth(2).locator(".about p")).to_have_count(1)
    expect(cell(page, rows[2])).to_have_value("8")
    assert client.table()[rows[2]]["text"] == "8"

    fill_in(sheet, [""] * 80, typed={0: "1.5", 1: "2.5", 2: "<3"})
    button(page, "Keep <3.0").click()
    expect(page.locator("#conflicts")).to_be_hidden()
    assert client.call("GET", "study")["notes"] == []
    assert labels_of(study) == {rows[0]: [1.5], rows[1]: [2.5], rows[2]: ["<3.0"]}


def test_the_settings_give_groups_and_best_rows_that_fit_a_phone(serve, visit, run, tmp_path):
    study = Study.create(tmp_path / "s", REGIONS, "y", budget=30, random_state=0)
    client = serve(study.folder, fits=True)
    page = visit(client)
    page.set_viewport_size({"width": 360, "height": 700})
    button(page, "Settings").click()
    page.get_by_label("Goal").select_option("mean")
    page.get_by_label("Groups").fill("regoin")
    page.get_by_label("Bounds 1").fill("-5")
    button(page, "Save the settings").click()
    expect(page.locator("[data-option=by] .refusal")).to_contain_text("Did you mean 'region'?")
    page.get_by_label("Groups").fill("region")
    button(page, "Save the settings").click()
    expect(page.locator("#fit-form .said")).to_have_text("Saved.")
    record = Study.open(study.folder).worklist().state.record
    assert (record.goal, record.by, record.bounds) == ("mean", "region", {"y": (-5, None)})

    client.save({row: NUMBERS[row] for row in study.pending})
    expect(page.locator(".figures td", has_text="south")).to_be_visible()
    expect(page.locator(".plot").first).to_be_visible()
    assert page.evaluate(_OUT_OF_SIGHT) == 0

    run("fit s --goal max --bounds none none")
    best = max(labels_of(study), key=NUMBERS.__getitem__)
    expect(page.locator(".figures tbody tr").first).to_contain_text(f"S{best:02}")
    expect(page.get_by_label("Goal")).to_have_value("max")
    expect(page.get_by_label("Bounds 1")).to_have_value("")
    assert not re.search(r"--[a-z]|in Python", page.locator("body > div").last.text_content())
    outputs = client.call("GET", "study")["outputs"]
    assert {"best.csv", "flags.csv", "model.npz", "batch-1.csv", "labels.jsonl"} < {*outputs}
    assert all(client.send("GET", f"/{name}")[2] for name in outputs)


def test_twenty_classes_leave_a_picture_in_sight_on_a_phone(serve, visit, tmp_path):
    imsave(tmp_path / "a.png", np.eye(5))
    study = new_study(tmp_path / "s", table=TABLE.with_columns(photo=pl.lit("a.png")))
    client = serve(study.folder)
    client.classes(*(f"{kind} {n}" for kind in ("oak", "maple") for n in range(10)))
    page = visit(client)
    page.set_viewport_size({"width": 360, "height": 740})
    shown(page)
    page.get_by_label("The folder of the pictures").fill(str(tmp_path))
    button(page, "Show").click()
    expect(page.locator("#row img")).to_have_js_property("naturalWidth", 5)
    picture, controls = (page.locator(name).bounding_box() for name in ("#row img", "#controls"))
    assert picture["height"] > 140
    assert picture["y"] + picture["height"] <= controls["y"]
    assert page.evaluate(_OUT_OF_SIGHT) == 0


def test_the_report_fits_a_phone_in_the_dark_and_tells_long_texts_apart(browser, tmp_path):
    chains = pl.Series([f"{'C' * 60}N{n:02}{'O' * 60}" for n in range(80)])
    table = REGIONS.with_columns(name=chains)
    study = Study.create(tmp_path / "s", table, "y", budget=30, goal="max", random_state=0)
    study.tell(study.pending, [NUMBERS[row] for row in study.pending])
    study.fit("linear")
    page = browser.new_page(viewport={"width": 360, "height": 700}, color_scheme="dark")
    page.set_content((study.folder / "report.html").read_text())
    names = page.locator("td[data-name=name]").all_inner_texts()
    assert len({*names}) == len(names) == 10
    assert page.evaluate(_OUT_OF_SIGHT) == 0
    colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert max(map(int, re.findall(r"\d+", colour))) < 40
    page.close()
