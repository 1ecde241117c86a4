import os
import socket
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fewlabels
from fewlabels import InputError
from fewlabels._core import passes as cluster
from fewlabels._pools.inputs import as_pool, scan
from fewlabels._report import page
from tests.helpers import fill_in, lab_table, skewed_pool
from tests.large_files import in_folder

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

# One cluster serves all these tests, so they stay in one process.
pytestmark = [pytest.mark.usefixtures("small_pieces"), pytest.mark.xdist_group("dask")]


@pytest.fixture(scope="module")
def client():
    local = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with local, distributed.Client(local, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def lab():
    frame, labels = lab_table(3600)
    frame.loc[:2000:3, "mass"] = np.nan
    frame.loc[:1500, "solvent"] = None
    return frame, labels


@pytest.mark.parametrize(
    ("form", "method"),
    [("array", "bss"), ("dask array", "balanced"), ("filtered dask array", "bss"), ("npy", "bss")],
)
def test_numbers_give_the_same_rows_on_a_cluster(client, form, method, tmp_path):
    pool = skewed_pool(12_000)
    np.save(tmp_path / "pool.npy", pool)
    chunked = da.from_array(pool, chunks=((1, 0, 2999, 8000, 1000), 3))
    remote = {
        "array": pool,
        "dask array": chunked,
        "filtered dask array": chunked[chunked[:, 0] < np.inf],
        "npy": scan(tmp_path / "pool.npy"),
    }[form]

    chosen = fewlabels.select(remote, 30, method=method, executor=client, random_state=3)

    expected = fewlabels.select(pool, 30, method=method, random_state=3)
    assert chosen.rows.tolist() == expected.rows.tolist()
    assert chosen.weights == pytest.approx(expected.weights)


@pytest.mark.parametrize("form", ["dask frame", "dask frame without a cluster", "csv"])
def test_mixed_columns_give_the_same_rows_and_predictions(client, lab, form, tmp_path):
    frame, labels = lab
    if form.startswith("dask"):
        remote = dd.from_pandas(frame, npartitions=3)
    else:
        frame = frame.drop(columns="made")
        frame.to_csv(tmp_path / "pool", index=False)
        remote = scan(tmp_path / "pool")
    options = {"labeled": [5, 3000], "random_state": 3}

    executor = None if "without" in form else client
    chosen = fewlabels.select(remote, 30, executor=executor, **options)

    assert chosen.rows.tolist() == fewlabels.select(frame, 30, **options).rows.tolist()
    known = labels[chosen.labeled]
    model = fewlabels.fit(chosen, labels[chosen.rows], known_labels=known, model="linear")
    assert model.predict(remote) == pytest.approx(model.predict(frame))


@pytest.mark.parametrize("form", ["array", "npy"])
def test_a_worker_that_dies_midway_changes_nothing(client, form, tmp_path):
    pool, marker = skewed_pool(12_000), tmp_path / "killed"
    np.save(tmp_path / "pool.npy", pool)
    data = pool if form == "array" else scan(tmp_path / "pool.npy")

    class Killer(distributed.WorkerPlugin):
        """Ends one worker as it starts on a part of the second pass."""

        def setup(self, worker):
            self.passes = set()

        def transition(self, key, start, finish, **_):
            if "fewlabels-pass" in key:
                self.passes.add(key)
            if len(self.passes) > 1 and "merge" in key and finish == "executing":
                with suppress(FileExistsError):
                    marker.touch(exist_ok=False)
                    os._exit(1)

    client.wait_for_workers(2)
    before = set(client.nthreads())
    client.register_plugin(Killer(), name="killer")
    chosen = fewlabels.select(data, 30, executor=client, random_state=3)
    client.wait_for_workers(2)
    client.unregister_worker_plugin("killer")

    assert len(before - set(client.nthreads())) == 1
    assert chosen.rows.tolist() == fewlabels.select(pool, 30, random_state=3).rows.tolist()


def test_workers_read_the_parts_and_merge_them_in_a_tree(client, tmp_path):
    np.save(tmp_path / "pool.npy", skewed_pool(40_000))
    pool = as_pool(scan(tmp_path / "pool.npy"), "pool", executor=client)[0]

    def summary(_block, rows):
        return [int(rows[0])], {os.getpid()}, 0

    def merge(first, second):
        processes = first[1] | second[1] | {os.getpid()}
        return first[0] + second[0], processes, max(first[2], second[2]) + 1

    starts, processes, depth = pool.summarise(summary, merge)

    assert starts == list(range(0, 40_000, 2000))
    assert os.getpid() not in processes
    assert depth < len(starts) / 2
    assert list(pool.each(lambda _block, rows: rows[0])) == starts


def test_a_workers_error_reaches_the_caller_as_it_is(client, lab):
    pool = skewed_pool(9000)
    pool[8500, 2] = np.inf
    with pytest.raises(InputError, match="The pool, position 8500, column 2: the value inf"):
        fewlabels.select(da.from_array(pool, chunks=4000), 9, executor=client)

    from dask import delayed

    parts = [delayed(lab[0][:9]), delayed(lab[0][9:].drop(columns="temp"))]
    odd = dd.from_delayed(parts, meta=lab[0][:0], verify_meta=False)
    with pytest.raises(InputError, match=r"partition 1 has other columns .* lacks 'temp'"):
        fewlabels.select(odd, 9, executor=client)


def test_the_commands_give_the_same_files_through_a_scheduler(client, lab, run, monkeypatch):
    frame, labels = lab
    monkeypatch.setattr(page, "report_html", lambda *_: "Drawing it would slow the test.")
    in_folder(pl.from_pandas(frame[["sample", "temp", "mass"]]), Path("pool"), (0, 1200, None))
    for study, option in ("here", ""), ("there", f"--scheduler {client.scheduler.address}"):
        for command in (
            f"select pool --target y --id sample --budget 20 --study {study}",
            f"more {study} --budget 5",
            f"fit {study} --model linear",
            f"predict {study} pool --out {study}/again.csv",
        ):
            with distributed.get_task_stream(client) as stream:
                run(f"{command} {option}")
            assert bool(stream.data) == bool(option)
            fill_in(f"{study}/batch-1.csv", labels, typed={3: 1e6})

    for name in "batch-1.csv", "batch-2.csv", "predictions.csv", "flags.csv", "again.csv":
        assert_frame_equal(pl.read_csv(f"here/{name}"), pl.read_csv(f"there/{name}"))


def test_a_cluster_with_another_version_is_refused(client):
    with pytest.raises(InputError, match=r"lacks fewlabels 0\.0"):
        cluster._check_versions(client, "0.0")


def test_a_scheduler_that_stops_midway_gets_a_plain_message(run, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 2)
    np.save("pool", skewed_pool(9000))

    class Quitter(distributed.SchedulerPlugin):
        def update_graph(self, scheduler, **_):
            scheduler.loop.add_callback(scheduler.close)

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    soon = pytest.importorskip("dask").config.set({"distributed.comm.timeouts.connect": "1s"})
    with soon, distributed.LocalCluster(n_workers=0, processes=False, **options) as empty:
        empty.scheduler.add_plugin(Quitter())
        command = "select pool.npy --target y --budget 9 --study s --scheduler"
        assert "dropped the work" in run(command, empty.scheduler_address, status=2).err
    assert not Path("s").exists()


def test_an_address_without_a_scheduler_is_refused(refused, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert "No Dask scheduler answers" in refused("more s --budget 5 --scheduler", address)


def test_what_is_not_a_client_is_refused():
    with pytest.raises(InputError, match="The executor is a str, not a Dask client"):
        fewlabels.select(skewed_pool(), 9, executor="threads")


def test_workers_may_see_another_time_on_the_file_but_no_other_content(client, tmp_path):
    pool = skewed_pool(3000, 3)
    pl.DataFrame(pool).write_parquet(path := tmp_path / "pool.parquet", compression="uncompressed")
    opened, expected = scan(path), fewlabels.select(pool, 12, random_state=0).rows.tolist()
    os.utime(path, (0, 0))
    assert fewlabels.select(opened, 12, executor=client, random_state=0).rows.tolist() == expected

    pl.DataFrame(pool[::-1]).write_parquet(path, compression="uncompressed")
    with pytest.raises(InputError, match="every worker needs the same copy"):
        fewlabels.select(opened, 12, executor=client)


def test_text_reaches_workers_that_cannot_read_this_machines_scratch_folder(
    client, lab, tmp_path, monkeypatch
):
    # Workers have another working folder, so a relative path leads nowhere for them.
    monkeypatch.chdir(tmp_path)
    Path("private").mkdir()
    frame = lab[0].drop(columns="made")
    frame.to_csv("pool.csv", index=False)
    with monkeypatch.context() as patch:
        patch.setattr("tempfile.mkdtemp", lambda **_: "private")
        opened = scan("pool.csv")
    assert not any(client.run(os.path.exists, "private").values())

    chosen = fewlabels.select(opened, 30, executor=client, random_state=3)

    assert chosen.rows.tolist() == fewlabels.select(frame, 30, random_state=3).rows.tolist()
