import doctest
import re
from pathlib import Path


def test_the_manuals_examples_print_what_it_shows(tmp_path, monkeypatch):
    page = Path(__file__).parents[2] / "docs" / "online.md"
    monkeypatch.chdir(tmp_path)
    text = re.sub(r"^```.*", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE)
    examples = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    outcome = doctest.DocTestRunner().run(examples)
    assert outcome.attempted > 10
    assert not outcome.failed
