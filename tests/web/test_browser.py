"""The page in a real browser. Without one these tests fail, and ``make test`` installs one."""

import re

import numpy as np
import polars as pl
from matplotlib.image import imsave
from playwright.sync_api import expect

from fewlabels import Study
from tests.helpers import failing_disk, fill_in
from tests.web.browsing import button, enter, paste, settle, shown
from tests.web.serving import CLASSES, NUMBERS, TABLE, journal, labels_of, new_study

MARKUP = "<img src=x onerror=alert(1)></script>"


def test_a_whole_batch_of_classes_from_the_keyboard(serve, visit, tmp_path):
    prose = [f"{MARKUP} Message {n} " + "of many words " * 9 for n in range(80)]
    table = TABLE.with_columns(pl.Series(MARKUP, prose))
    study = new_study(
        tmp_path / "s", 10, table=table, task="classification", ignore=MARKUP, show=MARKUP
    )
    page = visit(serve(study.folder, fits=True))
    first = shown(page)
    expect(page.locator(".prose")).to_have_text(prose[first])
    for name in MARKUP, "low":
        page.keyboard.press("a")
        enter(page, name)
        expect(page.get_by_role("dialog")).to_be_hidden()
        expect(page.get_by_role("button", name=name)).to_be_visible()

    page.keyboard.press("1")
    shown(page, first)
    page.keyboard.press("u")
    expect(page.locator("#row h2")).to_have_text(f"Row {first + 1}")
    page.keyboard.press("s")
    failed = shown(page, first)
    page.keyboard.press("r")
    enter(page, "unreadable")
    page.keyboard.press("x")
    done = [failed]
    for _ in range(8):
        done.append(shown(page, done[-1]))
        page.keyboard.press("1" if CLASSES[done[-1]] == "high" else "2")
    page.get_by_role("button", name="Go through them again").press("Enter")
    assert shown(page) == first
    expect(page.locator(".guess")).to_be_hidden()
    page.keyboard.press("g")
    expect(page.locator(".guess")).to_contain_text("The model guesses")
    page.keyboard.press("2")

    expect(page.get_by_role("heading", name="Batch 1 is done")).to_be_visible()
    settle(page)
    expected = {row: [MARKUP if CLASSES[row] == "high" else "low"] for row in done}
    assert labels_of(study) == expected | {failed: [], first: ["low"]}
    assert [line["row"] for line in journal(study) if line.get("remark")] == [failed]
    expect(page.locator("#rest")).to_contain_text("Label more?")
    expect(page.locator(".headline")).to_contain_text("Wrong on about")
    expect(page.get_by_role("img", name=re.compile("error rate.* at 9$"))).to_be_visible()
    page.keyboard.press("n")
    enter(page, 3)
    expect(page.locator("#count")).to_have_text("0 of 3")
    assert shown(page) in study.pending
    with page.expect_popup() as report:
        page.get_by_role("link", name="Open the report").click()
    expect(report.value.get_by_text("How good is the model?")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_text("Downloads").click()
        page.get_by_role("link", name="predictions.csv").click()
    assert download.value.suggested_filename == "predictions.csv"


def test_from_a_table_to_labels_for_several_targets_on_a_phone(serve, visit, tmp_path):
    TABLE.write_csv(tmp_path / "samples.csv")
    page = visit(serve(tmp_path / "new"))
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator("#file").set_input_files(tmp_path / "samples.csv")
    expect(page.locator("#columns")).to_contain_text("used as a number")
    page.get_by_label("The part of the column name").select_option("id")
    page.get_by_label("Target:").fill("mass")
    page.get_by_role("button", name="Another target").click()
    page.get_by_label("Target 2").fill("colour")
    page.get_by_label("Rows in the batch").fill("6")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("button", name="Start labelling").click()

    first = shown(page, ids=TABLE["name"])
    enter(page, "<0.5")
    enter(page, "red")
    second = shown(page, first, ids=TABLE["name"])
    expect(page.get_by_role("button", name="red", exact=True)).to_be_visible()
    enter(page, "12 kg")
    button(page, "red").click()
    expect(page.locator("#refused")).to_contain_text("'12 kg' is not a number")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_label("Change mass").fill("12")
    page.keyboard.press("Enter")
    settle(page)
    fields = "[...document.querySelectorAll('input, select')]"
    assert page.evaluate(f"{fields}.every(e => e.labels.length || e.ariaLabel)")
    study = Study.open(tmp_path / "new")
    assert labels_of(study, "mass") == {first: ["<0.5"], second: [12.0]}
    assert labels_of(study, "colour") == {first: ["red"], second: ["red"]}


def test_the_table_takes_a_pasted_column_corrections_and_a_choice(serve, visit, tmp_path):
    study = new_study(tmp_path / "s", 5)
    rows, page = study.pending.tolist(), visit(serve(study.folder))
    shown(page)
    page.get_by_role("button", name="All labels").click()
    cells = [page.get_by_label(f"y for row {row + 1}", exact=True) for row in rows]
    paste(cells[1], f"y\r\n{NUMBERS[rows[1]]}\r\n\r\n7\r\n8\r\n")
    page.get_by_role("button", name="Save them").click()
    expect(cells[4]).to_have_value("8")
    for cell, text in (cells[3], "70"), (cells[4], ""):
        cell.fill(text)
        cell.press("Enter")
    settle(page)
    assert labels_of(study) == {rows[1]: [NUMBERS[rows[1]]], rows[3]: [70.0]}

    fill_in(study.folder / "batch-1.csv", NUMBERS)
    page.get_by_role("button", name="Compare them").click()
    expect(page.locator(".labels tbody tr").first).to_contain_text("batch-1.csv")
    page.get_by_role("button", name="Keep 70").click()
    expect(page.locator("#conflicts")).to_be_hidden()
    assert labels_of(study)[rows[3]] == [70.0]


def test_nothing_is_lost_to_a_full_disk_or_a_restart(serve, visit, tmp_path):
    study = new_study(tmp_path / "s", 12)
    client = serve(study.folder)
    client.classes("yes", "no")
    page = visit(client)
    first = shown(page)
    with failing_disk():
        page.keyboard.press("1")
        expect(page.locator("#unsaved")).to_contain_text(re.compile("No space.*yes for row"))
        next_one = shown(page, first)
        page.keyboard.press("2")
        expect(page.locator("#saved")).to_have_text("Not saved")
        assert labels_of(study) == {}
    settle(page)
    assert labels_of(study) == {first: ["yes"], next_one: ["no"]}

    second = shown(page, first, next_one)
    client.stop()
    page.keyboard.press("2")
    expect(page.locator("#unsaved")).to_contain_text("does not answer")
    page.close()
    page = visit(serve(study.folder, port=client.port))
    expect(page.locator("#last")).to_contain_text("Saved what was left from before")
    assert labels_of(study) == {first: ["yes"], next_one: ["no"], second: ["no"]}
    page.reload()
    expect(page.locator("#count")).to_have_text("3 of 12")


def test_two_tabs_get_different_rows_and_their_pictures(serve, visit, tmp_path):
    imsave(tmp_path / "a b#.png", np.eye(5))
    TABLE.with_columns(photo=pl.lit("a b#.png")).write_csv(tmp_path / "pool.csv")
    study = new_study(tmp_path / "s", table=tmp_path / "pool.csv")
    client = serve(study.folder, second_opinion=0.5)
    one = visit(client)
    one.get_by_label("Your name").fill("Ann")
    one.keyboard.press("Enter")
    one.get_by_role("button", name="Show pictures from").click()
    expect(one.locator("#row img")).to_have_js_property("naturalWidth", 5)
    first, other = shown(one), visit(client)
    second = shown(other)
    assert first != second
    enter(other, 5)
    settle(other)
    assert [(line["row"], line["who"]) for line in journal(study)] == [(second, "Ann")]
