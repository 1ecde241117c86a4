"""Studies of pictures and of molecules that start on the page."""

import io

import numpy as np
import polars as pl
from PIL import Image
from playwright.sync_api import expect

from fewlabels import Study
from tests.helpers import draw_pictures
from tests.page.serving import given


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
