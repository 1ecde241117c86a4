"""Each loss, its slope, and how far infinitely many tiny steps on one row move the score.

Those steps all point along the row, so the score p follows dp/da = -slope(p, y), where a is
the rate times the importance times x.x (Karampatziakis and Langford, 2011). A ``*_step`` is
the change in p after a. The forms are chosen to neither cancel nor overflow.
"""

from math import exp, expm1, log, log1p

from fewlabels._importance_updates.compiling import helper

SQUARED, QUANTILE, POISSON, LOGISTIC, HINGE, EXPONENTIAL = range(6)

# The steps are accurate up to here, and barely grow beyond it.
LONGEST_STEP = 1e300

# Slopes stop at 1e80, so that importance times slope squared stays finite.
_LARGEST_SLOPE = 1e80
_LARGEST_EXPONENT = log(_LARGEST_SLOPE)


@helper
def softplus(z: float) -> float:
    return max(z, 0.0) + log1p(exp(-abs(z)))


@helper
def loss_value(loss: int, p: float, y: float, tau: float) -> float:
    """The loss as it is reported. The squared error is not halved here, unlike in its slope."""
    if loss == SQUARED:
        return (p - y) * (p - y)
    if loss == QUANTILE:
        return tau * (y - p) if y > p else (1 - tau) * (p - y)
    if loss == POISSON:
        return exp(min(p, _LARGEST_EXPONENT)) - y * p
    if loss == LOGISTIC:
        return softplus(-y * p)
    if loss == HINGE:
        return max(0.0, 1 - y * p)
    return exp(min(-y * p, _LARGEST_EXPONENT))


@helper
def loss_slope(loss: int, p: float, y: float, tau: float) -> float:
    if loss == SQUARED:
        slope = p - y
    elif loss == QUANTILE:
        slope = 0.0 if y == p else -tau if y > p else 1 - tau
    elif loss == POISSON:
        slope = exp(min(p, _LARGEST_EXPONENT)) - y
    elif loss == LOGISTIC:
        slope = -y / (1 + exp(min(y * p, 709.0)))
    elif loss == HINGE:
        slope = -y if y * p < 1 else 0.0
    else:
        slope = -y * exp(min(-y * p, _LARGEST_EXPONENT))
    return max(-_LARGEST_SLOPE, min(slope, _LARGEST_SLOPE))


@helper
def invariant_step(loss: int, p: float, y: float, a: float, tau: float) -> float:
    """The change in the score, for a > 0. Classes are -1 and 1."""
    if loss == SQUARED:
        return (y - p) * _share_closed(a)
    if loss == QUANTILE:
        return min(tau * a, y - p) if y > p else -min((1 - tau) * a, p - y)
    if loss == POISSON:
        return _poisson_step(p, y, a)
    if loss == LOGISTIC:
        return y * _logistic_step(y * p, a)
    if loss == HINGE:
        return y * min(a, max(0.0, 1 - y * p))
    return y * softplus(log(a) - y * p)


@helper
def _share_closed(a: float) -> float:
    """1 - exp(-a). Most steps are short, and there the series is as exact and much quicker."""
    if a > 5e-3:
        return -expm1(-a)
    return a - a * a * (1 / 2 - a * (1 / 6 - a * (1 / 24 - a * (1 / 120 - a * (1 / 720)))))


@helper
def _poisson_step(p: float, y: float, a: float) -> float:
    c = -expm1(-y * a) / y if y * a > 1e-200 else a
    if p < 700:
        v = (exp(p) - y) * c
        if -0.5 < v < 1e300:
            return -log1p(v)
    first, second = -y * a, p + log(c)
    return -max(first, second) - log1p(exp(-abs(first - second)))


@helper
def _logistic_step(margin: float, a: float) -> float:
    """Solve d + exp(margin) expm1(d) = a. The closed form, by Lambert's W, cancels."""
    if margin > 36:
        return softplus(log(a) - margin)
    odds = exp(margin)
    b, share = a / (1 + odds), odds / (1 + odds)
    if b < 0.5:
        fourth = 1 / 24 - share * (5 / 12 - share * 5 / 8)
        fifth = 1 / 120 - share * (5 / 24 - share * (1 - share) * 7 / 8)
        step = b - share * b * b * (0.5 + b * (1 / 6 - share / 2 + b * (fourth + b * fifth)))
        # The series errs by b^5 / 6 of itself, and each of Halley's corrections cubes that.
        correction = b if b > 2e-3 else 0.0
        while abs(correction) > 1e-5:
            growth = expm1(step)
            excess, slope = step + share * (growth - step) - b, 1 + share * growth
            correction = excess * slope / (slope * slope - excess * share * (1 + growth) / 2)
            step -= correction
        return step
    # Both are upper bounds and the equation is convex, so Newton's method only descends.
    step = min(b, softplus(log(a) - margin))
    for _ in range(60):
        u = exp(margin + step)
        excess = (step - u * expm1(-step) - a) / (1 + u)
        step -= excess
        if excess <= 1e-8 * min(step, 1.0):
            break
    return step


@helper
def flipping_step(loss: int, margin: float) -> float:
    """The a at which the opposite label brings a score of size ``margin`` to zero."""
    if loss == LOGISTIC:
        return margin - expm1(-margin)
    return margin if loss == HINGE else -expm1(-margin)
