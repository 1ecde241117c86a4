import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fewlabels
from fewlabels import InputError, Study
from fewlabels._features.encoding import sentences
from tests.helpers import fill_in, read_rows

pytestmark = pytest.mark.usefixtures("blank_plots")

ANIMALS = "dog cat horse sheep rabbit tiger mouse goat wolf bear deer fox"
MACHINES = "truck train bus tractor airplane motorcycle van tram ferry taxi helicopter jeep"
TEXTS = [f"We saw a {noun}" for noun in f"{ANIMALS} {MACHINES}".split()]
KINDS = np.repeat(["animal", "machine"], 12)
# No word tells these apart, since the pool has none of their nouns.
NEW = pl.DataFrame({"text": ["We saw a lion", "We saw a locomotive", "A zebra ran", "A lorry"]})


@pytest.fixture(scope="module")
def files():
    try:
        sentences.named_encoder(True)
    except InputError as error:
        pytest.skip(str(error))
    return sentences._paths(sentences.DEFAULT, may_download=False)


@pytest.fixture
def embedded(monkeypatch):
    """The texts that reach the network. ``clear`` also forgets as a new process would."""

    class Texts(list):
        def clear(self):
            super().clear()
            sentences.sentence_encoder.cache_clear()

    texts, learn = Texts(), sentences.SentenceEncoder._learn
    monkeypatch.setattr(
        sentences.SentenceEncoder,
        "_learn",
        lambda e, new: texts.extend(new.values()) or learn(e, new),
    )
    texts.clear()
    return texts


def test_a_study_embeds_each_text_once_and_knows_words_that_no_label_had(files, embedded, run):
    pl.DataFrame({"text": TEXTS}).write_csv("pool.csv")
    run("select pool.csv --target y --embed --budget 16 --study s")
    assert sorted(embedded) == sorted(TEXTS)
    fill_in("s/batch-1.csv", KINDS)

    embedded.clear()
    run("fit s")
    NEW.write_csv("new.csv")
    run("predict s new.csv --out out.csv")
    assert [row["prediction"] for row in read_rows("out.csv")] == ["animal", "machine"] * 2
    assert embedded == NEW["text"].to_list()

    embedded.clear()
    Study.open("s").update(pl.DataFrame({"text": [*TEXTS, "We saw a camel"]}))
    assert embedded == ["We saw a camel"]
    embedded.clear()
    run("fit s")
    assert fewlabels.load("s/model.npz").predict({"text": "We saw a camel"}) == ["animal"]
    assert not embedded

    Path("s/embeddings.npz").write_text("damaged")
    embedded.clear()
    run("more s --budget 2")
    assert len(embedded) == 25


def test_a_text_has_the_same_vector_in_any_company(files, embedded):
    def vectors(texts):
        embedded.clear()
        return sentences.sentence_encoder(sentences.named_encoder(True)).encode(pl.Series(texts))

    together = vectors([TEXTS[0], None, "very " * 2000, TEXTS[1]])
    assert np.allclose(np.linalg.norm(together, axis=1), 1, atol=1e-3)
    assert np.allclose(vectors(TEXTS[:1])[0], together[0], atol=2e-4)


def test_an_encoder_in_a_folder_serves_until_it_is_changed(files, embedded, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: pytest.fail("It downloads."))
    for path in files:
        shutil.copy(path, tmp_path)
    chosen = fewlabels.select(pl.DataFrame({"text": TEXTS}), 16, embed=tmp_path, random_state=0)
    fewlabels.save(fewlabels.fit(chosen, KINDS[chosen.rows]), tmp_path / "model.npz")
    embedded.clear()
    model = fewlabels.load(tmp_path / "model.npz")
    assert model.predict(NEW).tolist() == ["animal", "machine"] * 2

    embedded.clear()
    (tmp_path / "model.onnx").write_text("no network")
    with pytest.raises(InputError, match="has changed since"):
        model.predict(NEW)
    with pytest.raises(InputError, match="cannot be used"):
        fewlabels.select(NEW, 2, embed=tmp_path)
    with pytest.raises(InputError, match="is not the folder of a sentence encoder"):
        fewlabels.select(NEW, 2, embed=tmp_path / "gone")


def test_a_stored_model_downloads_nothing(files, embedded, monkeypatch):
    chosen = fewlabels.select(pl.DataFrame({"text": TEXTS}), 16, embed=True, random_state=0)
    model = fewlabels.fit(chosen, KINDS[chosen.rows])
    with pytest.raises(InputError, match="nothing to embed"):
        fewlabels.select(np.eye(5), 2, embed=True)
    embedded.clear()
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: pytest.fail("It downloads."))
    with pytest.raises(InputError, match="nothing is downloaded unasked"):
        model.predict(NEW)


def test_a_replay_embeds_each_text_once(files, embedded, run):
    pl.DataFrame({"text": TEXTS, "y": KINDS}).write_csv("t.csv")
    said = run("replay t.csv --target y --budget 12 --model linear --seeds 5 --embed --json")
    assert sorted(embedded) == sorted(TEXTS)
    # No two rows share a noun, so words alone would miss half of the twelve without a label.
    assert json.loads(said.out)["chosen"][-1]["error_rate"] <= 2 / 24
