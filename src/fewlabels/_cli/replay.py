"""``fewlabels replay``: see what the method would have saved on a labelled table."""

from dataclasses import asdict, replace
from math import isinf
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from fewlabels._cli.options import (
    AS_FOUND,
    BALANCED,
    ChoosingOptions,
    FileOptions,
    Ignore,
    Json,
    Level,
    Overwrite,
    Text,
    Vectors,
)
from fewlabels._cli.output import heading, print_json, say, warn
from fewlabels._cli.output import table as print_table
from fewlabels._core.errors import InputError

if TYPE_CHECKING:
    from fewlabels._study.replay import Replay, ReplayCurve


def replay(
    table: Path,
    /,
    *,
    target: str,
    budget: int,
    id: str | None = None,
    ignore: Ignore = (),
    text: Text = (),
    choosing: ChoosingOptions = BALANCED,
    task: Literal["regression", "classification"] | None = None,
    model: Literal["auto", "linear"] = "auto",
    seeds: int | None = None,
    seed: int = 0,
    level: Level = None,
    plot: Path | None = None,
    overwrite: Overwrite = False,
    vectors: Vectors = None,
    json: Json = False,
    file: FileOptions = AS_FOUND,
) -> None:
    """On a table that is already labelled, compare chosen rows with random ones.

    Both get the same model. Rows are chosen in four batches, each guided by the labels so far.

    Parameters
    ----------
    table
        The labelled table.
    target
        The column with the labels.
    budget
        The most labels to try.
    id
        The column that names each row.
    task
        What the labels are. By default numbers mean regression, and words classes.
    model
        Auto is the default of fewlabels fit. Linear is far quicker, and its numbers take one batch.
    seeds
        How many times to repeat each selection: 10 for auto, and 40 for linear.
    seed
        The first of those seeds.
    plot
        A PNG file to draw the two learning curves in.
    """
    from fewlabels._core.files import check_output, write_atomically
    from fewlabels._core.randomness import as_seed
    from fewlabels._features.column_encoders import Encoders
    from fewlabels._features.families.naming import as_family
    from fewlabels._models.kinds import KINDS
    from fewlabels._models.options import LEVEL
    from fewlabels._storage.study_record import Roles
    from fewlabels._study import replay as curves
    from fewlabels._study.pool.study_pool import StudyPool
    from fewlabels._tables.reader import open_table
    from fewlabels._tables.source import Reading

    if plot:
        check_output(plot, overwrite, [table])
        if plot.suffix.lower() not in (".png", ""):
            raise InputError(f"The plot is a PNG file, so it cannot be {plot}. End it in .png.")
    cells = open_table(table, Reading(**asdict(file), vectors=vectors))
    roles = Roles([target], id, None, list(ignore), list(text))
    encoders = Encoders.asked(choosing.encoder or choosing.embed, choosing.molecules)
    pool = StudyPool.new(cells, roles, as_family(choosing.features), encoders=encoders)
    pool = replace(pool, spectrum=choosing.spectrum)
    seeds = {"auto": 10, "linear": 40}[model] if seeds is None else seeds
    level = LEVEL if level is None else level
    result = curves.replay(
        pool, budget, choosing.method, seeds, as_seed(seed), KINDS[model], task, level=level
    )
    if plot:
        from fewlabels._report.plots import png

        write_atomically(plot, png(curves.replay_curves(result)))
    warn(result.notes)
    if json:
        print_json(_summary(result))
    else:
        _show(result, seeds)


def verdict(result: "Replay") -> str:
    """The labels saved, or that there is no saving, or that the runs leave it open."""
    from fewlabels._report.wording import level_name

    budget, most = result.budget, int(result.random.budgets[-1])
    needs, lower, upper = (
        f"over {most:,}" if isinf(n) else f"{n:,.0f}" for n in result.random_needs
    )
    match = f"To match {budget:,} chosen rows, random labelling needs {needs}"
    if not isinf(result.random_needs[1]):
        match += f" ({level_name(result.ours.level)} interval {lower} to {upper})"
    if result.random_does_as_well:
        return f"As far as these runs can tell, random rows do as well on this table. {match}."
    if not result.saves_labels:
        return (
            f"These runs cannot tell whether random rows do as well. {match}. "
            "More --seeds would narrow that interval."
        )
    saved = min(result.random_needs[0], most) - budget
    roughly = "over" if isinf(result.random_needs[0]) else "about"
    return f"{match}. Labels saved: {roughly} {saved:,.0f}."


def _show(result: "Replay", seeds: int) -> None:
    from fewlabels._report.wording import figure, level_name

    def cells(curve: "ReplayCurve") -> dict[int, str]:
        return {
            count: "{} ({} to {})".format(*(figure(error, 4) for error in band))
            for count, band in zip(curve.budgets.tolist(), curve.bands, strict=True)
        }

    say(
        f"The {result.measure} over all {result.n_rows:,} rows: the median of {seeds} seeds, "
        f"and the range of {level_name(result.ours.level)} of them."
    )
    theirs = cells(result.random)
    rows = [(f"{count:,}", ours, theirs[count]) for count, ours in cells(result.ours).items()]
    print_table([("labels", "chosen rows", "random rows"), *rows])
    say(f"With every row labelled: {figure(result.full_error, 4)}")
    heading(verdict(result))


def _summary(result: "Replay") -> dict[str, Any]:
    measure = "error_rate" if result.has_classes else "rmse"

    def points(curve: "ReplayCurve") -> list[dict[str, float]]:
        return [
            {"labels": count, measure: median, "lower": lower, "upper": upper}
            for count, (median, lower, upper) in zip(curve.budgets, curve.bands, strict=True)
        ]

    needs = dict(zip(("value", "lower", "upper"), result.random_needs, strict=True))
    return {
        "rows": result.n_rows,
        f"full_{measure}": result.full_error,
        "chosen": points(result.ours),
        "random": points(result.random),
        "random_needs": needs,
        "labels_saved": needs["value"] - result.budget,
        "random_does_as_well": result.random_does_as_well,
        "verdict": verdict(result),
    }
