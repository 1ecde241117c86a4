"""What is asked of the files in fixtures/release-*, both when they were made and now.

The recorded answers depend on every number in this file.
"""

import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

import fewlabels

FOLDER = Path(__file__).parents[1] / "fixtures" / "release-1"
SECOND, THIRD = FOLDER.with_name("release-2"), FOLDER.with_name("release-3")
RELEASES = [FOLDER, SECOND, THIRD]
TRUTH, LATER = (pl.read_parquet(FOLDER / f"{name}.parquet") for name in ("truth", "later"))
NUMBERS = ["temp", "dose", "speed"]
_PHRASES = [
    f"A {size} sample from the {place}"
    for place in ("oven", "freezer", "river", "roof")
    for size in ("tiny", "small", "large", "huge")
]


def rows_of(table, form):
    """Some columns by name, or an array, a sparse matrix or a wide matrix made from them."""
    if form == "spectra":
        peaks = np.cos(np.outer([0.25, 0.5, 1.5], np.arange(12))).round(2)
        spectra = (table[NUMBERS].to_numpy() @ peaks).round(3)
        return table.select("price", vectors=pl.Series(spectra))
    if form == "mixture":
        oil = pl.col("price") / 4
        return table.with_columns(pl.col("speed").abs() + 0.5, oil=oil, wax=1 - oil)
    if form == "phrases":
        return pl.DataFrame({"text": _PHRASES[: len(table)]})
    if isinstance(form, list):
        return table[form]
    if form == "pandas":
        import pandas as pd

        return pd.DataFrame(table[NUMBERS].to_dict(as_series=False))
    numbers = table[NUMBERS].to_numpy()
    if form == "array":
        return numbers
    if form == "float32":
        return numbers.astype(np.float32)
    if form == "sparse":
        matrix = np.zeros((len(table), 600))
        places = (np.abs(numbers).astype(int) % 7) * 20 + [0, 201, 402]
        np.put_along_axis(matrix, places, numbers, axis=1)
        return csr_array(matrix)
    columns = np.arange(int(form.removeprefix("wide:")))
    return numbers.round() @ np.array([1 + columns % 13, columns % 17, columns % 11])


def terms(rows):
    temp, dose, speed = np.asarray(rows, dtype=float).T
    return np.c_[temp, dose, speed, np.cos(speed)]


def own_features(name):
    """The features that a file cannot hold, which have to be given again."""
    if name == "basis":
        return fewlabels.Basis(terms)
    if name != "gradient":
        return None
    import torch

    layers = torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1)
    network = torch.nn.Sequential(*layers).double()
    # Whole multiples of 1/64 are the same bits everywhere, unlike torch's random numbers.
    values = (torch.arange(21, dtype=torch.float64) * 5 % 11 - 5) / 64
    torch.nn.utils.vector_to_parameters(values, network.parameters())
    return fewlabels.Gradient(network, size=8)


def facts(model, rows):
    """All that a model, an estimator or a sampler says of itself and of these rows, as JSON."""
    if isinstance(model, dict):
        return {target: facts(each, rows) for target, each in model.items()}
    if isinstance(model, fewlabels.StreamSampler):
        counts = _read(model, "n_rows n_queries n_labels error")
        return counts | {"model": facts(model.model, rows)}
    with warnings.catch_warnings():
        # Some rows have a category that the pool never had.
        warnings.simplefilter("ignore", UserWarning)
        if not isinstance(model, fewlabels.Model):
            return _estimator_facts(model, rows)
        found = _read(model, "task members n_labels notes suspect_rows")
        found |= _answers(model, "predict far_rows unsupported_rows", rows)
        # A model of the first release has nothing of its pool.
        with suppress(fewlabels.InputError):
            found |= {"pool": _pool_facts(model)}
        if model.task == "regression":
            return found | _number_facts(model, rows)
        found |= _read(model, "classes_") | _answers(model, "predict_proba", rows)
        return found | {"error_rate": _read(model.error_rate, "value lower upper")}


def _pool_facts(model):
    """Figures that come from random draws are under "roughly"."""

    def each(found, names="value lower upper n_rows n_labels too_few_labels"):
        if isinstance(found, dict):
            return {str(key): each(own, names) for key, own in found.items()}
        return _read(found, names)

    facts = {"total": each(model.total()), "mean at 0.5": each(model.mean(level=0.5))}
    with suppress(fewlabels.InputError):
        facts["by solvent"] = each(model.mean("solvent"))
    with suppress(fewlabels.InputError):
        facts["best"] = model.best(5).tolist()
    if model.task == "classification":
        measures = {"precision": model.precision, "recall": model.recall}
        facts["roughly"] = each(measures, "value lower upper")
    return facts


def _number_facts(model, rows):
    needed = model.labels_needed(float(f"{0.97 * model.rmse.value:.3g}") + 1e-3)
    term_fields = "name column value lower upper separable"
    return {
        **_read(model, "scale bounds measurement_noise"),
        "interval": np.array(model.predict_interval(rows)).tolist(),
        "interval at 0.5": np.array(model.predict_interval(rows, 0.5)).tolist(),
        "rmse": _read(model.rmse, "value lower upper"),
        "projected_rmse": _read(model.projected_rmse(20), "value lower upper"),
        "labels_needed": _read(needed, "count fewest most out_of_reach"),
        "coefficients": [_read(term, term_fields) for term in model.coefficients[:12]],
    }


def _estimator_facts(estimator, rows):
    def present(names):
        return " ".join(name for name in names.split() if hasattr(estimator, name))

    learnt = "n_features_in_ feature_names_in_ classes_ intercept_"
    learnt += " progressive_loss_ progressive_error_"
    if estimator.n_features_in_ < 10:
        learnt += " coef_"
    return {
        "type": type(estimator).__name__,
        "settings": {name: _plain(value) for name, value in estimator.get_params().items()},
        **_read(estimator, present(learnt)),
        **_answers(
            estimator, present("predict predict_proba predict_interval decision_function"), rows
        ),
    }


def go_on(model, rows, labels):
    """Let an online estimator or a sampler learn more rows, and return what it then says."""
    if not isinstance(model, fewlabels.StreamSampler):
        return facts(model.partial_fit(rows, labels), rows)
    queries = model.ask(rows)
    model.tell(queries, labels[queries.rows])
    return facts(model, rows) | _read(queries, "rows probabilities weights")


def _read(holder, names):
    return {name: _plain(getattr(holder, name)) for name in names.split()}


def _answers(model, methods, rows):
    return {name: _plain(getattr(model, name)(rows)) for name in methods.split()}


def _plain(value):
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return list(map(_plain, value)) if isinstance(value, tuple) else value
