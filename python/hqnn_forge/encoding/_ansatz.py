"""The gates that the encoding layers share: rotations by the inputs, trainable blocks, readout."""

from dataclasses import dataclass

import pennylane as qml
from torch import Tensor

from hqnn_forge._checks import check_choice

ROTATIONS = {"X": qml.RX, "Y": qml.RY, "Z": qml.RZ}
ENTANGLERS = ("ring", "strongly_entangling", "brickwork", "hardware_efficient")
READOUTS = ("all", "first")

Measurements = list[qml.measurements.ExpectationMP]


@dataclass(frozen=True)
class Ansatz:
    """The trainable blocks that follow an embedding, and the measurement after them."""

    n_qubits: int
    n_layers: int
    entangler: str
    readout: str

    def __post_init__(self) -> None:
        check_choice("entangler", self.entangler, ENTANGLERS)
        check_choice("readout", self.readout, READOUTS)

    @property
    def weight_shape(self) -> tuple[int, ...]:
        gates = (self.n_layers, self.n_qubits)
        return gates if self.entangler == "hardware_efficient" else (*gates, 3)

    @property
    def n_outputs(self) -> int:
        return self.n_qubits if self.readout == "all" else 1

    def apply(self, weights: Tensor) -> None:
        for layer in range(self.n_layers):
            self.apply_block(weights, layer)

    def apply_block(self, weights: Tensor, layer: int) -> None:
        n = self.n_qubits
        match self.entangler:
            case "ring":
                self._ring(reach=1)
                self._rotations(weights, layer)
            case "strongly_entangling":
                self._rotations(weights, layer)
                self._ring(reach=layer % (n - 1) + 1)
            case "brickwork":
                for wire in (*range(0, n - 1, 2), *range(1, n - 1, 2)):
                    qml.CNOT([wire, wire + 1])
                self._rotations(weights, layer)
            case "hardware_efficient":
                for wire in range(n - 1):
                    qml.CZ([wire, wire + 1])
                for wire in range(n):
                    qml.RY(weights[layer, wire], wire)

    def measure(self) -> Measurements:
        # A list, since TorchLayer would put the items of a tuple ahead of the batch dimension.
        return [qml.expval(qml.Z(wire)) for wire in range(self.n_outputs)]

    def _ring(self, reach: int) -> None:
        for wire in range(self.n_qubits):
            qml.CNOT([wire, (wire + reach) % self.n_qubits])

    def _rotations(self, weights: Tensor, layer: int) -> None:
        for wire in range(self.n_qubits):
            qml.Rot(*(weights[layer, wire, k] for k in range(3)), wires=wire)
