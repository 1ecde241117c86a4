"""``fewlabels demo``: the whole loop, offline, on real data."""

from __future__ import annotations

import csv
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from fewlabels._cli.label import label
from fewlabels._cli.options import Json, Level
from fewlabels._cli.output import heading, print_json, say, table

_TARGET = "progression"
_SEEDS = 100


def demo(
    *,
    budget: int = 44,
    seed: int = 0,
    study: Path | None = None,
    page: bool = False,
    level: Level = None,
    json: Json = False,
) -> None:
    """Choose, label, fit and predict on real data, beside random labelling.

    Parameters
    ----------
    budget
        How many of the 442 patients to label.
    seed
        The seed of the run that is shown.
    study
        A new folder in which to keep the sheet, predictions and report.
    page
        Instead, open the labelling page, and label pictures of handwritten digits yourself.
    """
    if page:
        # The page says that the labels are saved, so their folder must outlast the command.
        label_digits(study or Path(mkdtemp(prefix="fewlabels-")) / "digits", budget, seed, json)
        return
    with TemporaryDirectory() as scratch:
        summary = _run(study or Path(scratch) / "study", budget, seed, level)
    if json:
        print_json(summary)
        return
    from fewlabels._report.wording import level_name

    run, chosen, random = summary["run"], summary["chosen"], summary["random"]
    say(f"{summary['rows']} diabetes patients (Efron, Hastie, Johnstone and Tibshirani, 2004).")
    say("The label is how far the disease went in a year. Suppose that each one is costly.")
    heading(f"1. select   chose {budget} patients from their ten measurements, and wrote a sheet")
    say("2. label    filled the sheet in from the true values")
    estimate = run["estimate"]
    say(
        f"3. fit      estimated its own error (RMSE) at {estimate.value:.1f}, "
        f"{level_name(run['level'])} interval {estimate.lower:.1f} to {estimate.upper:.1f}"
    )
    say(f"4. predict  all {summary['rows']} patients: the true error is {run['rmse']:.1f}")
    heading(f"One run can be lucky, so here is the true error over {_SEEDS} seeds:")
    full = summary["full_rmse"]
    table(
        [
            ("", "labels", "median", "worst 5%"),
            ("fewlabels", str(budget), f"{chosen['median']:.1f}", f"{chosen['worst']:.1f}"),
            ("random rows", str(budget), f"{random['median']:.1f}", f"{random['worst']:.1f}"),
            ("labelling everything", str(summary["rows"]), f"{full:.1f}", f"{full:.1f}"),
        ]
    )
    heading(summary["verdict"])
    say(f"The report is {study / 'report.html'}" if study else "To see its files, add --study DIR.")
    say("To label rows yourself, on a page in your browser: fewlabels demo --page")


def _run(folder: Path, budget: int, seed: int, level: float | None) -> dict[str, Any]:
    import numpy as np
    import polars as pl
    from sklearn.datasets import load_diabetes

    from fewlabels._cli.replay import verdict
    from fewlabels._features.families.family import Linear
    from fewlabels._models.kinds import KINDS
    from fewlabels._storage.study_record import Roles
    from fewlabels._study.pool.study_pool import StudyPool
    from fewlabels._study.replay import replay
    from fewlabels._study.study import Study
    from fewlabels._tables.reader import read_table

    data = load_diabetes(scaled=False)
    pool, truth = pl.DataFrame(data.data, schema=data.feature_names, orient="row"), data.target
    roles = Roles([_TARGET])
    study = Study.create(folder, pool, _TARGET, budget=budget, random_state=seed)
    _fill_in(folder / "batch-1.csv", truth.tolist())
    model = study.fit("linear", level=level)
    error = np.sqrt(np.mean((model.predict(pool) - truth) ** 2))

    labelled = read_table(pool.with_columns(pl.Series(_TARGET, truth)), name="The demo's table")
    result = replay(
        StudyPool.new(labelled, roles, Linear()),
        budget,
        "balanced",
        _SEEDS,
        seed,
        KINDS["linear"],
        points=1,
        level=model._posterior.level,
    )
    (ours, _, our_worst), (theirs, _, their_worst) = result.ours.bands[0], result.random.bands[0]
    return {
        "rows": len(truth),
        "budget": budget,
        "seeds": _SEEDS,
        "run": {"rmse": error, "estimate": model.rmse, "level": model._posterior.level},
        "chosen": {"median": ours, "worst": our_worst},
        "random": {"median": theirs, "worst": their_worst},
        "full_rmse": result.full_error,
        "verdict": verdict(result),
    }


def _fill_in(sheet: Path, truth: list[float]) -> None:
    """Do what the user would do in a spreadsheet program."""
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with sheet.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {_TARGET: truth[int(row["pool_row"]) - 1]} for row in rows)


def label_digits(folder: Path, budget: int, seed: int, json: bool) -> None:
    """Scikit-learn's handwritten digits from 1 to 4."""
    import numpy as np
    import polars as pl
    from matplotlib.image import imsave
    from scipy.ndimage import zoom
    from sklearn.datasets import load_digits

    from fewlabels._study.study import Study

    data = load_digits()
    pixels = data.images[np.isin(data.target, [1, 2, 3, 4])]
    names = [f"digit-{number}.png" for number in range(1, len(pixels) + 1)]
    # The ink in each of 16 squares makes fewer columns than 64 pixels would.
    ink = pixels.reshape(-1, 4, 2, 4, 2).sum(axis=(2, 4)).reshape(-1, 16).T
    squares = [f"ink {across}{down}" for down in "1234" for across in "ABCD"]
    pool = pl.DataFrame({"picture": names} | dict(zip(squares, ink, strict=True)))
    study = Study.create(
        folder, pool, "digit", id="picture", task="classification", random_state=seed
    )
    study.ask(budget)
    study.remember(classes={"digit": [1, 2, 3, 4]})
    (pictures := folder / "pictures").mkdir()
    for name, image in zip(names, pixels, strict=True):
        imsave(
            pictures / name,
            zoom(np.pad(image, 2), 8),
            cmap="gray_r",
            vmin=1.5,
            vmax=16,
        )
    if not json:
        say(f"{len(names)} handwritten digits (Alpaydin and Kaynak, 1998). Press each one's key.")
    label(folder, port=0, images=pictures, json=json)
