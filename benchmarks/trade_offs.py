"""The search for trade-offs: hypervolume after 60 runs and CPU time, beside BoTorch's qLogNEHVI.

See docs/benchmarks.md. The problems and their reference points are BoTorch's: pip install botorch.
"""

import argparse
import json
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from botorch.test_functions import multi_objective as standard
from botorch.utils.multi_objective.box_decompositions import DominatedPartitioning
from threadpoolctl import threadpool_limits

import fewlabels

FIRST, BATCH, RUNS = 10, 5, 60
PROBLEMS = {
    "BraninCurrin": lambda: standard.BraninCurrin(negate=True),
    "ZDT1": lambda: standard.ZDT1(dim=4, negate=True),
    "DTLZ2": lambda: standard.DTLZ2(dim=6, negate=True),
    "ZDT3": lambda: standard.ZDT3(dim=4, negate=True),
    "GMM": lambda: standard.GMM(negate=True),
}


def measure(problem, units):
    low, high = problem.bounds
    return problem(low + (high - low) * torch.as_tensor(units, dtype=torch.float64)).double()


def ours(problem, seed):
    """It is not told the reference point."""
    ranges = fewlabels.Ranges({f"x{i}": (0, 1) for i in range(problem.dim)}, seed=seed)
    aims = {f"y{i}": "max" for i in range(problem.num_objectives)}
    with tempfile.TemporaryDirectory() as folder:
        study = fewlabels.Study.create(folder, ranges, [*aims], optimize=aims, random_state=seed)
        for size in [FIRST] + [BATCH] * ((RUNS - FIRST) // BATCH):
            batch = study.ask(size)
            values = measure(problem, [[*row.values()] for row in batch.settings])
            study.tell(batch.rows, values.numpy())
            yield values


def qlognehvi(problem, seed):
    """With the settings of BoTorch's tutorial on several objectives."""
    from botorch import fit_gpytorch_mll
    from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(seed)
    units = torch.quasirandom.SobolEngine(problem.dim, True, seed).draw(FIRST).double()
    cube = torch.tensor([[0.0], [1.0]]).double().repeat(1, problem.dim)
    yield measure(problem, units)
    while len(units) < RUNS:
        model = SingleTaskGP(units, measure(problem, units))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        gain = qLogNoisyExpectedHypervolumeImprovement(
            model, problem.ref_point, units, prune_baseline=True
        )
        options = {"batch_limit": 5, "maxiter": 200}
        new = optimize_acqf(gain, cube, BATCH, 10, 512, options, sequential=True)[0]
        units = torch.cat([units, new])
        yield measure(problem, new)


def at_random(problem, seed):
    yield measure(problem, torch.quasirandom.SobolEngine(problem.dim, True, seed).draw(RUNS))


def trial(method, problem, seed):
    """The hypervolume, and the median CPU seconds of a batch."""
    times, found = [], []
    for values in method(problem, seed):
        times.append(time.process_time())
        found.append(values)
    volume = DominatedPartitioning(problem.ref_point, torch.cat(found)).compute_hypervolume()
    return float(volume), float(np.median(np.diff(times))) if len(times) > 1 else 0.0


def main():
    methods = {each.__name__: each for each in (ours, qlognehvi, at_random)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=[*PROBLEMS])
    parser.add_argument("--methods", nargs="+", choices=methods, default=[*methods])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cache", type=Path, help="A folder that keeps BoTorch's results.")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for name in options.problems:
        for method in options.methods:
            found = []
            for seed in range(options.seeds):
                is_kept = options.cache and method == "qlognehvi"
                file = options.cache / f"{name}-{seed}.json" if is_kept else None
                if file and file.exists():
                    found.append(json.loads(file.read_text()))
                    continue
                with threadpool_limits(1):
                    found.append(trial(methods[method], PROBLEMS[name](), seed))
                if file:
                    file.parent.mkdir(exist_ok=True)
                    file.write_text(json.dumps(found[-1]))
            volumes, seconds = np.transpose(found)
            print(
                f"{name:14} {method:10} hypervolume {volumes.mean():9.4f} "
                f"({volumes.min():.4f} to {volumes.max():.4f}), {seconds.mean():.2f} s a batch",
                flush=True,
            )


if __name__ == "__main__":
    main()
