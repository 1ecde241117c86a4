"""The error as a factor, for labels that span orders of magnitude."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._models.linear.linear_fit import size_quantile
from fewlabels._models.regression import Regression
from fewlabels._models.scales import spans_orders


@dataclass(frozen=True)
class ErrorFactor:
    """Half of the predictions are within this ratio of the truth, one way or the other.

    ``explained`` is the share of the variance of the labels' logarithms that they account for.
    """

    value: float
    explained: float

    def shown(self, share: float = 1.0) -> str:
        """``share`` is how much of the error on the log scale is left."""
        value = self.value**share
        return f"\N{MULTIPLICATION SIGN}{value:,.{2 if value < 3 else 1 if value < 10 else 0}f}"


def error_factor(fitted: Regression) -> ErrorFactor | None:
    training, held_out = fitted.training, fitted.held_out[:, 0]
    # A prediction that is not positive has no ratio, and a model that makes many has no factor.
    usable = (training.labels > 0) & (held_out > 0)
    if not spans_orders(training.labels) or usable.mean() < 0.9:
        return None
    logs, shares = np.log(training.labels[usable]), training.shares[usable]
    errors = logs - np.log(held_out[usable])
    unexplained = np.cov(errors, aweights=shares) / np.cov(logs, aweights=shares)
    typical = size_quantile(np.abs(errors), shares, 0.5, len(errors) - 1)
    return ErrorFactor(float(np.exp(typical)), float(1 - unexplained))
