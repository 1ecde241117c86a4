"""How long the labelling page takes to save a label. See docs/benchmarks.md."""

import argparse
import json
import os
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import numpy as np
import polars as pl
import psutil

import fewlabels


def measure(folder, n_rows, n_labels):
    random = np.random.default_rng(0)
    pool = random.normal(size=(n_rows, 20)).round(4)
    truth = (pool @ random.normal(size=20) + random.normal(size=n_rows)).round(3)
    pl.DataFrame(pool).write_csv(folder / "pool.csv")
    study = fewlabels.Study.create(folder / "study", folder / "pool.csv", "y", random_state=0)
    study.ask(n_labels)
    command = [sys.executable, "-m", "fewlabels", "label", study.folder, "--port", "0"]
    with subprocess.Popen([*command, "--no-browser"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = urlsplit(server.stdout.readline().split()[-1])
            return label_all(address, psutil.Process(server.pid), truth, folder / "plain")
        finally:
            server.terminate()


def label_all(address, server, truth, plain):
    """Call as the page does, at five labels a second, while the model is refitted."""
    connection = HTTPConnection(address.hostname, address.port)
    times = {"Saving a label": [], "Fetching rows and progress": [], "A plain write and fsync": []}

    def call(method, route, body=None):
        connection.request(method, f"/api/{route}?{address.query}", body and json.dumps(body))
        reply = connection.getresponse()
        content = json.load(reply)
        assert reply.status == 200, content
        return content

    def timed(name, process, work, *arguments):
        start, used = time.perf_counter(), sum(process.cpu_times()[:2])
        result = work(*arguments)
        times[name].append((time.perf_counter() - start, sum(process.cpu_times()[:2]) - used))
        return result

    def catch_up():
        fits.update(fit["n_labels"] for fit in call("GET", "study")["fits"])
        return call("POST", "rows", {"who": "a", "tab": "a"})["rows"]

    def write():
        with plain.open("ab", buffering=0) as file:
            file.write(b"x" * 140)
            os.fsync(file.fileno())

    fits = set()
    rows = catch_up()
    while rows:
        row = rows[0]["pool_row"]
        # Limits take longer to read than plain numbers do.
        text = f"<{truth[row - 1] + 1:.3f}" if row % 10 == 0 else str(truth[row - 1])
        labels = [{"pool_row": row, "target": "y", "label": text}]
        timed("Saving a label", server, call, "POST", "labels", {"who": "a", "labels": labels})
        rows = timed("Fetching rows and progress", server, catch_up)
        timed("A plain write and fsync", psutil.Process(), write)
        time.sleep(0.2)
    print(f"Fits that ended meanwhile: {len(fits)}. Load average: {psutil.getloadavg()[0]:.1f}.")
    return times


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--labels", type=int, default=300)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        measured = measure(Path(scratch), options.rows, options.labels)
    print("| Milliseconds | Median | 95% | Worst | Mean CPU |\n| --- | --- | --- | --- | --- |")
    for name, pairs in measured.items():
        clock, cpu = 1000 * np.array(pairs).T
        figures = [*np.quantile(clock, [0.5, 0.95, 1]), cpu.mean()]
        print(f"| {name} | {' | '.join(f'{each:.1f}' for each in figures)} |")
