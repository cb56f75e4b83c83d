import numpy as np
import pennylane as qml
import pytest
import torch
from scipy import linalg
from torch.autograd.functional import jacobian
from torch.testing import assert_close

from circuits import N_FEATURES, N_WEIGHTS, oracle, random_qnode, uniform
from hqnn_forge import as_layer
from hqnn_forge.diagnostics import quantum_fisher_matrix
from hqnn_forge.encoding import AmplitudeEncodingLayer, IsingEncodingLayer, QuantumEncodingLayer
from hqnn_forge.models import HybridBinaryClassifier
from hqnn_forge.noise import apply_depolarizing_noise


def by_definition(state_of, weights):
    state = state_of(weights).detach()
    slopes = jacobian(lambda w: torch.view_as_real(state_of(w)), weights)
    slopes = torch.complex(slopes[:, 0], slopes[:, 1])
    along = slopes.mH @ state
    return 4 * (slopes.mH @ slopes - torch.outer(along, along.conj())).real


@pytest.mark.parametrize("seed", range(300, 314))
def test_generated_circuits(seed):
    qnode = random_qnode(seed, n_wires=1 + seed % 5)
    own = qnode
    if seed % 4 == 0:
        own = qml.transforms.cancel_inverses(qnode)  # takes the general path
    layer, X = as_layer(own, {"weights": N_WEIGHTS}).double(), uniform(3, N_FEATURES, seed=seed)
    state = oracle(qnode, state=True)
    expected = sum(by_definition(lambda w, x=x: state(x, w), layer.weights) for x in X) / 3
    assert_close(quantum_fisher_matrix(layer, X).matrix, expected, rtol=0, atol=1e-10)


def test_the_bloch_sphere():
    def circuit(polar, azimuth):
        qml.RY(polar, 0)
        qml.RZ(2 * azimuth, 0)
        return qml.state()

    qnode = qml.QNode(circuit, qml.device("lightning.qubit", wires=1))
    layer = as_layer(qnode, {"polar": 1, "azimuth": 1}).double()
    result = quantum_fisher_matrix(layer)
    assert_close(result.matrix, torch.stack([layer.polar**0, 4 * layer.polar.sin() ** 2]).diag())
    assert (result.likelihood, result.n_data) == ("quantum", 1)
    assert quantum_fisher_matrix(layer, parameters=["polar"]).trace == pytest.approx(1)


def test_a_global_phase_has_rank_zero():
    def circuit(inputs, weights):
        qml.RY(0.3, 0)
        qml.GlobalPhase(weights)
        return qml.expval(qml.Z(0))

    layer = as_layer(qml.QNode(circuit, qml.device("default.qubit")), {"weights": 1})
    assert quantum_fisher_matrix(layer).rank == 0


def test_noise_against_the_symmetric_logarithmic_derivative():
    layer, x = QuantumEncodingLayer(2, 1).double(), uniform(2)

    def circuit(weights):
        for measurement in layer.qlayer.qnode.func(x.numpy(), weights):
            qml.QueuingManager.remove(measurement)
        return qml.density_matrix([0, 1])

    plain = qml.QNode(circuit, qml.device("default.mixed", wires=2))
    rho = qml.noise.insert(plain, qml.DepolarizingChannel, 0.1)
    w, steps = layer.qlayer.weights.detach().numpy(), 1e-5 * np.eye(6).reshape(6, 1, 2, 3)
    slopes = [(rho(w + step) - rho(w - step)) / 2e-5 for step in steps]
    logarithmic = [linalg.solve_continuous_lyapunov(rho(w), 2 * slope) for slope in slopes]
    expected = np.einsum("iab,jba->ij", slopes, logarithmic).real
    with apply_depolarizing_noise(layer, 0.1):
        found = quantum_fisher_matrix(layer, x.expand(2, 2))
    np.testing.assert_allclose(found.matrix, expected, atol=1e-8)


def test_the_mixed_form_gives_the_pure_one_for_a_pure_state():
    layer, X = AmplitudeEncodingLayer(2, 2), uniform(3, 4)
    with apply_depolarizing_noise(layer, 1e-14):
        mixed = quantum_fisher_matrix(layer, X)
    assert_close(mixed.matrix, quantum_fisher_matrix(layer, X).matrix)


def test_a_classifier_feeds_its_circuit_through_its_encoder():
    model, X = HybridBinaryClassifier(5, 3, 2).double(), uniform(4, 5)
    inner = quantum_fisher_matrix(model.quantum_layer, torch.pi * model.classical_encoder(X))
    assert_close(quantum_fisher_matrix(model, X).matrix, inner.matrix)


def test_the_rank_saturates_with_depth():
    x = uniform(1, 3)
    ranks = [quantum_fisher_matrix(IsingEncodingLayer(3, n), x).rank for n in (1, 10, 20)]
    assert ranks[0] == 2 < ranks[1] == ranks[2] < 2 * 8 - 2


def test_a_density_matrix_too_large_for_memory_is_refused():
    layer = QuantumEncodingLayer(18, 1)
    with apply_depolarizing_noise(layer, 0.1), pytest.raises(MemoryError, match="density matrix"):
        quantum_fisher_matrix(layer)
