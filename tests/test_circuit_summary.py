import dataclasses
import json
import types

import numpy as np
import pennylane as qml
import pytest
import torch

from hqnn_forge import as_layer
from hqnn_forge._engine import circuit_of
from hqnn_forge.diagnostics import LOGICAL_GATE_SET, CircuitSummary, circuit_summary, draw_circuit
from hqnn_forge.diagnostics._structure.samples import inert_masks
from hqnn_forge.diagnostics.circuit import sample_input
from hqnn_forge.encoding import (
    AmplitudeEncodingLayer,
    DataReuploadingLayer,
    IQPEncodingLayer,
    QuantumEncodingLayer,
)
from hqnn_forge.models import HybridBinaryClassifier

ANGLE = {"CNOT": 8, "RX": 4, "Rot": 8}
REFERENCE = [  # at 4 qubits and 2 layers: depth, gates, inert weights for each readout
    (QuantumEncodingLayer, {}, 11, ANGLE, (4, 12)),
    (QuantumEncodingLayer, {"entangler": "strongly_entangling"}, 9, ANGLE, (4, 8)),
    (QuantumEncodingLayer, {"entangler": "brickwork"}, 7, ANGLE | {"CNOT": 6}, (4, 16)),
    (
        QuantumEncodingLayer,
        {"entangler": "hardware_efficient"},
        8,
        {"CZ": 6, "RX": 4, "RY": 8},
        (0, 5),
    ),
    (IQPEncodingLayer, {}, 26, {"CNOT": 20, "Hadamard": 4, "RZ": 10, "Rot": 8}, (4, 12)),
    (DataReuploadingLayer, {"trainable_input_scaling": True}, 12, ANGLE | {"RX": 8}, (4, 10)),
    (AmplitudeEncodingLayer, {}, 62, {"CNOT": 36, "RY": 15, "RZ": 15, "Rot": 8}, (4, 12)),
]


def layer_of(function, wires=2, device="default.qubit", **shapes):
    return qml.qnn.TorchLayer(qml.QNode(function, qml.device(device, wires=wires)), shapes)


@pytest.mark.parametrize(("layer_class", "options", "depth", "gates", "inert"), REFERENCE)
def test_reference_circuits(layer_class, options, depth, gates, inert):
    for readout, n_inert in zip(("all", "first"), inert, strict=True):
        summary = circuit_summary(layer_class(4, 2, readout=readout, **options))
        assert (summary.depth, summary.n_inert_params) == (depth, n_inert)
        assert list(summary.gate_counts.items()) == list(gates.items())
        assert summary.n_gates == sum(gates.values())
        assert summary.n_two_qubit_gates == gates.get("CNOT", 0) + gates.get("CZ", 0)
        assert set(gates) <= LOGICAL_GATE_SET


def test_text_and_dict_forms():
    summary = circuit_summary(QuantumEncodingLayer(4, 2))
    assert str(summary).split("\n") == [
        "Circuit summary: QuantumEncodingLayer on lightning.qubit (adjoint)",
        "  qubits           : 4",
        "  trainable params : 24",
        "  inert params     : 4",
        "  effective params : 20",
        "  depth            : 11",
        "  gates            : 20",
        "  two-qubit gates  : 8",
        "    CNOT           : 8",
        "    RX             : 4",
        "    Rot            : 8",
    ]
    wide = str(dataclasses.replace(summary, gate_counts={"DepolarizingChannel": 1})).split("\n")
    assert (wide[1], wide[-1]) == ("  qubits                : 4", "    DepolarizingChannel : 1")

    record = json.loads(json.dumps(summary.to_dict()))
    assert record.pop("n_effective_params") == 20
    assert CircuitSummary(**record) == summary
    with pytest.raises(TypeError, match="unhashable"):
        hash(summary)


def test_neither_device_nor_wrapping_nor_values_change_the_counts():
    layer = QuantumEncodingLayer(4, 2)
    summary = circuit_summary(layer)
    torch.nn.init.zeros_(layer.qlayer.weights)
    holders = [
        layer,
        torch.nn.Sequential(torch.nn.Linear(9, 4), layer),
        types.SimpleNamespace(quantum_layer=layer),
        HybridBinaryClassifier(n_input_features=9, n_qubits=4, n_layers=2),
    ]
    assert [circuit_summary(holder) for holder in holders] == [summary] * 4
    other = QuantumEncodingLayer(4, 2, device_name="default.qubit", diff_method="backprop")
    changed = {"device_name": "default.qubit", "diff_method": "backprop"}
    assert circuit_summary(other) == dataclasses.replace(summary, **changed)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_the_model_is_left_alone_in_any_autograd_mode(mode):
    with mode():
        layer = DataReuploadingLayer(4, 2, trainable_input_scaling=True)
        before, random_state = layer.qlayer.weights.clone(), torch.get_rng_state()
        assert circuit_summary(layer).n_inert_params == 4
        assert "Rot" in draw_circuit(layer)
    assert torch.equal(layer.qlayer.weights, before)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert layer.training
    assert layer.qlayer.weights.grad is None


def test_frozen_tensors_are_not_counted_but_can_be_examined():
    layer = DataReuploadingLayer(4, 2, trainable_input_scaling=True)
    layer.qlayer.weights.requires_grad_(False)
    summary = circuit_summary(layer)
    assert (summary.n_trainable_params, summary.n_inert_params) == (8, 0)
    masks = inert_masks(circuit_of(layer), ["weights"])
    assert masks["weights"].nonzero().tolist() == [[1, wire, 2] for wire in range(4)]
    layer.requires_grad_(False)
    assert circuit_summary(layer).n_effective_params == 0


def test_named_wires_templates_and_idle_wires():
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, ["a", "b"], rotation="Y")
        qml.BasicEntanglerLayers(weights, ["a", "b"], rotation=qml.RZ)
        return qml.probs(["a", "b"])

    layer = layer_of(circuit, ["a", "b", "idle"], weights=(3, 2))
    layer.n_features = 2
    summary = circuit_summary(layer)
    assert (summary.layer_type, summary.n_qubits, summary.depth) == ("TorchLayer", 3, 7)
    assert (summary.gate_counts, summary.n_inert_params) == ({"CNOT": 3, "RY": 2, "RZ": 6}, 6)


def test_a_wide_multirz_costs_its_ladder_but_spreads_nothing():
    def ansatz(weights):
        qml.RX(weights[0], 0)
        qml.MultiRZ(weights[1], [0, 1, 2, 3])
        qml.MultiRZ(weights[2], [0, 1])
        qml.GlobalPhase(weights[3])
        return qml.expval(qml.Z(1))

    qnode = qml.QNode(ansatz, qml.device("default.qubit"))
    summary = circuit_summary(as_layer(qnode, {"weights": 4}))
    assert summary.gate_counts == {"CNOT": 6, "MultiRZ": 1, "RX": 1, "RZ": 1}
    assert (summary.n_two_qubit_gates, summary.n_inert_params) == (7, 3)


def test_channels_and_mid_circuit_measurements():
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, [0, 1])
        qml.RY(weights[0], 1)
        qml.QubitChannel([np.eye(4)], [0, 1])
        qml.cond(qml.measure(1), qml.CRZ)(weights[1], [1, 0])
        qml.AmplitudeDamping(weights[2].sigmoid(), 2)
        return qml.expval(qml.Z(0))

    layer = layer_of(circuit, 3, "default.mixed", weights=3)
    summary = circuit_summary(layer)
    assert summary.gate_counts["QubitChannel"] == 1
    assert summary.gate_counts["Conditional(CNOT)"] == 2
    assert (summary.n_two_qubit_gates, summary.n_inert_params) == (3, 1)
    assert "┤↗├" in draw_circuit(layer)


@pytest.mark.parametrize(
    "choose",
    [
        lambda inputs, w: w[0] if inputs[0] < 0 else w[1],
        lambda inputs, w: w[0] if w[0].item() < 20 else w[1],
        lambda inputs, w: w[(inputs > 0).long()][0],
        lambda inputs, w: w[w.argmax()],
    ],
)
def test_a_weight_that_only_other_values_bring_in_is_not_inert(choose):
    def circuit(inputs, weights):
        qml.RX(choose(inputs, weights), 0)
        return qml.expval(qml.Z(0))

    assert circuit_summary(layer_of(circuit, weights=2)).n_inert_params == 0


@pytest.mark.parametrize(
    ("embed", "width", "zeros"),
    [
        (lambda x: qml.AmplitudeEmbedding(x, [0, 1], normalize=True), 4, False),
        (lambda x: qml.AmplitudeEmbedding(x, [0, 1]), 4, False),
        (lambda x: qml.BasisEmbedding(x, [0, 1]), 2, True),
        (lambda x: qml.RY(np.arctan(x[0].item()), 0), 2, True),
    ],
)
def test_a_sample_is_found_for_any_embedding(embed, width, zeros):
    def circuit(inputs, weights):
        embed(inputs)
        qml.Rot(*weights, 0)
        return qml.expval(qml.Z(0))

    layer = layer_of(circuit, weights=3)
    sample = sample_input(layer)
    assert (sample.shape, not sample.any()) == ((width,), zeros)
    assert circuit_summary(layer).n_inert_params == 1
    assert "nan" not in draw_circuit(layer)


@pytest.mark.parametrize(("width", "n_ry"), [(8, 7), (4, 6), (2, 4)])
def test_the_sample_of_an_amplitude_layer_needs_every_gate(width, n_ry):
    layer = AmplitudeEncodingLayer(3, 1, width)
    assert sample_input(layer=layer).tolist() == [-1, *range(2, width + 1)]
    counts = circuit_summary(layer).gate_counts
    assert (counts["RY"], counts["RZ"]) == (n_ry, 7)


def test_drawing_equals_pennylanes():
    layer = QuantumEncodingLayer(3, 1)

    def expected(sample, decimals):
        gates = [qml.RX(x, wire) for wire, x in enumerate(sample)]
        gates += [qml.CNOT([wire, (wire + 1) % 3]) for wire in range(3)]
        gates += [qml.Rot(*w, wire) for wire, w in enumerate(layer.qlayer.weights[0].tolist())]
        tape = qml.tape.QuantumScript(gates, [qml.expval(qml.Z(wire)) for wire in range(3)])
        return qml.drawer.tape_text(tape, decimals=decimals)

    assert draw_circuit(layer) == expected([0.0] * 3, 2)
    for convert in (list, np.array, torch.tensor):
        assert draw_circuit(layer, convert([1, -2, 3]), 3) == expected([1.0, -2.0, 3.0], 3)


def test_drawing_prepares_its_sample():
    layer = AmplitudeEncodingLayer(2, 1, n_features=3)
    assert draw_circuit(layer, [3, 0, 4]) == draw_circuit(layer, [0.6, 0, 0.8])
    with pytest.raises(ValueError, match="zero"):
        draw_circuit(layer, [0, 0, 0])


@pytest.mark.parametrize("inputs", [torch.zeros(1, 3), torch.zeros(4), 0.5, ["a", "b", "c"]])
def test_drawing_takes_one_sample_of_the_layers_width(inputs):
    with pytest.raises(ValueError, match="inputs must be one sample of 3 real numbers, got shape"):
        draw_circuit(QuantumEncodingLayer(3, 1), inputs)


def test_drawing_a_bare_layer_takes_any_width_that_it_does():
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs * weights, [0, 1])
        return qml.expval(qml.Z(0))

    layer = layer_of(circuit, weights=())
    assert draw_circuit(layer, [1.0]).count("RX") == 1
    with pytest.raises(ValueError, match="one sample of 2 real numbers"):
        draw_circuit(layer, [1, 2, 3])
    with pytest.raises(ValueError, match="decimals"):
        draw_circuit(layer, decimals=-1)


@pytest.mark.parametrize("function", [circuit_summary, draw_circuit, sample_input])
def test_a_model_without_a_circuit_is_refused(function):
    with pytest.raises(TypeError, match="Linear"):
        function(torch.nn.Linear(2, 2))


def unitary(w, n_wires):
    square = w.repeat(4)[: 4**n_wires].reshape(2**n_wires, -1)
    return torch.linalg.matrix_exp(1j * (square + square.T))


WIRES = [0, 1, 2]
TERMS = [qml.X(0), qml.Z(0) @ qml.Z(1), qml.Y(2)]
TEMPLATES = {
    "two-design": lambda w: qml.SimplifiedTwoDesign(w[:3], w[3:7].view(1, 2, 2), WIRES),
    "random layers": lambda w: qml.RandomLayers(w[:6].view(2, 3), WIRES),
    "QAOA": lambda w: qml.QAOAEmbedding([0.1, 0.2], w[:6].view(1, 6), WIRES),
    "IQP": lambda w: qml.IQPEmbedding(w[:3], WIRES),
    "arbitrary unitary": lambda w: qml.ArbitraryUnitary(w[:15], [0, 1]),
    "arbitrary state": lambda w: qml.ArbitraryStatePreparation(w[:6], [0, 1]),
    "state": lambda w: qml.StatePrep(w[:8], WIRES, normalize=True),
    "two-qubit matrix": lambda w: qml.QubitUnitary(unitary(w, 2), [0, 1]),
    "three-qubit matrix": lambda w: qml.QubitUnitary(unitary(w, 3), WIRES),
    "controlled matrix": lambda w: qml.ControlledQubitUnitary(unitary(w, 1), [1, 2, 0]),
    "special unitary": lambda w: qml.SpecialUnitary(w[:15], [0, 1]),
    "diagonal": lambda w: qml.DiagonalQubitUnitary((1j * w[:4]).exp(), [0, 1]),
    "twice controlled": lambda w: qml.ctrl(qml.RX(w[0], 0), [1, 2], [0, 1]),
    "controlled Rot": lambda w: qml.ctrl(qml.Rot(*w[:3], 0), [1, 2]),
    "controlled phase": lambda w: qml.ctrl(qml.GlobalPhase(w[0]), [0, 1]),
    "adjoint": lambda w: qml.adjoint(qml.BasicEntanglerLayers(w[:3].view(1, 3), WIRES)),
    "product": lambda w: qml.prod(qml.U3(*w[:3], 0), qml.SingleExcitation(w[3], [0, 1])),
    "Trotter": lambda w: qml.TrotterProduct(qml.dot(w[:3], TERMS), w[3]),
    "evolution": lambda w: qml.evolve(qml.X(0) @ qml.Y(1), w[0]),
    "evolved sum": lambda w: qml.evolve(qml.dot([1.0, 2.0, 3.0], TERMS), w[0]),
    "evolved weights": lambda w: qml.evolve(qml.dot(w[:3], TERMS), 0.7),
    "exponential": lambda w: qml.exp(qml.X(0), 1j * w[0]),
    "marked": lambda w: [qml.Snapshot(), qml.Barrier(WIRES), qml.QFT(WIRES), qml.RY(w[0], 0)],
}


@pytest.mark.filterwarnings("ignore:.*differentiable")
@pytest.mark.parametrize("name", TEMPLATES)
def test_what_is_inert_at_special_weights_moves_nothing_at_others(name):
    def circuit(inputs, weights):
        TEMPLATES[name](weights[2:])
        qml.RY(weights[0], 0)
        qml.RZ(weights[1], 0)
        return qml.expval(qml.Z(0))

    layer = layer_of(circuit, 3, weights=18)
    torch.nn.init.constant_(layer.weights, name == "state")
    inert = inert_masks(circuit_of(layer), ["weights"])["weights"]
    assert inert[:2].tolist() == [False, True]
    assert circuit_summary(layer).n_inert_params == inert.sum()
    assert "RZ" in draw_circuit(layer)

    first, second = torch.tensor(np.random.default_rng(0).normal(size=(2, 18)))
    before, after = (float(layer.qnode(None, w)) for w in (first, second.where(inert, first)))
    assert after == pytest.approx(before, abs=1e-10)
