"""Calls a model with something else in the place of its quantum layer."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import torch
from pennylane.qnn import TorchLayer
from torch import Tensor, nn

from hqnn_forge._engine.backends.batch import NotApplicableError
from hqnn_forge._tensors import to_tensor

from .layer import EngineLayer, as_rows

_NO_INPUTS = torch.empty(0, dtype=torch.float64)  # an ansatz is called without any


def has_own_forward(layer: nn.Module) -> bool:
    """Whether a quantum layer may do more than run its circuit, which interception would skip."""
    return type(layer).forward not in (TorchLayer.forward, EngineLayer.forward)


@contextmanager
def replaced_forward(layer: nn.Module, forward: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Stand in for the layer's `forward`, in this thread alone."""
    if has_own_forward(layer):
        raise NotApplicableError(
            f"{type(layer).__name__} overrides TorchLayer.forward; move what it adds into a module "
            "that holds a plain TorchLayer"
        )
    attributes, thread, usual = vars(layer), threading.get_ident(), layer.forward
    own = attributes.get("forward")

    def stand_in(inputs: Tensor = _NO_INPUTS) -> Any:
        return forward(inputs) if threading.get_ident() == thread else usual(inputs)

    attributes["forward"] = stand_in
    try:
        yield
    finally:
        del attributes["forward"]
        if own is not None:
            attributes["forward"] = own


def model_input(model: nn.Module, layer: nn.Module | None, X: Any) -> Tensor:
    """Data in the dtype and place that the model's classical part takes; float64 if it has none."""
    data = to_tensor("X", X).detach()
    quantum = {id(p) for p in layer.parameters()} if layer is not None else set()
    own = (t for t in (*model.parameters(), *model.buffers()) if id(t) not in quantum)
    first = next((t for t in own if t.is_floating_point()), None)
    if first is None:
        return data.to("cpu", torch.float64, copy=True)
    indices = not data.is_floating_point() and any(
        isinstance(module, nn.Embedding) for module in model.modules()
    )
    return data.to(first.device, data.dtype if indices else first.dtype, copy=True)


def never_called(model: nn.Module) -> NotApplicableError:
    return NotApplicableError(
        f"{type(model).__name__}.forward does not call its quantum layer; pass the layer itself"
    )


class _Reached(BaseException):
    """Ends a forward pass at the quantum layer, past any `except Exception` of the model's."""


def first_inputs(model: nn.Module, layer: nn.Module, X: Any) -> Tensor:
    """The layer's inputs, a row for each of `X`, when the model is called on it."""

    def stop(inputs: Tensor) -> NoReturn:
        raise _Reached(as_rows(inputs))

    def reaching(data: Tensor) -> Tensor:
        try:
            with replaced_forward(layer, stop):
                model(data)
        except _Reached as reached:
            inputs: Tensor = reached.args[0]
            return inputs
        raise never_called(model)

    data = model_input(model, layer, X)
    inputs = reaching(data)
    if len(inputs) != len(data):  # the model may loop over the rows
        inputs = torch.cat([reaching(row) for row in data.split(1)])
    if len(inputs) != len(data):
        raise NotApplicableError("the model runs its circuit on several inputs for each row")
    return inputs.to("cpu", torch.float64)
