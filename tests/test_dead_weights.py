import math

import pennylane as qml
import pytest
import torch
from torch.autograd.functional import jacobian

from circuits import N_FEATURES, N_WEIGHTS, oracle, random_qnode, uniform
from hqnn_forge import as_layer
from hqnn_forge._engine import circuit_of
from hqnn_forge.diagnostics import dead_weights
from hqnn_forge.diagnostics.dead import unused_inputs
from hqnn_forge.encoding import AmplitudeEncodingLayer, QuantumEncodingLayer
from hqnn_forge.noise import apply_depolarizing_noise


def layer_of(gates, device="default.qubit", observable=lambda: qml.Z(0)):
    def circuit(inputs, weights):
        gates(inputs, weights)
        return qml.expval(observable())

    return qml.qnn.TorchLayer(qml.QNode(circuit, qml.device(device, wires=2)), {"weights": 2})


def dead(layer):
    return dead_weights(layer)["weights"].flatten().nonzero().flatten().tolist()


@qml.qnode(qml.device("default.qubit", wires=1))
def inner(angle):
    qml.RY(angle, 0)
    return qml.expval(qml.Z(0))


GATES = {
    "a phase on the initial state": (lambda x, w: (qml.RZ(w[0], 0), qml.RY(w[1], 0)), [0]),
    "a gate and its inverse": (lambda x, w: [qml.RY(t, 0) for t in (w[0], w[1], -w[0])], [0]),
    "an eigenstate": (lambda x, w: (qml.RY(math.pi / 2, 0), qml.RX(w[0], 0)), [0, 1]),
    "a control that is never set": (lambda x, w: (qml.RY(w[1], 0), qml.CRX(w[0], [1, 0])), [0]),
    "a product": (lambda x, w: qml.RX(w[0] * w[1] * x[0], 0), []),
    "a tiny factor": (lambda x, w: qml.RX(1e-10 * w[0] + 1, 0), [1]),
    "a huge factor": (lambda x, w: (qml.RZ(1e6 * w[0], 0), qml.RY(1e6 * w[1], 0)), [0]),
    "a threshold": (lambda x, w: qml.RX((x[0] - 50).relu() * (-w[0]).relu(), 0), [1]),
    "a soft threshold": (lambda x, w: qml.RX((50 * (x[0].square() - 20)).sigmoid() * w[0], 0), [1]),
    "two branches": (lambda x, w: qml.RX(w[0] if x[0] > 5 else w[1], 0), []),
    "a whole number": (lambda x, w: qml.RX(w[0] if x[0] == 2 else x[1], 0), [1]),
    "a branch on a weight": (lambda x, w: qml.RX(w[0] if w[1] < -4 else x[0], 0), [1]),
    "a bounded domain": (lambda x, w: qml.RX(x[0].arccos() * w[0], 0), [1]),
    "bits": (lambda x, w: (qml.BasisEmbedding(x, [0, 1]), qml.CRX(w[0], [1, 0])), [1]),
    "a unit vector": (lambda x, w: (qml.AmplitudeEmbedding(x, 0), qml.RY(w[0], 0)), [1]),
    "an inner QNode, unused": (lambda x, w: (inner(w), qml.RY(x[0], 0)), [0, 1]),
    "an inner QNode, used": (lambda x, w: qml.RY(inner(w[0]), 0), [1]),
    "a reset": (lambda x, w: (qml.RY(w[0], 0), qml.measure(0, reset=True), qml.RY(w[1], 0)), [0]),
}


@pytest.mark.parametrize("name", GATES)
def test_small_circuits(name):
    gates, expected = GATES[name]
    assert dead(layer_of(gates)) == expected


@pytest.mark.parametrize("size", [1e-20, 1e20])
def test_the_observables_unit_does_not_matter(size):
    gates, expected = GATES["a gate and its inverse"]
    assert dead(layer_of(gates, observable=lambda: size * qml.Z(0))) == expected


@pytest.mark.parametrize(("p", "repeats", "expected"), [(0.7, 20, []), (0.75, 1, [0, 1])])
def test_noise_that_damps_and_noise_that_erases(p, repeats, expected):
    def gates(x, w):
        qml.RY(w[0] + w[1], 0)
        for _ in range(repeats):
            qml.DepolarizingChannel(p, 0)

    assert dead(layer_of(gates, "default.mixed")) == expected


def test_an_inserted_gate_revives_a_weight():
    layer = layer_of(lambda x, w: (qml.RY(w[0], 0), qml.RZ(w[1], 0)))
    assert dead(layer) == [1]
    layer.qnode = qml.noise.insert(layer.qnode, qml.RX, 0.3)
    assert dead(layer) == []


def test_a_noise_block_changes_nothing():
    layer = QuantumEncodingLayer(3, 2, readout="first")
    with apply_depolarizing_noise(layer, 0.1):
        noisy = dead(layer)
    assert noisy == dead(layer) != []


def test_a_plateau_is_not_dead():
    def circuit(weights):
        for layer in weights:
            for wire, angle in enumerate(layer):
                qml.RY(angle, wire)
        return qml.expval(qml.prod(*(qml.Projector([0], wire) for wire in range(16))))

    assert (
        dead(as_layer(qml.QNode(circuit, qml.device("default.qubit")), {"weights": (2, 16)})) == []
    )


@pytest.mark.parametrize("seed", range(12))
def test_generated_circuits(seed):
    qnode = random_qnode(seed, 2 + seed % 3)
    layer = as_layer(qnode, {"weights": N_WEIGHTS}, n_features=N_FEATURES)
    point = uniform(N_FEATURES, seed=seed), uniform(N_WEIGHTS, seed=seed + 1)
    by_input, by_weight = (j.abs().amax(0) < 1e-12 for j in jacobian(oracle(qnode), point))
    assert torch.equal(dead_weights(layer)["weights"], by_weight)
    assert torch.equal(unused_inputs(circuit_of(layer)), by_input)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("two branches", [False, True]), ("bits", [False, False]), ("a product", [False, True])],
)
def test_unused_inputs(name, expected):
    layer = as_layer(layer_of(GATES[name][0]), n_features=2)
    assert unused_inputs(circuit_of(layer)).tolist() == expected


def test_every_amplitude_is_used():
    assert not unused_inputs(circuit_of(AmplitudeEncodingLayer(3, 1))).any()
    layer = layer_of(GATES["a unit vector"][0])
    assert not unused_inputs(circuit_of(layer)).any()
