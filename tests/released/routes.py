"""Use every route of the labelling page with every field, both when it was recorded and now."""

import threading

import polars as pl

from fewlabels._web.server import Server
from fewlabels._web.settings import Settings
from tests.page.serving import Client
from tests.released.interface import key_types
from tests.released.stored import NUMBERS, TRUTH

START = {
    "targets": ["y"],
    "budget": 24,
    "goal": "max",
    "find": "yes",
    "task": "classification",
    "id": "sample",
    "ignore": ["picture"],
    "text": ["price"],
    "reading": {"separator": ",", "decimal": ".", "dates": "dmy", "encoding": "utf-8"}
    | {"header_row": 1, "sheet": None, "blank": ["-999"]},
}


def replies(folder):
    """By method and path, the reply's keys or else its media type. Also the routes not used."""
    (folder / "dot.png").write_bytes(b"\x89PNG")
    server = Server(Settings(folder / "study", folder, model="linear"), "127.0.0.1", 0)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        found = _visit(Client(server.address))
    finally:
        server.stop()
        thread.join()
    routes = server.site.app("", []).routes
    offered = {f"{method} {each.path}" for each in routes for method in each.methods - {"HEAD"}}
    return found, offered - found.keys()


def _visit(client):
    found = {}

    def call(method, route, body=None, **query):
        reply = client.call(method, route, body, **query)
        found[f"{method} /api/{route}"] = key_types(reply)
        return reply

    table = TRUTH["sample", *NUMBERS, "price"].with_columns(picture=pl.lit("dot.png"))
    call("PUT", "pool", table.write_csv().encode(), name="pool.csv")
    call("POST", "pool", START)
    call("POST", "study", START)
    call("PATCH", "study", {"classes": {"y": ["yes", "no"]}, "pictures": True})
    wanting = {"who": "ann", "tab": "1", "held": [], "skipped": [], "guesses": True, "most": 24}
    rows = [row["pool_row"] for row in client.call("POST", "rows", wanting)["rows"]]
    change = {"target": "y", "failed": False, "remark": "Clear.", "second": False}
    change |= {"replaces": [], "overrules": [], "repeat": 0, "edition": 0}
    labels = [
        change | {"pool_row": row, "label": "yes" if TRUTH["passed"][row - 1] else "no"}
        for row in rows
    ]
    opinion = labels[0] | {"second": True, "id": "again"}
    call("POST", "labels", {"who": "ann", "labels": labels})
    call("POST", "labels", {"who": "bob", "labels": [opinion]})
    call("POST", "batches", {"budget": 2, "after": 1})
    assert client.fitted()["fits"]
    call("POST", "rows", wanting)
    call("GET", "labels", who="ann", start=0, by_sheet="true")
    call("GET", "study", who="ann")
    picture = {"pool_row": rows[0], "column": "picture"}
    for path in "/", "/report.html", "/predictions.csv", "/api/picture":
        status, headers, _ = client.send("GET", path, **picture if "api" in path else {})
        assert status == 200, path
        found[f"GET {path}"] = {"": headers.get_content_type()}
    return found
