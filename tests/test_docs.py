import doctest
import importlib
import json
import re
import shlex
import sys
from pathlib import Path

import pytest

import fewlabels
from tests.released.interface import RECORDED

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = (ROOT / "docs" / "reference.md").read_text("utf-8")


def pages_with(text):
    return [pytest.param(p, id=p.name) for p in PAGES if text in p.read_text("utf-8")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def wording(text):
    """Digits may differ from machine to machine, and lines are wrapped only on a terminal."""
    return " ".join(re.sub(r"-?\d[\d,]*(\.\d+)?", "0", text).split())


@pytest.fixture
def examples(tmp_path, monkeypatch, blank_plots):
    monkeypatch.chdir(tmp_path)
    script = importlib.import_module("docs.examples")
    script.write_files()
    return script


@pytest.mark.parametrize("page", pages_with("```python"))
def test_python_examples_run(page, examples):
    names = {}
    for example in blocks(page, "python"):
        exec(example, names)
    assert names["model"].n_labels > 0


@pytest.mark.parametrize("page", pages_with("```pycon"))
def test_sessions_print_what_is_shown(page, examples):
    session = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon")), {}, "", "", 0)
    assert doctest.DocTestRunner().run(session) == (0, len(session.examples))


@pytest.mark.parametrize("page", pages_with("```console"))
def test_commands_run_and_print_what_is_shown(page, examples, run, monkeypatch):
    # The page returns as soon as it has printed its address.
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    monkeypatch.setattr("fewlabels._web.refits.Refits._keep_up", lambda *_: None)
    monkeypatch.setattr("webbrowser.open", lambda _: None)
    for step in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.MULTILINE)[1:]:
        line, shown = step.split("\n", 1)
        program, *words = shlex.split(line, comments=True)
        assert program == "fewlabels"
        if words[0] in ("more", "fit", "update"):
            examples.fill_in(words[1])
        printed = wording(run("", *(sys.executable if w == "python" else w for w in words)).out)
        parts = [re.escape(wording(part)) for part in shown.split("...")]
        assert re.search(".*".join(parts), printed), line


def test_the_reference_names_everything_public(run):
    assert [name for name in fewlabels.__all__ if f"`{name}" not in REFERENCE] == []
    flags = re.compile(r"--[a-z][a-z0-9-]+").findall
    for command in RECORDED["options"]:
        shown = set(flags(run(f"{command} --help").out))
        assert "--json" in shown
        assert shown <= set(flags(REFERENCE)), command


def test_the_reference_names_the_released_keys():
    named = set(re.findall(r"`(\w+)`", REFERENCE))
    for name, paths in RECORDED["summaries"].items():
        keys = {re.sub(r"^\.(targets\.\w+\.)?", "", path) for path in paths}
        assert {key for key in keys if key.isidentifier()} <= named, name


def test_a_fit_has_the_keys_that_the_reference_gives_its_targets(examples, run):
    keys = set()
    for start, fit in [
        ("houses.csv --target price --id house", "--above 1 --below 2 --wanted-rmse 1"),
        ("tumours.csv --target diagnosis", "--recall 0.5"),
        ("ledger.csv --target misstatement --id invoice --size book", ""),
        ("answers.csv --target truth --compare new_answer old_answer", ""),
        ("reactions.csv --target yield --goal max", ""),
        ("reactions.csv --target yield --target cost --optimize yield:max --optimize cost:min", ""),
    ]:
        run(f"select {start} --budget 10 --study", study := f"study-{len(keys)}")
        examples.fill_in(study)
        keys.update(*json.loads(run(f"fit {study} {fit} --json").out)["targets"].values())
    table = REFERENCE.split("| A target of `fit` has")[1].split("\n\n")[0]
    named = set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (.*?) \|", table, re.MULTILINE))))
    # These two take a second step, and the tests of checks and of updates cover them.
    assert named - keys == {"check", "new_rows"}


@pytest.mark.parametrize("page", [*pages_with("]("), ROOT / "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        place = page.parent / path if path else page
        assert place.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", place.read_text("utf-8"), re.MULTILINE)
            names = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in names, (path, anchor)
