"""Both paths of the engine, held to `default.qubit` on generated circuits."""

import pennylane as qml
import pytest
import torch
from torch.autograd.functional import jacobian
from torch.testing import assert_close

from circuits import N_FEATURES, N_WEIGHTS, oracle, random_qnode, uniform
from hqnn_forge import as_layer
from hqnn_forge._engine import circuit_of

EXACT = {"rtol": 0, "atol": 1e-10}
N_ROWS = 21  # fills one stack of rows and part of another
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
