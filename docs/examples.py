"""The files that the manual's examples use, so that you can follow along.

    python docs/examples.py          writes them into the current folder
    python docs/examples.py STUDY    types the true labels into that study's sheets

The tumours and the digits come with scikit-learn. Every other table is simulated.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image
from sklearn.datasets import load_breast_cancer, load_digits

LIGANDS = ["CP(C)C", "CCP(CC)CC", "CC(C)(C)P(C(C)(C)C)C(C)(C)C", "c1ccc(P(c2ccccc2)c2ccccc2)cc1"]
PENDULUM = 'length = [0.1, 10, "log"]\nangle = [5, 80]\nplace = ["Earth", "Moon"]\n'
SIMULATOR = """\
import json, math

row = json.loads(input())
gravity = {"Earth": 9.81, "Moon": 1.62}[row["place"]]
print(2 * math.pi * math.sqrt(row["length"] / gravity) * (1 + math.radians(row["angle"]) ** 2 / 16))
"""


def houses(random, count=3000, first=1):
    district = random.choice(4, count, p=[0.4, 0.35, 0.2, 0.05])
    area, age = random.lognormal(4.7, 0.35, count).round(), random.integers(0, 90, count)
    distance = random.gamma(2, 3, count).round(1)
    price = 2500 * area * np.array([1, 0.8, 1.3, 1.9])[district] * np.exp(-distance / 30)
    price *= (0.85 + ((age - 55) / 90) ** 2) * random.lognormal(0, 0.1, count)
    return {
        "house": [f"H{number}" for number in range(first, first + count)],
        "district": np.array(["north", "south", "centre", "harbour"])[district],
        "area": area.astype(int),
        "age": age,
        "distance": distance,
        "price": price.round(-2).astype(int),
    }


def tumours(_random):
    data = load_breast_cancer()
    columns = dict(zip(data.feature_names.tolist(), data.data.T, strict=True))
    return columns | {"diagnosis": data.target_names[data.target]}


def reactions(random):
    settings = product(range(4), range(3), range(40, 130, 10), range(1, 9))
    ligand, base, temp, hours = np.transpose(list(settings))
    rate = np.exp(-(((temp - 70 - 10 * base) / 35) ** 2)) * np.array([0.3, 0.5, 1, 0.7])[ligand]
    made = 95 * rate * (1 - np.exp(-hours / 3)) + random.normal(0, 2, len(temp))
    return {
        "ligand": np.array(LIGANDS)[ligand],
        "base": np.array(["acetate", "carbonate", "phosphate"])[base],
        "temp": temp,
        "hours": hours,
        "yield": made.clip(0, 100).round(1),
        "cost": (hours * temp / 40 + np.array([2, 3, 12, 5])[ligand]).round(1),
    }


def ledger(random, count=20_000):
    book = random.lognormal(6, 1.4, count).round(2)
    wrong = (random.random(count) < 0.02) * book * random.random(count)
    invoices = [f"INV{number}" for number in range(count)]
    return {"invoice": invoices, "book": book, "misstatement": wrong.round(2)}


def answers(random, count=5000):
    truth = random.choice(["refund", "delivery", "account"], count)
    hardness, guess = random.random(count), random.permutation(truth)
    old = np.where(hardness < 0.7, truth, guess)
    new = np.where(hardness + random.normal(0, 0.15, count) < 0.76, truth, guess)
    marks = {"new_ok": new == truth, "old_ok": old == truth}
    return {"new_answer": new, "old_answer": old, "truth": truth} | marks


def wells(random):
    plate, dose = np.repeat(np.arange(40), 12), np.tile(np.linspace(0, 1.1, 12), 40).round(1)
    temp = random.integers(20, 90, 40)[plate]
    signal = temp / 20 + 2 * dose + random.normal(0, 0.5, 40)[plate] + random.normal(0, 0.2, 480)
    return {"plate": plate, "temp": temp, "dose": dose, "signal": signal.round(2)}


def messages(_random):
    wishes = {
        "refund": ["I want my money back for", "please repay me for", "I was charged twice for"],
        "delivery": ["I am still waiting for", "when will you send", "nobody has brought"],
    }
    goods = ["the lamp", "my red shoes", "a kettle", "two chairs", "the blue tent", "our piano"]
    rows = [
        (f"{greeting}, {wish} {good}", intent)
        for intent in wishes
        for greeting, wish, good in product(["Hello", "Dear shop", "Sorry"], wishes[intent], goods)
    ]
    return dict(zip(["message", "intent"], zip(*rows, strict=True), strict=True))


def compounds(random):
    parts = list(product(range(1, 11), range(6), range(2)))
    ends, starts = ["O", "N", "Cl", "C(=O)O", "C#N", "S"], ["", "c1ccccc1"]
    length, end, start = np.transpose(parts)
    solubility = np.array([1, 1.2, -1, 0.8, 0.3, -0.5])[end] - 0.55 * length - 2 * start
    return {
        "smiles": [starts[c] + "C" * a + ends[b] for a, b, c in parts],
        "solubility": (solubility + random.normal(0, 0.2, len(parts))).round(2),
    }


def soil(random):
    amounts, waves = random.random((300, 3)), np.arange(1100, 1300, 4)
    peaks = np.exp(-(((waves - np.array([[1150], [1190], [1250]])) / 20) ** 2))
    spectra = amounts @ peaks + random.normal(0, 1, (300, 1)) + random.normal(0, 0.01, (300, 50))
    columns = {f"nm{wave}": own for wave, own in zip(waves, spectra.round(4).T, strict=True)}
    return columns | {"nitrogen": amounts[:, 1].round(3)}


TARGETS = {
    houses: ["price"],
    tumours: ["diagnosis"],
    reactions: ["yield", "cost"],
    ledger: ["misstatement"],
    answers: ["truth", "new_ok", "old_ok"],
    wells: ["signal"],
    messages: ["intent"],
    compounds: ["solubility"],
    soil: ["nitrogen"],
}
TABLES = {make: pl.DataFrame(make(np.random.default_rng(0))) for make in TARGETS}
DIGITS = load_digits(n_class=2)
TRUTH = {name: TABLES[make][name] for make in TARGETS for name in TARGETS[make]}
TRUTH["digit"] = pl.Series(np.array(["zero", "one"])[DIGITS.target])


def write_files():
    for make, table in TABLES.items():
        table.drop(TARGETS[make]).write_csv(f"{make.__name__}.csv")
    random = np.random.default_rng(1)
    sales = pl.DataFrame(houses(random, 300, first=10_001))
    sales[:200].write_csv("sales.csv")
    sales[200:].with_columns(pl.col("price") * 14 // 10).write_csv("later-sales.csv")
    pl.DataFrame(houses(random, 100, first=20_001)).drop("price").write_csv("new-houses.csv")
    pl.concat([pl.read_csv("houses.csv")[3:], pl.read_csv("new-houses.csv")]).write_csv("now.csv")

    Path("city").mkdir(exist_ok=True)
    for number, part in enumerate(pl.read_csv("houses.csv").iter_slices(1000)):
        part.write_parquet(f"city/part-{number}.parquet")
    np.save("houses.npy", random.normal(size=(3000, 16)))
    Path("photos").mkdir(exist_ok=True)
    for number, pixels in enumerate(DIGITS.images[:16]):
        Image.fromarray(np.uint8(255 - 15 * pixels)).save(f"photos/{number:02}.png")
    Path("pendulum.toml").write_text(PENDULUM)
    Path("simulate.py").write_text(SIMULATOR)

    stream = pl.DataFrame(houses(random, 10_000)).drop("house")
    stream = stream.select(pl.exclude("price"), dear=pl.col("price") > 250_000)
    stream[:8000].write_csv("stream.csv")
    stream[8000:].drop("dear").write_csv("arrivals.csv")
    lines = (f"{intent} |words {text}\n" for text, intent in TABLES[messages].iter_rows())
    Path("messages.vw").write_text("".join(lines))


def fill_in(study):
    """Do what a person would do in a spreadsheet program, for the sheets that are still empty."""
    for path in Path(study).glob("batch-*.csv"):
        sheet = pl.read_csv(path, infer_schema=False)
        rows = sheet["pool_row"].cast(int) - 1
        empty = [name for name in TRUTH if name in sheet and sheet[name].is_null().all()]
        if empty:
            sheet.with_columns(TRUTH[name][rows].alias(name) for name in empty).write_csv(path)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        fill_in(sys.argv[1])
    else:
        write_files()
