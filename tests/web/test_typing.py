"""What is typed and tapped reaches the store, in order, however slow the server is."""

import time
from collections import defaultdict
from random import Random
from unittest.mock import patch

import pytest
from playwright.sync_api import expect

from fewlabels import Study
from fewlabels._web.study_api import StudyApi
from tests.web.browsing import button, cell, enter, settle, shown
from tests.web.serving import labels_of, new_study


def in_order(study):
    """The rows in the order in which one tab gets them."""
    return [slot.row for slot in study.worklist().slots]


def tap(page, name, moment):
    """The tap carries its own time, which a busy machine cannot change."""
    box = page.locator("#answer").get_by_role("button", name=name).bounding_box()
    session = page.context.new_cdp_session(page)
    event = {"x": box["x"] + 9, "y": box["y"] + 9, "timestamp": moment, "clickCount": 1}
    for kind in "mousePressed", "mouseReleased":
        session.send("Input.dispatchMouseEvent", event | {"type": kind, "button": "left"})


def test_a_balance_may_type_past_the_rows_at_hand_and_past_the_batch(serve, visit, gate, tmp_path):
    study = new_study(tmp_path / "s", 9, task="regression")
    page, values = visit(serve(study.folder)), [125.3, 118.7, *range(7)]
    shown(page)
    page.locator("h1").click()
    gate.clear()
    page.keyboard.type("".join(f"{value}\n" for value in [*values, 99]) + "unknown")
    expect(page.locator("#rest")).to_contain_text("will go to the next rows")
    gate.set()
    expect(page.locator("#refused")).to_contain_text("Not saved: 99. No row was waiting")
    expect(page.get_by_label("y", exact=True)).to_have_value("unknown")
    button(page, "Discard").click()
    settle(page)
    assert labels_of(study) == {row: [n] for row, n in zip(in_order(study), values, strict=True)}


def test_words_are_text_and_a_refused_label_holds_up_no_other(serve, visit, tmp_path):
    study = new_study(tmp_path / "s", 12)
    page, rows = visit(serve(study.folder)), in_order(study)
    shown(page)
    with patch.object(StudyApi, "save", side_effect=RuntimeError("Broken.")):
        enter(page, 1)
        expect(page.locator("#refused")).to_contain_text("Broken.")
    page.keyboard.type("2\nunknown\nn/a\nsample lost\n6\n7\n")
    expect(page.locator("#count")).to_have_text("4 of 12")
    page.reload()
    expect(page.locator("#refused form")).to_have_count(3)
    page.get_by_label(f"Change y for row {rows[2] + 1}", exact=True).fill("3")
    page.keyboard.press("Enter")
    page.locator("#refused form", has_text="sample lost").get_by_text("Discard").click()
    button(page, "Save again").click()
    settle(page)
    expected = [[1], [2], [3], [], None, [6], [7]]
    assert labels_of(study) == {
        row: own for row, own in zip(rows, expected, strict=False) if own is not None
    }
    assert len(study.worklist().batches) == 1


def test_a_first_word_neither_takes_the_field_away_nor_makes_classes_of_numbers(
    serve, visit, tmp_path
):
    study = new_study(tmp_path / "s")
    page, rows = visit(serve(study.folder)), in_order(study)
    shown(page)
    page.keyboard.type("red\nbl")
    expect(button(page, "red")).to_be_visible()
    page.keyboard.type("ue\n125.3\n")
    expect(page.locator("#refused")).to_contain_text("the labels so far are words")
    page.keyboard.press("Alt+u")
    settle(page)
    assert labels_of(study) == {rows[0]: ["red"], rows[1]: ["blue"]}


def test_a_double_tap_gives_one_label_and_a_class_keeps_its_key(serve, visit, tmp_path):
    study = new_study(tmp_path / "s", 20)
    client = serve(study.folder)
    client.classes("2", "0")
    page, other = visit(client), visit(client)
    first = shown(page)
    shown(other)
    for tab, name in (other, "cat"), (page, "dog"):
        tab.keyboard.press("a")
        enter(tab, name)
        expect(tab.get_by_role("dialog")).to_be_hidden()
    now = time.time()
    for delay in 0, 0.15:
        tap(page, "0", now + delay)
    expected = {(row := first): [0]}
    for key, name in ("2", 2), ("1", "cat"), ("3", "dog"):
        expected[row := shown(page, row)] = [name]
        page.keyboard.press(key)
    settle(page)
    assert labels_of(study) == expected


def test_the_table_cancels_and_undoes(serve, visit, gate, tmp_path):
    study = new_study(tmp_path / "s", task="regression")
    client = serve(study.folder)
    page = visit(client)
    row = shown(page)
    enter(page, 5)
    settle(page)
    page.keyboard.press("Alt+t")
    expect(cell(page, row)).to_have_value("5")
    cell(page, row).fill("12")
    page.keyboard.press("Escape")
    expect(cell(page, row)).to_have_value("5")
    gate.clear()
    for text in "6", "7; 7; 8":
        cell(page, row).fill(text)
        page.keyboard.press("Enter")
    gate.set()
    settle(page)
    assert labels_of(study) == {row: [7, 7, 8]}
    for text, left in ("6", {row: [6]}), ("5", {row: [5]}), ("", {}):
        page.keyboard.press("Alt+u")
        expect(cell(page, row)).to_have_value(text)
        assert labels_of(study) == left

    cell(page, row).fill("9")
    page.keyboard.press("Enter")
    settle(page)
    client.save({row: 10}, "bob", replaces=client.table()[row]["ids"])
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#refused")).to_contain_text("has been changed since")
    assert labels_of(study) == {row: [10]}


@pytest.mark.parametrize(("seed", "classes"), [(0, []), (1, ["ant", "bee", "cat"])])
def test_the_store_holds_what_two_tabs_gave_at_random(
    serve, visit, monkeypatch, tmp_path, seed, classes
):
    """Each tab's model is its stack of steps. A label goes to the row that its tab had on show."""
    study = new_study(tmp_path / "s", 70, task="classification" if classes else "regression")
    random, delays = Random(seed), Random(seed)

    def slowly(method):
        def slow(*arguments):
            time.sleep(delays.random() * 0.1)
            reply = method(*arguments)
            time.sleep(delays.random() * 0.1)
            return reply

        return slow

    for name in "save", "rows", "study":
        monkeypatch.setattr(StudyApi, name, slowly(getattr(StudyApi, name)))
    client = serve(study.folder)
    client.classes(*classes) if classes else None
    tabs, steps, typed = [visit(client), visit(client)], [[], []], defaultdict(list)
    start = time.time()
    for count in range(45):
        page, own = tabs[at := random.randrange(2)], steps[at]
        action = random.choice(["type"] * 5 + ["tap", "tap", "undo", "undo", "skip", "reload"])
        row, label = shown(page), random.choice(classes) if classes else count + 0.25
        if action == "reload":
            page.reload()
            own.clear()
        elif action == "undo" and own:
            page.keyboard.press("Alt+u")
            row, label = own.pop()
            typed[row].remove(label) if label is not None else None
            assert shown(page) == row
        elif action == "skip":
            page.keyboard.press("Alt+s")
            own.append((row, None))
        else:
            if not classes:
                page.keyboard.type(f"{label}\n" if action == "type" else str(label))
            if action != "type":
                # Each tap comes a second after the last by its own clock, so none is a double one.
                tap(page, label if classes else "Save", start + count)
            elif classes:
                page.keyboard.press(str(classes.index(label) + 1))
            own.append((row, label))
            typed[row].append(label)
    for page in tabs:
        settle(page)
    worklist = Study.open(study.folder).worklist()
    stored = {slot.row: [c.label for c in worklist.claims(slot, "y")] for slot in worklist.slots}
    assert sum(map(len, stored.values())) > 12
    assert {row: sorted(own) for row, own in stored.items() if own} == {
        row: sorted(own) for row, own in typed.items() if own
    }
