"""A client for the page's routes, the browser, and studies to label."""

import json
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


def given(**options):
    """Options as the page sends them, from a word or a list of words for each."""
    words = {name: own if isinstance(own, list) else [own] for name, own in options.items()}
    return {name.replace("_", "-"): [[str(word)] for word in own] for name, own in words.items()}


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

    def classes(self, *names, status=200, **more):
        reply = self.call("PATCH", "study", {"target": "y", "add": names} | more, status)
        return reply["targets"][0]["classes"] if status == 200 else reply

    def run(self, command, status=200, after=None, **options):
        body = {"command": command, "options": given(**options), "after": after}
        return self.call("POST", "commands", body, status)

    def table(self, who="ann"):
        """The first target's cell, by position, in the table's order."""
        rows = self.call("GET", "labels", who=who)["rows"]
        cells = {row["pool_row"] - 1: row["labels"][0] for row in rows}
        return {row: own | {"ids": [c["id"] for c in own["claims"]]} for row, own in cells.items()}

    def fitted(self):
        for _ in range(1200):
            if not (study := self.call("GET", "study"))["is_fitting"]:
                return study
            time.sleep(0.2)
        raise TimeoutError("The fit did not end.")
