import threading

import pytest

from fewlabels._cli.page_commands import PageCommands
from fewlabels._models.kinds import KINDS
from fewlabels._web import refits
from fewlabels._web.refits import PageSettings
from fewlabels._web.server import Server
from fewlabels._web.study_api import StudyApi
from tests.web.serving import Client


@pytest.fixture
def serve(monkeypatch, blank_plots):
    """Serve a folder on a free port. Only with ``fits`` is it fitted, linearly and on a thread."""
    running, fitted, fitting = [], set(), threading.Lock()

    def fit(fitter, given):
        settings = fitter.settings
        with fitting:
            is_wanted = settings.folder in fitted
            return refits.summarize_fit(settings.open(), settings, given) if is_wanted else []

    def serve(folder, fits=False, port=0, host="127.0.0.1", **settings):
        fitted.update([folder] * fits)
        server = Server(PageSettings(folder, PageCommands(), **settings), host, port)
        thread = threading.Thread(target=server.run)
        thread.start()
        client = Client(server.address)
        client.stop = lambda: (server.stop(), thread.join())
        running.append(client)
        return client

    monkeypatch.setitem(KINDS, "auto", KINDS["linear"])
    monkeypatch.setattr(refits.Fitter, "__call__", fit)
    yield serve
    for client in running:
        client.stop()
    with fitting:
        fitted.clear()


@pytest.fixture(scope="module")
def browser():
    # The tests of the routes also run where Playwright is not installed.
    from playwright.sync_api import sync_playwright

    from tests.web.browsing import launch

    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def visit(browser, serve):
    """Open a tab. No page may raise an error, show an alert or call another address."""
    context, faults, served = browser.new_context(), [], []
    context.set_default_timeout(60_000)
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    context.on("console", lambda note: "Failed to load" in note.text or faults.append(note.text))
    context.on("request", lambda r: r.url.startswith(tuple(served)) or faults.append(r.url))

    def visit(client):
        served.append(f"http://127.0.0.1:{client.port}/")
        page = context.new_page()
        page.goto(client.address)
        return page

    yield visit
    context.close()
    assert faults == []


@pytest.fixture
def gate(monkeypatch):
    """While it is cleared, the server takes no label and hands out no row."""
    gate = threading.Event()
    gate.set()
    for name in "save", "rows":
        method = getattr(StudyApi, name)
        monkeypatch.setattr(StudyApi, name, lambda *own, m=method: gate.wait(120) and m(*own))
    yield gate
    gate.set()
