import re
from pathlib import Path

import pytest

import fewlabels
from fewlabels._cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def pages_with(text):
    return [pytest.param(p, id=p.name) for p in PAGES if text in p.read_text(encoding="utf-8")]


@pytest.mark.parametrize("page", pages_with("```python"))
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        exec(example, names)
    assert names["model"].n_labels > 0


@pytest.mark.parametrize("page", pages_with("$ fewlabels"))
def test_commands_shown_are_accepted(page):
    for line in re.findall(
        r"^\$ fewlabels ([^#\n]*)", page.read_text(encoding="utf-8"), re.MULTILINE
    ):
        command, _, _ = app.parse_args(line, exit_on_error=False)
        assert command.__name__.removesuffix("_") == line.split()[0]


def test_the_manual_names_everything_public(run):
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    streams = (ROOT / "docs" / "online.md").read_text("utf-8")
    assert [name for name in fewlabels.__all__ if f"`{name}" not in reference] == []
    for command in (
        "demo",
        "select",
        "more",
        "label",
        "export",
        "import",
        "status",
        "update",
        "run",
        "fit",
        "predict",
        "replay",
        "learn",
        "sift",
    ):
        options = set(re.findall(r"--[a-z][a-z0-9-]+", run(f"{command} --help").out))
        assert "--json" in options
        assert {option for option in options if option not in reference + streams} == set()


@pytest.mark.parametrize("page", pages_with("]("))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        assert (page.parent / path).exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", (page.parent / path).read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
