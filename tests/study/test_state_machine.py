"""Random campaigns, beside a plain dict that says which label each sample must have."""

import json
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fewlabels import InputError, Study
from tests.helpers import history, read_rows, write_rows

pytestmark = pytest.mark.usefixtures("no_report")
N_SAMPLES, N_STEPS = 90, 26
RULES = (
    "ask ask fill fill tell fail update update update reopen fit page page export bring_back "
    "bring_back retype overrule replace_level lose_sheet"
)


class Campaign:
    """A sample's number is its index in ``every``, which the study never sees.

    ``labels`` holds, by sample and then by line of a sheet, a label or None for a failure.
    A line that is still empty is in ``waiting``.
    """

    def __init__(self, seed, run, options):
        self.random, self.run, self.options = np.random.default_rng(seed), run, options
        self.every = pd.DataFrame(self.random.normal(size=(N_SAMPLES, 4)) / 7, columns=[*"abcd"])
        self.every["kind"] = self.random.choice(["red", "blue"], N_SAMPLES)
        self.every["plate"] = [f"P{number // 3}" for number in range(N_SAMPLES)]
        self.every["name"] = [f"{number:03}" for number in range(N_SAMPLES)]
        self.columns = [
            *"abc",
            "kind",
            *(options[n] for n in ("id", "group", "ignore") if n in options),
        ]
        self.order, self.waiting, self.told, self.exported = list(range(60)), [], set(), []
        self.labels = {sample: {"pool": self.measured(sample)} for sample in (7, 8)}
        in_pool = pd.Series({sample: own["pool"] for sample, own in self.labels.items()})
        self.table.assign(y=in_pool).to_csv("pool.csv", index=False)
        self.study = Study.create("s", "pool.csv", "y", random_state=seed, **options)
        self.sheets, self.typed, self.lost, self.history = 0, set(), set(), []
        self.ask()
        self.reopen()

    @property
    def table(self):
        return self.every.loc[self.order, self.columns]

    def measured(self, sample):
        """No two labels are alike."""
        return float(10 + 7 * self.every.a[sample] + self.random.normal(0, 0.5))

    def some(self, items, most=3):
        return [items[at] for at in self.random.permutation(len(items))[:most]]

    def only_lines(self):
        """The empty lines of samples that have no other line or label."""
        counts = Counter(sample for sample, _ in self.waiting)
        return [w for w in self.waiting if counts[w[0]] == 1 and w[0] not in self.labels]

    def settle(self, waiting, label):
        self.waiting.remove(waiting)
        self.labels.setdefault(waiting[0], {})[waiting[1]] = label

    def ask(self):
        is_check = self.sheets > 0 and self.random.random() < 0.25
        rows = self.study.ask(2 if "group" in self.options else 6, check=is_check).rows
        self.sheets += 1
        lines = read_rows(f"s/batch-{self.sheets}.csv")
        assert sorted(int(line["pool_row"]) - 1 for line in lines) == rows.tolist()
        samples = [self.order[int(line["pool_row"]) - 1] for line in lines]
        if not self.options.get("replicates"):
            assert not {*samples} & {*self.labels, *(sample for sample, _ in self.waiting)}
        self.waiting += [(sample, (self.sheets, at)) for at, sample in enumerate(samples)]

    def fill(self, typed=None):
        for waiting in self.some(
            [w for w in self.waiting if w[1][0] not in self.lost], 1 if typed else 6
        ):
            sample, (sheet, at) = waiting
            lines = read_rows(f"s/batch-{sheet}.csv")
            lines[at]["y"] = typed or self.measured(sample)
            write_rows(f"s/batch-{sheet}.csv", lines)
            self.typed.add(waiting[1])
            self.settle(waiting, None if typed else lines[at]["y"])

    def tell(self, has_failed=False):
        """A row that waits, one that was never asked for, and a correction."""
        waits = {sample for sample, _ in self.waiting}
        unasked = [s for s in self.order if s not in waits and s not in self.labels]
        again = [s for s in self.order if s in self.told - waits and len(self.labels[s]) == 1]
        lines = self.some([w for w in self.only_lines() if w[0] in self.order], 2)
        samples = [sample for sample, _ in lines] + self.some(unasked, 1) + self.some(again, 1)
        labels = [None if has_failed else self.measured(sample) for sample in samples]
        self.study.tell([self.order.index(sample) for sample in samples], labels)
        self.waiting = [each for each in self.waiting if each not in lines]
        self.labels |= {s: {"told": label} for s, label in zip(samples, labels, strict=True)}
        self.told |= {*samples}

    def fail(self):
        self.fill("failed")
        self.tell(has_failed=True)

    def page(self):
        """The page may have been open since before an update."""
        study, slots = self.opened
        for waiting in self.some([w for w in self.only_lines() if w[0] in slots], 2):
            label = self.measured(waiting[0])
            study.annotate([slots[waiting[0]] | {"target": "y", "label": label}], "somebody")
            self.settle(waiting, label)

    def typed_lines(self):
        """The samples whose only label is on a line of a sheet that is still there."""
        lines = ((s, *own) for s, own in self.labels.items() if len(own) == 1)
        typed = [(s, at) for s, at in lines if at in self.typed and at[0] not in self.lost]
        return [each for each in typed if each[0] not in dict(self.waiting)]

    def retype(self):
        """One label is corrected in its sheet."""
        for sample, (sheet, at) in self.some(self.typed_lines(), 1):
            lines = read_rows(f"s/batch-{sheet}.csv")
            lines[at]["y"] = self.labels[sample][sheet, at] = self.measured(sample)
            write_rows(f"s/batch-{sheet}.csv", lines)

    def overrule(self):
        """One label of a sheet is corrected on the page."""
        for sample, line in self.some([t for t in self.typed_lines() if t[0] in self.order], 1):
            number = self.order.index(sample) + 1
            (own,) = (n for n in history("s") if n["pool_row"] == number and n["stands"])
            self.labels[sample][line] = label = self.measured(sample)
            change = {"pool_row": number, "repeat": own["repeat"], "replaces": [own["id"]]}
            self.study.annotate([change | {"target": "y", "label": label}])
            self.typed.remove(line)

    def lose_sheet(self):
        for sheet in self.some(sorted({*range(1, self.sheets + 1)} - self.lost), 1):
            Path(f"s/batch-{sheet}.csv").unlink()
            self.lost.add(sheet)

    def replace_level(self):
        """A labelled sample gives way to one that differs in a single cell, and is another."""
        for sample in self.some([s for s in self.order if s in self.labels], 1):
            other = len(self.every)
            self.every.loc[other] = self.every.loc[sample]
            self.every.loc[other, ["c", "name"]] = self.random.normal() / 7, f"{other:03}"
            self.order[self.order.index(sample)] = other
            if "id" not in self.options:
                with pytest.raises(InputError, match="--changed"):
                    self.study.update(self.table)
            self.study.update(self.table, changed="new")

    def export(self):
        if any(sample in self.order for sample, _ in self.waiting):
            self.run("export s --out tasks.jsonl --overwrite")
            tasks = map(json.loads, Path("tasks.jsonl").read_text().splitlines())
            self.exported = {self.order[task["pool_row"] - 1]: task for task in tasks}

    def bring_back(self):
        for waiting in self.some([w for w in self.only_lines() if w[0] in self.exported], 1):
            label = self.measured(waiting[0])
            Path("done.jsonl").write_text(json.dumps(self.exported[waiting[0]] | {"y": label}))
            self.run("import s done.jsonl")
            self.settle(waiting, label)

    def update(self):
        known = [s for s in self.order if s in self.labels or s in dict(self.waiting)]
        gone = {*self.some(known, 2), *self.some(self.order, 2)}
        back = self.some([sample for sample in range(N_SAMPLES) if sample not in self.order], 8)
        self.order = [sample for sample in self.order if sample not in gone]
        for sample in self.some([sample for sample in known if sample not in gone], 1):
            self.every.loc[sample, "b"] += 0.01
        self.order = self.order + back
        if self.random.random() < 0.5:
            self.order = self.some(self.order, len(self.order))
        if self.random.random() < 0.2 and "d" not in self.columns:
            self.columns.append("d")
        sheets = {path: path.read_bytes() for path in Path("s").glob("batch-*")}
        self.table.to_csv("pool.csv", index=False, float_format="%.15g")
        pool = "pool.csv" if self.random.random() < 0.7 else self.table
        changes = self.study.update(pool, changed="corrected")
        assert (changes.added, changes.removed) == (len(back), len(gone))
        assert {path: path.read_bytes() for path in sheets} == sheets

    def reopen(self):
        self.study = Study.open("s")
        worklist = (study := Study.open("s")).worklist()
        self.opened = (
            study,
            {
                self.order[slot.row]: {
                    "pool_row": slot.row + 1,
                    "key": worklist.key(slot),
                    "repeat": slot.repeat,
                }
                for slot in worklist.waiting
            },
        )

    def fit(self):
        if self.random.random() < 0.5:
            with suppress(InputError):
                self.study.release_check()
        try:
            self.study.fit("linear")
        except InputError as error:
            if "a fit needs at least" not in str(error):
                raise
        else:
            assert len(read_rows("s/predictions.csv")) == len(self.order)
            assert self.study.status.results == "current"

    def check(self):
        labels = self.study.worklist().state.labels.everything["y"]
        before, self.history = self.history, [(n["id"], n["key"], n["label"]) for n in history("s")]
        assert self.history[: len(before)] == before
        expected = {
            sample: sorted(label for label in own.values() if label is not None)
            for sample, own in self.labels.items()
        }
        found = {row: sorted(labels.as_given(row)) for row in {*labels.measured, *labels.failed}}
        present = {self.order[row]: own for row, own in found.items() if row < len(self.order)}
        assert present == {sample: own for sample, own in expected.items() if sample in self.order}
        assert sorted(found.values()) == sorted(expected.values())
        waiting = sorted(sample for sample, _ in self.waiting if sample in self.order)
        assert sorted(self.order[row] for row in labels.pending) == waiting
        return sum(map(bool, found.values())), len(waiting)


STUDIES = [
    {},
    {"ignore": "plate", "method": "uniform"},
    {"goal": "max"},
    {"goal": "mean", "id": "name", "group": "plate"},
    {"id": "name", "replicates": True},
]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("seed", "options"), list(enumerate(STUDIES)), ids=str)
def test_no_label_is_ever_lost_or_moved(run, seed, options):
    campaign = Campaign(seed, run, options)
    for rule in campaign.random.permutation(np.resize(RULES.split(), N_STEPS)):
        print(rule)
        getattr(campaign, rule)()
        counts = campaign.check()
    status = campaign.study.status.targets["y"]
    assert (status.labels, status.pending) == counts
    # The removed rows' labels have only been counted so far.
    campaign.order = list(range(len(campaign.every)))
    campaign.study.update(campaign.table)
    campaign.check()
