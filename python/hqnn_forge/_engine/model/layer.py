"""A `TorchLayer` whose forward and backward passes run on the engine."""

import copy
import inspect
from collections.abc import Hashable, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import pennylane as qml
import torch
from pennylane.qnn import TorchLayer
from torch import Tensor

from hqnn_forge._engine.backends.batch import check_states_fit
from hqnn_forge._engine.backends.choose import bind
from hqnn_forge._engine.backends.pennylane import DeviceBatch
from hqnn_forge._engine.interception import current_handler, rewritten
from hqnn_forge._engine.isolation import exclusively, recording_gradients
from hqnn_forge._engine.trace.devices import is_stock_simulator, own_transforms
from hqnn_forge._engine.trace.functions import RowFunction
from hqnn_forge._engine.trace.rows import Request
from hqnn_forge._engine.trace.tapes import arrange
from hqnn_forge._tensors import is_tracing

_signatures: "WeakKeyDictionary[Any, frozenset[str]]" = WeakKeyDictionary()


def input_name(qnode: qml.QNode) -> str | None:
    """The circuit function's argument for data, or None if it is an ansatz."""
    if qnode.func not in _signatures:  # reading a signature is a tenth of a small call
        _signatures[qnode.func] = frozenset(inspect.signature(qnode.func).parameters)
    name: str = TorchLayer._input_arg
    return name if name in _signatures[qnode.func] else None


def declared_wires(qnode: qml.QNode) -> Sequence[Hashable] | None:
    wires = qnode.device.wires
    return wires.labels if wires else None


def layer_request(qnode: qml.QNode, inputs: Tensor, weights: Mapping[str, Tensor]) -> Request:
    """A layer's circuit at each row of `inputs`, or at one row if there is none."""
    if inputs.is_complex():
        raise TypeError(f"inputs must be real, got {inputs.dtype}")
    rows, name = as_rows(inputs), input_name(qnode)
    if len(rows) == 0:  # one row, which could also be a state, shows the shape of the outputs
        rows = torch.eye(1, rows.shape[1])
    arguments = {name: rows} if name else {}
    arguments |= {key: value[None] for key, value in weights.items()}
    function = RowFunction.of_layer(qnode.func, name)
    return Request(qnode, function, arguments, len(rows), declared_wires(qnode))


def as_rows(inputs: Tensor) -> Tensor:
    """A layer's input, of shape (..., width), as a matrix."""
    if inputs.ndim == 2:
        return inputs
    return inputs.reshape(inputs.shape[:-1].numel(), inputs.shape[-1] if inputs.ndim else 1)


def like_torch_layer(
    outputs: Tensor, returned: Any, n_wires: int, inputs: Tensor, shots: int | None = None
) -> Tensor:
    """Outputs (n_rows, n_outputs) in the shape, dtype and place that go with a layer's `inputs`."""
    dtype = inputs.dtype if inputs.is_floating_point() else torch.get_default_dtype()
    if inputs.shape[:-1].numel() == 0:
        outputs = outputs[:0]
    return arrange(outputs, returned, n_wires, inputs.shape[:-1], shots).to(inputs.device, dtype)


def run_qnode(qnode: qml.QNode, inputs: Tensor, weights: Mapping[str, Tensor]) -> Tensor:
    """What a `TorchLayer` of this QNode and these weights gives for each row of `inputs`."""
    request = layer_request(qnode, inputs, weights)
    with exclusively:
        batch = bind(request) if is_stock_simulator(qnode.device) and not qnode.shots else None
        if batch is None or not batch.has_real_outputs:
            batch = DeviceBatch(request)
        if qnode.device.name == "default.mixed":  # its limit holds without channels too
            extent = batch.extent("outputs")
            check_states_fit(extent.n_wires if extent else len(batch.wires), True)
        outputs = batch.outputs()
    shots = next(iter(qnode.shots), None)
    return like_torch_layer(outputs, batch.returned, len(batch.wires), inputs, shots)


def weights_of(layer: TorchLayer) -> dict[str, Tensor]:
    """The tensors that the layer passes to its QNode."""
    if isinstance(layer, EngineLayer):  # its attributes follow pruning and parametrisations
        own = layer._parameters
        return {n: own[n] if n in own else getattr(layer, n) for n in layer.qnode_weights}
    return dict(layer.qnode_weights)


def run_layer(layer: TorchLayer, inputs: Tensor, weights: Mapping[str, Tensor]) -> Any:
    """A layer's circuit, as whatever is watching the call needs it."""
    if torch.compiler.is_exporting():
        raise RuntimeError(
            "torch.export cannot follow a layer on the engine; export a plain TorchLayer, "
            "with or without hqnn_forge.accelerate"
        )
    if torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(run_layer)(layer, inputs, weights)
    if (handler := current_handler()) and handler.is_measuring:
        return handler.layer(layer, inputs)
    if is_tracing():
        return _OpaqueCall.apply(layer, inputs, *weights.values())
    return run_qnode(rewritten(layer.qnode), inputs, weights)


class _OpaqueCall(torch.autograd.Function):
    """A layer's whole call as one step, which `torch.jit.trace` repeats instead of looking into."""

    @staticmethod
    def forward(ctx: Any, layer: TorchLayer, *tensors: Tensor) -> Tensor:
        ctx.leaves = [t.detach().requires_grad_(t.is_floating_point()) for t in tensors]
        inputs, *weights = ctx.leaves
        named = dict(zip(layer.qnode_weights, weights, strict=True))
        tracer = torch._C._get_tracing_state()  # paused, or it would note the steps within, too
        torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
        try:
            with recording_gradients():
                ctx.outputs = run_qnode(layer.qnode, inputs, named)
            outputs: Tensor = ctx.outputs.detach()
        finally:
            torch._C._set_tracing_state(tracer)  # type: ignore[attr-defined]
        return outputs.clone()  # the tracer must see the result being made

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        ctx.outputs.backward(cotangent, retain_graph=True)  # reaches tensors in a closure too
        slopes = [leaf.grad for leaf in ctx.leaves]
        for leaf in ctx.leaves:
            leaf.grad = None
        return None, *slopes


class EngineLayer(TorchLayer):  # type: ignore[misc]
    """A `TorchLayer` on the engine. Its circuit means what it means for one row of inputs."""

    def _signature_validation(self, qnode: qml.QNode, weight_shapes: Mapping[str, Any]) -> None:
        names = [*filter(None, [input_name(qnode)]), *weight_shapes]
        try:
            if len(set(names)) < len(names):
                raise TypeError(f"{names[0]!r} is the data, not a weight")
            inspect.signature(qnode.func).bind(**dict.fromkeys(names))
        except TypeError as error:
            message = (
                "weight_shapes must give a shape for each weight of the circuit, "
                f"got {list(weight_shapes)}: {error}"
            )
            if input_name(qnode) is None:
                message += (
                    f". A layer passes its data as {TorchLayer._input_arg!r}; "
                    "for a circuit that takes it otherwise, use hqnn_forge.accelerate"
                )
            raise ValueError(message) from None

    def forward(self, inputs: Tensor | None = None) -> Any:
        with exclusively:  # another thread's diagnostic may have stand-ins in the layer
            weights = weights_of(self)
        if inputs is None:
            if input_name(self.qnode):
                raise TypeError("this layer's circuit takes inputs, but none were given")
            inputs = next(iter(weights.values()), torch.empty(0)).new_empty(0)
        return run_layer(self, inputs, weights)

    def __getstate__(self) -> dict[str, Any]:
        # A QNode that has run holds an autograd graph, and its Lightning device a compiled state.
        qnode = copy.copy(self.qnode)
        qnode._tape = qnode._qfunc_output = None
        if getattr(qnode.device, "_statevector", None) is not None:
            qnode.device = copy.copy(qnode.device)
            qnode.device._statevector = None
        qnode._init_args = qnode._init_args | {"device": qnode.device}
        qnode._compile_pipeline = own_transforms(qnode)  # PennyLane's transforms do not pickle
        expands = len(qnode.compile_pipeline) < len(self.qnode.compile_pipeline)
        return {**super().__getstate__(), "qnode": qnode, "expands": expands}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.pop("expands"):
            state["qnode"] = qml.transforms.broadcast_expand(state["qnode"])
        super().__setstate__(state)
