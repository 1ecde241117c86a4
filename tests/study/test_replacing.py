"""Results are replaced all together or not at all, and nothing hidden is left behind."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from fewlabels import Study
from fewlabels._core.files import replacing, replacing_together, write_atomically
from tests.helpers import fill_in, lab_table

TABLE, LABELS = lab_table()
SELECT = "select pool.csv --target y --budget 20 --method leverage --study s"


def contents(folder):
    files = (path for path in Path(folder).iterdir() if path.is_file() and path.name != ".lock")
    return {path.name: path.read_bytes() for path in files}


def hold_open(patch, name):
    """Windows refuses to rename, replace or delete a file that Excel has open."""
    for real in os.replace, os.rename, os.unlink:

        def attempt(*paths, real=real, **options):
            if name in (Path(path).name for path in paths):
                raise PermissionError(errno.EACCES, "Access is denied", str(paths[0]))
            return real(*paths, **options)

        patch.setattr(os, real.__name__, attempt)


@pytest.mark.usefixtures("blank_plots")
def test_a_result_that_is_open_elsewhere_is_named_and_no_result_changes(run):
    TABLE[["temp", "mass"]].to_csv("pool.csv", index=False)
    run(SELECT)
    fill_in("s/batch-1.csv", LABELS)
    run("fit s --model linear")
    fill_in("s/batch-1.csv", -LABELS)
    before = contents("s")
    for name in "predictions.csv", "flags.csv", "report.html", "model.npz":
        with pytest.MonkeyPatch.context() as patch:
            hold_open(patch, name)
            error = run("fit s --model linear", status=1).err
        assert f"{name} could not be replaced" in error
        assert "Close it" in error
        assert contents("s") == before
    run("fit s --model linear")
    assert contents("s")["predictions.csv"] != before["predictions.csv"]


@pytest.mark.usefixtures("no_report")
def test_a_fit_that_is_killed_among_its_renames_is_said_to_be(run, monkeypatch):
    TABLE[["temp", "mass"]].to_csv("pool.csv", index=False)
    run(SELECT)
    fill_in("s/batch-1.csv", LABELS)
    run("fit s --model linear")
    real, killed = os.replace, []

    def copy_then_rename(*paths):
        """A kill leaves the folder as it is at that moment."""
        killed.append(shutil.copytree("s", f"killed-{len(killed)}"))
        real(*paths)
        killed.append(shutil.copytree("s", f"killed-{len(killed)}"))

    def outcome(folder):
        return [contents(folder)[name] for name in ("predictions.csv", "model.npz", "study.db")]

    before = outcome("s")
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copy_then_rename)
        # The labels stay the same, so they cannot give the mixture away.
        run("fit s --model linear --scale log")
    mixed = [folder for folder in killed if outcome(folder) not in (before, outcome("s"))]
    assert len(mixed) >= 2
    for folder in mixed:
        assert "run fit again" in run(f"predict {folder} pool.csv --out p.csv --overwrite").err
        status = run(f"status {folder}")
        assert "was stopped" in status.err
        assert f"fewlabels fit {folder}" in status.out
    run(f"fit {folder} --model linear")
    for whole in folder, killed[0], "s":
        assert (Study.open(whole).status.results, run(f"status {whole}").err) == ("current", "")


@pytest.mark.parametrize("held", ["small", "gone", "large"])
def test_new_and_removed_files_are_undone_too(tmp_path, monkeypatch, held):
    for name, size in ("small", 1), ("gone", 2), ("large", 3):
        (tmp_path / name).write_bytes(b"o" * size)
        os.utime(tmp_path / name, (5, 5))
    before = contents(tmp_path)

    def change():
        with replacing_together() as files:
            for name in "large", "new", "small":
                files.write(tmp_path / name, b"n")
            files.remove(tmp_path / "gone")

    with monkeypatch.context() as patch:
        hold_open(patch, held)
        with pytest.raises(PermissionError, match=f"Close it.*{held}'"):
            change()
    assert contents(tmp_path) == before
    assert {path.stat().st_mtime for path in tmp_path.iterdir()} == {5}
    change()
    assert contents(tmp_path) == dict.fromkeys(["large", "new", "small"], b"n")


@pytest.mark.skipif(os.name == "nt", reason="Windows goes by the files' age")
def test_what_a_killed_run_left_goes_and_what_a_live_one_writes_stays(tmp_path):
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as ended:
        pass
    (tmp_path / ".out.0123abcd.part").mkdir()
    (tmp_path / f".out.{ended.pid}-0123abcd.part").touch()
    (tmp_path / ".out.mine.part").touch()

    with replacing(tmp_path / "out") as file:
        write_atomically(tmp_path / "out", b"first")
        file.write(b"last")

    assert sorted(path.name for path in tmp_path.iterdir()) == [".out.mine.part", "out"]
    assert (tmp_path / "out").read_bytes() == b"last"


@pytest.mark.skipif(os.name == "nt", reason="Windows ends a process without a signal")
def test_a_command_that_is_told_to_end_clears_up(tmp_path):
    (tmp_path / "pool.csv").write_text("a\n" + "\n".join(map(str, range(50))))
    stalled = (
        "import os, sys, time; from fewlabels._cli.main import main; "
        "os.fsync = lambda _: time.sleep(300); sys.exit(main())"
    )
    with subprocess.Popen([sys.executable, "-c", stalled, *SELECT.split()], cwd=tmp_path) as child:
        while child.poll() is None and not list(tmp_path.glob("s/*.part")):
            time.sleep(0.05)
        child.terminate()
    assert child.returncode == 128 + signal.SIGTERM
    assert [path.name for path in tmp_path.iterdir()] == ["pool.csv"]
