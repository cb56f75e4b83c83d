"""IQP encoding: features, and the products of their pairs, as phases."""

from itertools import combinations

import pennylane as qml
from torch import Tensor

from hqnn_forge._checks import check_count, check_gate_count
from hqnn_forge._engine import BuiltIn

from ._ansatz import Ansatz, Measurements
from .backend import DEFAULT_DEVICE, DEFAULT_METHOD
from .base import EncodingLayer


def iqp_circuit(ansatz: Ansatz, n_repeats: int, inputs: Tensor, weights: Tensor) -> Measurements:
    # qml.IQPEmbedding has the same unitary, but other gates and so other sites for noise.
    wires = range(ansatz.n_qubits)
    features = [inputs[..., wire] for wire in wires]
    for _ in range(n_repeats):
        for wire in wires:
            qml.Hadamard(wire)
            qml.RZ(features[wire], wire)
        for i, j in combinations(wires, 2):
            qml.CNOT([i, j])
            qml.RZ(features[i] * features[j], j)
            qml.CNOT([i, j])
    ansatz.apply(weights)
    return ansatz.measure()


class IQPEncodingLayer(EncodingLayer):
    """Writes each ``x[i]`` and each ``x[i] * x[j]`` as a phase, then applies trainable blocks.

    Parameters
    ----------
    n_repeats : int
        How often the embedding is applied before the first block.

    See Also
    --------
    QuantumEncodingLayer : The other parameters, and the attributes.
    """

    def __init__(
        self,
        n_qubits: int = 8,
        n_layers: int = 2,
        n_repeats: int = 1,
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
        self.n_repeats = check_count("n_repeats", n_repeats)
        check_gate_count(
            f"n_repeats={n_repeats}", self.n_repeats * self.n_qubits * (self.n_qubits + 3) // 2
        )
        circuit = BuiltIn(iqp_circuit, self._ansatz, self.n_repeats)
        self._attach(circuit, {"weights": self._ansatz.weight_shape})
