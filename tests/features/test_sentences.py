import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fewlabels
from fewlabels import InputError, Study
from fewlabels._features.column_encoders import column_encoder
from fewlabels._features.pretrained import Sentences
from fewlabels._tables.in_memory import as_table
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
    Sentences.name(None)
    return Sentences._paths(Sentences.default, may_download=False)


@pytest.fixture(scope="module")
def reference():
    """The same network under its own library."""
    from sentence_transformers import SentenceTransformer

    with warnings.catch_warnings(action="ignore"):
        return SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")


def vectors(texts, folder=None):
    table = as_table(pl.DataFrame({"text": texts}), "texts", {"text": "text"})[0]
    return column_encoder(Sentences.name(folder)).encode(table, "text")


def encoder_folder(folder, files, **settings):
    for path in files:
        (folder / path.name).symlink_to(path)
    for name, content in settings.items():
        path = folder / ("1_Pooling/config.json" if name == "pooling" else f"{name}.json")
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(content))
    return folder


def test_a_study_embeds_each_text_once_and_knows_words_that_no_label_had(files, encoded, run):
    pl.DataFrame({"text": TEXTS}).write_csv("pool.csv")
    run("select pool.csv --target y --embed --budget 16 --study s")
    assert sorted(encoded) == sorted(TEXTS)
    fill_in("s/batch-1.csv", KINDS)

    encoded.clear()
    run("fit s")
    NEW.write_csv("new.csv")
    run("predict s new.csv --out out.csv")
    assert [row["prediction"] for row in read_rows("out.csv")] == ["animal", "machine"] * 2
    assert encoded == NEW["text"].to_list()

    encoded.clear()
    Study.open("s").update(pl.DataFrame({"text": [*TEXTS, "We saw a camel"]}))
    assert encoded == ["We saw a camel"]
    encoded.clear()
    run("fit s")
    assert fewlabels.load("s/model.npz").predict({"text": "We saw a camel"}) == ["animal"]
    assert not encoded

    Path("s/embeddings.npz").write_text("damaged")
    encoded.clear()
    run("more s --budget 2")
    assert len(encoded) == 25


def test_a_text_has_the_same_vector_in_any_company(files, encoded):
    together = vectors([TEXTS[0], None, "very " * 2000, TEXTS[1]])
    assert np.allclose(np.linalg.norm(together, axis=1), 1, atol=1e-3)
    encoded.clear()
    assert np.allclose(vectors(TEXTS[:1])[0], together[0], atol=2e-4)


def test_an_encoders_own_pooling_and_length_give_its_own_librarys_vectors(
    files, reference, tmp_path
):
    texts = [TEXTS[0], "The cat slept. " * 70 + "Then a train came by at last. " * 20]
    assert np.allclose(vectors(texts), reference.encode(texts), atol=5e-4)
    flags = {"pooling_mode_mean_tokens": False, "pooling_mode_max_tokens": True}
    cases = [
        ("cls", 12, {"pooling_mode": "cls"}, {"sentence_bert_config": {"max_seq_length": 12}}),
        ("max", 300, flags, {"tokenizer_config": {"model_max_length": 300}}),
        (
            "lasttoken",
            512,
            {"pooling_mode_lasttoken": True},
            {"config": {"max_position_embeddings": 512}},
        ),
        (
            "mean",
            400,
            {"pooling_mode": ["mean"]},
            {"sentence_bert_config": {"max_seq_length": 400}},
        ),
    ]
    for mode, length, pooling, others in cases:
        # One folder serves all the cases, so no setting may get the vectors of another.
        (folder := tmp_path / "encoder").mkdir()
        encoder_folder(folder, files, pooling=pooling, **others)
        reference.max_seq_length = length
        reference[1] = type(reference[1])(384, pooling_mode=mode)
        assert np.allclose(vectors(texts, folder), reference.encode(texts), atol=5e-4), mode
        shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"pooling": {"pooling_mode": "weightedmean"}}, "the pooling weightedmean"),
        ({"pooling": {"pooling_mode": ["cls", "mean"]}}, "the pooling cls with mean"),
        ({"modules": [{"type": "models.Dense", "path": "2_Dense"}]}, "a Dense layer"),
        ({"config_sentence_transformers": {"default_prompt_name": "query"}}, "a prompt"),
    ],
)
def test_a_setting_that_is_not_followed_is_refused(files, tmp_path, settings, cause):
    with pytest.raises(InputError, match=cause):
        fewlabels.select(NEW, 2, embed=encoder_folder(tmp_path, files, **settings))


def test_a_name_stored_without_settings_keeps_its_vectors(files, tmp_path):
    """Such an encoder was mean-pooled over 256 tokens, as the default is."""
    folder = encoder_folder(tmp_path, files, pooling={"pooling_mode": "max"})
    stored, texts = Sentences.name(folder).rsplit(":", 2)[0], ["a cat " * 150 + "a bus " * 90]
    table = as_table(pl.DataFrame({"text": texts}), "texts")[0]
    assert np.array_equal(column_encoder(stored).encode(table, "text"), vectors(texts))


def test_the_default_is_fetched_at_its_pinned_revision(files, monkeypatch):
    asked = []
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *_, revision: asked.append(revision) or files[1]
    )
    Sentences.name(None)
    assert asked == [files[1].parent.name] * 2


def test_an_encoder_in_a_folder_serves_until_it_is_changed(files, encoded, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("It downloads.")
    )
    for path in files:
        shutil.copy(path, tmp_path)
    chosen = fewlabels.select(pl.DataFrame({"text": TEXTS}), 16, embed=tmp_path, random_state=0)
    fewlabels.save(fewlabels.fit(chosen, KINDS[chosen.rows]), tmp_path / "model.npz")
    encoded.clear()
    model = fewlabels.load(tmp_path / "model.npz")
    assert model.predict(NEW).tolist() == ["animal", "machine"] * 2

    column_encoder.cache_clear()
    (tmp_path / "model.onnx").write_text("no network")
    with pytest.raises(InputError, match="has changed since"):
        model.predict(NEW)
    with pytest.raises(InputError, match="cannot be used"):
        fewlabels.select(NEW, 2, embed=tmp_path)
    with pytest.raises(InputError, match="is not the folder of a text encoder"):
        fewlabels.select(NEW, 2, embed=tmp_path / "gone")


def test_a_stored_model_downloads_nothing(files, encoded, monkeypatch):
    chosen = fewlabels.select(pl.DataFrame({"text": TEXTS}), 16, embed=True, random_state=0)
    model = fewlabels.fit(chosen, KINDS[chosen.rows])
    with pytest.raises(InputError, match="nothing to embed"):
        fewlabels.select(np.eye(5), 2, embed=True)
    column_encoder.cache_clear()
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("It downloads.")
    )
    with pytest.raises(InputError, match="nothing is downloaded unasked"):
        model.predict(NEW)


def test_a_replay_embeds_each_text_once(files, encoded, run):
    pl.DataFrame({"text": TEXTS, "y": KINDS}).write_csv("t.csv")
    said = run("replay t.csv --target y --budget 12 --model linear --seeds 5 --embed --json")
    assert sorted(encoded) == sorted(TEXTS)
    # No two rows share a noun, so words alone would miss half of the twelve without a label.
    assert json.loads(said.out)["chosen"][-1]["error_rate"] <= 2 / 24
