import signal

import pytest

from fewlabels._pools import pool
from fewlabels._tables import pieces, reader


@pytest.fixture
def small_pieces(monkeypatch):
    """Stream a table of a few thousand rows as if it had millions."""
    monkeypatch.setattr(pieces, "PIECE_CELLS", 8000)
    monkeypatch.setattr(reader, "WHOLE_BYTES", 0)
    monkeypatch.setattr(reader, "TEXT_BYTES", 60_000)
    monkeypatch.setattr(pool, "_BLOCK_CELLS", 1)


@pytest.fixture(autouse=True)
def ctrl_c_works():
    """A shell starts a background job with Ctrl-C ignored, and its children inherit that."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
