"""A model's trainable parameters as one vector: a row of a `WeightPath`."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hqnn_forge._engine.backends.batch import NotApplicableError

Vector = NDArray[np.float64]


class FlatParameters:
    """The parameters that are not frozen, or all if all are, in `model.parameters()` order."""

    def __init__(self, model: nn.Module) -> None:
        every = list(model.parameters())
        self.tensors = [parameter for parameter in every if parameter.requires_grad] or every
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
        """Vectors of shape (..., size) as tensors of shapes (..., *parameter.shape)."""
        parts = zip(vectors.split(self.sizes, dim=-1), self.tensors, strict=True)
        return [part.reshape(vectors.shape[:-1] + tensor.shape) for part, tensor in parts]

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
