"""Count sketches of each row's gradient in a torch network.

Entry (i, j) of a parameter is added, with the sign s_i t_j, to place (g_i + h_j) mod size.
The sketch of an outer product is then the circular convolution of its factors' sketches
(Pagh 2013), so both routes give the same values. Sketches are made on the CPU, whatever the
network's device or torch's default one.
"""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fewlabels._core.errors import InputError
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._features.families.torch_network import (
    as_batch,
    count_outputs,
    flattened,
    outputs_of,
    snapshot,
    trainable,
)

# Each output costs a backward pass, so more than these are mixed down to as many.
MAX_OUTPUTS = 10

_PROBE_ROWS = 4
_BATCH_ROWS = 512
_BATCH_CELLS = 250_000
_GRADIENT_CELLS = 8_000_000

# A row's gradient for a parameter is the outer product of its rows in these two.
Factors = tuple[Tensor, Tensor]

_AGREEMENT = 1e-3


def sketched_gradients(module: nn.Module, rows: Any, size: int) -> np.ndarray:
    """A matrix whose rows have about the gradients' inner products, summed over the outputs."""
    count = rows.shape[0] if hasattr(rows, "shape") else len(rows)
    if not count:
        raise InputError("There are no rows to give to the network. Give at least one.")
    module = snapshot(module)
    parameters = {name: value for name, value in trainable(module).items() if value.numel()}
    with _own_state(next(iter(parameters.values())).device):
        probe = as_batch(module, rows, 0, _PROBE_ROWS)
        mixtures = _mixtures(count_outputs(module, probe))
        slots = lay_out(parameters, len(mixtures), size)
        step = min(max(_BATCH_CELLS // max(probe[0].numel(), 1), 1), _BATCH_ROWS)
        matrix = np.empty(0)
        for start in range(0, count, step):
            batch = as_batch(module, rows, start, start + step)
            sketch = reduce(torch.add, _terms(module, batch, mixtures, slots)).numpy()
            _check_finite(sketch, start)
            if not start:
                matrix = np.empty((count, sketch.shape[1]), sketch.dtype)
            matrix[start : start + step] = sketch
    return matrix


@contextmanager
def _own_state(device: torch.device) -> Iterator[None]:
    """Differentiate whatever the caller has switched off, and leave their random state alone."""
    devices = [] if device.type == "cpu" else [device]
    with (
        torch.random.fork_rng(devices, device_type=device.type),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
    ):
        torch.default_generator.manual_seed(0)
        yield


def _mixtures(n_outputs: int) -> Tensor:
    if n_outputs <= MAX_OUTPUTS:
        return torch.eye(n_outputs, device="cpu")
    groups = Hash.drawn(n_outputs, MAX_OUTPUTS, 0)
    return (groups.places == torch.arange(MAX_OUTPUTS, device="cpu")[:, None]) * groups.signs


def _terms(
    module: nn.Module, batch: Tensor, mixtures: Tensor, slots: list[dict[str, ParameterSlot]]
) -> Iterator[Tensor]:
    """Sketches that add up to the batch's."""
    parameters, by_output = trainable(module), linear_factors(module, batch, mixtures)
    for mixture, own, factors in zip(mixtures, slots, by_output, strict=True):
        for name, (left, right) in factors.items():
            yield own[name].of_outer(left, right)
        if rest := {name: parameters[name] for name in own if name not in factors}:
            step = max(_GRADIENT_CELLS // sum(value.numel() for value in rest.values()), 1)
            parts = (
                _row_gradients(module, rows, mixture, rest) for rows in torch.split(batch, step)
            )
            yield torch.cat(
                [reduce(torch.add, (own[n].of_whole(part[n]) for n in rest)) for part in parts]
            )


def _row_gradients(
    module: nn.Module, batch: Tensor, mixture: Tensor, parameters: dict[str, Tensor]
) -> dict[str, Tensor]:
    def mixed(result: Tensor) -> Tensor:
        return result[0] @ mixture.to(result)

    def at(values: dict[str, Tensor], row: Tensor) -> Tensor:
        return mixed(flattened(torch.func.functional_call(module, values, row[None].clone()), 1))

    try:
        with torch.no_grad(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")
            return torch.func.vmap(torch.func.grad(at), in_dims=(None, 0))(parameters, batch)
    except RuntimeError:
        # vmap cannot follow recurrent layers or branches on a value. This gives the same, slowly.
        sources = list(parameters.values())
        by_row = [
            gradients_of(mixed(outputs_of(module, row)), sources) for row in torch.split(batch, 1)
        ]
        return dict(zip(parameters, map(torch.stack, zip(*by_row, strict=True)), strict=True))


def _check_finite(sketch: np.ndarray, start: int) -> None:
    if (wrong := ~np.isfinite(sketch).all(axis=1)).any():
        raise InputError(
            f"The rows, position {start + wrong.argmax()}: the network's gradient is NaN or "
            "infinite. Look for a logarithm, root or division that this row takes out of range."
        )


def linear_factors(
    module: nn.Module, batch: Tensor, mixtures: Tensor
) -> Iterator[dict[str, Factors]]:
    """For each mixture of the outputs, the parameters whose gradients are outer products.

    That fails where a weight is shared, or a layer sees anything but the batch's rows in
    order. So it is checked against autograd, and a parameter that disagrees is left out.
    """
    outputs, calls = _traced(module, batch)
    names = {id(value): name for name, value in module.named_parameters() if value.requires_grad}
    candidates = [
        (value, inputs if value is layer.weight else torch.ones_like(inputs[:, :1]), result)
        for layer, (inputs, result) in calls.items()
        for value in (layer.weight, layer.bias)
        if id(value) in names
    ]
    uneven = torch.linspace(1, 2, len(batch), dtype=outputs.dtype, device=outputs.device)
    for mixture in mixtures:
        mixed = outputs @ mixture.to(outputs)
        pulls = gradients_of(mixed.sum(), [result for _, _, result in candidates])
        sums = gradients_of(mixed @ uneven, [value for value, _, _ in candidates])
        yield {
            names[id(value)]: (pull, inputs)
            for (value, inputs, _), pull, total in zip(candidates, pulls, sums, strict=True)
            if _agree((pull.T * uneven) @ inputs, total)
        }


def gradients_of(scalar: Tensor, sources: list[Tensor]) -> list[Tensor]:
    """Dense, and zero for a source that plays no part."""
    if not sources or not scalar.requires_grad:
        return [torch.zeros_like(source) for source in sources]
    found = torch.autograd.grad(scalar, sources, retain_graph=True, materialize_grads=True)
    return [gradient.detach().to_dense() for gradient in found]


def _traced(module: nn.Module, batch: Tensor) -> tuple[Tensor, dict[nn.Linear, Factors]]:
    """The outputs, and what went into and came out of each linear layer that saw each row once."""
    calls: dict[nn.Linear, list[Factors | None]] = defaultdict(list)

    def record(layer: nn.Linear, arguments: tuple[Any, ...], result: Tensor) -> Tensor:
        by_row = arguments and arguments[0].shape == (len(batch), layer.in_features)
        usable = by_row and result.requires_grad
        calls[layer].append((arguments[0].detach().clone(), result) if usable else None)
        return result.clone()  # The next layer may work in place.

    with ExitStack() as hooks:
        for layer in module.modules():
            if type(layer) is nn.Linear:
                hooks.enter_context(layer.register_forward_hook(record, prepend=True))
        outputs = outputs_of(module, batch)
    return outputs, {layer: call for layer, (call, *more) in calls.items() if call and not more}


def _agree(ours: Tensor, theirs: Tensor) -> bool:
    return bool((ours.view_as(theirs) - theirs).abs().max() <= _AGREEMENT * theirs.abs().max())


@dataclass(frozen=True, eq=False)
class Hash:
    """A random bucket and sign for each coordinate."""

    places: Tensor
    signs: Tensor
    size: int

    @classmethod
    def drawn(cls, count: int, size: int, key: int) -> Hash:
        # NumPy and torch may change their generators, and a stored model needs these again.
        draws = row_uniforms(key, Stream.AXIS, np.arange(count + max(count, size)))
        signs = np.where(draws[:count] < 0.5, 1, -1).astype(np.int8)
        # A shuffle spreads the entries evenly, so a short factor has no collisions.
        places = draws[count:].argsort(kind="stable")[:count] % size
        return cls(torch.from_numpy(places), torch.from_numpy(signs), size)

    @classmethod
    def in_order(cls, places: Tensor, size: int) -> Hash:
        return cls(places, torch.ones_like(places, dtype=torch.int8), size)

    def __call__(self, values: Tensor) -> Tensor:
        # On the CPU, sums are taken in a fixed order.
        values = values.detach().cpu() * self.signs
        sums = values.new_zeros(len(values), self.size)
        return sums.scatter_add_(1, self.places.expand_as(values), values)


@dataclass(frozen=True, eq=False)
class ParameterSlot:
    """Where one output's gradient for one parameter goes, by its first axis and by the rest."""

    first: Hash
    rest: Hash

    def of_whole(self, gradients: Tensor) -> Tensor:
        size = self.first.size
        places = (self.first.places[:, None] + self.rest.places).flatten() % size
        signs = torch.outer(self.first.signs, self.rest.signs).flatten()
        return Hash(places, signs, size)(gradients.reshape(len(gradients), -1))

    def of_outer(self, left: Tensor, right: Tensor) -> Tensor:
        spectrum = torch.fft.rfft(self.first(left)) * torch.fft.rfft(self.rest(right))
        return torch.fft.irfft(spectrum, self.first.size)


def lay_out(
    parameters: dict[str, Tensor], n_outputs: int, size: int
) -> list[dict[str, ParameterSlot]]:
    """Each output's slots. Where all the entries fit in ``size``, each has a place to itself."""
    total = n_outputs * sum(value.numel() for value in parameters.values())
    slots: list[dict[str, ParameterSlot]] = [{} for _ in range(n_outputs)]
    taken = 0
    for own in slots:
        for name, value in parameters.items():
            height = len(value) if value.ndim else 1
            length = value.numel() // height
            if total <= size:
                first = Hash.in_order(taken + length * torch.arange(height, device="cpu"), total)
                own[name] = ParameterSlot(
                    first, Hash.in_order(torch.arange(length, device="cpu"), total)
                )
            else:
                first = Hash.drawn(height, size, 2 * taken)
                own[name] = ParameterSlot(first, Hash.drawn(length, size, 2 * taken + 1))
            taken += value.numel()
    return slots
