import threading

import pytest

from fewlabels._web import refits
from fewlabels._web.server import Server
from fewlabels._web.settings import Settings
from tests.page.serving import Client


@pytest.fixture
def serve(monkeypatch, blank_plots):
    """Serve a folder on a free port. Only with ``fits`` is it fitted, and then on a thread."""
    running, fitted, fitting = [], set(), threading.Lock()

    def fit(fitter):
        settings = fitter.settings
        with fitting:
            is_wanted = settings.folder in fitted
            return refits.fit_at_a_glance(settings.open(), settings) if is_wanted else []

    def serve(folder, fits=False, port=0, host="127.0.0.1", **settings):
        fitted.update([folder] * fits)
        server = Server(Settings(folder, model="linear", **settings), host, port)
        thread = threading.Thread(target=server.run)
        thread.start()
        client = Client(server.address)
        client.stop = lambda: (server.stop(), thread.join())
        running.append(client)
        return client

    monkeypatch.setattr(refits.Fitter, "__call__", fit)
    yield serve
    for client in running:
        client.stop()
    with fitting:
        fitted.clear()
