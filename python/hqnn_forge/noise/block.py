"""Noise for the length of a ``with`` block."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakSet

import pennylane as qml
from pennylane.qnn import TorchLayer
from torch import nn

from hqnn_forge._engine import (
    HandledForward,
    TargetError,
    has_forward,
    module_of,
    rewriting,
    torch_layers,
)

from .channels import Noise

Model = TypeVar("Model")

_open_blocks: WeakKeyDictionary[nn.Module, list[Noise]] = WeakKeyDictionary()


@contextmanager
def apply_depolarizing_noise(
    model: Model, p: float, *, position: str = "all", channel: str = "depolarizing"
) -> Iterator[Model]:
    """Run a model's circuits under a noise channel, in train and eval mode, inside the block.

    The simulation is exact, on density matrices, and gradients flow through it. It replaces
    the layer's own training noise, also when `p` is 0.

    Parameters
    ----------
    model : torch.nn.Module
        A layer, a classifier or any module that calls QNodes. It is yielded.
    p : float
        The channel's strength: at most 0.75 for "depolarizing", and 1 for the others.
    position : {"all", "end"}
        One channel after each gate on each of its wires, or one on each wire at the end.
        An initial state preparation gets none.
    channel : {"depolarizing", "amplitude_damping", "bit_flip", "phase_damping", "phase_flip"}
        The PennyLane channel to insert.

    Raises
    ------
    RuntimeError
        If `p` is positive and the layer has shots, or is already in a block with positive `p`.
    """
    noise = Noise.checked(p, position, channel)
    module = module_of(model)
    layers = torch_layers(module).values()
    if all(type(part).__module__.startswith("torch.") for part in module.modules()):
        raise TargetError(f"expected a model with a circuit, got {type(module).__name__}")
    if noise.p:
        check_no_block_noise(module)
    with ExitStack() as undo:
        for part in module.modules():
            _open_blocks.setdefault(part, []).append(noise)
            undo.callback(_open_blocks[part].remove, noise)
        if noise.p:
            noisy = _NoisyVersions(noise)
            for layer in layers:
                undo.callback(setattr, layer, "qnode", layer.qnode)
                layer.qnode = noisy.of(layer.qnode)
            if has_forward(module) and not isinstance(module, TorchLayer):
                undo.callback(HandledForward(module, noisy.run).remove)
        yield model


class _NoisyVersions:
    """One for each QNode, so that its repeated calls are known as one circuit's."""

    def __init__(self, noise: Noise) -> None:
        self._noise = noise
        self._versions: WeakKeyDictionary[qml.QNode, qml.QNode] = WeakKeyDictionary()
        self._noisy: WeakSet[qml.QNode] = WeakSet()

    def of(self, qnode: qml.QNode) -> qml.QNode:
        if qnode in self._noisy:
            return qnode
        if qnode.shots:
            raise RuntimeError(
                f"a noise block is exact, but the layer has shots={qnode.shots.total_shots}; "
                "build it without shots, or train it with noise_method='trajectories'"
            )
        if qnode not in self._versions:
            self._versions[qnode] = self._noise.added_to(qnode)
            self._noisy.add(self._versions[qnode])
        return self._versions[qnode]

    def run(self, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """For the circuits that only a forward pass shows."""
        with rewriting(self.of):
            return forward(*args, **kwargs)


def in_noise_block(layer: TorchLayer) -> bool:
    """Whether a block is open on `layer`, even one with p = 0."""
    return bool(_open_blocks.get(layer))


def check_no_block_noise(model: nn.Module) -> None:
    """Refuse to add channels to those of an open block, which would get channels themselves."""
    for noise in (noise for part in model.modules() for noise in _open_blocks.get(part, ())):
        if noise.p:
            raise RuntimeError(
                f"the layer is already inside a noise block with p={noise.p}, "
                "so it takes no further noise; close that block first"
            )
