"""Steps of training on a flat vector of weights.

Adam and SGD take torch's default steps. They are written in NumPy because a step of `torch.optim`
costs as much as a narrow circuit's gradient, and its first use a second of imports.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from hqnn_forge._checks import check_choice
from hqnn_forge._engine import FlatParameters, Vector

Evaluate = Callable[[Vector], tuple[float, Vector]]
"""Maps weights to the loss and its gradient."""
Step = Callable[[Vector, Evaluate], tuple[float, Vector]]
"""Maps weights to the loss at them, and to the next weights."""
MakeOptimizer = Callable[[list[torch.nn.Parameter]], torch.optim.Optimizer]

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8


def make_step(optimizer: str | MakeOptimizer, lr: float, parameters: FlatParameters) -> Step:
    if callable(optimizer):
        return _torch_step(optimizer(list(parameters.tensors)), parameters)
    check_choice("optimizer", optimizer, ("adam", "sgd"))
    direction = _Adam(parameters.size) if optimizer == "adam" else lambda gradient: gradient

    def step(weights: Vector, evaluate: Evaluate) -> tuple[float, Vector]:
        loss, gradient = evaluate(weights)
        following = weights - lr * direction(gradient)
        parameters.round_(following)
        return loss, following

    return step


class _Adam:
    def __init__(self, size: int) -> None:
        self._count, self._mean, self._square = 0, np.zeros(size), np.zeros(size)

    def __call__(self, gradient: Vector) -> Vector:
        self._count += 1
        self._mean += (1 - BETA_1) * (gradient - self._mean)
        self._square += (1 - BETA_2) * (gradient * gradient - self._square)
        spread = np.sqrt(self._square) / math.sqrt(1 - BETA_2**self._count) + EPSILON
        return self._mean / (1 - BETA_1**self._count) / spread


def _torch_step(optimizer: Any, parameters: FlatParameters) -> Step:
    if not isinstance(optimizer, torch.optim.Optimizer):
        raise TypeError(f"optimizer must return a torch optimiser, got {type(optimizer).__name__}")

    def step(weights: Vector, evaluate: Evaluate) -> tuple[float, Vector]:
        losses = []

        def closure() -> Any:  # L-BFGS calls it several times
            with torch.enable_grad():
                loss, gradient = evaluate(parameters.read().numpy())
            slopes = parameters.split(torch.from_numpy(gradient))
            for tensor, slope in zip(parameters.tensors, slopes, strict=True):
                tensor.grad = slope.to(tensor)
            losses.append(loss)
            return torch.tensor(loss, dtype=torch.float64)

        parameters.write(weights)
        found = [tensor.grad for tensor in parameters.tensors]
        try:
            optimizer.step(closure)
        finally:
            for tensor, gradient in zip(parameters.tensors, found, strict=True):
                tensor.grad = gradient
        return losses[0], parameters.read().numpy()

    return step
