"""Angle encoding: each feature turns one qubit."""

from torch import Tensor

from hqnn_forge._checks import check_choice
from hqnn_forge._engine import BuiltIn

from ._ansatz import ROTATIONS, Ansatz, Measurements
from .backend import DEFAULT_DEVICE, DEFAULT_METHOD
from .base import EncodingLayer


def angle_circuit(ansatz: Ansatz, rotation: str, inputs: Tensor, weights: Tensor) -> Measurements:
    for wire in range(ansatz.n_qubits):
        ROTATIONS[rotation](inputs[..., wire], wire)
    ansatz.apply(weights)
    return ansatz.measure()


class QuantumEncodingLayer(EncodingLayer):
    """Turns qubit ``i`` by feature ``i``, applies trainable blocks and measures ⟨Z⟩.

    Parameters
    ----------
    n_qubits : int
        The number of wires, at least 2, and of input features.
    n_layers : int
        The number of trainable blocks.
    rotation : {"X", "Y"}
        The axis of the embedding. Inputs are angles in radians, and are not rescaled.
    device_name : str
        A PennyLane device, or "auto".
    diff_method : {"adjoint", "backprop", "parameter-shift", "finite-diff", "auto"}
        How PennyLane differentiates. Left out, this and `device_name` adapt to each other
        and to `shots`.
    entangler : {"ring", "strongly_entangling", "brickwork", "hardware_efficient"}
        The gates of a block.
    readout : {"all", "first"}
        Whether every wire is measured, or wire 0 alone.
    noise_level, noise_position, noise_channel
        Noise in train mode, as `p`, `position` and `channel` of `apply_depolarizing_noise`.
    noise_method : {"density", "trajectories"}
        The exact channel, or random Pauli gates whose mean is that channel.
    noise_trajectories : int
        The runs averaged for each sample, with "trajectories".
    shots : int, optional
        Estimate the outputs from this many samples.
    seed : int, optional
        Seeds those samples, and nothing else.
    readout_error : (float, float), optional
        The chances of reading 0 as 1, and 1 as 0, in train mode.

    Attributes
    ----------
    qlayer : qml.qnn.TorchLayer
        The circuit. ``qlayer.weights`` has shape (n_layers, n_qubits, 3), without the last
        axis for "hardware_efficient", and starts uniform on [0, 2π).
    n_features, n_outputs : int
        The widths of the input and of the output.

    Examples
    --------
    >>> import torch
    >>> QuantumEncodingLayer(n_qubits=3)(torch.zeros(5, 3)).shape
    torch.Size([5, 3])
    """

    def __init__(
        self,
        n_qubits: int = 8,
        n_layers: int = 2,
        rotation: str = "X",
        device_name: str = DEFAULT_DEVICE,
        diff_method: str = DEFAULT_METHOD,
        entangler: str = "ring",
        readout: str = "all",
        noise_level: float = 0.0,
        noise_position: str = "all",
        noise_method: str = "density",
        noise_trajectories: int = 1,
        shots: int | None = None,
        noise_channel: str = "depolarizing",
        seed: int | None = None,
        readout_error: tuple[float, float] | None = None,
    ) -> None:
        super().__init__(
            n_qubits, n_layers, device_name, diff_method, entangler, readout, noise_level,
            noise_position, noise_method, noise_trajectories, shots, noise_channel, seed,
            readout_error,
        )  # fmt: skip
        if rotation == "Z":
            raise ValueError("rotation='Z' would ignore the input, as it leaves |0⟩ in place")
        check_choice("rotation", rotation, ("X", "Y"))
        self.rotation = rotation
        circuit = BuiltIn(angle_circuit, self._ansatz, rotation)
        self._attach(circuit, {"weights": self._ansatz.weight_shape})
