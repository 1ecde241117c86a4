"""Check, copy and run a user's torch network."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from copy import deepcopy
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._tables.matrices import is_sparse

MAX_PARAMETERS = 10**8

_HALVES = (torch.float16, torch.bfloat16)

# Batches of different sizes round differently, by up to a thousandth on some graphics cards.
_SAME_OUTPUT = 1e-2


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


def as_batch(module: nn.Module, rows: Any, start: int, stop: int) -> Tensor:
    """Some of the rows, as the network takes them."""
    batch = _as_tensor(rows, start, stop)
    like = next(iter(trainable(module).values()))
    looks_up = any(isinstance(m, nn.Embedding | nn.EmbeddingBag) for m in module.modules())
    dtype = torch.int64 if looks_up and not batch.is_floating_point() else like.dtype
    # The copy keeps a layer that works in place from changing the user's rows.
    inputs = batch.to(like.device, dtype, copy=True)
    if not (finite := inputs.isfinite()).all():
        row, *cell = (~finite).nonzero()[0].tolist()
        value = float(batch[(row, *cell)])
        where = f", column {cell[0]}" if len(cell) == 1 else f", cell {tuple(cell)}" if cell else ""
        raise InputError(
            f"The rows, position {start + row}{where}: the network cannot take "
            f"{'NaN' if np.isnan(value) else f'{value:g}'}. "
            "Fill blanks and scale the rows as you do for training."
        )
    return inputs


def outputs_of(module: nn.Module, batch: Tensor) -> Tensor:
    """The network's outputs, of shape (n_rows, n_outputs)."""
    try:
        result = module(batch.clone())
    except (RuntimeError, TypeError, ValueError, IndexError, AssertionError) as error:
        raise InputError(
            f"The network {type(module).__name__} failed on a batch of shape "
            f"{tuple(batch.shape)} and type {batch.dtype} ({error}). Give the rows as it is "
            "trained on them: one entry of the first axis for each, and no label."
        ) from error
    return flattened(result, len(batch))


def flattened(result: Any, count: int) -> Tensor:
    if isinstance(result, Mapping):
        result = list(result.values())
    if isinstance(result, tuple | list) and result:
        return torch.cat([flattened(part, count) for part in result], dim=1)
    if not isinstance(result, Tensor):
        found = f"a {type(result).__name__}"
    elif not result.is_floating_point():
        found = f"values of type {result.dtype}"
    # A final squeeze() takes a lone row's axis too.
    elif result.numel() and (count == 1 or result.shape[:1] == (count,)):
        return result.reshape(count, -1)
    else:
        found = f"shape {tuple(result.shape)}"
    raise InputError(
        f"The network returned {found} for {counted(count, 'row')}. Wrap it in a module that "
        "returns its predictions: floats, with one entry of the first axis for each row."
    )


def count_outputs(module: nn.Module, batch: Tensor) -> int:
    """How many outputs a row has, having checked that they are the row's own."""
    together, name = outputs_of(module, batch), type(module).__name__
    if not together.requires_grad:
        raise InputError(
            f"The output of the network {name} does not depend on its trainable parameters. "
            "Take detach() and no_grad() out of its forward method."
        )
    remedy = "Use batch norm with running statistics, and dropout that eval() turns off."
    try:
        alone = torch.cat([outputs_of(module, row) for row in torch.split(batch, 1)])
    except InputError as error:
        raise InputError(
            f"The network {name} fails on one row alone ({error.__cause__ or error}). {remedy}"
        ) from error
    margin = _SAME_OUTPUT * together.abs().max()
    if alone.shape != together.shape or ((alone - together).abs() > margin).any():
        raise InputError(
            f"The output of the network {name} for a row depends on chance or on the other rows "
            f"of its batch, even in evaluation mode. {remedy}"
        )
    return together.shape[1]


def _as_tensor(rows: Any, start: int, stop: int) -> Tensor:
    part = getattr(rows, "iloc", rows)[start:stop]
    try:
        if isinstance(part, list | tuple) and all(isinstance(row, Tensor) for row in part):
            part = torch.stack(list(part))
        if isinstance(part, Tensor):
            return part.detach()
        values = part.toarray() if is_sparse(part) else np.asarray(part)
        if values.dtype.kind not in "biufO":
            raise TypeError(f"their type is {values.dtype}")
        whole = values.dtype.kind in "iu"
        return torch.from_numpy(np.array(values, np.int64 if whole else np.float64, order="C"))
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"The rows{_unreadable_column(part)} cannot be given to a network ({error}). "
            "Give numbers in rows of one shape, with text encoded and blanks filled."
        ) from None


def _unreadable_column(frame: Any) -> str:
    for name in getattr(frame, "columns", ()):
        try:
            np.asarray(frame[name]).astype(object).astype(np.float64)
        except (TypeError, ValueError):
            return f", with their column {quoted(name)},"
    return ""
