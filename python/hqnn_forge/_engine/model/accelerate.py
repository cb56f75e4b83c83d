"""Puts a user's circuits on the engine: `accelerate` and `as_layer`."""

import copy
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import pennylane as qml
import torch
from pennylane.qnn import TorchLayer
from torch import Tensor, nn

from hqnn_forge._checks import check_count, check_flag
from hqnn_forge._engine.interception import (
    Handler,
    current_handler,
    intercepting,
    pennylane_forward,
)
from hqnn_forge._engine.trace.functions import Static

from .layer import EngineLayer, as_rows, input_name, run_layer, weights_of
from .operation import call_as_pennylane

Target = TypeVar("Target", bound=Callable[..., Any])


class OnEngine(Handler):
    """Each call keeps PennyLane's meaning or, for a layer with `by_rows`, that of one row."""

    def __init__(self, by_rows: bool = False, rows: torch.Size | None = None) -> None:
        self.by_rows, self._rows = by_rows, rows

    def layer(self, layer: TorchLayer, inputs: Tensor) -> Any:
        if self.by_rows:
            return run_layer(layer, inputs, weights_of(layer))
        if type(layer)._evaluate_qnode is not TorchLayer._evaluate_qnode:
            return pennylane_forward(layer, inputs)
        with intercepting(OnEngine(rows=as_rows(inputs).shape[: inputs.ndim > 1])):
            return pennylane_forward(layer, inputs)

    def qnode(self, qnode: qml.QNode, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return call_as_pennylane(qnode, args, kwargs, self._rows)

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(self.run)(function, *args, **kwargs)
        outer = current_handler()
        if outer and (outer.is_measuring or not self.by_rows):
            return function(*args, **kwargs)
        with intercepting(self):
            return function(*args, **kwargs)


class HandledForward:
    """Stands in for a module's `forward`, as ``run(forward, ...)``. Copies and pickles with it."""

    def __init__(self, module: nn.Module, run: Callable[..., Any]) -> None:
        self.module, self.run, self.own = module, run, vars(module).get("forward")
        vars(module)["forward"] = self

    def remove(self) -> None:
        del vars(self.module)["forward"]
        if self.own is not None:
            vars(self.module)["forward"] = self.own

    @property
    def __wrapped__(self) -> Callable[..., Any]:  # for `inspect.signature`
        return self.own or type(self.module).forward.__get__(self.module)  # type: ignore[no-any-return]

    @property
    def __code__(self) -> Any:  # for `torch.export`
        return inspect.unwrap(self.__wrapped__).__code__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.run(self.__wrapped__, *args, **kwargs)


class _OnEngineForward(HandledForward):
    pass


class _ByRowsForward(_OnEngineForward):
    pass


class _AcceleratedQNode(qml.QNode):  # type: ignore[misc]
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return OnEngine().run(lambda: qml.QNode.__call__(self, *args, **kwargs))

    def __copy__(self) -> qml.QNode:  # as a transform makes one
        return _accelerated_copy(self)


def _accelerated_copy(qnode: qml.QNode) -> qml.QNode:
    twin = qml.QNode.__copy__(qnode)
    twin.__class__ = _AcceleratedQNode
    return twin


def accelerate(target: Target) -> Target:
    """Run every circuit that a module or a function calls on the fast engine.

    Each call means what it means in PennyLane, and gives the same results and gradients. One with
    shots, on hardware, or under `torch.jit.trace` or `torch.export` is left to PennyLane.

    Parameters
    ----------
    target
        A module is changed in place, and returned: its `forward` then runs on the engine. A QNode
        or a function is left alone, and one that does the same is returned. So this also serves as
        a decorator, for a ``predict`` method or a whole training loop.

    Examples
    --------
    >>> import pennylane as qml, torch
    >>> @accelerate
    ... @qml.qnode(qml.device("default.qubit", wires=1))
    ... def circuit(angle):
    ...     qml.RY(angle, 0)
    ...     return qml.expval(qml.Z(0))
    >>> circuit(torch.tensor([0, torch.pi]))
    tensor([ 1.0000, -1.0000], dtype=torch.float64)
    """
    if isinstance(target, nn.Module):
        if not isinstance(vars(target).get("forward"), _OnEngineForward):
            _OnEngineForward(target, OnEngine().run)
        return target
    if isinstance(target, qml.QNode):
        return _accelerated_copy(target)  # type: ignore[no-any-return]
    if not callable(target) or isinstance(target, type):
        raise TypeError(f"target must be a module, a QNode or a function, got {target!r}")

    @functools.wraps(target)
    def accelerated(*args: Any, **kwargs: Any) -> Any:
        return OnEngine().run(target, *args, **kwargs)

    return accelerated  # type: ignore[return-value]


def as_layer(
    circuit: qml.QNode | TorchLayer,
    weight_shapes: Mapping[str, Any] | None = None,
    *,
    n_features: int | None = None,
    static: bool = False,
) -> nn.Module:
    """A trainable module that runs your own circuit on the fast engine.

    Parameters
    ----------
    circuit
        A QNode, or a `TorchLayer`, whose parameters, hooks and own `forward` the result then
        shares. The circuit means what it means for one row, so ``inputs[i]`` and ``inputs[..., i]``
        both work. A QNode that takes only weights is an ansatz, with ``n_features == 0``.
    weight_shapes
        For a QNode, the shape of each of its other arguments, as for `TorchLayer`.
    n_features
        The width of a row. Diagnostics default to the width of their data, or else to the number
        of wires.
    static
        A promise that the function builds the same circuit from its arguments on every call. It is
        then not called for each batch.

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
    check_flag("static", static)
    if isinstance(circuit, TorchLayer):
        if weight_shapes is not None:
            raise ValueError(f"a TorchLayer has its own weights, got weight_shapes={weight_shapes}")
        layer = _twin(circuit)
    elif isinstance(circuit, qml.QNode):
        layer = EngineLayer(circuit, dict(weight_shapes or {}))
    else:
        raise TypeError(
            f"circuit must be a QNode or a TorchLayer, got {type(circuit).__name__}; "
            "hqnn_forge.accelerate takes any module or function"
        )
    if static and not isinstance(layer.qnode.func, Static):
        vars(layer)["qnode"] = copy.copy(layer.qnode)
        layer.qnode.func = Static(layer.qnode.func)
    if input_name(layer.qnode) is None:
        if n_features:
            raise ValueError(f"the circuit has no inputs argument, got n_features={n_features}")
        layer.n_features = 0
    elif n_features is not None:
        layer.n_features = check_count("n_features", n_features)
    module: nn.Module = layer
    return module


def reads_by_rows(layer: TorchLayer) -> bool:
    """Whether the layer is one of `as_layer`'s, whose circuit means what it means for one row."""
    return isinstance(layer, EngineLayer) or isinstance(vars(layer).get("forward"), _ByRowsForward)


def _twin(original: TorchLayer) -> TorchLayer:
    """A second module with the layer's own parameters, submodules and hooks, on the engine."""
    kind = type(original)
    twin: Any = object.__new__(EngineLayer if kind is TorchLayer else kind)
    for name, value in vars(original).items():
        vars(twin)[name] = copy.copy(value) if isinstance(value, dict | set) else value
    own = vars(twin).pop("forward", None)
    if not isinstance(own, _OnEngineForward | None):
        raise TypeError("the layer's forward was replaced; use hqnn_forge.accelerate for it")
    if kind is TorchLayer and not original.qnode_weights.keys() <= original._parameters.keys():
        twin.__class__ = kind  # it is pruned, which a plain layer ignores
    if not isinstance(twin, EngineLayer):
        _ByRowsForward(twin, OnEngine(by_rows=True).run)
    return twin
