"""Circuits of any width, as their users write them."""

import pennylane as qml

from hqnn_forge import as_layer


def brick_wall(n, depth, measure=None, noise=None, device=None, entangler=qml.CZ):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(n))
        for layer in range(depth):
            for wire in range(n):
                qml.RY(weights[layer, wire, 0], wire)
                qml.RZ(weights[layer, wire, 1], wire)
            for wire in range(layer % 2, n - 1, 2):
                entangler([wire, wire + 1])
            for wire in range(n) if noise else ():
                noise(wire)
        return measure() if measure else [qml.expval(qml.Z(wire)) for wire in range(n)]

    device = device or (
        qml.device("default.mixed") if noise else qml.device("default.qubit", wires=n)
    )
    return as_layer(qml.QNode(circuit, device), {"weights": (depth, n, 2)}, n_features=n)


def z_of(*wires):
    return lambda: [qml.expval(qml.Z(wire)) for wire in wires]
