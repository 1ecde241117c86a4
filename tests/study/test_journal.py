import errno
import getpass
import json
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pytest

from fewlabels import InputError, Study
from fewlabels._storage.journal import Entry, append, read_journal
from fewlabels._study import folder
from tests.helpers import fill_in

POOL = np.random.default_rng(0).normal(size=(60, 2))
TRUTH = 1 + POOL @ [2.0, -1.0]

pytestmark = pytest.mark.usefixtures("blank_plots")


@pytest.fixture
def study(tmp_path):
    study = Study.create(tmp_path / "s", POOL, "y", method="uniform", random_state=0)
    study.ask(8)
    return study


def entry(row, label, **more):
    return Entry(row=int(row), target="y", label=label, source="page", **more)


def test_the_journal_is_fitted_beside_the_other_sources(study):
    rows = study.pending
    study.tell(rows[:2], TRUTH[rows[:2]])
    append(study.folder, [entry(row, float(TRUTH[row])) for row in rows[2:6]])
    append(study.folder, [entry(rows[6], None, remark="It crashed.")])
    append(study.folder, [entry(rows[2], 99.0, kind="opinion"), entry(rows[7], None, kind="note")])
    assert study.pending.tolist() == [rows[7]]
    model = study.fit("linear")
    assert model.n_labels == 6
    assert model.predict(POOL) == pytest.approx(TRUTH)


def test_labels_from_python_keep_who_and_when(study):
    study.tell([3], [1.5])
    header, line = map(json.loads, (study.folder / "labels.jsonl").read_text().splitlines())
    assert header == {"format": 1}
    assert (line["row"], line["label"], line["who"]) == (3, 1.5, getpass.getuser())
    assert abs(datetime.now(UTC) - datetime.fromisoformat(line["when"])).total_seconds() < 600


def test_two_peoples_numbers_are_a_conflict_until_one_is_replaced(study):
    row = study.pending[0]
    append(study.folder, [first := entry(row, 1.0, who="a"), entry(row, 2.0, who="b")])
    with pytest.raises(InputError, match=r"two labels.* 1 in .*from a .* 2 in .*from b .*label"):
        _ = study.pending
    append(study.folder, [entry(row, None, kind="note", replaces=(first.id,))])
    assert row not in study.pending


def test_an_overruled_sheet_label_is_a_conflict_again_once_it_changes(study):
    sheet, row = study.folder / "batch-1.csv", study.pending[0]
    fill_in(sheet, TRUTH, typed={0: "500"})
    append(study.folder, [entry(row, float(TRUTH[row]), overrules=(500.0,))])
    with pytest.warns(UserWarning, match="500 in batch-1.csv, row 2 gives way"):
        assert study.fit("linear").predict(POOL) == pytest.approx(TRUTH)
    fill_in(sheet, TRUTH, typed={0: "501"})
    with pytest.raises(InputError, match="two labels"):
        study.fit("linear")


def test_a_write_cut_off_at_any_byte_spoils_nothing_else(tmp_path):
    path, before, after = tmp_path / "labels.jsonl", entry(0, "é"), entry(2, "z")
    append(tmp_path, [before])
    start = path.stat().st_size
    append(tmp_path, [torn := entry(1, "ü\n}")])
    whole = path.read_bytes()
    for end in range(start, len(whole) + 1):
        path.write_bytes(whole[:end])
        kept = [before, torn] if end >= len(whole) - 1 else [before]
        assert read_journal(tmp_path) == kept
        append(tmp_path, [after])
        assert read_journal(tmp_path) == [*kept, after]


def test_a_full_disk_leaves_the_journal_as_it_was(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    append(tmp_path, [entry(0, 1.0)])
    before = (tmp_path / "labels.jsonl").read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*labels\.jsonl"):
        append(tmp_path, [entry(1, 2.0)])
    assert (tmp_path / "labels.jsonl").read_bytes() == before


def test_many_can_write_while_the_study_is_locked(study):
    with folder.locked(study.folder), ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda row: append(study.folder, [entry(row, 1.0)]), range(20)))
    assert sorted(each.row for each in read_journal(study.folder)) == list(range(20))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format":2}\n', "Upgrade fewlabels"),
        ('{"format":1}\n{"row":-1}\n', r"line 2, is damaged .*row"),
        ('{"format":1}\n{"row":60,"target":"y","label":1,"source":""}\n', "position 60"),
    ],
)
def test_a_journal_that_cannot_be_used_is_refused(study, text, message):
    (study.folder / "labels.jsonl").write_text(text)
    with pytest.raises(InputError, match=message):
        study.fit()


def test_the_first_format_is_read(study):
    first, second = study.pending[:2]
    stamp = '"target":"y","who":"me","when":"2025-03-09T14:30:00Z","source":"page"'
    (study.folder / "labels.jsonl").write_text(
        '{"format":1}\n'
        f'{{"row":{first},"label":"<0.1",{stamp},"id":"a","remark":"cloudy"}}\n'
        f'{{"row":{second},"label":[1,2.5],{stamp},"id":"b","overrules":[3],"edition":0}}\n'
        f'{{"row":{second},"label":4,{stamp},"id":"c","kind":"opinion","first":1,"repeat":0}}\n'
        f'{{"row":{first},"label":null,{stamp},"id":"d","kind":"note","replaces":["a"]}}\n'
    )
    assert (first in study.pending, second in study.pending) == (True, False)
