"""Hands the circuit calls of one thread to a handler, for the length of a block."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import pennylane as qml
import torch.utils.checkpoint as checkpoints
from pennylane.qnn import TorchLayer
from torch import Tensor

Function = Callable[..., Any]
Rewrite = Callable[[qml.QNode], qml.QNode]

pennylane_call: Function = qml.QNode.__call__
pennylane_forward: Function = TorchLayer.forward
_checkpoint_apply: Function = checkpoints.CheckpointFunction.apply
_checkpoint_steps: Function = checkpoints._checkpoint_without_reentrant_generator


class Handler:
    """What to do for a call of a quantum layer, and of a QNode outside of one."""

    is_measuring = False
    """A diagnostic's handler outranks `accelerate`, and needs no checkpoints."""

    def layer(self, layer: TorchLayer, inputs: Tensor) -> Any:
        raise NotImplementedError

    def qnode(self, qnode: qml.QNode, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


class _State(threading.local):
    handler: Handler | None = None
    rewrite: Rewrite | None = None


_state, _lock, _n_blocks = _State(), threading.Lock(), 0


def current_handler() -> Handler | None:
    return _state.handler


def rewritten(qnode: qml.QNode) -> qml.QNode:
    return _state.rewrite(qnode) if _state.rewrite else qnode


def intercepting(handler: Handler | None) -> "_Block":
    """With None, calls in the block are PennyLane's again."""
    return _Block(handler, _state.rewrite)


def rewriting(rewrite: Rewrite) -> "_Block":
    """Each QNode that is called in the block, by itself or by a layer, is rewritten first."""
    return _Block(_state.handler, rewrite)


class _Block:
    def __init__(self, handler: Handler | None, rewrite: Rewrite | None) -> None:
        self._inner = handler, rewrite

    def __enter__(self) -> None:
        self._outer = _state.handler, _state.rewrite
        if any(self._inner):
            _count_blocks(1)
        _state.handler, _state.rewrite = self._inner

    def __exit__(self, *error: object) -> None:
        _state.handler, _state.rewrite = self._outer
        if any(self._inner):
            _count_blocks(-1)


def _count_blocks(change: int) -> None:
    """The stand-ins are in place only while some thread is inside a block."""
    global _n_blocks
    with _lock:
        _n_blocks += change
        if _n_blocks == 1 and change > 0:
            for owner, name, stand_in in _STAND_INS:
                _displaced.append(vars(owner).get(name))
                setattr(owner, name, stand_in)
        elif _n_blocks == 0:
            for owner, name, _ in reversed(_STAND_INS):
                if (original := _displaced.pop()) is None:
                    delattr(owner, name)
                else:
                    setattr(owner, name, original)


def _call(qnode: qml.QNode, /, *args: Any, **kwargs: Any) -> Any:
    if handler := _state.handler:
        return handler.qnode(rewritten(qnode), args, kwargs)
    return pennylane_call(rewritten(qnode), *args, **kwargs)


def _forward(layer: TorchLayer, inputs: Tensor) -> Any:
    if handler := _state.handler:
        return handler.layer(layer, inputs)
    return pennylane_forward(layer, inputs)


def _again(function: Function) -> Function:
    """A checkpoint repeats its function in the backward pass, and must meet the same handler."""
    state = _state.handler, _state.rewrite

    def intercepted(*args: Any, **kwargs: Any) -> Any:
        with _Block(*state):
            return function(*args, **kwargs)

    return intercepted if any(state) else function


def _reentrant_checkpoint(function: Function, keeps_random_state: bool, *args: Any) -> Any:
    if _state.handler and _state.handler.is_measuring:
        return function(*args)
    return _checkpoint_apply(_again(function), keeps_random_state, *args)


def _other_checkpoint(function: Function, /, *args: Any, **kwargs: Any) -> Iterator[None]:
    """torch takes one step of this before it calls the function, and one after."""
    if _state.handler and _state.handler.is_measuring:
        yield
    else:
        yield from _checkpoint_steps(_again(function), *args, **kwargs)


_STAND_INS: list[tuple[Any, str, Any]] = [
    (qml.QNode, "__call__", _call),
    (TorchLayer, "forward", _forward),
    (checkpoints.CheckpointFunction, "apply", staticmethod(_reentrant_checkpoint)),
    (checkpoints, "_checkpoint_without_reentrant_generator", _other_checkpoint),
]
_displaced: list[Any] = []
