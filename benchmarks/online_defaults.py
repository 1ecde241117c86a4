"""One pass with the defaults, in each table's own units, beside least squares and Vowpal Wabbit."""

import argparse
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import vowpalwabbit
from online_labels import least_squares_error, matrix_of, whole_file

from fewlabels import OnlineRegressor


def their_loss(matrix, labels):
    """Vowpal Wabbit's progressive loss with every default, which clips its predictions."""
    with tempfile.TemporaryDirectory() as folder:
        cells = [f"{j}:{x!r}" for j, x in zip(matrix.indices, matrix.data.tolist(), strict=True)]
        spans = zip(labels, pairwise(matrix.indptr), strict=True)
        lines = (f"{y} | {' '.join(cells[a:b])}\n" for y, (a, b) in spans)
        Path(folder, "rows").write_text("".join(lines))
        vowpalwabbit.Workspace(f"-d {folder}/rows -p {folder}/out --quiet").finish()
        return np.mean((np.loadtxt(f"{folder}/out") - labels) ** 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder of NAME.csv.gz files")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    print("| Table | Features | Final MSE over least squares' | Worst | Progressive over theirs |")
    print("| --- " * 5 + "|")
    for path in sorted(options.folder.glob("*.csv.gz")):
        rows, labels, width = whole_file(path, "squared")
        matrix, ratios = matrix_of(rows, width), []
        # With more features than rows, least squares has no error to compare with.
        best = least_squares_error(matrix.toarray(), labels) if width < len(labels) else np.nan
        for seed in range(options.seeds):
            order = np.random.default_rng(seed).permutation(len(labels))
            model = OnlineRegressor().fit(matrix[order], labels[order])
            final = np.mean((model.predict(matrix) - labels) ** 2)
            theirs = their_loss(matrix[order], labels[order])
            ratios.append((final / best, model.progressive_loss_ / theirs))
        (final, progressive), worst = np.median(ratios, axis=0), np.max(ratios, axis=0)[0]
        name = path.name.split(".")[0]
        print(f"| {name} | {width} | {final:.3f} | {worst:.3f} | {progressive:.2g} |", flush=True)


if __name__ == "__main__":
    main()
