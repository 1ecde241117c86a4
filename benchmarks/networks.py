"""Labels for networks: the quadratic bound, Swish, and ReLU in torch. See docs/benchmarks.md."""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from real_tables import NAMES
from scipy.stats import gmean
from sklearn.preprocessing import PolynomialFeatures
from threadpoolctl import threadpool_limits

import fewlabels

TEACHER_ROWS = 40_000
POOL_ROWS, HELD_OUT_ROWS, VALIDATION_ROWS = 3000, 2000, 200
SWISH_BUDGETS = (100, 300)
BATCH, LATER_BATCHES = 64, 3
WIDTH, STEPS, MINIBATCH, STEPS_PER_CHECK = 64, 600, 64, 20


def quadratic(d, epsilon, seeds):
    """Theorem 5.4, against the best quadratic form on all the labels."""
    runs = []
    for seed in range(seeds):
        random = np.random.default_rng(seed)
        pool = random.standard_t(5, size=(TEACHER_ROWS, d))
        pool /= np.linalg.norm(pool, axis=1).max()
        teacher = (pool @ random.normal(size=(d, d))) ** 2 @ random.choice([-1, 1], d) / np.sqrt(d)
        labels = teacher + random.normal(scale=0.5 * teacher.std(), size=len(pool))
        terms = PolynomialFeatures((2, 2), include_bias=False).fit_transform(pool)
        best = terms @ np.linalg.lstsq(terms, labels)[0]

        features = fewlabels.Taylor("quadratic", bias=False)
        chosen = fewlabels.select(
            pool, epsilon=epsilon, method="bss", features=features, random_state=seed
        )
        network = fewlabels.TwoLayerRegressor(
            "quadratic", bias=False, width=2 * d, alpha=0, random_state=seed
        )
        network.fit(pool[chosen], labels[chosen], chosen.weights)
        excess = np.sum((network.predict(pool) - best) ** 2) / np.sum((labels - best) ** 2)
        runs.append([len(chosen), excess / epsilon])
    counts, excesses = np.transpose(runs)
    return {
        "labels": counts.mean(),
        "labels · ε ÷ d²": counts.mean() * epsilon / d**2,
        "mean excess ÷ ε": excesses.mean(),
        "worst excess ÷ ε": excesses.max(),
    }


def split(table, seed):
    """A pool and rows held out from it, standardised by the pool, each with its labels."""
    table = table.sample(min(len(table), POOL_ROWS + HELD_OUT_ROWS), random_state=seed)
    size = min(POOL_ROWS, len(table) * 2 // 3)
    labels = table.pop(table.columns[-1]).to_numpy(float)
    columns = pd.get_dummies(table, dtype=float)
    columns = columns.fillna(columns[:size].median()).loc[:, columns[:size].nunique() > 1]
    rows = ((columns - columns[:size].mean()) / columns[:size].std()).to_numpy()
    labels = (labels - labels[:size].mean()) / labels[:size].std()
    return rows[:size], labels[:size], rows[size:], labels[size:]


def swish(table, seeds):
    """The held-out MSE of a Swish network on chosen rows, over that on uniform rows."""
    results = {}
    for budget in SWISH_BUDGETS:
        ratios = []
        for seed in range(seeds):
            pool, labels, others, answers = split(table, seed)
            chosen = fewlabels.select(pool, budget, features=fewlabels.Taylor(), random_state=seed)
            uniform = np.random.default_rng(seed).choice(len(pool), budget, replace=False)
            errors = []
            for rows, weights in (chosen.rows, chosen.weights), (uniform, None):
                network = fewlabels.TwoLayerRegressor(random_state=seed)
                network.fit(pool[rows], labels[rows], weights)
                errors.append(np.mean((network.predict(others) - answers) ** 2))
            ratios.append(errors[0] / errors[1])
        results |= {f"{budget} labels": gmean(ratios), f"{budget}, median": np.median(ratios)}
    return results


class Campaign:
    """One split of a table, and three ways to choose the next batch for a network."""

    def __init__(self, table, seed):
        import torch

        parts = (torch.tensor(part, dtype=torch.float32) for part in split(table, seed))
        self.pool, self.labels, self.others, self.answers = parts
        self.seed, self.random = seed, np.random.default_rng(seed)
        self.first = self.random.choice(len(self.pool), BATCH, replace=False)

    def by_gradient(self, network, rows):
        features, seed = fewlabels.Gradient(network), self.seed
        chosen = fewlabels.select(
            self.pool, BATCH, features=features, labeled=rows, random_state=seed
        )
        return np.r_[rows, chosen.rows], list(chosen.sampler(STEPS * MINIBATCH))

    def at_random(self, _network, rows):
        rows = np.r_[rows, self.random.choice(self.open(rows), BATCH, replace=False)]
        return rows, self.evenly(rows)

    def by_lcmd(self, network, rows):
        from bmdal_reg.bmdal.algorithms import select_batch
        from bmdal_reg.bmdal.feature_data import TensorFeatureData

        np.Inf = np.inf  # noqa: NPY201 (bmdal_reg still uses the name that NumPy 2 dropped.)
        others = self.open(rows)
        parts = {"train": rows, "pool": others}
        data = {name: TensorFeatureData(self.pool[part]) for name, part in parts.items()}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Full backward hook")
            picks, outcome = select_batch(
                BATCH, [network], data, None, "grad", [("rp", [512])], "lcmd", verbosity=0
            )
        if outcome["selection_status"]:  # It has then filled the batch with random rows.
            raise RuntimeError(outcome["selection_status"])
        rows = np.r_[rows, others[picks.numpy()]]
        return rows, self.evenly(rows)

    def open(self, rows):
        return np.setdiff1d(np.arange(len(self.pool)), rows)

    def evenly(self, rows):
        return self.random.choice(rows, STEPS * MINIBATCH)

    def new_network(self):
        import torch
        from torch import nn

        torch.manual_seed(self.seed)
        hidden = nn.Linear(self.pool.shape[1], WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()
        return nn.Sequential(*hidden, nn.Linear(WIDTH, 1), nn.Flatten(0))

    def rmse(self, network):
        misses = network(self.others[VALIDATION_ROWS:]).detach() - self.answers[VALIDATION_ROWS:]
        return float(misses.square().mean().sqrt())


def trained(campaigns, draws):
    """A new network for each campaign and its pool positions, in the state that validates best.

    They are independent, but take their steps together, which is several times as fast.
    """
    import torch

    networks = [campaign.new_network() for campaign in campaigns]
    state, _ = torch.func.stack_module_state(networks)
    pools, labels, others, answers = (
        torch.stack([getattr(campaign, name) for campaign in campaigns])
        for name in ("pool", "labels", "others", "answers")
    )

    def losses(values, answers):
        for layer in 0, 2, 4:
            weights, biases = state[f"{layer}.weight"], state[f"{layer}.bias"]
            values = torch.baddbmm(biases[:, None], values.relu() if layer else values, weights.mT)
        return (values[..., 0] - answers).square().mean(dim=1)

    optimizer = torch.optim.AdamW(state.values(), weight_decay=0.1, fused=True)
    each, least = torch.arange(len(networks))[:, None], np.full(len(networks), np.inf)
    for step, rows in enumerate(torch.tensor(np.array(draws)).split(MINIBATCH, dim=1)):
        optimizer.param_groups[0]["lr"] = 0.01 * (1 - step / STEPS)
        optimizer.zero_grad()
        losses(pools[each, rows], labels[each, rows]).sum().backward()
        optimizer.step()
        if (step + 1) % STEPS_PER_CHECK == 0:
            errors = losses(others[:, :VALIDATION_ROWS], answers[:, :VALIDATION_ROWS]).detach()
            for index in np.flatnonzero(errors.numpy() < least):
                least[index] = errors[index]
                networks[index].load_state_dict({key: own[index] for key, own in state.items()})
    return networks


def relu(table, seeds):
    """Ratios of the test RMSE, over all the later batches and after the last."""
    campaigns = [Campaign(table, seed) for seed in range(seeds)]
    ways = Campaign.by_gradient, Campaign.at_random, Campaign.by_lcmd
    runs = list(product(ways, campaigns))
    networks = trained(campaigns, [each.evenly(each.first) for each in campaigns]) * len(ways)
    labelled, errors = [campaign.first for _, campaign in runs], []
    for _ in range(LATER_BATCHES):
        states = zip(runs, networks, labelled, strict=True)
        labelled, draws = zip(*(way(each, *own) for (way, each), *own in states), strict=True)
        networks = trained(campaigns * len(ways), draws)
        errors.append(list(map(Campaign.rmse, campaigns * len(ways), networks)))
    ours, random, lcmd = np.split(np.array(errors), len(ways), axis=1)
    networks = trained(campaigns, list(map(Campaign.evenly, campaigns, labelled)))
    return {
        "÷ random": gmean(ours / random, axis=None),
        "÷ LCMD": gmean(ours / lcmd, axis=None),
        "last ÷ random": gmean(ours[-1] / random[-1]),
        "last ÷ LCMD": gmean(ours[-1] / lcmd[-1]),
        "last ÷ unweighted": gmean(ours[-1] / list(map(Campaign.rmse, campaigns, networks))),
    }


def show(title, results):
    results = pd.DataFrame(results).T
    if title != "quadratic":
        results.loc["geometric mean"] = gmean(results)
    print(f"\n| {title} | {' | '.join(results)} |\n" + "| --- " * (results.shape[1] + 1) + "|")
    for name, row in results.iterrows():
        cells = (f"{value:,.0f}" if value > 50 else f"{value:.3f}" for value in row)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    parts = {part.__name__: part for part in (quadratic, swish, relu)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of NAME.csv.gz files, target last")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--tables", nargs="+", default=NAMES)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()

    def read(name):
        return pd.read_csv(options.data / f"{name}.csv.gz", keep_default_na=False, na_values=[""])

    for part in options.parts:
        if part == "quadratic":
            cases = product((3, 6, 12), (1, 0.3, 0.1))
            show(part, {f"d = {d}, ε = {e}": quadratic(d, e, options.seeds) for d, e in cases})
        else:
            show(part, {name: parts[part](read(name), options.seeds) for name in options.tables})


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
