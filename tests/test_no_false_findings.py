"""Healthy circuits that a careless probe would call faulty, and errors that cover the truth."""

import math

import numpy as np
import pennylane as qml
import pytest
import torch
from scipy import sparse, stats

from hqnn_forge import as_layer, diagnose
from hqnn_forge import diagnostics as d
from hqnn_forge._separation_tables import separation_table
from hqnn_forge.encoding import QuantumEncodingLayer


def layer_of(circuit, shapes, wires=2, device="default.qubit", **options):
    return as_layer(qml.QNode(circuit, qml.device(device, wires=wires)), shapes, **options)


def severities(report):
    return {finding["code"]: finding["severity"] for finding in report.findings}


def seeded(seed):
    return {"generator": torch.Generator().manual_seed(seed)}


LEVELS = np.diag([0.0, 1, 2, 3])


@pytest.mark.parametrize(
    "observable",
    [
        lambda c: qml.Hamiltonian([c, 0.2, 0.1], [qml.I(0), qml.Z(0), qml.Z(1)]),
        lambda c: qml.Hermitian(LEVELS + c * np.eye(4), [0, 1]),
        lambda c: qml.Hermitian(LEVELS, [0, 1]) + c * qml.I(0),
        lambda c: qml.SparseHamiltonian(sparse.csr_matrix(LEVELS + c * np.eye(4)), [0, 1]),
    ],
)
def test_an_observables_constant_changes_nothing(observable):
    def report(constant):
        def circuit(weights):
            qml.BasicEntanglerLayers(weights, [0, 1], rotation=qml.RY)
            return qml.expval(observable(constant))

        return diagnose(layer_of(circuit, {"weights": (1, 2)}))

    plain, shifted = report(0.0), report(-400.0)
    assert severities(shifted) == severities(plain) == {}
    variances = (r.to_dict()["gradient_variance"]["live_variance"] for r in (plain, shifted))
    assert next(variances) == pytest.approx(next(variances))


def pixels(inputs, weights):
    for block in weights:
        for wire in range(2):
            qml.RY(block[wire] * inputs[wire] / 255, wire)
        qml.CNOT([0, 1])
    return qml.expval(qml.Z(1))


def test_a_plateau_that_rests_on_a_guessed_range_is_a_note_and_data_ends_it():
    layer = layer_of(pixels, {"weights": (2, 2)})
    (guess,) = (f for f in diagnose(layer).findings if f["code"] == "vanishing-gradients")
    assert guess["severity"] == "note"
    assert "rests on inputs within" in guess["message"]
    assert "vanishing-gradients" not in severities(diagnose(layer, 255 * torch.rand(40, 2)))


def test_a_true_plateau_needs_no_data():
    assert severities(diagnose(QuantumEncodingLayer(10, 8)))["vanishing-gradients"] == "warning"


def test_initial_weights_that_avoid_a_plateau_make_it_a_note():
    def circuit(weights):
        qml.StronglyEntanglingLayers(weights, range(10), imprimitive=qml.CZ)
        return qml.expval(qml.X(0))

    layer = layer_of(circuit, {"weights": (14, 10, 3)}, wires=10)
    assert severities(diagnose(layer))["vanishing-gradients"] == "warning"
    torch.nn.init.normal_(layer.weights, std=0.05)
    assert severities(diagnose(layer))["vanishing-gradients"] == "note"


@pytest.mark.parametrize("measure", [d.expressibility, d.entangling_capability, d.frame_potential])
def test_states_are_drawn_from_the_data(measure):
    layer, row = QuantumEncodingLayer(2, 1), torch.tensor([0.3, 1.0])

    def figure(result):
        return getattr(result, measure.__name__, None) or result.value

    on_data, fixed = measure(layer, 3000, X=row.expand(5, 2)), measure(layer, 3000, inputs=row)
    assert figure(on_data) == pytest.approx(figure(fixed), abs=5 * fixed.standard_error)


@pytest.mark.parametrize("encode", [torch.asin, torch.log])
def test_every_section_runs_on_data_of_a_bounded_domain(encode):
    def circuit(inputs, weights):
        qml.AngleEmbedding(encode(inputs), [0, 1], rotation="Y")
        qml.BasicEntanglerLayers(weights, [0, 1], rotation=qml.RY)
        return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]

    X = 0.1 + 0.8 * torch.rand(80, 2)
    report = diagnose(layer_of(circuit, {"weights": (2, 2)}), X, X[:, 0] > 0.5)
    assert (report.to_dict()["skipped"], severities(report)) == ({}, {})


def vocabulary(inputs, weights):
    qml.RY(weights[inputs[0].long()], 0)
    return qml.expval(qml.Z(0))


def test_a_word_that_one_row_in_thousands_holds_is_not_dead():
    layer, X = layer_of(vocabulary, {"weights": 50}, wires=1), torch.zeros(30_000, 1)
    X[7:30_000:613, 0] = torch.arange(1.0, 50)
    assert not d.dead_weights(layer, X=X)["weights"].any()
    assert severities(diagnose(layer)).get("dead-weights", "note") == "note"


@pytest.mark.parametrize("pad", [0.0, 0.3])
def test_a_padded_amplitude_embedding_without_data_gets_only_notes(pad):
    def circuit(inputs, weights):
        qml.AmplitudeEmbedding(inputs, range(3), pad_with=pad, normalize=True)
        qml.CRY(weights[0], [0, 1])
        qml.RY(weights[1], 1)
        qml.CNOT([2, 1])
        return qml.expval(qml.Z(1))

    layer = layer_of(circuit, {"weights": 2}, wires=3)
    assert set(severities(diagnose(layer)).values()) <= {"note"}
    assert severities(diagnose(layer, torch.rand(30, 7))) == {}


def test_a_frozen_tensor_named_weights_leaves_the_others_to_be_drawn():
    def circuit(weights, extra):
        qml.RX(weights, 0)
        qml.RY(extra, 0)
        return qml.expval(qml.X(0))

    layer = layer_of(circuit, {"weights": 1, "extra": 1}, wires=1)
    layer.weights.requires_grad_(False).zero_()
    assert d.gradient_variance(layer, 2000).total_variance == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("depth", [30, 60])
def test_no_rank_is_taken_from_an_ill_conditioned_draw(depth):
    def circuit(inputs, weights):
        for weight in weights:
            qml.RY(weight, 0)
            qml.RZ(inputs[0], 0)
        return qml.expval(qml.X(0))

    report = diagnose(layer_of(circuit, {"weights": depth}, wires=1, n_features=1))
    assert report.to_dict()["quantum_fisher"]["rank"] == depth


def test_too_few_rows_for_the_rank_are_no_redundancy():
    report = diagnose(QuantumEncodingLayer(2, 1), torch.rand(1, 2))
    assert "redundant-weights" not in severities(report)


@pytest.mark.parametrize("wires", [[0], [1, 0]])
def test_a_single_precision_matrix_hides_no_dead_weight(wires):
    matrix = stats.unitary_group.rvs(2 ** len(wires), random_state=0).astype(np.complex64)

    def circuit(weights):
        qml.RZ(weights[0], 0)
        qml.RY(weights[1], 0)
        qml.QubitUnitary(matrix, wires)
        qml.RX(weights[2], 0)
        return qml.expval(qml.Z(0))

    assert d.dead_weights(layer_of(circuit, {"weights": 3}))["weights"].tolist() == [
        True,
        False,
        False,
    ]


@qml.transform
def with_a_cnot(tape):
    return [tape.copy(operations=[*tape.operations, qml.CNOT([1, 0])])], lambda results: results[0]


def test_wires_that_a_transform_uses_are_not_unused():
    def circuit(weights):
        qml.RY(weights[0], 0)
        qml.RY(weights[1], 1)
        return qml.expval(qml.Z(0))

    joined = with_a_cnot(qml.QNode(circuit, qml.device("default.qubit", wires=2)))
    moved = qml.map_wires(
        joined.update(device=qml.device("default.qubit", ["a", "b"])), {0: "a", 1: "b"}
    )
    for qnode in (joined, moved):
        assert severities(diagnose(as_layer(qnode, {"weights": 2}))) == {}


def product(n_qubits):
    def circuit(weights):
        for wire in range(n_qubits):
            qml.RY(weights[wire], wire)
        return qml.expval(qml.Projector([0] * n_qubits, range(n_qubits)))

    return layer_of(circuit, {"weights": n_qubits}, wires=n_qubits, static=True)


def check_coverage(truth, pairs):
    """An error that is not given misses nothing."""
    misses = [abs(value - truth) > 2 * error for value, error in pairs]
    assert np.mean(misses) <= 0.1


@pytest.mark.parametrize(("n_qubits", "n_draws"), [(3, 100), (5, 100), (8, 100), (8, 800)])
def test_the_error_of_a_global_costs_variance_covers_the_truth(n_qubits, n_draws):
    layer = product(n_qubits)
    results = [d.gradient_variance(layer, n_draws, **seeded(seed)) for seed in range(60)]
    truth = n_qubits / 8 * (3 / 8) ** (n_qubits - 1)
    check_coverage(truth, [(r.total_variance, r.total_variance_error) for r in results])
    assert math.isfinite(results[0].total_variance_error) or n_qubits > 3


def test_a_global_cost_is_found_though_its_variance_has_no_error():
    (found,) = (f for f in diagnose(product(13)).findings if f["code"] == "vanishing-gradients")
    assert "observables on one or two wires" in found["message"]


@pytest.mark.parametrize(("n_qubits", "n_states"), [(4, 40), (8, 60), (11, 60), (11, 250)])
def test_the_error_of_product_states_frame_potential_covers_the_truth(n_qubits, n_states):
    layer = product(n_qubits)
    results = [d.frame_potential(layer, n_states, **seeded(seed)) for seed in range(40)]
    check_coverage((3 / 8) ** n_qubits, [(r.value, r.standard_error) for r in results])


@pytest.mark.parametrize("n_data", [10**3, 10**5, 10**8])
def test_the_error_of_an_effective_dimension_covers_the_truth(n_data):
    layer, X = QuantumEncodingLayer(3, 2), torch.rand(12, 3)
    truth = d.effective_dimension(layer, X, n_data=n_data, n_theta_samples=8000).effective_dimension
    results = [
        d.effective_dimension(layer, X, n_data=n_data, **seeded(seed)) for seed in range(1, 51)
    ]
    check_coverage(truth, [(r.effective_dimension, r.standard_error) for r in results])


@pytest.mark.parametrize("device", ["default.qubit", "default.mixed"])
@pytest.mark.parametrize("angles", [(0, 0), (math.pi, 0), (0, 1.0)])
def test_the_fisher_information_takes_its_limit_at_a_probability_of_zero(angles, device):
    def circuit(inputs, weights):
        qml.RY(weights[0] + inputs[0], 0)
        qml.RY(2 * weights[1], 1)
        if device == "default.mixed":
            qml.PhaseDamping(0.3, 0)
        return qml.probs([0, 1])

    layer = layer_of(circuit, {"weights": 2}, device=device).double()
    layer.weights.data = torch.tensor(angles, dtype=torch.float64)
    found = d.fisher_information_matrix(layer, torch.zeros(2, 1)).matrix
    torch.testing.assert_close(
        found, torch.diag(torch.tensor([1.0, 4])).double(), rtol=0, atol=1e-4
    )


@pytest.mark.parametrize(("n_rows", "width"), [(400, 3), (40, 25), (20, 200), (20, 17)])
def test_the_fisher_ratio_by_chance_is_what_random_labels_score(n_rows, width):
    rng = np.random.default_rng(0)
    F, y = rng.normal(size=(n_rows, width)), np.arange(n_rows) % 2
    rows, _ = separation_table({"": d.separation_measures(F, y).to_dict()}, [n_rows // 2] * 2)
    (reference,) = (row[-1] for row in rows if row[0] == "Fisher ratio")
    if n_rows - width < 6:
        assert reference == "too few rows for a chance level"
    else:
        usual = np.mean([d.fisher_discriminant_ratio(F, rng.permutation(y)) for _ in range(400)])
        assert float(reference.split()[1]) == pytest.approx(usual, rel=0.2)


def test_lost_separation_of_a_rare_class_is_found():
    X, y = np.random.default_rng(0).normal(0, 0.3, (50_000, 2)), np.arange(50_000) < 25
    X[y, 1] += 2

    def circuit(inputs, weights):
        qml.RY(inputs[0] + weights, 0)
        return qml.expval(qml.Z(0))

    (lost,) = (
        f
        for f in diagnose(layer_of(circuit, {"weights": 1}, wires=1), X, y).findings
        if f["code"] == "separation-lost"
    )
    assert "the cure for unused-inputs" in lost["message"]
