"""A client for the page's routes, the browser, and studies to label."""

import json
import shutil
import time
from http.client import HTTPConnection
from urllib.parse import parse_qs, urlencode, urlsplit

import numpy as np
import polars as pl

from fewlabels import Study
from tests.helpers import history

X = np.random.default_rng(0).normal(size=(80, 2)).round(3)
TABLE = pl.DataFrame({"name": [f"S{n:02}" for n in range(80)], "a": X[:, 0], "b": X[:, 1]})
NUMBERS = (10 + X @ [2.0, -1.0] + np.random.default_rng(1).normal(0, 0.1, 80)).round(2).tolist()
CLASSES = np.where(X[:, 0] > 0, "high", "low").tolist()


def new_study(folder, budget=8, target="y", table=TABLE, **options):
    study = Study.create(folder, table, target, method="uniform", random_state=0, **options)
    if budget:
        study.ask(budget)
    return study


def journal(study):
    return history(study.folder)


def labels_of(study, target="y"):
    """What a fit would be given, by position, with an empty list for a failure."""
    labels = Study.open(study.folder).worklist().state.labels.everything[target]
    return {row: labels.as_given(row) for row in np.setdiff1d(labels.rows, labels.pending).tolist()}


def launch(playwright):
    """The system's Chromium, or else Playwright's own. It can look up no name."""
    found = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    return playwright.chromium.launch(
        executable_path=next(filter(None, found), None),
        args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-gpu"],
    )


class Client:
    def __init__(self, address):
        parts = urlsplit(address)
        self.address, self.host, self.port = address, parts.hostname, parts.port
        self.key = parse_qs(parts.query)["key"][0]

    def send(self, method, path, body=None, headers=None, **query):
        """The reply's status, headers and content."""
        query = {name: own for name, own in ({"key": self.key} | query).items() if own is not None}
        content = json.dumps(body) if isinstance(body, dict) else body
        connection = HTTPConnection(self.host, self.port, timeout=120)
        try:
            connection.request(method, f"{path}?{urlencode(query)}", content, headers or {})
            reply = connection.getresponse()
            return reply.status, reply.headers, reply.read()
        finally:
            connection.close()

    def call(self, method, route, body=None, status=200, **query):
        got, _, content = self.send(method, f"/api/{route}", body, **query)
        assert got == status, content
        return json.loads(content) if status == 200 else json.loads(content)["error"]

    def rows(self, who="ann", **more):
        return self.call("POST", "rows", {"who": who, "tab": who} | more)["rows"]

    def save(self, labels, who="ann", target="y", status=200, **more):
        """``labels`` is by position."""
        changes = [
            {"pool_row": int(row) + 1, "target": target, "label": label} | more
            for row, label in labels.items()
        ]
        return self.call("POST", "labels", {"who": who, "labels": changes}, status)

    def table(self, who="ann"):
        """The first target's cell, by position, in the table's order."""
        rows = self.call("GET", "labels", who=who)["rows"]
        return {row["pool_row"] - 1: row["labels"][0] for row in rows}

    def fitted(self):
        for _ in range(1200):
            if not (study := self.call("GET", "study"))["is_fitting"]:
                return study
            time.sleep(0.2)
        raise TimeoutError("The fit did not end.")
