"""Choose the rows that most lower the error of predictions over the pool."""

from functools import partial

from fewlabels._features.families.family import Linear
from fewlabels._goals.goal import Evidence
from fewlabels._selection.balanced.guidance import Guidance


class Prediction:
    mirrors_pool = True

    def guidance(self, evidence: Evidence) -> Guidance:
        if not evidence.targets:
            return Guidance()
        # The models bring much of SciPy, which a first batch need not wait for.
        from fewlabels._goals.predict.residuals import residual_prior
        from fewlabels._goals.predict.uncertainty_sampling import toward_the_boundary
        from fewlabels._goals.predict.variance_reduction import VarianceReduction

        # A batch aimed at one target's boundary would serve a numeric one badly.
        numbers = [each for each in evidence.targets.values() if each.target.task == "regression"]
        if not numbers:
            return toward_the_boundary(evidence)
        # Whoever names another family means to fit it, and its rows stay balanced for that.
        is_default = isinstance(evidence.prepared.family, Linear)
        choose = VarianceReduction(evidence, numbers) if is_default else None
        return Guidance(prior=partial(residual_prior, numbers), choose=choose)
