"""A command that has little to do must not wait for libraries that it does not use."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import fill_in, lab_table

HEAVY = {
    *("scipy", "sklearn", "numba", "matplotlib", "pandas", "narwhals", "jinja2", "xlsxwriter"),
    *("starlette", "uvicorn", "torch", "dask", "onnxruntime"),
}
SCRIPT = """
import sys
from fewlabels._cli.main import main
for line in sys.argv[1:]:
    assert main(line.split()) == 0
print(*sys.modules)
"""


def imported_by(*commands):
    done = subprocess.run([sys.executable, "-c", SCRIPT, *commands], capture_output=True, text=True)
    assert not done.returncode, done.stderr
    names = done.stdout.splitlines()[-1].split()
    return {*names, *(name.partition(".")[0] for name in names)}


def test_help_needs_no_numerical_library():
    assert not imported_by("--help", "fit --help") & {*HEAVY, "numpy", "polars"}


def test_learning_from_text_needs_no_compiler_once_its_loops_are_kept(run):
    Path("rows.vw").write_text("1 |a x:2 |b y\n3 |a x:1 |b z\n")
    run("learn rows.vw -q ab --save model")
    found = imported_by("learn rows.vw --load model --save model")
    assert "numba" in found
    assert not found & {"scipy.linalg", "sklearn", "polars", "fewlabels._goals"}


@pytest.mark.usefixtures("blank_plots")
@pytest.mark.parametrize("has_classes", [False, True])
def test_select_status_and_predict_need_only_numpy_and_polars(run, has_classes):
    table, labels = lab_table(200)
    table.to_csv("pool.csv", index=False)
    select = "select pool.csv --target y --id sample --budget 80 --study"
    run(select, "s")
    fill_in("s/batch-1.csv", labels > 70 if has_classes else labels)
    run("fit s")
    run("more s --budget 5")

    found = imported_by("status s", "predict s pool.csv --out p.csv", f"{select} other")
    assert "polars" in found
    assert not found & HEAVY
