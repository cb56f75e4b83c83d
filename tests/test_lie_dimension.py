"""`lie_dimension`, held to closed forms and to commutators of dense matrices."""

import numpy as np
import pennylane as qml
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hqnn_forge import as_layer, diagnose
from hqnn_forge.diagnostics import lie_dimension
from hqnn_forge.encoding import DataReuploadingLayer, QuantumEncodingLayer


def ansatz(circuit, n, shape):
    def measured(weights):
        circuit(weights)
        return qml.expval(qml.Z(0))

    return as_layer(qml.QNode(measured, qml.device("default.qubit", wires=n)), {"weights": shape})


def ising(n, is_shared):
    def circuit(w):
        for wire in range(n - 1):
            qml.IsingZZ(w[0, 0 if is_shared else wire], [wire, wire + 1])
        for wire in range(n):
            qml.RX(w[1, 0 if is_shared else wire], wire)

    return ansatz(circuit, n, (2, n))


def test_the_ising_chain():
    assert lie_dimension(ising(40, False)).dimension == 40 * 79  # so(2n)
    assert lie_dimension(ising(5, True)).dimension == 25  # u(n)


@pytest.mark.parametrize(("layer", "size"), [(ising(5, False), 45), (ising(4, True), 16)])
def test_it_stops_at_the_limit(layer, size):
    found = [lie_dimension(layer, max_dimension=most) for most in (size, size - 1)]
    assert [(own.dimension, own.is_complete) for own in found] == [(size, True), (size - 1, False)]


def dense_dimension(generators):
    basis, flat = [], np.zeros((0, 64), complex)
    for matrix in (pending := list(generators)):
        rest = matrix.ravel() - (flat.conj() @ matrix.ravel()) @ flat
        if np.linalg.norm(rest) > 1e-8:
            flat = np.vstack([flat, rest / np.linalg.norm(rest)])
            basis.append(flat[-1].reshape(8, 8))
            pending += [basis[-1] @ own - own @ basis[-1] for own in generators]
    return len(basis)


KINDS = [qml.RX, qml.RZ, qml.IsingXY, qml.CRY, qml.H, qml.S, qml.CNOT, qml.CZ, qml.ECR, qml.Y]


@given(
    st.lists(st.tuples(st.sampled_from(KINDS), st.permutations(range(3))), min_size=3, max_size=7)
)
def test_generators_are_carried_through_clifford_gates(gates):
    def made(weights):
        return [
            kind(*[weights[i]] * kind.num_params, wires=wires[: kind.num_wires])
            for i, (kind, wires) in enumerate(gates)
        ]

    before, generators = np.eye(8), []
    for op in made([0.0] * 7):
        if op.num_params:
            own = before.conj().T @ qml.matrix(op.generator(), range(3)) @ before
            generators.append(own - np.trace(own) * np.eye(8) / 8)
        before = qml.matrix(op, range(3)) @ before
    assert lie_dimension(ansatz(made, 3, 7)).dimension == dense_dimension(generators)


def test_a_report_compares_it_with_the_rank_only_where_it_is_a_bound():
    assert "a bound on the rank" in str(diagnose(QuantumEncodingLayer(2, 2)))
    text = str(diagnose(DataReuploadingLayer(2, 2)))
    assert "Lie algebra" in text
    assert "a bound on the rank" not in text


def test_gates_that_share_a_function_of_a_weight_give_one_generator():
    def circuit(w):
        for wire in range(3):
            qml.IsingZZ(w[0] * w[0], [wire, wire + 1])
        for wire in range(4):
            qml.RX(w[1].tanh(), wire)

    assert lie_dimension(ansatz(circuit, 4, 2)).dimension == 16
