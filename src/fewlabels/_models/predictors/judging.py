"""Blend candidates for numbers, and give the blend its error bars."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fewlabels._core.arrays import FloatArray, evenly_spaced
from fewlabels._core.groups import design_effect
from fewlabels._models.blend import Blend
from fewlabels._models.gaussian_process.covariance import Covariance
from fewlabels._models.options import clipped
from fewlabels._models.predictors.blend_regression import (
    BlendRegression,
    Surroundings,
    within_reach,
)
from fewlabels._models.predictors.regression import Regression
from fewlabels._models.problem import Candidate, Problem, copies_among
from fewlabels._models.scales import Scale
from fewlabels._models.uncertainty.conformal import Circumstances, ErrorModel
from fewlabels._models.uncertainty.learning_curve import (
    LearningCurve,
    mean_squared_error,
    optimism,
    pace_of,
)

_SAMPLE_ROWS = 1500
# Further columns, such as a spectrum's, mostly repeat these.
_MOST_UNKNOWNS = 200


def judged_blend(
    plain: Regression, problem: Problem, candidates: list[Candidate]
) -> BlendRegression:
    """``plain`` is the least-squares predictor of the same labels."""
    training, bounds, shares = plain.training, plain.bounds, _unlabelled_shares(problem, plain)
    blend = Blend.of(problem, candidates, shares)
    share = dict(zip(map(id, blend.members), blend.shares, strict=True))
    ranked = sorted(candidates, key=lambda each: -share.get(id(each.member), 0))
    by_scale = {each.scale: 0.0 for each in candidates}
    for each in candidates:
        by_scale[each.scale] += share.get(id(each.member), 0)
    covariance = next((each.covariance for each in ranked if each.covariance), None)

    labels, held_out = training.labels, clipped(blend.held_out[:, 0], bounds)
    surroundings = Surroundings(covariance, training, problem.copies)
    labelled = surroundings.of_labelled(held_out)
    # The first scale that suits is the mildest that evens the errors out.
    effect = design_effect(labels - held_out, problem.groups)
    errors = ErrorModel.of(labels, labelled, shares, candidates[0].scale, effect)
    excess = optimism(len(labels) / effect) if covariance else 1.0
    # Quantiles of a few nearby labels lean outward already, which makes up half of it.
    errors = replace(
        errors, scores=errors.scores * np.sqrt(excess) * _widening(len(labels), effect)
    )

    def expected_squares(rows: Circumstances) -> FloatArray:
        return np.diff(clipped(errors.intervals(rows, 0.8), bounds))[:, 0] ** 2

    others = _unlabelled(problem, blend, surroundings, plain, covariance) or labelled
    now, factors = mean_squared_error(
        (labels - held_out) * excess,
        shares,
        expected_squares(labelled),
        expected_squares(others),
        problem.groups,
    )
    variance = float(shares @ (labels - shares @ labels) ** 2)
    unknowns = min(problem.excerpt.plan.rank, _MOST_UNKNOWNS) / len(labels)
    pace = pace_of(blend.halving_ratio, unknowns, now / variance if variance else 1.0)
    floor = (plain.measurement_noise or 0.0) ** 2
    curve = LearningCurve(now, floor, factors, len(labels), None, problem.pool_size, pace)
    main: Scale = max(by_scale, key=by_scale.__getitem__)
    shared = training, plain.notes, plain.alpha, bounds, plain.slips
    return BlendRegression(*shared, blend, main, covariance, problem.copies, errors, curve)


def _widening(n_labels: int, effect: float) -> float:
    """Quantiles allow for the number of labels, but those of a few groups are worth far fewer.

    Student's factor counts twice, since their range is both noisy and too short on average.
    """
    from scipy.special import stdtrit

    few, many = stdtrit(np.maximum([n_labels / effect - 1, n_labels - 1], 2), 0.95)
    return float(few / many) ** 2


def _unlabelled_shares(problem: Problem, plain: Regression) -> FloatArray:
    """The share of the unlabelled rows that each label's held-out error can speak for."""
    # Of the rows that a label stands for, one is itself and needs no prediction.
    shares = np.maximum(problem.shares - 1 / problem.pool_size, 1e-3 * problem.shares)
    # No other row is as hard to predict as one that holds a whole direction of the pool alone.
    if plain.linear and (is_alone := plain.linear.hat > 0.999).mean() < 0.25:
        shares[is_alone] = 0.0
    return shares / shares.sum()


def _unlabelled(
    problem: Problem,
    blend: Blend,
    surroundings: Surroundings,
    plain: Regression,
    covariance: Covariance | None,
) -> Circumstances | None:
    sample, count = problem.sample, len(problem)
    copies = copies_among(np.vstack([problem.inputs.points, sample.points]))
    rows = np.flatnonzero(copies[count:] > copies[:count].max())
    if not len(rows):
        return None
    inputs = sample.take(rows[evenly_spaced(len(rows), _SAMPLE_ROWS)])
    predicted = blend.predict(within_reach(inputs, problem.inputs.points, covariance))
    return surroundings.of(inputs.points, clipped(predicted[:, 0], plain.bounds))
