"""What the encoders gain on text, pictures and molecules, and the usual corrections on spectra.

See docs/benchmarks.md.
"""

import argparse
import io
import time
import warnings
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import numpy as np
import pandas as pd
import polars as pl
from campaigns import stock_models
from real_tables import print_table
from scipy.signal import savgol_filter
from scipy.stats import gmean
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import fewlabels
from fewlabels._cli.main import main as command_line


def split(n_rows, seed):
    """The pool, and a third of the rows to judge by."""
    order = np.random.default_rng(seed).permutation(n_rows)
    return order[n_rows // 3 :], order[: n_rows // 3]


def campaign(pool, labels, batches, seed, **options):
    """The model from these batches, each chosen by the labels so far."""
    known, earlier = np.empty(0, int), {}
    for budget in batches:
        earlier = {"labeled": known, "known_labels": labels[known]} if len(known) else {}
        chosen = fewlabels.select(pool, budget, random_state=seed, **earlier, **options)
        known = np.r_[known, chosen.rows]
    return fewlabels.fit(chosen, labels[chosen.rows], known_labels=earlier.get("known_labels"))


def errors(table, labels, batches, seeds, **options):
    """For each seed, the error rate or the mean squared error on the held-out third."""
    for seed in seeds:
        pool, test = split(len(labels), seed)
        said = campaign(table[pool], labels[pool], batches, seed, **options).predict(table[test])
        is_numbers = labels.dtype.kind == "f"
        yield np.mean((said - labels[test]) ** 2 if is_numbers else said != labels[test])


def text(data, seeds):
    """Error rates after four batches. The stored vectors were made beforehand."""
    results = {}
    for name, batch in ("text/news", 15), ("classification/sms_spam", 15), ("text/banking", 75):
        table = pl.read_csv(data / f"{name}.csv.gz")
        texts, labels = table.select("text"), table[:, -1].to_numpy()
        forms = {"words": (texts, {}), "--embed": (texts, {"embed": True})}
        if (path := data / "vectors" / f"{Path(name).name}.npz").exists():
            forms["stored vectors"] = pl.DataFrame({"vector": np.load(path)["X"] / 127}), {}
        results[name] = {
            form: np.mean([*errors(own, labels, [batch] * 4, seeds, **options)])
            for form, (own, options) in forms.items()
        }
    return results


def pictures(data, seeds):
    """The share of steel's 1,800 defects that is wrong after 48 labels, by the commands alone."""
    with TemporaryDirectory() as folder, chdir(folder), redirect_stdout(io.StringIO()):
        ZipFile(data / "pictures" / "steel.zip").extractall()
        truth = dict(pl.read_csv("labels.csv").rows())

        def run(command):
            assert command_line(command.split()) == 0

        def wrong(seed, batches, method="balanced"):
            study = f"{method}-{len(batches)}-{seed}"
            first = f"select steel --target y --embed --seed {seed} --method {method} --study"
            for number, budget in enumerate(batches, 1):
                run(f"{first if number == 1 else 'more'} {study} --budget {budget}")
                sheet = pl.read_csv(path := f"{study}/batch-{number}.csv")
                sheet.with_columns(y=sheet["picture"].replace_strict(truth)).write_csv(path)
            run(f"fit {study}")
            said = pl.read_csv(f"{study}/predictions.csv")
            return (said["prediction"] != said["picture"].replace_strict(truth)).mean()

        start = time.process_time()
        run("select steel --target y --embed --budget 12 --study timed")
        rate = len(truth) / (time.process_time() - start)
        shares = {
            "four batches of 12": [wrong(seed, [12] * 4) for seed in seeds],
            "one batch of 48": [wrong(seed, [48]) for seed in seeds],
            "48 random rows": [wrong(seed, [48], "uniform") for seed in seeds],
        }
    print(f"\nA first select, with its imports, takes {rate:.1f} pictures a second of CPU time.")
    return {name: {"mean": np.mean(own), "worst": max(own)} for name, own in shares.items()}


def molecules(data, seeds):
    """MSE from three batches of 40, over that of the best stock model on 120 random rows."""
    from rdkit import Chem
    from rdkit.Chem import Descriptors, rdFingerprintGenerator

    results, morgan = {}, rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=1024)
    for name in "esol", "freesolv", "lipophilicity":
        table = pl.read_csv(data / "molecules" / f"{name}.csv.gz")
        smiles, labels = table.select("smiles"), table[:, -1].to_numpy()
        read = [Chem.MolFromSmiles(each) for each in table["smiles"]]
        own = pd.DataFrame(map(Descriptors.CalcMolDescriptors, read)).drop(columns="Ipc")
        own = own.fillna(own.median()).loc[:, own.std() > 0].to_numpy(float)
        counts = np.log1p([morgan.GetCountFingerprintAsNumPy(each) for each in read])
        forms = {
            "--molecules": (smiles, {"molecules": "smiles"}),
            "with fingerprints": (smiles.with_columns(morgan=counts), {"molecules": "smiles"}),
            "descriptors as columns": (own, {}),
        }
        stock = best_stock_error(scale(own), labels, seeds)
        results[name] = {
            form: gmean([*errors(rows, labels, [40] * 3, seeds, **options)]) / stock
            for form, (rows, options) in forms.items()
        }
    return results | {"geometric mean": pd.DataFrame(results).apply(gmean, axis=1)}


def best_stock_error(features, labels, seeds):
    def error(model, seed):
        pool, test = split(len(labels), seed)
        said = model.fit(features[pool[:120]], labels[pool[:120]]).predict(features[test])
        return np.mean((said - labels[test]) ** 2)

    models = stock_models(features.shape[1])
    return min(gmean([error(model, seed) for seed in seeds]) for model in models)


def reactions(data, seeds):
    """MSE from three batches of 40 with the reagents as molecules, over that as categories."""
    results = {}
    for name in "aryl_amination", "direct_arylation", "suzuki":
        table = pl.read_csv(data / "experiments" / f"{name}.csv.gz", infer_schema_length=None)
        table, labels = table.drop("yield"), table["yield"].to_numpy()
        reagents = [column.name for column in table if column.dtype == pl.String]
        plain, own = (
            gmean([*errors(table, labels, [40] * 3, seeds, molecules=m)]) for m in (None, reagents)
        )
        results[name] = {"MSE ÷ categories": own / plain}
    return results


def spectra(data, seeds):
    """Each form's squared error with 100 labels, as a share of that from the plain spectra."""
    table = pl.read_csv(data / "regression" / "nir_soil.csv.gz").to_numpy()
    plain, labels = table[:, :-1], table[:, -1]
    normal = (plain - plain.mean(axis=1)[:, None]) / plain.std(axis=1)[:, None]
    offsets, gains = np.linalg.lstsq(np.c_[np.ones(plain.shape[1]), plain.mean(axis=0)], plain.T)[0]
    forms = {
        "plain": plain,
        "standard normal variate": normal,
        "multiplicative scatter correction": (plain - offsets[:, None]) / gains[:, None],
        "second derivative": savgol_filter(plain, 21, 2, deriv=2),
    }

    def error(vectors, seed, **options):
        (pool, test), frame = split(len(labels), seed), pl.DataFrame({"spectrum": vectors})
        chosen = fewlabels.select(frame[pool], 100, random_state=seed, **options)
        model = fewlabels.fit(chosen, labels[pool][chosen.rows])
        return np.mean((model.predict(frame[test]) - labels[test]) ** 2)

    found = {name: np.array([error(own, seed) for seed in seeds]) for name, own in forms.items()}
    found["--spectrum"] = np.array([error(plain, seed, spectrum="spectrum") for seed in seeds])
    ratios = {name: own / found["plain"] for name, own in found.items()}
    return {
        name: {"MSE ÷ plain": gmean(own), "standard error": np.log(own).std() / len(own) ** 0.5}
        for name, own in ratios.items()
    }


def main():
    parts = {part.__name__: part for part in (text, pictures, molecules, reactions, spectra)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of folders of NAME.csv.gz files")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=40)
    options = parser.parse_args()

    warnings.simplefilter("ignore")
    threadpool_limits(1)
    for part in options.parts:
        results = parts[part](
            options.data.resolve(), range(options.first_seed, options.first_seed + options.seeds)
        )
        print_table(part, pd.DataFrame(results).T)


if __name__ == "__main__":
    main()
