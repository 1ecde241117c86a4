import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from fewlabels._cli.main import main
from fewlabels._pools import pool
from fewlabels._tables import pieces, reader

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Tests already run on every core, and their matrices are small.
threadpool_limits(1)

# Collecting doctests would run the scripts that made the fixtures.
collect_ignore = ["fixtures"]


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder. It must succeed unless ``status`` says otherwise."""
    monkeypatch.chdir(tmp_path)

    def run(command, *more, status=0):
        outcome = Outcome(main([*command.split(), *map(str, more)]), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture
def refused(run):
    """Run a command that must end in one message and leave every file as it was."""

    def files():
        paths = (path for path in Path().rglob("*") if path.name != ".lock")
        return {path: path.is_file() and path.read_bytes() for path in paths}

    def refused(command, *more):
        before = files()
        outcome = run(command, *more, status=2)
        assert not outcome.out
        assert outcome.err.count("Error: ") == 1
        assert files() == before
        return outcome.err

    return refused


@pytest.fixture
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real files are not in ../shared/data")
    return folder


@pytest.fixture
def real_tables(shared_data):
    return shared_data / "regression"


@pytest.fixture
def encoded(monkeypatch):
    """The cells that reach an encoder. ``clear`` also forgets vectors, as a new process would."""
    from fewlabels._features import column_encoders as own

    made = []

    class Cells(list):
        def clear(self):
            super().clear()
            for encoder in made:
                encoder.known.clear()
                encoder.faults.clear()

    def watched(encode):
        return lambda self, new, folder: cells.extend(new) or encode(self, new, folder)

    cells, start = Cells(), own.ColumnEncoder.__init__
    monkeypatch.setattr(own.ColumnEncoder, "__init__", lambda e, n: made.append(e) or start(e, n))
    for method in own.Sentences, own.Pictures, own.Molecules:
        monkeypatch.setattr(method, "encode", watched(method.encode))
    own.column_encoder.cache_clear()
    return cells


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("fewlabels._report.page.report_html", lambda *_: "")


@pytest.fixture
def blank_plots(monkeypatch):
    """Rendering is a third of a small fit's time, and tests of the report cover it."""
    monkeypatch.setattr("fewlabels._report.plots.png", lambda _figure: b"")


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
