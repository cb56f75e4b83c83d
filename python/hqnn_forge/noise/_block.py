"""Noise for the length of a ``with`` block."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from pennylane.qnn import TorchLayer

from ._channels import Noise

Model = TypeVar("Model")

# Kept off the layers, so that a copy made inside a block does not count as inside it for ever.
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
    layer = getattr(model, "quantum_layer", model).qlayer
    if noise.p and layer.qnode.shots:
        raise RuntimeError(
            f"noise is simulated exactly, but the layer has shots={layer.qnode.shots.total_shots}; "
            "build it without shots, or train it with noise_method='trajectories'"
        )
    with noise_block(layer, noise):
        yield model


@contextmanager
def noise_block(layer: TorchLayer, noise: Noise) -> Iterator[None]:
    """Give `layer` the exact, noisy form of its QNode, and its own one back afterwards."""
    own_qnode: Any = layer.qnode
    if noise.p:
        if has_block_noise(layer):
            raise RuntimeError("the layer is already inside a noise block; close that one first")
        layer.qnode = noise.added_to(own_qnode)
    blocks = _open_blocks.setdefault(layer, [])
    blocks.append(noise)
    try:
        yield
    finally:
        blocks.remove(noise)
        if noise.p:
            layer.qnode = own_qnode


def in_noise_block(layer: TorchLayer) -> bool:
    """Whether a block is open on `layer`, even one with p = 0."""
    return bool(_open_blocks.get(layer))


def has_block_noise(layer: TorchLayer) -> bool:
    """Whether an open block has put channels into the circuit of `layer`."""
    return any(noise.p for noise in _open_blocks.get(layer, ()))
