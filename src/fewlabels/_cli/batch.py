"""Tell the user about a new batch, and what its diagnostics mean."""

from pathlib import Path

from fewlabels._cli.output import heading, print_json, say, shell_word, warn
from fewlabels._core.errors import counted, listed
from fewlabels._goals.predict.uncertainty_sampling import AIMED
from fewlabels._report.findings import figure
from fewlabels._selection.diagnostics import Diagnostics
from fewlabels._study.batches import NewBatch


def show_batch(new: NewBatch, folder: Path, json: bool) -> None:
    record, pool, targets = new.before.record, new.before.pool, new.before.labels.everything
    batch, selection, sheet = new.batch, new.selection, folder / new.batch.sheet
    counts = {
        name: {"labels": len(own.measured), "pending": len(own.pending), "failed": len(own.failed)}
        for name, own in targets.items()
    }
    method = "uniform" if batch.check else record.method
    warn(selection.notes)
    if json:
        print_json(
            {
                "sheet": sheet,
                "pool_size": len(pool),
                "pool_rows": selection.rows + 1,
                "weights": selection.weights,
                "draws": selection.draws,
                "cost": batch.cost,
                "method": method,
                "check": bool(batch.check),
                "features": record.features,
                "seed": record.seed,
                "before": counts,
                "columns": pool.treatments,
                "diagnostics": selection.diagnostics,
                "notes": selection.notes,
            }
        )
        return

    draws = f", {selection.draws:,} draws" if selection.draws != len(selection) else ""
    price = "" if batch.cost is None else f", which cost {batch.cost:,.10g}"
    say(
        f"Chose {len(selection):,} of {counted(len(pool), 'row')}{price} "
        f"(method {method}, seed {record.seed}{draws})."
    )
    for target, count in counts.items():
        if any(count.values()):
            say(
                f"Not asked for again ({target}): {count['labels']:,} labelled, "
                f"{count['pending']:,} still empty, {count['failed']:,} failed."
            )
    if not record.batches:
        heading("Columns")
        by_treatment: dict[str, list[str]] = {}
        for name, treatment in pool.treatments.items():
            by_treatment.setdefault(treatment, []).append(name)
        for treatment, names in by_treatment.items():
            say(f"{listed(names, most=20)}: {treatment}", indent=2)
    if batch.check:
        say("These random rows are a check: no fit uses their labels until fit --release-check.")
    # Rows aimed at a boundary are not meant to mirror the pool.
    elif AIMED not in selection.notes:
        heading("How well the rows stand for the pool")
        for line in explained(selection.diagnostics, len(pool)):
            say(line, indent=2)
    marks = {own.target.failure_mark for own in targets.values()}
    mark = "n/a" if "n/a" in marks else marks.pop()
    heading(f"Next: fill in {listed(targets)} in {sheet}. Type {mark} where a measurement fails.")
    say(f"Then run: fewlabels fit {shell_word(folder)}")


def explained(diagnostics: Diagnostics, pool_size: int) -> list[str]:
    """Each diagnostic, with its meaning."""
    gain = diagnostics.noise_gain
    low, high = diagnostics.spectrum[[0, -1]]
    preserved = low >= 0.5 and high <= 1.5
    fit = "a linear fit on those directions" if diagnostics.regularized else "the linear fit"
    noise = (
        f"Noise gain {figure(gain, 2)}: for {fit}, expect an error (RMSE) about "
        f"{(1 + gain) ** 0.5 - 1:.1%} above that of labelling every row."
        if low > 0
        else "Noise gain infinite: the rows miss a pattern altogether, so label more."
    )
    lines = [
        *_sizes(diagnostics),
        noise,
        f"Spectrum {low:.2f} to {high:.2f}: how strongly the weighted rows show each pattern of "
        "the pool, where 1 is exact. "
        + ("That is a faithful picture." if preserved else "More labels would even that out."),
        f"Condition number K {figure(diagnostics.K)}: the most unusual row sways a fit "
        f"{figure(diagnostics.K / diagnostics.directions, 2)} times as much as an average one. "
        "The higher, the worse random rows do.",
        f"Pool size that K calls for, {diagnostics.pool_size_needed:,}: "
        + (
            "this pool is large enough to stand for future rows from the same source."
            if pool_size >= diagnostics.pool_size_needed
            else "this pool is smaller, so results hold for its own rows but are not guaranteed "
            "for future ones."
        ),
        f"Rho {diagnostics.rho:.2g}: how much the model's patterns overlap, where 0 is not at all.",
    ]
    if diagnostics.norm_preserving is not None:
        conditions = {
            "Norm preserving (spectrum within 0.5 to 1.5)": diagnostics.norm_preserving,
            "Noise controlling (no draw weighs too much)": diagnostics.noise_controlling,
        }
        lines += [
            f"{name}: {'held' if held else 'did not hold'}." for name, held in conditions.items()
        ]
        lines.append(
            f"So the paper's bound applies: the error's excess is at most a multiple of "
            f"{diagnostics.bound:.3g}, which is epsilon (1 + rho d²)."
            if all(conditions.values())
            else "So the paper's bound does not apply, though the fit is often good all the same."
        )
    return lines


def _sizes(diagnostics: Diagnostics) -> list[str]:
    rank = diagnostics.rank
    remarks = [
        f"Rank {rank:,}: too many unknowns to fit one by one, so the rows are chosen for "
        f"{counted(diagnostics.directions, 'direction')}, which the figures below describe."
        if diagnostics.regularized
        else f"Rank {rank}: the model has {rank} unknowns. Five to ten labels for each "
        f"({5 * rank} to {10 * rank}) usually do."
    ]
    if diagnostics.remainder is not None:
        remarks.append(
            f"Taylor series of degree {diagnostics.degree}: it misses the activation by at most "
            f"{diagnostics.remainder:.2g}, for inputs from -1 to 1."
        )
    return remarks
