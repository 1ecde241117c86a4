"""A batch's diagnostics in words, for --verbose and the report's last section."""

from fewlabels._core.errors import counted
from fewlabels._report.wording import figure
from fewlabels._storage.study_record import StoredDiagnostics

TITLE = "How well the rows stand for the pool"


def explained(diagnostics: StoredDiagnostics, pool_size: int) -> list[str]:
    """Each diagnostic, with its meaning."""
    gain, (low, high) = diagnostics.noise_gain, diagnostics.spectrum
    preserved = low >= 0.5 and high <= 1.5
    fit = "a linear fit on those directions" if diagnostics.regularized else "the linear fit"
    noise = (
        "Noise gain infinite: the rows miss a pattern altogether, so label more."
        if gain is None
        else f"Noise gain {figure(gain, 2)}: for {fit}, expect an error (RMSE) about "
        f"{(1 + gain) ** 0.5 - 1:.1%} above that of labelling every row."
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
    if diagnostics.bound is not None:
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


def _sizes(diagnostics: StoredDiagnostics) -> list[str]:
    rank = diagnostics.rank
    remarks = [
        f"Rank {rank:,}: too many unknowns to fit one by one, so the rows are chosen for "
        f"{counted(diagnostics.directions, 'direction')}, of which one is the pool's average. "
        "The figures below describe those."
        if diagnostics.regularized
        else f"Rank {rank:,}: the model has {counted(rank, 'unknown')}."
    ]
    return remarks + ([] if diagnostics.remainder is None else [series_remark(diagnostics)])


def series_remark(diagnostics: StoredDiagnostics) -> str:
    return (
        f"Taylor series of degree {diagnostics.degree}: it misses the activation by at most "
        f"{diagnostics.remainder:.2g}, for inputs from -1 to 1."
    )
