"""A count sketch of gradients that never has to form a linear layer's outer product.

Entry (i, j) of a parameter is added, with the sign s_i t_j, to place (g_i + h_j) mod size.
The sketch of an outer product is then the circular convolution of its factors' sketches
(Pagh 2013), so both routes give the same values. Sketches are made on the CPU, whatever the
network's device or torch's default one.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fewlabels._core.randomness import Stream, row_uniforms


@dataclass(frozen=True, eq=False)
class Hash:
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


def lay_out(parameters: dict[str, Tensor], n_outputs: int, size: int) -> list[dict[str, ParameterSlot]]:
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
                own[name] = ParameterSlot(first, Hash.in_order(torch.arange(length, device="cpu"), total))
            else:
                first = Hash.drawn(height, size, 2 * taken)
                own[name] = ParameterSlot(first, Hash.drawn(length, size, 2 * taken + 1))
            taken += value.numel()
    return slots
