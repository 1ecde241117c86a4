"""Allow for a search in the error that a model states.

A search labels clusters of good rows, which predict one another well, and leaves most of the pool
unseen. The constants were measured on searches of real tables. See docs/best-rows.md.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fewlabels._models.predictors.blend_regression import BlendRegression
from fewlabels._models.predictors.predictor import Predictor

# In the logarithm of the squared error: how far held-out labels understate it, and how much
# further its 90% interval must reach. Both hold in full once half of the labels were searched for.
_BIAS, _REACH = 0.5, 0.9


def with_wider_error(predictor: Predictor, searched: float) -> Predictor:
    """``searched`` is the share of the labels that were chosen for being good."""
    if not searched or not isinstance(predictor, BlendRegression):
        return predictor
    curve, strength = predictor.curve, min(2 * searched, 1.0)
    lower, upper = np.exp(np.hypot(np.log(curve.factors), strength * _REACH)).tolist()
    now = curve.now * float(np.exp(strength * _BIAS))
    return replace(predictor, curve=replace(curve, now=now, factors=(1 / lower, upper)))
