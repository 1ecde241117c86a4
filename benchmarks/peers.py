"""The selectors that the benchmarks compare. Each takes a pool and a budget."""

import contextlib
import io
from functools import partial

import numpy as np


def gram():
    return lambda pool, budget: pool.T @ pool


def decompositions():
    """What the paper's algorithm costs if each draw diagonalises its matrix."""

    def run(pool, budget):
        some = pool[: 4 * pool.shape[1]]
        matrix = some.T @ some
        for _ in range(budget):
            np.linalg.eigh(matrix)

    return run


def ours(method):
    from fewlabels import select

    return lambda pool, budget: select(pool, budget, method=method, random_state=0).rows


def bmdal(method):
    """With the linear kernel. It needs one row in hand, which counts in the budget."""
    np.__dict__["Inf"] = np.inf  # Version 3.0.2 predates NumPy 2.
    import torch
    from bmdal_reg.bmdal.algorithms import select_batch
    from bmdal_reg.bmdal.feature_data import TensorFeatureData

    def run(pool, budget, sigma=1e-3):
        rows = torch.from_numpy(pool)
        options = {"kernel_transforms": [], "sel_with_train": True}
        if method in ("bait", "maxdet"):
            # Without these it falls back to random picks.
            rows = torch.from_numpy(np.c_[np.ones(len(pool)), pool])
            options = {"kernel_transforms": [("train", [sigma, None])], "sel_with_train": False}
            options |= {f"{method}_sigma": sigma}
        with contextlib.redirect_stdout(io.StringIO()):
            chosen, results = select_batch(
                batch_size=budget - 1,
                models=[torch.nn.Identity()],
                data={"train": TensorFeatureData(rows[:1]), "pool": TensorFeatureData(rows[1:])},
                y_train=torch.zeros(1, 1, dtype=rows.dtype),
                selection_method=method,
                base_kernel="linear",
                **options,
            )
        # BAIT's updates can run out of digits, which more assumed noise prevents.
        if results["selection_status"] and method == "bait" and sigma < 0.5:
            return run(pool, budget, 10 * sigma)
        if results["selection_status"]:
            raise RuntimeError(results["selection_status"])
        return np.append(0, chosen.numpy() + 1)

    return run


def activeml(name):
    from skactiveml import pool as strategies

    def run(pool, budget):
        strategy = getattr(strategies, name)(random_state=0)
        return strategy.query(pool, np.full(len(pool), np.nan), batch_size=budget)

    return run


def kennard_stone():
    """The two rows furthest apart, then each time the row furthest from those chosen."""
    from scipy.spatial.distance import cdist

    def run(pool, budget):
        distances = cdist(pool, pool)
        chosen = list(np.unravel_index(distances.argmax(), distances.shape))
        nearest = distances[chosen].min(axis=0)
        while len(chosen) < budget:
            nearest[chosen] = -1
            chosen.append(nearest.argmax())
            nearest = np.minimum(nearest, distances[chosen[-1]])
        return np.array(chosen)

    return run


SELECTORS = {
    "X.T @ X": gram,
    "balanced": partial(ours, "balanced"),
    "bss": partial(ours, "bss"),
    "eigh a draw": decompositions,
    "LCMD": partial(bmdal, "lcmd"),
    "k-means++": partial(bmdal, "kmeanspp"),
    "BAIT": partial(bmdal, "bait"),
    "MaxDet": partial(bmdal, "maxdet"),
    "Kennard-Stone": kennard_stone,
    "CoreSet": partial(activeml, "CoreSet"),
    "TypiClust": partial(activeml, "TypiClust"),
}
