"""Each finding on a circuit with its flaw planted, and its absence from healthy ones."""

import numpy as np
import pennylane as qml
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_score

from hqnn_forge import as_layer, diagnose
from hqnn_forge.diagnostics.separation.readout import linear_readout
from hqnn_forge.encoding import IsingEncodingLayer, QuantumEncodingLayer
from hqnn_forge.models import HybridBinaryClassifier
from hqnn_forge.noise import apply_depolarizing_noise
from hqnn_forge.report import budget
from hqnn_forge.report.findings import findings

X = np.random.default_rng(0).uniform(-1, 1, size=(200, 2))
Y = X[:, 0] > 0


def layer(circuit, shape, wires=2, shots=None):
    qnode = qml.QNode(circuit, qml.device("default.qubit", wires=wires), shots=shots)
    return qml.qnn.TorchLayer(qnode, {"weights": shape})


def found(*arguments):
    return {finding["code"]: finding for finding in diagnose(*arguments).findings}


def sound_gates(inputs, weights):
    qml.AngleEmbedding(inputs[..., :2], [0, 1], rotation="Y")
    qml.CZ([0, 1])
    qml.RY(weights[0], 0)
    qml.RY(weights[1], 1)


def both():
    return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]


def sound(inputs, weights):
    sound_gates(inputs, weights)
    return both()


@pytest.mark.parametrize(
    "arguments",
    [
        (layer(sound, 2), X, Y),
        (layer(sound, 2, shots=1000), X, Y),
        (torch.nn.Sequential(layer(sound, 2), torch.nn.Linear(2, 1)), X, Y),
        (IsingEncodingLayer(4, 3),),
    ],
)
def test_a_sound_model_has_no_findings(arguments):
    assert found(*arguments) == {}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_qubits": 2},
        {"n_qubits": 4, "n_layers": 6},
        {"n_layers": 3},
        *({"n_qubits": 4, "encoding_type": kind} for kind in ("iqp", "amplitude", "reuploading")),
    ],
)
def test_a_stock_model_gets_only_a_note_on_its_last_rz(options):
    [finding] = diagnose(HybridBinaryClassifier(**options)).findings
    assert (finding["code"], finding["severity"]) == ("dead-weights", "note")
    last = options.get("n_layers", 2) - 1
    expected = [[last, wire, 2] for wire in range(options.get("n_qubits", 8))]
    assert finding["evidence"]["indices"] == {"weights": expected}


def test_dead_weights_are_named_and_left_out_of_the_other_verdicts():
    report = diagnose(layer(sound, 2000))
    [finding] = report.findings
    assert (finding["code"], finding["severity"]) == ("dead-weights", "warning")
    assert "weights[2], weights[3]" in finding["message"]
    assert "\nTry: " in finding["message"]
    assert report.to_dict()["gradient_variance"]["mean_variance"] < 1e-3


def test_weights_of_an_inner_qnode_are_dead_and_no_plateau():
    @qml.qnode(qml.device("default.qubit", wires=2))
    def inner(weights):
        qml.BasicEntanglerLayers(weights, [0, 1])
        return qml.expval(qml.Z(0))

    def outer(inputs, weights):
        qml.AngleEmbedding(inputs, [0, 1])
        qml.CNOT([0, 1])
        inner(weights)
        return both()

    result = found(layer(outer, (2, 2)))
    assert {code: f["severity"] for code, f in result.items()} == {"dead-weights": "critical"}


def test_unused_inputs():
    def circuit(inputs, weights):
        qml.RZ(inputs[..., 2], 0)
        return sound(inputs, weights)

    finding = found(layer(circuit, 2), np.ones((3, 3)))["unused-inputs"]
    assert (finding["severity"], finding["evidence"]) == ("warning", {"indices": [2], "of": 3})


def test_an_idle_wire_is_not_taken_for_an_unused_input():
    assert list(found(layer(sound, 2, wires=3))) == ["unused-wires"]


def test_the_last_inputs_of_a_guessed_width_are_only_a_note():
    def circuit(inputs, weights):
        qml.RZ(inputs[..., 2], 2)
        return sound(inputs, weights)

    assert found(layer(circuit, 2, wires=3))["unused-inputs"]["severity"] == "note"


def test_a_linear_layer_shows_unused_inputs_without_data():
    model = torch.nn.Sequential(torch.nn.Linear(5, 4), layer(sound, 2))
    finding = found(model)["unused-inputs"]
    assert (finding["severity"], finding["evidence"]) == ("warning", {"indices": [2, 3], "of": 4})


def test_unused_wires():
    def circuit(inputs, weights):
        qml.Hadamard("ancilla")
        qml.CRX(0.7, ["ancilla", 0])
        sound_gates(inputs, weights)
        qml.Hadamard("loose")
        qml.Barrier([0, "loose"])
        return both()

    [finding] = found(layer(circuit, 2, wires=[0, 1, "idle", "loose", "ancilla"]), X).values()
    assert (finding["evidence"]["idle"], finding["evidence"]["unread"]) == (["idle"], ["loose"])


def test_a_wire_that_acts_through_a_condition_is_used():
    def circuit(inputs, weights):
        qml.RY(inputs[..., 0], 0)
        qml.cond(qml.measure(0), qml.RY)(weights, 1)
        return qml.expval(qml.Z(1))

    assert not {"unused-wires", "dead-weights"} & set(found(layer(circuit, (), None), X[:4, :1]))


@pytest.mark.parametrize("n_cnots", [0, 2])
def test_no_entanglement(n_cnots):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs + weights, [0, 1])
        for _ in range(n_cnots):
            qml.CNOT([0, 1])
        return both()

    assert list(found(layer(circuit, 2))) == ["no-entanglement"]


def test_gates_behind_a_branch_count(monkeypatch):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs + weights, [0, 1])
        if inputs[0] > 1:
            qml.CNOT([1, 0])
        return qml.expval(qml.Z(0))

    monkeypatch.setattr(budget, "SECTION_SECONDS", 0.05)
    assert found(layer(circuit, 2)) == {}


def test_redundant_weights_are_counted_without_the_dead():
    def circuit(inputs, weights):
        sound_gates(inputs, weights)
        qml.RY(weights[2], 1)
        qml.RZ(weights[3], 1)
        return both()

    finding = found(layer(circuit, 4))["redundant-weights"]
    assert finding["severity"] == "warning"
    assert (finding["evidence"]["n_live_weights"], finding["evidence"]["rank"]) == (3, 2)


def test_redundancy_is_judged_at_generic_weights_over_many_rows():
    """One state of a qubit has two directions, and at zero weights the RZs are one."""

    def circuit(inputs, weights):
        qml.RY(inputs[..., 0], 0)
        qml.Rot(*weights, 0)
        return qml.expval(qml.X(0))

    model = layer(circuit, 3, wires=1)
    torch.nn.init.zeros_(model.weights)
    report = diagnose(model, np.linspace(0, 1, 5)[:, None])
    assert (report.findings, report.to_dict()["quantum_fisher"]["rank"]) == ([], 3)


def test_a_deep_ansatz_fills_its_state_space():
    def ansatz(weights):
        qml.StronglyEntanglingLayers(weights, [0, 1])
        return both()

    model = as_layer(qml.QNode(ansatz, qml.device("default.qubit")), {"weights": (4, 2, 3)})
    assert found(model)["redundant-weights"]["evidence"]["rank"] == 6  # 2 · 4 − 2


def test_vanishing_gradients_on_a_plateau():
    finding = found(QuantumEncodingLayer(10, 4))["vanishing-gradients"]
    evidence = finding["evidence"]
    assert finding["severity"] == "warning"
    assert evidence["variance"] == pytest.approx(2**-11, rel=0.25)  # that of a Haar-random circuit
    assert evidence["shots_to_resolve"] == pytest.approx(2 / evidence["variance"], abs=1)


def test_vanishing_gradients_under_strong_noise():
    model = QuantumEncodingLayer(2, 2)
    with apply_depolarizing_noise(model, 0.6):
        result = found(model)
    assert result["vanishing-gradients"]["severity"] == "critical"
    assert result["dead-weights"]["evidence"]["count"] == 2


@pytest.mark.parametrize(
    "readout",
    [
        lambda: [qml.expval(1e-4 * qml.Z(0)), qml.expval(1e-4 * qml.Z(1))],
        lambda: [qml.expval(qml.Y(0)), *both()],  # the first is always zero
    ],
)
def test_a_small_or_constant_first_output_is_no_plateau(readout):
    def circuit(inputs, weights):
        sound_gates(inputs, weights)
        return readout()

    assert found(layer(circuit, 2)) == {}


@pytest.mark.parametrize(("error", "n_findings"), [(1e-4, 1), (2e-4, 0)])
def test_the_gradient_verdict_allows_for_its_error(error, n_findings):
    section = {"live_variance": 5e-4, "live_variance_error": error, "n_live_weights": 9}
    section |= {"shots": None, "shots_to_resolve": 4000, "live_bound": 5e-4 + 3 * error}
    section |= {"n_read_wires": 1, "is_noisy": False, "own_variance": 5e-4}
    assert len(findings({"gradient_variance": section})) == n_findings


def test_too_few_shots():
    """The gradient of cos(x + w) has variance 1/2, so it takes 4 shots."""

    def circuit(inputs, weights):
        qml.RY(inputs[..., 0] + weights, 0)
        return qml.expval(qml.Z(0))

    evidence = found(layer(circuit, (), wires=1, shots=2))["too-few-shots"]["evidence"]
    assert evidence == {"shots": 2, "shots_to_resolve": pytest.approx(4, abs=1)}


@pytest.mark.parametrize("labels", [Y, np.digitize(X[:, 0], [-0.3, 0.3])])
def test_separation_lost_when_angles_wrap(labels):
    finding = found(layer(sound, 2), 100 * X, labels)["separation-lost"]
    assert finding["severity"] == "warning"
    assert finding["evidence"]["inputs"] > 0.9


def test_separation_that_other_weights_keep_is_not_lost():
    model = layer(sound, 2)
    torch.nn.init.zeros_(model.weights)  # the outputs are then even in the inputs
    report = diagnose(model, X, Y)
    assert report.to_dict()["separation"]["linear_readout"]["features"] < 0.6
    assert report.findings == []


def test_separation_lost_behind_an_encoder_is_a_note():
    encoder = torch.nn.Linear(2, 2)
    torch.nn.init.zeros_(encoder.weight)
    finding = found(torch.nn.Sequential(encoder, layer(sound, 2)), X, Y)["separation-lost"]
    assert (finding["severity"], finding["evidence"]["encoded"]) == ("note", 0.5)


@pytest.mark.parametrize(("n_rows", "width"), [(20, 2), (40, 35), (40, 100), (400, 10)])
def test_separation_that_was_never_there_is_not_lost(n_rows, width):
    labels, rng, alarms = np.arange(n_rows) % 2, np.random.default_rng(0), 0
    for _ in range(50):
        stages = {"inputs": rng.normal(size=(n_rows, width)), "features": rng.random((n_rows, 2))}
        alarms += len(findings({"separation": {"linear_readout": linear_readout(stages, labels)}}))
    assert alarms <= 1


def test_the_readout_matches_linear_discriminant_analysis():
    labels = np.arange(900) % 3
    values = np.random.default_rng(0).normal(size=(900, 4)) + np.eye(3, 4)[labels]
    expected = cross_val_score(LinearDiscriminantAnalysis(), values, labels).mean()
    readout = linear_readout({"x": values * [1, 1e6, 1e-3, 1]}, labels)
    assert readout["x"] == pytest.approx(expected, abs=readout["x_error"])
    assert readout["x_error"] == pytest.approx(np.sqrt(expected * (1 - expected) / 900), rel=0.05)
