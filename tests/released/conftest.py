import pytest

from fewlabels._features.column_encoders import column_encoder
from fewlabels._features.pretrained import Network


@pytest.fixture
def no_encoder(monkeypatch):
    """A study keeps the vectors of its texts, so it must open where the encoder is not."""
    column_encoder.cache_clear()
    monkeypatch.setattr(Network, "_paths", lambda *_, **__: pytest.fail("It needs the encoder."))
    yield
    column_encoder.cache_clear()
