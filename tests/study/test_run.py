import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from fewlabels import InputError, Ranges, Study
from tests.helpers import history

pytestmark = pytest.mark.usefixtures("blank_plots")
on_posix = pytest.mark.skipif(os.name != "posix", reason="it uses process groups")

BOX = Ranges({"a": (0, 1), "b": (1, 2)}, candidates=300)
# Without its site packages, Python starts in a hundredth of a second.
PYTHON = [sys.executable, "-S", "-c"]
PRELUDE = """
import json, os, sys, time
row = json.load(sys.stdin)
open("calls", "a").write(json.dumps(row) + "\\n")
"""


def wave(row):
    return np.sin(4 * row["a"]) * row["b"]


def line(row):
    return 2 * row["a"] + row["b"]


def script(text):
    return [*PYTHON, PRELUDE + text]


def lines_of(name):
    return [json.loads(each) for each in Path(name).read_text().splitlines()]


def journal():
    return history("s")


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Study.create("s", BOX, "y", random_state=0)


def test_a_function_is_run_up_to_the_budget_and_an_interrupted_run_repeats_nothing(study):
    seen = []

    def simulate(row):
        if len(seen) == 13 and not Path("once").exists():
            Path("once").touch()
            raise KeyboardInterrupt
        seen.append(tuple(row.values()))
        return line(row)

    with pytest.raises(KeyboardInterrupt):
        study.run(simulate, 24)
    assert len(study.pending) == 7
    model = Study.open("s").run(simulate, 24)
    assert len(set(seen)) == len(seen) == model.n_labels == 24
    assert model.predict({"a": 0.123, "b": 1.5}) == pytest.approx(1.746)
    with pytest.warns(UserWarning, match="Nothing was run"):
        study.run(simulate, 24)


def test_a_run_stops_once_the_wanted_error_is_truly_reached(study):
    model = study.run(wave, 100, wanted_rmse=0.01)
    rows = BOX.take(np.arange(len(BOX))).to_dicts()
    assert model.n_labels <= 40
    assert np.sqrt(np.mean((model.predict(rows) - list(map(wave, rows))) ** 2)) < 0.01


def test_jobs_run_at_the_same_time(study):
    together = threading.Barrier(4, timeout=20)
    assert study.run(lambda row: line(row) + 0 * together.wait(), 8, jobs=4).n_labels == 8


def test_whatever_is_no_label_is_a_failure_with_its_message_and_may_be_retried(study):
    answers = iter(["diverged", None, 1.0, np.nan, np.inf, "3 kg", {"z": 1}, object(), "oops", 0])

    def simulate(row):
        return line(row) / answer if (answer := next(answers, 1.0)) in (0, 1.0) else answer

    with pytest.warns(UserWarning, match="runs failed"):
        assert study.run(simulate, 16).n_labels == 7
    remarks = " ".join(entry.get("remark", "") for entry in journal())
    for message in "'diverged', where other", "'3 kg'", "no 'y'", "'oops'", "ZeroDivisionError":
        assert message in remarks
    assert study.run(simulate, 16, retry_failed=True).n_labels == 16


def test_a_simulator_that_always_fails_stops_the_run_and_costs_no_budget(study):
    calls = []
    with pytest.raises(InputError, match=r"last 10 runs all failed.*KeyError: 'c'") as caught:
        study.run(lambda row: calls.append(row) or row["c"], 100, batch=30)
    assert isinstance(caught.value.__cause__, KeyError)
    assert (len(calls), len(study.pending)) == (10, 30)
    assert study.run(line, 30).n_labels == 30
    with pytest.warns(UserWarning, match="12 runs failed"):
        study.run(lambda row: row["c"], 42, batch=12, keep_going=True)


def test_a_tables_rows_come_typed_and_without_their_targets(run):
    lines = [f"00{n};{n};{n},5;{n % 2 == 0};0{n}.02.2024;it's $(x) {n % 2};" for n in range(1, 9)]
    Path("pool.csv").write_text("\n".join(["id;n;x;on;day;note;y", *lines]))
    run("select pool.csv --target y --target z --id id --dates dmy --budget 3 --study s")
    command = script("print('working'); print(json.dumps({'y': row['x'], 'z': -row['n']}))")
    summary = json.loads(run("run s --budget 20 --json --", *command).out)
    assert summary["run"] == {"runs": 8, "spent": 8, "stopped_by": "pool", "failures": []}
    assert summary["targets"]["z"]["labels"] == 8
    second = {"id": "002", "n": 2, "x": 2.5, "on": True, "day": "2024-02-02", "note": "it's $(x) 0"}
    assert json.dumps(second) in Path("calls").read_text()


def test_a_command_may_print_classes(study, run):
    command = script("print('stable' if row['a'] > 0.5 else 'unstable')")
    assert "Made 20 runs" in run("run s --budget 20 --jobs 3 --", *command).out
    assert study.fit().predict({"a": 0.95, "b": 1.5}) == ["stable"]


def is_gone(pid):
    for _ in range(200):
        found = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True)
        if found.stdout.strip()[:1] in ("", "Z"):
            return True
        time.sleep(0.05)
    return False


@on_posix
def test_crashes_and_timeouts_keep_their_messages_and_leave_no_process(study, run):
    command = script("""
count = len(open("calls").readlines())
if count in (1, 2) and not os.fork():
    import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)
    open("children", "a").write(f"{os.getpid()} "); time.sleep(60); os._exit(0)
if count == 1: print("meshing", file=sys.stderr, flush=True); time.sleep(60)
if count == 2: time.sleep(0.3); sys.exit("the solver diverged")
if count == 3: os.kill(os.getpid(), 9)
if count != 4: print(row["a"])
""")
    summary = json.loads(run("run s --budget 10 --timeout 2 --json --", *command).out)
    assert [each["message"] for each in summary["run"]["failures"]] == [
        "It timed out after 2 seconds. It said: meshing",
        "It exited with status 1. It said: the solver diverged",
        f"It was ended by signal 9 ({signal.strsignal(9)}).",
        "It printed no label.",
    ]
    assert (summary["targets"]["y"]["labels"], summary["targets"]["y"]["failed"]) == (6, 4)
    assert "the solver diverged" in Path("s/runs.csv").read_text()
    assert all(map(is_gone, Path("children").read_text().split()))


@on_posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_command_keeps_every_finished_run_and_marks_none_as_failed(study, run, number):
    command = script("""
if len(open("calls").readlines()) == 5:
    open("stuck", "w").write(str(os.getpid()))
    os.kill(os.getppid(), int(sys.argv[1])); time.sleep(60)
print(row["a"])
""")
    # A test runner in the background may have passed on that Ctrl-C is to be ignored.
    main = "import runpy, signal; signal.signal(2, signal.default_int_handler); "
    main += "runpy.run_module('fewlabels', run_name='__main__')"
    words = [
        sys.executable,
        "-c",
        main,
        "run",
        "s",
        "--budget",
        "10",
        "--",
        *command,
        f"{number:d}",
    ]
    assert subprocess.run(words, capture_output=True).returncode == 128 + number
    assert is_gone(Path("stuck").read_text())
    assert [entry["label"] for entry in journal()] == [row["a"] for row in lines_of("calls")[:4]]
    assert "Made 6 runs, of which 0 failed" in run("run s --budget 10 --", *command).out


def test_bad_orders_are_refused_before_anything_is_asked(study, run):
    def refusal(words, *command):
        return run(f"run s {words} --", *command, status=2).err

    assert "cannot be started" in refusal("--budget 5", "python simulate.py")
    assert "budget of 0" in refusal("--budget 0", *PYTHON)
    assert "timeout of -1" in refusal("--budget 5 --timeout=-1", *PYTHON)
    assert "number of jobs of 0" in refusal("--budget 5 --jobs 0", *PYTHON)
    assert "command" in refusal("--budget 5").lower()
    with pytest.raises(InputError, match="only a command can have a timeout"):
        study.run(line, 5, timeout=1)
    with pytest.raises(InputError, match="list of words"):
        study.run("./simulate", 5)
    assert not list(Path("s").glob("batch*"))


@on_posix
def test_a_file_that_the_system_cannot_start_marks_no_row(study, run):
    Path("simulate").write_text("print(1)\n")
    Path("simulate").chmod(0o755)
    assert "cannot be started" in run("run s --budget 20 --jobs 2 -- ./simulate", status=2).err
    assert len(study.pending) == 10


def test_a_second_run_of_one_study_is_refused(study):
    with pytest.raises(InputError, match="Another run is working"):
        study.run(lambda row: Study.open("s").run(line, 3), 3)


def test_a_word_after_the_label_stops_the_first_batch_and_costs_no_budget(study, run):
    error = run("run s --budget 30 --", *script("print(row['a']); print('Done')"), status=2).err
    assert f"{lines_of('calls')[0]['a']}\\nDone" in error
    assert len(lines_of("calls")) == 10
    assert "30 labels" in run("run s --budget 30 --", *script("print(row['a'])")).out


def test_a_misnamed_target_stops_the_first_batch(run):
    study = Study.create("s", BOX, ["y", "z"])
    command = script("print(json.dumps({'y': row['a'], 'Z': 1}))")
    assert "'y' and 'Z', and no 'z'" in run("run s --budget 30 --", *command, status=2).err
    assert len(lines_of("calls")) == len(study.pending) == 10


def test_a_class_is_decoded_as_the_system_does_or_refused(study, run, monkeypatch):
    command = script("sys.stdout.buffer.write(b'tr\\xfcb' if row['a'] > 0.5 else b'gr\\xfcn')")
    monkeypatch.setattr("locale.getencoding", lambda: "utf-8")
    assert "not UTF-8" in run("run s --budget 20 --", *command, status=2).err
    monkeypatch.setattr("locale.getencoding", lambda: "cp1252")
    run("run s --budget 20 --", *command)
    assert {entry["label"] for entry in journal()} == {"grün", "trüb", None}


@on_posix
@pytest.mark.parametrize("ending", ["os.kill(os.getpid(), 15)", "sys.exit(143)"])
def test_a_run_that_a_scheduler_ends_is_repeated(study, run, ending):
    command = script(f"if len(open('calls').readlines()) == 3: {ending}\nprint(row['a'])")
    assert "told to stop" in run("run s --budget 10 --", *command, status=2).err
    assert "Made 8 runs, of which 0 failed" in run("run s --budget 10 --", *command).out


def test_a_program_that_exits_on_the_signal_before_we_get_it_is_repeated(study, run, monkeypatch):
    def interrupt(future):
        future.result()
        raise KeyboardInterrupt

    # Otherwise a busy machine could put the failure long before the signal.
    monkeypatch.setattr("fewlabels._study.run.monotonic", lambda: 0)
    monkeypatch.setattr("fewlabels._study.run.awaited", interrupt)
    run("run s --budget 10 --", *script("sys.exit('shutting down')"), status=130)
    assert lines_of("calls")
    assert len(study.pending) == 10
