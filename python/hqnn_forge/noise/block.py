"""Noise for the length of a ``with`` block."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar
from weakref import WeakKeyDictionary

from pennylane.qnn import TorchLayer

from hqnn_forge._engine import Circuit

from .channels import Noise

Model = TypeVar("Model")

_open_blocks: WeakKeyDictionary[TorchLayer, list[Noise]] = WeakKeyDictionary()


@contextmanager
def apply_depolarizing_noise(
    model: Model, p: float, *, position: str = "all", channel: str = "depolarizing"
) -> Iterator[Model]:
    """Run a model's circuit under a noise channel, in train and eval mode, inside the block.

    The simulation is exact, on density matrices, and gradients flow through it. It replaces
    the layer's own training noise, also when `p` is 0.

    Parameters
    ----------
    model : torch.nn.Module
        A layer, a classifier or any module with one quantum layer. It is yielded.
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
    layer = Circuit(model).torch_layer
    own_qnode = layer.qnode
    if noise.p:
        check_no_block_noise(layer)
        if own_qnode.shots:
            raise RuntimeError(
                f"a noise block is exact, but the layer has shots={own_qnode.shots.total_shots}; "
                "build it without shots, or train it with noise_method='trajectories'"
            )
        layer.qnode = noise.added_to(own_qnode)
    blocks = _open_blocks.setdefault(layer, [])
    blocks.append(noise)
    try:
        yield model
    finally:
        blocks.remove(noise)
        if noise.p:
            layer.qnode = own_qnode


def in_noise_block(layer: TorchLayer) -> bool:
    """Whether a block is open on `layer`, even one with p = 0."""
    return bool(_open_blocks.get(layer))


def check_no_block_noise(layer: TorchLayer) -> None:
    """Refuse to add channels to those of an open block, which would get channels themselves."""
    for noise in _open_blocks.get(layer, ()):
        if noise.p:
            raise RuntimeError(
                f"the layer is already inside a noise block with p={noise.p}, "
                "so it takes no further noise; close that block first"
            )
