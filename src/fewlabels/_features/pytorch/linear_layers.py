"""Every row's gradient for the linear layers, from backward passes over a whole batch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from fewlabels._features.pytorch.forward import outputs_of

# A row's gradient for a parameter is the outer product of its rows in these two.
Factors = tuple[Tensor, Tensor]

_AGREEMENT = 1e-3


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
