"""Forward passes of a user's model, with its circuits handed to a handler."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from pennylane.qnn import TorchLayer
from torch import Tensor, nn

from hqnn_forge._engine.interception import Handler, intercepting
from hqnn_forge._engine.isolation import restoring
from hqnn_forge._tensors import to_tensor

from .calls import Measuring
from .observers import StandIns
from .unrolling import unrolling_vmap

Forward = Callable[[Any, Any], Any]
"""Takes the model and a batch of its data, for a model that is not called as ``model(X)``."""


class _Caller(nn.Module):
    """Lets `functional_call` run any function of a module."""

    def __init__(self, model: nn.Module, run: Callable[[Tensor], Any]) -> None:
        super().__init__()
        self.model, self.forward = model, run


class Passes:
    """Calls `run` on data, as the function of the parameters of `module`.

    Attributes
    ----------
    keeps_integers
        Whether the model is given whole numbers as such.
    needs_gradient
        Whether its data came with `requires_grad`, as for a model that differentiates by it.
    """

    def __init__(self, module: nn.Module, run: Callable[[Tensor], Any]) -> None:
        self.module, self._run = module, run
        self.keeps_integers = self.needs_gradient = False
        self.n_bytes = 0  # that the last pass made
        layers = [own for own in module.modules() if isinstance(own, TorchLayer)]
        quantum = {id(value) for layer in layers for value in layer.qnode_weights.values()}
        floats = (t for t in (*module.parameters(), *module.buffers()) if t.is_floating_point())
        self._first_classical = next((t for t in floats if id(t) not in quantum), None)

    def tensor(self, X: Any, in_float64: bool = False) -> Tensor:
        """A copy of data, in the precision and the place of the model's classical part."""
        data = to_tensor("X", X).detach()
        first = self._first_classical
        device = "cpu" if first is None else first.device
        if self.keeps_integers:
            return data.to(
                device, torch.long if data.is_floating_point() else data.dtype, copy=True
            )
        dtype = torch.float64 if first is None or in_float64 else first.dtype
        return data.to(device, dtype, copy=True)

    def __call__(
        self,
        data: Tensor,
        handler: Measuring,
        values: Mapping[Tensor, Tensor] | None = None,
        *,
        in_float64: bool = False,
        zero: Tensor | None = None,
    ) -> Any:
        """The model's result, with `values` in place of some parameters, registered or not."""
        if self.needs_gradient:
            data = data.requires_grad_()
        values = {
            tensor: value.to(tensor.device, torch.float64 if in_float64 else tensor.dtype)
            for tensor, value in (values or {}).items()
        }
        stand_ins = {}
        if values or in_float64:
            for name, own in (*self.module.named_parameters(), *self.module.named_buffers()):
                if own in values or (in_float64 and own.is_floating_point()):
                    stand_ins[f"model.{name}"] = values[own] if own in values else own.double()
        if origins := handler.origins:
            origins.mark([data])
            for tensor, value in values.items():
                origins.mark([value], origins.of(tensor))
        # A model that keeps a state starts each pass from the same one.
        with (
            restoring(self.module) as handler.attributes,
            unrolling_vmap(handler) if handler.is_survey else nullcontext(),
            intercepting(handler),
            StandIns(values, zero) as watched,
            origins or nullcontext(),
        ):
            if stand_ins:
                result = torch.func.functional_call(
                    _Caller(self.module, self._run), stand_ins, data
                )
            else:
                result = self._run(data)
        self.n_bytes = watched.n_bytes
        return result


class _Marking(Handler):
    is_measuring = True

    def __init__(self) -> None:
        self.inputs: list[Tensor] = []
        self.marker = torch.zeros(0, 0, 0)

    def layer(self, layer: TorchLayer, inputs: Tensor) -> Tensor:
        self.inputs.append(inputs)
        return self.marker

    def qnode(self, *call: Any) -> Any:
        raise LookupError


def only_inputs(run: Callable[[Tensor], Any], data: Tensor) -> Tensor | None:
    """What a module gives its quantum layer, if it returns that one call's result untouched.

    No circuit runs. A module that fails on the stand-in for the result has not left it untouched.
    """
    with torch.inference_mode(False):
        handler = _Marking()
    try:
        with intercepting(handler):
            result = run(data)
    except Exception:  # a real fault surfaces again in an ordinary pass
        return None
    is_untouched = result is handler.marker and result._version == 0 and len(handler.inputs) == 1
    return handler.inputs[0] if is_untouched else None


@contextmanager
def quiet_vmap() -> Iterator[None]:
    """torch warns of each operation that `vmap` has to loop over, which still beats our loop."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "There is a performance drop")
        yield
