"""What a sentence encoder gains on text, and what the usual corrections gain on spectra.

See docs/features.md.
"""

import argparse
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl
from real_tables import print_table
from scipy.signal import savgol_filter
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

import fewlabels


def split(n_rows, seed):
    """The pool, and a third of the rows to judge by."""
    order = np.random.default_rng(seed).permutation(n_rows)
    return order[n_rows // 3 :], order[: n_rows // 3]


def text(data, seeds):
    """200 labels, in one batch or in four."""
    table = pl.read_csv(data / "classification" / "sms_spam.csv.gz")
    texts, labels = table.select("text"), table["type"].to_numpy()

    def scores(embed, batch, seed):
        pool, test = split(len(labels), seed)
        with TemporaryDirectory() as folder:
            study = fewlabels.Study.create(folder, texts[pool], "y", embed=embed, random_state=seed)
            for _ in range(200 // batch):
                rows = study.ask(batch).rows
                study.tell(rows, labels[pool][rows])
            said, truth = study.fit().predict(texts[test]) == "spam", labels[test] == "spam"
        return {"recall": said[truth].mean(), "precision": truth[said].mean()}

    return {
        f"{name}, batches of {batch}": pd.DataFrame(scores(embed, batch, s) for s in seeds).mean()
        for batch in (200, 50)
        for name, embed in [("words", False), ("embedded", True)]
    }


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

    errors = {name: np.array([error(own, seed) for seed in seeds]) for name, own in forms.items()}
    errors["--spectrum"] = np.array([error(plain, seed, spectrum="spectrum") for seed in seeds])
    ratios = {name: own / errors["plain"] for name, own in errors.items()}
    return {
        name: {"MSE ÷ plain": gmean(own), "standard error": np.log(own).std() / len(own) ** 0.5}
        for name, own in ratios.items()
    }


def main():
    parts = {part.__name__: part for part in (text, spectra)}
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
            options.data, range(options.first_seed, options.first_seed + options.seeds)
        )
        print_table(part, pd.DataFrame(results).T)


if __name__ == "__main__":
    main()
