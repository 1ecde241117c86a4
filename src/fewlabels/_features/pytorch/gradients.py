"""Sketch each row's gradient, by the quickest route that the network allows."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fewlabels._core.errors import InputError
from fewlabels._features.pytorch.count_sketch import Hash, ParameterSlot, lay_out
from fewlabels._features.pytorch.forward import as_batch, count_outputs, flattened, outputs_of
from fewlabels._features.pytorch.linear_layers import gradients_of, linear_factors
from fewlabels._features.pytorch.snapshot import snapshot, trainable

# Each output costs a backward pass, so more than these are mixed down to as many.
MAX_OUTPUTS = 10

_PROBE_ROWS = 4
_BATCH_ROWS = 512
_BATCH_CELLS = 250_000
_GRADIENT_CELLS = 8_000_000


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
