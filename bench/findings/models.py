"""Circuits from parts, in plain PennyLane, and the modules around them."""

from typing import NamedTuple

import pennylane as qml
import torch
from torch import nn


def each_z(wires):
    return [qml.expval(qml.Z(wire)) for wire in wires]


def angles(inputs, wires):
    qml.AngleEmbedding(inputs, wires, rotation="Y")


def iqp(inputs, wires):
    qml.IQPEmbedding(inputs, wires)


def amplitudes(inputs, wires):
    qml.AmplitudeEmbedding(inputs, wires, pad_with=0, normalize=True)


def rot_ring(weights, wires):
    qml.StronglyEntanglingLayers(weights[None], wires)


def ry_ring(weights, wires):
    qml.BasicEntanglerLayers(weights[None, :, 0], wires, rotation=qml.RY)


def cz_chain(weights, wires):
    for wire in wires:
        qml.RX(weights[wire, 0], wire)
    for wire in wires[:-1]:
        qml.CZ([wire, wire + 1])
    for wire in wires:
        qml.RY(weights[wire, 1], wire)


def ising(weights, wires):
    for wire in wires:
        qml.IsingZZ(weights[wire, 0], [wire, (wire + 1) % len(wires)])
    for wire in wires:
        qml.RX(weights[wire, 1], wire)


ANGLES_FOR_A_WIRE = {rot_ring: 3, ry_ring: 1}


class Circuit(NamedTuple):
    encode: object = angles
    block: object = rot_ring
    n_layers: int = 2
    n_qubits: int = 4
    measure: object = each_z
    uploads_again: bool = False
    n_spare_wires: int = 0
    shots: int | None = None

    @property
    def shape(self):
        return self.n_layers, self.n_qubits, ANGLES_FOR_A_WIRE.get(self.block, 2)

    @property
    def n_outputs(self):
        found = self.measure(range(self.n_qubits))
        return sum(2 ** len(m.wires) if m.obs is None else 1 for m in found)

    def qnode(self):
        wires = range(self.n_qubits)

        def circuit(inputs, weights):
            for layer in range(self.n_layers):
                if layer == 0 or self.uploads_again:
                    self.encode(inputs, wires)
                self.block(weights[layer], wires)
            return self.measure(wires)

        device = qml.device("default.qubit", wires=self.n_qubits + self.n_spare_wires)
        return qml.QNode(circuit, device, shots=self.shots)

    def layer(self):
        return qml.qnn.TorchLayer(self.qnode(), {"weights": self.shape})


def direct(circuit, n_inputs, n_outputs):
    return nn.Sequential(circuit.layer(), nn.Linear(circuit.n_outputs, n_outputs))


def dressed(circuit, n_inputs, n_outputs):
    encoder = nn.Linear(n_inputs, circuit.n_qubits)
    return nn.Sequential(encoder, nn.Tanh(), *direct(circuit, n_inputs, n_outputs))


class Bare(nn.Module):
    """Calls a QNode with its own parameter."""

    def __init__(self, circuit, n_inputs, n_outputs):
        super().__init__()
        self.qnode, self.theta = circuit.qnode(), nn.Parameter(6.28 * torch.rand(circuit.shape))
        self.head = nn.Linear(circuit.n_outputs, n_outputs)

    def features(self, x):
        return torch.stack(self.qnode(x, self.theta), dim=1).float()

    def forward(self, x):
        return self.head(self.features(x))


class Parallel(nn.Module):
    """Two circuits on the same inputs."""

    container = nn.ModuleList

    def __init__(self, circuit, n_inputs, n_outputs):
        super().__init__()
        self.layers = self.container([circuit.layer(), circuit.layer()])
        self.head = nn.Linear(2 * circuit.n_outputs, n_outputs)

    def forward(self, x):
        return self.head(torch.cat([layer(x) for layer in self.layers], dim=1))
