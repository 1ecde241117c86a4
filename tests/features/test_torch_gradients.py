import subprocess
import sys
import threading
from copy import deepcopy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array

import fewlabels
from fewlabels import Gradient, InputError

torch = pytest.importorskip("torch")
nn = torch.nn
X = np.random.default_rng(0).normal(size=(12, 4))
IMAGES = np.random.default_rng(0).normal(size=(12, 2, 5, 5))
SEQUENCES = np.random.default_rng(0).normal(size=(12, 3, 4))
TOKENS = np.random.default_rng(0).integers(7, size=(12, 3))


@pytest.fixture(autouse=True)
def seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)


class Wrapped(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def dense(*between, width=6, outputs=1):
    return nn.Sequential(nn.Linear(4, width), *between, nn.ReLU(), nn.Linear(width, outputs))


def tied():
    first, second = nn.Linear(4, 4), nn.Linear(4, 4)
    second.weight = first.weight
    return nn.Sequential(first, nn.Tanh(), second, nn.Linear(4, 1))


def partly_frozen():
    network = dense()
    network[0].weight.requires_grad_(False)
    return network


def with_statistics(network):
    network(3 * torch.randn(50, 4) + 1)
    return network


def jacobian(module, rows):
    """Plain autograd, a row and an output at a time."""
    module = deepcopy(module).eval()
    parameters = [value for value in module.parameters() if value.requires_grad]
    rows, found = torch.as_tensor(rows), []
    for row in rows.to(parameters[0].dtype) if rows.is_floating_point() else rows:
        result = module(row[None].clone())
        parts = result.values() if isinstance(result, dict) else [result]
        gradients = [
            gradient.to_dense().flatten()
            for output in torch.cat([part.flatten() for part in parts])
            for gradient in torch.autograd.grad(
                output, parameters, retain_graph=True, materialize_grads=True
            )
        ]
        found.append(torch.cat(gradients).detach().numpy())
    return np.array(found)


def line(inputs=4, outputs=1):
    return nn.Linear(inputs, outputs)


NETWORKS = {
    "dense": (dense, X),
    "double": (lambda: dense().double(), X),
    "outputs": (lambda: dense(outputs=3), X),
    "dropout and batch norm": (lambda: with_statistics(dense(nn.BatchNorm1d(6), nn.Dropout())), X),
    "in place": (lambda: nn.Sequential(nn.ELU(inplace=True), *dense(nn.ELU(inplace=True))), X),
    "tied": (tied, X),
    "frozen": (partly_frozen, X),
    "weight norm": (lambda: nn.utils.parametrizations.weight_norm(line(4, 2)), X),
    "reused": (lambda: Wrapped(lambda x, a: a(a(x).tanh()).sum(1), line(4, 4)), X),
    "unused": (lambda: Wrapped(lambda x, a, _: a(x).squeeze(), line(), line()), X),
    "reordered": (lambda: Wrapped(lambda x, a: a(x.flip(0)).flip(0), line()), X),
    "heads": (lambda: Wrapped(lambda x, a, b: {"a": a(x), "b": b(x)}, line(), line(4, 2)), X),
    "images": (lambda: nn.Sequential(nn.Conv2d(2, 3, 3), nn.Flatten(), line(27)), IMAGES),
    "tokens": (lambda: nn.Sequential(nn.Embedding(7, 2), nn.Flatten(), line(6)), TOKENS),
    "sparse bag": (lambda: nn.Sequential(nn.EmbeddingBag(7, 4, sparse=True), line()), TOKENS),
    "recurrent": (
        lambda: Wrapped(lambda x, a: a(x)[0][:, -1], nn.LSTM(4, 2, batch_first=True)),
        SEQUENCES,
    ),
    "attention": (
        lambda: Wrapped(
            lambda x, a: a(x)[:, 0, 0], nn.TransformerEncoderLayer(4, 2, 4, batch_first=True)
        ),
        SEQUENCES,
    ),
}


@pytest.mark.parametrize("kind", NETWORKS)
def test_short_gradients_are_those_of_autograd(kind):
    build, rows = NETWORKS[kind]
    module = build()
    expected = jacobian(module, rows)
    assert Gradient(module)._matrix(rows) == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize(("outputs", "size"), [(1, 512), (1, 8192), (3, 512), (14, 512)])
def test_a_sketch_keeps_inner_products(outputs, size):
    misses = []
    for width in range(100, 108):  # Each shape has a hash of its own.
        module = dense(nn.ReLU(), nn.Linear(width, width), width=width, outputs=outputs)
        exact, sketch = jacobian(module, X[:4]), Gradient(module, size)._matrix(X[:4])
        lengths = np.linalg.norm(exact, axis=1)
        misses.append((sketch @ sketch.T - exact @ exact.T) / np.outer(lengths, lengths))

    assert sketch.shape == (4, size)
    # A Gaussian projection would miss by up to sqrt(2 / size).
    assert np.sqrt(np.mean(np.square(misses))) < 2 / np.sqrt(size)


def test_the_quick_route_gives_the_sketch_that_the_general_one_does():
    module = dense(width=50)
    by_sequence = Wrapped(lambda x, inner: inner(x[:, None]), module)
    expected = Gradient(by_sequence, 64)._matrix(X)
    assert Gradient(module, 64)._matrix(X) == pytest.approx(expected, abs=1e-5)


def test_a_row_gets_the_same_features_in_any_company():
    rows = np.random.default_rng(0).normal(size=(1100, 4))
    features = Gradient(dense(nn.LayerNorm(50), width=50), 64)
    whole = features._matrix(rows)
    assert features._matrix(rows).tolist() == whole.tolist()
    assert features._matrix(rows[1050:1051]) == pytest.approx(whole[1050:1051], abs=1e-5)


@pytest.mark.parametrize(
    "form",
    [
        lambda rows: pd.DataFrame(rows, index=np.arange(12.0)[::-1]).astype({0: int, 1: "Float64"}),
        pl.DataFrame,
        csr_array,
        np.ndarray.tolist,
        lambda rows: np.asfortranarray(rows.astype(np.uint8)),
        lambda rows: torch.tensor(rows, requires_grad=True),
        lambda rows: torch.tensor(rows, dtype=torch.bfloat16),
        lambda rows: list(torch.tensor(rows)),
    ],
)
def test_rows_come_in_any_form(form):
    module, rows = dense(), np.abs(3 * X).round()
    assert Gradient(module)._matrix(form(rows)) == pytest.approx(jacobian(module, rows), abs=1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_worked_in_single(dtype):
    module = dense().to(dtype)
    found = Gradient(module)._matrix(X)
    assert module[0].weight.dtype == dtype
    assert found == pytest.approx(jacobian(module.float(), X), abs=1e-5)


@pytest.mark.parametrize(
    "context", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_the_callers_context_does_not_matter(context):
    module = dense(nn.LayerNorm(6))
    with context():
        found = Gradient(module)._ready_for(X)._matrix(torch.tensor(X))
    assert found == pytest.approx(jacobian(module, X), abs=1e-5)


def test_the_network_the_rows_and_the_random_state_are_left_as_they_were():
    module = nn.Sequential(nn.ELU(inplace=True), dense(nn.BatchNorm1d(6), nn.Dropout()))
    rows = torch.randn(40, 4)
    module.kept = module(rows.clone())
    module.kept.sum().backward()

    def state():
        gradients = [value.grad for value in module.parameters()]
        tensors = [*module.state_dict().values(), *gradients, rows, torch.get_rng_state()]
        return [t.tolist() for t in tensors], [layer.training for layer in module.modules()]

    before = state()
    fewlabels.select(rows, 10, features=Gradient(module))
    assert state() == before


def test_further_training_changes_the_next_selection_and_not_the_last():
    module = dense()
    features = Gradient(module)
    held, expected = features._ready_for(X), jacobian(module, X)
    signature = features._signature()
    nn.init.normal_(module[2].weight)

    assert held._matrix(X) == pytest.approx(expected, abs=1e-5)
    assert features._ready_for(X)._matrix(X) == pytest.approx(jacobian(module, X), abs=1e-5)
    assert held._signature() == signature != features._signature()


def test_the_signature_tells_networks_apart():
    module = dense().half()
    twin, frozen, bent = dense(), deepcopy(module), deepcopy(module)
    twin.load_state_dict(module.state_dict())
    frozen[0].requires_grad_(False)
    bent[1] = nn.Tanh()
    others = [Gradient(module, 64), Gradient(frozen), Gradient(bent), Gradient(dense())]

    signature = Gradient(module)._ready_for(X)._signature()

    assert Gradient(twin.eval())._signature() == Gradient(module)._signature() == signature
    assert signature not in [other._signature() for other in others]


def test_an_image_unlike_the_others_is_chosen():
    images = torch.randn(300, 1, 6, 6) * 0.1
    images[123] *= 100
    module = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), line(64))
    assert 123 in fewlabels.select(images, 20, features=Gradient(module), random_state=0).rows


def diverged():
    module = dense()
    nn.init.constant_(module[2].bias, np.nan)
    return module


def locked():
    module = dense()
    module.lock = threading.Lock()
    return module


def with_cell(value):
    rows = np.zeros((700, 4))
    rows[600, 2] = value
    return rows


@pytest.mark.parametrize(
    ("build", "rows", "message"),
    [
        (lambda: np.sin, X, "Give a torch.nn.Module"),
        (lambda: nn.Linear, X, "Give a torch.nn.Module"),
        (nn.ReLU, X, "no trainable parameters"),
        (lambda: dense().requires_grad_(False), X, "no trainable parameters"),
        (lambda: nn.LazyLinear(1), X, "no values yet for 'weight'"),
        (diverged, X, "NaN.* in '2.bias'"),
        (locked, X, "cannot be copied"),
        (dense, X[:, :3], r"failed on a batch of shape \(4, 3\)"),
        (dense, X[:, 0], r"returned shape \(1,\) for 4 rows"),
        (dense, X[:0], "no rows"),
        (dense, with_cell(np.nan), "position 600, column 2: the network cannot take NaN"),
        (dense, with_cell(1e60), r"position 600, column 2: the network cannot take 1e\+60"),
        (dense, pd.DataFrame({"a": [1.0], "kind": ["x"]}), "column 'kind'"),
        (dense, [[1.0], [1.0, 2.0]], "rows of one shape"),
        (dense, "pool.csv", "rows that are in memory"),
        (lambda: Wrapped(lambda x, a: a((1 - x).log()), line()), with_cell(2), "600: .* NaN"),
        (lambda: Wrapped(lambda x, a: a(x).detach(), line()), X, "does not depend"),
        (lambda: Wrapped(lambda x, a: a(x).argmax(1), line()), X, "type torch.int64"),
        (lambda: Wrapped(lambda x, a: a(x - x.mean(0)), line()), X, "the other rows"),
        (lambda: Wrapped(lambda x, a: a(torch.dropout(x, 0.5, True)), line()), X, "on chance"),
        (lambda: dense(nn.BatchNorm1d(6, track_running_stats=False)), X, "running statistics"),
    ],
)
def test_bad_input_is_explained(build, rows, message):
    with pytest.raises(InputError, match=message):
        fewlabels.select(rows, 1, features=Gradient(build()))


def test_a_bad_size_is_refused():
    with pytest.raises(InputError, match="size of 0"):
        Gradient(dense(), 0)


def test_without_torch_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"fewlabels\[torch\]"):
        Gradient(object())


def test_the_core_never_imports_torch():
    script = """
import sys, numpy as np, fewlabels
from fewlabels import *
pool = np.random.default_rng(0).normal(size=(50, 2))
selection = select(pool, 20, features=Taylor("relu"))
fit(selection, pool[selection, 0], model="linear").predict(pool)
TwoLayerRegressor(steps=1).fit(pool, pool[:, 0])
list(selection.sampler())
assert Gradient and "torch" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("width", [6, 600])
@pytest.mark.parametrize("outputs", [1, 12])
def test_the_default_device_need_not_be_the_cpu(width, outputs):
    network = dense(nn.LayerNorm(width), width=width, outputs=outputs)
    expected = Gradient(network)._matrix(X)
    # The meta device stands in for a graphics card: its tensors do not mix with the CPU's.
    with torch.device("meta"):
        found = Gradient(network)._matrix(X)
    np.testing.assert_array_equal(found, expected)
