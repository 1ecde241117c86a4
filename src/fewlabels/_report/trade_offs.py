"""The Pareto front, measured and predicted, and whether more labels would widen it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray, evenly_spaced
from fewlabels._core.errors import counted, listed
from fewlabels._core.files import BEST
from fewlabels._goals.objectives import Criteria
from fewlabels._goals.pareto_front import ParetoFront, undominated
from fewlabels._goals.search import Screen
from fewlabels._labels.labels import Labels
from fewlabels._models.posterior import SAMPLE_ROWS, Posterior
from fewlabels._report import plots
from fewlabels._report.answer import Answer, Details, Plot
from fewlabels._report.best_rows import EARLY, LISTED, NEXT, SHOWN, lines, ranking, unjudged
from fewlabels._report.findings import Findings
from fewlabels._report.wording import chance_in_words, figure, percentage
from fewlabels._tables.table import Table
from fewlabels._tables.writing import distinct_frame

# Shares of the hypervolume, which a batch is expected to add.
_WORTHWHILE, _PROMISING = 0.01, 0.05
_DRAWS = 100


@dataclass(frozen=True, eq=False)
class _Outlook:
    """What the objectives' ``models``, and the requirements' ``judges``, say of rows."""

    criteria: Criteria
    models: list[Posterior]
    judges: dict[str, Posterior]
    front: ParetoFront

    def of(self, table: Table) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """The merits' means and deviations, the labels' intervals, and the chances to qualify."""
        rows = [each.marginals(table, each.inputs(table)) for each in self.models]
        means = np.hstack([own.mean for own in rows]) * [c.sign for c in self.criteria.objectives]
        deviations = np.sqrt(np.hstack([own.variance for own in rows]))
        ends = np.stack([own.interval(self.models[0].level) for own in rows], axis=1)
        return means, deviations, ends, self.criteria.chances_of_meeting(self.judges, table)

    def __call__(self, table: Table, _rows: IntArray) -> FloatArray:
        means, deviations, _, meets = self.of(table)
        return meets * self.front.gains(means, deviations)

    def expected_gain(self, table: Table) -> float:
        """The share that the best batch of these rows would add to the volume, by joint draws."""
        means, deviations, _, meets = self.of(table)
        front, at, random = self.front, list[int](), np.random.default_rng(0)
        for _ in range(min(NEXT, len(table))):
            gains = meets * front.gains(means, deviations)
            gains[at] = -1
            at.append(int(gains.argmax()))
            front = front.adding(means[at[-1:]])
        draws, table = random.normal(size=(len(means.T), len(at), _DRAWS)), table.take(np.array(at))
        for own, model in zip(draws, self.models, strict=True):
            # Noise is left out, since a lucky measurement is no gain.
            if joint := model.joint(model.inputs(table), on_scale=True):
                own[:] = joint.sample(np.arange(len(at)), _DRAWS, random)
                own /= np.sqrt(joint.variances + joint.noises)[:, None]
        merits = means[at] + deviations[at] * draws.T
        fronts = [self.front.adding(own[random.random(len(at)) < meets[at]]) for own in merits]
        return float(np.mean([own.volume for own in fronts]) / (self.front.volume or np.nan) - 1)


def trade_off_answer(
    findings: Findings, criteria: Criteria, targets: dict[str, Labels], fits: dict[str, Posterior]
) -> Answer:
    pool, aim, whole = findings.pool, findings.aim, findings.pool.prepared.pool
    names, signs = zip(*((each.target, each.sign) for each in criteria.objectives), strict=True)
    known, every = criteria.outcomes(targets)
    known, every = known[known < len(pool)], every[known < len(pool)]
    rows, merits = known[at := undominated(every)], every[at]
    judges = {c.target: fits[c.target] for c in criteria.requirements if c.target in fits}
    ends, chances = np.full((len(rows), len(names), 2), np.nan), np.full(len(rows), np.nan)
    count, gain, cautions = len(rows), np.nan, unjudged(criteria, judges)
    closed = [reduce(np.intersect1d, (targets[n].measured for n in names)), criteria.ruled_out]
    closed += [np.arange(len(pool), len(whole)), *(targets[name].lost for name in names)]
    others = whole.without(np.concatenate(closed))
    if missing := [name for name in names if name not in fits]:
        cautions.append(f"The labels of {listed(missing)} allow no model, so no row is predicted.")
    elif len(others):
        models = [fits[name] for name in names]
        front = ParetoFront.of(
            every, [s * m.training.labels for s, m in zip(signs, models, strict=True)]
        )
        screen = Screen(outlook := _Outlook(criteria, models, judges, front), 3 * SAMPLE_ROWS, 0)
        found = others.widened(models[0].width).summarise(screen, screen.merge)
        safe = np.argsort(-found.scores, kind="stable")
        if failures := findings.model._failures:
            safe = safe[~failures.unsupported(found.cells)[safe]]
        if len(safe):
            means, deviations, bounds, meets = outlook.of(found.cells.take(safe))
            at = undominated(np.vstack([merits, means[likely := np.flatnonzero(meets >= 0.5)]]))
            at = likely[at[at >= count] - count]
            at = at[evenly_spaced(len(at), LISTED)]
            rows, merits = np.append(rows, found.rows[safe][at]), np.vstack([merits, means[at]])
            own = meets[at] * front.gains(means[at], deviations[at], chance=True)
            ends, chances = np.vstack([ends, bounds[at]]), np.append(chances, own)
            gain = outlook.expected_gain(found.cells.take(safe[:SAMPLE_ROWS]))

    values, cells = merits * signs, pool.frame(rows).drop([*targets], strict=False)
    columns = [("chance", chances)]
    for j, name in enumerate(names):
        three = values[:, j], *ends[:, j].T
        columns += zip([name, f"lower_{name}", f"upper_{name}"], three, strict=True)
    frame = ranking(findings, rows, count, columns)

    def table(title: str, at: IntArray, footnote: str = "") -> Details:
        at = at[evenly_spaced(len(at), 2 * SHOWN)]
        own = {name: [figure(each, 4) for each in values[at, j]] for j, name in enumerate(names)}
        own |= {"chance": list(map(chance_in_words, chances[at]))} if footnote else {}
        return Details(title, lines(rows[at], own, cells[at]), footnote)

    def plot(j: int) -> Plot:
        caption = f"Bars are {findings.interval}s."
        pairs = (each[:, [0, j]] for each in (every * signs, values, ends))
        return Plot(
            f"{names[0]} against {names[j]}",
            caption,
            partial(plots.front, (names[0], names[j]), count, *pairs),
        )

    footnote = f"The chance is that the row will widen the front. {BEST} lists more, in full."
    tables = [table("The measured front", np.arange(count))]
    tables += [table("The predicted front", np.arange(count, len(rows)), footnote)]
    go_on, advice, reason = _decision(gain, len(findings.labels.measured), len(others))
    among = f" that meet {listed(aim.require)}" if aim.require else ""
    more = counted(len(rows) - count, "other") + " or more" * (len(rows) - count == LISTED)
    summary: dict[str, Any] = {
        "objectives": dict([(names[0], aim.goal), *aim.against]),
        "require": aim.require,
    }
    summary |= {"measured": frame[:count].to_dicts(), "predicted": frame[count:].to_dicts()}
    return Answer(
        "What are the best trade-offs?",
        f"{counted(count, 'row')} on the front",
        f"For {aim.in_words}, {count:,} of {counted(len(known), 'measured row')}{among} form the "
        f"front: no other beats them in every way. By their predictions, {more} would join it.",
        {"trade_offs": summary | {"gain_in_next_ten": gain, "go_on": go_on}},
        [each for each in tables if len(each.rows) > 1],
        list(map(plot, range(1, len(names)))),
        cautions,
        (advice, reason),
        "Trading off",
        files={BEST: distinct_frame([*frame, *cells])},
    )


def _decision(gain: float, n_labels: int, n_left: int) -> tuple[bool, str, str]:
    if not n_left:
        return False, "No.", "No row is left that could be measured."
    if np.isnan(gain):
        return True, "Yes.", "The labels are too few to show where the front lies."
    rows = counted(min(NEXT, n_left), "more row")
    reason = f"Expect {rows} to add {percentage(max(gain, 0))} to the front's hypervolume."
    if gain >= _WORTHWHILE:
        return True, "Yes." if gain >= _PROMISING else "Yes, if that is worth the price.", reason
    reason += " Good rows unlike any labelled one would go unnoticed."
    return n_labels < EARLY, "Too early to stop." if n_labels < EARLY else "Probably not.", reason
