import json
import shutil
import struct
import unicodedata
import zlib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

import fewlabels
from fewlabels import InputError, Study
from fewlabels._features.column_encoders import column_encoder
from fewlabels._features.pretrained import Pictures
from fewlabels._storage import pool_cache
from fewlabels._study.pool import features as embeddings
from fewlabels._tables.formats.pictures import read_picture
from fewlabels._tables.in_memory import as_table
from tests.helpers import draw_pictures, fill_in, read_rows

pytestmark = pytest.mark.usefixtures("blank_plots")


def vectors(paths, folder=None):
    table = as_table(pl.DataFrame({"path": list(map(str, paths))}), "paths")[0]
    return column_encoder(Pictures.name(folder)).encode(table, "path")


def write_huge_header(path, side):
    Image.new("1", (1, 1)).save(path)
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])


def test_a_folder_goes_through_the_commands_and_each_picture_is_embedded_once(encoded, run):
    names, kinds = draw_pictures(Path("photos"), 12)
    assert "--embed" in run("select photos --target y --budget 4 --study s", status=2).err
    run("select photos --target y --embed --budget 4 --study s")
    assert encoded == names
    assert all(
        r["picture"] == names[int(r["pool_row"]) - 1] for r in fill_in("s/batch-1.csv", kinds)
    )

    encoded.clear()
    run("more s --budget 4")
    fill_in("s/batch-2.csv", kinds)
    run("fit s")
    assert not encoded
    assert [(r["picture"], r["prediction"]) for r in read_rows("s/predictions.csv")] == [
        *zip(names, kinds, strict=True)
    ]

    # The same names now stand for the other kind.
    _, others = draw_pictures(Path("new"), 4, first=1)
    Path("new/3.png").write_bytes(Path("new/00.png").read_bytes()[:200])
    assert "'3.png'" in run("predict s new --out out.csv").err
    assert [row["prediction"] for row in read_rows("out.csv")] == [*others, ""]
    encoded.clear()
    with pytest.warns(UserWarning, match="'3.png'"):
        assert fewlabels.load("s/model.npz").predict(fewlabels.scan("new"))[:4].tolist() == others

    encoded.clear()
    shutil.copy("new/00.png", "photos/added.png")
    Path("photos", read_rows("s/batch-1.csv")[0]["picture"]).unlink()
    assert "fewlabels update" in run("fit s", status=2).err
    run("update s photos")
    run("fit s")
    assert encoded == ["added.png"]
    assert read_rows("s/predictions.csv")[-1]["prediction"] == others[0]
    assert fewlabels.load("s/model.npz").n_labels == 7


def test_paths_start_at_a_files_folder_and_at_a_frames_current_one(encoded, run, monkeypatch):
    names, kinds = draw_pictures(Path("data/photos"), 10)
    table = pl.DataFrame({"file": [f"photos/{name}" for name in names], "y": kinds})
    table.write_csv("data/t.csv")
    said = run("replay data/t.csv --target y --budget 6 --model linear --seeds 5 --embed --json")
    assert json.loads(said.out)["chosen"][-1]["error_rate"] == 0
    monkeypatch.setattr(pool_cache, "LEAST_BYTES", 0)
    run("select data/t.csv --target z --ignore y --embed --budget 2 --study cached")
    assert "Left out" not in run("more cached --budget 2").err
    assert Path("cached/.cache/pool.zip").exists()
    with pytest.raises(InputError, match=r"no such file.*starts at the current folder"):
        fewlabels.select(table.drop("y"), 4, embed=True)

    monkeypatch.chdir("data")
    study = Study.create("../s", table.drop("y"), "y", embed=True, budget=6, random_state=0)
    study.tell(rows := study.pending, np.array(kinds)[rows])
    monkeypatch.chdir("..")
    encoded.clear()
    run("fit s")
    run("predict s data/photos --out out.csv")
    assert [(row["file"], row["prediction"]) for row in read_rows("out.csv")] == [
        *zip(names, kinds, strict=True)
    ]
    assert not encoded


def test_a_study_keeps_pictures_texts_and_molecules_together(encoded, run):
    names, _ = draw_pictures(Path(), 6)
    texts, smiles = [f"a part of lot {n}" for n in range(6)], ["C" * n + "O" for n in range(6)]
    pl.DataFrame({"picture": names, "remark": texts, "smiles": smiles}).write_csv("pool.csv")
    run("select pool.csv --target y --embed --molecules smiles --budget 2 --study s")
    assert sorted(encoded) == sorted(names + texts + smiles)
    encoded.clear()
    run("more s --budget 2")
    assert not encoded


@pytest.mark.parametrize("is_killed", [False, True])
def test_an_interrupted_start_goes_on_where_it_stopped(encoded, tmp_path, monkeypatch, is_killed):
    names, _ = draw_pictures(tmp_path / "photos", 10)

    def until_the_ninth(path):
        if path.name == names[8]:
            if is_killed:
                patch.setattr(embeddings, "_write", lambda *_: None)
            raise KeyboardInterrupt
        return read_picture(path)

    with monkeypatch.context() as patch:
        patch.setattr("fewlabels._features.pretrained.read_picture", until_the_ninth)
        patch.setattr(embeddings, "_SAVE_SECONDS", -1 if is_killed else np.inf)
        with pytest.raises(KeyboardInterrupt):
            Study.create(tmp_path / "s", tmp_path / "photos", "y", embed=True)
    encoded.clear()
    Study.create(tmp_path / "s", tmp_path / "photos", "y", embed=True)
    assert encoded == names[8:]
    assert len(np.load(tmp_path / "s/embeddings.npz")["vectors"]) == 10


def test_unreadable_and_huge_files_are_named_and_left_out(tmp_path):
    names, _ = draw_pictures(tmp_path, 3)
    (tmp_path / "more").mkdir()
    accented = unicodedata.normalize("NFD", "more/é.PNG")
    for name in accented, ".hidden.png":
        shutil.copy(tmp_path / names[0], tmp_path / name)
    (tmp_path / "cut.png").write_bytes((tmp_path / names[0]).read_bytes()[:200])
    for name in "text.jpg", "phone.heic":
        (tmp_path / name).write_text("no picture")
    for side in 9_000, 12_000, 60_000:
        write_huge_header(tmp_path / f"{side}.png", side)
    pool = fewlabels.scan(tmp_path)
    assert pool.take(range(len(pool)))["picture"].to_list() == [*names, "cut.png", accented]
    chosen = fewlabels.select(pool, 4, embed=True, random_state=0)
    assert chosen.rows.tolist() == [0, 1, 2, 4]
    notes = " ".join(chosen.notes)
    assert "80 million pixels: '12000.png', '60000.png' and '9000.png'" in notes
    assert all(f"'{name}'" in notes for name in ("cut.png", "text.jpg", "phone.heic"))


def test_a_study_among_its_pictures_is_no_part_of_them(run):
    draw_pictures(Path(), 3)
    run("select . --target y --embed --budget 1 --study s")
    assert "Left out" not in run("more s --budget 1").err


def test_a_picture_is_read_as_a_person_sees_it(tmp_path):
    seen = np.zeros((4, 6), np.uint8)
    seen[0, :3], seen[3] = 255, 102
    exif = Image.Exif()
    exif[0x0112] = 6  # To be turned clockwise.
    Image.fromarray(np.rot90(seen)).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(seen.astype(np.uint16) * 16).save(tmp_path / "deep.tif")
    Image.fromarray(np.dstack([0 * seen, 255 - seen])).save(tmp_path / "ink.png")
    for path in tmp_path.iterdir():
        assert np.array_equal(read_picture(path), np.dstack([seen] * 3)), path.name


def test_the_vectors_are_those_of_the_encoders_own_library(tmp_path):
    import torch
    from transformers import AutoImageProcessor, AutoModel

    paths = [tmp_path / name for name in draw_pictures(tmp_path, 2)[0]]
    ours, pictures = vectors(paths), [Image.open(path).convert("RGB") for path in paths]
    home = Pictures._paths(Pictures.default, may_download=False)[0].parent
    network = AutoModel.from_pretrained(home)

    def theirs(pixels):
        with torch.no_grad():
            return torch.nn.functional.normalize(network(pixels).last_hidden_state[:, 0]).numpy()

    side = int(Pictures.name(None).rpartition(":")[2])
    scaled = np.array([each.resize((side, side), Image.BICUBIC) for each in pictures]) / 255
    pixels = (scaled - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    assert np.allclose(ours, theirs(torch.tensor(pixels).permute(0, 3, 1, 2).float()), atol=3e-3)
    # In a folder, it takes its own steps: 224 pixels from the middle.
    own = AutoImageProcessor.from_pretrained(home)(pictures, return_tensors="pt").pixel_values
    assert np.allclose(vectors(paths, home), theirs(own), atol=1e-3)


def test_an_encoder_that_lacks_weights_is_refused(tmp_path):
    draw_pictures(tmp_path / "photos", 2)
    Pictures.name(None)
    for path in Pictures._paths(Pictures.default, may_download=False):
        shutil.copy(path, tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 13}))
    with pytest.raises(InputError, match="has no weights for"):
        fewlabels.select(fewlabels.scan(tmp_path / "photos"), 1, embed=tmp_path)


def test_only_what_is_asked_for_and_needed_is_downloaded(tmp_path, monkeypatch):
    draw_pictures(tmp_path, 4)
    chosen = fewlabels.select(fewlabels.scan(tmp_path), 4, embed=True)
    model, asked = fewlabels.fit(chosen, ["a", "b"] * 2), []
    column_encoder.cache_clear()
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda r, *_, **__: asked.append(r))
    with pytest.raises(InputError, match="nothing is downloaded unasked"):
        model.predict(fewlabels.scan(tmp_path))
    with pytest.raises(InputError, match="need --embed"):
        fewlabels.select(fewlabels.scan(tmp_path), 2)
    assert not asked
    with pytest.raises(InputError, match="could not be downloaded"):
        fewlabels.select(fewlabels.scan(tmp_path), 2, embed=True)
    assert asked == ["facebook/dinov2-small"]
