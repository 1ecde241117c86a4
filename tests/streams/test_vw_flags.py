"""The flags that Vowpal Wabbit's users type, against the program itself."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fewlabels
from fewlabels._streams import crosses
from tests.made_streams import read_lines, stream, vw_lines, write_lines
from tests.streams.test_vowpal_wabbit import our_scores, their_scores

vw = pytest.importorskip("vowpalwabbit")


def random_lines(count, seed=0):
    """Namespaces come in any order, may be missing, and two share a first letter."""
    random, lines = np.random.default_rng(seed), []
    for _ in range(count):
        line = f"{random.normal():.3f} "
        for space in random.permutation(["|a", "|also", "|b:0.5", "|c", "|"])[: random.integers(6)]:
            names = random.permutation(list("pqrstuvw"))[: 1 + random.integers(4)]
            line += " ".join([space, *(f"{name}:{random.normal():.2f}" for name in names), ""])
        lines.append(line + "|" * ("|" not in line))
    return lines


@pytest.mark.parametrize(
    "flags",
    ["-q ab", "-q aa -q cb", "-q ab -q ba", "-q b:", "-q ::", "--ngram 3", "--ngram 2 -q ac"],
)
def test_crossed_features_learn_store_and_predict_as_theirs_do(run, flags, monkeypatch):
    monkeypatch.setattr(crosses, "_BATCH", 100)
    write_lines("first", random_lines(150))
    write_lines("later", random_lines(50, seed=1))
    expected = their_scores(vw, "first", f"{flags} -b 22 -f model.vw")
    found = our_scores(run, "first", f"{flags} -b 22 --learning-rate 0.5 --save model")
    assert_allclose(found, expected, atol=1e-4)

    expected = their_scores(vw, "later", f"-t -i model.vw {flags * ('ngram 3' in flags)}")
    assert_allclose(our_scores(run, "later", "-t --load model"), expected, atol=1e-4)


@pytest.mark.parametrize("flags", ["-q ::", "--ngram 2"])
@pytest.mark.parametrize("name", ["houses", "multi_namespace.dat", "0080.dat", "big-constant.dat"])
def test_crossed_predictions_match_on_the_real_files(run, shared_data, name, flags):
    path = shared_data / "vw" / name
    found = our_scores(run, path, f"{flags} -b 22 --learning-rate 0.5")
    assert_allclose(found, their_scores(vw, path, f"{flags} -b 22"), rtol=1e-4, atol=1e-4)


def weights_in(path):
    pairs = (line.split()[0].split(":") for line in read_lines(path) if line[0].isdigit())
    return {int(pair[0]): float(pair[1]) for pair in pairs if len(pair) == 2}


def test_the_readable_model_has_their_hashes_and_weights(run):
    write_lines("rows", random_lines(30))
    their_scores(vw, "rows", "-q ab --readable_model their_weights")
    run("learn rows -q ab --learning-rate 0.5 --readable-model weights")
    theirs, constant = weights_in("their_weights"), read_lines("weights")[2].split(":")
    assert (constant[0], float(constant[1])) == (
        "constant",
        pytest.approx(theirs.pop(116060), 1e-4),
    )
    assert weights_in("weights") == pytest.approx(theirs, abs=1e-4)


def test_a_tables_readable_model_names_its_columns_and_classes(run):
    write_lines("t.csv", ["size,y,kind", *(f"{n},{3 * n + 1},{'abc'[n % 3]}" for n in range(200))])
    run("learn t.csv --target y --ignore kind --readable-model weights")
    weight, name = read_lines("weights")[-1].split(":")[1].split()
    assert (float(weight), name) == (pytest.approx(3), "size")
    run("learn t.csv --target kind --readable-model classes")
    assert [line[7:] for line in read_lines("classes") if line[:6] == "class:"] == ["a", "b", "c"]


def test_testing_judges_the_saved_model_and_counts_a_new_class_as_a_mistake(run):
    rows, labels = stream("logistic", 500)
    labels[-20:], importances = 2, np.resize([1, 3], 200)
    write_lines("first", vw_lines(rows[:300], labels[:300]))
    write_lines("later", vw_lines(rows[300:], labels[300:], importances))
    run("learn first -b 2 --loss logistic --save model")
    model, before = fewlabels.load("model"), Path("model").read_bytes()

    summary = json.loads(run("learn later -t --load model --json").out)

    chances = model.predict_proba(rows[300:-20])[np.arange(180), labels[300:-20]]
    right = model.score(rows[300:], labels[300:], importances)
    assert summary["progressive_error"] == pytest.approx(1 - right)
    assert summary["progressive_loss"] == pytest.approx(
        np.average(-np.log(chances), weights=importances[:180])
    )
    assert (summary["labels"], Path("model").read_bytes()) == (0, before)
    assert "class '2', which the model has not learned" in summary["notes"][0]


def test_sift_uses_the_stored_products_and_writes_the_lines_as_they_were(run):
    lines = random_lines(40)
    write_lines("rows", lines)
    write_lines("new", [line[line.index("|") :] for line in lines])
    run("learn rows -q :: --save model")
    run("sift model new --label-rate 1 --out asked")
    assert [line[line.index("|") :] for line in read_lines("asked")] == read_lines("new")


def test_flags_that_cannot_work_say_what_to_do(run, refused):
    write_lines("rows", ["1 |a x |b y"])
    write_lines("wide", ["1 |a x", "1 |a " + " ".join(map(str, range(1500)))])
    write_lines("huge", ["1 |a x:1e100"])
    write_lines("t.csv", ["x,y", "1,2"])
    run("learn rows -q ab --save model")
    run("learn rows -q ab --load model")
    for command, message in {
        "learn rows -q abc": "first letters of two namespaces",
        "learn rows --ngram 0": "from 1 to 10",
        "learn rows -q aa --load model": "has learned with -q ab.",
        "learn rows --ngram 2 --load model": "has learned with -q ab.",
        "learn t.csv --target y -q ::": "which a table lacks",
        "learn wide -q aa": "line 2: with -q aa this row has 1,127,250 features",
        "learn huge -q aa": "line 1: a product of two values is over",
        "learn rows -t": "Give --load",
        "learn rows -t --load model --save model": "leave out --save",
        "learn rows --load model --readable-model model --overwrite": "holds your data",
        "learn rows --save a --readable-model a": "its own file",
        "learn -d rows": "give the file itself",
        "learn rows -f out --loss_function=hinge": "use --save. --loss_function is Vowpal",
        "learn rows --oaa 3": "use --loss logistic",
        "learn rows --nonsense": "--nonsense",
    }.items():
        assert message in refused(command), command
