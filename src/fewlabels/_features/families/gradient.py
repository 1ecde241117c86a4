"""Features from a user's own torch network."""

from __future__ import annotations

from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, ClassVar

from fewlabels._core.errors import InputError
from fewlabels._features.families.family import check_whole
from fewlabels._features.families.mapped import Mapped

MAX_SIZE = 16_384


@dataclass(frozen=True, eq=False)
class Gradient(Mapped):
    """The gradients of a torch network's outputs with respect to its trainable parameters.

    They span what further training can change, to first order. ``select`` works on a copy
    of the network as it then is, in evaluation mode. It needs the ``torch`` extra.

    Parameters
    ----------
    module : torch.nn.Module
        It gets a batch of rows as one tensor, on its own device and in its own float type,
        so give ``select`` the rows as the network is trained on them. It returns a tensor,
        or a tuple or dict of tensors, with an entry for each row.
    size : int, default=512
        How many values a gradient is sketched to. Inner products err by about
        ``1 / sqrt(size)`` of the lengths' product. Shorter gradients are kept whole.
    """

    module: Any
    size: int = 512

    _is_sketch: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_torch("Gradient")
        from fewlabels._features.pytorch.snapshot import check_module

        check_module(self.module)
        check_whole(self.size, "size", 1, MAX_SIZE)

    @property
    def _name(self) -> str:
        return f"The gradient of {type(self.module).__name__}"

    def _ready_for(self, pool: Any) -> Gradient:
        from fewlabels._features.pytorch.snapshot import snapshot

        return replace(self, module=snapshot(self.module))

    def _apply(self, rows: Any) -> Any:
        from fewlabels._features.pytorch.gradients import sketched_gradients

        return sketched_gradients(self.module, rows, int(self.size))

    def _signature(self) -> str:
        from fewlabels._features.pytorch.snapshot import digest

        return f"{self.size}:{digest(self.module)}"


def require_torch(purpose: str) -> None:
    try:
        import_module("torch")
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise InputError(
            f"{purpose} needs torch, which is not installed. "
            "Install it with: pip install 'fewlabels[torch]'"
        ) from None
