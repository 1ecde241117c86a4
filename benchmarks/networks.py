"""Labels for networks: the quadratic bound, Swish, and ReLU in torch. See docs/networks.md."""

import argparse
import warnings
from copy import deepcopy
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
    """One split of a table, and a ReLU network that is trained afresh after each batch."""

    def __init__(self, table, seed):
        import torch

        parts = (torch.tensor(part, dtype=torch.float32) for part in split(table, seed))
        self.pool, self.labels, self.others, self.answers = parts
        self.seed, self.random = seed, np.random.default_rng(seed)
        self.first = self.random.choice(len(self.pool), BATCH, replace=False)
        self.first_network = self.trained(self.evenly(self.first))

    def run(self, choose):
        """The test RMSE after each later batch, and all the rows labelled."""
        rows, network, errors = self.first, self.first_network, []
        for _ in range(LATER_BATCHES):
            rows, draws = choose(network, rows)
            network = self.trained(draws)
            errors.append(self.rmse(network))
        return errors, rows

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

    def trained(self, draws):
        """Train on these pool positions, and keep the state that validates best."""
        import torch
        from torch import nn

        torch.manual_seed(self.seed)
        hidden = nn.Linear(self.pool.shape[1], WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()
        network = nn.Sequential(*hidden, nn.Linear(WIDTH, 1), nn.Flatten(0))
        optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
        states = {}
        for step, rows in enumerate(torch.tensor(draws).split(MINIBATCH)):
            optimizer.param_groups[0]["lr"] = 0.01 * (1 - step / STEPS)
            optimizer.zero_grad()
            nn.functional.mse_loss(network(self.pool[rows]), self.labels[rows]).backward()
            optimizer.step()
            if (step + 1) % STEPS_PER_CHECK == 0:
                states[self.rmse(network, slice(VALIDATION_ROWS))] = deepcopy(network.state_dict())
        network.load_state_dict(states[min(states)])
        return network

    def rmse(self, network, rows=slice(VALIDATION_ROWS, None)):
        misses = network(self.others[rows]).detach() - self.answers[rows]
        return float(misses.square().mean().sqrt())


def relu(table, seeds):
    """Ratios of the test RMSE, over all the later batches and after the last."""
    runs = []
    for seed in range(seeds):
        campaign = Campaign(table, seed)
        ways = campaign.by_gradient, campaign.at_random, campaign.by_lcmd
        (ours, rows), (random, _), (lcmd, _) = map(campaign.run, ways)
        unweighted = campaign.rmse(campaign.trained(campaign.evenly(rows)))
        to_random, to_lcmd = np.divide(ours, random), np.divide(ours, lcmd)
        runs.append(
            {
                "÷ random": gmean(to_random),
                "÷ LCMD": gmean(to_lcmd),
                "last ÷ random": to_random[-1],
                "last ÷ LCMD": to_lcmd[-1],
                "last ÷ unweighted": ours[-1] / unweighted,
            }
        )
    return pd.DataFrame(runs).apply(gmean).to_dict()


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
