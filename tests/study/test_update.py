"""A pool may change in any way, and every label stays with its row."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fewlabels
from fewlabels import InputError, Study
from tests.helpers import fill_in, lab_table, labels_of, positions_in, read_rows, write_rows

pytestmark = pytest.mark.usefixtures("no_report")
BOTH = pytest.mark.parametrize("id", ["sample", None])
EVERY, _ = lab_table(160)
# Linear and free of noise, so that one label on a wrong row would show in every prediction.
TRUTH = (2 * EVERY.temp + 0.01 * EVERY.mass + 5 * (EVERY.solvent == "water")).round(6)
TABLE = EVERY[:120]


def saved(table, id="sample", name="pool.csv"):
    (table if id else table.drop(columns="sample")).to_csv(name, index=False)
    return name


def begun(id="sample", table=TABLE, **options):
    """Twenty rows are asked for, and the last six lines of their sheet are still empty."""
    study = Study.create("s", saved(table, id), "y", id=id, random_state=0, **options)
    asked = study.ask(20).rows.tolist()
    fill_in("s/batch-1.csv", TRUTH, typed=dict.fromkeys(range(14, 20), ""))
    return study, asked


def by_index(table, **options):
    """The labels of a table's rows, by the index that they have in EVERY."""
    return {table.index[r]: v for r, v in labels_of("s", **options).items() if r < len(table)}


@pytest.fixture(autouse=True)
def _in_a_folder(run):
    pass


@BOTH
def test_every_kind_of_change_at_once(run, id):
    study, asked = begun(id)
    others = [row for row in range(120) if row not in asked]
    study.tell(others[:1], TRUTH[others[:1]])
    new = EVERY.drop([asked[0], asked[19], *others[1:4]]).sample(frac=1, random_state=0)
    new.loc[[asked[1], others[0], others[9]], "mass"] += 0.5
    new["humidity"] = np.linspace(30, 60, len(new))
    sheet = Path("s/batch-1.csv").read_bytes()

    found = json.loads(run("update s", saved(new, id), "--json", "--changed", "corrected").out)
    counts = [found[key] for key in ("added", "removed", "corrected", "reordered", "labels_kept")]
    # Without IDs, a changed row that was never asked for is one removed and one added.
    assert counts == ([40, 5, 3, True, 1] if id else [41, 6, 2, True, 1])
    assert list(found["columns_gained"]) == ["humidity"]
    assert {new.index[c["pool_row"] - 1] for c in found["corrections"]} == {asked[1], others[0]}
    assert Path("s/batch-1.csv").read_bytes() == sheet
    assert by_index(new) == TRUTH[[*asked[1:14], others[0]]].to_dict()
    assert sorted(new.index[study.pending]) == asked[14:19]

    fill_in("s/batch-1.csv", TRUTH)
    assert by_index(new) == TRUTH[[*asked[1:19], others[0]]].to_dict()
    rows = study.ask(8).rows
    assert positions_in("s/batch-2.csv") == rows.tolist()
    assert not {*new.index[rows]} & {*asked, others[0]}
    fill_in("s/batch-2.csv", TRUTH[new.index].to_numpy())
    model = study.fit("linear")
    assert "humidity" in [term.column for term in model.coefficients]
    predicted = pd.read_csv("s/predictions.csv").prediction
    assert predicted.to_numpy() == pytest.approx(TRUTH[new.index].to_numpy(), abs=0.02)


@BOTH
def test_rows_that_are_used_up_still_teach_and_get_their_labels_back(run, id):
    study, asked = begun(id)
    left = TABLE.drop(asked)
    assert "labels of 14 removed rows, and fits use 14" in run("update s", saved(left, id)).out
    assert not len(study.pending)
    fill_in("s/batch-1.csv", TRUTH)
    model = study.fit("linear")
    assert model.n_labels == 20
    assert model.predict(left) == pytest.approx(TRUTH[left.index].to_numpy())
    assert positions_in("s/predictions.csv") == list(range(100))

    batch = study.ask(12)
    assert (len(batch.labeled), batch.rows.max() < 100) == (0, True)
    labels = TRUTH[left.index[batch.rows]]
    assert fewlabels.fit(batch, labels, model="linear").n_labels == 12
    study.tell(batch.rows, labels)
    run("update s pool.csv --removed ignore")
    assert study.fit("linear").n_labels == 12

    assert study.update(saved(TABLE[::-1], id)).labels_returned == 20
    assert by_index(TABLE[::-1]) == TRUTH[[*asked, *labels.index]].to_dict()


@pytest.mark.parametrize("why", ["its category is gone", "it is far out", "it lacks a column"])
def test_a_removed_row_unlike_the_pool_is_kept_out_of_fits(why):
    table = TABLE.copy()
    table.loc[0, ["solvent", "mass"]] = ["oil", 2500] if "category" in why else ["water", 9e4]
    study = Study.create("s", TABLE if "column" in why else table, "y", id="sample")
    study.tell(range(20), [1e3, *TRUTH[1:20]])
    changes = study.update(TABLE[1:].assign(**{"x": np.sin(range(119))} if "column" in why else {}))
    assert (changes.labels_kept, changes.labels_set_aside) == (1, 1)
    assert study.fit("linear").n_labels == 19
    assert study.status.targets["y"].labels == 20
    assert [path.name for path in Path("s").glob("*.parquet")] == ["pool-2.parquet"]


@BOTH
def test_labels_in_the_old_pools_own_column_are_carried(run, id):
    typed = {0: "1,5", 1: "<0,25", 2: "failed", 3: "4,5", 4: "5,5"}
    table = TABLE.assign(y=pd.Series(typed))
    Study.create("s", saved(table, id), "y", id=id)
    new = table.drop(3)[::-1].assign(y=pd.Series({4: 6.5, 9: 9.5}))
    out = run("update s", saved(new, id)).out
    assert "keeps 3 labels that the old pool had" in out
    assert "'5.5' is now '6.5'" in out
    assert by_index(new) == {0: 1.5, 1: "<0.25", 2: None, 4: 6.5, 9: 9.5}

    Study.open("s").tell([118], [7.5])
    run("update s", saved(TABLE.assign(y=pd.Series({1: "failed"})), id))
    assert by_index(TABLE) == {0: 7.5, 1: None, 2: None, 3: 4.5, 4: 6.5, 9: 9.5}


def test_labels_typed_in_a_pool_that_is_still_there_are_seen():
    study = Study.create("s", saved(TABLE), "y", id="sample")
    saved(TABLE.assign(y=pd.Series({5: "red", 6: "blue"})))
    study.update(saved(TABLE[::-1], name="later.csv"))
    assert by_index(TABLE[::-1]) == {5: "red", 6: "blue"}


def test_identical_rows_are_matched_by_their_order_or_refused(run, refused):
    twins = pd.concat([TABLE[:60], TABLE[:60]], ignore_index=True)
    study = Study.create("s", saved(twins, None), "y")
    study.tell([3, 70], [1.0, 2.0])
    longer = pd.concat([EVERY[150:], twins.drop([5, 65])], ignore_index=True)
    study.update(saved(longer, None))
    assert labels_of("s") == {13: 1.0, 78: 2.0}

    message = refused("update s", saved(pd.concat([longer, longer[13:14]]), None))
    assert "ambiguous" in message
    assert "pool_row 14 are now those of pool_row 14, 73 and 129" in message
    assert "pool_row 79" in refused("update s", saved(longer[::-1], None))
    run("update s pool.csv --guess")
    assert {longer[::-1].temp.iloc[row]: v for row, v in labels_of("s").items()} == {
        TABLE.temp[3]: 1.0,
        TABLE.temp[10]: 2.0,
    }


def test_a_column_that_was_ignored_can_become_the_id_while_the_old_pool_is_there(run, refused):
    twins = TABLE.assign(temp=TABLE.temp // 9, mass=1, made=1, stirred=1)
    Study.create("s", saved(twins), "y", ignore="sample").tell([3, 70], [1.0, 2.0])
    assert "ambiguous" in refused("update s", saved(twins[::-1], name="later.csv"))
    run("update s later.csv --id sample")
    assert by_index(twins[::-1]) == {3: 1.0, 70: 2.0}


@pytest.mark.parametrize("others", ["a grid", "all different"])
def test_a_replaced_level_takes_no_label_unless_the_user_calls_it_corrected(run, refused, others):
    grid = pd.DataFrame(product((90, 105, 120), range(4), "abc"), columns=["t", "p", "base"])
    grid = grid if others == "a grid" else grid.assign(p=np.sin(grid.index))
    new, labels = grid.replace({"t": {120: 150}}), {0: 1.0, 13: 2.0, 25: 3.0, 30: 4.0}
    for name in "s", "t":
        Study.create(name, grid, "y").tell([*labels], [*labels.values()])
    new.to_csv("pool.csv", index=False)

    message = refused("update s pool.csv")
    assert "pool_row 26 had '120' in 't', where the new pool_row 26 has '150'" in message
    assert "--changed new" in refused("update s pool.csv --guess")
    assert "12 added, 12 removed" in run("update s pool.csv --changed new").out
    assert labels_of("s") == {0: 1.0, 13: 2.0, 36: 3.0, 37: 4.0}
    run("update t pool.csv --changed corrected")
    assert labels_of("t") == labels
    Study.open("s").update(grid)
    assert labels_of("s") == labels


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_a_whole_column_in_another_unit_may_be_called_corrected(run, refused, order):
    _, asked = begun(None)
    new = TABLE.assign(temp=TABLE.temp + 273.15)[order]
    assert "--changed corrected" in refused("update s", saved(new, None))
    assert "20 corrected" in run("update s pool.csv --changed corrected").out
    assert by_index(new) == TRUTH[asked[:14]].to_dict()
    assert not run("status s").err


@BOTH
@pytest.mark.parametrize("at_once", [True, False])
def test_removed_rows_are_set_aside_when_a_column_changes_its_unit(id, at_once):
    table = TABLE.assign(temp=TABLE.temp - 20)
    study = Study.create("s", saved(table, id), "y", id=id)
    study.tell(range(40), TRUTH[:40])
    new = table[10:].assign(temp=table.temp * 2.54)
    if not at_once:
        assert study.update(saved(table[10:], id)).labels_set_aside == 0

    changes = study.update(saved(new, id), changed="corrected")
    study.update(saved(new[::-1], id))

    assert "'temp', as with a new unit" in changes.notes[-1]
    assert (changes.labels_set_aside, (model := study.fit("linear")).n_labels) == (10, 30)
    assert model.predict(new) == pytest.approx(TRUTH[10:120].to_numpy())


@pytest.mark.parametrize("updates", [True, False])
def test_labels_outlive_the_pools_column_and_every_hidden_file(run, updates):
    Study.create("s", saved(TABLE.assign(y=TRUTH[:15])), "y", id="sample")
    saved(TABLE.assign(y=None))
    for path in Path("s").glob(".*"):
        path.unlink()
    run("update s pool.csv" if updates else "status s")
    assert labels_of("s") == TRUTH[:15].to_dict()


def test_a_changed_file_of_ranges_changes_the_ranges(run):
    Path("r.toml").write_text("a = [0, 1]\nb = [1, 9]")
    run("select --ranges r.toml --target y --budget 5 --study s")
    Path("r.toml").write_text("a = [2, 3]\nb = [1, 9]")
    run("update s r.toml")
    assert all(2 <= row["a"] <= 3 for row in Study.open("s").ask(4).settings)


def test_ids_that_were_numbered_anew_are_refused(run, refused):
    _, asked = begun()
    new = TABLE.sort_values("temp").assign(sample=TABLE["sample"].to_numpy())
    assert f"the cells of ID 'S{asked[0]:03}' are" in refused("update s", saved(new))
    run("update s pool.csv --id", "")
    assert by_index(new) == TRUTH[asked[:14]].to_dict()


def test_ids_that_lost_their_zeros_and_names_in_capitals_are_found():
    study, asked = begun(table=TABLE.assign(sample=[f"{n:04}" for n in range(120)]))
    new = TABLE.assign(sample=range(120)).rename(columns=str.upper)[::-1]
    assert not study.update(saved(new)).columns_gained
    assert by_index(new) == TRUTH[asked[:14]].to_dict()


def test_a_lost_column_or_a_contradiction_is_refused(run, refused):
    _, asked = begun()
    assert "no column 'mass'" in refused("update s", saved(TABLE.drop(columns="mass")))
    contradicted = TABLE[::-1].assign(y=pd.Series({asked[0]: -1.0}))
    assert "two labels" in refused("update s", saved(contradicted))
    assert "ID 'S000' is in both" in refused("update s", saved(pd.concat([TABLE, TABLE[:1]])))
    out = run("update s", saved(TABLE.drop(columns="mass")[::-1]), "--ignore", "mass").out
    assert "No longer used: 'mass'" in out
    assert by_index(TABLE[::-1]) == TRUTH[asked[:14]].to_dict()


@BOTH
def test_old_sheets_are_still_guarded(refused, id):
    study, asked = begun(id)
    shift = asked[1] - asked[0]
    study.update(saved(TABLE.iloc[np.roll(np.arange(120), shift)], id))
    lines = read_rows("s/batch-1.csv")
    lines[0]["pool_row"], lines[1]["pool_row"] = lines[1]["pool_row"], lines[0]["pool_row"]
    write_rows("s/batch-1.csv", lines)
    assert f"cells are those of pool_row {asked[0] + 1}." in refused("fit s")


def test_results_from_before_do_not_pass_for_current(run, refused):
    begun()
    before = {*Path("s").iterdir()}
    run("fit s --model linear")
    results = {path.name for path in {*Path("s").iterdir()} - before}
    Path("pool.csv").rename("moved.csv")
    assert "same 120 rows" in run("update s moved.csv").out
    assert Study.open("s").status.results == "current"

    saved(EVERY, name="moved.csv")
    assert "fewlabels update s moved.csv" in refused("fit s")
    run("update s moved.csv")
    assert {*Path("s").glob("[!.]*")} == {p for p in before if p.name[0] != "."} | {
        Path("s/before-update")
    }
    assert {path.name for path in Path("s/before-update").iterdir()} == results
    assert Study.open("s").status.results == "outdated"
    assert "updated since its last fit" in refused("predict s moved.csv --out p.csv")


@pytest.mark.parametrize("seed", range(3))
def test_the_next_batch_goes_to_new_rows_only_if_they_are_unlike_the_rest(seed):
    random = np.random.default_rng(seed)
    old, more = random.normal(size=(400, 3)), random.normal(size=(100, 3))
    shares = []
    for shift in 0, 5:
        pool = np.r_[old, more + np.array([shift, 0, 0])]
        labels = np.sin(pool[:, 0]) + pool[:, 1] + random.normal(0, 0.2, 500)
        study = Study.create(f"s{shift}", old, "y", random_state=seed)
        rows = study.ask(30).rows
        study.tell(rows, labels[rows])
        study.update(pool)
        batch = study.ask(12)
        shares.append(np.mean(batch.rows >= 400))
        rows, weights = (
            np.r_[batch.labeled, batch.rows],
            np.r_[batch.labeled_weights, batch.weights],
        )
    # The new rows are a fifth of the pool, and the weights must undo the preference for them.
    assert shares[1] >= 0.5 > shares[0]
    spread = np.average(pool[rows, 0] ** 2, weights=weights)
    assert spread == pytest.approx(np.mean(pool[:, 0] ** 2), rel=0.25)


def test_a_fit_is_weighted_for_the_new_pool():
    x = np.linspace(0, 1, 200)
    study = Study.create("s", x[:, None], "y", random_state=0)
    rows = study.ask(30).rows
    study.tell(rows, x[rows] ** 2)
    new = np.r_[x, np.linspace(0.7001, 0.9999, 1000)]
    study.update(new[:, None])
    with pytest.warns(UserWarning, match="gained 1,000 rows since the labelled rows were chosen"):
        slope = np.diff(study.fit("linear").predict([[0.0], [1.0]]))[0]
    # The best line through the parabola has the slope 1 over the old pool.
    assert slope == pytest.approx(np.polyfit(new, new**2, 1)[0], abs=0.05)


@pytest.mark.parametrize("cut", [lambda x: f"{x:.15g}", lambda x: f"{x:.17e}"[:16] + f"{x:e}"[-4:]])
def test_a_pool_saved_with_15_digits_is_the_same_pool(run, refused, cut):
    table = TABLE.assign(temp=TABLE.temp / 7)
    study, asked = begun(None, table)
    resaved = table.assign(temp=table.temp.map(cut))
    assert (resaved.temp.map(float) != table.temp).sum() > 90
    saved(resaved, None)
    assert study.pending.tolist() == asked[14:]

    for change in {50: table.temp[50] * (1 + 1e-9)}, {1: table.temp[2], 2: table.temp[1]}:
        edited = resaved.assign(temp=[change.get(r, t) for r, t in enumerate(resaved.temp)])
        saved(edited, None)
        assert "'temp' differ" in refused("fit s")
    assert study.update(saved(resaved[::-1], None)).corrected == 0
    assert by_index(resaved[::-1]) == TRUTH[asked[:14]].to_dict()


@BOTH
def test_of_a_large_pool_the_known_rows_are_enough(monkeypatch, id):
    monkeypatch.setattr("fewlabels._study.pool.row_hashes.MAX_HASHED_CELLS", 0)
    monkeypatch.setattr("fewlabels._tables.pieces.PIECE_CELLS", 200)
    every = EVERY if id else EVERY.drop(columns="sample")
    every[:120].to_parquet("pool.parquet")
    study = Study.create("s", "pool.parquet", "y", id=id)
    asked = study.ask(20).rows.tolist()
    fill_in("s/batch-1.csv", TRUTH)
    new = every.drop(asked[:2]).sample(frac=1, random_state=0)
    new.to_parquet("pool.parquet")
    assert "Only the rows that were asked for" in str(study.update("pool.parquet"))
    assert by_index(new) == TRUTH[asked[2:]].to_dict()
    with pytest.warns(UserWarning, match="has gained 40 rows"):
        model = study.fit("linear")
    assert model.predict(new) == pytest.approx(TRUTH[new.index].to_numpy())
    assert len(study.ask(5)) == 5


def test_new_ranges_keep_the_labels_of_the_old():
    study = Study.create("s", fewlabels.Ranges({"a": (0, 1), "b": (1, 9)}, candidates=200), "y")
    batch = study.ask(8)
    study.tell(batch.rows, [row["a"] + row["b"] for row in batch.settings])
    study.update(fewlabels.Ranges({"a": (0, 2), "b": (1, 9)}, candidates=200))
    assert max(row["a"] for row in study.ask(4).settings) > 1
    with pytest.warns(UserWarning, match="has gained"):
        model = study.fit("linear")
    assert model.predict(pd.DataFrame({"a": [2], "b": [3]})) == pytest.approx([5])
    with pytest.raises(InputError, match="must have just those columns"):
        study.update(pd.DataFrame({"a": [0, 1], "b": [1, 2], "c": [3, 4]}))


def test_a_check_stays_apart_and_says_which_rows_it_misses(run):
    study, _ = begun()
    held = study.ask(10, check=True).rows
    fill_in("s/batch-2.csv", TRUTH)
    new = EVERY.drop(held[:2])[::-1]
    study.update(saved(new))
    study.tell(rows := study.ask(5).rows, TRUTH[new.index[rows]])
    found = json.loads(run("fit s --model linear --json").out)
    assert (found["targets"]["y"]["labels"], found["targets"]["y"]["check"]["labels"]) == (19, 8)
    assert [note[:54] for note in found["notes"]] == [
        "The pool has gained 40 rows since the check was drawn,"
    ]


def test_a_removed_row_is_not_named_as_best():
    study, _ = begun(goal="max")
    fill_in("s/batch-1.csv", TRUTH)
    study.tell([TRUTH[:120].idxmax()], [TRUTH[:120].max()])
    Path("s/best.csv").write_text("mine")
    new = TABLE.drop(TRUTH[:120].idxmax())[::-1]
    study.update(new)
    assert Path("s/best.csv").read_text() == "mine"
    Path("s/best.csv").unlink()
    assert list(new.index[study.fit("linear").best(3)]) == list(TRUTH[new.index].nlargest(3).index)
    assert TRUTH[new.index].argmax() in positions_in("s/best.csv")
    assert max(positions_in("s/best.csv")) < len(new)
    changes = study.update(TABLE.assign(image=list(np.sin(np.arange(600).reshape(120, 5)))))
    assert list(changes.columns_gained) == ["image"]
    assert not Path("s/best.csv").exists()


def test_a_mean_is_over_the_rows_that_are_there():
    noisy = TRUTH + np.random.default_rng(5).normal(size=160)
    study = Study.create("s", TABLE, "y", id="sample", goal="mean", by="solvent", random_state=0)
    rows = study.ask(30).rows
    study.tell(rows, noisy[rows])
    left = TABLE.drop(rows).query("temp > 19")
    study.update(left)
    model = study.fit("linear")
    # With noise of 1, the 30 labels of removed rows give the mean to about 0.25.
    assert model.mean().value == pytest.approx(noisy[left.index].mean(), abs=0.6)
    assert (model.mean().n_rows, model.mean().n_labels) == (len(left), 0)
    assert 0.2 < model.mean().margin < 1
    totals = model.total(by="solvent")
    assert sum(each.value for each in totals.values()) == pytest.approx(model.total().value)

    study.tell(range(len(left)), noisy[left.index])
    total = study.fit("linear").total()
    assert [total.lower, total.upper] == pytest.approx([noisy[left.index].sum()] * 2)
