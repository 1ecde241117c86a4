import pytest

from fewlabels._features.encoding import sentences


@pytest.fixture
def no_encoder(monkeypatch):
    """A study keeps the vectors of its texts, so it must open where the encoder is not."""
    sentences.sentence_encoder.cache_clear()
    monkeypatch.setattr(sentences, "_paths", lambda *_, **__: pytest.fail("It needs the encoder."))
    yield
    sentences.sentence_encoder.cache_clear()
