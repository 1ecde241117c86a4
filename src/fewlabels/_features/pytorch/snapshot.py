"""Check, copy and recognise a user's network."""

from __future__ import annotations

import hashlib
from copy import deepcopy
from itertools import chain
from typing import Any

import torch
from torch import nn

from fewlabels._core.errors import InputError, quoted

MAX_PARAMETERS = 10**8

_HALVES = (torch.float16, torch.bfloat16)


def trainable(module: nn.Module) -> dict[str, torch.Tensor]:
    return {name: value for name, value in module.named_parameters() if value.requires_grad}


def check_module(module: Any) -> None:
    if not isinstance(module, nn.Module):
        raise InputError(
            f"Gradient cannot use {quoted(module)}. Give a torch.nn.Module object, such as "
            "torch.nn.Linear(3, 1), or wrap a function of your own in Basis(...)."
        )
    name, parameters = type(module).__name__, trainable(module)
    if not parameters:
        raise InputError(
            f"The network {name} has no trainable parameters, so it has no gradients. Call "
            "requires_grad_() on the layers that you will train, or use its outputs through Basis."
        )
    for place, value in parameters.items():
        if isinstance(value, nn.UninitializedParameter) or value.is_meta:
            raise InputError(
                f"The network {name} has no values yet for {quoted(place)}. "
                "Load its weights, or run one batch through its lazy layers."
            )
        if value.is_complex() or not value.isfinite().all():
            raise InputError(
                f"The network {name} has NaN, infinite or complex values in {quoted(place)}. "
                "If its training diverged, train it again with a lower learning rate."
            )
    if (count := sum(value.numel() for value in parameters.values())) > MAX_PARAMETERS:
        raise InputError(
            f"The network {name} has {count:,} trainable parameters, and the limit is "
            f"{MAX_PARAMETERS:,}. Freeze its early layers with requires_grad_(False)."
        )


def snapshot(module: nn.Module) -> nn.Module:
    """A copy in evaluation mode, in at least single precision."""
    module = _uncompiled(module)
    with torch.inference_mode(False):
        # A tensor left over from a forward pass, as weight_norm keeps, refuses to be copied.
        held = chain.from_iterable(chain(vars(m).values(), m.buffers()) for m in module.modules())
        memo = {id(t): t.detach().clone() for t in held if torch.is_tensor(t) and not t.is_leaf}
        try:
            copy = deepcopy(module, memo)
        except Exception as error:
            raise InputError(
                f"The network {type(module).__name__} cannot be copied ({error}). "
                "Remove what copy.deepcopy cannot take, such as an open file or a lock."
            ) from error
        if any(value.dtype in _HALVES for value in copy.parameters()):
            copy.float()
    copy.eval()
    for layer in copy.modules():
        if isinstance(layer, nn.RNNBase):  # cuDNN differentiates these only in training mode.
            layer.train().dropout = 0.0
    return copy


def digest(module: nn.Module) -> str:
    """The same for equal layers, values and frozen parts, whatever the device or the mode."""
    module = _uncompiled(module)
    found = hashlib.sha256(" ".join(type(layer).__name__ for layer in module.modules()).encode())
    learnt = trainable(module)
    for name, value in chain(module.named_parameters(), module.named_buffers()):
        found.update(f"{name} {tuple(value.shape)} {name in learnt}".encode())
        value = value.detach().cpu().to_dense()
        value = value.float() if value.dtype in _HALVES else value
        found.update(value.numpy().tobytes())
    return found.hexdigest()


def _uncompiled(module: nn.Module) -> nn.Module:
    return getattr(module, "_orig_mod", module)
