"""The training loss and its gradient, as a function of a flat vector of weights."""

from collections.abc import Callable
from typing import Any, Protocol

import torch
from numpy.typing import NDArray
from torch import Tensor

from hqnn_forge._checks import check_choice, positive_class, to_numpy
from hqnn_forge._engine import (
    FlatParameters,
    Model,
    OnEngine,
    Replay,
    Rows,
    Vector,
    flat_gradients,
    replay_of,
    restoring,
)
from hqnn_forge._tensors import to_tensor

from .losses import OF_EXPECTATIONS, OF_LOGITS, MarginLoss

Loss = Callable[[Tensor, Any], Tensor]
_Score = Callable[[Tensor, Rows], tuple[float, Tensor, Tensor]]
"""Maps a model's result for some rows to the loss, and a tensor and cotangent for its gradient."""


class Objective(Protocol):
    def loss(self, weights: Vector) -> float:
        """The loss on all rows. The call leaves the model's buffers as they were."""

    def loss_and_gradient(self, weights: Vector, rows: Rows) -> tuple[float, Vector]: ...


def make_objective(
    model: Model, parameters: FlatParameters, X: NDArray[Any], y: Any, loss: str | Loss
) -> Objective:
    """The fastest objective that equals the model's own forward and backward passes."""
    if callable(loss):
        return _ThroughTorch(model, parameters, X, _own_score(loss, y, len(X)))
    check_choice("loss", loss, OF_EXPECTATIONS)
    is_classifier = model.quantum_layer is not None
    if not (is_classifier or model.layer_circuit):
        raise ValueError(
            f"what the outputs of {model.name} mean cannot be guessed: "
            f"loss must be a function loss(outputs, y), got {loss!r}"
        )
    named = (OF_LOGITS if is_classifier else OF_EXPECTATIONS)[loss]
    signs = 2.0 * positive_class(y, len(X)) - 1
    if replay := replay_of(model, X, parameters.tensors):
        return _Replayed(replay, named, signs)
    return _ThroughTorch(model, parameters, X, _named_score(named, signs))


class _Replayed:
    """NumPy and Lightning alone: torch's cost for each call is more than a narrow circuit's."""

    def __init__(self, replay: Replay, loss: MarginLoss, signs: Vector) -> None:
        self._replay, self._loss, self._signs = replay, loss, signs

    def loss(self, weights: Vector) -> float:
        losses, _ = self._loss(self._signs * self._replay.outputs(weights))
        return float(losses.mean())

    def loss_and_gradient(self, weights: Vector, rows: Rows) -> tuple[float, Vector]:
        total, gradient, count = 0.0, 0 * weights, 0
        for block in self._replay.blocks(rows, len(weights)):
            outputs, jacobian = self._replay.jacobian(weights, block)
            signs = self._signs[block]
            losses, slopes = self._loss(signs * outputs)
            total += losses.sum()
            gradient += (signs * slopes) @ jacobian
            count += len(signs)
        return total / count, gradient / count


class _ThroughTorch:
    """The model's own forward pass, in its present mode, with its circuits on the engine."""

    def __init__(
        self, model: Model, parameters: FlatParameters, X: NDArray[Any], score: _Score
    ) -> None:
        self._model = model
        self._parameters, self._score = parameters, score
        self._data = model.passes.tensor(X)

    def loss(self, weights: Vector) -> float:
        self._parameters.write(weights)
        with restoring(self._model.module):
            return self._score(self._result(slice(None)), slice(None))[0]

    def loss_and_gradient(self, weights: Vector, rows: Rows) -> tuple[float, Vector]:
        self._parameters.write(weights)
        loss, tensor, cotangent = self._score(self._result(rows), rows)
        if not tensor.requires_grad:
            raise ValueError("the loss has no gradient: compute it from the outputs, with torch")
        return loss, flat_gradients([tensor], [cotangent], self._parameters.tensors, 1)[0].numpy()

    def _result(self, rows: Rows) -> Any:
        data = self._data[rows].clone().requires_grad_(self._model.passes.needs_gradient)
        return OnEngine(by_rows=True).run(self._model.run, data)


def _named_score(loss: MarginLoss, every_sign: Vector) -> _Score:
    def score(result: Tensor, rows: Rows) -> tuple[float, Tensor, Tensor]:
        signs = every_sign[rows]
        first = result.reshape(len(signs), -1)[:, 0]
        losses, slopes = loss(signs * to_numpy(first))
        return float(losses.mean()), first, torch.from_numpy(signs * slopes / len(signs)).to(first)

    return score


def _own_score(loss: Loss, y: Any, n_rows: int) -> _Score:
    labels = to_tensor("y", y).detach()
    if labels.shape[:1] != (n_rows,):
        raise ValueError(
            f"y must have one label for each of the {n_rows} rows, got shape {tuple(labels.shape)}"
        )

    def score(result: Tensor, rows: Rows) -> tuple[float, Tensor, Tensor]:
        given = labels[rows]
        if isinstance(result, Tensor):  # torch's losses refuse a mixture of precisions
            dtype = result.dtype if given.is_floating_point() else given.dtype
            given = given.to(result.device, dtype)
        value = loss(result, given)
        if not isinstance(value, Tensor) or value.numel() != 1:
            found = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else repr(value)
            raise ValueError(f"loss must return a tensor of one number, got {found}")
        return value.item(), value, torch.ones_like(value)

    return score
