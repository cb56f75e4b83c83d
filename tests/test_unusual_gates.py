"""Operator arithmetic and templates, held to PennyLane on arrays and to finite differences."""

import numpy as np
import pennylane as qml
import pytest
import torch

from circuits import uniform
from hqnn_forge import accelerate, as_layer, diagnose
from hqnn_forge.diagnostics import circuit_summary, dead_weights
from unusual_gates import GATES, WRAPPERS, circuit_with

X, W = uniform(2, 3), np.array([0.8, 0.4])


def check(run, qnode):
    def plain(weights):
        return np.array([qnode(row, weights) for row in X.numpy()])

    expected, step = plain(W), np.array([1e-6, 0])
    slope = (plain(W + step) - plain(W - step)).sum() / 2e-6
    for _ in range(2):  # the second call finds a plan
        weights = torch.tensor(W, requires_grad=True)
        outputs = run(weights)
        np.testing.assert_allclose(outputs.detach(), expected, atol=1e-7)
        assert torch.autograd.grad(outputs.sum(), weights)[0][0] == pytest.approx(slope, abs=1e-5)


def through_layer(qnode, **options):
    layer = as_layer(qnode, {"weights": 2}, **options)
    return lambda weights: torch.func.functional_call(layer, {"weights": weights}, X)


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("gate", GATES)
def test_outputs_gradients_and_counts(gate, wrapper):
    qnode = circuit_with(gate, wrapper)
    check(through_layer(qnode), qnode)
    check(through_layer(qnode, static=True), qnode)
    check(lambda w: torch.stack([torch.stack(accelerate(qnode)(row, w)) for row in X]), qnode)
    layer = as_layer(qnode, {"weights": 2})
    assert circuit_summary(layer).n_gates >= 3
    assert not dead_weights(layer)["weights"][1]


@pytest.mark.parametrize("wrapper", ["alone", "controlled on zero"])
@pytest.mark.parametrize("gate", GATES)
def test_the_general_path(gate, wrapper):
    qnode = circuit_with(gate, wrapper, midway=True)
    check(through_layer(qnode), qnode)


@pytest.mark.parametrize("gate", ["exp", "evolve", "Trotter", "FlipSign on one wire"])
@pytest.mark.parametrize("wrapper", ["inverted", "controlled"])
def test_a_diagnosis_stays_on_the_fast_path(gate, wrapper):
    report = diagnose(as_layer(circuit_with(gate, wrapper), {"weights": 2})).to_dict()
    assert report["engine"] == "fast: Lightning, driven directly"
    assert set(report["skipped"].values()) == {"no data was given"}


@pytest.mark.parametrize("midway", [False, True])
def test_a_fractional_power_is_the_same_in_any_batch(midway):
    @qml.qnode(qml.device("default.qubit"))
    def circuit(inputs):
        qml.Hadamard(0)
        qml.pow(qml.PhaseShift(inputs[0], 0), 0.5)
        if midway:
            qml.measure(1)
        return qml.expval(qml.X(0))

    layer, rows = as_layer(circuit), torch.tensor([[4.0], [1.0]])
    for n_rows in (1, 2):
        torch.testing.assert_close(layer(rows[:n_rows]), (rows[:n_rows, 0] / 2).cos())


@pytest.mark.parametrize("n_links", [1, 3])
def test_a_conditional_gate_waits_for_its_measurement(n_links):
    @qml.qnode(qml.device("default.qubit"))
    def circuit(weights):
        qml.RY(weights, 0)
        for wire in range(n_links):
            qml.cond(qml.measure(wire), qml.RY)(weights, wire + 1)
        return qml.expval(qml.Z(n_links))

    assert circuit_summary(as_layer(circuit, {"weights": ()})).depth == 1 + 2 * n_links
