"""Which tensors are trained, and all of them as one vector: a row of a `WeightPath`."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hqnn_forge._engine.errors import NotApplicableError

Vector = NDArray[np.float64]
T = TypeVar("T", bound=Tensor)


def trainable_or_all(tensors: Mapping[str, T]) -> dict[str, T]:
    """The tensors that a diagnostic measures: those not frozen, or all if all are."""
    return {name: tensor for name, tensor in tensors.items() if tensor.requires_grad} or {**tensors}


def split_columns(table: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    """Vectors of shape (..., size), each cut into tensors of the given shapes."""
    parts = table.split([tensor.numel() for tensor in like], dim=-1)
    return [p.reshape(table.shape[:-1] + t.shape) for p, t in zip(parts, like, strict=True)]


def leaves_of(tensor: Tensor) -> list[Tensor]:
    """The tensors that an optimiser must be given to train this one."""
    if tensor.grad_fn is None:
        return [tensor] if tensor.requires_grad or isinstance(tensor, nn.Parameter) else []
    nodes, seen = [tensor.grad_fn], {tensor.grad_fn}
    for node in nodes:
        sources = [s for s, _ in node.next_functions if s is not None and s not in seen]
        seen.update(sources)
        nodes += dict.fromkeys(sources)
    return [node.variable for node in nodes if hasattr(node, "variable")]


def pruning_masks(module: nn.Module) -> dict[Tensor, Tensor]:
    """The mask of each parameter that `torch.nn.utils.prune` has been applied to."""
    masks: dict[Tensor, Tensor] = {}
    for own in module.modules():
        for name, parameter in own._parameters.items():
            stem = name.removesuffix("_orig")
            if stem != name and parameter is not None and f"{stem}_mask" in own._buffers:
                masks[parameter] = own.get_buffer(f"{stem}_mask")
    return masks


class FlatParameters:
    """The parameters that are not frozen, or all if all are, in `model.parameters()` order."""

    def __init__(self, model: nn.Module) -> None:
        self.tensors = list(trainable_or_all(dict(model.named_parameters())).values())
        self.sizes = [tensor.numel() for tensor in self.tensors]
        self.size = sum(self.sizes)
        if not self.size:
            raise NotApplicableError(f"{type(model).__name__} has no weights")

    def read(self) -> Tensor:
        """A float64 copy of the current values."""
        return torch.cat([t.detach().flatten().to("cpu", torch.float64) for t in self.tensors])

    def write(self, vector: Vector) -> None:
        with torch.no_grad():
            for tensor, value in zip(self.tensors, self.split(torch.tensor(vector)), strict=True):
                tensor.copy_(value)

    def split(self, vectors: Tensor) -> list[Tensor]:
        return split_columns(vectors, self.tensors)

    def round_(self, vector: Vector) -> None:
        """Leave in `vector` only the digits that the parameters can hold."""
        start = 0
        for tensor, size in zip(self.tensors, self.sizes, strict=True):
            part = vector[start : start + size]
            if tensor.dtype == torch.float32:  # a tenth of the time that torch would take
                part[:] = part.astype(np.float32)
            elif tensor.dtype != torch.float64:
                part[:] = torch.from_numpy(part).to(tensor.dtype).double().numpy()
            start += size
