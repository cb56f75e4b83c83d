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

from hqnn_forge._checks import check_count
from hqnn_forge._engine.backends.batch import Batch, Request
from hqnn_forge._engine.backends.choose import bind
from hqnn_forge._engine.backends.measuring import has_real_outputs
from hqnn_forge._engine.backends.pennylane import DeviceBatch
from hqnn_forge._engine.isolation import exclusively
from hqnn_forge._engine.trace.devices import is_stock_simulator, own_transforms
from hqnn_forge._engine.trace.tapes import arrange, leaves


def input_name(qnode: qml.QNode) -> str | None:
    """The circuit function's argument for data, or None if it is an ansatz."""
    name: str = TorchLayer._input_arg
    return name if name in _argument_names(qnode) else None


def _argument_names(qnode: qml.QNode) -> frozenset[str]:
    if qnode not in _signatures:  # reading a signature is a tenth of a small call
        _signatures[qnode] = frozenset(inspect.signature(qnode.func).parameters)
    return _signatures[qnode]


_signatures: "WeakKeyDictionary[qml.QNode, frozenset[str]]" = WeakKeyDictionary()


def make_request(
    qnode: qml.QNode,
    inputs: Tensor,
    weights: Mapping[str, Tensor],
    wires: Sequence[Hashable] | None = None,
    **options: Any,
) -> Request:
    """A request for inputs of shape (n_rows, width); weights lead with an axis of n_rows or 1."""
    name = input_name(qnode)
    given = {name: inputs, **weights} if name else weights
    arguments = {key: value.to("cpu", torch.float64) for key, value in given.items()}
    declared = qnode.device.wires
    return Request(qnode, arguments, len(inputs), declared.labels if declared else wires, **options)


def as_rows(inputs: Tensor) -> Tensor:
    """A layer's input, of shape (..., width), as a matrix."""
    return inputs.reshape(inputs.shape[:-1].numel(), inputs.shape[-1] if inputs.ndim else 1)


def like_torch_layer(
    outputs: Tensor, batch: Batch, inputs: Tensor, shots: int | None = None
) -> Tensor:
    """A batch's outputs in the shape, dtype and place that go with a layer's `inputs`."""
    dtype = inputs.dtype if inputs.is_floating_point() else torch.get_default_dtype()
    arranged = arrange(outputs, batch.returned, len(batch.wires), inputs.shape[:-1], shots)
    return arranged.to(inputs.device, dtype)


def run_qnode(qnode: qml.QNode, inputs: Tensor, weights: Mapping[str, Tensor]) -> Tensor:
    """What a `TorchLayer` of this QNode and these weights gives for each row of `inputs`."""
    if inputs.is_complex():
        raise TypeError(f"inputs must be real, got {inputs.dtype}")
    rows = as_rows(inputs)
    n_rows = len(rows)
    if n_rows == 0:  # one row, which could also be a state, shows the shape of the outputs
        rows = torch.eye(1, rows.shape[1])
    request = make_request(qnode, rows, {name: value[None] for name, value in weights.items()})
    with exclusively:
        batch = bind(request) if is_stock_simulator(qnode.device) and not qnode.shots else None
        if batch is None or not has_real_outputs(leaves(batch.returned)):
            batch = DeviceBatch(request)
        outputs = batch.outputs()
    shots = next(iter(qnode.shots), None)
    return like_torch_layer(outputs if n_rows else outputs[:0], batch, inputs, shots)


def weights_of(layer: TorchLayer) -> dict[str, Tensor]:
    """The tensors that the layer passes to its QNode."""
    if isinstance(layer, EngineLayer):  # its attributes follow a parameter that is replaced
        return {name: getattr(layer, name) for name in layer.qnode_weights}
    return dict(layer.qnode_weights)


class EngineLayer(TorchLayer):  # type: ignore[misc]
    """A `TorchLayer` on the engine. Its circuit means what it means for one row of inputs."""

    def _signature_validation(self, qnode: qml.QNode, weight_shapes: Mapping[str, Any]) -> None:
        names = [*filter(None, [input_name(qnode)]), *weight_shapes]
        try:
            if len(set(names)) < len(names):
                raise TypeError(f"{names[0]!r} is the data, not a weight")
            inspect.signature(qnode.func).bind(**dict.fromkeys(names))
        except TypeError as error:
            raise ValueError(
                f"weight_shapes must give a shape for each weight of the circuit, "
                f"got {list(weight_shapes)}: {error}"
            ) from None

    def forward(self, inputs: Tensor | None = None) -> Tensor:
        with exclusively:
            weights = weights_of(self)
        if inputs is None:
            if input_name(self.qnode):
                raise TypeError("this layer's circuit takes inputs, but none were given")
            inputs = next(iter(weights.values()), torch.empty(0)).new_empty(0)
        return run_qnode(self.qnode, inputs, weights)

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


def as_layer(
    circuit: qml.QNode | TorchLayer,
    weight_shapes: Mapping[str, Any] | None = None,
    *,
    n_features: int | None = None,
) -> torch.nn.Module:
    """A trainable module that runs your own circuit on the fast engine.

    Parameters
    ----------
    circuit
        A QNode, or a `TorchLayer`, whose parameters the result then shares. The circuit means what
        it means for one row, so ``inputs[i]`` and ``inputs[..., i]`` both work. A QNode without an
        ``inputs`` argument is an ansatz, with ``n_features == 0``.
    weight_shapes
        For a QNode, the shape of each of its other arguments, as for `TorchLayer`.
    n_features
        The width of a row. Diagnostics default to the width of their data, or else to the number
        of wires.

    Examples
    --------
    >>> import pennylane as qml, torch
    >>> @qml.qnode(qml.device("default.qubit", wires=2))
    ... def circuit(inputs, weights):
    ...     qml.AngleEmbedding(inputs, wires=[0, 1])
    ...     qml.BasicEntanglerLayers(weights, wires=[0, 1])
    ...     return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]
    >>> as_layer(circuit, {"weights": (3, 2)})(torch.rand(5, 2)).shape
    torch.Size([5, 2])
    """
    if isinstance(circuit, TorchLayer):
        if weight_shapes is not None:
            raise ValueError(f"a TorchLayer has its own weights, got weight_shapes={weight_shapes}")
        weights = weights_of(circuit)
        shapes = {name: value.shape for name, value in weights.items()}
        layer = EngineLayer(circuit.qnode, shapes, torch.nn.init.zeros_)
        for name, value in weights.items():
            layer.qnode_weights[name] = layer._parameters[name] = value
        n_features = vars(circuit).get("n_features") if n_features is None else n_features
    elif isinstance(circuit, qml.QNode):
        layer = EngineLayer(circuit, dict(weight_shapes or {}))
    else:
        raise TypeError(f"circuit must be a QNode or a TorchLayer, got {type(circuit).__name__}")
    if input_name(layer.qnode) is None:
        if n_features:
            raise ValueError(f"the circuit has no inputs argument, got n_features={n_features}")
        layer.n_features = 0
    elif n_features is not None:
        layer.n_features = check_count("n_features", n_features)
    module: torch.nn.Module = layer
    return module
