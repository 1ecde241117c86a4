"""The text format and the predictions, against Vowpal Wabbit itself."""

import gzip
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fewlabels import InputError
from fewlabels._importance_updates.compiling import SPAN
from fewlabels._streams import hashing as repeats
from fewlabels._streams import vw_parser
from fewlabels._streams import vw_parser as vw_tokens
from fewlabels._streams.vw_text import BLOCK_BYTES, parse
from fewlabels._tables.formats.bytestream import MAX_LINE_BYTES, Block
from tests.made_streams import heavy_importances, read_lines, stream, vw_lines, write_lines

FILES = [
    *("0001.dat", "0002.dat", "0080.dat", "big-constant.dat", "houses", "multi_namespace.dat"),
    *("labeled-unlabeled-mix.dat", "poisson.dat", "rcv1_small.dat", "rcv1_small_test.dat"),
    "tagged_data.dat",
]
SEEN = np.zeros(2**18, np.uint32)


@pytest.fixture
def vw():
    return pytest.importorskip("vowpalwabbit")


def parsed(data, seen=SEEN):
    return parse(Block(data, 1, data.count(b"\n")), "file", seen)


def features_of(rows, row):
    span = slice(*rows.starts[row : row + 2])
    return dict(zip(rows.features[span].tolist(), rows.values[span].tolist(), strict=True))


def assert_parsed_alike(vw, lines):
    ours, workspace = parsed("\n".join([*lines, ""]).encode()), vw.Workspace("--quiet --noconstant")
    assert (len(ours.rows), tags := ours.tags()) == (len(lines), tags)
    for row, line in enumerate(lines):
        example, theirs = workspace.parse(line), Counter()
        for feature, value in example.iter_features():
            theirs[feature % 2**18] += value
        found = features_of(ours.rows, row)
        assert found.keys() == theirs.keys(), line
        assert_allclose([found[key] for key in theirs], list(theirs.values()), 1e-6, 1e-6)
        label = example.get_simplelabel_label()
        header = np.nan if label > 1e38 else label, example.get_simplelabel_weight()
        assert_allclose(ours.numbers[:3, row], [*header, example.get_simplelabel_initial()], 1e-6)
        assert tags[row] == example.get_tag()
        workspace.finish_example(example)
    workspace.finish()


@pytest.mark.parametrize("name", FILES)
def test_every_real_file_parses_to_the_same_features(vw, shared_data, name):
    assert_parsed_alike(vw, read_lines(shared_data / "vw" / name))


def test_random_lines_parse_to_the_same_features(vw):
    pick = np.random.default_rng(0).choice
    headers = ["", "1 ", "1", "-1 2.5 ", "3 1 -.5 'a/b ", "0 tag", "'t ", "id\t2 3 ", "+1e1  't"]
    spaces = ["| ", "|ns ", "|7 ", "|n:0.5 ", "|größe\t"]
    names = ["a", "12", "007", "-5", "café", "a_long_feature_name", "4294967299", "日本"]
    values = ["", ":2", ":-.25", ":1e-3", ":+3.E2", ":0", ":red", ":0.123456789012345678901"]

    def namespace():
        named = [pick(names) + pick(values) for _ in range(pick(4))]
        return pick(spaces) + " ".join([*named, *[":1.5", ":0", ":2"][: pick(4)], ""])

    lines = [pick(headers) + "".join(namespace() for _ in range(1 + pick(3))) for _ in range(400)]
    assert_parsed_alike(vw, lines)


def test_reference_hashes():
    rows = parsed("| a\n|ns a\n| 12\n|ns 12\n|7 12\n| café\n| a:b\n".encode()).rows
    assert rows.features.tolist() == [92594, 180474, 12, 120356, 19, 3848, 144016]


@pytest.mark.parametrize(("n_names", "length"), [(1, 4), (3, 3), (50, 62), (999, 200)])
def test_repeated_names_are_summed_within_their_own_row(n_names, length):
    names = np.random.default_rng(0).integers(n_names, size=(300, length)).tolist()
    rows = parsed("".join(f"| {' '.join(map(str, row))}\n" for row in names).encode()).rows
    assert [features_of(rows, row) for row in range(300)] == list(map(Counter, names))
    assert len(rows.values) == sum(map(len, map(set, names)))


def test_numbers_are_read_as_python_reads_them():
    random = np.random.default_rng(0)
    numbers = random.normal(size=2000) * 10.0 ** random.integers(-130, 130, 2000)
    for texts, tolerance in (
        (map(str, numbers), 1e-15),
        (map("{:.6f}".format, numbers % 1000 + 1), 0),
    ):
        texts = list(texts)
        values = parsed("".join(f"| a:{text}\n" for text in texts).encode()).rows.values
        assert_allclose(values, list(map(float, texts)), rtol=tolerance)


def word_at(data, position):
    assert 0 <= position <= len(data) - 8
    return data[position : position + 8].view("<u8")[0]


def bytes_between(data, position, low, high):
    return sum(1 << bit for bit in range(SPAN) if low <= data[position + bit] <= high)


def lowest_bit(bits):
    return (int(bits) & -int(bits)).bit_length() - 1 if bits else 64


def test_a_token_reads_the_same_in_a_long_block_as_at_its_end():
    """The last bytes are read one at a time, and the others a word at a time."""
    pick = np.random.default_rng(0).choice
    names = [*("abcdefghijklmnopqrstuvwxyzABCDEFGHIJ"[:n] for n in range(1, 37)), "é", "1a", "-5"]
    names += ["1234567890"[:n] for n in range(11)]
    digits = ["9876543210"[:n] for n in range(11)]
    for _ in range(2000):
        value = pick(["", "-", "+"]) + pick(digits) + pick(["", "."]) + pick(digits)
        value = ":" + value + pick(["", "", "e-2"]) if value.strip("+-.") else ""
        line = f"|{pick(names)} a {pick(names)}{value}"
        short, long = (parsed(f"{line}{room}\n".encode()).rows for room in ("", " " * 50))
        assert features_of(long, 0) == features_of(short, 0), line


def test_fuzzed_lines_never_take_the_parser_outside_its_buffers(monkeypatch):
    """Uncompiled, the same code has NumPy check every index. Compiled, it must agree."""
    random = np.random.default_rng(0)
    pieces = [*b"| : ' ? - + . e E 0 9 1.5 a nan inf , 1e999 99999999999999999999 \xc3\xa9".split()]
    pieces += [b" ", b" ", b" | ", b"\t", b"\n", b"\0", b"\x7f"]
    cases = [b"|" + b" a" * 50, b"|" * 99, b"|\n" * 50, b"|:", b"| a:1e", b"| a:-", b"?", b"\t|"]
    for _ in range(1500):
        chosen = random.integers(len(pieces), size=random.integers(12))
        line = [b"", b"1 |", b"| a:"][random.integers(3)] + b"".join(pieces[i] for i in chosen)
        cases.append(line + b" " * random.integers(60))

    def outcome(data):
        try:
            rows = parsed(data + b"\n", random.integers(100, size=16)).rows
        except InputError as error:
            return str(error)
        return rows.starts.tolist(), rows.features.tolist(), rows.values.tolist()

    compiled = list(map(outcome, cases))
    monkeypatch.setattr(vw_parser, "parse_lines", vw_parser.parse_lines.py_func)
    for instruction in word_at, bytes_between, lowest_bit:
        monkeypatch.setattr(vw_tokens, instruction.__name__, instruction)
    monkeypatch.setattr(repeats, "lowest_bit", lowest_bit)
    with np.errstate(over="ignore", invalid="ignore"):
        assert list(map(outcome, cases)) == compiled
    assert 300 < sum(isinstance(each, str) for each in compiled) < 1200


def their_scores(vw, path, flags):
    unclipped = "--min_prediction=-1e9 --max_prediction=1e9"
    vw.Workspace(f"-d {path} --quiet {unclipped} -p theirs {flags}").finish()
    return [float(line.split()[0]) for line in read_lines("theirs")]


def our_scores(run, path, flags):
    run(f"learn {flags} --predictions ours --scores --overwrite", path)
    return [float(line.split()[0]) for line in read_lines("ours")]


def rule_flags(rule, loss):
    """Their squared loss is twice ours, which doubles the plain rule's rate."""
    if rule == "adaptive":
        return f"--loss {loss} --learning-rate 0.5", f"--loss_function {loss}"
    decay = "--power_t 0.5 --initial_t 1" if rule == "decaying" else "--power_t 0"
    ours = (
        f"--loss {loss} --rule plain --decay 0 --learning-rate {0.2 if loss == 'squared' else 0.1}"
    )
    return ours, f"--loss_function {loss} --invariant {decay} -l 0.1"


@pytest.mark.parametrize("rule", ["adaptive", "constant", "decaying"])
@pytest.mark.parametrize("loss", ["squared", "quantile", "poisson", "hinge", "logistic"])
def test_predictions_match_under_heavy_tailed_importances(vw, run, loss, rule):
    rows, labels = stream(loss, 5000)
    rows, importances = rows.round(4), heavy_importances(5000).round(2)
    labels = 2 * labels - 1 if loss in ("hinge", "logistic") else labels.round(4)
    write_lines("for_them", vw_lines(rows, labels, importances))
    if rule == "decaying":
        # They take the rate at the row's end, where we integrate it.
        importances = importances / np.sqrt(1 + importances.cumsum())
    write_lines("for_us", vw_lines(rows, labels, importances))
    ours, theirs = rule_flags(rule, loss)

    # They approximate Lambert's function in single precision.
    tolerance = 3e-3 if loss == "logistic" else 1e-5
    expected = their_scores(vw, "for_them", theirs)
    assert_allclose(our_scores(run, "for_us", ours), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("rule", ["adaptive", "constant"])
@pytest.mark.parametrize(
    ("name", "loss"),
    [(name, "squared") for name in FILES]
    + [("rcv1_small.dat", "logistic"), ("rcv1_small.dat", "hinge"), ("0002.dat", "quantile")]
    + [("poisson.dat", "poisson")],
)
def test_predictions_match_on_the_real_files(vw, run, shared_data, name, loss, rule):
    path, (ours, theirs) = shared_data / "vw" / name, rule_flags(rule, loss)
    expected = their_scores(vw, path, theirs)
    tolerance = 3e-3 if (loss, rule) == ("logistic", "constant") else 1e-5
    assert_allclose(our_scores(run, path, ours), expected, rtol=tolerance, atol=tolerance)


LINES = ["1 'a| x:1.5 café", "-1 2 |n y", "| x", "0.5 | x:-2 café"]
TEXT = "\n".join(LINES) + "\n"


@pytest.mark.parametrize(
    "content",
    [
        TEXT.strip().encode(),
        TEXT.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        TEXT.replace("\n", " \r").encode("cp1252"),
        TEXT.replace(" ", "\N{NO-BREAK SPACE}").encode("utf-16"),
        gzip.compress(TEXT.encode()),
    ],
    ids=["no last line end", "windows", "old mac", "utf-16", "gzip"],
)
def test_a_file_as_people_save_it_gives_the_clean_files_result(run, content):
    write_lines("clean", LINES)
    Path("saved").write_bytes(content)
    assert our_scores(run, "saved", "") == our_scores(run, "clean", "")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 -2 | a", "'-2' cannot be an importance"),
        ("1 nan | a", "'nan' cannot be an importance"),
        ("1 inf | a", "'inf' cannot be an importance"),
        ("1 1 x | a", "'x' cannot be an offset"),
        ("1 1 1 1 | a", "one item too many"),
        ("1 | a:nan", "'a:nan' has no usable value"),
        ("1 | a:-Infinity", "no usable value"),
        ("1 | a:Infinity", "no usable value"),
        ("1 | a:\u22122", "no usable value"),
        ("1 | a:1e200", "no usable value"),
        ("1 | a:1,5", "'a:1,5' has no usable value"),
        ("1 | a: 5", "'a:' has no usable value"),
        ("1 |n:x a", "'n:x' has no usable scale"),
        ("nan | a", "'nan' cannot be a label"),
        ("spam | a", "--loss logistic"),
        ("1,2,3", "--target"),
        ("shared | a", "multi-line bandit"),
        pytest.param("1 | " + "a" * MAX_LINE_BYTES, "longer than 16,000,000 bytes", id="long"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_lost(run, refused, line, message):
    write_lines("good", LINES)
    run("learn good --save model --predictions out")
    write_lines("bad", [*LINES, "", line])
    error = refused("learn bad --load model --save model --predictions out --overwrite")
    assert "bad, line 6: " in error
    assert message in error


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize(
    ("label", "form"),
    [
        ("1:2:0.4", "contextual bandit"),
        ("1 2:-1.5:.25 3", "contextual bandit"),
        ("ca 185.1:0.65:6.2e-05", "contextual bandit"),
        ("2:0.5", "cost-sensitive"),
        ("1:0 2:1.0 3:1.0 'tag", "cost-sensitive"),
        ("1,2,5", "multi-label"),
        ("ccb shared", "multi-line bandit"),
    ],
)
def test_a_label_of_another_kind_of_learning_is_refused_by_name(refused, loss, label, form):
    write_lines("rows", ["1 | a", f"{label} | a"])
    assert f'line 2: "{label}" is a {form} label'.replace('"', "'") in refused(
        f"learn rows --loss {loss}"
    ).replace('"', "'")


def test_lines_are_counted_across_blocks(refused):
    write_lines("long", ["1 | " + "a " * 500] * 2500 + ["1 -1 | a"])
    assert "line 2501: " in refused("learn long")


def test_a_bad_line_is_named_before_bad_bytes_in_the_block_that_is_read_ahead(refused):
    Path("rows").write_bytes(b"1 -1 | a\n" + b"1 | a\n" * (BLOCK_BYTES // 4) + b"1 | \xff\n")
    assert "line 1: " in refused("learn rows --encoding utf-8")


def test_lines_that_may_not_mean_what_they_seem_to_are_noted(run):
    write_lines("rows", ["1| a", "1\t| a", "-1 100| b", "1 |a", "1 |c"])
    notes = run("learn rows").err
    assert "line 3: a number touches the |, which makes it a tag. If it is an importance" in notes
    assert "line 4: a word touches the |" in notes
    assert "line 5" not in notes
    write_lines("rows", ["1| a", "1\t| a", "|a b | |c d"])
    notes = run("learn rows -q ax").err
    assert "no namespace that begins with 'x'," in notes
    assert "line 3" not in notes
    assert "line 1: a number touches the |" in notes
    assert "line 2: what comes before the tab is ignored" in notes
    assert "nothing was learned" in notes
