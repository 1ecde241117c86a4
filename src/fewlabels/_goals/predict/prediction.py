"""Choose the rows that most lower the error of predictions over the pool."""

from functools import partial

from fewlabels._goals.goal import Evidence
from fewlabels._goals.predict.residuals import residual_prior
from fewlabels._goals.predict.uncertainty_sampling import toward_the_boundary
from fewlabels._selection.balanced.guidance import Guidance


class Prediction:
    def guidance(self, evidence: Evidence) -> Guidance:
        # A batch aimed at one target's boundary would serve a numeric one badly.
        numbers = [labels for labels in evidence.targets if labels.target.task == "regression"]
        if evidence.targets and not numbers:
            return toward_the_boundary(evidence)
        return Guidance(prior=partial(residual_prior, numbers))
