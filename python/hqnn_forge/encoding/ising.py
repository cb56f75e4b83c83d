"""The circuit of the quantum path kernel (Incudini et al., arXiv:2212.11826)."""

import pennylane as qml
from torch import Tensor, nn

from hqnn_forge._engine import BuiltIn

from ._ansatz import Measurements
from .backend import DEFAULT_DEVICE, DEFAULT_METHOD
from .base import CircuitLayer


def ising_circuit(
    n_qubits: int, n_layers: int, shared_weights: bool, inputs: Tensor, weights: Tensor
) -> Measurements:
    def angles(sublayer: Tensor) -> list[Tensor]:
        return [sublayer] * n_qubits if shared_weights else list(sublayer)

    for wire in range(n_qubits):
        qml.RY(inputs[..., wire], wire)
    for layer in range(n_layers):
        for wire, angle in enumerate(angles(weights[layer, 0])):
            qml.IsingZZ(angle, [wire, (wire + 1) % n_qubits])
        for wire, angle in enumerate(angles(weights[layer, 1])):
            qml.RX(angle, wire)
    return [qml.expval(qml.Z(0))]


class IsingEncodingLayer(CircuitLayer):
    """RY by each feature, then layers of an IsingZZ ring and RX on every wire; measures ⟨Z₀⟩.

    Parameters
    ----------
    n_qubits : int
        The number of wires, at least 2, and of input features.
    n_layers : int
        The number of layers.
    shared_weights : bool
        Whether a layer has one ZZ angle and one X angle, or one for every gate. With shared
        weights the circuit cannot tell feature ``j`` from feature ``n_qubits - j``.

    Attributes
    ----------
    qlayer : qml.qnn.TorchLayer
        The circuit. ``qlayer.weights`` has shape (n_layers, 2) if shared, else
        (n_layers, 2, n_qubits), with the ZZ angles first. It starts from N(0, 1).

    Examples
    --------
    >>> import torch
    >>> IsingEncodingLayer(4, 10)(torch.zeros(5, 4)).shape
    torch.Size([5, 1])
    """

    def __init__(self, n_qubits: int, n_layers: int, *, shared_weights: bool = True) -> None:
        super().__init__(n_qubits, n_layers, DEFAULT_DEVICE, DEFAULT_METHOD)
        self.shared_weights = shared_weights
        self.n_outputs = 1
        shape = (self.n_layers, 2) if shared_weights else (self.n_layers, 2, self.n_qubits)
        circuit = BuiltIn(ising_circuit, self.n_qubits, self.n_layers, shared_weights)
        self._attach(circuit, {"weights": shape}, nn.init.normal_)
