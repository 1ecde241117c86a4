"""Several objectives, and requirements on a pool's columns."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.stats import qmc

import fewlabels
from fewlabels import InputError, Study
from fewlabels._cli.main import main
from fewlabels._goals.pareto_front import ParetoFront, undominated

AIMS = {"yield": "max", "cost": "min"}


def unbeaten(merits):
    return [
        i for i, a in enumerate(merits) if not any((b >= a).all() and (b > a).any() for b in merits)
    ]


def table(n_rows=300):
    random = np.random.default_rng(0)
    a, b = random.random((2, n_rows)).round(3)
    maker, stock = random.choice(["Acme", "Brill"], n_rows), random.integers(0, 10, n_rows)
    pool = pl.DataFrame({"a": a, "b": b, "maker": maker, "stock": stock, "price": 1 + a})
    return pool, np.c_[100 * np.sqrt(a) * (1 - (b - 0.5) ** 2), 5 + 10 * a + 4 * (b - 0.5) ** 2]


@pytest.mark.parametrize("count", [2, 3, 4])
def test_volumes_and_gains_agree_with_counting_random_points(count):
    random = np.random.default_rng(count)
    merits, mean = random.random((12, count)).round(1), np.full((1, count), 0.7)
    assert sorted(undominated(merits)) == unbeaten(merits)
    front = ParetoFront.of(merits, list(merits.T))
    points = front.reference + (1.7 - front.reference) * qmc.Sobol(count, seed=0).random_base2(17)
    whole = np.prod((1.7 - front.reference) / front.span)
    is_under = (points[:, None] <= merits).all(axis=2).any(axis=1)
    assert front.volume == pytest.approx(whole * is_under.mean(), rel=0.03)

    draws = random.normal(mean, 0.2, points.shape)
    is_gained = ~is_under & (points <= draws).all(axis=1)
    assert front.gains(mean, 0.2 + 0 * mean) == pytest.approx(whole * is_gained.mean(), rel=0.1)
    widens = ~(draws[:, None] <= merits).all(axis=2).any(axis=1) & (draws > front.reference).all(1)
    assert front.gains(mean, 0.2 + 0 * mean, True) == pytest.approx(widens.mean(), abs=0.01)


def test_a_search_finds_the_front_and_reports_it(tmp_path, capsys):
    (pool, truth), folder, rows = table(), tmp_path / "s", []
    study = Study.create(folder, pool, [*AIMS], ignore=["stock", "price"], random_state=0)
    for _ in range(3):
        rows += list(batch := study.ask(10, optimize=AIMS).rows)
        study.tell(batch, truth[batch])
    true = unbeaten(truth * [1, -1])
    # A quarter of the pool is on the front.
    assert np.isin(rows[10:], true).mean() > 0.7
    pending = study.ask(3).rows
    assert not np.isin(study.ask(3).rows, [*rows, *pending]).any()

    main(["fit", str(folder), "--json"])
    found = json.loads(capsys.readouterr().out)["targets"]["yield"]["trade_offs"]
    expected = np.array(rows)[unbeaten(truth[rows] * [1, -1])]
    assert {each["pool_row"] - 1 for each in found["measured"]} == {*expected}
    assert np.isin([each["pool_row"] - 1 for each in found["predicted"]], true).mean() > 0.7
    best = pl.read_csv(folder / "best.csv")
    assert {*best["status"]} == {"measured", "pending", "not measured"}
    assert np.abs(best["yield", "cost"].to_numpy() / truth[best["pool_row"] - 1] - 1).mean() < 0.03
    assert "yield against cost" in (folder / "report.html").read_text()
    assert fewlabels.load(folder / "model.npz")["cost"].best(1) == truth[:, 1].argmin()
    assert study.status.goal == "yield:max against cost:min"


def test_three_objectives_with_prices_failures_and_requirements(tmp_path, capsys):
    pool, truth = table()
    pool.write_csv(file := tmp_path / "pool.csv")
    folder, truth = str(tmp_path / "s"), np.c_[truth, pool["b"]]
    words = "--target yield --target cost --target ee --cost price --ignore stock --budget 12"
    aims = "--optimize yield:max --optimize cost:min --optimize ee:max --require cost<=12"
    more = "--require stock>2 --require maker=acme"
    main(["select", str(file), "--study", folder, *f"{words} {aims} {more}".split()])
    study, allowed = (
        Study.open(folder),
        ((pool["stock"] > 2) & (pool["maker"] == "Acme")).to_numpy(),
    )
    rows = study.pending
    study.tell(rows, np.where((np.arange(12) == 0)[:, None], np.nan, truth[rows]))
    study.tell(barred := np.flatnonzero(~allowed)[:1], [[1000, 1, 9]])
    rows = np.append(rows, new := study.ask(max_cost=8).rows)
    assert allowed[rows].all()
    assert pool["price"][new].sum() <= 8
    study.tell(new, truth[new])
    main(["fit", folder])
    assert "What are the best trade-offs?" in capsys.readouterr().out
    best = pl.read_csv(tmp_path / "s" / "best.csv")
    assert "stock" not in best.columns
    assert barred[0] + 1 not in best["pool_row"]
    rows = rows[1:][truth[rows[1:], 1] <= 12]
    expected = rows[unbeaten(truth[rows] * [1, -1, 1])]
    assert {*best.filter(status="measured")["pool_row"] - 1} == {*expected}


def test_a_trade_off_over_ranges_is_refined(tmp_path):
    ranges = fewlabels.Ranges({"a": (0, 1), "b": (0, 1)}, constraints="a <= 0.9", candidates=128)
    study, seen = Study.create(tmp_path / "s", ranges, [*AIMS], optimize=AIMS, random_state=0), []
    for size in 8, 6, 6:
        batch = study.ask(size)
        a, b = np.array([[*row.values()] for row in batch.settings]).T
        study.tell(batch.rows, np.c_[a, a**2 + b])
        seen += zip(a, b, strict=True)
    assert len({*seen}) == 20
    assert max(seen)[0] <= 0.9
    assert sum(b == 0 for _, b in seen) >= 6


@pytest.mark.filterwarnings("ignore:The labels say nothing")
def test_a_requirement_on_a_column_holds_after_reopening(tmp_path):
    pool = table(60)[0]
    pool = pool.with_columns(pl.col("b").cast(pl.Float32), fresh=pl.col("a") < 0.8)
    require = ["stock>=5", "fresh=true", f"b<={pool['b'].sort()[40]:.3f}", "maker!=Brill"]
    hidden = ["stock", "price"]
    Study.create(tmp_path, pool, "y", ignore=hidden, optimize="y:max", require=require)
    study = Study.open(tmp_path)
    study.run(lambda row: row["a"] + row["b"], 60, 30)
    meets = (pool["stock"] >= 5) & pool["fresh"] & (pool["b"] <= pool["b"].sort()[40])
    assert {*study.last_fit.models["y"].best(60)} == {
        *(meets & (pool["maker"] != "Brill")).arg_true()
    }
    assert "stock" not in (tmp_path / "batch-1.csv").read_text()
    assert "price" not in pl.read_parquet(tmp_path / "pool.parquet").columns
    with pytest.raises(InputError, match="Every row that meets"):
        study.ask(1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"optimize": {"yield": "max", "a": "min"}}, "not a target"),
        ({"optimize": {"yield": "most", "cost": "min"}}, "with max or min"),
        ({"optimize": ["yield", "cost"]}, "with max or min"),
        ({"optimize": ["yield:max", "yield:min"]}, "each target once"),
        ({"optimize": AIMS, "goal": "mean"}, "give no goal"),
        ({"optimize": AIMS, "task": {"cost": "classification"}}, "needs numbers"),
        ({"optimize": AIMS, "require": "c<1"}, "no target or column"),
        ({"optimize": AIMS, "require": "a>1"}, "No row of the pool"),
        ({"optimize": AIMS, "require": "a>high"}, "of the kind 'number'"),
        ({"optimize": AIMS, "require": "maker>1"}, "of the kind 'text'"),
    ],
)
def test_an_aim_that_cannot_apply_changes_nothing(tmp_path, options, cause):
    study = Study.create(tmp_path, table(30)[0], [*AIMS])
    before = (tmp_path / "study.db").read_bytes()
    with pytest.raises(InputError, match=cause):
        study.ask(3, **options)
    assert (tmp_path / "study.db").read_bytes() == before
