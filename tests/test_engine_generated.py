"""Both paths of the engine, held to `default.qubit` on generated circuits."""

import pennylane as qml
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.autograd.functional import jacobian
from torch.testing import assert_close

from circuits import N_FEATURES, N_WEIGHTS, oracle, random_qnode, uniform
from hqnn_forge import as_layer
from hqnn_forge._engine import circuit_of

EXACT = {"rtol": 0, "atol": 1e-10}
N_ROWS = 21  # at 7 qubits, one stack of rows and part of another
CHECKED_ROWS = (0, N_ROWS - 1)


@qml.transform
def unchanged(tape):
    return [tape], lambda results: results[0]


def check_against_default_qubit(seed, path):
    qnode = random_qnode(seed, n_wires=1 + seed % 7)
    device = qnode.device if path == "fast" else unchanged(qnode.device)
    layer = as_layer(qml.QNode(qnode.func, device), {"weights": N_WEIGHTS})
    X, W = uniform(N_ROWS, N_FEATURES, seed=seed), uniform(N_ROWS, N_WEIGHTS, seed=seed + 1)
    if seed % 2:
        W = W[:1]
    batch = circuit_of(layer).bind(X, {"weights": W}, wrt=["inputs", "weights"])
    outputs, derivatives = batch.jacobian()
    states = batch.states()
    assert_close(batch.first_gradient(), derivatives[:, 0], **EXACT)

    assert str(batch.backend).startswith(path)
    for row in CHECKED_ROWS:
        arguments = X[row], W[row % len(W)]
        assert_close(outputs[row], oracle(qnode)(*arguments), **EXACT)
        assert_close(states[row], oracle(qnode, state=True)(*arguments), **EXACT)
        assert_close(derivatives[row], torch.hstack(jacobian(oracle(qnode), arguments)), **EXACT)


@pytest.mark.parametrize("seed", range(28))
def test_fast_path(isa, seed):
    check_against_default_qubit(seed, "fast")


@pytest.mark.parametrize("seed", range(100, 121))
def test_general_path(seed):
    check_against_default_qubit(seed, "general")


@pytest.mark.parametrize("seed", range(200, 221))
def test_backward_pass_and_second_derivatives(seed):
    qnode = random_qnode(seed, n_wires=1 + seed % 5)
    layer = as_layer(qnode, {"weights": N_WEIGHTS}).double()
    X = uniform(3, N_FEATURES, seed=seed).requires_grad_()
    leaves = [X, layer.weights]

    def derivatives(forward):
        first = torch.autograd.grad(forward().sin().sum(), leaves, materialize_grads=True)
        (slope,) = torch.autograd.grad(forward().sin().sum(), layer.weights, create_graph=True)
        return first, torch.autograd.grad(slope.square().sum(), leaves, materialize_grads=True)

    expected = derivatives(lambda: torch.stack([oracle(qnode)(x, layer.weights) for x in X]))
    assert_close(derivatives(lambda: layer(X)), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_states_that_are_cut_into_blocks(seed):
    """Sixteen wires, on which several generated circuits overlap."""
    parts = [random_qnode(500 + 4 * seed + k, n_wires=6) for k in range(4)]

    @qml.qnode(qml.device("default.qubit", wires=16))
    def circuit(inputs, weights):
        for k, part in enumerate(parts):
            places = {wire: (5 * k + 3 * i + seed) % 16 for i, wire in enumerate(part.device.wires)}
            with qml.QueuingManager.stop_recording():
                tape = qml.tape.make_qscript(part.func)(inputs, weights)
                moved = [op.map_wires(places) for op in tape.operations]
            for op in moved:
                if not isinstance(op, qml.AmplitudeEmbedding):
                    qml.apply(op)
        for wire in range(16):
            qml.CNOT([wire, (wire + 1) % 16])
            qml.RX(inputs[0], wire)
        return [qml.expval(qml.Z(0)), qml.expval(qml.X(7) @ qml.Y(15))]

    layer, x = as_layer(circuit, {"weights": N_WEIGHTS}).double(), uniform(N_FEATURES, seed=seed)
    assert str(circuit_of(layer).bind(x[None]).backend).startswith("fast")
    found, expected = layer(x[None])[0], oracle(circuit)(x, layer.weights)
    assert_close(found, expected, **EXACT)
    slopes = (torch.autograd.grad(y.sin().sum(), layer.weights) for y in (found, expected))
    assert_close(*slopes, **EXACT)


COMMUTING = [qml.RZ, qml.RX, qml.PhaseShift, qml.CNOT, qml.CZ, qml.IsingZZ, qml.IsingXX, qml.CRZ]
COMMUTING += [qml.CRX, qml.IsingXY, qml.Hadamard]


@given(
    st.lists(st.tuples(st.sampled_from(COMMUTING), st.permutations(range(4))), max_size=14),
    st.lists(st.text("IXYZ", min_size=4, max_size=4), min_size=1, max_size=3),
)
@settings(max_examples=150)
def test_gates_that_are_left_out_or_moved_change_no_result(gates, words):
    @qml.qnode(qml.device("default.qubit", wires=4))
    def circuit(inputs, weights):
        for wire in range(4):
            qml.Rot(*inputs * (wire + 1), wire)
        for k, (kind, wires) in enumerate(gates):
            kind(*weights[k : k + kind.num_params], wires=wires[: kind.num_wires])
        return [qml.expval(qml.pauli.string_to_pauli_word(word)) for word in words]

    x, w = uniform(3), uniform(14, seed=1)
    batch = circuit_of(as_layer(circuit, {"weights": 14})).bind(
        x[None], {"weights": w[None]}, wrt=["inputs", "weights"]
    )
    outputs, slopes = batch.jacobian()
    assert_close(outputs[0], oracle(circuit)(x, w), **EXACT)
    assert_close(slopes[0], torch.hstack(jacobian(oracle(circuit), (x, w))), **EXACT)
