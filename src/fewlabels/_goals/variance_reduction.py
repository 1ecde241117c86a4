"""Choose rows greedily for the posterior variance that they remove.

This is the greedy I-optimal design of Cohn (1996). A goal says which quantities' variances count.
Groups, repeats and cells differ only in what is on offer at each step.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray, evenly_spaced, first_largest
from fewlabels._core.linalg import squared_norms
from fewlabels._core.progress import progress
from fewlabels._features.families.family import Linear
from fewlabels._goals.comparisons import paired_differences
from fewlabels._goals.goal import BY, SIGNS, Evidence
from fewlabels._goals.proportional import draw, sizes_of
from fewlabels._labels.labels import Labels
from fewlabels._models.classification import Classification
from fewlabels._models.fitting import fit_posterior
from fewlabels._models.gaussian_process.additive import usual_covariance
from fewlabels._models.joint import Joint
from fewlabels._models.kinds import KINDS, LEAST_TO_COMPARE
from fewlabels._models.options import Options
from fewlabels._models.posterior import SAMPLE_ROWS, Posterior
from fewlabels._models.problem import MOST_LABELS, Inputs
from fewlabels._pools.grouping import Grouping
from fewlabels._spectral_sampling.guidance import Guidance, Offer, Score, balanced_rate
from fewlabels._spectral_sampling.risk import WeightedSketch
from fewlabels._tables.table import Table

# The work grows as the square of this. Past it, rows are balanced as a first batch's are.
MOST_PICKS = 500

# This share of the candidates for classes lies anywhere, for what the model is wrongly sure of.
_EXPLORING = 0.1


def steering(evidence: Evidence) -> dict[str, Posterior]:
    """The posteriors of the targets whose labels are neither too few, too many nor all alike."""
    found = {}
    for name, given in evidence.targets.items():
        labels = given.for_fit()
        is_in_reach = len(labels.measured) >= LEAST_TO_COMPARE and len(labels) <= MOST_LABELS
        if is_in_reach or labels.target.task != "regression":
            found[name] = steering_posterior(evidence, labels, evidence.options.get(name))
    return {name: posterior for name, posterior in found.items() if posterior}


def steering_posterior(
    evidence: Evidence, labels: Labels, options: Options | None
) -> Posterior | None:
    """Fit the measured labels, to steer by. A search takes the default's processes on any few."""
    kind = KINDS["gp" if evidence.aim.goal in SIGNS else "auto"]
    if labels.shortfall(LEAST_TO_COMPARE) or not np.ptp(labels.values):
        return None
    progress("Learning from the labels so far")
    excerpt = evidence.prepared.excerpt(evidence.plan, labels.measured, evidence.seed)
    return fit_posterior(excerpt, labels, np.ones(len(excerpt.rows)), kind, options)


def before_any_label(evidence: Evidence, table: Table, noise: float) -> Joint:
    """The default model's prior, in units in which the columns explain a variance of 1."""
    features = evidence.prepared.features
    sample = Inputs.of(features, evidence.prepared.sample)
    prior = usual_covariance(sample)
    # The constant, of variance 1, makes no row differ from another.
    unit = float(prior.diagonal(prior.terms(sample.points[:SAMPLE_ROWS])).mean() - 1)
    terms, sizes = prior.terms(features.encoder.encode(table)), np.full(len(table), unit**-0.5)
    return Joint(replace(prior, noise=noise * unit), terms, np.empty((0, len(table))), sizes)


def estimands(
    evidence: Evidence, size: int = SAMPLE_ROWS, score: Score | None = None
) -> tuple[Table, FloatArray]:
    """The quantities whose variances count, as a table and a mixture of its rows' labels.

    They are the means of the pool and of its groups, each a line of the mixture. For another goal
    they are single rows, with a ``score`` the highest, and the mixture has a weight for each.
    """
    sample, aim = evidence.prepared.sample, evidence.aim
    if score:
        rows = np.sort(np.argsort(-score(sample), kind="stable")[:size])
    table = sample.take(rows if score else evenly_spaced(len(sample), size))
    if aim.goal != "mean":
        return table, np.ones(len(table))
    whole = np.full((1, len(table)), 1 / len(table))
    # A process knows nothing of groups that are not among its columns.
    if aim.by not in table.kinds:
        return table, whole
    names, codes = Grouping(str(aim.by)).split(table, np.arange(len(table)))
    members = np.eye(len(names))[:, codes]
    each = members / members.sum(axis=1, keepdims=True) / np.sqrt(len(names))
    return table, np.vstack([whole, each])


class VarianceGains:
    """What measuring each of some units would tell about the questions.

    Parameters
    ----------
    joint : Joint
        Of the candidates, followed by the questions' rows.
    mixture : ndarray
        As ``estimands`` gives it.
    units, whitening : ndarray of shape (n_units, size) and (n_units, size, size), optional
        The candidates that are measured together, as ``Joint.condition`` takes them. By default
        each is a unit.
    """

    def __init__(
        self,
        joint: Joint,
        mixture: FloatArray,
        units: IntArray | None = None,
        whitening: FloatArray | None = None,
    ) -> None:
        count = len(joint.variances) - mixture.shape[-1]
        self._joint, self._mixture, self._asked = joint, mixture, slice(count, None)
        if units is None or whitening is None:
            units, whitening = np.arange(count)[:, None], joint.noises[:count, None, None] ** -0.5
            own = joint.variances[:count, None, None]
        else:
            own = np.array([joint.covariance(unit, unit) for unit in units])
        self._units, self._whitening = units, whitening
        self._own = whitening @ own @ whitening.transpose(0, 2, 1) + np.eye(units.shape[1])
        self._across = whitening @ self._mixed(joint.covariance(slice(count), self._asked))[units]
        # Gains are shares of the questions' variance, so that targets can be compared.
        self._unit = float((joint.variances + joint.noises)[self._asked].mean())

    @property
    def gains(self) -> FloatArray:
        """How far measuring each unit would lower the sum of the questions' variances."""
        told = np.einsum("uiq,ujq->uij", self._across, self._across)
        return np.asarray(np.einsum("uii->u", np.linalg.solve(self._own, told)) / self._unit)

    def observe(self, unit: int) -> None:
        from scipy.linalg import blas

        steps = self._joint.condition(self._units[unit], self._whitening[unit])
        shared = self._whitening @ steps.T[self._units]
        self._own -= shared @ shared.transpose(0, 2, 1)
        flat, told = self._across.reshape(-1, self._across.shape[2]), steps[:, self._asked]
        # In place, since a product of this size would take longer to store than to subtract.
        factors = self._mixed(told).T, shared.reshape(len(flat), -1).T
        flat = blas.dgemm(-1.0, *factors, 1.0, flat.T, overwrite_c=True).T
        self._across = flat.reshape(self._across.shape)

    def _mixed(self, values: FloatArray) -> FloatArray:
        return values * self._mixture if self._mixture.ndim == 1 else values @ self._mixture.T


def best_buys(
    inquiries: list[VarianceGains],
    prices: FloatArray,
    money: float,
    most: int,
    offered: Callable[[FloatArray, IntArray], FloatArray],
) -> IntArray:
    """Take units for their gains over their prices. Targets count equally.

    ``offered`` takes each unit's gain and how often it has been taken, and gives what it is
    worth. One of negative worth is not on offer.
    """
    chosen, counts = list[int](), np.zeros(len(prices), np.int64)
    while len(chosen) < most:
        gains = np.sum([each.gains[: len(prices)] for each in inquiries], axis=0)
        worth = offered(np.maximum(gains, 0), counts)
        if not (is_open := (worth >= 0) & (prices <= money)).any():
            break
        best = first_largest(np.where(is_open, worth / (prices + (prices.mean() or 1) / 100), -1))
        chosen.append(best)
        money, counts[best] = money - prices[best], counts[best] + 1
        for inquiry in inquiries:
            inquiry.observe(best)
    return np.array(chosen, np.int64)


@dataclass(frozen=True, eq=False)
class _VarianceReduction:
    """Chooses a batch for the predictions, or for the means. Targets count equally.

    The candidates are a stratified sample, which keeps the batch from the pool's very edges.
    """

    evidence: Evidence

    @cached_property
    def posteriors(self) -> list[Posterior]:
        return list(steering(self.evidence).values())

    def for_rows(self, offer: Offer, score: Score | None = None) -> IntArray | None:
        if offer.count > MOST_PICKS or not self.posteriors:
            return None
        offer = offer.first(2 * SAMPLE_ROWS)
        if not (inquiries := self._inquiries(offer, score)):
            return None
        chosen = best_buys(inquiries, offer.prices, offer.money, offer.count, _once)
        return chosen if len(chosen) else None

    def for_means(self, offer: Offer) -> IntArray | None:
        """The cells keep the batch a stratified sample, whatever the process believes."""
        firsts = offer.prices[: offer.count]
        if offer.count > MOST_PICKS or firsts.sum() > offer.money or not self.posteriors:
            return None
        offer = offer.first(min(12 * offer.count, 2 * SAMPLE_ROWS))
        found = self._inquiries(offer)

        def offered(gains: FloatArray, counts: IntArray) -> FloatArray:
            is_open = np.bincount(offer.cells, counts) == 0
            # Money is kept back for the first row of each cell that is still open.
            spare = max(offer.money - counts @ offer.prices - firsts @ is_open, 0)
            is_affordable = offer.prices <= firsts[offer.cells] + spare
            return np.where(is_open[offer.cells] & is_affordable, gains, -1)

        return best_buys(found, 0 * offer.prices, 0, offer.count, offered) if found else None

    def spread(self, pool: WeightedSketch) -> FloatArray:
        table, leverage = self.evidence.prepared.pool.take(pool.rows), squared_norms(pool.vectors)
        usual = balanced_rate(pool.vectors.shape[1], None)(table, leverage, pool.rows)
        sizes = [_error_sizes(each, table) for each in self.posteriors]
        # Before any label, unusual rows are taken to have slightly larger errors.
        rates = np.mean(np.square(sizes), axis=0) ** 0.5 if sizes else usual**0.15
        groups = self.strata(pool.rows) if self.evidence.aim.by else np.zeros_like(pool.rows)
        shares = np.bincount(groups, pool.shares)
        # This minimises the variance of the whole mean plus the average of the groups'.
        rates *= np.sqrt(1 + 1 / (len(shares) * shares**2))[groups]
        return np.asarray(rates / usual / (pool.shares @ (rates / usual)))

    def strata(self, rows: IntArray) -> IntArray:
        return self._grouping.split(self.evidence.prepared.pool.take(rows), rows)[1]

    @cached_property
    def _grouping(self) -> Grouping:
        """A column that is no feature takes a pass over the pool to load."""
        return Grouping.of(self.evidence.prepared.pool, self.evidence.aim.by, BY)

    def _inquiries(self, offer: Offer, score: Score | None = None) -> list[VarianceGains]:
        """One for each posterior with a process, in which rows that await a label count as made."""
        evidence, targets = self.evidence, self.evidence.targets.values()
        in_hand = np.concatenate([offer.in_hand, *(each.pending for each in targets)])
        pending = np.setdiff1d(in_hand, np.concatenate([each.measured for each in targets]))
        if len(pending) > MOST_PICKS:
            return []
        asked, mixture = estimands(evidence, score=score)
        table = evidence.prepared.pool.take(np.append(offer.rows, pending)).stacked_on(asked)
        found = []
        for posterior in self.posteriors:
            if joint := posterior.joint(posterior.inputs(table)):
                if evidence.aim.goal == "mean":
                    deviations = np.sqrt(joint.variances + joint.noises)
                    joint = joint.scaled(_error_sizes(posterior, table) / deviations)
                if len(pending):
                    joint.condition(len(offer.rows) + np.arange(len(pending)))
                found.append(VarianceGains(joint, mixture))
        return found


def for_predictions(evidence: Evidence) -> Guidance:
    reduction = _VarianceReduction(evidence)
    # Candidates along one target's boundary would serve a numeric one badly.
    if evidence.numeric:
        # Whoever names another family means to fit it, and its rows stay balanced for that.
        is_linear = isinstance(evidence.prepared.family, Linear)
        return Guidance(choose=reduction.for_rows if is_linear else None)
    reasons = (own.for_fit().shortfall(evidence.plan.rank) for own in evidence.targets.values())
    notes = [f"There are {r}, so these rows are spread over the whole pool." for r in reasons if r]
    if not (models := [each for each in reduction.posteriors if isinstance(each, Classification)]):
        return Guidance(notes=tuple(notes))
    notes.append("These rows are aimed at the boundary between the classes labelled so far.")
    usual = float(_doubt(models, 0.0, evidence.prepared.sample).mean())
    score = partial(_doubt, models, usual * _EXPLORING / (1 - _EXPLORING))
    choose = partial(reduction.for_rows, score=score)
    return Guidance(score, choose=choose, notes=tuple(notes), swaps=False)


def _once(gains: FloatArray, counts: IntArray) -> FloatArray:
    return np.where(counts, -1, gains)


def _doubt(posteriors: list[Classification], floor: float, table: Table) -> FloatArray:
    """The rate at which rows become candidates: the cube of their doubt, above a floor."""
    each = [own.doubts(own.inputs(table)) ** 3 for own in posteriors]
    return np.asarray(floor + np.sum(each, axis=0))


def for_a_mean(evidence: Evidence) -> Guidance:
    if columns := evidence.aim.sized_by:
        sizes = sizes_of(evidence.prepared.pool, columns)
        return Guidance(pick=partial(draw, sizes, evidence.seed))
    if evidence.aim.compare and evidence.targets:
        gaps = paired_differences(evidence.targets, evidence.aim.compare)
        evidence = replace(evidence, targets={"": gaps}, options={})
    own = _VarianceReduction(evidence)
    strata = own.strata if evidence.aim.by else None
    return Guidance(spread=own.spread, choose=own.for_means, strata=strata, fills_gaps=False)


def _error_sizes(posterior: Posterior, table: Table) -> FloatArray:
    """How much each row's error counts, against the average.

    Neyman's rule draws rows in proportion to the size of their errors. That size is learnt from the
    same labels, so a region that looks low by chance is seldom looked at again, and the mean comes
    out low. Half the power keeps most of the gain, and leaves little of that bias.
    """
    sizes = np.sqrt(posterior.marginals(table, posterior.inputs(table)).variance.sum(axis=1))
    return np.sqrt(np.clip(sizes / (sizes.mean() or 1.0), 0.2, 5))
