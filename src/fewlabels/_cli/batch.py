"""Tell the user about a new batch, and what to do with it."""

from pathlib import Path

from fewlabels._cli.output import heading, print_json, say, warn
from fewlabels._core.errors import counted, listed, quoted, shell_word
from fewlabels._report.wording import TITLE, explained, series_remark
from fewlabels._study.batches import NewBatch
from fewlabels._study.study import Study


def show_batch(study: Study, folder: Path, json: bool, verbose: bool = False) -> None:
    new = study.last_batch
    assert new
    record, pool, targets = new.before.record, new.before.pool, new.before.labels.everything
    batch, selection, sheet = new.batch, new.selection, folder / new.batch.sheet
    counts = {
        name: {"labels": len(own.measured), "pending": len(own.pending), "failed": len(own.failed)}
        for name, own in targets.items()
    }
    method = "uniform" if batch.is_check else record.method
    groups = pool.prepared.groups
    n_groups = None if groups is None else len(set(groups[selection.rows]))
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
                "groups": n_groups,
                "repeats": new.n_repeats,
                "method": method,
                "check": bool(batch.is_check),
                "features": record.features,
                "seed": record.seed,
                "before": counts,
                "columns": pool.treatments,
                "diagnostics": selection.diagnostics,
                "notes": selection.notes,
            }
        )
        return

    price = "" if batch.cost is None else f", which cost {batch.cost:,.10g}"
    chosen = f"{len(set(selection.rows)):,} of {counted(len(pool), 'row')}"
    if n_groups:
        chosen = f"{counted(n_groups, 'group')} of {quoted(record.roles.group)}, with {chosen}"
    if new.n_repeats:
        chosen = f"{counted(len(selection.rows), 'measurement')} on {chosen}"
    say(f"Chose {chosen}{price}.")
    if batch.sized_by:
        where = "in proportion to" if len(batch.sized_by) == 1 else "mostly by the differences of"
        say(f"They were drawn at random, {where} {listed(batch.sized_by)}.")
    if verbose:
        say(f"Method {method}, seed {record.seed}, {counted(selection.draws, 'draw')}.")
    for target, count in counts.items():
        if any(count.values()):
            say(
                f"{'So far' if record.replicates else 'Not asked for again'} ({target}): "
                f"{count['labels']:,} labelled, "
                f"{count['pending']:,} still empty, {count['failed']:,} failed."
            )
    if batch.number == 1:
        heading("Columns")
        by_treatment: dict[str, list[str]] = {}
        for name, treatment in pool.treatments.items():
            by_treatment.setdefault(treatment, []).append(name)
        for treatment, names in by_treatment.items():
            say(f"{listed(names, most=20)}: {treatment}", indent=2)
    if batch.is_check:
        say("These random rows are a check: no fit uses their labels until fit --release-check.")
    if batch.diagnostics and verbose:
        heading(TITLE)
        for line in explained(batch.diagnostics, len(pool)):
            say(line, indent=2)
    elif batch.diagnostics and batch.diagnostics.remainder is not None:
        # Whoever chose a Taylor series must judge whether its degree is enough.
        heading(series_remark(batch.diagnostics))
    if (
        batch.diagnostics
        and batch.goal == "predict"
        and not (batch.diagnostics.regularized or n_groups or new.n_repeats)
    ):
        heading(_sufficiency(new))
    marks = {own.target.failure_mark for own in targets.values()}
    mark = "n/a" if "n/a" in marks else marks.pop()
    heading(f"Next: fill in {listed(targets)} in {sheet}. Type {mark} where a measurement fails.")
    say(f"Then run: fewlabels fit {shell_word(folder)}")
    if record.ranges:
        say(
            f"Or let a program label them: fewlabels run {shell_word(folder)} --budget N -- COMMAND"
        )


def _sufficiency(new: NewBatch) -> str:
    """The rule of thumb for a budget, beside the labels that the study will have."""
    rank, count = new.selection.diagnostics.rank, new.batch.in_hand + len(new.selection.rows)
    return (
        f"That makes {counted(count, 'label')} for the model's {counted(rank, 'unknown')}. "
        f"Five to ten labels for each ({5 * rank:,} to {10 * rank:,}) usually do."
    )
